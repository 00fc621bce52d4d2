"""Training iterations per second on one core: Nestor against the same algorithm in jitted JAX.

Both train the pendulum from scratch at Nestor's default sizes, pinned to the same core, in turn.
Compilation is not timed. JAX gets the best of its chunk sizes and generators.
"""

import sys
from statistics import median

from common import NETWORK, PENDULUM, ROOT, argument_parser, json_from, pin_jax, run_nestor, verdict

BAR = 6


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--iterations", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chunk", type=int, help="give JAX this, and skip the search")
    parser.add_argument("--avx2", action="store_true", help="hold JAX to AVX2")
    given = parser.parse_args()
    pin_jax(given.avx2)
    peer = [sys.executable, str(ROOT / "bench/jax_pendulum.py"), f"--iterations={given.iterations}"]

    variants = [["--chunk=4"], ["--chunk=8"], ["--chunk=16"], ["--chunk=8", "--generator=rbg"]]
    if given.chunk:
        peer.append(f"--chunk={given.chunk}")
    else:
        peer += max(
            variants,
            key=lambda extra: json_from([*peer, *extra, "--iterations=40"])[
                "iterations_per_second"
            ],
        )
    print("JAX runs with", *peer[3:])

    settings = NETWORK | {"train.iterations": given.iterations, "evaluate.episodes": 32}
    ours, theirs = [], []
    for _ in range(given.rounds):
        ours.append(run_nestor([given.nestor, "train", PENDULUM, "--threads=1"], settings))
        theirs.append(json_from(peer))
        print(
            "round:",
            *(f"{runs[-1]['iterations_per_second']:.1f}" for runs in (ours, theirs)),
            flush=True,
        )
    rates = [[run["iterations_per_second"] for run in runs] for runs in (ours, theirs)]
    ratios = [mine / other for mine, other in zip(*rates, strict=True)]
    print(f"Nestor      {median(rates[0]):6.1f} iterations/s, last reward {ours[0]['reward']:.2f}")
    print(
        f"JAX {theirs[0]['jax']:7} {median(rates[1]):6.1f} iterations/s,"
        f" last reward {theirs[0]['reward']:.2f}"
    )
    print(
        f"ratio {median(ratios):.2f} (from {min(ratios):.2f} to {max(ratios):.2f}),"
        f" bar {BAR} {verdict(median(ratios) >= BAR)}"
    )


if __name__ == "__main__":
    main()
