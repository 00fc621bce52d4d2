"""The tempered sampler, conjugate updates, and unknown functions."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from harness import (
    WRITTEN,
    assert_close,
    assert_estimate,
    assert_same_result,
    dataset,
    edit,
    nestor,
    refuses,
    stop_early,
    summary,
    table,
    write,
)
from harness.posterior import estimates, nile_posterior, regression_posterior
from harness.state_space import keep_rows

COEFFICIENTS = ["intercept", "slope"]


def regression():
    data = table("regression.csv")
    design = np.vander(data["dose"], 2, increasing=True)
    return regression_posterior(design, data["response"], prior_sd=[10, 10], noise_sd=0.5)


def assert_band_covers(path, name, function, *, max_width):
    """Where the data lie, most of the 95% band holds the function."""
    x = dataset(path, f"functions/{name}/x")
    low, _, high = dataset(path, f"functions/{name}/quantiles")[np.abs(x) < 4].T
    truth = function(x[np.abs(x) < 4])
    assert np.mean((low <= truth) & (truth <= high)) > 0.8
    assert np.mean(high - low) < max_width


def test_tempering_finds_a_conjugate_models_evidence():
    result, exact = summary("fit regression.yaml"), regression()
    assert (result["method"], result["converged"]) == ("tempered", True)
    assert_estimate(result["log_evidence"], result["stderr"], exact.log_evidence, max_stderr=0.006)
    assert_close(estimates(result, COEFFICIENTS), exact.mean, 0.075 * exact.sd)
    assert_close(estimates(result, COEFFICIENTS, "sd"), exact.sd, relative=0.055)


# There are 4,000 independent draws.
def test_conjugate_draws_have_the_exact_posterior():
    result = summary(
        "fit regression.yaml --set 'fit={method: conjugate, warmup: 0, iterations: 1000, paths: 0}'"
    )
    exact = regression()
    assert_close(estimates(result, COEFFICIENTS), exact.mean, 0.064 * exact.sd)
    assert_close(estimates(result, COEFFICIENTS, "sd"), exact.sd, relative=0.045)


def test_conjugate_draws_of_a_hidden_states_trend_have_the_exact_posterior():
    edit("nile.c", "PARAMS(", "PARAMS(trend, ")
    edit("nile.c", "next->level, normal(x->level", "next->level, normal(x->level + p->trend")
    keep_rows("nile.csv", 40)
    names = ["log_noise_variance", "log_drift_variance", "trend"]
    exact = nile_posterior(trend_prior=stats.norm(5, 10))
    run = "fit nile.yaml --force --set time.step=gap --set 'priors.trend=normal(5, 10)'"

    result = summary(f"{run} --set fit.method=ibis --set fit.paths=0")
    assert_close(estimates(result, names), exact.mean, 4 * exact.sd / np.sqrt(2000))

    result = summary(f"{run} --set 'fit={{method: conjugate, warmup: 200, iterations: 1500}}'")
    stderr = exact.sd / np.sqrt(estimates(result, names, "ess"))
    assert_estimate(estimates(result, names), stderr, exact.mean, max_stderr=0.15 * exact.sd)
    assert_close(estimates(result, names, "sd"), exact.sd, 3 * stderr)

    refuses(
        "nothing to update conjugately",
        f"{run} --set fit.method=conjugate --set 'priors.trend=laplace(0, 9)'",
    )


def test_the_toy_drift_lies_in_its_band():
    result = summary(
        "fit kink.yaml --set 'fit={warmup: 100, iterations: 200, chains: 2}'", status=WRITTEN
    )
    assert result["method"] == "conjugate"
    assert_close(estimates(result, ["process_sd"]), 1, 0.2)
    assert_band_covers("kink.fit.h5", "drift", lambda x: -10 * x / (1 + 3 * x**2), max_width=1.5)
    nestor("plot kink.fit.h5 -o kink.svg")
    assert "its argument" in Path("kink.svg").read_text()


def test_conjugate_updates_have_the_same_bits_on_any_ranks_and_after_a_stop():
    run = "fit kink.yaml --set 'fit={warmup: 3, iterations: 4, chains: 3}'"
    nestor(f"{run} --threads 1 -o one.h5", status=3)
    for _ in range(3):
        stop_early(f"{run} -o two.h5")
    nestor(f"{run} -o two.h5", ranks=2, status=3)
    assert_same_result("one.h5", "two.h5")


@pytest.mark.slow
def test_a_wiener_models_two_halves_are_learnt():
    def curve(x):
        return 2 * np.tanh(x / 2) + np.sin(1.5 * x) / 2 - x / 2

    result = summary(
        "fit wiener.yaml --set 'fit={warmup: 300, iterations: 100, chains: 2}'", status=WRITTEN
    )
    assert_close(estimates(result, ["feedback[0]", "feedback[1]"]), [1.2, -0.6], 0.15)
    assert_band_covers("wiener.fit.h5", "curve", curve, max_width=0.5)


def test_a_normal_prior_on_the_weights_is_a_gaussian_process():
    write(
        "prior.c",
        """
        #include <nestor/gp.h>
        PARAMS(line[64], sheet[8][8], block[4][4][4]);
        OBSERVATION(here, there, flat, solid);
        GP(line, 0.1, 0, 20);
        GP(sheet, 0.3, 0, 1, -1, 1);
        GP(block, 0.4, 0, 1, 0, 1, 0, 1);
        OBSERVE {
            y->here = line(p, 9), y->there = line(p, 11);
            y->flat = sheet(p, 0.5, 0), y->solid = block(p, 0.5, 0.5, 0.5);
        }
        """,
    )
    write(
        "prior.yaml",
        """
        model: prior.c
        time: {horizon: 1}
        simulate: {episodes: 4000}
        priors:
          line: normal(0, 2)
          sheet: normal(0, 2)
          block: normal(0, 2)
        """,
    )
    nestor("simulate prior.yaml")
    draws = {name: values / 2 for name, values in table("prior.simulate.csv").items()}
    # The two points are one length apart, and the covariance is Matérn's of smoothness 3/2.
    correlation = (1 + np.sqrt(3)) * np.exp(-np.sqrt(3))
    assert_close(np.mean(draws["here"] ** 2), 1, 0.1)
    assert_close(np.mean(draws["here"] * draws["there"]), correlation, 0.08)
    assert_close([np.mean(draws["flat"] ** 2), np.mean(draws["solid"] ** 2)], 1, 0.2)

    edit("prior.c", "0.1, 0, 20", "0.1, 20, 0")
    refuses(
        "^prior.c:4: each range of 'line' must be a low and then a higher value",
        "simulate prior.yaml --force",
    )
