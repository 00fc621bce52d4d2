"""Times `solve` beside probdiffeq and PETSc's TS, its three routes, and a large grid."""

import statistics
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from common import (
    ROOT,
    argument_parser,
    json_from,
    on_ranks,
    peak_megabytes,
    pin_jax,
    run_nestor,
    verdict,
)
from numpy.typing import NDArray
from scipy.integrate import solve_ivp

BURGERS = ROOT / "examples/burgers/burgers.yaml"
DROP = ROOT / "examples/allen-cahn-2d/allen-cahn-2d.yaml"
VISCOSITY, END, STEPS, ROUNDS = 0.01, 1.5, 150, 5

Array = NDArray[np.float64]


def errors(mean: Array, steps: int) -> tuple[float, float]:
    """The rms at the inner nodes, from Cole and Hopf's solution and from the grid's own."""
    mean = mean.reshape(steps + 1, -1)
    times = np.linspace(0, END, steps + 1)
    x, spacing = np.linspace(-1, 1, mean.shape[1] + 2, retstep=True)
    nodes, weights = np.polynomial.hermite.hermgauss(128)
    at = x[1:-1, None] - 2 * np.sqrt(VISCOSITY * times)[:, None, None] * nodes
    heat = weights * np.exp(-np.cos(np.pi * at) / (2 * np.pi * VISCOSITY))
    exact = -(heat * np.sin(np.pi * at)).sum(-1) / heat.sum(-1)

    def rate(_time: float, inner: Array) -> Array:
        u = np.pad(inner, 1)
        drift = (u[2:] ** 2 - u[:-2] ** 2) / (4 * spacing)
        return VISCOSITY * np.diff(u, 2) / spacing**2 - drift

    lines = solve_ivp(rate, (0, END), exact[0], "DOP853", times, rtol=1e-12, atol=1e-13).y.T
    return float(np.sqrt(np.mean((mean - exact) ** 2))), float(
        np.sqrt(np.mean((mean - lines) ** 2))
    )


def nestor_burgers(nestor: Path, cells: int, steps: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.h5")
        settings = [f"grid.x.cells={cells}", f"time.step={END / steps}", "solve.probes=[]"]
        options = [f"--set={setting}" for setting in settings]
        summary = json_from([nestor, "solve", BURGERS, *options, "--json", "-o", output])
        with h5py.File(output) as result:
            mean = result["solution/mean"][:, 1:-1, 0]
    return {"seconds": [summary["solve_seconds"]], "mean": mean, "whole": summary["seconds"]}


def beside_peers(nestor: Path, cells: int) -> None:
    stepper: list[str | Path] = [
        nestor.parent / "bench/petsc_ts",
        str(cells),
        "-ts_type",
        "arkimex",
    ]
    stepper += ["-ts_arkimex_fully_implicit", "-ts_arkimex_type", "3", "-snes_rtol", "1e-6"]
    stepper += ["-ksp_type", "preonly", "-pc_type", "lu"]
    peer: list[str | Path] = [sys.executable, ROOT / "bench/peer_probdiffeq.py", str(cells), "2"]
    steps = {"probdiffeq": STEPS, "Nestor": STEPS, "Nestor, longer steps": 90, "PETSc TS": STEPS}
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in steps}
    nestor_burgers(nestor, cells, 10)
    for _ in range(ROUNDS):
        runs["probdiffeq"].append(json_from(peer))
        runs["PETSc TS"].append(json_from(stepper))
        for name in ("Nestor", "Nestor, longer steps"):
            runs[name].append(nestor_burgers(nestor, cells, steps[name]))
    print(f"\nBurgers, {cells - 1} unknowns, one core; medians of {ROUNDS} rounds")
    print(f"{'':22}steps  seconds  PDE error  ODE error  times probdiffeq's speed")
    for name, rounds in runs.items():
        ratios = [
            min(theirs["seconds"]) / min(own["seconds"])
            for theirs, own in zip(runs["probdiffeq"], rounds, strict=True)
        ]
        seconds = statistics.median(min(run["seconds"]) for run in rounds)
        of_pde, of_ode = errors(np.array(rounds[0]["mean"]), steps[name])
        ratio = statistics.median(ratios)
        line = f"{name:22}{steps[name]:5}{seconds:9.3f}{of_pde:11.4e}{of_ode:11.1e}"
        line += f"{ratio:8.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        if "whole" in rounds[0]:
            whole = statistics.median(run["whole"] for run in rounds)
            line += f"  bar 10: {verdict(ratio >= 10)}; the whole command takes {whole:.2f} s"
        print(line)


def solve_seconds(nestor: Path, settings: Mapping[str, object], ranks: int) -> float:
    command: list[str | Path] = [nestor, "solve", BURGERS, "--threads=1"]
    runs = [run_nestor(command, settings, on_ranks(ranks)) for _ in range(3)]
    return statistics.median(run["solve_seconds"] for run in runs)


def routes(nestor: Path) -> None:
    print("\nunknowns  steps  route    1 rank, s  2 ranks, s  the best on one rank, over that")
    for cells, steps in ((20, 3750), (80, 150)):
        sizes = {"grid.x.cells": cells, "time.step": END / steps, "solve.probes": "[]"}
        seconds = {
            route: [solve_seconds(nestor, {**sizes, "solve.method": route}, n) for n in (1, 2)]
            for route in ("direct", "scan", "krylov")
        }
        best = min(one for one, _ in seconds.values())
        for route, (one, two) in seconds.items():
            print(f"{cells - 1:8}{steps:7}  {route:7}{one:11.3f}{two:12.3f}{best / two:10.3f}")


def large_grid(nestor: Path) -> None:
    command: list[str | Path] = [nestor, "solve", DROP]
    run_nestor(command, {"grid.x.cells": 8, "grid.y.cells": 8})
    sizes = {"grid.x.cells": 256, "grid.y.cells": 256}
    rounds = [[peak_megabytes(command, sizes, on_ranks(n)) for n in (1, 2)] for _ in range(3)]
    gains = [one["seconds"] / two["seconds"] for (one, _), (two, _) in rounds]
    gain = statistics.median(gains)
    print("\nAllen-Cahn on 256 x 256, 50 steps; medians of 3 rounds")
    for ranks, runs in enumerate(zip(*rounds, strict=True), start=1):
        seconds = statistics.median(summary["seconds"] for summary, _ in runs)
        megabytes = max(peak for _, peak in runs)
        print(f"{ranks} x {megabytes:.0f} MB, {seconds:.0f} s", end="")
        print(f"  bar 4000: {verdict(ranks * megabytes < 4000)}")
    print(f"gain {gain:.2f} ({min(gains):.2f} to {max(gains):.2f})", end="")
    print(f"  bar 1.6: {verdict(gain >= 1.6)}")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=["peers", "routes", "large"])
    options = parser.parse_args()
    nestor = options.nestor.resolve()
    if options.only in (None, "routes"):
        routes(nestor)
    if options.only in (None, "large"):
        large_grid(nestor)
    if options.only in (None, "peers"):
        pin_jax()
        for cells in (80, 200):
            beside_peers(nestor, cells)


if __name__ == "__main__":
    main()
