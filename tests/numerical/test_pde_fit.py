"""`fit` of a PDE, against closed forms, quadrature and SciPy."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy import cos, exp, linspace, pi, sin
from scipy import integrate, optimize, stats

from harness import (
    assert_close,
    assert_estimate,
    assert_same_result,
    dataset,
    nestor,
    refuses,
    stop_early,
    summary,
    table,
    write,
)
from harness.posterior import estimates
from harness.solutions import equation

slow = pytest.mark.slow
normal = stats.norm.logpdf


def lognormal(value, mean, sd):
    return stats.lognorm.logpdf(value, sd, scale=exp(mean))


def write_table(path, **columns):
    rows = zip(*columns.values(), strict=True)
    write(path, "\n".join([",".join(columns), *(",".join(map(str, row)) for row in rows)]) + "\n")


def problem(source, time, noise, priors, grid="", **columns):
    """Writes run.yaml, with its model and its data."""
    equation("run", time, source)
    write_table("data.csv", **columns)
    entries = "".join(f"  {name}: {prior}\n" for name, prior in priors.items())
    data = f"data: {{file: data.csv, noise: {noise}}}"
    write("run.yaml", f"{Path('run.yaml').read_text()}{grid}\n{data}\npriors:\n{entries}")


def fit(options="", **how):
    return summary(f"fit run.yaml --force --threads 1 {options}", **how)


def assert_posterior(result, log_density, *, sd_tolerance=0.1, **axes):
    """Compares with quadrature on those axes, to four standard errors of 1,000 effective draws."""
    assert result["converged"] is True
    assert result["ess"] >= 1000
    grids = np.meshgrid(*axes.values(), indexing="ij", sparse=True)
    log_weight = log_density(*grids)
    weight = exp(log_weight - log_weight.max())
    for grid in grids:
        weight = weight * np.gradient(grid.ravel()).reshape(grid.shape)
    evidence = log_weight.max() + np.log(weight.sum())
    assert_estimate(result["log_evidence"], result["stderr"], evidence, max_stderr=0.03)
    for index, (name, values) in enumerate(axes.items()):
        marginal = np.moveaxis(weight, index, 0).reshape(len(values), -1).sum(axis=1) / weight.sum()
        mean = marginal @ values
        sd = np.sqrt(marginal @ (values - mean) ** 2)
        found = result["parameters"][name]
        assert_close(found["estimate"], mean, 0.13 * sd)
        assert_close(found["sd"], sd, relative=sd_tolerance)
        below = np.interp([found["low"], found["high"]], values, marginal.cumsum() - marginal / 2)
        assert_close(below, [0.025, 0.975], 0.02)


HEAT = """PARAMS(D, noise); FIELDS(u); INITIAL { f->u = sin(M_PI * x); }
    RATE { rate->u = p->D * laplacian->u; }"""
HEAT_T, HEAT_X = np.repeat([0.2, 0.5, 1], 3), np.tile([0.25, 0.5, 0.7], 3)
HEAT_U = np.array([0.5977, 0.8619, 0.6806, 0.3665, 0.6558, 0.5162, 0.2367, 0.4018, 0.3198])


def heat(diffusion, t=HEAT_T, x=HEAT_X):
    return exp(-np.multiply.outer(diffusion, pi**2 * t)) * sin(pi * x)


def write_heat(prior):
    grid = "grid: {x: {range: [0, 1], cells: 20, boundary: dirichlet}}\nparameters: {noise: 0.05}"
    priors = {"D": prior}
    problem(HEAT, "{end: 1, step: 0.05}", "noise", priors, grid, t=HEAT_T, x=HEAT_X, u=HEAT_U)


def test_a_tight_prior_holds_the_posterior_and_not_the_maximum():
    write_heat("lognormal(-1.6, 0.01)")
    result = fit()
    assert result["method"] == "importance"
    assert_close(result["parameters"]["D"]["estimate"], 0.198, 6e-4)
    assert_close(result["parameters"]["D"]["sd"], 0.00197, relative=0.1)
    draws = dataset("run.fit.h5", "posterior/D")
    assert_close(draws.mean(), result["parameters"]["D"]["estimate"], 1e-9)
    nestor("plot run.fit.h5 -o fit.svg")
    assert "posterior of D" in Path("fit.svg").read_text()

    exact, covariance = optimize.curve_fit(
        lambda _, d: heat(d), None, HEAT_U, [0.1], np.full(9, 0.05), absolute_sigma=True
    )
    found = fit("--set fit.method=direct")["parameters"]["D"]
    assert_close(found["estimate"], exact[0], 3e-4)
    assert_close(found["sd"], np.sqrt(covariance[0, 0]), relative=0.1)


@slow
def test_a_pde_with_an_unknown_noise_has_its_posterior():
    write_heat("uniform(0, 1)")
    result = fit("--set 'priors.noise=lognormal(-3, 1)' --set grid.x.cells=32")

    def log_density(diffusion, noise):
        likelihood = normal(HEAT_U, heat(diffusion), noise[..., None]).sum(axis=-1)
        return likelihood + lognormal(noise, -3, 1)

    assert_posterior(
        result, log_density, D=linspace(0.05, 0.15, 400), noise=np.geomspace(0.01, 0.3, 300)
    )


def test_a_fitted_noise_is_right_on_a_coarse_grid_or_is_doubted():
    t, x = np.repeat(linspace(0.1, 1, 8), 10), np.tile(linspace(-0.93, 0.9, 10), 8)

    def modes(diffusion):
        return heat(diffusion, t, x) + 0.5 * heat(9 * diffusion, t, 3 * x)

    u = modes(0.05) + 0.01 * np.random.default_rng(1).normal(size=80)
    source = HEAT.replace("sin(M_PI * x)", "sin(M_PI * x) + 0.5 * sin(3 * M_PI * x)")
    grid = "grid: {x: {range: [-1, 1], cells: 12, boundary: dirichlet}}"
    priors = {"D": "lognormal(-3, 1)", "noise": "lognormal(-4, 1)"}
    problem(source, "{end: 1, step: 0.02}", "noise", priors, grid, t=t, x=x, u=u)
    options = "--set fit.method=direct --set fit.starts=1"
    residuals = optimize.least_squares(lambda d: modes(d[0]) - u, [0.05]).fun
    assert_close(estimates(fit(options), ["noise"]), np.sqrt(np.mean(residuals**2)), relative=0.03)

    write_table("data.csv", t=t, x=x, u=0.9 * modes(0.05) + 0.1 * u)
    assert "as large as the fitted noise" in fit(options, status=3)["doubt"]


# Each is a constant rate, measured once: the formula, the reading and its noise, the priors, their
# log density, and the axes of the quadrature.
SHAPES = {
    "thin curved ridge": (
        "a * b",
        (1, 0.01),
        ("uniform(0.1, 3)", "uniform(0.1, 3)"),
        lambda a, b: -2 * np.log(2.9),
        (linspace(0.1, 3, 1500), linspace(0.1, 3, 1501)),
    ),
    "ring": (
        "a * a + b * b",
        (2, 0.1),
        ("normal(0.3, 1)", "normal(0, 1)"),
        lambda a, b: normal(a, 0.3, 1) + normal(b, 0, 1),
        (linspace(-2, 2, 600), linspace(-2, 2, 600)),
    ),
    "unequal modes": (
        "a * a + b",
        (2.5, 0.05),
        ("normal(0.5, 1)", "normal(0, 0.1)"),
        lambda a, b: normal(a, 0.5, 1) + normal(b, 0, 0.1),
        (linspace(-2, 2, 2000), linspace(-0.6, 0.6, 200)),
    ),
    "plateau": (
        "a * b / (1 + b)",
        (0.9, 0.02),
        ("normal(1, 0.1)", "gamma(2, 0.2)"),
        lambda a, b: normal(a, 1, 0.1) + stats.gamma.logpdf(b, 2, scale=5),
        (linspace(0.5, 1.6, 600), np.geomspace(0.1, 200, 600)),
    ),
}


def write_shape(shape):
    formula, (reading, noise), priors, *_ = SHAPES[shape]
    source = f"PARAMS(a, b); FIELDS(u); RATE {{ double a = p->a, b = p->b; rate->u = {formula}; }}"
    priors = dict(zip("ab", priors, strict=True))
    problem(source, "{end: 1, step: 0.5}", noise, priors, t=[1], u=[reading])


@pytest.mark.parametrize("shape", SHAPES)
def test_posteriors_that_are_far_from_normal(shape):
    formula, (reading, noise), _, log_prior, (a, b) = SHAPES[shape]
    write_shape(shape)

    def log_density(a, b):
        return log_prior(a, b) + normal(reading, eval(formula), noise)

    assert_posterior(fit(), log_density, a=a, b=b)


def test_a_fit_that_runs_out_of_solves_says_so():
    write_shape("thin curved ridge")
    result = fit("--set fit.solves=1500", status=3)
    assert result["converged"] is False
    assert "raise fit.solves" in result["doubt"]
    assert dataset("run.fit.h5", "posterior/a").size > 0


def test_a_ridge_has_no_maximum_and_no_standard_errors():
    write_shape("thin curved ridge")
    result = fit("--set fit.method=direct", status=3)
    assert [result["parameters"][name]["sd"] for name in "ab"] == [None, None]
    assert_close(result["log_likelihood"], normal(0, 0, 0.01), 0.01)


@pytest.mark.sanitized
def test_a_fit_has_the_same_bits_on_any_ranks_and_after_a_stop():
    write_shape("unequal modes")
    run = "fit run.yaml --threads 1 --set fit.particles=100 --set fit.starts=10"
    nestor(f"{run} -o whole.h5")
    for _ in range(3):
        stop_early(f"{run} -o parts.h5")
    assert "resuming" in nestor(f"{run} -o parts.h5", ranks=3).stderr
    assert_same_result("parts.h5", "whole.h5")


@slow
def test_a_fit_resumes_at_every_stage():
    write_shape("plateau")
    run = "fit run.yaml --threads 1 --set fit.particles=100 --set fit.starts=2"
    nestor(f"{run} -o whole.h5")
    for _ in range(30):
        if "stopped at 100%" in stop_early(f"{run} -o parts.h5").stderr:
            break
    nestor(f"{run} -o parts.h5")
    assert_same_result("parts.h5", "whole.h5")


@slow
def test_ranks_may_share_each_solve():
    write_heat("lognormal(-2, 1)")
    options = "--set fit.method=direct --set fit.starts=1 --set solve.split_space=true"
    found = [estimates(fit(options, ranks=ranks), ["D"]) for ranks in (None, 2)]
    assert_close(found[1], found[0], 1e-5)
    assert_close(found[0], 0.0957, 3e-4)


@slow
def test_a_frequency_is_found_among_many_false_optima():
    random = np.random.default_rng(1)
    t = np.sort(random.uniform(0, 12, 24))
    u = cos(3.7 * t) + 0.2 * random.normal(size=24)
    source = """PARAMS(a, b); FIELDS(u, v); INITIAL { f->u = p->b; }
        RATE { rate->u = p->a * f->v; rate->v = -p->a * f->u; }"""
    priors = {"a": "uniform(0.2, 6)", "b": "normal(0, 2)"}
    problem(source, "{end: 12, step: 0.05}", 0.2, priors, t=t, u=u)

    def log_density(a, b):
        likelihood = normal(u, b[..., None] * cos(a[..., None] * t), 0.2).sum(axis=-1)
        return likelihood + normal(b, 0, 2) - np.log(5.8)

    assert_posterior(fit(), log_density, a=linspace(3.6, 3.8, 400), b=linspace(0.5, 1.5, 200))


@slow
def test_vague_priors_need_no_start():
    t = linspace(0.1, 3, 12)
    u = 2 * exp(-0.8 * t) + 0.05 * np.random.default_rng(2).normal(size=12)
    source = "PARAMS(a, b); FIELDS(u); INITIAL { f->u = p->b; } RATE { rate->u = -p->a * f->u; }"
    priors = {"a": "normal(0, 100)", "b": "normal(0, 1000)"}
    problem(source, "{end: 3, step: 0.1}", 0.05, priors, t=t, u=u)

    def log_density(a, b):
        likelihood = normal(u, b[..., None] * exp(-a[..., None] * t), 0.05).sum(axis=-1)
        return likelihood + normal(a, 0, 100) + normal(b, 0, 1000)

    assert_posterior(fit(), log_density, a=linspace(0.5, 1.1, 300), b=linspace(1.6, 2.4, 300))


def predators(values, t):
    alpha, beta, gamma, delta, *start = values
    return integrate.solve_ivp(
        lambda _, y: [alpha - beta * exp(y[1]), delta * exp(y[0]) - gamma],
        [0, t[-1]],
        np.log(start),
        "DOP853",
        t,
        rtol=1e-11,
        atol=1e-11,
    ).y


@slow
def test_the_maximum_for_predators_and_prey_is_the_global_one():
    t = np.arange(21.0)
    truth = [0.54, 0.027, 0.8, 0.024, 34, 5.9]
    logs = predators(truth, t) + 0.22 * np.random.default_rng(3).normal(size=(2, 21))
    source = """PARAMS(alpha, beta, gamma, delta, u0, v0, su, sv); FIELDS(prey, hunters);
        INITIAL { f->prey = log(p->u0); f->hunters = log(p->v0); }
        RATE {
            rate->prey = p->alpha - p->beta * exp(f->hunters);
            rate->hunters = p->delta * exp(f->prey) - p->gamma;
        }"""
    laws = ["normal(1, 0.5)", "normal(0.05, 0.05)"] * 2
    laws += ["lognormal(2.3, 1)"] * 2 + ["lognormal(-1, 1)"] * 2
    priors = dict(
        zip(["alpha", "beta", "gamma", "delta", "u0", "v0", "su", "sv"], laws, strict=True)
    )
    noise = "{prey: su, hunters: sv}"
    problem(source, "{end: 20, step: 0.1}", noise, priors, t=t, prey=logs[0], hunters=logs[1])
    result = fit("--set fit.method=direct --seed 2")

    def log_likelihood(values):
        return normal(logs, predators(values[:6], t), values[6:, None]).sum()

    values, noises = truth, np.ones((2, 1))
    for _ in range(6):
        values = optimize.least_squares(
            lambda v, noises=noises: ((predators(v, t) - logs) / noises).ravel(),
            values,
            x_scale=truth,
        ).x
        noises = np.sqrt(np.mean((predators(values, t) - logs) ** 2, axis=1, keepdims=True))
    best = np.append(values, noises)
    steps = np.diag(3e-4 * best)
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(i * j * log_likelihood(best + i * a + j * b) for i, j in corners) / 4 for a in steps]
        for b in steps
    ]
    sds = np.sqrt(np.diag(np.linalg.inv(-np.array(hessian)))) * np.diag(steps)
    assert_close(result["log_likelihood"], log_likelihood(best), 0.01)
    assert_close(estimates(result, list(priors)), best, 0.05 * sds)
    assert_close(estimates(result, list(priors), "sd"), sds, relative=0.05)


LINE = "PARAMS(slope, noise); FIELDS(u); RATE { rate->u = p->slope; }"


@slow
def test_priors_from_carries_a_posterior_into_and_out_of_a_pde():
    t = np.array([0.2, 0.4, 0.7, 0.9, 1])
    first, second = np.array([[0.51, 0.72, 1.53, 1.74, 2.15], [0.36, 0.87, 1.28, 1.89, 1.91]])
    time, known = "{end: 1, step: 0.25}", "parameters: {noise: 0.2}"
    problem(LINE, time, "noise", {"slope": "normal(0, 3)"}, known, t=t, u=first)
    fit("-o first.h5")
    onward = "--set priors_from=first.h5 --set priors={}"
    refuses("already been given 5 of the 5 values in data.csv", f"fit run.yaml {onward}")
    write_table("data.csv", t=t, u=second)
    refuses("priors_from would have no effect", f"fit run.yaml {onward} --set fit.method=direct")
    refuses("priors_from would have no effect", "fit run.yaml --set priors_from=first.h5")
    refuses("uses no prior", f"solve run.yaml {onward} --set parameters.slope=1")

    def assert_slope(result, precision, weighted_sum):
        assert_close(estimates(result, ["slope"]), weighted_sum / precision, 0.25 * precision**-0.5)
        assert_close(estimates(result, ["slope"], "sd"), precision**-0.5, relative=0.15)

    precision, weighted_sum = 1 / 9 + 2 * t @ t / 0.04, t @ (first + second) / 0.04
    assert_slope(fit(f"{onward} -o second.h5"), precision, weighted_sum)

    write(
        "plain.c",
        """#include <nestor/model.h>
        PARAMS(slope); OBSERVATION(y); OBSERVE { sample(y->y, normal(p->slope, 0.1)); }""",
    )
    write("plain.csv", "y\n2.1\n")
    write("plain.yaml", "model: plain.c\ndata: plain.csv\npriors_from: second.h5\n")
    assert_slope(summary("fit plain.yaml"), precision + 100, weighted_sum + 210)

    write_table("data.csv", t=[0.5], u=[1.1])
    result = fit("--set priors_from=plain.fit.h5 --set priors={}")
    assert_slope(result, precision + 100 + 0.25 / 0.04, weighted_sum + 210 + 0.55 / 0.04)


@pytest.mark.sanitized
def test_fit_finds_the_viscosity():
    result = summary("fit burgers-measured.yaml --set fit.method=direct")
    assert result["converged"] is True
    viscosity = result["parameters"]["viscosity"]
    assert viscosity["sd"] < 1e-3
    assert_close(viscosity["estimate"], 0.05, 3 * viscosity["sd"])
    nestor("plot burgers-measured.fit.h5 -o fit.svg")
    assert "viscosity" in Path("fit.svg").read_text()


@pytest.mark.sanitized
def test_a_fit_whose_solution_is_exact_is_least_squares():
    equation("line", "{end: 1, step: 0.25}", LINE)
    write("readings.csv", "time,u\n0.2,0.5\n0.4,0.7\n0.7,1.5\n0.9,1.7\n1,2.1\n")
    t, u = table("readings.csv").values()
    slope = t @ u / (t @ t)
    noise = np.sqrt(np.mean((u - slope * t) ** 2))
    run = (
        "line.yaml --force --set 'data={file: readings.csv, noise: noise}' --set fit.method=direct"
        " --set 'priors.slope=normal(0, 3)' --set 'priors.noise=lognormal(-1, 1)'"
    )
    result = summary(f"fit {run}", ranks=2)
    assert result["converged"] is True
    assert_close(estimates(result, ["slope", "noise"]), [slope, noise], relative=0.01)
    sds = noise / np.sqrt([t @ t, 2 * len(t)])
    assert_close(estimates(result, ["slope", "noise"], "sd"), sds, relative=0.01)
    assert_close(result["log_likelihood"], stats.norm.logpdf(u, slope * t, noise).sum(), 1e-3)

    # The summary's options solve at the maximum.
    offered = " ".join(re.findall(r"--set .*", nestor(f"fit {run}").stdout))
    assert_close(
        summary(f"solve {run} {offered}")["log_likelihood"], result["log_likelihood"], 1e-3
    )
    refuses(
        "PARAMS has no field 'sd'; add it there",
        f"fit {run} --set data.noise=sd --set 'priors.sd=lognormal(0, 1)'",
    )
