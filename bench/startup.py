"""The wait before work starts: a small filter with its model cached, and each example's compile."""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

from common import ROOT, argument_parser, json_from, verdict

SMALL_BAR, ROUNDS = 0.25, 21
TIMED_COMPILER = """#!/usr/bin/env bash
TIMEFORMAT=%R
{ time gcc "$@" 2>&3; } 3>&2 2>>"$0.seconds"
"""
SHORT = {
    "train": ["train.iterations=1", "evaluate.episodes=2", "evaluate.contrasts=0"],
    "filter": ["filter.particles=32", "filter.replicates=1"],
    "fit": ["fit.iterations=8", "fit.particles=32"],
    "solve": [],
}


def small_filter(nestor: Path, folder: Path) -> None:
    command: list[str | Path] = [nestor, "filter", ROOT / "examples/nile/nile.yaml", "--json"]
    seconds = []
    for _ in range(ROUNDS + 1):
        started = time.perf_counter()
        json_from([*command, "--force", "-o", folder / "out.h5"])
        seconds.append(time.perf_counter() - started)
    cached = seconds[1:]
    usual = median(cached)
    print(
        f"`filter nile.yaml`, cached, from launch to exit: {usual:.3f} s"
        f" ({min(cached):.3f} to {max(cached):.3f}), bar {SMALL_BAR} {verdict(usual <= SMALL_BAR)}"
    )


def main_command(run_file: Path) -> str:
    keys = {line.split(":")[0] for line in run_file.read_text().splitlines()}
    if "nestor/pde.h" in "".join(model.read_text() for model in run_file.parent.glob("*.c")):
        return "solve"
    usual = "filter" if "priors" not in keys else "fit"
    return next((command for command in ("train", "filter") if command in keys), usual)


def first_compiles(nestor: Path, folder: Path) -> None:
    compiler, log = folder / "cc", folder / "cc.seconds"
    compiler.write_text(TIMED_COMPILER)
    compiler.chmod(0o700)
    seconds: dict[str, float] = {}
    for run_file in sorted(ROOT.glob("examples/*/*.yaml")):
        command = main_command(run_file)
        words: list[str | Path] = [nestor, command, run_file, "--device=cpu", "--force"]
        words += ["-o", folder / "out.h5", *(f"--set={setting}" for setting in SHORT[command])]
        cache = folder / run_file.stem
        log.write_text("")
        environment = os.environ | {"NESTOR_CC": str(compiler), "NESTOR_CACHE": str(cache)}
        json_from([*words, "--json"], environment)
        seconds[f"{command} {run_file.stem}"] = sum(map(float, log.read_text().split()))
    ranked = sorted(seconds, key=lambda name: -seconds[name])
    print(f"first compile of {len(ranked)} run files: median {median(seconds.values()):.1f} s")
    print("  longest:", ", ".join(f"{name} {seconds[name]:.1f}" for name in ranked[:5]))


def main() -> None:
    nestor = argument_parser(__doc__).parse_args().nestor
    with tempfile.TemporaryDirectory() as folder:
        small_filter(nestor, Path(folder))
        first_compiles(nestor, Path(folder))


if __name__ == "__main__":
    main()
