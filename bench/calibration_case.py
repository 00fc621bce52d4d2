"""One simulated data set for a model in bench/models, with its true values and exact posterior."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from quadrature import Array, Posterior, Prior, fit_grid

Priors = Mapping[str, Prior]


@dataclass
class Case:
    priors: Priors  # in the order of the model's PARAMS
    truth: Sequence[float]  # arrays are flattened
    columns: Mapping[str, ArrayLike]
    exact: Callable[[int], Posterior]  # its argument multiplies the points on each axis


def draw(priors: Priors, rng: np.random.Generator) -> list[float]:
    return [prior.draw(rng) for prior in priors.values()]


def on_grid(
    priors: Priors,
    truth: Sequence[float],
    log_likelihood: Callable[..., Array],
    sizes: Sequence[int],
) -> Callable[[int], Posterior]:
    def exact(refinement: int) -> Posterior:
        finer = [refinement * size for size in sizes]
        return fit_grid(list(priors.values()), log_likelihood, finer, truth).posterior()

    return exact


def total(terms: Callable[..., Array], *columns: Iterable[float]) -> Array:
    """Sums over the rows one at a time, which keeps a fine grid within memory."""
    return np.asarray(sum(terms(*row) for row in zip(*columns, strict=True)))
