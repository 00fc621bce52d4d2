"""The pendulum's training on two ranks and on two threads, its time, and its memory."""

from collections.abc import Mapping
from pathlib import Path
from statistics import median

from common import NETWORK, PENDULUM, argument_parser, on_ranks, peak_megabytes, run_nestor, verdict

SPEED_UP_BAR, SECONDS_BAR, MEGABYTES_BAR = 1.8, 10, 200


def training_megabytes(nestor: Path, settings: Mapping[str, object], launcher: list[str]) -> float:
    return peak_megabytes([nestor, "train", PENDULUM, "--threads=1"], settings, launcher)[1]


def report_speed(nestor: Path, rounds: int) -> None:
    layouts = {"one core": (1, 1), "two ranks": (2, 1), "two threads": (1, 2)}
    seconds: dict[str, list[float]] = {name: [] for name in layouts}
    for _ in range(rounds):
        for name, (ranks, threads) in layouts.items():
            command = [str(nestor), "train", str(PENDULUM), f"--threads={threads}"]
            launcher = on_ranks(ranks) if ranks > 1 else []
            summary = run_nestor(command, NETWORK | {"evaluate.episodes": 32}, launcher)
            seconds[name].append(summary["training_seconds"])
    print(f"one core     {median(seconds['one core']):5.1f} s")
    for name in ("two ranks", "two threads"):
        ratios = [a / b for a, b in zip(seconds["one core"], seconds[name], strict=True)]
        time, ratio = median(seconds[name]), median(ratios)
        print(
            f"{name:12} {time:5.1f} s (under {SECONDS_BAR}: {verdict(time < SECONDS_BAR)}),"
            f" speed-up {ratio:.2f}, from {min(ratios):.2f} to {max(ratios):.2f}"
            f" (bar {SPEED_UP_BAR}: {verdict(ratio >= SPEED_UP_BAR)})"
        )


def report_memory(nestor: Path) -> None:
    demo = training_megabytes(nestor, {}, on_ranks(2))
    print(
        f"demo memory {demo:.0f} MB a rank (under {MEGABYTES_BAR}: {verdict(demo < MEGABYTES_BAR)})"
    )
    brief = NETWORK | {"train.iterations": 1, "train.trajectories": 32, "evaluate.episodes": 2}
    starts = {"train.trajectories": 16384, "train.particles": 8192, "time.horizon": 1000}
    for key, start in starts.items():
        # A short interval keeps a long horizon's Euler steps stable.
        extra = brief | ({"time.interval": "1/1000"} if key == "time.horizon" else {})
        sizes = [start, 2 * start, 4 * start]
        peaks = [training_megabytes(nestor, extra | {key: size}, []) for size in sizes]
        shown = ", ".join(f"{size}: {peak:.0f} MB" for size, peak in zip(sizes, peaks, strict=True))
        growth = (peaks[2] - peaks[1]) / (peaks[1] - peaks[0])
        print(f"{key:19} {shown}; the second rise is {growth:.2f} times the first (linear: 2)")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    report_speed(given.nestor, given.rounds)
    report_memory(given.nestor)


if __name__ == "__main__":
    main()
