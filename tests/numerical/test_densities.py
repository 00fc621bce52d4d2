"""Log densities against mpmath, and samplers against their limits, at extreme arguments."""

import ctypes
import functools
import itertools
import math
import subprocess

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from harness import ROOT, assert_close, assert_estimate, dataset, nestor, summary, write

SIZES = [1e-300, 1e-30, 1e-3, 0.5, 1, 7.3, 10, 11.5, 1e3, 1e7, 1e12, 1e17, 1e30, 1e300]
SCALES = [1e-100, 1e-8, 1, 1e8, 1e100]
SHARES = [1e-300, 1e-18, 1e-6, 0.3, 0.5, 1 - 1e-6, 1 - 2**-53]
SCORES = [-30, -1, 0, 0.4, 6]


def log_normal(mean, sd, x):
    return -(((x - mean) / sd) ** 2 + mp.log(2 * mp.pi * sd**2)) / 2


def log_student_t(dof, location, scale, x):
    constant = mp.loggamma((dof + 1) / 2) - mp.loggamma(dof / 2) - mp.log(dof * mp.pi) / 2
    return constant - mp.log(scale) - (dof + 1) / 2 * mp.log1p(((x - location) / scale) ** 2 / dof)


def x_log_y(x, y):
    return x * mp.log(y) if x else 0


def log_gamma(shape, rate, x):
    return shape * mp.log(rate) - mp.loggamma(shape) + x_log_y(shape - 1, x) - rate * x


def log_beta(a, b, x, rest=None):
    constant = mp.loggamma(a + b) - mp.loggamma(a) - mp.loggamma(b)
    return constant + x_log_y(a - 1, x) + x_log_y(b - 1, 1 - x if rest is None else rest)


def log_binomial(n, prob, k):
    ways = mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)
    return ways + x_log_y(k, prob) + x_log_y(n - k, 1 - prob)


def log_negative_binomial(mean, size, k):
    ways = mp.loggamma(k + size) - mp.loggamma(size) - mp.loggamma(k + 1)
    return ways - size * mp.log1p(mean / size) + x_log_y(k, mean / (mean + size))


def log_rounded_normal(mean, sd, k):
    low, high = (k - mean - 0.5) / sd, (k - mean + 0.5) / sd
    if k == 0:
        return mp.log(mp.ncdf(high))
    return mp.log(mp.ncdf(high) - mp.ncdf(low) if low < 0 else mp.ncdf(-low) - mp.ncdf(-high))


def log_weibull(shape, scale, x):
    return mp.log(shape / scale) + x_log_y(shape - 1, x / scale) - (x / scale) ** shape


def log_von_mises(mean, concentration, x):
    return concentration * mp.cos(x - mean) - mp.log(2 * mp.pi * mp.besseli(0, concentration))


def log_beta_binomial(n, a, b, k):
    def log_rising(start, count):
        return mp.loggamma(start + count) - mp.loggamma(start)

    ways = log_rising(n - k + 1, k) - mp.loggamma(k + 1)
    return ways + log_rising(a, k) + log_rising(b, n - k) - log_rising(a + b, n)


LOG_DENSITIES = {
    "normal": log_normal,
    "lognormal": lambda mean, sd, x: log_normal(mean, sd, mp.log(x)) - mp.log(x),
    "uniform": lambda low, high, x: -mp.log(high - low),
    "student_t": log_student_t,
    "laplace": lambda location, scale, x: -abs(x - location) / scale - mp.log(2 * scale),
    "cauchy": lambda location, scale, x: log_student_t(mp.mpf(1), location, scale, x),
    "von_mises": log_von_mises,
    "weibull": log_weibull,
    "exponential": lambda rate, x: mp.log(rate) - rate * x,
    "gamma": log_gamma,
    "beta": log_beta,
    "half_normal": lambda sd, x: log_normal(0, sd, x) + mp.log(2),
    "bernoulli": lambda prob, k: mp.log(prob if k else 1 - prob),
    "binomial": log_binomial,
    "beta_binomial": log_beta_binomial,
    "poisson": lambda mean, k: x_log_y(k, mean) - mean - mp.loggamma(k + 1),
    "negative_binomial": log_negative_binomial,
    "rounded_normal": log_rounded_normal,
}
FAMILIES = list(LOG_DENSITIES)


