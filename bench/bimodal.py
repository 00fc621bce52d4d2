"""The bimodal example's exact beliefs, and how far a filter's particles are from them."""

from pathlib import Path

import h5py
import numpy as np
from runs import Array

NOISE_SD = 0.1**0.5
# Particles and beliefs are compared in cells of three nodes, far narrower than the kernel.
EDGES = np.linspace(-8, 8, 321)
GRID = np.linspace(-8, 8, 960, endpoint=False) + 8 / 960
ROWS = 50


def kernel(first: Array, second: Array) -> Array:
    return np.exp(-0.5 * (first[:, None] - second[None, :]) ** 2)


def simulate(seed: int, path: Path) -> Array:
    """Writes a data set, and returns its squares[row, field]."""
    random = np.random.default_rng(seed)
    state = random.normal(size=2)
    squares = np.empty((ROWS, 2))
    for row in range(ROWS):
        state = 0.9 * state + 2 * NOISE_SD * random.normal(size=2)
        squares[row] = state**2 + NOISE_SD * random.normal(size=2)
    table = np.column_stack([np.arange(1, ROWS + 1), squares])
    np.savetxt(path, table, delimiter=",", header="time,square[0],square[1]", comments="")
    return squares


def exact_beliefs(squares: Array) -> Array:
    """belief[row, field, node]. The two fields are independent."""
    move = kernel(0.9 * GRID / (2 * NOISE_SD), GRID / (2 * NOISE_SD))
    belief = np.tile(np.exp(-0.5 * GRID**2), (2, 1))
    beliefs = []
    for seen in squares:
        belief = belief @ move * kernel(seen / NOISE_SD, GRID**2 / NOISE_SD)
        belief /= belief.sum(axis=1, keepdims=True)
        beliefs.append(belief)
    return np.array(beliefs)


def mean_discrepancy(result: Path, beliefs: Array) -> float:
    """The MMD of the result's sample under exp(-|a - b|^2 / 2), averaged over the rows."""
    with h5py.File(result) as file:
        states, weights = file["sample/states"][:], file["sample/weight"][:]
    near = kernel(EDGES[1:], EDGES[1:])
    squares = []
    for state, weight, belief in zip(states, weights, beliefs, strict=True):
        found = np.histogram2d(state[:, 0], state[:, 1], bins=[EDGES, EDGES], weights=weight)[0]
        gap = found - np.outer(*belief.reshape(2, -1, 3).sum(axis=2))
        squares.append((gap * (near @ gap @ near)).sum())
    return float(np.sqrt(np.maximum(squares, 0)).mean())
