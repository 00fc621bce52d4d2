"""Exact posteriors by quadrature, which share no code with Nestor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate, special, stats

Array = NDArray[np.float64]
Cdf = Callable[[float], float]

NEGLIGIBLE = 18.0  # a grid may leave out log densities this far below the greatest
SCORE_LIMIT = 7.0  # on a prior's normal scores

FAMILIES: dict[str, Callable[..., Any]] = {
    "normal": stats.norm,
    "lognormal": lambda meanlog, sdlog: stats.lognorm(sdlog, scale=np.exp(meanlog)),
    "half_normal": lambda sd: stats.halfnorm(scale=sd),
    "student_t": stats.t,
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "beta": stats.beta,
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
}


class Prior:
    """A prior both as a run file writes it and as SciPy's distribution."""

    def __init__(self, family: str, *arguments: float) -> None:
        self.text = f"{family}({', '.join(map(str, arguments))})"
        self.distribution = FAMILIES[family](*arguments)

    def draw(self, rng: np.random.Generator) -> float:
        return float(self.distribution.rvs(random_state=rng))

    def value(self, score: Array) -> Array:
        return self.distribution.ppf(special.ndtr(score))

    def score(self, value: float) -> float:
        return float(special.ndtri(self.distribution.cdf(value)))


@dataclass
class Posterior:
    log_evidence: float
    cdfs: list[Cdf]  # of each unknown's marginal, in the model's order


@dataclass
class Grid:
    """A product grid, even in the priors' normal scores, on which the trapezoid rule converges
    geometrically if the likelihood is smooth."""

    priors: Sequence[Prior]
    scores: list[Array]
    log_mass: Array

    @property
    def values(self) -> list[Array]:
        return values_at(self.priors, self.scores)

    @property
    def weights(self) -> Array:
        return special.softmax(self.log_mass)

    def marginal_cdf(self, axis: int) -> Cdf:
        others = tuple(k for k in range(len(self.scores)) if k != axis)
        cdf = spline_cdf(self.scores[axis], self.weights.sum(axis=others))
        return lambda value: cdf(self.priors[axis].score(value))

    def posterior(self, further: Sequence[Cdf] = ()) -> Posterior:
        cdfs = [self.marginal_cdf(axis) for axis in range(len(self.scores))]
        return Posterior(float(special.logsumexp(self.log_mass)), [*cdfs, *further])


def values_at(priors: Sequence[Prior], scores: Sequence[Array]) -> list[Array]:
    values = [prior.value(score) for prior, score in zip(priors, scores, strict=True)]
    return list(np.meshgrid(*values, indexing="ij", sparse=True))


def spline_cdf(points: Array, density: Array) -> Cdf:
    integral = interpolate.CubicSpline(points, density).antiderivative()
    return lambda at: float(integral(np.clip(at, points[0], points[-1])) / integral(points[-1]))


def mixture_cdf(weights: Array, components: Any) -> Cdf:  # noqa: ANN401
    """`components` is one SciPy distribution, whose arguments have the shape of the weights."""
    return lambda value: float(np.sum(weights * components.cdf(value)))


def fit_grid(
    priors: Sequence[Prior],
    log_likelihood: Callable[..., Array],
    sizes: Sequence[int],
    inside: Sequence[float],
) -> Grid:
    """Shrinks a grid onto the posterior. It always holds the point `inside`, so that a peak much
    narrower than the first grid's cells is not lost."""
    anchor = np.array([prior.score(value) for prior, value in zip(priors, inside, strict=True)])
    low, high = np.full(len(priors), -SCORE_LIMIT), np.full(len(priors), SCORE_LIMIT)
    for _ in range(40):
        scores = [np.linspace(*axis) for axis in zip(low, high, sizes, strict=True)]
        steps = (high - low) / (np.array(sizes) - 1)
        log_prior = sum(map(stats.norm.logpdf, np.meshgrid(*scores, indexing="ij", sparse=True)))
        with np.errstate(divide="ignore"):
            log_mass = log_likelihood(*values_at(priors, scores)) + log_prior + np.log(steps).sum()
        cells = np.argwhere(log_mass > log_mass.max() - NEGLIGIBLE)
        first, last = cells.min(axis=0), cells.max(axis=0)
        cut_low = (first == 0) & (low > -SCORE_LIMIT)
        cut_high = (last == np.array(sizes) - 1) & (high < SCORE_LIMIT)
        width = high - low
        new_low = np.minimum(low + first * steps, anchor) - np.where(cut_low, width / 4, steps)
        new_high = np.maximum(low + last * steps, anchor) + np.where(cut_high, width / 4, steps)
        if not (cut_low.any() or cut_high.any()) and np.all(new_high - new_low > 0.6 * width):
            return Grid(priors, scores, log_mass)
        low, high = np.maximum(new_low, -SCORE_LIMIT), np.minimum(new_high, SCORE_LIMIT)
    raise SystemExit("a quadrature grid did not settle on its posterior")


def log_normal(value: Array | float, mean: Array | float, sd: Array | float) -> Array:
    return np.asarray(-0.5 * ((value - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi)))
