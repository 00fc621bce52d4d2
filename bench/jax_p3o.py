"""The peer for control: P3O on the POMDP pendulum, at the authors' widths and sizes, in jitted JAX.

The network is float32 and the model float64, and an iteration is one compiled function. Like
Nestor's, the network has no layer normalisation. There are two updates:

  traced   the authors': trace 256 paths back, and take an Adam step on each 16 of them. Their
           backward sampling, which is ten times slower, is left out.
  centred  Nestor's: one pass back through the sweep, with the centred score, and one Adam step.
"""

import argparse
import json
import time
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax, random

jax.config.update("jax_enable_x64", True)

HORIZON, DT = 100, 0.05
TRAJECTORIES, PARTICLES, PATHS, MINIBATCH = 128, 32, 256, 16
ENCODER, WIDTH, HEAD = (6, 256, 256, 128), 128, (128, 256, 256, 1)
TEMPERING, RATE = 0.05, 3e-4

Weights = dict[str, Array]
Memory = tuple[Array, Array]


class Adam(NamedTuple):
    weights: Weights
    mean: Weights
    square: Weights
    steps: Array


class Rows(NamedTuple):
    """All that moves with a trajectory."""

    cloud: Array  # [rows, 2, particles] angle and velocity
    weight: Array  # [rows, particles]
    seen: Array  # [rows, 2]
    change: Array  # [rows, 2]
    action: Array  # [rows]
    total: Array  # [rows]
    memory: Memory


def initial_weights(key: Array) -> Weights:
    shapes = {f"encoder{i}": shape for i, shape in enumerate(pairwise(ENCODER))}
    shapes |= {f"head{i}": shape for i, shape in enumerate(pairwise(HEAD))}
    shapes |= {f"{part}{i}": (WIDTH, 3 * WIDTH) for part in ("input", "memory") for i in range(2)}
    weights = {}
    for (name, shape), own in zip(shapes.items(), random.split(key, len(shapes)), strict=True):
        weights[name] = random.normal(own, shape, jnp.float32) / shape[0] ** 0.5
        if not name.startswith("memory"):
            weights[f"{name}_bias"] = jnp.zeros(shape[1], jnp.float32)
    return weights


def dense(weights: Weights, name: str, values: Array) -> Array:
    return values @ weights[name] + weights[f"{name}_bias"]


def encode(weights: Weights, values: Array) -> Array:
    for i in range(3):
        values = jax.nn.relu(dense(weights, f"encoder{i}", values))
    return values


def gru(weights: Weights, layer: int, given: Array, state: Array) -> Array:
    recalled = state @ weights[f"memory{layer}"]
    gates = 0.5 + 0.5 * jnp.tanh(0.5 * (given[:, : 2 * WIDTH] + recalled[:, : 2 * WIDTH]))
    candidate = jnp.tanh(given[:, 2 * WIDTH :] + gates[:, :WIDTH] * recalled[:, 2 * WIDTH :])
    return candidate + gates[:, WIDTH:] * (state - candidate)


def decode(weights: Weights, values: Array) -> Array:
    for i in range(2):
        values = jax.nn.relu(dense(weights, f"head{i}", values))
    return dense(weights, "head2", values)[..., 0]


def step_network(weights: Weights, inputs: Array, memory: Memory) -> tuple[Array, Memory]:
    first = gru(weights, 0, dense(weights, "input0", encode(weights, inputs)), memory[0])
    second = gru(weights, 1, dense(weights, "input1", first), memory[1])
    return decode(weights, second), (first, second)


def path_means(weights: Weights, inputs: Array) -> Array:
    """For whole paths, with only the recurrences inside loops."""
    values = encode(weights, inputs)
    for layer in range(2):

        def advance(state: Array, given: Array, layer: int = layer) -> tuple[Array, Array]:
            state = gru(weights, layer, given, state)
            return state, state

        start = jnp.zeros(values.shape[1:], jnp.float32)
        values = lax.scan(advance, start, dense(weights, f"input{layer}", values))[1]
    return decode(weights, values)


