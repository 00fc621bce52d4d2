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
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from statistics import median
from typing import NamedTuple

from common import NETWORK, ROOT, argument_parser, json_from, verdict


class Task(NamedTuple):
    run_file: str
    bar: float | None = None
    figure: str = "mean"  # a path in the summary's `policy`
    settings: Mapping[str, object] = {}
    goal: Mapping[str, float] = {}  # the angles to reach and hold

    @property
    def sign(self) -> int:
        """1 if a higher figure is better."""
        return -1 if self.figure.endswith("rmse") else 1


class Outcome(NamedTuple):
    figure: float
    kind: str
    stderr: float  # of the policy's mean
    gap: float  # between the bounds on the information
    held: float
    seconds: float


def example(name: str) -> str:
    return f"examples/{name}/{name}"


RETURNS = {"evaluate.episodes": 16384}
NESTED = NETWORK | {"evaluate.episodes": 8192, "evaluate.contrasts": 0}
LOOKAHEAD = {"train": "{objective: reward, policy: {kind: lookahead}}", "evaluate.episodes": 64}
STATIC = {"train.policy.kind": "static", "evaluate.episodes": 16384, "evaluate.contrasts": 0}
UPRIGHT = {"angle": math.pi}
SWING_UPS = {
    "pendulum-mdp": UPRIGHT,
    "cartpole-mdp": UPRIGHT,
    "double-pendulum-mdp": {"shoulder": math.pi, "elbow": 0},
}
TASKS = {
    "source-location": Task(example("source-location"), 22.0),
    "ces": Task(example("ces"), 19.5),
    "delay-discounting": Task("bench/models/delay_discounting", 4.81),
    "bisection": Task(example("bisection"), 7.25, settings={"evaluate.episodes": 4096}),
    "ramsey": Task(example("ramsey"), 0.005, "parameters.frequency.rmse"),
    "discounting": Task(example("discounting"), 5.0, settings={"evaluate.episodes": 2048}),
    "pharmacokinetic-static": Task("bench/models/pharmacokinetic", 4.05, settings=STATIC),
    "michaelis-menten-static": Task("bench/models/michaelis_menten", 5.98, settings=STATIC),
    "dosing": Task(example("dosing")),
    "pendulum-npf": Task(example("pendulum"), settings=NESTED | {"train.method": "npf"}),
    "pendulum-smc2": Task(example("pendulum"), settings=NESTED),
    "lqg": Task(example("lqg"), -2.24, settings=RETURNS),
    "light-dark": Task(example("light-dark"), -6.5, settings=RETURNS),
    "pendulum-pomdp": Task(example("pendulum-pomdp"), -100, goal=UPRIGHT),
    "triangulation": Task(example("triangulation"), -22, settings=RETURNS),
    "cartpole-pomdp": Task(example("cartpole-pomdp"), goal=UPRIGHT),
}
for swing_up, angles in SWING_UPS.items():
    TASKS[swing_up] = Task(example(swing_up), goal=angles)
    TASKS[f"{swing_up}-lookahead"] = Task(example(swing_up), settings=LOOKAHEAD, goal=angles)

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
    run: list[str | Path] = [ROOT / f"{task.run_file}.yaml", f"--seed={seed}"]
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
    gap = scores.get("upper", math.nan) - scores.get("lower", math.nan)
    figure = reduce(getitem, task.figure.split("."), scores)
    return Outcome(figure, scores["kind"], scores["stderr"], gap, held, summary["seconds"])


def report(name: str, outcomes: list[Outcome]) -> float:
    task = TASKS[name]
    figures = [outcome.figure for outcome in outcomes]
    middle, worst = median(figures), min(figures, key=lambda figure: task.sign * figure)
    print(f"{name}: median {middle:.5g}, worst {worst:.5g}", end="")
    if task.bar is not None:
        met = (verdict(task.sign * (figure - task.bar) >= 0) for figure in (middle, worst))
        print(f"; bar {task.bar}:", *met, end="")
    print("\n  seeds:", ", ".join(f"{each.figure:.5g} by {each.kind}" for each in outcomes))
    if task.goal:
        shares = [outcome.held for outcome in outcomes]
        print("  held:", *(f"{share:.1%}" for share in shares), verdict(min(shares) >= HELD_SHARE))
    print(
        f"  stderr {median(outcome.stderr for outcome in outcomes):.2g},"
        f" widest bounds {max(outcome.gap for outcome in outcomes):.3f},"
        f" `train` {median(outcome.seconds for outcome in outcomes):.0f} s on one core",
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
