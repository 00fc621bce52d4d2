"""Simulators and exact posteriors for the calibration models that have a hidden random state."""

from collections.abc import Iterable

import numpy as np
from calibration_case import Case, draw, on_grid
from numpy.random import Generator
from quadrature import Array, Posterior, Prior, log_normal
from scipy import stats


def kalman(
    readings: Array, first_sd: float, memory: Array | float, drift: Array, noise: Array
) -> Array:
    """The log likelihood of a scalar autoregression that is seen through noise."""
    mean, variance, log_likelihood = np.zeros(1), np.full(1, first_sd**2), np.zeros(1)
    for reading in readings:
        predictive = variance + noise**2
        log_likelihood = log_likelihood + log_normal(reading, mean, np.sqrt(predictive))
        mean = memory * (mean + variance / predictive * (reading - mean))
        variance = memory**2 * variance * noise**2 / predictive + drift**2
    return log_likelihood


def forward(initial: Array, transition: Array, emissions: Iterable[Array]) -> Array:
    """The forward algorithm's log likelihood. The last axes are states, and the rest broadcast."""
    predicted, log_likelihood = initial, np.zeros(1)
    for emission in emissions:
        joint = predicted * emission
        increment = joint.sum(axis=-1) + 1e-300
        log_likelihood = log_likelihood + np.log(increment)
        predicted = ((joint / increment[..., None])[..., None, :] @ transition)[..., 0, :]
    return log_likelihood


def simulate_autoregression(
    rng: Generator, rows: int, first_sd: float, memory: float, drift: float
) -> Array:
    levels = [rng.normal(0, first_sd)]
    for _ in range(rows - 1):
        levels.append(rng.normal(memory * levels[-1], drift))
    return np.array(levels)


def autoregression(rng: Generator) -> Case:
    sd = Prior("half_normal", 1)
    priors = {"memory": Prior("uniform", -1, 1), "drift": sd, "noise": sd}
    memory, drift, noise = truth = draw(priors, rng)
    readings = rng.normal(simulate_autoregression(rng, 50, 1, memory, drift), noise)
    exact = on_grid(priors, truth, lambda *values: kalman(readings, 1, *values), [56, 72, 72])
    return Case(priors, truth, {"time": np.arange(50), "reading": readings}, exact)


def regimes(rng: Generator) -> Case:
    priors = {
        "stay": Prior("beta", 8, 2),
        "quiet": Prior("gamma", 2, 1),
        "extra": Prior("gamma", 3, 0.6),
    }
    stay, quiet, extra = truth = draw(priors, rng)
    busy = (rng.integers(2) + np.cumsum(rng.random(30) > stay)) % 2
    counts = rng.poisson(quiet + extra * busy)

    def log_likelihood(stay: Array, quiet: Array, extra: Array) -> Array:
        transition = np.where(np.eye(2), stay[..., None, None], 1 - stay[..., None, None])
        rates = quiet[..., None] + extra[..., None] * np.arange(2)
        return forward(np.full(2, 0.5), transition, (stats.poisson.pmf(k, rates) for k in counts))

    exact = on_grid(priors, truth, log_likelihood, [28, 48, 48])
    return Case(priors, truth, {"time": np.arange(30), "count": counts}, exact)


def epidemic(rng: Generator) -> Case:
    priors = {"contact": Prior("lognormal", 0, 0.4), "reporting": Prior("beta", 4, 4)}
    contact, reporting = truth = draw(priors, rng)
    people, infected = 20, [3]
    for _ in range(19):
        now = infected[-1]
        caught = rng.binomial(people - now, 1 - np.exp(-0.02 - contact * now / people))
        infected.append(now + caught - rng.binomial(now, 0.4))
    reports = rng.binomial(infected, reporting)

    def log_likelihood(contact: Array, reporting: Array) -> Array:
        states = np.arange(people + 1)
        now, then = states[:, None], states
        risk = 1 - np.exp(-0.02 - contact[..., None, None] * now / people)
        transition = sum(
            stats.binom.pmf(recovered, now, 0.4)
            * stats.binom.pmf(then - now + recovered, people - now, risk)
            for recovered in states
        )
        emissions = (stats.binom.pmf(k, states, reporting[..., None]) for k in reports)
        return forward(np.eye(people + 1)[3], np.asarray(transition), emissions)

    exact = on_grid(priors, truth, log_likelihood, [64, 64])
    return Case(priors, truth, {"time": np.arange(20), "reported": reports}, exact)


def double_well(rng: Generator) -> Case:
    priors = {"depth": Prior("uniform", 0.5, 2.5), "drift": Prior("lognormal", -0.5, 0.3)}
    depth, drift = truth = draw(priors, rng)
    positions = [rng.normal()]
    for _ in range(24):
        positions.append(rng.normal(depth * np.tanh(positions[-1]), drift))
    readings = np.array(positions) + 0.5 * rng.standard_t(3, size=25)

    def exact(refinement: int) -> Posterior:
        states, step = np.linspace(-8, 8, 80 * refinement, retstep=True)
        emissions = [stats.t.pdf(y, 3, states, 0.5) for y in readings]

        def at_depth(depth: float, drift: Array) -> Array:
            means = depth * np.tanh(states[:, None])
            transition = np.exp(log_normal(states, means, drift[:, None, None]))
            # Normalised, so that a drift narrower than the cells cannot create probability.
            transition /= transition.sum(axis=-1, keepdims=True)
            return forward(stats.norm.pdf(states) * step, transition, emissions)

        def log_likelihood(depth: Array, drift: Array) -> Array:
            return np.array([at_depth(each, drift[0]) for each in depth[:, 0]])

        return on_grid(priors, truth, log_likelihood, [96, 32])(refinement)

    return Case(priors, truth, {"time": np.arange(25), "reading": readings}, exact)


def census(rng: Generator) -> Case:
    priors = {"drift": Prior("lognormal", -1.5, 0.4), "noise": Prior("half_normal", 0.2)}
    drift, noise = truth = draw(priors, rng)
    logs = rng.normal(simulate_autoregression(rng, 20, 0.3, 0.7, drift), noise)

    def log_likelihood(drift: Array, noise: Array) -> Array:
        # The model is linear-Gaussian in logs, and the last term is their Jacobian.
        return kalman(logs, 0.3, 0.7, drift, noise) - logs.sum()

    exact = on_grid(priors, truth, log_likelihood, [96, 96])
    return Case(priors, truth, {"time": np.arange(20), "census": np.exp(logs)}, exact)


MODELS = (autoregression, regimes, epidemic, double_well, census)
