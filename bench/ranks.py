"""Strong scaling on one node: each command on 1, 2, 4... ranks of one thread, and on threads.

The times leave out start-up and compilation, and are the best of the rounds. Separate copies of a
run, which never meet, show what the machine's cores can give together.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import NETWORK, Case, argument_parser, computing_seconds, on_ranks, run_nestor

TRAINING = NETWORK | {"train.trajectories": 2048, "train.iterations": 40, "evaluate.episodes": 2}
INTERACTING = TRAINING | {"train.tempering": 8}
CASES = {
    "train": Case("train", "pendulum", TRAINING, "reward"),
    "train-forest": Case(
        "train", "pendulum", INTERACTING | {"islands.interaction": "forest"}, "reward"
    ),
    "train-global": Case(
        "train", "pendulum", INTERACTING | {"islands.interaction": "global"}, "reward"
    ),
    "train-default": Case("train", "pendulum", NETWORK, "reward"),
    "filter": Case(
        "filter", "volatility", {"filter": "{particles: 500000, replicates: 1}"}, "log_likelihood"
    ),
    "smc2": Case("fit", "sir", {}, "log_evidence"),
    "solve": Case(
        "solve", "allen-cahn-2d", {"grid.x.cells": 80, "grid.y.cells": 80}, "largest_relative_sd"
    ),
}


def run(nestor: Path, case: Case, ranks: int = 1, threads: int = 1) -> tuple[float, float]:
    command = [str(nestor), case.command, str(case.run_file), f"--threads={threads}"]
    summary = run_nestor(command, case.settings, on_ranks(ranks) if ranks > 1 else [])
    return computing_seconds(summary), summary[case.answer]


def report_case(nestor: Path, name: str, counts: list[int], rounds: int) -> bool:
    """Returns whether every layout gave the same answer."""
    layouts = [(count, 1) for count in counts] + [(1, counts[-1])]
    runs = [[run(nestor, CASES[name], *layout) for layout in layouts] for _ in range(rounds)]
    best = [min(seconds for seconds, _ in column) for column in zip(*runs, strict=True)]
    answers = [answer for row in runs for _, answer in row]
    # PETSc's sums, and so its iterations, depend on the ranks.
    same = math.isclose(min(answers), max(answers), rel_tol=1e-4 if name == "solve" else 0)
    cells = "".join(f"{best[0] / seconds:9.2f}" for seconds in best[1:])
    print(f"{name:16}{best[0]:9.2f}{cells}   {'the same' if same else 'DIFFERENT'}", flush=True)
    return same


def report_copies(nestor: Path, counts: list[int]) -> None:
    def slowest(count: int) -> float:
        with ThreadPoolExecutor(count) as pool:
            return max(pool.map(lambda _: run(nestor, CASES["filter"])[0], range(count)))

    alone = slowest(1)
    cells = "".join(f"{count * alone / slowest(count):9.2f}" for count in counts[1:])
    print(f"{'copies of filter':16}{alone:9.2f}{cells}", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("only", nargs="*", help=f"default: all of {', '.join(CASES)}")
    given = parser.parse_args()
    if unknown := set(given.only) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    counts = [2**power for power in range(given.cores.bit_length())]
    heads = "".join(f"{count:3} ranks" for count in counts[1:])
    print(f"{'speed-up':16}{'alone, s':>9}{heads}{'threads':>9}   answers")
    same = [report_case(given.nestor, name, counts, given.rounds) for name in given.only or CASES]
    report_copies(given.nestor, counts)
    if not all(same):
        raise SystemExit("an answer depends on the ranks or threads")


if __name__ == "__main__":
    main()
