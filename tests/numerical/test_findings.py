"""What the engine takes to be so of a model must hold for every state, time and parameter value."""

import numpy as np
import pytest
from scipy import stats

from harness import WRITTEN, assert_close, assert_estimate, dataset, edit, refuses, summary, write
from harness.reference import grid_filter, kalman
from harness.state_space import assert_log_likelihood, assert_moments

NOT_LINEAR = "^m.c:6: TRANSITION is not linear"


def write_walk(transition, values, settings="", *, initial="normal(0, 1)", top="", fields="level"):
    """A hidden level, whose TRANSITION is on line 6."""
    write(
        "m.c",
        f"#include <nestor/model.h>\n{top}\nPARAMS(a, b);\nSTATE({fields}); OBSERVATION(v);\n"
        f"INITIAL {{ sample(x->level, {initial}); }}\n"
        f"TRANSITION {{ {transition} }}\n"
        "OBSERVE { sample(y->v, normal(x->level, 0.5)); }\n",
    )
    write("m.csv", "time,v\n" + "".join(f"{t},{v}\n" for t, v in enumerate(values)))
    write("m.yaml", f"model: m.c\ndata: m.csv\n{settings}\n")


def step_to(mean, sd="0.3"):
    return f"sample(next->level, normal({mean}, {sd}));"


def noisy(levels, seed=1):
    return np.round(levels + np.random.default_rng(seed).normal(0, 0.5, len(levels)), 3)


def harvest_log_likelihood(values, cut, trigger):
    """At t = 10 the level is cut if it is above the trigger, which lies midway between nodes."""
    nodes = trigger + np.arange(-8, 8, 0.02) + 0.01
    weights, total = 0.02 * stats.norm.pdf(nodes), 0.0
    for time, value in enumerate(values):
        weights = weights * stats.norm.pdf(value, nodes, 0.5)
        total += np.log(weights.sum())
        means = nodes - (time == 10) * (nodes > trigger) * cut
        weights = weights / weights.sum() @ (0.02 * stats.norm.pdf(nodes, means[:, None], 0.3))
    return total


HARVEST = step_to("x->level - (t == 10 && x->level > p->b ? p->a : 0)")


@pytest.mark.slow
def test_a_threshold_at_one_time_is_not_taken_for_linear():
    values = noisy(np.where(np.arange(20) <= 10, 0.2, -3))
    write_walk(HARVEST, values, "parameters: {a: 3, b: 0}\npriors: {a: 'normal(3, 2)'}")
    result = summary("score m.yaml")
    ends = [harvest_log_likelihood(values, 3 + step, 0) for step in (-1e-3, 1e-3)]
    assert_estimate(result["score"], result["score_stderr"], np.diff(ends) / 2e-3, max_stderr=0.05)
    cuts = np.arange(0.5, 6, 0.25)
    density = stats.norm.pdf(cuts, 3, 2) * np.exp(
        [harvest_log_likelihood(values, c, 0) for c in cuts]
    )
    result = summary("fit m.yaml")
    evidence = np.log(0.25 * density.sum())
    assert_estimate(result["log_evidence"], result["stderr"], evidence, max_stderr=0.06)
    for method in "ibis", "direct":
        refuses("needs a likelihood with no noise", f"fit m.yaml --force --set fit.method={method}")
    refuses(f"{NOT_LINEAR}.*t = 10", "fit m.yaml --force --set fit.filter=kalman")


