"""Tail probabilities against mpmath, and censored and truncated distributions against SciPy."""

import ctypes
import subprocess

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from harness import ROOT, assert_close, write

pytestmark = pytest.mark.without_nestor


def beta_tails(a, b, x):
    """The smaller tail by its power series, which converges for any shapes."""
    swapped = x > a / (a + b)
    a, b, x = (b, a, 1 - x) if swapped else (a, b, x)
    front = x**a * (1 - x) ** b / (a * mp.beta(a, b))
    small = front * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**7, maxprec=10**5)
    return (1 - small, small) if swapped else (small, 1 - small)


def gamma_tails(shape, x):
    return mp.gammainc(shape, 0, x, regularized=True), mp.gammainc(shape, x, regularized=True)


def symmetric(beyond, z):
    return (1 - beyond, beyond) if z > 0 else (beyond, 1 - beyond)


def normal_tails(z):
    return mp.ncdf(z), mp.ncdf(-z)


def hazard_tails(hazard):
    return -mp.expm1(-hazard), mp.exp(-hazard)


def student_tails(dof, location, scale, x):
    z = (x - location) / scale
    return symmetric(beta_tails(dof / 2, mp.mpf(0.5), dof / (dof + z * z))[0] / 2, z)


# For each family: P(X <= x) and P(X > x), and rows of its arguments with some values of x.
TAILS = {
    "normal": (
        lambda m, s, x: normal_tails((x - m) / s),
        [((1, 2), [-1e5, -80, -58, -3, 1, 4, 62, 1e100])],
    ),
    "lognormal": (
        lambda m, s, x: normal_tails((mp.log(x) - m) / s),
        [((0.5, 0.3), [1e-300, 0.1, 2, 1e9])],
    ),
    "half_normal": (
        lambda s, x: (mp.erf(x / s / mp.sqrt(2)), mp.erfc(x / s / mp.sqrt(2))),
        [((3,), [1e-200, 1e-5, 2, 40, 1e4])],
    ),
    "student_t": (
        student_tails,
        [((dof, 1, 2), [-1e40, -30, 0.5, 1.001, 4, 1e6]) for dof in (0.05, 1, 4.5, 300)]
        + [((1e12, 0, 1), [-3, 0.1, 9])],
    ),
    "laplace": (
        lambda m, s, x: symmetric(mp.exp(-abs(x - m) / s) / 2, x - m),
        [((1, 2), [-1e6, 0, 1, 3, 5000])],
    ),
    "cauchy": (
        lambda m, s, x: (mp.atan2(s, m - x) / mp.pi, mp.atan2(s, x - m) / mp.pi),
        [((1, 2), [-1e200, -7, 1, 1e30])],
    ),
    "uniform": (lambda a, b, x: ((x - a) / (b - a), (b - x) / (b - a)), [((0, 3), [1e-90, 2.9])]),
    "beta": (
        beta_tails,
        [(shapes, [1e-200, 1e-4, 0.3, 0.97, 1 - 1e-12]) for shapes in ((0.01, 0.5), (2, 9))]
        + [((3000, 7000), [0.1, 0.298, 0.31, 0.9]), ((2, 1e12), [1e-14, 3e-12, 1e-10])],
    ),
    "exponential": (lambda rate, x: hazard_tails(rate * x), [((2,), [1e-250, 0.4, 1e5])]),
    "gamma": (
        lambda shape, rate, x: gamma_tails(shape, rate * x),
        [((shape, 2), [1e-200, 0.01, 0.9, 4, 3000]) for shape in (0.001, 1, 7.3)]
        + [((1e4, 1), [5000, 9900, 1e4, 10300, 3e4])],
    ),
    "weibull": (
        lambda shape, scale, x: hazard_tails((x / scale) ** shape),
        [((shape, 3), [1e-200, 0.5, 3, 70]) for shape in (0.2, 5)],
    ),
    "binomial": (
        lambda n, prob, k: beta_tails(k + 1, n - k, prob)[::-1],
        [((20, 0.3), [0, 5, 6, 19]), ((5000, 0.9), [10, 4480, 4990]), ((1e12, 1e-11), [2, 10, 60])],
    ),
    "poisson": (
        lambda mean, k: gamma_tails(k + 1, mean)[::-1],
        [((mean,), [0, 3, 800, 1000]) for mean in (1e-30, 3.5, 900)],
    ),
    "negative_binomial": (
        lambda mean, size, k: beta_tails(size, k + 1, size / (size + mean)),
        [((6, size), [0, 4, 20, 500]) for size in (0.05, 3, 1e12)],
    ),
    "rounded_normal": (
        lambda m, s, k: normal_tails((k + 0.5 - m) / s),
        [((40, 0.7), [0, 39, 41, 200])],
    ),
}

