"""`fit`, `score` and `priors_from`. The Nile's answers are by Kalman's filter and quadrature."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from harness import (
    TINY,
    WRITTEN,
    assert_close,
    assert_estimate,
    assert_same_result,
    dataset,
    edit,
    fails,
    nestor,
    refuses,
    stop_early,
    summary,
    table,
    write,
)
from harness.posterior import estimates, nile_posterior, regression_posterior
from harness.state_space import assert_log_likelihood, assert_moments, keep_rows, nile

NAMES = ["log_noise_variance", "log_drift_variance"]
FROM_PRIOR = "fit nile.yaml --force --set parameters={}"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """Tests run side by side, and these methods' threads meet too often to share their cores."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def assert_posterior(result, exact, least_ess, *, own_ess=False):
    """Allows four standard errors. A chain is held to its own ESS, which must be enough."""
    assert result["converged"] is True
    ess = estimates(result, NAMES, "ess") if own_ess else np.full(2, least_ess)
    stderr = exact.sd / np.sqrt(ess)
    cap = exact.sd / np.sqrt(least_ess)
    assert_estimate(estimates(result, NAMES), stderr, exact.mean, max_stderr=cap)
    assert_close(estimates(result, NAMES, "sd"), exact.sd, 3 * stderr)


def assert_evidence(result, expected, max_stderr, slack=0.0):
    value, stderr = result["log_evidence"], result["stderr"]
    assert_estimate(value, stderr, expected, max_stderr=max_stderr, slack=slack)


def assert_doubt(result, pattern):
    assert result["converged"] is False
    assert re.search(pattern, result["doubt"])


@pytest.mark.parametrize(
    ("method", "ess", "max_stderr"), [("smc2", 500, 0.05), ("ibis", 2000, 0.007)]
)
def test_smc2_and_ibis_find_the_posterior_and_the_evidence(method, ess, max_stderr):
    result = summary(f"{FROM_PRIOR} --set fit.method={method}")
    exact = nile_posterior()
    assert_posterior(result, exact, ess)
    assert_evidence(result, exact.log_evidence, max_stderr)
    nestor("plot nile.fit.h5 -o fit.svg")
    assert "log_drift_variance against log_noise_variance" in Path("fit.svg").read_text()


@pytest.mark.parametrize("engine", ["bootstrap", "auto"])
def test_the_evidence_of_one_row_is_that_of_quadrature(engine):
    keep_rows("nile.csv", 1)
    result = summary(f"{FROM_PRIOR} --set fit.filter={engine}")
    assert result["method"] == "smc2"
    assert_close(result["log_evidence"], nile_posterior().log_evidence, 0.02)


@pytest.mark.parametrize(
    "fit",
    [
        "pmmh",
        "pmmh, proposal: langevin, iterations: 1000, warmup: 300",
        "pmmh, proposal: langevin, iterations: 1000, filter: kalman",
        "pgas",
        "nuts",
    ],
)
def test_chains_find_the_posterior(fit):
    result = summary(f"{FROM_PRIOR} --set 'fit={{method: {fit}}}'")
    assert_posterior(result, nile_posterior(), 200, own_ess=True)


# One is sampled on a logit scale and one on a log scale, and ten rows leave the priors much say.
@pytest.mark.parametrize(
    ("fit", "least_ess", "max_stderr"),
    [
        ("smc2, particles: 4000", 2000, 0.009),
        ("ibis", 2000, 0.009),
        ("tempered", 2000, 0.009),
        ("nuts", 2000, 0.009),
        ("pmmh, iterations: 10000", 500, None),
        ("pmmh, proposal: langevin", 500, None),
        ("pmmh, proposal: langevin, filter: kalman", 500, None),
        ("pgas, iterations: 20000", 500, None),
    ],
)
def test_priors_with_bounds_have_their_jacobians(fit, least_ess, max_stderr):
    keep_rows("nile.csv", 10)
    result = summary(
        f"{FROM_PRIOR} --set 'fit={{method: {fit}, paths: 0}}'"
        " --set 'priors.log_noise_variance=uniform(9, 11)'"
        " --set 'priors.log_drift_variance=lognormal(1.7, 0.3)'"
    )
    exact = nile_posterior(stats.uniform(9, 2), stats.lognorm(0.3, scale=np.exp(1.7)))
    assert_posterior(result, exact, least_ess, own_ess=not max_stderr)
    if max_stderr:
        assert_evidence(result, exact.log_evidence, max_stderr)