# The filter's sd is 0.33, so the second trigger is 3 sds out, and no particle meets the third.
def test_a_threshold_counts_however_far_out_it_lies():
    values = np.where(np.arange(14) <= 10, 0, -3)
    write_walk(HARVEST, values, "parameters: {a: 3}")
    for trigger in 0, 1, 50:
        refuses(
            NOT_LINEAR, f"filter m.yaml --set filter.method=kalman --set parameters.b={trigger}"
        )
    result = summary("filter m.yaml --set parameters.b=1")
    assert_log_likelihood(result, harvest_log_likelihood(values, 3, 1), max_stderr=0.2)

    result = summary("filter m.yaml --force --set 'parameters={a: 0, b: 1}'")
    assert result["method"] == "kalman"
    assert_close(result["log_likelihood"], harvest_log_likelihood(values, 0, 1), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "transition",
    [
        step_to("x->level + (fabs(x->level - 0.4) < 1e-4 ? 5 : 0)"),
        step_to("x->level + exp(-1e8 * pow(x->level - 2, 2))"),
        step_to("fmin(x->level, 40)"),
        step_to("isnan(sqrt(40 - x->level)) ? 40 : x->level"),
        step_to("x->level + (int)(x->level / 100)"),
        step_to("x->level", "x->level > 30 ? 1 : 0.3"),
        step_to("p->a > 9.999 && t > 3 ? x->level * x->level : x->level"),
        # Nothing can be proved of this one, so it is tested as it runs.
        step_to("(int)p->a * 0.01 + (x->level > 12 ? 0 : x->level)"),
    ],
)
def test_kalman_is_refused_for_a_curve_that_trials_would_miss(transition):
    write_walk(transition, noisy(np.zeros(6)), "parameters: {b: 0}\npriors: {a: 'uniform(0, 10)'}")
    refuses(NOT_LINEAR, "fit m.yaml --set fit.filter=kalman")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transition", "top"),
    [
        (step_to("0.8 * pow(x->level, p->a) + p->b * x->level * tanh(x->level)"), ""),
        (step_to("log(pow(exp(x->level), 0.8))"), ""),
        (
            step_to("slope[(int)t % 2] * x->level"),
            "static const double slope[] = {0.8, sqrt(0.64)};",
        ),
        (f"next->clock += 1; {step_to('x->level * (0.8 + sin(x->clock - t))')}", ""),
    ],
)
def test_a_model_that_only_looks_curved_is_proved_linear(transition, top):
    values = noisy(np.zeros(8))
    write_walk(transition, values, "parameters: {a: 1, b: 0}", top=top, fields="level, clock")
    result = summary("filter m.yaml")
    assert result["method"] == "kalman"
    exact = kalman(values, (0, 1), (0.8, 0, 0.09), (1, 0.25))
    assert_close(result["log_likelihood"], exact.log_likelihood, 1e-8)


def late_drift(rows=120, onset=90):
    return noisy(
        np.cumsum(np.random.default_rng(2).normal(0, 0.5, rows) * (np.arange(rows) > onset))
    )


def log_likelihood_of_onset(values, onset, drift):
    moves = np.maximum(np.arange(len(values)) - np.floor(onset) - 1, 0)
    covariance = drift**2 * np.minimum.outer(moves, moves) + 0.25 * np.eye(len(values))
    return stats.multivariate_normal(cov=covariance).logpdf(values)


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "max_stderr"), [("auto", 0.05), ("bootstrap", 0.15)])
def test_noise_that_begins_at_an_unknown_time_is_filtered(engine, max_stderr):
    values = late_drift()
    settings = "parameters: {b: 0.5}\npriors: {a: 'uniform(70, 200)'}"
    write_walk(step_to("x->level", "t > p->a ? p->b : 0"), values, settings, initial="normal(0, 0)")
    likelihoods = np.exp([log_likelihood_of_onset(values, onset, 0.5) for onset in range(70, 200)])
    result = summary(f"fit m.yaml --seed 4 --set fit.filter={engine}")
    assert result["filter"] == engine.replace("auto", "kalman")
    evidence = np.log(likelihoods.mean())
    assert_estimate(result["log_evidence"], result["stderr"], evidence, max_stderr=max_stderr)
    refuses("decides whether 'level' gets its noise", "fit m.yaml --force --set fit.method=pgas")


