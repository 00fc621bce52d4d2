"""Maximisers' standard errors and convergence, and the check of `ekf`, against quadrature."""

import re

import numpy as np
import pytest
from scipy import optimize, special, stats

from harness import (
    assert_close,
    assert_estimate,
    assert_same_result,
    nestor,
    stop_early,
    summary,
    write,
)
from harness.posterior import estimates

NAMES = ["mean", "between", "noise"]

# A small population model. Its random effect enters linearly as `bend` nears 0.
POPULATION = """
    #include <nestor/model.h>
    PARAMS(mean, between, noise, bend);
    STATE(effect);
    OBSERVATION(v);
    INITIAL { sample(x->effect, normal(0, p->between)); }
    TRANSITION { }
    OBSERVE {
        sample(y->v, normal(expm1(p->bend * (p->mean + x->effect)) / p->bend, p->noise));
    }
"""
PRIORS = [stats.norm(0, 3), stats.halfnorm(), stats.halfnorm()]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def population(bend, between=1.0):
    """Writes population.yaml, and returns the log likelihood of (mean, between, noise)."""
    random = np.random.default_rng(5)
    effects, errors = random.normal(size=(12, 1)), random.normal(size=(12, 3))
    errors -= errors.mean(axis=1, keepdims=True) * (between == 0)
    data = np.round(np.expm1(bend * (0.5 + between * effects)) / bend + 0.5 * errors, 3)
    rows = "".join(f"{subject},{t},{v}\n" for (subject, t), v in np.ndenumerate(data))
    write("population.c", POPULATION)
    write("population.csv", f"subject,time,v\n{rows}")
    write(
        "population.yaml",
        f"""
        model: population.c
        data: {{file: population.csv, group: subject}}
        parameters: {{bend: {bend}}}
        priors: {{mean: "normal(0, 3)", between: half_normal(1), noise: half_normal(1)}}
        """,
    )
    nodes, width = np.linspace(-8, 8, 801, retstep=True)
    squares = ((data[..., None] - np.expm1(bend * nodes) / bend) ** 2).sum(axis=1)

    def log_likelihood(values):
        mean, between, noise = values
        joint = -((nodes - mean) ** 2) / (2 * between**2) - squares / (2 * noise**2)
        constant = np.log(width / (between * noise**3 * (2 * np.pi) ** 2))
        return (special.logsumexp(joint, axis=1) + constant).sum()

    return log_likelihood


def maximum_of(log_likelihood, step=1e-3):
    """The maximiser, and its covariance from the observed information."""
    bounds = [(None, None), (0.1, None), (0.1, None)]
    best = optimize.minimize(lambda at: -log_likelihood(at), [0, 1, 0.5], bounds=bounds).x
    steps = step * np.eye(len(best))

    def second(a, b):
        corners = [i * j * log_likelihood(best + i * a + j * b) for i in (1, -1) for j in (1, -1)]
        return sum(corners) / (2 * step) ** 2

    return best, np.linalg.inv([[-second(a, b) for a in steps] for b in steps])


def assert_maximum(result, log_likelihood):
    best, covariance = maximum_of(log_likelihood)
    sd = np.sqrt(np.diag(covariance))
    assert result["converged"] is True
    assert_close(estimates(result, NAMES), best, 0.25 * sd)
    assert_close(estimates(result, NAMES, "sd"), sd, relative=0.1)
    value, stderr = result["log_likelihood"], result["stderr"]
    assert_estimate(value, stderr, log_likelihood(best), max_stderr=0.2, slack=0.05)


def fit(settings, options="", **keywords):
    return summary(f"fit population.yaml --force {options} --set 'fit={{{settings}}}'", **keywords)


ROUGH_SEARCH = "method: if2, starts: 1, particles: 16"


@pytest.mark.slow
@pytest.mark.parametrize(("method", "bend"), [("saem", 0.3), ("em", 0.3), ("if2", 0.02)])
def test_standard_errors_are_right_to_a_tenth(method, bend):
    log_likelihood = population(bend)
    assert_maximum(fit(f"method: {method}"), log_likelihood)


def test_a_search_that_falls_short_goes_on_unless_its_length_is_given():
    log_likelihood = population(0.3)
    short = fit(f"{ROUGH_SEARCH}, iterations: 100", status=3)
    assert "higher nearby" in short["doubt"]
    assert all(parameter["sd"] is None for parameter in short["parameters"].values())
    assert_maximum(fit(ROUGH_SEARCH), log_likelihood)


