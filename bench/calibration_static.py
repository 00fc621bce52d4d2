"""Simulators and exact posteriors for the calibration models that have no hidden state."""

import numpy as np
from calibration_case import Case, draw, on_grid, total
from numpy.random import Generator
from quadrature import Array, Posterior, Prior, fit_grid, log_normal, mixture_cdf, spline_cdf
from scipy import special, stats


def clinics(rng: Generator) -> Case:
    top = {"mean": Prior("normal", 0, 1.5), "spread": Prior("half_normal", 1)}
    mean, spread = draw(top, rng)
    effects, patients = rng.normal(size=10), rng.integers(5, 60, size=10)
    cured = rng.binomial(patients, special.expit(mean + spread * effects))

    def exact(refinement: int) -> Posterior:
        nodes = np.linspace(-7, 7, 160 * refinement)
        node_mass = stats.norm.pdf(nodes) * (nodes[1] - nodes[0])

        def joint(mean: Array, spread: Array, clinic: int) -> Array:
            logit = mean[..., None] + spread[..., None] * nodes
            n, k = patients[clinic], cured[clinic]
            return special.comb(n, k) * np.exp(k * logit - n * np.logaddexp(0, logit)) * node_mass

        def log_likelihood(mean: Array, spread: Array) -> Array:
            return total(lambda j: np.log(joint(mean, spread, j).sum(axis=-1)), range(10))

        grid = fit_grid(list(top.values()), log_likelihood, [56 * refinement] * 2, [mean, spread])
        means, spreads = grid.values
        cdfs = []
        for clinic in range(10):
            given = joint(means, spreads, clinic)
            given /= given.sum(axis=-1, keepdims=True) + 1e-300
            cdfs.append(spline_cdf(nodes, np.tensordot(grid.weights, given)))
        return grid.posterior(cdfs)

    columns = {"clinic": np.arange(10), "patients": patients, "cured": cured}
    return Case(top | {"effect": Prior("normal", 0, 1)}, [mean, spread, *effects], columns, exact)


def funnel(rng: Generator) -> Case:
    prior = Prior("normal", 0, 1.5)
    log_sd = prior.draw(rng)
    effects = rng.normal(0, np.exp(log_sd), size=6)
    readings = rng.normal(effects)

    def log_likelihood(log_sd: Array) -> Array:
        return total(lambda y: log_normal(y, 0, np.hypot(1, np.exp(log_sd))), readings)

    def exact(refinement: int) -> Posterior:
        grid = fit_grid([prior], log_likelihood, [400 * refinement], [log_sd])
        shrinkage = special.expit(2 * grid.values[0])
        given = [stats.norm(shrinkage * y, np.sqrt(shrinkage)) for y in readings]
        return grid.posterior([mixture_cdf(grid.weights, each) for each in given])

    priors = {"log_sd": prior, "effect": Prior("normal", 0, 10)}
    return Case(priors, [log_sd, *effects], {"group": np.arange(6), "reading": readings}, exact)


def periodic(rng: Generator) -> Case:
    priors = {"frequency": Prior("uniform", 0.5, 10), "amplitude": Prior("lognormal", 0, 0.4)}
    frequency, amplitude = truth = draw(priors, rng)
    times = rng.uniform(0, 20, size=10)
    readings = rng.normal(amplitude * np.sin(frequency * times), 0.5)

    def log_likelihood(frequency: Array, amplitude: Array) -> Array:
        return total(
            lambda t, y: log_normal(y, amplitude * np.sin(frequency * t), 0.5), times, readings
        )

    exact = on_grid(priors, truth, log_likelihood, [12000, 48])
    return Case(priors, truth, {"when": times, "reading": readings}, exact)


def mixture(rng: Generator) -> Case:
    centre = Prior("normal", 0, 3)
    priors = {"first": centre, "second": centre, "share": Prior("beta", 3, 4)}
    first, second, share = truth = draw(priors, rng)
    readings = rng.normal(np.where(rng.random(40) < share, first, second))

    def log_likelihood(first: Array, second: Array, share: Array) -> Array:
        def term(y: float) -> Array:
            one, other = np.exp(log_normal(y, first, 1)), np.exp(log_normal(y, second, 1))
            return np.log(share * one + (1 - share) * other)

        return total(term, readings)

    exact = on_grid(priors, truth, log_likelihood, [200, 200, 28])
    return Case(priors, truth, {"reading": readings}, exact)