# The level grows steadily, and passes 4 only for rates that the prior all but rules out.
@pytest.mark.slow
def test_noise_in_a_region_that_only_the_posterior_reaches_is_filtered():
    values = noisy(np.r_[np.arange(6.0), 8, 5, 9])
    transition = (
        "if (x->level > 4) sample(next->level, laplace(x->level, 2)); else next->level += p->a;"
    )
    settings = "parameters: {b: 0}\npriors: {a: 'normal(0, 0.12)'}"
    write_walk(transition, values, settings, initial="normal(0, 0)")
    result = summary("fit m.yaml --set 'fit={particles: 200, paths: 0}'", status=WRITTEN)
    assert result["filter"] == "bootstrap"
    refuses("needs a likelihood with no noise", "fit m.yaml --force --set fit.method=direct")


@pytest.mark.slow
def test_noise_that_a_known_parameter_switches_off_leaves_the_likelihood_exact():
    values = noisy(np.exp(0.2 * np.arange(8)))
    transition = step_to("x->level > 0 ? x->level * exp(p->a) : 0", "p->b * sqrt(x->level)")
    settings = "parameters: {b: 0}\npriors: {a: 'normal(0, 1)'}"
    write_walk(transition, values, settings, initial="normal(1, p->b)")
    result = summary("fit m.yaml --set fit.method=direct")
    assert result["filter"] == "exact"
    rate = result["parameters"]["a"]["estimate"]
    exact = stats.norm.logpdf(values, np.exp(rate * np.arange(8)), 0.5).sum()
    assert_close(result["log_likelihood"], exact, 1e-8)


# The prior's paths stay far above the floor, and the data lie on it.
@pytest.mark.slow
def test_a_floor_that_only_the_posterior_meets_leaves_no_density():
    transition = f"{step_to('x->level')} if (next->level < -4) next->level = -4;"
    values = noisy(np.maximum(-0.45 * np.arange(12), -4))
    write_walk(transition, values, "parameters: {a: 0, b: 0}", initial="normal(0, 0.1)")
    refuses("^m.c:6: .*'level' is changed after it", "smooth m.yaml --set smooth.method=backward")
    assert (
        summary("smooth m.yaml --set smooth.particles=64", status=WRITTEN)["method"] == "fixed_lag"
    )


@pytest.mark.slow
def test_a_switch_between_regimes_has_a_density():
    transition = (
        f"sample(next->regime, bernoulli(0.5)); if (x->regime == 0) {step_to('x->level')}"
        f" if (x->regime == 1) {step_to('x->level')}"
    )
    values = noisy(np.zeros(8))
    write_walk(transition, values, "parameters: {a: 0, b: 0}", fields="level, regime")
    assert summary("smooth m.yaml")["method"] == "backward"
    exact = grid_filter(
        values,
        np.linspace(-5, 5, 201),
        stats.norm.pdf,
        lambda now, following: stats.norm.pdf(following, now, 0.3),
        lambda now, value: stats.norm.pdf(value, now, 0.5),
    )
    assert_close(dataset("m.smooth.h5", "states/mean")[:, :1], exact.smooth_mean, 0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "copy", ["t > 100 ? p->a * x->level : x->copy", "x->level > 40 + p->a ? 1 : 0"]
)
def test_a_path_that_fixes_a_parameter_late_or_far_out_is_refused(copy):
    settings = "parameters: {b: 0}\npriors: {a: 'uniform(0, 1)'}"
    transition = f"next->copy = {copy}; {step_to('x->level')}"
    write_walk(transition, noisy(np.zeros(110)), settings, fields="level, copy")
    refuses("'copy' has no noise but depends on an unknown", "fit m.yaml --set fit.method=pgas")


