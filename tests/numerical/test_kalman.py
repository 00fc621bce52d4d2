"""The Kalman filter as the default for linear-Gaussian models, and its square-root forms."""

import h5py
import numpy as np
import pytest
from scipy import linalg, stats

from harness import (
    assert_close,
    assert_estimate,
    assert_same_result,
    dataset,
    edit,
    nestor,
    stop_early,
    summary,
    write,
)
from harness.posterior import estimates, nile_posterior
from harness.reference import kalman
from harness.state_space import assert_moments, glider, keep_rows, nile


def write_run(model, columns, settings=""):
    """m.c, with data at the times 0, 1, ... A NaN is a missing value."""
    write("m.c", model)
    values = np.column_stack(list(columns.values()))
    rows = [",".join([str(t), *map(repr, row.tolist())]) for t, row in enumerate(values)]
    write("m.csv", "\n".join([",".join(["time", *columns]), *rows, ""]).replace("nan", ""))
    write("m.yaml", f"model: m.c\ndata: m.csv\n{settings}\n")


def contents(path):
    names = []
    with h5py.File(path) as file:
        file.visit(names.append)
    return {name for name in names if not name.startswith("timing")}


@pytest.mark.parametrize(
    ("command", "exact", "general"),
    [("filter", "kalman", "bootstrap"), ("smooth", "rts", "backward")],
)
def test_the_default_is_exact_and_writes_all_that_particles_do(command, exact, general):
    result = summary(f"{command} nile.yaml --set {command}.forecast=5 -o default.h5")
    assert (result["method"], result["stderr"]) == (exact, 0)
    assert_close(result["log_likelihood"], nile().log_likelihood, 1e-9)
    asked = summary(f"{command} nile.yaml --set {command}.particles=2000 -o particles.h5")
    assert asked["method"] == general
    assert contents("particles.h5") - contents("default.h5") <= {"states/ess"}
    assert set(asked) - set(result) <= {"particles", "replicates", "least_ess", "least_ess_time"}


@pytest.mark.parametrize(
    "setting", ["filter.replicates=2", "filter.keep_sample=true", "islands.threshold=1"]
)
def test_any_setting_of_particles_asks_for_them(setting):
    keep_rows("nile.csv", 5)
    assert summary(f"filter nile.yaml --set {setting}")["method"] == "bootstrap"


def test_an_unfinished_run_with_particles_goes_on_with_them():
    stop_early("filter nile.yaml --set filter.method=bootstrap")
    done = nestor("filter nile.yaml")
    assert "resuming" in done.stderr
    assert "bootstrap" in done.stdout


def test_the_default_smoother_resumes_on_any_ranks():
    nestor("smooth nile.yaml -o whole.h5")
    for _ in range(6):
        stop_early("smooth nile.yaml -o parts.h5")
    nestor("smooth nile.yaml -o parts.h5", ranks=2)
    assert_same_result("whole.h5", "parts.h5")


def test_the_default_fit_has_the_posterior_and_the_same_bits_on_any_ranks():
    result = summary("fit nile.yaml --threads 1 -o one.h5")
    exact = nile_posterior()
    assert result["filter"] == "kalman"
    names = ["log_noise_variance", "log_drift_variance"]
    assert_close(estimates(result, names), exact.mean, 0.1 * exact.sd)
    assert_estimate(result["log_evidence"], result["stderr"], exact.log_evidence, max_stderr=0.05)
    nestor("fit nile.yaml --threads 1 -o three.h5", ranks=3)
    assert_same_result("one.h5", "three.h5")


# Two series, sub-steps, gaps, a counter, and noise that one field passes to another.
def test_paths_are_draws_from_the_smoother():
    nestor("smooth glider.yaml --set 'smooth={method: rts, replicates: 4000, forecast: 2}'")
    exact = glider(forecast=2)
    paths = dataset("glider.smooth.h5", "paths/states")
    assert_close(paths.mean(axis=0), exact.smooth_mean, 4.5 * exact.smooth_sd / np.sqrt(4000))
    assert_close(paths.std(axis=0), exact.smooth_sd, relative=4.5 / np.sqrt(8000))


def test_a_fits_paths_have_the_joint_distribution():
    keep_rows("nile.csv", 6)
    nestor("fit nile.yaml --set priors={} --set fit.paths=8000")
    years = np.arange(6)
    prior = 200**2 + 1469.1 * np.minimum.outer(years, years)
    covariance = np.linalg.inv(np.linalg.inv(prior) + np.eye(6) / 15099)
    paths = dataset("nile.fit.h5", "paths/states")[:, :, 0]
    assert_close(np.cov(paths.T), covariance, 4.5 * covariance.max() / np.sqrt(4000))
    noise = dataset("nile.fit.h5", "paths/outcomes")[:, :, 0] - paths
    assert_close(noise.var(), 15099, relative=0.03)


