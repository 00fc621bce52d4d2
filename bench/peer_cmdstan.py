"""Builds a Stan program with CmdStan's fastest settings, and reads its draws."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
from quadrature import Array

FASTEST = [
    "O=3",
    "CXXFLAGS=-march=native",
    "STAN_CPP_OPTIMS=true",
    "STAN_NO_RANGE_CHECKS=true",
    "STANCFLAGS=--O1",
    "PRECOMPILED_HEADERS=false",
]
SAMPLER_COLUMNS = 7  # from lp__ to energy__


def build(cmdstan: Path | None, source: Path, folder: Path) -> Path:
    """The first build takes minutes, so the folder is worth keeping."""
    if cmdstan is None or not (cmdstan / "src/cmdstan/main.cpp").is_file():
        raise SystemExit(
            "CmdStan was not found; name its folder with --cmdstan or $CMDSTAN."
            " From conda-forge's package `cmdstan`, that is PREFIX/bin/cmdstan"
        )
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    # The sampler itself is in main.cpp. A copy is compiled here, so that it gets the same flags.
    for file in (source, cmdstan / "src/cmdstan/main.cpp"):
        shutil.copy2(file, folder)
    program = folder / source.stem
    command = ["make", "-C", str(cmdstan), *FASTEST, f"CMDSTAN_MAIN={folder}/main.cpp"]
    # conda-forge's libraries need the compiler that comes with them.
    command += [f"CXX={path}" for path in cmdstan.resolve().parent.glob("*-conda-linux-gnu-c++")]
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    done = subprocess.run(
        [*command, str(program)], env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"CmdStan could not build {source.name}:\n{done.stderr}")
    return program


def read_chain(file: Path) -> Array:
    """A row for each draw, and a column for each parameter."""
    lines = [line for line in file.read_text().splitlines() if not line.startswith("#")]
    return np.loadtxt(lines[1:], delimiter=",")[:, SAMPLER_COLUMNS:]
