"""A GPU against the machine's cores, and against jitted JAX on that GPU.

Compilation is never timed. JAX gets the best of its chunk sizes and resamplers.
"""

import importlib.util
import itertools
import os
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import (
    NETWORK,
    PENDULUM,
    ROOT,
    Case,
    argument_parser,
    computing_seconds,
    json_from,
    run_nestor,
    verdict,
)

JAX_BAR, CORE_BAR = 5, 50
TRAJECTORIES, PARTICLES = 8192, 1024
LARGE = {"train.trajectories": TRAJECTORIES, "train.particles": PARTICLES}
BRIEF = NETWORK | {"train.iterations": 20, "evaluate.episodes": 32}


def volatility(particles: int) -> Case:
    """At the parameters of jax_volatility.py."""
    settings = {"parameters": "{mu: -1.02, rho: 0.9702, sigma: 0.178}", "filter.replicates": 1}
    return Case(
        "filter", "volatility", settings | {"filter.particles": particles}, "log_likelihood"
    )


CASES = {
    "train, default": Case("train", "pendulum", NETWORK, "reward"),
    "train, large": Case("train", "pendulum", LARGE | BRIEF, "reward"),
    "control, large": Case(
        "train", "cartpole-pomdp", BRIEF | {"train.trajectories": TRAJECTORIES}, "reward"
    ),
    "filter, 1e5": volatility(10**5),
    "filter, 4e6": volatility(4 * 10**6),
    "smc2, default": Case("fit", "sir", {}, "log_evidence"),
    "smc2, large": Case("fit", "sir", {"fit.particles": 10000}, "log_evidence"),
    "nuts": Case("fit", "nile", {"fit.method": "nuts"}, "log_evidence"),
    "if2": Case("fit", "nile", {"fit.method": "if2"}, "log_likelihood"),
    "solve": Case("solve", "burgers", {}, "largest_relative_sd"),
}


def run(nestor: Path, case: Case, device: str) -> dict[str, Any]:
    return run_nestor([nestor, case.command, case.run_file], case.settings, device=device)


def report(name: str, ours: float, theirs: float, bar: int) -> None:
    print(
        f"{name}: {ours:.3g} against {theirs:.3g} a second, {ours / theirs:.1f} times,"
        f" bar {bar} {verdict(ours >= bar * theirs)}",
        flush=True,
    )


def run_jax(script: str, *words: object) -> dict[str, Any]:
    summary = json_from([sys.executable, ROOT / "bench" / script, *map(str, words)])
    print("  JAX", *words, summary, flush=True)
    if summary["platform"] != "gpu":
        raise SystemExit("JAX does not see the GPU")
    return summary


def commands(given: Namespace) -> None:
    """Whole commands, on the GPU and on all cores."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # compiles, all at once
        runs = itertools.product(CASES.values(), ("gpu", "cpu"))
        list(pool.map(lambda pair: run(given.nestor, *pair), runs))
    print(f"{'':16}{'GPU, s':>9}{'cores, s':>9}{'ratio':>8}   the GPU's answer, and the cores'")
    for name, case in CASES.items():
        gpu, cpu = (run(given.nestor, case, device) for device in ("gpu", "cpu"))
        seconds = computing_seconds(gpu), computing_seconds(cpu)
        print(
            f"{name:16}{seconds[0]:9.3f}{seconds[1]:9.3f}{seconds[1] / seconds[0]:8.2f}"
            f"   {gpu[case.answer]:.12g}, {cpu[case.answer]:.12g}",
            flush=True,
        )


def core(given: Namespace) -> None:
    """Sweeps with their gradient, once each device is warm."""
    doctor = json_from(
        [given.nestor, "doctor", PENDULUM, "--device=gpu", "--threads=1", "--json"]
        + [f"--set={key}={value}" for key, value in LARGE.items()]
    )
    rates = doctor["models"]["pendulum"]
    name = f"sweeps on {doctor['gpu']} against one core"
    report(name, rates["gpu_sweeps_per_second"], rates["cpu_sweeps_per_second"], CORE_BAR)


def training(given: Namespace) -> None:
    """Whole iterations from scratch. Nestor's include its pilot sweeps and first launches."""
    settings = LARGE | BRIEF | {"train.iterations": given.iterations}
    ours = run(given.nestor, Case("train", "pendulum", NETWORK | settings, "reward"), "gpu")
    print(f"  Nestor's last reward: {ours['reward']:.2f}")
    sizes = f"--trajectories={TRAJECTORIES}", f"--particles={PARTICLES}"
    runs = (
        run_jax("jax_pendulum.py", *sizes, f"--iterations={given.iterations}", f"--chunk={chunk}")
        for chunk in (512, 2048, 128)
    )
    rate = "iterations_per_second"
    report("training against JAX", ours[rate], max(peer[rate] for peer in runs), JAX_BAR)


def filtering(given: Namespace) -> None:
    data, rate = ROOT / "examples/volatility/dax.csv", "particle_steps_per_second"
    for particles in (10**5, 10**7):
        ours = run(given.nestor, volatility(particles), "gpu")
        print(f"  Nestor's log likelihood: {ours['log_likelihood']:.2f}")
        theirs = max(
            run_jax("jax_volatility.py", resampler, data, f"--particles={particles}")[rate]
            for resampler in ("search", "counting")
        )
        report(f"a filter of {particles} particles against JAX", ours[rate], theirs, JAX_BAR)


PARTS = {part.__name__: part for part in (commands, core, filtering, training)}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("only", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    given = parser.parse_args()
    if unknown := set(given.only) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    for name in given.only or PARTS:
        if name in ("filtering", "training") and not importlib.util.find_spec("jax"):
            print(f"JAX is not installed, so {name} is not compared")
        else:
            PARTS[name](given)


if __name__ == "__main__":
    main()