def sorted_mixture(rng: Generator) -> Case:
    priors = {"rare": Prior("normal", 0, 3), "common": Prior("normal", 0, 3)}
    rare, common = truth = draw(priors, rng)
    readings = np.sort(rng.normal(np.where(rng.random(80) < 0.3, rare, common), 0.5))

    def log_likelihood(rare: Array, common: Array) -> Array:
        def term(y: float) -> Array:
            return np.logaddexp(
                np.log(0.3) + log_normal(y, rare, 0.5), np.log(0.7) + log_normal(y, common, 0.5)
            )

        return total(term, readings)

    exact = on_grid(priors, truth, log_likelihood, [500, 500])
    return Case(priors, truth, {"reading": readings}, exact)


def two_instruments(rng: Generator) -> Case:
    prior = Prior("normal", 0, 1)
    choice, *levels = truth = list(rng.normal(size=7))
    readings = rng.normal(levels, 0.01 if choice > 0 else 0.5)

    def exact(_: int) -> Posterior:
        noise = np.array([0.5, 0.01])
        log_mass = np.log(0.5) + total(lambda y: log_normal(y, 0, np.hypot(1, noise)), readings)
        weights, shrinkage = special.softmax(log_mass), 1 / (1 + noise**2)
        sides = stats.truncnorm([-np.inf, 0], [0, np.inf])
        given = [stats.norm(shrinkage * y, noise * np.sqrt(shrinkage)) for y in readings]
        cdfs = [mixture_cdf(weights, each) for each in (sides, *given)]
        return Posterior(special.logsumexp(log_mass), cdfs)

    columns = {"specimen": np.arange(6), "reading": readings}
    return Case({"choice": prior, "level": prior}, truth, columns, exact)


def cauchy(rng: Generator) -> Case:
    priors = {"location": Prior("student_t", 1, 0, 2), "scale": Prior("lognormal", 0, 1)}
    location, scale = truth = draw(priors, rng)
    readings = location + scale * rng.standard_cauchy(5)

    def log_likelihood(location: Array, scale: Array) -> Array:
        return total(lambda y: np.log(scale / np.pi / (scale**2 + (y - location) ** 2)), readings)

    exact = on_grid(priors, truth, log_likelihood, [4000, 64])
    return Case(priors, truth, {"reading": readings}, exact)


def overdispersed(rng: Generator) -> Case:
    priors = {
        "intercept": Prior("normal", 1, 1.5),
        "slope": Prior("normal", 0, 1),
        "size": Prior("lognormal", 0.5, 1),
    }
    intercept, slope, size = truth = draw(priors, rng)
    doses = rng.uniform(0, 2, size=30)
    counts = rng.negative_binomial(size, size / (size + np.exp(intercept + slope * doses)))

    def log_likelihood(intercept: Array, slope: Array, size: Array) -> Array:
        def term(dose: float, count: float) -> Array:
            log_odds = intercept + slope * dose - np.log(size)
            log_ways = -special.betaln(size, count + 1) - np.log(size + count)
            return log_ways + count * log_odds - (size + count) * np.logaddexp(0, log_odds)

        return total(term, doses, counts.astype(float))

    exact = on_grid(priors, truth, log_likelihood, [64, 64, 40])
    return Case(priors, truth, {"dose": doses, "count": counts}, exact)


def log_gamma_integral(shape: Array | float, rate: Array | float) -> Array:
    return special.gammaln(shape) - shape * np.log(rate)


def changepoint(rng: Generator) -> Case:
    weeks, shape, rate = 40, 2, 0.4
    level = Prior("gamma", shape, rate)
    priors = {"change": Prior("uniform", 0, weeks), "before": level, "after": level}
    change, before, after = truth = draw(priors, rng)
    counts = rng.poisson(np.where(np.arange(weeks) < change, before, after))

    def exact(_: int) -> Posterior:
        # A change between k and k + 1 leaves k + 1 weeks before it, and the rates are conjugate.
        early, length = np.cumsum(counts, dtype=float), np.arange(1.0, weeks + 1)
        parts = [(shape + early, rate + length), (shape + early[-1] - early, rate + weeks - length)]
        log_mass = log_gamma_integral(*parts[0]) + log_gamma_integral(*parts[1])
        log_mass -= 2 * log_gamma_integral(shape, rate)
        log_mass -= special.gammaln(counts + 1).sum() + np.log(weeks)
        given = [stats.uniform(length - 1), *(stats.gamma(a, scale=1 / b) for a, b in parts)]
        cdfs = [mixture_cdf(special.softmax(log_mass), each) for each in given]
        return Posterior(special.logsumexp(log_mass), cdfs)

    return Case(priors, truth, {"week": np.arange(weeks), "count": counts}, exact)


