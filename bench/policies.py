"""The control and adaptive-design examples against their bars, on fresh episodes.

Each is trained from its run file as shipped, unless the table says otherwise. Seeds run side by
side, one thread each.
"""

import csv
import math
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import ROOT, argument_parser, json_from, verdict


class Task(NamedTuple):
    run_file: str
    bar: float | None = None
    figure: str = "mean"
    settings: Mapping[str, object] = {}
    goal: Mapping[str, float] = {}  # the angles to reach and hold


class Outcome(NamedTuple):
    figure: float
    stderr: float
    held: float
    seconds: float


RETURNS = {"evaluate.episodes": 16384}
SOURCES = {"evaluate.contrasts": 500_000, "evaluate.samples": 16, "evaluate.episodes": 512}
DEFAULTS = {"train": "{objective: information}", "islands": "{}"}
NESTED = {"evaluate.episodes": 8192, "evaluate.contrasts": 0}
UPRIGHT = {"angle": math.pi}
TASKS = {
    "lqg": Task("lqg/lqg", -2.24, settings=RETURNS),
    "light-dark": Task("light-dark/light-dark", -6.5, settings=RETURNS),
    "pendulum-pomdp": Task("pendulum-pomdp/pendulum-pomdp", -100, goal=UPRIGHT),
    "triangulation": Task("triangulation/triangulation", -22, settings=RETURNS),
    "cartpole-pomdp": Task("cartpole-pomdp/cartpole-pomdp", goal=UPRIGHT),
    "pendulum-mdp": Task("pendulum-mdp/pendulum-mdp", -1250, goal=UPRIGHT),
    "cartpole-mdp": Task("cartpole-mdp/cartpole-mdp", goal=UPRIGHT),
    "double-pendulum-mdp": Task(
        "double-pendulum-mdp/double-pendulum-mdp", goal={"shoulder": math.pi, "elbow": 0}
    ),
    "source-location": Task("source-location/source-location", 11.0, "spce", SOURCES),
    "source-defaults": Task("source-location/source-location", 8.84, "spce", SOURCES | DEFAULTS),
    "discounting": Task("discounting/discounting", 5.0, "spce", {"evaluate.episodes": 10000}),
    "pendulum-npf": Task("pendulum/pendulum", settings=NESTED | {"train.method": "npf"}),
    "pendulum-smc2": Task("pendulum/pendulum", settings=NESTED),
    "dosing": Task("dosing/dosing"),
}

# An episode holds if its angles stay this near the goal over its last steps.
HELD_RADIANS, HELD_STEPS, HELD_EPISODES, HELD_SHARE = 0.3, 20, 200, 0.95
NPF_MARGIN = 0.1


def share_held(table: Path, goal: Mapping[str, float]) -> float:
    misses: dict[str, list[float]] = {}
    with table.open() as file:
        for row in csv.DictReader(file):
            gaps = (math.remainder(float(row[name]) - at, math.tau) for name, at in goal.items())
            misses.setdefault(row["episode"], []).append(max(map(abs, gaps)))
    return sum(max(own[-HELD_STEPS:]) < HELD_RADIANS for own in misses.values()) / len(misses)


def attempt(nestor: Path, task: Task, overrides: list[str], seed: int) -> Outcome:
    run: list[str | Path] = [ROOT / "examples" / f"{task.run_file}.yaml", f"--seed={seed}"]
    run += ["--json", "--threads=1", "--device=cpu"]
    run += [f"--set={key}={value}" for key, value in task.settings.items()]
    run += [f"--set={override}" for override in overrides]
    with tempfile.TemporaryDirectory() as folder:
        policy, table = Path(folder, "policy.h5"), Path(folder, "episodes.csv")
        summary = json_from([nestor, "train", *run, "-o", policy])
        held = math.nan
        if task.goal:
            run.append(f"--set=simulate.episodes={HELD_EPISODES}")
            json_from([nestor, "simulate", *run, "--policy", policy, "-o", table])
            held = share_held(table, task.goal)
    scores = summary["policy"]
    error = scores["stderr" if task.figure == "mean" else f"{task.figure}_stderr"]
    return Outcome(scores[task.figure], error, held, summary["training_seconds"])


def report(name: str, outcomes: list[Outcome]) -> float:
    task = TASKS[name]
    figures = [outcome.figure for outcome in outcomes]
    middle = median(figures)
    print(f"{name}: median {middle:.3f}, worst {min(figures):.3f}", end="")
    print("" if task.bar is None else f", bar {task.bar} {verdict(middle >= task.bar)}")
    print("  seeds:", *(f"{figure:.3f}" for figure in figures))
    if task.goal:
        shares = [outcome.held for outcome in outcomes]
        print("  held:", *(f"{share:.0%}" for share in shares), end=" ")
        print(verdict(median(shares) >= HELD_SHARE))
    print(
        f"  stderr {median(outcome.stderr for outcome in outcomes):.3f},"
        f" training {median(outcome.seconds for outcome in outcomes):.0f} s on one core",
        flush=True,
    )
    return middle


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--set", action="append", default=[], help="passed on to Nestor")
    parser.add_argument("only", nargs="*", help=f"default: all of {', '.join(TASKS)}")
    given = parser.parse_args()
    seeds = range(1, given.seeds + 1)
    with ThreadPoolExecutor(given.jobs) as pool:
        pending = {
            name: pool.map(partial(attempt, given.nestor, TASKS[name], given.set), seeds)
            for name in given.only or TASKS
        }
        medians = {name: report(name, list(outcomes)) for name, outcomes in pending.items()}
    if {"pendulum-npf", "pendulum-smc2"} <= medians.keys():
        gap = medians["pendulum-smc2"] - medians["pendulum-npf"]
        print(f"npf is {gap:.3f} behind smc2, bar {NPF_MARGIN} {verdict(gap <= NPF_MARGIN)}")


if __name__ == "__main__":
    main()