def around(mean, sd):
    return [mean + z * sd for z in SCORES] + [0.6 * mean, 1.45 * mean]


def counts_around(mean, sd, top=1e305):
    return {float(math.floor(k)) for k in [0, 1, 12, *around(mean, sd)] if 0 <= k <= top}


def all_cases():
    """The family, then its arguments and a value."""
    for size in SIZES:
        for z in (0, 0.4, 30, 1e6):
            yield "normal", 0, size, -z * size
            yield "laplace", 0, size, z * size
            yield "cauchy", 0, size, z * size
            yield "half_normal", size, z * size
            yield "exponential", size, z / size
        yield "uniform", -size, size, 0
        for z in (0, 0.4, 3):
            yield "von_mises", 0, size, z / math.sqrt(1 + size)
            yield "von_mises", 1, 7 * z + min(size, 25), 5.5
        for scale, hazard in itertools.product(SCALES, (1e-9, 0.7, 30)):
            shape = min(max(size, 0.1), 1e7)
            yield "weibull", shape, scale, scale * hazard ** (1 / shape)
        for n, other in itertools.product((1, 40, 1e9), (1e-3, 7.3, 1e12)):
            for k in counts_around(n * size / (size + other), math.sqrt(n) / 9, n) | {n}:
                yield "beta_binomial", n, size, other, k
        for x in (1e-300, 0.9, 1e300):
            yield "lognormal", 0.5, min(max(size, 1e-30), 1e30), x
        for scale, z in itertools.product((1e-100, 3), (0, 1e-3, 2, 1e9, 1e150)):
            yield "student_t", size, 0, scale, z * scale
        for rate in SCALES:
            values = [x / rate for x in around(size, size**0.5)] + [1e-300, 2]
            yield from (("gamma", size, rate, x) for x in values if 1e-305 < x < 1e305)
        yield from (("poisson", size, k) for k in counts_around(size, size**0.5))
    for a, b in itertools.product(SIZES[::2], SIZES[1::2]):
        mean, rest = a / (a + b), b / (a + b)
        values = [*around(mean, (mean * rest / (a + b + 1)) ** 0.5)[1::2], *SHARES[::3]]
        yield from (("beta", a, b, x) for x in values if 1e-305 < x < 1)
    for prob in SHARES:
        yield from (("bernoulli", prob, k) for k in (0, 1))
        for n in (0, 1, 12, 1e3, 1e7, 1e12, 1e15, 1e18, 1e30):
            counts = {n, *counts_around(n * prob, (n * prob * (1 - prob)) ** 0.5, n)}
            yield from (("binomial", n, prob, k) for k in counts)
    for mean, size in itertools.product((1e-30, 1e-3, 7.3, 1e7, 1e15, 1e30), SIZES):
        sd = min((mean + mean**2 / size) ** 0.5, 1e30)
        yield from (("negative_binomial", mean, size, k) for k in counts_around(mean, sd))
    for mean, sd in itertools.product((-5, 7.3, 1e9, 1e17), (1e-3, 1, 25, 40, 1e3, 1e9, 1e17)):
        counts = counts_around(mean, sd) | {float(round(abs(mean) + sd * sd))}
        yield from (("rounded_normal", mean, sd, k) for k in counts)
    yield from [("gamma", 1, 3, 0), ("beta", 1, 3, 0), ("beta", 3, 1, 1), ("poisson", 1e-320, 3)]