def systematic(key: Array, weight: Array, draws: int) -> Array:
    points = (jnp.arange(draws) + random.uniform(key, (*weight.shape[:-1], 1))) / draws
    below = jnp.cumsum(weight, -1)[..., None, :] <= points[..., None]
    return jnp.minimum(below.sum(-1), weight.shape[-1] - 1)


def noise(key: Array, shape: tuple[int, ...]) -> Array:
    return random.normal(key, shape, jnp.float32).astype(jnp.float64)


def observe(key: Array, cloud: Array, weight: Array) -> tuple[Array, Array]:
    pick, blur = random.split(key)
    predicted = jnp.stack([jnp.sin(cloud[:, 0]), jnp.cos(cloud[:, 0])], 1)
    source = jnp.take_along_axis(predicted, systematic(pick, weight, 1)[:, None], 2)
    seen = source + 0.01 * noise(blur, source.shape)
    log_likelihood = -0.5e4 * ((seen - predicted) ** 2).sum(1)
    weight *= jnp.exp(log_likelihood - log_likelihood.max(1, keepdims=True))
    return seen[..., 0], weight / weight.sum(1, keepdims=True)


def move(key: Array, rows: Rows, action: Array) -> tuple[Rows, Array]:
    keys = random.split(key, 3)
    depleted = (rows.weight**2).sum(1, keepdims=True) > 2 / PARTICLES
    picked = jnp.where(depleted, systematic(keys[0], rows.weight, PARTICLES), jnp.arange(PARTICLES))
    cloud = jnp.take_along_axis(rows.cloud, picked[:, None], 2)
    angle, velocity = cloud[:, 0], cloud[:, 1]
    acceleration = -1.5 * 9.81 * jnp.sin(angle) + 3 * (2 * action[:, None] - 0.001 * velocity)
    cloud += DT * jnp.stack([velocity, acceleration], 1)
    cloud += jnp.array([[1e-4], [0.01]]) * noise(keys[1], cloud.shape)
    seen, weight = observe(keys[2], cloud, jnp.where(depleted, 1 / PARTICLES, rows.weight))
    tilt = cloud[:, 0] % (2 * jnp.pi) - jnp.pi
    reward = -0.5 * ((weight * (tilt**2 + 0.01 * cloud[:, 1] ** 2)).sum(1) + 0.001 * action**2)
    moved = Rows(cloud, weight, seen, seen - rows.seen, action, rows.total + reward, rows.memory)
    return moved, reward


def sweep(weights: Weights, key: Array) -> tuple[Array, dict[str, Array]]:
    def step(
        carry: tuple[Rows, Array], given: tuple[Array, Array]
    ) -> tuple[tuple[Rows, Array], tuple[Array, dict[str, Array]]]:
        (rows, log_weight), (key, clock) = carry, given
        keys = random.split(key, 3)
        weight = jax.nn.softmax(log_weight)
        uneven = (weight**2).sum() > 2 / TRAJECTORIES
        ancestor = jnp.where(
            uneven, systematic(keys[0], weight, TRAJECTORIES), jnp.arange(TRAJECTORIES)
        )
        rows = jax.tree.map(lambda part: part[ancestor], rows)
        log_weight = jnp.where(uneven, 0, log_weight)
        parts = [rows.seen, 5 * rows.change, rows.action, jnp.full(TRAJECTORIES, clock)]
        inputs = jnp.arcsinh(jnp.column_stack(parts).astype(jnp.float32))
        mean, memory = step_network(weights, inputs, rows.memory)
        level = lax.stop_gradient(mean) + random.normal(keys[1], mean.shape, jnp.float32)
        action = jnp.clip(level, -1, 1).astype(jnp.float64)
        rows, reward = move(keys[2], rows._replace(memory=memory), action)
        record = {"inputs": inputs, "level": level, "ancestor": ancestor}
        record["weight"] = jax.nn.softmax(log_weight)
        return (rows, log_weight + TEMPERING * reward), (mean, record)

    keys = random.split(key, HORIZON + 2)
    cloud = 0.01 * noise(keys[0], (TRAJECTORIES, 2, PARTICLES))
    seen, weight = observe(keys[1], cloud, jnp.ones((TRAJECTORIES, PARTICLES)) / PARTICLES)
    nothing, blank = jnp.zeros(TRAJECTORIES), jnp.zeros((TRAJECTORIES, WIDTH), jnp.float32)
    start = Rows(cloud, weight, seen, 0 * seen, nothing, nothing, (blank, blank))
    (rows, log_weight), (means, records) = lax.scan(
        step, (start, nothing), (keys[2:], jnp.linspace(-2, 2, HORIZON))
    )
    return means, records | {"final": jax.nn.softmax(log_weight), "total": rows.total}