def test_standard_errors_beyond_the_budget_are_null_with_a_reason():
    population(0.3)
    result = fit("method: if2, starts: 2, particles: 256, newton_budget: 4e7")
    assert result["converged"] is True
    assert None in [parameter["sd"] for parameter in result["parameters"].values()]
    assert "raise fit.newton_budget" in result["sd_doubt"]


def test_a_variance_of_zero_is_no_maximum():
    population(0.3, between=0)
    assert "no maximum in between" in fit("method: if2, particles: 256", status=3)["doubt"]


@pytest.mark.slow
def test_newtons_method_has_the_same_bits_on_any_ranks_and_after_a_stop():
    population(0.3)
    run = "fit population.yaml --set 'fit={method: em, iterations: 12, particles: 2048}'"
    run += " --set parameters.mean=0.25 --set parameters.between=1 --set parameters.noise=0.5"
    nestor(f"{run} -o whole.h5")
    for _ in range(16):
        stop_early(f"{run} -o parts.h5")
    nestor(f"{run} -o parts.h5", ranks=3)
    assert_same_result("whole.h5", "parts.h5")


@pytest.mark.slow
def test_a_kink_at_the_maximum_gives_no_standard_error():
    values = [0.3, 1.9, 1.2, -0.4, 2.6, 1.5, 0.9]
    write(
        "median.c",
        """
        #include <nestor/model.h>
        PARAMS(centre);
        OBSERVATION(v);
        OBSERVE { sample(y->v, laplace(p->centre, 1)); }
        """,
    )
    write("median.csv", "time,v\n" + "".join(f"{t},{v}\n" for t, v in enumerate(values)))
    write("median.yaml", "{model: median.c, data: median.csv, priors: {centre: 'normal(0, 3)'}}")
    result = summary("fit median.yaml --set fit.method=direct")
    assert_close(result["parameters"]["centre"]["estimate"], np.median(values), 1e-4)
    assert result["parameters"]["centre"]["sd"] is None
    assert "not smooth" in result["sd_doubt"]
    doubt = summary("score median.yaml --set parameters.centre=1.2", status=3)["doubt"]
    assert "not smooth in centre" in doubt
    assert_close(summary("score median.yaml --force --set parameters.centre=1")["score"], 1, 1e-6)


@pytest.mark.parametrize("method", ["direct", "ibis", "pmmh"])
def test_an_extended_kalman_filter_that_misleads_is_flagged(method):
    log_likelihood = population(1)
    result = fit(f"method: {method}, filter: ekf, paths: 0", status=3)
    assert re.search("ekf is too rough an approximation: a particle filter moves", result["doubt"])
    best, covariance = maximum_of(log_likelihood)
    assert np.max(np.abs(estimates(result, NAMES) - best) / np.sqrt(np.diag(covariance))) > 1


def test_an_extended_kalman_filter_that_does_no_harm_passes():
    log_likelihood = population(0.02)
    assert_maximum(fit("method: direct, filter: ekf"), log_likelihood)

    axes = np.linspace(-1.5, 2, 15), np.linspace(0.4, 2.4, 15), np.linspace(0.25, 0.85, 15)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    log_prior = sum(prior.logpdf(values) for prior, values in zip(PRIORS, grid.T, strict=True))
    cell = np.prod([axis[1] - axis[0] for axis in axes])
    exact = special.logsumexp(log_prior + [log_likelihood(values) for values in grid], b=cell)
    result = fit("method: ibis, filter: ekf, paths: 0")
    assert_estimate(result["log_evidence"], result["stderr"], exact, max_stderr=0.2)


def test_direct_finds_a_narrow_peak_among_hundreds():
    random = np.random.default_rng(6)
    times = np.sort(random.uniform(0, 100, 60)).round(3)
    values = (np.sin(2.3 * times) + 0.5 * random.normal(size=60)).round(3)
    write(
        "m.c",
        "#include <nestor/model.h>\nPARAMS(w);\nOBSERVATION(v);\n"
        "OBSERVE { sample(y->v, normal(sin(p->w * t), 0.5)); }\n",
    )
    write("m.csv", "time,v\n" + "".join(f"{t},{v}\n" for t, v in zip(times, values, strict=True)))
    write("m.yaml", "{model: m.c, data: m.csv, priors: {w: 'uniform(0, 50)'}}")
    best = optimize.least_squares(lambda w: np.sin(w * times) - values, 2.3).x
    for seed in range(5):
        result = summary(f"fit m.yaml --force --set fit.method=direct --seed {seed}")
        assert_close(estimates(result, "w"), best, 1e-4)
