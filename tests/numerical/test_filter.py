"""`filter` and `smooth`, against Kalman's answers and against quadrature."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

from harness import (
    ROOT,
    WRITTEN,
    assert_close,
    assert_same_result,
    dataset,
    edit,
    fails,
    nestor,
    refuses,
    stop_early,
    summary,
    table,
    use_shared_data,
    write,
)
from harness.reference import grid_filter, kalman
from harness.state_space import assert_log_likelihood, assert_moments, glider, keep_rows, nile

SCHEMES = ["systematic", "stratified", "residual", "multinomial"]


def assert_normal_states(path, mean, sd, tolerance, quantile_tolerance):
    assert_moments(path, mean, sd, tolerance)
    quantiles = mean + sd * stats.norm.ppf([0.025, 0.5, 0.975])
    assert_close(dataset(path, "states/quantiles")[:, 0], quantiles, quantile_tolerance * sd)


@pytest.mark.without_nestor
def test_the_reference_filters_agree_with_the_stored_table_and_each_other():
    stored = table("nile_kalman_reference.csv")
    by_quadrature = grid_filter(
        table("nile.csv")["flow"],
        np.linspace(-200, 2400, 401),
        stats.norm(1100, 200).pdf,
        lambda level, following: stats.norm.pdf(following, level, np.sqrt(1469.1)),
        lambda level, flow: stats.norm.pdf(flow, level, np.sqrt(15099)),
    )
    for exact in nile(), by_quadrature:
        assert_close(exact.log_likelihood, -638.8124474284, 1e-8)
        assert_close(exact.mean[:, 0], stored["filter_mean"], relative=1e-8)
        assert_close(exact.sd[:, 0] ** 2, stored["filter_var"], relative=1e-8)
        assert_close(exact.smooth_mean[:, 0], stored["smooth_mean"], relative=1e-8)
        assert_close(exact.smooth_sd[:, 0] ** 2, stored["smooth_var"], relative=1e-8)


def test_the_kalman_filter_and_its_forecast_are_exact():
    result = summary("filter nile.yaml --set filter.method=kalman --set filter.forecast=10")
    exact = nile(forecast=10)
    assert_close(result["log_likelihood"], exact.log_likelihood, 1e-8)
    assert_normal_states("nile.filter.h5", exact.mean, exact.sd, 1e-7, 1e-6)
    assert_close(dataset("nile.filter.h5", "states/log_likelihood"), exact.increments, 1e-10)
    assert_close(dataset("nile.filter.h5", "states/outcome_mean"), exact.mean, 1e-6)
    assert_close(dataset("nile.filter.h5", "states/outcome_sd") ** 2, exact.sd**2 + 15099, 1e-3)


@pytest.mark.parametrize("method", ["rts", "ieks"])
def test_the_kalman_smoothers_are_exact_with_uneven_substeps(method):
    nestor(f"smooth nile.yaml --set smooth.method={method} --set time.step=0.4")
    exact = nile()
    assert_normal_states("nile.smooth.h5", exact.smooth_mean, exact.smooth_sd, 1e-7, 1e-6)


def test_kalman_is_exact_with_series_gaps_actions_and_counters():
    exact = glider(forecast=2)
    for method in "kalman", "ekf":
        result = summary(
            f"filter glider.yaml --force --set 'filter={{method: {method}, forecast: 2}}'"
        )
        assert_close(result["log_likelihood"], exact.log_likelihood, 1e-7)
        assert_moments("glider.filter.h5", exact.mean, exact.sd, 1e-7)
    nestor("smooth glider.yaml --set 'smooth={method: rts, forecast: 2}'")
    assert_moments("glider.smooth.h5", exact.smooth_mean, exact.smooth_sd, 1e-7)


# TRANSITION sees the time at which its step begins, and OBSERVE the time of its row.
@pytest.mark.parametrize(
    ("command", "method", "tolerance"),
    [
        ("filter", "kalman", 1e-7),
        ("smooth", "rts", 1e-7),
        ("filter", "bootstrap", 0.03),
        ("smooth", "backward", 0.03),
    ],
)
def test_blocks_see_the_right_times(command, method, tolerance):
    write(
        "tide.c",
        """
        #include <nestor/model.h>
        STATE(level);
        OBSERVATION(gauge);
        INITIAL { sample(x->level, normal(t, 1)); }
        TRANSITION { sample(next->level, normal(x->level + dt * cos(t), 0.5 * sqrt(dt))); }
        OBSERVE { sample(y->gauge, normal(x->level + t, 0.5)); }
        """,
    )
    write("tide.csv", "time,gauge\n2,3.4\n2.5,3.1\n4,3.2\n4.5,\n6,5.3\n")
    write("tide.yaml", "{model: tide.c, data: tide.csv, time: {start: 1, step: 0.5}}")
    times, gauges = table("tide.csv").values()
    steps = np.arange(1, 6.5, 0.5)
    read = np.isin(steps, times)
    data = np.full(len(steps), np.nan)
    data[read] = gauges - times
    exact = kalman(data, (1, 1), lambda k: (1, np.cos(steps[k]) / 2, 0.5**2 / 2), (1, 0.5**2))

    result = summary(f"{command} tide.yaml -o out.h5 --set {command}.method={method}")
    assert_close(result["log_likelihood"], exact.log_likelihood, tolerance)
    mean, sd = (
        (exact.mean, exact.sd) if command == "filter" else (exact.smooth_mean, exact.smooth_sd)
    )
    assert_moments("out.h5", mean[read], sd[read], tolerance)


def test_the_bootstrap_filter_finds_kalmans_moments_and_its_own_error():
    result = summary("filter nile.yaml --set filter.particles=200000")
    exact = nile()
    assert result["replicates"] == 1
    assert result["stderr"] > 0.01
    assert result["timing"]["migrations"] >= 0
    assert_log_likelihood(result, exact.log_likelihood, max_stderr=0.04)
    assert_normal_states("nile.filter.h5", exact.mean, exact.sd, 0.05, 0.25)
    assert_close(dataset("nile.filter.h5", "states/log_likelihood"), exact.increments, 0.04)
    outcome_sd = np.sqrt(exact.sd**2 + 15099)
    assert_close(dataset("nile.filter.h5", "states/outcome_mean"), exact.mean, 0.1 * outcome_sd)
    assert_close(dataset("nile.filter.h5", "states/outcome_sd"), outcome_sd, relative=0.06)
    nestor("plot nile.filter.h5 -o bands.svg")
    assert "95% band" in Path("bands.svg").read_text()


# The first row's weights are normal densities, whose first two moments are normal integrals.
def test_the_effective_sample_size_is_that_of_the_weights():
    keep_rows("nile.csv", 1)
    result = summary("filter nile.yaml --set filter.particles=200000")
    first = stats.norm.pdf(1120, 1100, np.sqrt(200**2 + 15099))
    second = stats.norm.pdf(1120, 1100, np.sqrt(200**2 + 15099 / 2)) / np.sqrt(4 * np.pi * 15099)
    assert_close(result["least_ess"] / result["particles"], first**2 / second, 0.004)


def test_the_standard_error_is_the_jackknifes():
    result = summary("filter nile.yaml --set 'filter={particles: 256, replicates: 20}'")
    likelihoods = np.exp(dataset("nile.filter.h5", "replicates/log_likelihood") + 640)
    left_out = np.log((likelihoods.sum() - likelihoods) / 19)
    assert_close(result["log_likelihood"], np.log(likelihoods.mean()) - 640, 1e-10)
    assert_close(result["stderr"], np.sqrt(19 * left_out.var()), 1e-10)


# Islands this small are resampled many times, and each time the differences between them are lost.
@pytest.mark.parametrize("interaction", ["global", "forest", "double_bootstrap"])
def test_one_filters_standard_error_is_its_error_about_kalman(interaction):
    run = (
        "filter nile.yaml --force --threads 1 --set 'filter={particles: 2048, quantiles: []}'"
        f" --set 'islands={{size: 32, interaction: {interaction}}}'"
    )
    stderrs = [summary(f"{run} --set seed={seed}")["stderr"] for seed in range(8)]
    nestor(f"{run} --set filter.replicates=400")
    errors = dataset("nile.filter.h5", "replicates/log_likelihood") - nile().log_likelihood
    assert_close(np.mean(np.square(stderrs)), np.mean(errors**2), relative=0.35)


@pytest.mark.parametrize("threshold", [0.1, 0.5, 1])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_likelihood_is_unbiased_under_every_scheme_and_threshold(scheme, threshold):
    result = summary(
        f"filter nile.yaml --set islands.threshold={threshold}"
        f" --set 'filter={{particles: 256, replicates: 512, quantiles: [], resampling: {scheme}}}'"
    )
    assert_log_likelihood(result, nile().log_likelihood, max_stderr=0.07)


# A resampler's bias is of order 1 / particles, so it shows only where they are few.
@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_likelihood_is_unbiased_with_sixteen_particles(scheme):
    keep_rows("nile.csv", 12)
    result = summary(
        "filter nile.yaml --set islands.threshold=1"
        " --set 'filter={particles: 16, replicates: 60000, quantiles: []}'"
        f" --set filter.resampling={scheme}",
        status=WRITTEN,
    )
    assert_log_likelihood(result, nile().log_likelihood, max_stderr=0.005)


@pytest.mark.parametrize("interaction", ["global", "forest", "double_bootstrap"])
def test_the_likelihood_is_unbiased_when_islands_interact(interaction):
    result = summary(
        "filter nile.yaml --set 'filter={particles: 256, replicates: 1024, quantiles: []}'"
        f" --set 'islands={{size: 16, interaction: {interaction}}}'"
    )
    assert_log_likelihood(result, nile().log_likelihood, max_stderr=0.035)
    assert result["timing"]["migrations"] > 0


@pytest.mark.parametrize(
    ("method", "step"), [("backward", 1), ("fixed_lag", 1), ("genealogy", 1), ("auto", 0.5)]
)
def test_particle_smoothers_find_kalmans_moments(method, step):
    result = summary(
        f"smooth nile.yaml --set time.step={step} --set smooth.method={method}"
        f" --set smooth.particles={8000 * step:g}"
    )
    assert result["method"] == method.replace("auto", "backward")
    exact = nile()
    assert_normal_states("nile.smooth.h5", exact.smooth_mean, exact.smooth_sd, 0.15, 0.5)


# The Nile's transition is symmetric in its two states, and this one is not.
@pytest.mark.parametrize("method", ["backward", "fixed_lag", "genealogy"])
def test_a_volatility_is_smoothed_as_by_quadrature(method):
    keep_rows("dax.csv", 15)
    exact = grid_filter(
        table("dax.csv")["ret"],
        np.linspace(-8, 8, 401),
        stats.norm(-0.25, 0.8 / np.sqrt(1 - 0.6**2)).pdf,
        lambda now, following: stats.norm.pdf(following, -0.25 + 0.6 * (now + 0.25), 0.8),
        lambda now, ret: stats.norm.pdf(ret, 0, np.exp(now / 2)),
    )
    result = summary(
        "smooth volatility.yaml --set parameters.rho=0.6 --set parameters.sigma=0.8"
        f" --set 'smooth={{method: {method}, particles: 2048, replicates: 64}}'"
    )
    assert_log_likelihood(result, exact.log_likelihood, max_stderr=0.01)
    assert_moments("volatility.smooth.h5", exact.smooth_mean, exact.smooth_sd, 0.03)


def test_the_extended_filter_takes_one_step_and_the_iterated_smoother_finds_the_mode():
    write(
        "square.c",
        """
        #include <nestor/model.h>
        STATE(root);
        OBSERVATION(square);
        INITIAL { sample(x->root, normal(1, 1)); }
        OBSERVE { sample(y->square, normal(x->root * x->root, 0.5)); }
        """,
    )
    write("square.csv", "t,square\n0,9\n")
    write("square.yaml", "{model: square.c, data: square.csv}")
    refuses(
        "^square.c:5: OBSERVE is not linear.*method ekf",
        "filter square.yaml --set filter.method=kalman",
    )
    nestor("filter square.yaml --set filter.method=ekf")
    assert_moments("square.filter.h5", 1 + 2 * 8 / 4.25, np.sqrt(0.25 / 4.25), 1e-6)

    assert summary("smooth square.yaml --set smooth.method=ieks")["converged"] is True
    mode = optimize.brentq(lambda x: x - 1 - 2 * x * (9 - x * x) / 0.25, 2, 4)
    assert_moments("square.smooth.h5", mode, 1 / np.sqrt(1 + (2 * mode) ** 2 / 0.25), 5e-5)


# After one move from (1, 2), `size` has the sd 0.1 to first order, which `sum` adds to its own.
def test_the_extended_filter_follows_noise_into_other_fields():
    write(
        "tied.c",
        """
        #include <nestor/model.h>
        PARAMS(link);
        STATE(size, sum);
        OBSERVATION(reading);
        INITIAL { x->size = 1; x->sum = 2; }
        TRANSITION {
            sample(next->size, lognormal(log(x->size), 0.1));
            sample(next->sum, normal(x->sum + p->link * next->size, 0.4));
        }
        OBSERVE { sample(y->reading, normal(x->sum, 1e6)); }
        """,
    )
    write("tied.csv", "t,reading\n0,2\n1,2\n")
    write("tied.yaml", "{model: tied.c, data: tied.csv, parameters: {link: 0}}")
    for link in 0, 3:
        nestor(f"filter tied.yaml --force --set filter.method=ekf --set parameters.link={link}")
        sd = dataset("tied.filter.h5", "states/sd")
        assert_close(sd[1], [0.1, np.hypot(0.4, 0.1 * link)], 1e-6)
    refuses(
        "^tied.c:6: TRANSITION makes 'size' lognormal",
        "filter tied.yaml --force --set filter.method=kalman",
    )


def test_published_likelihoods_are_reached():
    use_shared_data()
    tits = summary("filter gompertz.yaml --set filter.method=kalman")
    assert_close(tits["log_likelihood"], -144.505307, 1e-6)
    flu = summary("filter flu.yaml --set filter.replicates=16")
    assert_log_likelihood(flu, -63.812, max_stderr=0.07, slack=0.02)


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_bad_number_names_its_line_time_and_particle(ranks):
    fails(
        r"^sir.c:\d+: invalid arguments in binomial\(49980, -.*\) at t = 19723, in particle 1,"
        " with .*reproduction = -1",
        "filter sir.yaml --set parameters.reproduction=-1",
        ranks=ranks,
    )


def test_a_bad_number_at_the_start_names_its_line():
    fails(
        r"^volatility.c:10: invalid arguments in normal\(-0.25, nan\)",
        "filter volatility.yaml --set parameters.rho=1.2",
    )


@pytest.mark.parametrize(
    ("message", "run"),
    [
        ("no field 'sigam'; did you mean 'sigma'", "volatility.yaml --set parameters.sigam=5"),
        ("needs a value for 'elimination'", "theophylline.yaml"),
        ("needs data", "pendulum.yaml"),
        ("lower filter.particles", "nile.yaml --set 'filter={particles: 2e9, replicates: 16}'"),
    ],
)
def test_a_filter_that_cannot_run_is_refused(message, run):
    refuses(message, f"filter {run}")


@pytest.mark.sanitized
def test_a_row_that_no_particle_explains_is_named():
    write("sir.csv", re.sub("(?m)^2024-02-05,.*", "2024-02-05,-3", Path("sir.csv").read_text()))
    result = summary("filter sir.yaml --set filter.particles=4000", status=3)
    assert result["log_likelihood"] is None
    assert result["lost"]["line"] == 6
    assert result["lost"]["reason"].startswith("sir.csv:6: no particle explains reports = -3")
    mean = dataset("sir.filter.h5", "states/mean", missing=True)
    assert (mean[:4] > 0).all()
    assert np.isnan(mean[4:]).all()


def test_the_weakest_row_is_named_with_its_series():
    write("rivers.csv", "river,year,flow\nblue,1,1100\nblue,2,1120\nwhite,1,1100\nwhite,2,1600\n")
    done = nestor(
        "filter nile.yaml --set filter.method=bootstrap"
        " --set 'data={file: rivers.csv, group: river}'"
    )
    assert re.search("least ESS .* at t = 2 of series white", done.stdout)


def test_a_filter_has_the_same_bits_on_any_ranks_and_after_a_stop():
    run = (
        "filter volatility.yaml --set filter.particles=6000 --set filter.replicates=2"
        " --set islands.size=128"
    )
    nestor(f"{run} --threads 1 -o one.h5")
    assert summary(f"{run} -o three.h5", ranks=3)["timing"]["particle_bytes"] > 0
    assert_same_result("one.h5", "three.h5")

    run += " -o stopped.h5"
    stop_early(run)
    refuses("different one: filter.particles was", f"{run} --set filter.particles=7000")
    edit("dax.csv", "-0.932655", "-0.932656")
    refuses("different one: a file of data", run)
    edit("dax.csv", "-0.932656", "-0.932655")
    nestor(run, ranks=2)
    assert_same_result("one.h5", "stopped.h5")
    assert not Path("stopped.h5.checkpoint").exists()


def test_an_example_comes_with_its_data():
    nestor("example volatility copy")
    assert Path("copy/dax.csv").read_bytes() == (ROOT / "examples/volatility/dax.csv").read_bytes()


def checked_methods(name):
    result = summary(f"check {name}.yaml")
    assert result["methods"]["fit"]["admitted"] is True
    assert result["vectorised"] is True
    return result["methods"]


def test_check_admits_every_method_for_a_linear_model():
    methods = checked_methods("nile")
    assert {name for name in methods if not methods[name]["admitted"]} == {"marginal"}


def test_check_admits_a_fit_of_a_curve():
    assert checked_methods("theophylline")["direct"]["admitted"] is True


def test_check_says_what_a_nonlinear_reading_rules_out():
    methods = checked_methods("terrain")
    admitted = [methods[name]["admitted"] for name in ("ekf", "auxiliary", "kalman", "adapted")]
    assert admitted == [True, True, False, False]
    assert re.search(
        r"(?m)^fit.method.*\n  yes +smc2, pmmh.*\n  no +ibis, tempered, nuts, direct: ",
        nestor("check terrain.yaml").stdout,
    )


def test_check_says_what_counts_and_draws_rule_out():
    methods = checked_methods("sir")
    assert re.match(
        r"sir.c:\d+: this distribution needs a state of whole numbers", methods["enkf"]["reason"]
    )
    assert re.match(r"sir.c:\d+: TRANSITION draws", methods["pgas"]["reason"])
    assert methods["coupled"]["admitted"] is True
    assert methods["smooth"]["admitted"] is True
