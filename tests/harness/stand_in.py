"""For the tests that run the CUDA back end on the stand-in of tests/gpu/stand_in."""

import json
import os
import subprocess
from pathlib import Path

from harness.files import edit
from harness.program import ROOT, command_line

LOG = "stand-in.log"
ONE_GPU = {"STAND_IN_GPUS": 1, "STAND_IN_LOG": LOG}
TWO_GPUS = ONE_GPU | {"STAND_IN_GPUS": 2}

SHORT = "--set train.trajectories=8 --set time.horizon=4"
BRIEF = (
    f"{SHORT} --set train.iterations=4"
    " --set evaluate.episodes=4 --set evaluate.contrasts=16 --set evaluate.samples=16"
)


def counts():
    """What the stand-in has counted since the last call, by rank."""
    lines = Path(LOG).read_text().splitlines()
    Path(LOG).unlink()
    return sorted(map(json.loads, lines), key=lambda count: count["rank"])


def launch(ranks, wrapper, command, env):
    """Starts each rank through the words of `wrapper`."""
    return subprocess.run(
        [ROOT / "scripts/launch-ranks", str(ranks), *wrapper, *command_line(command)],
        env=os.environ | {name: str(value) for name, value in env.items()},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def change_pendulum(old, new):
    """Writes changed.c, which is the pendulum with that replacement, and changed.yaml."""
    edit("pendulum.c", old, new, into="changed.c")
    edit("pendulum.yaml", "pendulum.c", "changed.c", into="changed.yaml")


def assert_agrees(report, untrained=()):
    """Holds doctor's report to single precision. No trajectory may even have parted."""
    assert report["models"]
    assert any(kernel["calls"] > 0 for kernel in report["kernels"].values())
    for name, model in report["models"].items():
        assert model["agrees"], name
        error = model["gradient_error"]
        assert error is None if name in untrained else error < 1e-5, name
    for name, kernel in report["kernels"].items():
        assert kernel["error"] < 2e-4, name
        assert kernel["differing"] == 0, name