def reference(function, numbers, nudged):
    """The exact value, and a tolerance: twelve digits, and what rounding one number can do."""
    digits = max(math.log10(abs(number)) for number in (1, *numbers) if number)
    with mp.workdps(30 + int(digits)):
        exact = [mp.mpf(number) for number in numbers]
        value = function(*exact)
        if nudged is None:
            return float(value), 1e-12 * (1 + abs(float(value)))
        exact[nudged] *= 1 - mp.mpf(2) ** -50
        return float(value), float(1e-12 * (1 + abs(value)) + abs(function(*exact) - value))


@functools.cache
def references():
    """Rows of (family, three arguments, value), with their log densities and tolerances."""
    # These multiply two of their numbers, and the product is rounded.
    nudged = {"gamma": 1, "beta": 2, "weibull": 2, "binomial": 1, "negative_binomial": 0}
    rows, answers = [], []
    for family, *numbers in all_cases():
        at_an_end = family == "beta" and numbers[2] == 1
        answer = reference(
            LOG_DENSITIES[family], numbers, None if at_an_end else nudged.get(family)
        )
        if abs(answer[0]) < 1e305:
            rows.append([FAMILIES.index(family), *[*numbers[:-1], 0, 0][:3], numbers[-1]])
            answers.append(answer)
    return np.array(rows, dtype=float), *np.transpose(answers)