# With known parameters the paths are the smoother's, at 1871 too, and go on into the forecast.
@pytest.mark.parametrize(
    "fit",
    [
        "pgas, particles: 10",
        "pgas, particles: 10, sweep: backward",
        "pgas, sweep: plain",
        "pmmh, particles: 16",
    ],
)
def test_conditional_sweeps_and_stored_paths_match_the_smoother(fit):
    keep_rows("nile.csv", 20)
    nestor(
        "fit nile.yaml --set priors={} --set",
        f"fit={{method: {fit}, iterations: 8000, warmup: 10, paths: 8000, forecast: 10}}",
    )
    exact = nile(forecast=10)
    assert_moments("nile.fit.h5", exact.smooth_mean, exact.smooth_sd, 0.06)


def nile_derivatives(point, step=1e-3):
    """The score and the observed information, by central differences of Kalman's likelihood."""

    def gradient(function, at):
        return np.array([function(at + h) - function(at - h) for h in step * np.eye(2)]) / (
            2 * step
        )

    def score(at):
        return gradient(lambda parameters: nile(*parameters).log_likelihood, at)

    return score(point), -gradient(score, point)


@pytest.mark.parametrize(
    "priors",
    [
        "{log_noise_variance: 'normal(9, 1)', log_drift_variance: 'normal(7, 1)'}",
        "{log_noise_variance: 'uniform(9, 11)', log_drift_variance: 'lognormal(1.7, 0.3)'}",
    ],
    ids=["unbounded", "bounded"],
)
def test_newtons_method_finds_the_maximum_whatever_the_priors(priors):
    result = summary(f"{FROM_PRIOR} --set fit.method=direct --set", f"priors={priors}")
    assert result["converged"] is True
    maximiser = estimates(result, NAMES)
    assert_close(np.exp(maximiser), [15116.3, 1450.52], np.array([0.1, 0.02]))
    assert_close(result["log_likelihood"], -638.8123321, 1e-7)
    assert_close(result["log_likelihood"], nile(*maximiser).log_likelihood, 1e-8)
    covariance = np.linalg.inv(nile_derivatives(maximiser)[1])
    assert_close(estimates(result, NAMES, "sd"), np.sqrt(np.diag(covariance)), 1e-3)


@pytest.mark.parametrize("method", ["if2", "em", "saem"])
def test_stochastic_searches_find_the_maximum(method):
    result = summary(f"{FROM_PRIOR} --set fit.method={method}")
    assert result["converged"] is True
    assert_close(estimates(result, NAMES), [9.62353, 7.27968], np.array([0.05, 0.2]))
    assert_close(estimates(result, NAMES, "sd"), [0.2082, 0.8749], relative=0.1)
    assert_log_likelihood(result, -638.8123, max_stderr=0.12, slack=0.03)


# The answers are those of least squares. The two rates can swap with no change to the curve.
def test_a_curve_without_a_state_is_fitted_exactly():
    result = summary("fit theophylline.yaml --set fit.method=direct")
    assert_close(result["log_likelihood"], -10.42435788, 1e-7)
    rates = np.sort(estimates(result, ["elimination", "absorption"]))
    assert_close(np.log(rates), [-2.919614202, 0.575161194], 1e-4)
    assert_close(estimates(result, ["noise"]), 0.624209247, 1e-5)


