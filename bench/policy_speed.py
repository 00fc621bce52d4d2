"""On one core: P3O against jitted JAX, the NPF's cost by horizon, and an exported policy's time."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from common import NETWORK, PENDULUM, ROOT, argument_parser, json_from, pin_jax, run_nestor, verdict

QUICK: dict[str, object] = {"evaluate.episodes": 2, "evaluate.contrasts": 0, "evaluate.samples": 16}
AUTHORS: dict[str, object] = {
    "train.policy": "{encoder: [256, 256, 128], recurrent: [128, 128], head: [256, 256]}",
    "train.trajectories": 128,
    "islands.size": 128,
    "train.particles": 32,
    "train.common_noise": False,
    "train.learning_rate": 3e-4,
    "train.action_noise": 1,
}
TIME_SHARE_BAR, FLATNESS_BAR, ACTION_SECONDS_BAR = 0.5, 1.25, 20e-6


def iteration_seconds(nestor: Path, run_file: Path, settings: dict[str, object]) -> float:
    summary = run_nestor([nestor, "train", run_file, "--threads=1"], QUICK | settings | NETWORK)
    return 1 / summary["iterations_per_second"]


def against_jax(nestor: Path, rounds: int) -> None:
    """Nestor's time includes its two pilot sweeps."""
    run_file = ROOT / "examples/pendulum-pomdp/pendulum-pomdp.yaml"
    peer = [sys.executable, str(ROOT / "bench/jax_p3o.py"), "--iterations=4"]
    ours: list[float] = []
    theirs: dict[str, list[float]] = {"traced": [], "centred": []}
    for _ in range(rounds):
        ours.append(iteration_seconds(nestor, run_file, AUTHORS | {"train.iterations": 20}))
        for update, times in theirs.items():
            times.append(1 / json_from([*peer, f"--update={update}"])["iterations_per_second"])
    print(f"P3O at the authors' sizes: {median(ours):.2f} s an iteration")
    for update, times in theirs.items():
        shares = [mine / other for mine, other in zip(ours, times, strict=True)]
        print(
            f"  JAX, {update}: {median(times):.2f} s; Nestor takes {median(shares):.2f} of that"
            f" ({min(shares):.2f} to {max(shares):.2f}),"
            f" bar {TIME_SHARE_BAR} {verdict(median(shares) <= TIME_SHARE_BAR)}"
        )


def by_horizon(nestor: Path, rounds: int) -> None:
    """The episode keeps its length in time, since long explicit Euler runs of it blow up."""
    for method in ("npf", "smc2"):
        costs: dict[int, list[float]] = {50: [], 200: [], 1000: []}
        for _ in range(rounds):
            for horizon, own in costs.items():
                settings: dict[str, object] = {
                    "train": f"{{method: {method}, iterations: 30, trajectories: 64}}",
                    "train.action_noise": 1,
                    "time": f"{{interval: {2.5 / horizon}, horizon: {horizon}}}",
                }
                own.append(iteration_seconds(nestor, PENDULUM, settings) / (64 * horizon))
        middle = {horizon: median(own) for horizon, own in costs.items()}
        growth = max(middle.values()) / middle[50]
        steps = ", ".join(f"{1e6 * cost:.2f} at {horizon}" for horizon, cost in middle.items())
        print(f"{method}, microseconds for one step of one trajectory: {steps}", end="")
        print(f"; flat {verdict(growth <= FLATNESS_BAR)}" if method == "npf" else "")


def exported(nestor: Path) -> None:
    for run_file in (PENDULUM, ROOT / "examples/light-dark/light-dark.yaml"):
        with tempfile.TemporaryDirectory() as folder:
            policy, source, program = (Path(folder, name) for name in ("p.h5", "policy.c", "drive"))
            brief = ["--set=train.iterations=20", "--set=evaluate.episodes=2", "--json"]
            brief += [f"--set={key}={value}" for key, value in NETWORK.items()]
            json_from([nestor, "train", run_file, *brief, "-o", policy])
            json_from([nestor, "export", policy, "--json", "-o", source])
            driver = ROOT / "tests/programs/drive_export.c"
            build: list[str | Path] = ["gcc", "-O2", "-I", folder, driver, source, "-lm"]
            subprocess.run([*build, "-o", program], check=True)
            seconds = float(subprocess.check_output([program, "300000"]))
        met = verdict(seconds < ACTION_SECONDS_BAR)
        print(f"exported {run_file.stem}: {1e6 * seconds:.2f} microseconds an action, {met}")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    pin_jax()
    exported(given.nestor)
    by_horizon(given.nestor, given.rounds)
    against_jax(given.nestor, given.rounds)


if __name__ == "__main__":
    main()