PROBE = """
    #include <nestor/detail/distributions.h>

    static NestorDistribution base(const double *row) {
        static const NestorFamily family[] = {%s};
        return nestor_distribution(family[(int)row[0]], row[1], row[2], row[3]);
    }

    static NestorDistribution limited(const double *row) {
        return nestor_with_limits(row[4] ? NESTOR_TRUNCATED : NESTOR_CENSORED, base(row), row[5],
                                  row[6]);
    }

    void tails(const double *row, int count, double *x) {
        for (int i = 0; i < count; i++)
            x[i] = nestor_log_tail(base(row), x[i], row[4]);
    }

    void densities(const double *row, int count, double *x) {
        for (int i = 0; i < count; i++)
            x[i] = nestor_log_density(limited(row), x[i]);
    }

    /* As in a filter: a single try, and the same stream again if that fails. */
    void draws(const double *row, int count, double *x) {
        for (int i = 0; i < count; i++) {
            NestorStream full = {.key0 = 7, .key1 = i}, single = full;
            single.single_try = true;
            x[i] = nestor_random(&single, limited(row));
            if (single.try_failed != 0)
                x[i] = nestor_random(&full, limited(row));
        }
    }
"""


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    """Calls a function of PROBE with a family, its arguments, some more numbers, and the values."""
    folder = tmp_path_factory.mktemp("tails")
    write(folder / "probe.c", PROBE % ", ".join(f"NESTOR_{name.upper()}" for name in TAILS))
    build = ["gcc", "-O1", "-shared", "-fPIC", "-I", ROOT / "include", "probe.c", "-lm"]
    subprocess.run([*build, "-o", "probe.so"], cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "probe.so"))

    def call(function, family, arguments, more, values):
        row = np.array([list(TAILS).index(family), *[*arguments, 0, 0][:3], *more], dtype=float)
        values = np.array(values, dtype=float)
        getattr(library, function)(row.ctypes, len(values), values.ctypes)
        return values

    return call


@pytest.mark.parametrize("family", TAILS)
def test_both_tails_keep_ten_digits_however_far_out(probe, family):
    function, rows = TAILS[family]
    for arguments, values in rows:
        with mp.workdps(60):
            exact = [function(*map(mp.mpf, (*arguments, x))) for x in values]
            expected = np.array([[float(mp.log(tail)) for tail in pair] for pair in exact])
        for side, column in zip((-1, 1), expected.T, strict=True):
            actual = probe("tails", family, arguments, [side], values)
            assert_close(actual, column, 1e-10, relative=1e-10)


@pytest.mark.parametrize("shape", [1e-6, 1e-9, 1e-15, 1e-40])
def test_the_upper_tail_survives_a_tiny_shape(probe, shape):
    for family, arguments, x in [
        ("gamma", (shape, 1), 0.5),
        ("beta", (shape, 3), 0.01),
        ("negative_binomial", (4 * shape, shape), 0),
    ]:
        with mp.workdps(100):
            expected = float(mp.log(TAILS[family][0](*map(mp.mpf, (*arguments, x)))[1]))
        assert_close(probe("tails", family, arguments, [1], [x]), [expected], 1e-5)


@pytest.mark.parametrize("sd", 10.0 ** np.arange(0, 30, 1.5))
def test_an_interval_keeps_its_mass_under_a_far_wider_distribution(probe, sd):
    for mean in 0.5, -3 * sd:
        with mp.workdps(80):
            total = mp.ncdf(1, mean, sd) - mp.ncdf(0, mean, sd)
            expected = float(mp.log(mp.npdf(0.25, mean, sd) / total))
        assert_close(probe("densities", "normal", (mean, sd), [1, 0, 1], [0.25]), [expected], 1e-7)
    if sd > 100:
        draws = probe("draws", "normal", (0.5, sd), [1, 0, 1], np.zeros(2000))
        assert stats.kstest(draws, "uniform").pvalue > 1e-4


def test_a_mass_that_is_lost_in_rounding_gives_no_density(probe):
    assert np.isnan(probe("densities", "normal", (1e9, 1), [1, 0, 1], [0.25]))


def test_a_lognormal_at_zero_is_certainly_under_its_limit(probe):
    found = probe("densities", "lognormal", (-np.inf, 0.2), [0, 1, np.inf], [0, 1, 2])
    assert list(np.exp(found)) == [1, 1, 0]


