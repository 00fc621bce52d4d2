"""Censored and truncated distributions in models and priors, against quadrature."""

import numpy as np
import pytest
from scipy import optimize, stats

from harness import assert_close, assert_estimate, dataset, fails, refuses, summary, write
from harness.stand_in import ONE_GPU
from harness.state_space import assert_log_likelihood

LIMIT = 0.4


def write_assay(
    distribution=f"censored(lognormal(p->level - p->decay * t, 0.3), {LIMIT}, INFINITY)",
):
    """A decaying concentration. Those under the limit of detection are recorded as 0."""
    write(
        "assay.c",
        f"""
        #include <nestor/model.h>
        PARAMS(level, decay);
        OBSERVATION(reading);
        OBSERVE {{
            sample(y->reading, {distribution});
        }}
        """,
    )
    times = np.arange(1.0, 21)
    readings = np.exp(np.random.default_rng(2).normal(2 - 0.22 * times, 0.3)).round(3)
    readings[readings <= LIMIT] = 0
    write("assay.csv", "t,reading\n" + "".join(map("{},{}\n".format, times, readings)))
    write(
        "assay.yaml",
        """
        model: assay.c
        data: assay.csv
        priors: {level: 'normal(2, 1)', decay: 'truncated(normal(0, 0.3), 0, inf)'}
        """,
    )

    def log_likelihood(level, decay):
        seen = stats.lognorm(
            0.3, scale=np.exp(np.expand_dims(level, -1) - np.multiply.outer(decay, times))
        )
        return np.where(readings > 0, seen.logpdf(readings), seen.logcdf(LIMIT)).sum(-1)

    assert 4 < np.sum(readings == 0) < 10
    return log_likelihood


def test_readings_under_a_limit_of_detection_give_the_right_maximum():
    log_likelihood = write_assay()
    best = optimize.minimize(
        lambda x: -log_likelihood(*x), [2, 0.2], method="Nelder-Mead", tol=1e-10
    )
    result = summary("fit assay.yaml --set fit.method=direct")
    assert_close(
        [result["parameters"][name]["estimate"] for name in ("level", "decay")], best.x, 1e-4
    )
    assert_close(result["log_likelihood"], -best.fun, 1e-6)
    assert summary("check assay.yaml")["vectorised"]


@pytest.mark.parametrize("method", ["smc2", "nuts"])
def test_a_censored_likelihood_and_a_truncated_prior_give_the_right_evidence(method):
    log_likelihood = write_assay()
    level, decay = np.meshgrid(np.linspace(0.5, 3.5, 151), np.linspace(0.1, 0.4, 151))
    prior = stats.norm.pdf(level, 2) * 2 * stats.norm.pdf(decay, 0, 0.3)
    joint = np.exp(log_likelihood(level, decay)) * prior
    result = summary(f"fit assay.yaml --set fit.method={method}")
    evidence = np.log(joint.sum() * 0.02 * 0.002)
    assert_estimate(result["log_evidence"], result["stderr"], evidence, max_stderr=0.02)


def write_mean(prior, readings):
    write(
        "mean.c",
        """
        #include <nestor/model.h>
        PARAMS(mean);
        OBSERVATION(reading);
        OBSERVE { sample(y->reading, normal(p->mean, 2)); }
        """,
    )
    write("mean.csv", "reading\n" + "".join(f"{value}\n" for value in readings))
    write("mean.yaml", f"model: mean.c\ndata: mean.csv\npriors:\n  mean: {prior}\n")


