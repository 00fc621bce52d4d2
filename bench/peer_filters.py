"""Bootstrap filters by other programs, for bench/filtering.py. Prints one JSON object.

Each runs once before it is timed, and keeps the likelihood and the filtered means.
"""

import argparse
import csv
import json
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import particles
import pypomp
from jax import Array
from particles import collectors, state_space_models

MU, RHO, SIGMA = -1.02, 0.9702, 0.178


def by_search(key: Array, weight: Array) -> Array:
    count = weight.shape[0]
    points = (jax.random.uniform(key) + jnp.arange(count)) / count
    return jnp.minimum(jnp.searchsorted(jnp.cumsum(weight), points), count - 1)


def by_counting(key: Array, weight: Array) -> Array:
    count = weight.shape[0]
    ends = jnp.floor(jnp.cumsum(weight) * count + jax.random.uniform(key)).astype(jnp.int32)
    marks = jnp.zeros(count, jnp.int32).at[ends].add(1, mode="drop", indices_are_sorted=True)
    return jnp.minimum(jnp.cumsum(marks), count - 1)


Resampler = Callable[[Array, Array], Array]
Cloud = tuple[Array, Array, Array]


@partial(jax.jit, static_argnums=(2, 3, 4))
def jax_filter(
    key: Array, returns: Array, count: int, threshold: float, resample: Resampler
) -> tuple[Array, Array]:
    def step(cloud: Cloud, row: tuple[Array, Array]) -> tuple[Cloud, tuple[Array, Array]]:
        state, weight, ess = cloud
        for_moving, for_resampling = jax.random.split(row[0])
        state, weight = jax.lax.cond(
            ess < threshold * count,
            lambda: (state[resample(for_resampling, weight)], jnp.full(count, 1 / count)),
            lambda: (state, weight),
        )
        state = MU + RHO * (state - MU) + SIGMA * jax.random.normal(for_moving, (count,))
        fresh = -0.5 * (math.log(math.tau) + state + row[1] ** 2 * jnp.exp(-state))
        peak = fresh.max()
        weight = weight * jnp.exp(fresh - peak)
        total = weight.sum()
        weight = weight / total
        return (state, weight, 1 / (weight @ weight)), (peak + jnp.log(total), weight @ state)

    keys = jax.random.split(key, returns.shape[0] + 1)
    start = MU + SIGMA / math.sqrt(1 - RHO**2) * jax.random.normal(keys[0], (count,))
    cloud = (start, jnp.full(count, 1 / count), jnp.array(float(count)))
    gains, means = jax.lax.scan(step, cloud, (keys[1:], returns))[1]
    return gains.sum(), means


def volatility(given: argparse.Namespace) -> tuple[Callable[[int], float], int]:
    jax.config.update("jax_enable_x64", True)
    with given.data.open() as file:
        returns = np.array([float(row["ret"]) for row in csv.DictReader(file)])

    def by_particles(seed: int) -> float:
        np.random.seed(seed)
        model = state_space_models.StochVol(mu=MU, rho=RHO, sigma=SIGMA)
        smc = particles.SMC(
            fk=state_space_models.Bootstrap(ssm=model, data=returns),
            N=given.particles,
            ESSrmin=given.threshold,
            collect=[collectors.Moments()],
        )
        smc.run()
        return float(smc.logLt)

    def by_jax(seed: int) -> float:
        resample = by_search if given.peer == "jax-search" else by_counting
        key = jax.random.key(seed)
        return float(jax_filter(key, returns, given.particles, given.threshold, resample)[0])

    return by_particles if given.peer == "particles" else by_jax, len(returns)


def measles(given: argparse.Namespace) -> tuple[Callable[[int], float], int]:
    """pypomp's own copy of the model and of London's data, in its own single precision."""
    theta = {"R0": 56.8, "sigma": 28.9, "gamma": 30.4, "iota": 2.9, "rho": 0.488, "mu": 0.02}
    theta |= {"sigmaSE": 0.0878, "psi": 0.116, "cohort": 0.557, "amplitude": 0.554, "alpha": 0.976}
    theta |= {"S_0": 0.0297, "E_0": 5.17e-5, "I_0": 5.14e-5, "R_0": 0.97}
    model = pypomp.models.UKMeasles.pomp("London", pypomp.PompParameters(theta), model="001")

    def by_pypomp(seed: int) -> float:
        model.pfilter(given.particles, key=jax.random.key(seed))
        return float(model.results()["logLik"].iloc[0])

    return by_pypomp, 7 * len(model.ys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["particles", "jax-search", "jax-counting", "pypomp"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--particles", type=int, required=True)
    parser.add_argument("--replicates", type=int, default=1)
    parser.add_argument("--threshold", type=float, default=0.5)
    given = parser.parse_args()
    run, steps = (measles if given.peer == "pypomp" else volatility)(given)
    run(0)
    started = time.perf_counter()
    values = [run(seed + 1) for seed in range(given.replicates)]
    rate = given.particles * steps * given.replicates / (time.perf_counter() - started)
    summary: dict[str, Any] = {"particle_steps_per_second": rate, "log_likelihood": np.mean(values)}
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
