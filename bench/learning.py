"""Learns unknown functions with default settings. docs/choosing.md has the results."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import argument_parser, verdict
from runs import Array, Runner, rms


def report_function(
    runner: Runner, example: str, name: str, truth: Callable[[Array], Array]
) -> None:
    summary = runner.run("fit", example, {"fit.quantiles": "[0.005, 0.025, 0.975, 0.995]"})
    states = runner.read("states/mean")[:, 0]
    grid = runner.read(f"functions/{name}/x")
    visited = (grid > states.min()) & (grid < states.max())
    exact = truth(grid[visited])
    below = exact > runner.read(f"functions/{name}/quantiles")[visited].T
    error = rms(runner.read(f"functions/{name}/mean")[visited] - exact)
    print(
        f"{example}: of the visited range, the 95% band holds {np.mean(below[1] & ~below[2]):.0%} "
        f"and the 99% band {np.mean(below[0] & ~below[3]):.0%}; rms error {error:.2f}, "
        f"converged {summary['converged']}, {summary['work']:.0f} s",
        flush=True,
    )
    for key, found in summary["parameters"].items():
        if not key.startswith(name):
            print(f"  {key} {found['estimate']:.3f} +- {found['sd']:.3f}")


def report_tanks(runner: Runner, data: Path) -> None:
    """The test record is simulated from its input and its first two outputs."""
    shutil.copyfile(data / "tanks_train.csv", runner.folder / "tanks_train.csv")
    summary = runner.run("fit", "tanks", {})
    test = np.loadtxt(data / "tanks_test.csv", delimiter=",", skiprows=1)
    blind = test.copy()
    blind[2:, 2] = np.nan
    np.savetxt(runner.folder / "blind.csv", blind, delimiter=",", header="seconds,u,y", comments="")
    runner.result.rename(runner.folder / "learnt.h5")
    (runner.folder / "blind.yaml").write_text(
        "{model: tanks.c, data: blind.csv, priors_from: learnt.h5}"
    )
    runner.run("fit", "blind", {"fit": "{particles: 256, inner_particles: 16, iterations: 2}"})
    error = rms((runner.read("states/outcome_mean")[:, 0] - test[:, 2])[2:])
    print(
        f"tanks: simulation RMSE {error:.3f}, {verdict(error < 0.5)}; "
        f"converged {summary['converged']}, {summary['work']:.0f} s"
    )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder with tanks_train.csv and tanks_test.csv"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(arguments.nestor, Path(folder))
        report_function(runner, "kink", "drift", lambda x: -10 * x / (1 + 3 * x * x))
        report_function(
            runner, "wiener", "curve", lambda z: 2 * np.tanh(z / 2) + np.sin(1.5 * z) / 2 - z / 2
        )
        if arguments.data:
            report_tanks(runner, arguments.data)


if __name__ == "__main__":
    main()
