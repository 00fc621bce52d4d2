"""The layers: includes and calls run one way, and only the driver prints."""

import subprocess
from pathlib import Path

import pytest

from harness import ROOT, write

pytestmark = pytest.mark.without_nestor


def check_includes(tree):
    script = ROOT / "scripts/check-includes"
    return subprocess.run(script, cwd=tree, capture_output=True, text=True, check=False)


def test_the_tree_keeps_to_its_layers():
    done = check_includes(ROOT)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("src/smc/fit/new.c", '#include "config/run.h"'),
        ("src/config/new.c", '#include "io/input.h"'),
        ("src/io/new.c", '#include "session/summary.h"'),
        ("src/smc/filter/new.c", '#include "smc/decide/trainer.h"'),
        ("src/smc/new.c", '#include "smc/fit/fit.h"'),
        ("src/smc/new.c", '#include "../driver/job.h"'),
        ("src/pde/new.c", "#  include <cpu/cpu.h>"),
        ("src/driver/new.c", '#include "pde/solver.h"'),
        ("src/kernel/new.h", '#include "base/arena.h"'),
        ("include/nestor/new.h", '#include "kernel/lanes.h"'),
        ("src/policy/new.c", "#include <hdf5.h>"),
        ("src/smc/new.c", "#include <cuda_runtime.h>"),
        ("src/other/new.c", "#include <math.h>"),
        ("src/smc/new.c", r'fprintf(stderr, "lost\n");'),
        ("src/model/new.c", "exit(1);"),
    ],
)
def test_a_line_that_breaks_them_is_named(path, line):
    for name in "include", "src":
        Path(name).mkdir()
    write(path, line + "\n")
    done = check_includes(".")
    assert done.returncode == 1
    assert done.stderr.startswith(f"{path}:1: ")
    assert len(done.stderr.splitlines()) == 1


def test_files_that_call_one_another_are_named():
    write("a.c", "int b(void); int a(void) { return b(); }")
    write("b.c", "int c(void); int b(void) { return c(); }")
    write("c.c", "int a(void); int c(void) { return a(); }")
    subprocess.run(["cc", "-c", "a.c", "b.c", "c.c"], check=True)
    script = ROOT / "scripts/check-circles"
    subprocess.run([script, "a.o", "b.o"], check=True)
    done = subprocess.run(
        [script, "a.o", "b.o", "c.o"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert all(name in done.stderr for name in ("a.o", "b.o", "c.o"))