def fit_heights(places, options="", status=0):
    heights = [1.01, 1.98, 3, 4.02, 4.99]
    rows = "".join(f"{place},{height}\n" for place, height in zip(places, heights, strict=True))
    write("heights.csv", f"place,height\n{rows}")
    return summary(
        f"fit line.yaml --force --set data=heights.csv --set parameters.noise=0.01 {options}"
        " --set 'priors.intercept=normal(0, 1e8)' --set 'priors.slope=normal(0, 1e3)'",
        status=status,
    )


# Far from 0, a line's intercept and slope are all but one parameter. Least squares gives the slope
# 1, with an sd of 0.01 / sqrt(10). With priors this wide, the evidence is a normal integral.
def test_a_narrow_ridge_is_climbed_and_sampled():
    places = range(1000001, 1000006)
    result = fit_heights(places, "--set fit.method=direct")
    assert result["converged"] is True
    assert_close(result["parameters"]["slope"]["estimate"], 1, 1e-5)
    assert_close(result["parameters"]["slope"]["sd"], 0.01 / np.sqrt(10), 1e-4)

    maximum = stats.norm.logpdf([0.01, -0.02, 0, 0.02, -0.01], scale=0.01).sum()
    log_evidence = maximum + np.log(1e-4 / np.sqrt(50) / 1e11)
    assert_evidence(fit_heights(places), log_evidence, 0.006, slack=1e-3)


def test_a_plateau_is_no_maximum():
    assert_doubt(fit_heights([0] * 5, "--set fit.method=direct", status=3), "no maximum in slope")


@pytest.mark.parametrize(
    "fit",
    [
        "pmmh, iterations: 30, warmup: 0",
        "pgas, iterations: 100, warmup: 0",
        "nuts, iterations: 5, warmup: 0",
        "em, iterations: 3",
        "saem, iterations: 3",
        "if2, iterations: 1, starts: 1",
        "direct, iterations: 1, starts: 1",
        "smc2, particles: 20",
    ],
)
def test_a_fit_that_has_not_converged_says_so(fit):
    run = f"fit nile.yaml --set parameters.log_drift_variance=2 --set 'fit={{method: {fit}}}'"
    assert_doubt(summary(run, status=3), "raise")


# The readings may have next to no noise, and there a filter is very noisy. With this seed, one
# that is lucky would make 59 of the draws.
def test_a_lucky_filter_leaves_no_spike_and_larger_filters_are_explained():
    flows = "1101 1141 1187 1198 1185 1226 1219 1171 1144 1080 1085 1075 1020 1038 993 911 814 850"
    rows = [f"{year},{flow}\n" for year, flow in enumerate(f"{flows} 907 896".split())]
    write("nile.csv", "year,flow\n" + "".join(rows))
    run = "fit nile.yaml --force --seed 3 --set fit.paths=0 --set fit.filter=bootstrap"
    run += " --set 'priors.log_noise_variance=normal(5, 2)'"
    done = nestor(f"{run} --json")
    assert re.search("filters of 64 particles are too noisy .* goes on with", done.stderr)
    result = json.loads(done.stdout)
    assert result["converged"] is True
    draws = dataset("nile.fit.h5", "posterior/log_noise_variance")
    assert np.unique(draws, return_counts=True)[1].max() <= 20
    exact = nile_posterior(stats.norm(5, 2))
    assert_close(estimates(result, NAMES)[0], exact.mean[0], 0.27)
    assert_close(estimates(result, NAMES, "sd")[0], exact.sd[0], 0.2)

    assert_doubt(summary(f"{run} --set fit.inner_particles=48", status=3), "fit.inner_particles")


SHORT = "fit nile.yaml --set parameters={} --set fit.warmup=60 --set fit.paths=8"


