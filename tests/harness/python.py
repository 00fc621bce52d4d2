"""Runs a test of the Python package in an interpreter of its own.

The package installs signal handlers and may start MPI, which would disturb the tests that follow.
"""

import inspect
import os
import subprocess
import sys
from pathlib import Path

from harness.program import ROOT

CHILD = """
import runpy, sys, warnings
import nestor
warnings.simplefilter("error", nestor.ConvergenceWarning)
runpy.run_path(sys.argv[1])[sys.argv[2]].body(nestor)
"""


def with_package(body=None, *, ranks=None):
    """The decorated test takes the module `nestor`, loaded from the build that is under test."""
    if body is None:
        return lambda body: with_package(body, ranks=ranks)

    def test():
        launcher = [ROOT / "scripts/launch-ranks", str(ranks)] if ranks else []
        command = [*launcher, sys.executable, "-B", "-c", CHILD, inspect.getfile(body)]
        environment = os.environ | {
            "NESTOR_LIBRARY_FOLDER": str(Path(os.environ["NESTOR"]).parent),
            "PYTHONPATH": f"{ROOT}/python:{ROOT}/tests",
        }
        done = subprocess.run(
            [*command, body.__name__],
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr

    test.body = body
    return test