def assert_match(rows, actual, expected, tolerance):
    wrong = [
        f"{FAMILIES[int(row[0])]}{row[1:]}: {own:.15g}, not {right:.15g} +- {allowed:.1g}"
        for row, own, right, allowed in zip(rows, actual, expected, tolerance, strict=True)
        if not abs(own - right) <= allowed
    ]
    assert len(rows) > 0
    assert not wrong, f"{len(wrong)} of {len(rows)}:\n" + "\n".join(wrong[:: len(wrong) // 30 + 1])


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    """Calls the headers' functions, compiled for one value at a time, on each row."""
    folder = tmp_path_factory.mktemp("densities")
    write(folder / "families.inc", ", ".join(f"NESTOR_{name.upper()}" for name in FAMILIES))
    write(
        folder / "probe.c",
        """
        #include "kernel/model/unconstrained.h"
        static const NestorFamily family[] = {
        #include "families.inc"
        };
        #define EACH(name, result)                                                       \\
            void name(const double (*row)[5], int count, double *out) {                  \\
                NestorStream stream = {.key0 = 1};                                       \\
                for (int i = 0; i < count; i++) {                                        \\
                    NestorDistribution law = nestor_distribution(                        \\
                        family[(int)row[i][0]], row[i][1], row[i][2], row[i][3]);        \\
                    double x = row[i][4];                                                \\
                    out[i] = result;                                                     \\
                }                                                                        \\
            }
        EACH(log_density, nestor_log_density(law, x))
        EACH(constrain, nk_constrain(law, x))
        EACH(log_prior, nk_log_prior(law, x, nk_constrain(law, x)))
        EACH(draw, nestor_random(&stream, law))
        EACH(draw_position, nk_draw_unconstrained(law, &stream))
        """,
    )
    flags = ["-Og", "-shared", "-fPIC", f"-I{ROOT}/include", f"-I{ROOT}/src"]
    subprocess.run(["gcc", *flags, "probe.c", "-o", "probe.so", "-lm"], cwd=folder, check=True)
    library = ctypes.CDLL(folder / "probe.so")

    def call(name, rows):
        rows, out = np.ascontiguousarray(rows, dtype=float), np.empty(len(rows))
        library[name](rows.ctypes, len(rows), out.ctypes)
        return out

    return call


def row_of(family, *arguments, x=0):
    return [FAMILIES.index(family), *[*arguments, 0, 0][:3], x]


@pytest.mark.without_nestor
def test_densities_keep_their_digits(headers):
    rows, expected, tolerance = references()
    assert_match(rows, headers("log_density", rows), expected, tolerance)


@pytest.mark.without_nestor
def test_densities_have_their_limits_at_the_ends_of_the_support(headers):
    infinite = [row_of("gamma", 0.5, 2), row_of("beta", 0.5, 2), row_of("beta", 2, 0.5, x=1)]
    zero = [row_of("gamma", 1.5, 2), row_of("beta", 2, 0.5), row_of("beta", 0.5, 2, x=1)]
    zero += [row_of("poisson", 0, x=1), row_of("negative_binomial", 0, 2, x=1)]
    zero += [row_of("binomial", 9, 0, x=1), row_of("binomial", 9, 1, x=8)]
    assert (headers("log_density", infinite) == np.inf).all()
    assert (headers("log_density", zero) == -np.inf).all()
    assert_close(headers("log_density", [row_of("poisson", 3, x=-0.0)]), -3, 1e-14)


@pytest.mark.slow
def test_a_vectorised_filter_keeps_the_digits():
    """Each row of the data has one family's value, and that family's arguments as its inputs."""
    rows, expected, tolerance = references()
    # A row's share is the change in a running sum, so the small ones go first.
    order = np.argsort(np.abs(expected))[: np.count_nonzero(np.abs(expected) < 1e300)]
    rows, expected, tolerance = rows[order], expected[order], tolerance[order]
    tolerance = tolerance + 2**-51 * np.cumsum(np.abs(expected))
    arity = [function.__code__.co_argcount - 1 for function in LOG_DENSITIES.values()]
    arity[FAMILIES.index("beta")] = 2
    one = "(1 + 0 * x->z)"  # differs by particle, for all that the compiler knows
    samples = [
        f"sample(y->v{i}, {name}({', '.join(f'in->{a}{i} * {one}' for a in 'abc'[: arity[i]])}));"
        for i, name in enumerate(FAMILIES)
    ]
    values = [f"v{i}" for i in range(len(FAMILIES))]
    inputs = [f"{a}{i}" for i in range(len(FAMILIES)) for a in "abc"[: arity[i]]]
    write(
        "m.c",
        f"""
        #include <nestor/model.h>
        STATE(z);
        INPUT({", ".join(inputs)});
        OBSERVATION({", ".join(values)});
        INITIAL {{ sample(x->z, laplace(0, 1)); }}
        TRANSITION {{ sample(next->z, laplace(0, 1)); }}
        OBSERVE {{ {" ".join(samples)} }}
        """,
    )
    lines = [",".join(["t", *values, *inputs])]
    for time, (family, *numbers) in enumerate(rows.tolist()):
        own = {f"{a}{family:.0f}": repr(number) for a, number in zip("abcv", numbers, strict=True)}
        cells = [own.get(name, "") for name in values] + [own.get(name, "1") for name in inputs]
        lines.append(",".join([str(time), *cells]))
    write("m.csv", "\n".join(lines))
    write("m.yaml", "{model: m.c, data: m.csv, filter: {particles: 16, replicates: 1}}")
    assert summary("check m.yaml")["vectorised"] is True
    nestor("filter m.yaml --set filter.method=bootstrap -o m.h5")
    # A filter's normal takes its log sd in single precision.
    tolerance = tolerance + 2e-7 * (rows[:, 0] == FAMILIES.index("normal"))
    assert_match(rows, dataset("m.h5", "states/log_likelihood"), expected, tolerance)


def log_prior_of(family):
    """The density of the unconstrained parameter, which is the value, its log or its logit."""
    density = LOG_DENSITIES[family]

    def log_prior(*numbers):
        *arguments, position = numbers
        share, rest = 1 / (1 + mp.exp(-position)), 1 / (1 + mp.exp(position))
        if family == "uniform":
            return mp.log(share * rest)
        if family == "beta":
            return density(*arguments, share, rest) + mp.log(share * rest)
        if family == "binomial":
            width = arguments[0] + 1
            return density(*arguments, mp.floor(width * share)) + mp.log(width * share * rest)
        if family in ("poisson", "negative_binomial"):
            return density(*arguments, mp.floor(mp.exp(position))) + position
        if family == "student_t":
            return density(*numbers)
        return density(*arguments, mp.exp(position)) + position

    return log_prior


def prior_cases():
    tails = (-1e6, -800, -40, -0.3, 25)
    for size in SIZES[1:-2]:
        for position in tails:
            yield "exponential", size, position
            yield "half_normal", size, position
            yield "lognormal", 2, size, position
            yield "uniform", 0, size, -position
            yield "student_t", size, 0, 1, position
            yield "poisson", size, position
            yield "negative_binomial", 30, size, position
            yield "binomial", 1e6, min(size, 0.5), position
        for other in (1e-30, 0.5, 11.5, 1e12):
            mode, sd = math.log(size / other), min((1 / size + 1 / other) ** 0.5, 1)
            for position in (*tails, mode, mode - sd, mode + 3 * sd):
                yield "gamma", size, other, position
                yield "beta", size, other, position
                yield "beta", other, size, -position


@pytest.mark.without_nestor
def test_priors_keep_their_digits_on_the_unconstrained_scale(headers):
    rows, expected, tolerance = [], [], []
    for family, *numbers in prior_cases():
        value, allowed = reference(log_prior_of(family), numbers, None)
        if family in ("gamma", "beta"):  # for the rounding of the mode, whose place is a log
            moved = [*numbers[:-1], numbers[-1] + 3e-14]
            allowed += abs(reference(log_prior_of(family), moved, None)[0] - value)
        rows.append(row_of(family, *numbers[:-1], x=numbers[-1]))
        expected.append(value)
        tolerance.append(allowed)
    assert_match(np.array(rows), headers("log_prior", rows), expected, tolerance)


@pytest.mark.without_nestor
def test_a_parameter_far_in_a_tail_is_still_a_valid_scale_or_shape(headers):
    positive = headers("constrain", [row_of("gamma", 1e-3, 1e-3, x=x) for x in (-1e4, 1e4)])
    shares = headers("constrain", [row_of("beta", 1e-3, 1e-3, x=x) for x in (-1e4, 1e4)])
    assert 0 < positive[0] < 1e-300 < 1e300 < positive[1] < np.inf
    assert 0 < shares[0] < 1e-300 < 1 - 1e-15 < shares[1] < 1


def assert_follows(draws, edges, shares):
    """P(draw <= edge) is each share, to four standard errors."""
    shares = np.asarray(shares, dtype=float)
    assert np.isfinite(draws).all()
    below = np.mean(draws[:, None] <= np.asarray(edges), axis=0)
    assert_close(below, shares, 4 * np.sqrt(shares * (1 - shares) / len(draws)) + 1e-9)


def normal_limit(mean, sd):
    scores = np.array([-3, -1, 0.1, 2])
    return mean + sd * scores, stats.norm.cdf(scores)


def exactly(distribution, *edges):
    return edges, distribution.cdf(edges)


def tiny_dof(dof, *edges):
    """Far out, P(T > t) is a power of t."""
    constant = 1 / (dof * special.beta(dof / 2, 0.5))
    return edges, 1 - constant * dof ** (dof / 2) * np.power(edges, -dof)


@pytest.mark.without_nestor
@pytest.mark.parametrize(
    ("distribution", "cdf"),
    [
        (("student_t", 1e300, 0, 1), normal_limit(0, 1)),
        (("student_t", 1e17, 0, 1), normal_limit(0, 1)),
        (("student_t", 0.005, 0, 1), tiny_dof(0.005, 1e9, 1e100, 1e290)),
        (("cauchy", 2, 3), exactly(stats.cauchy(2, 3), -2000, 0, 9, 3000)),
        (("weibull", 0.02, 1), exactly(stats.weibull_min(0.02), 1e-140, 1e-20, 1, 1e40)),
        (("weibull", 1e6, 1), exactly(stats.weibull_min(1e6), 1 - 6e-6, 1, 1 + 1.8e-6)),
        (("von_mises", 0, 1e-300), exactly(stats.uniform(-np.pi, 2 * np.pi), -3.13, 0.2, 3)),
        (("von_mises", 0, 2), exactly(stats.vonmises(2), -3, -1, 0.2, 2.5)),
        (("von_mises", 1, 1e20), normal_limit(1, 1e-10)),
        (("beta_binomial", 30, 0.3, 4), exactly(stats.betabinom(30, 0.3, 4), 0, 3, 24)),
        (("beta_binomial", 30, 3e20, 1e20), exactly(stats.binom(30, 0.75), 15, 22, 28)),
        (("gamma", 1e24, 1e24), normal_limit(1, 1e-12)),
        (("gamma", 1e-3, 1e-3), exactly(stats.gamma(1e-3, scale=1e3), 1e-302, 1e-30, 1)),
        (("beta", 1e20, 3e20), normal_limit(0.25, (3 / 16 / 4e20) ** 0.5)),
        (("beta", 2, 1e30), exactly(stats.gamma(2, scale=1e-30), 1e-31, 2e-30, 6e-30)),
        (("beta", 1e-307, 1e-307), ([1e-300, 1 - 1e-15], [0.5, 0.5])),
        (("beta", 1e-30, 3e-30), ([1e-300, 1 - 1e-15], [0.75, 0.75])),
        (("poisson", 1e20), normal_limit(1e20, 1e10)),
        (("poisson", 9e7), exactly(stats.poisson(9e7), 9e7 - 2e4, 9e7, 9e7 + 1e4)),
        (("poisson", 1e-3), exactly(stats.poisson(1e-3), 0)),
        (("binomial", 1e20, 0.75), normal_limit(7.5e19, (3e20 / 16) ** 0.5)),
        (("binomial", 1e300, 3e-300), exactly(stats.poisson(3), 0, 3, 8)),
        (("binomial", 1e18, 2e-17), exactly(stats.poisson(20), 10, 20, 31)),
        (
            ("binomial", 2**50, 1 - 2**-46),
            (2**50 - np.array([9, 17]), stats.poisson(16).sf([8, 16])),
        ),
        (("negative_binomial", 20, 1e300), exactly(stats.poisson(20), 10, 20, 31)),
        (("negative_binomial", 1e15, 2), exactly(stats.gamma(2, scale=5e14), 1e14, 1e15, 3e15)),
        (("negative_binomial", 1e9, 1e-3), exactly(stats.nbinom(1e-3, 1e-12), 0, 1e6, 1e11)),
        (("negative_binomial", 1e9, 1e-305), ([0], [1])),
    ],
    ids=lambda value: str(value) if isinstance(value[0], str) else "",
)
def test_samplers_are_right_at_extreme_arguments(headers, distribution, cdf):
    rows = np.tile(row_of(*distribution), (40000, 1)).astype(float)
    assert_follows(headers("draw", rows), *cdf)
    rows[:, 4] = headers("draw_position", rows)
    assert_follows(headers("constrain", rows), *cdf)


def test_a_vague_prior_on_the_degrees_of_freedom_gives_the_right_evidence():
    values = np.round(np.random.default_rng(7).normal(size=40), 3)
    write(
        "m.c",
        """
        #include <nestor/model.h>
        PARAMS(dof);
        OBSERVATION(v);
        OBSERVE { sample(y->v, student_t(p->dof, 0, 1)); }
        """,
    )
    write("m.csv", "\n".join(["v", *map(str, values)]))
    write("m.yaml", "{model: m.c, data: m.csv, priors: {dof: 'lognormal(2, 15)'}}")
    logs = np.arange(-20, 100, 0.1)
    likelihood = stats.t.logpdf(values[:, None], np.exp(np.minimum(logs, 16))).sum(axis=0)
    exact = special.logsumexp(likelihood + stats.norm.logpdf(logs, 2, 15), b=0.1)
    result = summary("fit m.yaml")
    assert_estimate(result["log_evidence"], result["stderr"], exact, max_stderr=0.05)