@pytest.mark.parametrize("method", ["pmmh", "pgas", "if2", "saem"])
def test_a_fit_goes_on_exactly_from_its_result(method):
    keep_rows("nile.csv", 30)
    run = f"{SHORT} --set fit.method={method} --set fit.particles=64"
    nestor(f"{run} --set fit.iterations=100 -o whole.h5", status=WRITTEN)
    nestor(f"{run} --set fit.iterations=50 -o parts.h5", status=WRITTEN)
    nestor(f"{run} --set fit.iterations=100 -o parts.h5", ranks=3, status=WRITTEN)
    assert_same_result("whole.h5", "parts.h5")
    assert Path("parts.h5.after-50").stat().st_size > 0


def test_smc2_goes_on_exactly_from_its_checkpoints():
    keep_rows("nile.csv", 30)
    run = f"{SHORT} --set fit.filter=bootstrap"
    nestor(f"{run} -o whole.h5")
    for _ in range(12):
        stop_early(f"{run} -o stopped.h5")
    nestor(f"{run} -o stopped.h5", ranks=2)
    assert_same_result("whole.h5", "stopped.h5")


# A sixth of this prior is below 0, where the model's binomial has a negative probability.
SIR = "fit sir.yaml --force --set \"priors={reproduction: 'normal(1, 1)'}\""


def test_impossible_parameters_are_rejected_and_reported():
    keep_rows("sir.csv", 8)
    result = summary(f"{SIR} --set 'fit={{particles: 300, paths: 4}}'")
    assert result["converged"] is True
    assert result["invalid"]["filters"] > 0
    assert "invalid arguments in binomial" in result["invalid"]["first"]
    assert_close(dataset("sir.fit.h5", "posterior/reproduction"), 1.5, 0.5)

    result = summary(
        f"{SIR} --set 'fit={{method: pmmh, iterations: 100, warmup: 50, paths: 0}}'", status=WRITTEN
    )
    assert_close(estimates(result, ["reproduction"]), 1.5, 0.2)
    assert result["particles"] == result["state_particles"]

    result = summary(
        f"{SIR} --set 'fit={{method: if2, starts: 20, iterations: 10, particles: 128}}'",
        status=WRITTEN,
    )
    assert result["failed_starts"] < 20
    assert result["invalid"]["filters"] > 0


def test_a_row_that_no_parameter_explains_is_named():
    keep_rows("sir.csv", 8)
    edit("sir.csv", "2024-02-05,", "2024-02-05,-")
    fails(
        r"^sir.csv:6: no particle explains reports = -\d+.*every parameter particle",
        f"{SIR} --set 'fit={{particles: 20, inner_particles: 64}}'",
    )


REFUSALS = {
    f"{SIR} --set fit.method=pgas": r"^sir.c:\d+: TRANSITION draws a value.*smc2 would work",
    f"{SIR} --set fit.method=direct": "direct needs a likelihood with no noise.*use if2",
    "fit volatility.yaml --set parameters.rho=1.2": (
        "would start at rho = 1.2, which is not inside its prior"
    ),
    "fit nile.yaml --set priors={}": "nothing to fit",
}


@pytest.mark.parametrize("run", REFUSALS)
def test_a_fit_that_cannot_be_done_is_refused(run):
    refuses(REFUSALS[run], run)


def wander_posterior(*paths):
    """Of the pull and the gain, given some files of data. Each step is a row of a regression."""
    series = [table(path) for path in paths]
    design = np.vstack([np.c_[data["place"], data["push"]][:-1] for data in series])
    places = np.concatenate([data["place"][1:] for data in series])
    return regression_posterior(design, places, prior_sd=[1, 3], noise_sd=1)