def onset(rng: Generator) -> Case:
    rows, latest, shape, rate = 20, 10, 2, 2
    priors = {"onset": Prior("uniform", 0, latest), "rate": Prior("gamma", shape, rate)}
    truth = draw(priors, rng)
    delays = truth[0] + rng.exponential(1 / truth[1], size=rows)

    def exact(refinement: int) -> Posterior:
        # The midpoint rule, up to the edge of the support. The rate is conjugate.
        edges = np.linspace(0, min(delays.min(), latest), 20000 * refinement)
        rates = rate + delays.sum() - rows * (edges[1:] + edges[:-1]) / 2
        log_mass = log_gamma_integral(shape + rows, rates) - log_gamma_integral(shape, rate)
        log_mass += np.log(edges[1] / latest)
        given = [stats.uniform(edges[:-1], edges[1]), stats.gamma(shape + rows, scale=1 / rates)]
        cdfs = [mixture_cdf(special.softmax(log_mass), each) for each in given]
        return Posterior(special.logsumexp(log_mass), cdfs)

    return Case(priors, truth, {"delay": delays}, exact)


def decay(rng: Generator) -> Case:
    priors = {
        "amount": Prior("lognormal", 0, 1),
        "rate": Prior("lognormal", -1, 0.5),
        "noise": Prior("lognormal", -7, 1.5),
    }
    amount, rate, noise = truth = draw(priors, rng)
    times = np.linspace(0.25, 5, 20)
    readings = rng.normal(amount * np.exp(-rate * times), noise)

    def log_likelihood(amount: Array, rate: Array, noise: Array) -> Array:
        squares = total(lambda t, y: (y - amount * np.exp(-rate * t)) ** 2, times, readings)
        return -0.5 * squares / noise**2 - len(times) * np.log(noise * np.sqrt(2 * np.pi))

    exact = on_grid(priors, truth, log_likelihood, [96, 96, 48])
    return Case(priors, truth, {"when": times, "reading": readings}, exact)


def ridge(rng: Generator) -> Case:
    priors = {"gain": Prior("normal", 0.5, 1), "source": Prior("normal", 0, 2)}
    gain, source = truth = draw(priors, rng)
    readings = rng.normal(gain * source, 0.2, size=16)

    def log_likelihood(gain: Array, source: Array) -> Array:
        mean = readings.mean()
        shift = len(readings) * ((gain * source - mean) / 0.2) ** 2
        return log_normal(readings, mean, 0.2).sum() - shift / 2

    exact = on_grid(priors, truth, log_likelihood, [2000, 1200])
    return Case(priors, truth, {"reading": readings}, exact)


def regression(rng: Generator) -> Case:
    rows, width, prior = 150, 99, Prior("lognormal", 0, 0.5)
    noise, weights = prior.draw(rng), rng.normal(0, 0.3, size=width)
    design = 0.8 * rng.normal(size=(rows, width)) + 0.6 * rng.normal(size=(rows, 1))
    responses = rng.normal(design @ weights, noise)
    left, singular, right = np.linalg.svd(design)
    rotated = left.T @ responses

    def log_likelihood(noise: Array) -> Array:
        signal = np.pad(0.3 * singular, (0, rows - width))
        return log_normal(rotated, 0, np.hypot(noise[:, None], signal)).sum(axis=1)

    def exact(refinement: int) -> Posterior:
        grid = fit_grid([prior], log_likelihood, [200 * refinement], [noise])
        variance = grid.values[0][:, None] ** 2
        along_axes = 1 / (singular**2 / variance + 1 / 0.3**2)
        means = (along_axes * singular * rotated[:width] / variance) @ right
        sds = np.sqrt(along_axes @ right**2)
        given = [stats.norm(mean, sd) for mean, sd in zip(means.T, sds.T, strict=True)]
        return grid.posterior([mixture_cdf(grid.weights, each) for each in given])

    columns = {"response": responses} | {f"covariate[{k}]": design[:, k] for k in range(width)}
    priors = {"noise": prior, "weight": Prior("normal", 0, 0.3)}
    return Case(priors, [noise, *weights], columns, exact)


MODELS = (
    clinics,
    funnel,
    periodic,
    mixture,
    sorted_mixture,
    two_instruments,
    cauchy,
    overdispersed,
    changepoint,
    onset,
    decay,
    ridge,
    regression,
)