@pytest.mark.slow
def test_constant_fields_of_the_state_are_learnt_exactly():
    random = np.random.default_rng(3)
    days = np.arange(120)
    values = np.cumsum(random.normal(0, 0.1, 120)) + random.normal(size=7)[days % 7]
    values += random.normal(size=120)
    write_run(
        """
        #include <nestor/model.h>
        STATE(level, day[7]);
        OBSERVATION(v);
        INITIAL {
            sample(x->level, normal(0, 1));
            for (int i = 0; i < 7; i++) sample(x->day[i], normal(0, 1));
        }
        TRANSITION { sample(next->level, normal(x->level, 0.1 * sqrt(dt))); }
        OBSERVE { sample(y->v, normal(x->level + x->day[(int)t % 7], 1)); }
        """,
        {"v": values},
    )
    same_day = np.equal.outer(days % 7, days % 7)
    covariance = 1 + 0.01 * np.minimum.outer(days, days) + same_day + np.eye(120)
    exact = stats.multivariate_normal(cov=covariance).logpdf(values)
    assert_close(summary("filter m.yaml --seed 4")["log_likelihood"], exact, 1e-9)
    effects = np.equal.outer(np.arange(7), days % 7) @ np.linalg.solve(covariance, values)
    assert_close(dataset("m.filter.h5", "states/mean")[-1, 1:], effects, 1e-10)


def structural(period):
    """A level, a slope and a seasonal effect. Returns the model and its two matrices."""
    model = f"""
        #include <nestor/model.h>
        PARAMS(start_sd);
        STATE(level, slope, season[{period - 1}]);
        OBSERVATION(v);
        INITIAL {{
            sample(x->level, normal(0, p->start_sd));
            sample(x->slope, normal(0, p->start_sd));
            for (int i = 0; i < {period - 1}; i++) sample(x->season[i], normal(0, p->start_sd));
        }}
        TRANSITION {{
            double sum = 0;
            for (int i = 0; i < {period - 1}; i++) sum += x->season[i];
            for (int i = 1; i < {period - 1}; i++) next->season[i] = x->season[i - 1];
            sample(next->level, normal(x->level + x->slope, 0.01));
            sample(next->slope, normal(x->slope, 0.001));
            sample(next->season[0], normal(-sum, 0.005));
        }}
        OBSERVE {{ sample(y->v, normal(x->level + x->season[0], 0.02)); }}
        """
    seasons = np.eye(period - 1, k=-1)
    seasons[0] = -1
    move = linalg.block_diag([[1, 1], [0, 1]], seasons)
    return model, move, np.eye(period + 1)[[0, 2]].sum(axis=0)


def smooth_by_least_squares(values, move, operator, start_sd):
    """The unknowns are the first state and the noise, so a vague start adds next to nothing."""
    size, rows = len(move), len(values)
    maps = [np.eye(size, size + 3 * (rows - 1))]
    for row in range(rows - 1):
        maps.append(move @ maps[-1])
        maps[-1][:3, size + 3 * row : size + 3 * row + 3] += np.diag([0.01, 0.001, 0.005])
    maps = np.array(maps)
    prior = np.diag(np.r_[np.full(size, 1 / start_sd), np.ones(3 * (rows - 1))])
    design, target = (
        np.r_[operator @ maps / 0.02, prior],
        np.r_[values / 0.02, np.zeros(len(prior))],
    )
    orthogonal, triangle = np.linalg.qr(design)
    best = linalg.solve_triangular(triangle, orthogonal.T @ target)
    log_likelihood = stats.norm.logpdf(0, scale=0.02) * rows - size * np.log(start_sd)
    log_likelihood -= np.sum((design @ best - target) ** 2) / 2
    log_likelihood -= np.log(np.abs(np.diag(triangle))).sum()
    return log_likelihood, maps @ best, np.linalg.norm(maps @ np.linalg.inv(triangle), axis=2)