def test_a_posterior_serves_as_a_prior():
    names = ["pull", "gain"]
    first = wander_posterior("wander.csv")
    result = summary("fit wander.yaml")
    assert_close(estimates(result, names), first.mean, 0.08 * first.sd)
    assert_evidence(result, first.log_evidence, 0.006)

    later = "wander.yaml --set priors_from=wander.fit.h5 --set priors={} --set parameters={}"
    nestor(f"simulate {later} --set simulate.episodes=4000")
    episodes = table("wander.simulate.csv")
    draws = np.array([episodes[name][episodes["time"] == 0] for name in names])
    assert_close(draws.mean(axis=1), first.mean, 0.095 * first.sd)
    assert_close(np.cov(draws), first.covariance, relative=0.13)

    write("more.csv", "time,place,push\n0,2,1\n1,2.5,1\n2,4,0.5\n3,3,\n")
    both = wander_posterior("wander.csv", "more.csv")
    result = summary(f"fit {later} --set data=more.csv -o more.h5")
    assert_close(estimates(result, names), both.mean, 0.15 * both.sd)
    assert_close(estimates(result, names, "sd"), both.sd, relative=0.06)

    assert summary(f"train {later} {TINY}")["policy"]["mean"] > 0
    refuses("this model has none of them", "fit nile.yaml --set priors_from=wander.fit.h5")


def test_a_maximum_is_no_prior():
    nestor("fit wander.yaml --set fit.method=direct -o maximum.h5")
    refuses(
        "holds no posterior.*under .parameters.",
        "fit wander.yaml --set priors_from=maximum.h5 --set priors={} --set parameters={}",
    )


SCORE_POINT = np.log([10000, 3000])
SCORE = "score nile.yaml" + "".join(
    f" --set parameters.{name}={value}" for name, value in zip(NAMES, SCORE_POINT, strict=True)
)


def test_the_score_and_the_information_of_a_linear_model_are_exact():
    result = summary(SCORE)
    score, information = nile_derivatives(SCORE_POINT)
    assert result["names"] == NAMES
    assert_close(result["score"], score, 1e-3)
    assert_close(result["information"], information, 1e-3)


def assert_derivatives(method, score_cap, information_cap, status=0):
    """The caps are on the standard errors, which must cover any bias too."""
    result = summary(f"{SCORE} --set 'score={{method: {method}}}'", status=status)
    derivatives, caps = nile_derivatives(SCORE_POINT), (score_cap, information_cap)
    for name, exact, cap in zip(("score", "information"), derivatives, caps, strict=True):
        assert_estimate(result[name], result[f"{name}_stderr"], exact, max_stderr=cap)
    return result


def test_fishers_and_louiss_identities_give_the_score_and_the_information():
    assert_derivatives("fisher, particles: 2048", 0.13, 0.7)


@pytest.mark.parametrize(
    ("method", "rows", "score_cap", "information_cap"),
    [
        pytest.param("iterated_filtering, replicates: 112", 100, 0.2, 2.5, marks=pytest.mark.slow),
        ("iterated_filtering, replicates: 40", 20, 0.1, 1),
        ("iterated_filtering, replicates: 64", 3, 0.03, 0.05),
        pytest.param("finite_differences, filter: bootstrap", 100, 0.1, 3, marks=pytest.mark.slow),
        ("finite_differences, filter: bootstrap, replicates: 128", 10, 0.03, 0.3),
        ("finite_differences, filter: bootstrap", 3, 0.03, 0.05),
        ("iterated_smoothing, replicates: 64", 3, 0.03, 0.5),
    ],
)
def test_noisy_methods_give_them_too(method, rows, score_cap, information_cap):
    keep_rows("nile.csv", rows)
    assert_derivatives(method, score_cap, information_cap)


@pytest.mark.parametrize(
    ("method", "score_cap", "information_cap"),
    [
        ("iterated_smoothing", 1.5, 200),
        ("finite_differences, filter: bootstrap, particles: 4096, replicates: 32", 0.5, 25),
    ],
)
def test_an_information_that_is_mostly_noise_is_flagged(method, score_cap, information_cap):
    result = assert_derivatives(method, score_cap, information_cap, status=3)
    assert_doubt(result, "the information for .* too rough")
