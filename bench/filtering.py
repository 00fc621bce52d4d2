"""The bootstrap filter against its peers on one core; on two ranks; and its growth with size."""

import os
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from common import (
    ROOT,
    argument_parser,
    gather_models,
    json_from,
    on_ranks,
    peak_megabytes,
    pin_jax,
    run_nestor,
    verdict,
)

RATE = "particle_steps_per_second"
GBP = {"data": "gbp.csv", "parameters": "{mu: -1.02, rho: 0.9702, sigma: 0.178}"}
POMP_ON_MEASLES = 1.3e6
PEERS = [sys.executable, str(ROOT / "bench/peer_filters.py")]
JAX = [sys.executable, str(ROOT / "bench/jax_volatility.py")]


def our_rate(nestor: Path, run_file: Path, settings: Mapping[str, object], ranks: int = 1) -> float:
    launcher = on_ranks(ranks) if ranks > 1 else []
    return run_nestor([nestor, "filter", run_file, "--threads=1"], settings, launcher)[RATE]


def report(name: str, ours: list[float], theirs: list[float], bar: float) -> None:
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    print(
        f"  {name}: {median(ours) / 1e6:.1f} against {median(theirs) / 1e6:.1f} M steps/s,"
        f" {median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f}),"
        f" bar {bar} {verdict(median(ratios) >= bar)}",
        flush=True,
    )


def volatility(nestor: Path, folder: Path, rounds: int) -> None:
    """The peers keep the means alone, so Nestor is timed both without and with its quantiles."""
    for particles, replicates, bar in ((100_000, 1, 8), (1000, 32, 8)):
        sizes = {"filter.particles": particles, "filter.replicates": replicates}
        extras: dict[str, dict[str, object]] = {"moments": {"filter.quantiles": "[]"}, "all": {}}
        rates: dict[str, list[float]] = {}
        for _ in range(rounds):
            for peer, program in (("particles", PEERS), ("search", JAX), ("counting", JAX)):
                options = [f"--particles={particles}", f"--replicates={replicates}"]
                summary = json_from([*program, peer, folder / "gbp.csv", *options])
                rates.setdefault(peer, []).append(summary[RATE])
            for name, extra in extras.items():
                rate = our_rate(nestor, folder / "volatility.yaml", GBP | sizes | extra)
                rates.setdefault(name, []).append(rate)
        peers = {name: median(own) for name, own in rates.items() if name not in extras}
        print(f"volatility, {particles} particles;", end="")
        print(*(f" {name} {rate / 1e6:.1f}" for name, rate in peers.items()), sep=",")
        for name in extras:
            report(name, rates[name], rates[max(peers, key=lambda peer: peers[peer])], bar)


def measles(nestor: Path, folder: Path, rounds: int) -> None:
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(rounds):
        theirs.append(json_from([*PEERS, "pypomp", folder, "--particles=2000"])[RATE])
        settings = {"filter": "{particles: 2000, replicates: 1}"}
        ours.append(our_rate(nestor, folder / "measles.yaml", settings))
    print(f"measles, 2000 particles; pypomp {median(theirs) / 1e6:.2f}")
    report("all", ours, [max(rate, POMP_ON_MEASLES) for rate in theirs], 4)


def ranks(nestor: Path, folder: Path, rounds: int) -> None:
    """Two runs that never meet show what the machine's two cores can give together."""
    rate = partial(our_rate, nestor, folder / "volatility.yaml", GBP | {"filter.particles": 10**6})
    one: list[float] = []
    two: list[float] = []
    apart: list[float] = []
    with ThreadPoolExecutor(2) as pool:
        for _ in range(rounds):
            one.append(rate(1))
            two.append(rate(2))
            apart.append(sum(pool.map(rate, [1, 1])))
    print("one filter of 1,000,000 particles")
    report("two ranks against one", two, one, 1.8)
    report("two separate runs against one", apart, one, 1.8)


def growth(nestor: Path, folder: Path, _: int) -> None:
    flows = [line.split(",")[1] for line in (folder / "nile.csv").read_text().split()[1:]]
    sizes = [(10**power, 100) for power in (5, 6, 7)] + [(256, 10**power) for power in (4, 5, 6)]
    for particles, rows in sizes:
        table = "".join(f"{row},{flows[row % len(flows)]}\n" for row in range(rows))
        (folder / "long.csv").write_text("year,flow\n" + table)
        settings = {"data": "long.csv", "filter": f"{{particles: {particles}, replicates: 1}}"}
        command: list[str | Path] = [nestor, "filter", folder / "nile.yaml", "--threads=1"]
        summary, megabytes = peak_megabytes(command, settings)
        seconds = summary["seconds"]
        print(f"{particles:9} particles, {rows:8} rows: {seconds:6.2f} s, {megabytes:4.0f} MB")


PARTS = {part.__name__: part for part in (ranks, growth, volatility, measles)}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("only", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--avx2", action="store_true", help="hold JAX to AVX2")
    given = parser.parse_args()
    cores = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        gather_models(given.data, Path(folder))
        our_rate(given.nestor, Path(folder, "nile.yaml"), {"filter.particles": 16})  # compiles
        for name in given.only or PARTS:
            pin_jax(given.avx2)
            if name == "ranks":
                os.sched_setaffinity(0, cores)
            PARTS[name](given.nestor, Path(folder), given.rounds)


if __name__ == "__main__":
    main()