@pytest.mark.parametrize(
    ("prior", "nodes", "weight"),
    [
        ("truncated(student_t(3, 0, 2), 3.5, inf)", (3.5, 20), stats.t(3, 0, 2)),
        ("truncated(normal(5, 3), -.inf, 2 * 1)", (-20, 2), stats.norm(5, 3)),
        ("truncated(gamma(2, 1), 1, 3.2)", (1, 3.2), stats.gamma(2)),
        ("truncated(normal(-30, 3), 0, INFINITY)", (0, 6), stats.norm(-30, 3)),
        ("truncated(poisson(2), 3, inf)", (3, 40), stats.poisson(2)),
    ],
    ids=["above", "below", "between", "far-out", "count"],
)
def test_a_truncated_prior_gives_its_posterior_and_is_carried_to_the_next_fit(prior, nodes, weight):
    bounded = not prior.lower().endswith(("inf)", "infinity)"))
    if hasattr(weight, "pmf"):
        grid = np.arange(*nodes)
        mass = weight.pmf(grid) / weight.sf(nodes[0] - 1)
    else:
        edges = np.linspace(*nodes, 20001)
        grid, mass = (edges[1:] + edges[:-1]) / 2, -np.diff(weight.sf(edges))
        mass /= np.sum(mass) if bounded else weight.sf(nodes[0])

    def check(result, joint):
        mean = np.average(grid, weights=joint)
        sd = np.sqrt(np.average((grid - mean) ** 2, weights=joint))
        found = result["parameters"]["mean"]
        assert found["ess"] > 1000
        assert_close(found["estimate"], mean, 4 * sd * np.sqrt(2 / found["ess"]))

    write_mean(prior, [2.4, 4.1])
    first = summary("fit mean.yaml -o first.h5")
    joint = mass * stats.norm.pdf(2.4, grid, 2) * stats.norm.pdf(4.1, grid, 2)
    check(first, joint)
    assert_estimate(first["log_evidence"], first["stderr"], np.log(joint.sum()), max_stderr=0.02)
    write_mean(prior, [3.3])
    second = summary("fit mean.yaml --set priors_from=first.h5 --set priors={}")
    check(second, joint * stats.norm.pdf(3.3, grid, 2))
    draws = dataset("mean.fit.h5", "posterior/mean")
    assert nodes[0] <= draws.min() <= draws.max() <= nodes[1]


def write_gauge():
    """A level that stays positive, read by a gauge that saturates. Returns the log likelihood."""
    write(
        "gauge.c",
        """
        #include <nestor/model.h>
        STATE(level);
        OBSERVATION(reading);
        INITIAL { sample(x->level, truncated(normal(1, 1), 0, INFINITY)); }
        TRANSITION { sample(next->level, truncated(normal(x->level - 0.8, 1), 0, INFINITY)); }
        OBSERVE { sample(y->reading, censored(normal(x->level, 0.5), 0.3, 1.5)); }
        """,
    )
    readings = [1.2, 1.5, 0.3, 0.1, 0.9, 1.5, 2.0, 0.6, 0.3, 1.1]
    write("gauge.csv", "t,reading\n" + "".join(map("{},{}\n".format, range(10), readings)))
    write("gauge.yaml", "{model: gauge.c, data: gauge.csv}")
    grid = np.arange(0.005, 8, 0.01)
    move = stats.norm.pdf(grid, grid[:, None] - 0.8) / stats.norm.cdf(grid[:, None] - 0.8) * 0.01
    weight, seen = stats.norm.pdf(grid, 1) / stats.norm.cdf(1) * 0.01, stats.norm(grid, 0.5)
    for row, value in enumerate(readings):
        chance = (
            seen.cdf(0.3) if value <= 0.3 else seen.sf(1.5) if value >= 1.5 else seen.pdf(value)
        )
        weight = (weight @ move if row > 0 else weight) * chance
    return np.log(weight.sum())


@pytest.mark.parametrize("method", ["bootstrap", pytest.param("nested", marks=pytest.mark.slow)])
def test_a_filter_follows_a_truncated_state_through_censored_readings(method):
    exact = write_gauge()
    result = summary(
        f"filter gauge.yaml --set 'filter={{method: {method}, particles: 4096, replicates: 16}}'"
    )
    assert_log_likelihood(result, exact, max_stderr=0.02)
    assert summary("check gauge.yaml")["vectorised"]
    refuses("truncated|normal", "filter gauge.yaml --set filter.method=ekf --force")


@pytest.mark.slow
def test_a_gpu_draws_and_scores_them_as_the_cpu_does():
    write_gauge()
    run = "filter gauge.yaml --force --set 'filter={particles: 64, replicates: 1}'"
    gpu = summary(f"{run} --device gpu", env=ONE_GPU | {"CUDA_VISIBLE_DEVICES": 0})
    assert gpu["device"] == "gpu"
    assert_close(gpu["log_likelihood"], summary(f"{run} --device cpu")["log_likelihood"], 1e-5)


def test_an_ensemble_filter_takes_no_reading_beyond_a_limit_at_face_value():
    write_gauge()
    run = "filter gauge.yaml --set filter.method=enkf"
    refuses("^gauge.c:6: the data have 'reading' beyond its censoring limit at t = 3", run)