# The longer period is too wide for a filter in each vector lane.
@pytest.mark.slow
@pytest.mark.parametrize("period", [7, 24])
def test_a_vague_start_is_exact(period):
    random = np.random.default_rng(period)
    days = np.arange(60)
    values = 5 + 0.01 * days + random.normal(0, 0.3, period)[days % period]
    values += random.normal(0, 0.03, 60)
    model, move, operator = structural(period)
    write_run(model, {"v": values})
    for start_sd, method in (1, "auto"), (1e6, "auto"), (1e6, "rts"), (1e10, "auto"), (1e6, "ieks"):
        run = f"smooth m.yaml --force --set smooth.method={method}"
        result = summary(f"{run} --set parameters.start_sd={start_sd}")
        log_likelihood, mean, sd = smooth_by_least_squares(values, move, operator, start_sd)
        assert_close(result["log_likelihood"], log_likelihood, 1e-6)
        assert_moments("m.smooth.h5", mean, sd, 1e-6)


# The total is seen without noise, twice over, and the state's covariance is singular throughout.
@pytest.mark.slow
def test_observations_without_noise_are_exact():
    random = np.random.default_rng(5)
    total, first = np.cumsum(random.normal(size=(2, 30)), axis=1)
    first[::3] = np.nan
    write_run(
        """
        #include <nestor/model.h>
        STATE(a, b, copy);
        OBSERVATION(total, twice, first);
        INITIAL { sample(x->a, normal(0, 3)); sample(x->b, normal(1, 2)); x->copy = 0.3 * x->a; }
        TRANSITION {
            sample(next->a, normal(0.9 * x->a + 0.1 * x->b, 1));
            sample(next->b, normal(x->b - x->copy, 0.5));
            next->copy = 0.3 * next->a;
        }
        OBSERVE {
            y->total = x->a + x->b;
            y->twice = 2 * x->b + x->copy / 0.15;
            sample(y->first, normal(x->a, 2));
        }
        """,
        {"total": total, "twice": 2 * total, "first": first},
    )
    exact = kalman(
        np.c_[total, first],
        ([0, 1], np.diag([9, 4])),
        ([[0.9, 0.1], [-0.3, 1]], 0, np.diag([1, 0.25])),
        ([[1, 1], [1, 0]], np.diag([0, 4])),
    )
    assert_close(summary("smooth m.yaml")["log_likelihood"], exact.log_likelihood, 1e-8)
    assert_close(dataset("m.smooth.h5", "states/mean")[:, :2], exact.smooth_mean, 1e-8)
    assert_close(dataset("m.smooth.h5", "states/sd")[:, :2], exact.smooth_sd, 1e-8)
    edit("m.csv", repr(2 * total[4].item()), "0.5")
    assert "twice = 0.5" in summary("filter m.yaml")["lost"]["reason"]


# Half of this prior makes an sd negative, so nearly every vector has lanes that fail.
@pytest.mark.slow
def test_filters_that_fail_do_not_disturb_those_beside_them():
    edit("nile.c", "sqrt(exp(p->log_noise_variance))", "p->log_noise_variance")
    keep_rows("nile.csv", 20)
    result = summary(
        "fit nile.yaml --set 'parameters={log_drift_variance: 7}'"
        " --set \"priors={log_noise_variance: 'normal(0, 200)'}\""
    )
    assert "invalid arguments in normal" in result["invalid"]["first"]
    sds = np.arange(40.0, 400, 4)
    density = stats.norm.pdf(sds, 0, 200) * [
        np.exp(nile(2 * np.log(sd), 7).log_likelihood) for sd in sds
    ]
    assert_estimate(
        result["log_evidence"], result["stderr"], np.log(4 * density.sum()), max_stderr=0.05
    )


# Each of these changes a Jacobian from step to step, so it must not be kept from the first.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("slope", "noise", "gain"), [("cos(t)", 1, 1), (0.5, "1 + t", 1), (0.5, 1, "t > 3 ? 2 : 1")]
)
def test_coefficients_may_change_with_time(slope, noise, gain):
    values = np.random.default_rng(4).normal(size=8)
    write_run(
        f"""
        #include <nestor/model.h>
        STATE(a);
        OBSERVATION(v);
        TRANSITION {{ sample(next->a, normal(({slope}) * x->a, {noise})); }}
        OBSERVE {{ sample(y->v, normal(({gain}) * x->a, 1)); }}
        """,
        {"v": values},
    )
    t = np.arange(8)
    loadings = np.zeros((8, 8))
    for row in t[1:]:
        loadings[row] = (0.5 if slope == 0.5 else np.cos(row - 1)) * loadings[row - 1]
        loadings[row, row] = 1 if noise == 1 else row
    loadings *= np.where((t > 3) & (gain != 1), 2, 1)[:, None]
    exact = stats.multivariate_normal(cov=loadings @ loadings.T + np.eye(8)).logpdf(values)
    assert_close(summary("filter m.yaml")["log_likelihood"], exact, 1e-10)
