"""What more ranks buy on the pendulum: traffic, time to a given EIG, and a projection.

Traffic is counted, not timed, so its ranks may outnumber the cores.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from common import NETWORK, PENDULUM, argument_parser, on_ranks, run_nestor

HORIZON, ISLAND, ISLANDS_PER_RANK = 50, 32, 4
STRONG_TEMPERING = 8  # the automatic one is too mild for islands to need each other
TARGET_EIG = 3.95
LENGTHS = (28, 40, 56, 80, 112, 160, 224, 320, 448)

# Assumed by the projection, not measured.
LATENCY, BANDWIDTH, PLANNING_PER_ISLAND = 2e-6, 10e9, 30e-9
SMALL_COLLECTIVES = 4  # in an iteration: faults, signals and checkpoints


def train(nestor: Path, ranks: int, settings: dict[str, object]) -> dict[str, Any]:
    command = [str(nestor), "train", str(PENDULUM), "--threads=1"]
    return run_nestor(command, NETWORK | {"evaluate.episodes": 2} | settings, on_ranks(ranks))


def seconds_for_a_trajectory(nestor: Path, rounds: int) -> float:
    """A shared host only ever slows a run, so the best time says most about the program."""
    settings: dict[str, object] = {"train.trajectories": 1024, "train.iterations": 30}
    best = min(train(nestor, 1, settings)["training_seconds"] for _ in range(rounds))
    # The pilot sweeps have no gradient, and cost about as much as four iterations.
    return float(best / (34 * 1024))


@dataclass
class Traffic:
    particle_bytes: float  # for a rank, in a step
    migrating: float  # the share of steps


def measure_traffic(nestor: Path, ranks: int, interaction: str, tempering: object) -> Traffic:
    iterations = 10
    steps = (iterations - 1) * HORIZON  # the first sweep does not resample
    settings = {
        "train.trajectories": ranks * ISLANDS_PER_RANK * ISLAND,
        "train.iterations": iterations,
        "train.tempering": tempering,
        "islands.interaction": interaction,
    }
    timing = train(nestor, ranks, settings)["timing"]
    return Traffic(timing["particle_bytes"] / steps / ranks, timing["migrations"] / steps)


def report_traffic(nestor: Path, most_ranks: int) -> dict[str, Traffic]:
    """Returns the traffic on the most ranks."""
    print("Particle bytes that a rank sends in a step, and the share of steps that move any")
    found: dict[str, Traffic] = {}
    for power in range(1, int(math.log2(most_ranks)) + 1):
        found = {
            kind: measure_traffic(nestor, 2**power, kind, STRONG_TEMPERING)
            for kind in ("forest", "global")
        }
        print(
            f"  {2**power:3} ranks",
            *(f"{k} {t.particle_bytes:7.0f} {t.migrating:4.0%}" for k, t in found.items()),
            flush=True,
        )
    for kind in found:
        print(f"  automatic tempering, {kind}:", measure_traffic(nestor, most_ranks, kind, "auto"))
    return found


def report_time_to_target(nestor: Path) -> None:
    print(f"The first length of run whose median EIG over three seeds is {TARGET_EIG}")
    for trajectories in (32, 64, 128, 256, 512, 1024, 2048, 4096):
        for iterations in LENGTHS:
            settings = {
                "train.trajectories": trajectories,
                "train.iterations": iterations,
                "evaluate.episodes": 2048,
                "evaluate.contrasts": 0,
                "evaluate.samples": 128,
            }
            ranks = min(2, trajectories // ISLAND)
            runs = [train(nestor, ranks, {**settings, "seed": seed}) for seed in (1, 2, 3)]
            if median(run["policy"]["mean"] for run in runs) >= TARGET_EIG:
                core_seconds = ranks * median(run["training_seconds"] for run in runs)
                print(
                    f"  {trajectories:5} trajectories: {iterations:3} iterations,"
                    f" {core_seconds:5.1f} core-seconds,"
                    f" {core_seconds * ISLAND / trajectories:.2f} s at a core an island",
                    flush=True,
                )
                break
        else:
            print(f"  {trajectories:5} trajectories: not in {LENGTHS[-1]} iterations")


def report_projection(nestor: Path, per_trajectory: float, traffic: dict[str, Traffic]) -> None:
    short, long = (train(nestor, 2, {"train.iterations": n})["timing"]["sum_bytes"] for n in (2, 3))
    sum_bytes = (long - short) / 2
    compute = per_trajectory * ISLANDS_PER_RANK * ISLAND
    print(
        f"PROJECTED efficiency, from {compute * 1e3:.1f} ms and {sum_bytes:.0f} summed bytes a rank"
    )
    for ranks in (2, 16, 128, 1024):
        wait = LATENCY * math.log2(ranks)
        overhead = {"none": (2 + SMALL_COLLECTIVES) * wait + 2 * sum_bytes / BANDWIDTH}
        surveys = wait + ranks * ISLANDS_PER_RANK * (16 / BANDWIDTH + PLANNING_PER_ISLAND)
        for kind, own in traffic.items():
            # A migration is one exchange out and two back.
            moves = 3 * own.migrating * LATENCY + own.particle_bytes / BANDWIDTH
            overhead[kind] = overhead["none"] + (HORIZON + 1) * surveys + HORIZON * moves
        print(
            f"  {ranks:4} ranks",
            *(f"{k} {compute / (compute + t):.0%}" for k, t in overhead.items()),
        )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--most-ranks", type=int, default=64)
    given = parser.parse_args()
    per_trajectory = seconds_for_a_trajectory(given.nestor, given.rounds)
    traffic = report_traffic(given.nestor, given.most_ranks)
    report_projection(given.nestor, per_trajectory, traffic)
    report_time_to_target(given.nestor)


if __name__ == "__main__":
    main()