@pytest.mark.slow
def test_the_marginal_filter_is_refused_for_a_threshold_in_its_linear_fields():
    transition = f"{step_to('x->level + fmin(x->speed, 200)')} sample(next->speed, normal(0, 1));"
    write_walk(transition, noisy(np.zeros(6)), "parameters: {a: 0, b: 0}", fields="level, speed")
    refuses(
        "^m.c:6: TRANSITION is not linear in the fields", "filter m.yaml --set filter.linear=speed"
    )


def write_regression(top, observe, values, settings):
    write("m.c", f"#include <nestor/gp.h>\n{top}\nOBSERVATION(v);\nOBSERVE {{ {observe} }}\n")
    write("m.csv", "time,v\n" + "".join(f"{t},{v}\n" for t, v in enumerate(values)))
    write("m.yaml", f"model: m.c\ndata: m.csv\n{settings}\n")


# The prior all but rules out the ceiling, and the data press the posterior against it.
@pytest.mark.slow
def test_an_unknown_with_a_ceiling_is_not_drawn_as_if_it_were_linear():
    times = np.arange(-5, 6)
    values = noisy(7 + 0.3 * times)
    observe = "sample(y->v, normal(fmin(p->a, 6) + p->b * (t - 5), 0.5));"
    write_regression(
        "PARAMS(a, b);", observe, values, "priors: {a: 'normal(0, 1)', b: 'normal(0, 1)'}"
    )
    result = summary("fit m.yaml --set 'fit={method: conjugate, paths: 0}'")["parameters"]["a"]
    nodes = np.linspace(5, 8, 601)
    density = stats.norm.pdf(nodes) * stats.norm.pdf(
        values.mean(), np.minimum(nodes, 6), 0.5 / 11**0.5
    )
    stderr = result["sd"] / np.sqrt(result["ess"])
    assert_estimate(result["estimate"], stderr, np.average(nodes, weights=density), max_stderr=0.02)


@pytest.mark.slow
def test_a_function_that_enters_nonlinearly_gets_a_general_method():
    observe = "sample(y->v, poisson(exp(f(p, t))));"
    settings = "priors: {f: 'normal(0, 1)'}"
    write_regression("PARAMS(f[3]); GP(f, 0.5, 0, 5);", observe, [0, 1, 3, 2, 4, 5], settings)
    assert summary("fit m.yaml --set fit.paths=0")["filter"] == "exact"


# The slow level remembers far more than the 20 rows from which the lag starts.
@pytest.mark.slow
@pytest.mark.parametrize(("sd", "has_grown"), [(0.3, False), (0.004, True)])
def test_the_default_lag_is_as_long_as_the_state_remembers(sd, has_grown):
    values = noisy(np.zeros(200))
    transition = "next->level += draw(normal(0, p->a));"
    write_walk(transition, values, f"parameters: {{a: {sd}, b: 0}}", initial="normal(0, 0.2)")
    assert (summary("smooth m.yaml")["lag"] > 20) == has_grown
    exact = kalman(values, (0, 0.04), (1, 0, sd**2), (1, 0.25))
    assert_moments("m.smooth.h5", exact.smooth_mean, exact.smooth_sd, 0.12)


# A guide that took the gauge for linear would never propose the levels at which it wraps round.
@pytest.mark.slow
@pytest.mark.parametrize("method", ["guided", "adapted"])
def test_a_guide_is_defended_against_a_threshold_that_trials_miss(method):
    write_walk(step_to("0", "1"), [-6], "parameters: {a: 0, b: 0}")
    edit("m.c", "normal(x->level, 0.5)", "normal(x->level > 3.7 ? -6 : x->level, 0.5)")
    result = summary(
        f"filter m.yaml --set 'filter={{method: {method}, particles: 2e6}}'", status=WRITTEN
    )
    wrapped = stats.norm.sf(3.7) * stats.norm.pdf(0, scale=0.5)
    exact = np.log(wrapped + stats.norm.pdf(-6, scale=np.sqrt(1.25)))
    assert_close(result["log_likelihood"], exact, 0.7)
