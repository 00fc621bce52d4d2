"""Runs of the examples on one core, with their result files at hand."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from common import ROOT, json_from
from numpy.typing import NDArray

Array = NDArray[np.float64]
Settings = Mapping[str, object]


@dataclass
class Runner:
    nestor: Path
    folder: Path
    threads: int = 1

    def __post_init__(self) -> None:
        for file in [*ROOT.glob("examples/*/*"), *ROOT.glob("tests/models/*")]:
            shutil.copyfile(file, self.folder / file.name)

    @property
    def result(self) -> Path:
        return self.folder / "out.h5"

    def run(self, command: str, name: str, settings: Settings) -> dict[str, Any]:
        """The summary. Its `work` is the seconds that the method itself took."""
        words: list[str | Path] = [self.nestor, command, self.folder / f"{name}.yaml", "--json"]
        words += ["--force", "--device=cpu", f"--threads={self.threads}", "-o", self.result]
        summary = json_from([*words, *(f"--set={key}={value}" for key, value in settings.items())])
        summary["work"] = summary["particle_steps"] / summary["particle_steps_per_second"]
        return summary

    def read(self, dataset: str) -> Array:
        with h5py.File(self.result) as file:
            return np.asarray(file[dataset])

    def particles_for(self, name: str, settings: Settings, seconds: float) -> int:
        """As many as one filter can take through the data in that time."""
        particles = 64
        for _ in range(6):
            trial = {**settings, "filter.particles": particles}
            work = min(self.run("filter", name, trial)["work"] for _ in range(2))
            particles = max(16, round(particles * min(seconds / work, 30)))
            if 0.9 < seconds / work < 1.1:
                break
        return particles

    def table(self, name: str) -> Array:
        return np.loadtxt(self.folder / name, delimiter=",", skiprows=1)


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