def write_scale(limits="-0.5, 1"):
    write(
        "scale.c",
        f"""
        #include <nestor/model.h>
        PARAMS(weight);
        ACTION(gain);
        OBSERVATION(reading);
        OBSERVE {{ sample(y->reading, censored(normal(u->gain * p->weight, 0.5), {limits})); }}
        """,
    )
    write(
        "scale.yaml",
        """
        model: scale.c
        priors: {weight: 'truncated(normal(0, 1), -1, inf)'}
        actions: {gain: [0.9999, 1]}
        time: {horizon: 1}
        train: {iterations: 2}
        """,
    )


def test_a_censored_outcome_has_the_information_of_quadrature():
    write_scale()
    weight, inside = np.arange(-0.995, 7, 0.01), np.arange(-0.495, 1, 0.01)
    prior, seen = stats.norm.pdf(weight), stats.norm(weight[:, None], 0.5)
    prior /= prior.sum()
    chance = np.hstack([seen.cdf(-0.5), seen.pdf(inside) * 0.01, seen.sf(1)])
    exact = prior @ (chance * np.log(chance / (prior @ chance))).sum(1)
    policy = summary("train scale.yaml")["policy"]
    assert_estimate(policy["mean"], policy["stderr"], exact, max_stderr=0.015)


def test_limits_that_follow_an_unknown_have_no_density():
    message = "the limits at which 'reading' is censored depend on an unknown"
    write_scale("-0.5, 3 + p->weight")
    refuses(f"^scale.c:5: {message}", "train scale.yaml")
    write_assay("censored(normal(p->level, 1), p->decay, INFINITY)")
    refuses(f"^assay.c:5: {message}", "fit assay.yaml")


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        ("censored(normal(p->level, 1), 5, 0.4)", "the limits are in the wrong order"),
        ("truncated(normal(p->level, 1), INFINITY, 0)", "the limits are in the wrong order"),
        ("censored(normal(p->level, 1), 5)", "censored and truncated take a distribution and two"),
        ("truncated_normal(p->level, 1, 0, 5)", "censored and truncated take a distribution"),
        ("censored(normal(p->level), 0, 5)", "the distribution inside has the wrong number"),
        ("censored(normal(p->level, 1), 0, inf)", "in a model, infinity is written INFINITY"),
        ("censored(normal(p->level, dt), 0, 5)", "there is no dt here"),
        ("truncated(von_mises(p->level, 1), 0, 1)", "this cannot be censored or truncated"),
        ("censored(truncated(normal(0, 1), 0, 9), 1, 2)", "this cannot be censored or truncated"),
    ],
)
def test_mistakes_in_a_model_are_refused_with_their_line(distribution, message):
    write_assay(distribution)
    refuses(f"^assay.c:5: {message}", "fit assay.yaml")


def test_limits_that_leave_no_mass_are_named():
    write_assay("truncated(exponential(p->level), -2, -p->decay)")
    fails(
        r"^assay.c:5: invalid arguments in truncated\(exponential\(2\), -2, -1\).* between them",
        "filter assay.yaml --set 'parameters={level: 2, decay: 1}'",
    )


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("truncated(normal(0, 1), 2, 1)", "needs low < high"),
        ("truncated(gamma(2, 1), -2, -1)", "some probability between them"),
        ("truncated(poisson(2), 1.2, 1.8)", "some probability between them"),
        ("truncated(normal(0, -1), 0, 1)", "sd >= 0"),
        ("truncated(normal(0, 1), 0)", "needs a distribution and two limits"),
        ("truncated_normal(0, 1, 0, 4)", "write it as in truncated"),
        ("truncated(bernoulli(0.5), 0, 1)", "cannot be truncated"),
        ("truncated(truncated(normal(0, 1), 0, 2), 0, 1)", "cannot be truncated"),
        ("truncated(normal(0, 1), -1e20, 1e20)", "write inf or -inf"),
        ("truncated(gamma(0.001, 0.001), 0, 100)", "too close to one"),
        ("censored(normal(0, 1), 0, 1)", "a prior cannot be censored"),
    ],
)
def test_mistakes_in_a_prior_are_refused_with_their_line(prior, message):
    write_mean(prior, [1])
    refuses(f"^mean.yaml:4: .*{message}", "fit mean.yaml")
