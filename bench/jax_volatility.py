"""The peer: a bootstrap filter for stochastic volatility, jitted whole. Prints one JSON object.

It runs once before it is timed, and keeps the likelihood and the filtered means.
"""

import argparse
import csv
import json
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array

MU, RHO, SIGMA = -1.02, 0.9702, 0.178
THRESHOLD = 0.5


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


@partial(jax.jit, static_argnums=(2, 3))
def jax_filter(key: Array, returns: Array, count: int, resample: Resampler) -> tuple[Array, Array]:
    def step(cloud: Cloud, row: tuple[Array, Array]) -> tuple[Cloud, tuple[Array, Array]]:
        state, weight, ess = cloud
        for_moving, for_resampling = jax.random.split(row[0])
        state, weight = jax.lax.cond(
            ess < THRESHOLD * count,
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


RESAMPLERS = {"search": by_search, "counting": by_counting}


def read_returns(path: Path) -> list[float]:
    with path.open() as file:
        return [float(row["ret"]) for row in csv.DictReader(file)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("resampler", choices=RESAMPLERS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--particles", type=int, required=True)
    parser.add_argument("--replicates", type=int, default=1)
    given = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    returns = jnp.array(read_returns(given.data))

    def run(seed: int) -> float:
        resample = RESAMPLERS[given.resampler]
        return float(jax_filter(jax.random.key(seed), returns, given.particles, resample)[0])

    run(0)
    started = time.perf_counter()
    values = [run(seed + 1) for seed in range(given.replicates)]
    steps = given.particles * len(returns) * given.replicates
    rate = steps / (time.perf_counter() - started)
    summary = {"particle_steps_per_second": rate, "log_likelihood": sum(values) / len(values)}
    print(json.dumps(summary | {"platform": jax.default_backend()}))


if __name__ == "__main__":
    main()