def ascend(old: Adam, score: Weights) -> Adam:
    steps = old.steps + 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, old.mean, score)
    square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g + 1e-20, old.square, score)
    rate = RATE * jnp.sqrt(1 - 0.99**steps) / (1 - 0.9**steps)
    weights = jax.tree.map(lambda w, m, s: w + rate * m / jnp.sqrt(s), old.weights, mean, square)
    return Adam(weights, mean, square, steps)


def centred_update(adam: Adam, key: Array) -> tuple[Adam, Array]:
    means, pull_back, records = jax.vjp(lambda w: sweep(w, key), adam.weights, has_aux=True)

    def fold(lineage: Array, ancestor: Array) -> tuple[Array, Array]:
        return jnp.zeros_like(lineage).at[ancestor].add(lineage), lineage

    lineage = lax.scan(fold, records["final"], records["ancestor"], reverse=True)[1]
    credit = (lineage - records["weight"]).astype(jnp.float32)
    return ascend(adam, *pull_back(credit * (records["level"] - means))), records["total"].mean()


def traced_update(adam: Adam, key: Array) -> tuple[Adam, Array]:
    records = sweep(adam.weights, key)[1]
    pick, shuffle = random.split(random.fold_in(key, 1))
    last = random.permutation(shuffle, systematic(pick, records["final"], PATHS))
    rows = lax.scan(lambda at, parent: (parent[at], at), last, records["ancestor"], reverse=True)[1]

    def learn(adam: Adam, batch: Array) -> tuple[Adam, None]:
        times = jnp.arange(HORIZON)[:, None]
        inputs, level = records["inputs"][times, batch], records["level"][times, batch]
        score = jax.grad(lambda w: -0.5 * ((level - path_means(w, inputs)) ** 2).sum(0).mean())
        return ascend(adam, score(adam.weights)), None

    batches = rows.reshape(HORIZON, -1, MINIBATCH).swapaxes(0, 1)
    return lax.scan(learn, adam, batches)[0], records["total"].mean()


@partial(jax.jit, static_argnames="update")
def iterate(adam: Adam, key: Array, update: str) -> tuple[Adam, Array]:
    return (centred_update if update == "centred" else traced_update)(adam, key)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=10)
    parser.add_argument("--update", choices=["traced", "centred"], default="traced")
    given = parser.parse_args()
    key = random.key(1)
    weights = initial_weights(key)
    zeros = jax.tree.map(jnp.zeros_like, weights)
    adam = Adam(weights, zeros, zeros, jnp.zeros((), jnp.float32))
    adam, first = jax.block_until_ready(iterate(adam, key, given.update))  # compiles; not timed
    started = time.perf_counter()
    for number in range(given.iterations):
        adam, last = iterate(adam, random.fold_in(key, number), given.update)
    jax.block_until_ready(adam)
    rate = given.iterations / (time.perf_counter() - started)
    print(json.dumps({"iterations_per_second": rate, "rewards": [float(first), float(last)]}))


if __name__ == "__main__":
    main()
