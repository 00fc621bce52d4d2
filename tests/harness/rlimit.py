"""Runs the program under the limits of `ulimit`."""

import os
import resource
import signal


def limited(*, cpu_seconds=None, memory=None, file_size=None):
    """Options for `nestor`. Sizes are in bytes. Too large a write fails, with no signal."""
    if "NESTOR_SANITIZED" in os.environ:
        memory = None  # AddressSanitizer reserves terabytes
    limits = {
        resource.RLIMIT_CPU: cpu_seconds,
        resource.RLIMIT_AS: memory,
        resource.RLIMIT_FSIZE: file_size,
    }

    def apply_limits():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for kind, limit in limits.items():
            if limit:
                resource.setrlimit(kind, (limit, limit))

    # Each thread takes address space, so the need would otherwise grow with the machine.
    return {"preexec_fn": apply_limits, "env": {"OMP_NUM_THREADS": 1} if memory else {}}
