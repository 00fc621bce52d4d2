"""Runs the program. A command is one string, split as a shell would; further words stay whole."""

import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("NESTOR_BUILD", ROOT / "build")).resolve()

# Enough training to exercise everything, and no more.
TINY = (
    "--set train.iterations=12 --set train.trajectories=160"
    " --set evaluate.episodes=100 --set evaluate.contrasts=50"
    " --set train.policy.lookahead.candidates=16"
)


# For tests of the trainer, which under `auto` could pass by another kind of policy.
NETWORK = "--set=train.policy.kind=recurrent"

# The status of a run that is cut short on purpose, and so may or may not pass its own checks.
WRITTEN = (0, 3)


def build_environment():
    """The variables that CMake chose for this build. NESTOR and NESTOR_CACHE may be overridden."""
    lines = (BUILD / "tests/environment").read_text().splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    variables |= {
        name: os.environ[name] for name in ("NESTOR", "NESTOR_CACHE") if name in os.environ
    }
    libraries = [variables["STAND_IN"], os.environ.get("LD_LIBRARY_PATH")]
    return variables | {"LD_LIBRARY_PATH": ":".join(filter(None, libraries))}


def own_core():
    cores = sorted(os.sched_getaffinity(0))
    return cores[int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % len(cores)]


def command_line(command, *words, ranks=None, spread=False):
    """Ranks share one core, unless they are `spread` or have threads. On several, a waiting rank
    spins on its own while another test holds up the rank that it waits for."""
    line = [str(word) for word in (os.environ["NESTOR"], *shlex.split(command), *words)]
    if not ranks:
        return line
    spread = spread or re.search(r"--threads[ =](?!1\b)", " ".join(line))
    pin = [] if spread else ["taskset", "--cpu-list", str(own_core())]
    return [str(ROOT / "scripts/launch-ranks"), str(ranks), *pin, *line]


def nestor(
    command, *words, ranks=None, spread=False, env=None, stdin="", status=0, timeout=600, **options
):
    """Runs on `ranks` ranks, or with no launcher. `status` is the one required, or a tuple."""
    line = command_line(command, *words, ranks=ranks, spread=spread)
    done = subprocess.run(
        line,
        input=stdin,
        capture_output=True,
        text=True,
        errors="surrogateescape",
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        timeout=timeout,
        check=False,
        **options,
    )
    done.stderr = re.sub(r"(?ms)^-----.*?^-----.*?\n", "", done.stderr)  # Open MPI 5's banner
    # xdist cannot report a message that holds a name which is not UTF-8.
    shown = f"{shlex.join(line)}\n{done.stderr}".encode(errors="backslashreplace").decode()
    assert done.returncode in (status if isinstance(status, tuple) else (status,)), shown
    assert not re.search("Sanitizer|runtime error:", done.stderr), done.stderr
    return done


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def summary(command, *words, **options):
    """What --json prints. A missing key raises, and a null cannot be compared with a number."""
    done = nestor(command, *words, "--json", **options)
    return json.loads(done.stdout, parse_constant=refuse_constant)


def folder_contents():
    paths = (path for path in Path().rglob("*") if path.is_file() and path.name != "stand-in.log")
    return {path: hashlib.md5(path.read_bytes()).digest() for path in paths}


def fails(pattern, command, *words, status=1, **options):
    """One line of stderr matches, no result is printed, and no file changes. Returns stderr."""
    before = folder_contents()
    done = nestor(command, *words, status=status, **options)
    matches = [line for line in done.stderr.splitlines() if re.search(pattern, line)]
    assert len(matches) == 1, f"wanted /{pattern}/ once in:\n{done.stderr}"
    assert done.stdout == ""
    assert folder_contents() == before
    return done.stderr


def refuses(pattern, command, *words, **options):
    """Fails with the status of bad input."""
    return fails(pattern, command, *words, status=2, **options)


def stop_early(command, *words, **options):
    """SIGUSR1 is pending when the program starts, so it takes one step and saves a checkpoint."""

    def raise_blocked_signal():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)

    return nestor(command, *words, status=75, preexec_fn=raise_blocked_signal, **options)