def test_tails_are_found_at_the_largest_shapes_that_the_manual_allows(probe):
    values = 1e10 + 1e5 * np.array([-3, -0.01, 0, 2])
    for family, arguments, peer in [
        ("poisson", (1e10,), stats.poisson(1e10)),
        ("binomial", (2e10, 0.5), stats.binom(2e10, 0.5)),
    ]:
        assert_close(probe("tails", family, arguments, [1], values), peer.logsf(values), 1e-4)


# Each has an interval in its bulk, and one far out in a tail.
LIMITED = [
    ("normal", (1, 2), stats.norm(1, 2), [(0, np.inf), (21, 23), (-np.inf, -60)]),
    ("lognormal", (0, 0.5), stats.lognorm(0.5), [(0.5, 2), (30, np.inf)]),
    ("half_normal", (2,), stats.halfnorm(0, 2), [(-1, 1), (9, np.inf)]),
    ("student_t", (3, 0, 2), stats.t(3, 0, 2), [(0, np.inf), (-np.inf, -1e4)]),
    ("laplace", (0, 2), stats.laplace(0, 2), [(-1, 4), (50, 53)]),
    ("cauchy", (0, 5), stats.cauchy(0, 5), [(0, np.inf), (1e5, 1e6)]),
    ("uniform", (0, 4), stats.uniform(0, 4), [(1, 9), (3.999, 5)]),
    ("beta", (2, 30), stats.beta(2, 30), [(0.02, 0.1), (0.7, 1)]),
    ("exponential", (2,), stats.expon(0, 0.5), [(0.1, 1), (40, np.inf)]),
    ("gamma", (9, 2), stats.gamma(9, 0, 0.5), [(3, 6), (0, 0.1)]),
    ("weibull", (2, 3), stats.weibull_min(2, 0, 3), [(1, 4), (15, np.inf)]),
    ("binomial", (40, 0.3), stats.binom(40, 0.3), [(8, 14), (32.5, 40)]),
    ("poisson", (2.5,), stats.poisson(2.5), [(1, np.inf), (20, 24)]),
    ("negative_binomial", (6, 2), stats.nbinom(2, 0.25), [(1, 9), (90, np.inf)]),
]
INTERVALS = [(*row[:3], *limits) for row in LIMITED for limits in row[3]]
each_interval = pytest.mark.parametrize(
    ("family", "arguments", "peer", "low", "high"),
    INTERVALS,
    ids=[f"{row[0]}-{row[3]}" for row in INTERVALS],
)


def is_discrete(peer):
    return hasattr(peer, "pmf")


def mass(peer, low, high):
    before = np.ceil(low) - 1 if is_discrete(peer) else low
    if peer.cdf(before) > 0.5:
        return peer.sf(before) - peer.sf(high)
    return peer.cdf(high) - peer.cdf(before)


def log_density(peer, x):
    return peer.logpmf(x) if is_discrete(peer) else peer.logpdf(x)


@each_interval
def test_truncated_draws_and_densities_match_scipy(probe, family, arguments, peer, low, high):
    draws = probe("draws", family, arguments, [1, low, high], np.zeros(4000))
    assert low <= draws.min() <= draws.max() <= high
    total = mass(peer, low, high)
    level = mass(peer, low, draws) / total
    if is_discrete(peer):
        level -= np.random.default_rng(1).random(len(draws)) * peer.pmf(draws) / total
    assert stats.kstest(level, "uniform").pvalue > 1e-4

    found = probe("densities", family, arguments, [1, low, high], [*draws[:50], low - 1, high + 1])
    assert_close(found[:50], log_density(peer, draws[:50]) - np.log(total), 1e-8)
    assert not np.any(found[50:] > -np.inf)


@each_interval
def test_censored_draws_and_densities_match_scipy(probe, family, arguments, peer, low, high):
    draws = probe("draws", family, arguments, [0, low, high], np.zeros(4000))
    assert low <= draws.min() <= draws.max() <= high
    for limit, away, chance in (low, -2, peer.cdf(low)), (high, 2, mass(peer, high, np.inf)):
        assert stats.binomtest(int(np.sum(draws == limit)), len(draws), chance).pvalue > 1e-4
        if np.isfinite(limit):
            found = probe("densities", family, arguments, [0, low, high], [limit, limit + away])
            assert_close(np.exp(found), [chance, chance], relative=1e-9)
    inside = draws[(draws > low) & (draws < high)][:50]
    found = probe("densities", family, arguments, [0, low, high], inside)
    assert np.allclose(found, log_density(peer, inside), rtol=0, atol=1e-9)
