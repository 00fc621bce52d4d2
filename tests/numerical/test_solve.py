"""`solve`, against known answers."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from scipy import linalg, stats

from harness import (
    assert_close,
    dataset,
    fails,
    nestor,
    write,
)
from harness.reference import kalman
from harness.solutions import (
    assert_calibrated,
    assert_within_bands,
    coverage,
    equation,
    errors,
    probed,
    solve,
)

ROUTES = ["scan", "direct", "krylov"]

# For u' = -u, by order: the means at 0.5 and 1, the variance at 1 for a scale of 1, and the square
# of the fitted scale.
SCALAR_TABLE = {
    1: (0.606433530129, 0.367792238231, 3.602388096e-4, 4.322865715e-2),
    2: (0.606530698338, 0.367870580483, 7.983526359e-8, 4.283142340e-2),
    3: (0.606530654474, 0.367879947493, 5.604302375e-11, 4.228236237e-2),
}


def burgers(t, x):
    """By the transformation of Cole and Hopf, at a viscosity of 0.01."""
    offsets = np.linspace(-8, 8, 161)
    sources = x[..., None] - 2 * np.sqrt(0.01 * t[..., None]) * offsets
    weights = exp(-(offsets**2) - cos(pi * sources) / (0.02 * pi))
    return -np.average(sin(pi * sources), weights=weights, axis=-1)


def wave(t, x):
    modes = [(pi, sin(pi * x)), (4 * pi, 0.5 * sin(4 * pi * x))]
    return (
        sum(shape * cos(2 * k * t) for k, shape in modes),
        sum(-2 * k * shape * sin(2 * k * t) for k, shape in modes),
    )


def fisher(t, x):
    return (1 + exp(x / np.sqrt(6) - 5 * t / 6)) ** -2


def soliton(t, x):
    return cos(x) / np.cosh(x - t), sin(x) / np.cosh(x - t)


def plume(t, x, y):
    variance = 0.04 + 0.1 * t
    squares = (x - 0.3 - 0.8 * t) ** 2 + (y - 0.6 + 0.4 * t) ** 2
    return 0.04 / variance * exp(-squares / (2 * variance))


def cube(t, x, y, z):
    return exp(-0.15 * pi**2 * t) * sin(pi * x / 2) * cos(pi * y / 2) * sin(pi * z)


@pytest.mark.parametrize("method", ROUTES)
@pytest.mark.parametrize("order", SCALAR_TABLE)
def test_every_route_gives_the_scalar_table(order, method):
    *means, variance, square = SCALAR_TABLE[order]
    result = solve("exponential", order=order, method=method, variance_samples=2)
    assert (result["method"], result["converged"]) == (method, True)
    assert_close(probed(result, "mean"), means, 1e-9)
    scale = result["scale"]["u"]
    assert_close(scale**2, square, relative=1e-9)
    relative = 1e-6 if method == "krylov" else 1e-9
    assert_close((probed(result, "sd")[1] / scale) ** 2, variance, relative=relative)


def matern_filter(scale_squared, measurements, noise):
    """Of (u, u') under a Matérn 3/2 prior of length 2, given u + u' = 0 at ten steps of 0.1."""
    rate = np.sqrt(3) / 2
    move = linalg.expm(0.1 * np.array([[0, 1], [-(rate**2), -2 * rate]]))
    steady = scale_squared * np.diag([1 / (4 * rate**3), 1 / (4 * rate)])
    data = [[0 if step else np.nan, measurements.get(step, np.nan)] for step in range(11)]
    return kalman(
        data,
        ([1, -1], np.zeros((2, 2))),
        (move, 0, steady - move @ steady @ move.T),
        ([[1, 1], [1, 0]], np.diag([0, noise**2])),
    )


READINGS = "t,u\n0.8,0.452\n0.3,0.738\n1,0.366\n0.5,\n"


@pytest.mark.parametrize("method", ROUTES)
@pytest.mark.parametrize("noise", [0.002, 1])
def test_the_matern_prior_and_measurements_match_a_kalman_filter(noise, method):
    # At a squared scale s the log likelihood is c - 5 (best / s + log s), so two values give best.
    at_one, at_two = (matern_filter(s, {}, noise).log_likelihood for s in (1, 2))
    best = 2 * (np.log(2) + (at_two - at_one) / 5)
    exact = matern_filter(best, {3: 0.738, 8: 0.452, 10: 0.366}, noise)
    log_likelihood = exact.log_likelihood - matern_filter(best, {}, noise).log_likelihood

    write("readings.csv", READINGS)
    data = f"data={{file: readings.csv, noise: {noise}}}"
    result = solve(
        "exponential", data, order=1, prior="matern", length=2, method=method, variance_samples=2
    )
    assert_close(probed(result, "mean"), exact.smooth_mean[[5, 10], 0], 1e-9)
    assert_close(probed(result, "sd"), exact.smooth_sd[[5, 10], 0], 1e-9)
    rough_determinant = method == "krylov" and noise < 1
    assert_close(result["log_likelihood"], log_likelihood, 0.01 if rough_determinant else 1e-4)


@pytest.mark.parametrize("method", ROUTES)
def test_the_solution_passes_through_exact_measurements(method):
    write("readings.csv", READINGS)
    data = "data={file: readings.csv, noise: 1e-12}"
    result = solve("exponential", data, method=method, variance_samples=2)
    assert result["log_likelihood"] < 0
    assert_close(probed(result, "mean")[1], 0.366, 1e-6)
    assert probed(result, "sd")[1] < 1e-7


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        (wave, ["grid.x.cells=50", "solve.save_every=7"]),
        (fisher, []),
        (soliton, ["solve.save_every=4"]),
        (plume, ["solve.save_every=5", "solve.variance_samples=4"]),
        (cube, ["solve.save_every=5", "solve.variance_samples=4"]),
    ],
)
def test_the_bands_cover_exact_solutions(formula, settings):
    solve(formula.__name__, *settings)
    assert_calibrated(formula)


def test_the_bands_cover_burgers_shock_between_nodes_too():
    result = solve("burgers", save_every=25)
    assert_calibrated(burgers)
    exact = burgers(np.array([0.6, 0.6, 1.2]), np.array([-0.5, -0.05, -0.01]))
    assert_within_bands(result, exact, max_sd=[0.001, 0.04, 0.025])


def test_the_bands_would_fail_without_the_grids_error():
    solve("fisher", spatial_error="false")
    assert coverage(fisher) < 0.8


def test_allen_cahn_reaches_its_reference():
    result = solve("allen-cahn", "grid.x.cells=100")
    assert_within_bands(
        result, [0.771515, 0.969242, -0.478531, -0.985880], max_sd=[3e-3, 5e-5, 0.012, 1e-3]
    )


def observed_order(formula, run, coarse, fine, **solver):
    """The settings `fine` have half the spacing of `coarse`."""
    largest = []
    for settings in coarse, fine:
        solve(run, *settings, **solver)
        largest.append(np.abs(errors(formula)).max())
    return np.log2(largest[0] / largest[1])


@pytest.mark.parametrize("order", [1, 2, 4])
def test_errors_in_time_fall_at_the_right_order(order):
    source = "FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = cos(t) * f->u * f->u / 2; }"
    equation("forced", "{end: 2}", source)
    steps = ["time.step=0.05"], ["time.step=0.025"]
    observed = observed_order(lambda t: 1 / (1 - sin(t) / 2), "forced", *steps, order=order)
    assert_close(observed, order + 1, 0.2)


def test_errors_in_space_fall_at_the_second_order():
    grids = ["grid.x.cells=30"], ["grid.x.cells=60"]
    assert_close(observed_order(fisher, "fisher", *grids, save_every=20), 2, 0.2)


def test_errors_fall_at_the_second_order_with_walls_of_both_kinds():
    grids = ([f"grid.x.cells={cells}", f"grid.y.cells={cells}"] for cells in (16, 32))
    assert_close(observed_order(plume, "plume", *grids, save_every=25, variance_samples=2), 2, 0.2)


@pytest.mark.parametrize(
    "setting",
    [
        "solve.method=auto",
        "solve.method=direct",
        "solve.method=krylov",
        "solve.order=1",
        "time.step=1",
    ],
)
def test_growth_is_not_suppressed(setting):
    result = solve("exponential", "parameters.growth=1", "time.end=12", setting, probes="{t: 12}")
    assert result["windows"] > 1
    assert_close(probed(result, "mean"), exp(12), relative=0.01)
    assert_within_bands(result, exp(12), max_sd=0.06 * exp(12))


def test_growth_from_far_below_a_fields_earlier_range_is_not_suppressed():
    source = "FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = (t - 8) * f->u; }"
    equation("dip", "{end: 16, step: 0.1}", source)
    assert_close(probed(solve("dip", probes="{t: 16}"), "mean"), 1, 0.05)


def test_an_oscillation_is_not_damped_over_fifty_periods():
    def swing(t):
        return cos(t), -sin(t)

    source = "FIELDS(u, v); INITIAL { f->u = 1; } RATE { rate->u = f->v; rate->v = -f->u; }"
    equation("swing", "{end: 300, step: 0.2}", source)
    solve("swing")
    assert_close(errors(swing), 0, 0.01)
    assert_calibrated(swing)


def test_a_solve_that_does_not_converge_fails():
    fails(
        "not converged after t = 0: .* growth is being suppressed.* remove solve.window",
        "solve exponential.yaml --set parameters.growth=1 --set time.end=12 --set solve.window=120",
    )
    fails(
        "not converged .* raise solve.iterations",
        "solve lotka-volterra.yaml --set solve.iterations=1",
    )


# The values at t = 40 are Hairer and Wanner's.
@pytest.mark.parametrize("method", ["scan", "direct"])
def test_steps_shorten_for_robertsons_reactions(method):
    source = """
        FIELDS(a, b, c);
        INITIAL { f->a = 1; }
        RATE {
            rate->a = 1e4 * f->b * f->c - 0.04 * f->a;
            rate->c = 3e7 * f->b * f->b;
            rate->b = -rate->a - rate->c;
        }"""
    equation("robertson", "{end: 40, step: 1}", source)
    result = solve("robertson", probes="{t: 40}", method=method)
    assert result["halvings"] > 5
    for field, exact in ("a", 0.7158270687), ("b", 9.185534765e-6):
        assert_within_bands(result, exact, max_sd=1e-3 * exact, field=field)


def test_steps_shorten_for_a_switch():
    def switched(t):
        return np.maximum(0, 1 - exp(1.03 - t))

    equation("switched", "{end: 3, step: 0.1}", "FIELDS(u); RATE { rate->u = (t > 1.03) - f->u; }")
    solve("switched")
    assert_close(errors(switched), 0, 1e-4)
    assert coverage(switched) >= 0.9


def test_steps_shorten_for_a_hot_bar_whose_ends_are_suddenly_cold():
    def quenched(t, x):
        series = sum(4 / k * sin(k * x) * exp(-k * k * t) for k in pi * np.arange(1, 40, 2))
        return np.where(t > 0, series, (x > 0) & (x < 1))

    source = "FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = dxx->u; }"
    equation("quenched", "{end: 0.2, step: 0.02}", source)
    solve("quenched", "grid.x={range: [0, 1], cells: 50, boundary: dirichlet}")
    assert_close(errors(quenched), 0, 2e-3)
    assert coverage(quenched) >= 0.9


@pytest.mark.parametrize("solver", [{"save_every": 1}, {"save_every": 4}, {"samples": 3}], ids=str)
def test_what_is_saved_leaves_the_sd_alone(solver):
    sd = probed(solve("exponential"), "sd")[1]
    solve("exponential", **solver)
    assert_close(dataset("out.h5", "solution/sd")[-1], sd, relative=1e-9)


@pytest.mark.parametrize("end", [1, 2000])
def test_every_step_is_saved(end):
    solve("exponential", f"time.end={end}")
    times = dataset("out.h5", "solution/time")
    assert_close(times, np.linspace(0, end, 10 * end + 1), 1e-9)
    assert times[-1] == end


def test_rounding_in_the_end_adds_no_step():
    result = solve("exponential", "time.end=1.000000000001", order=4)
    assert result["steps"] == 10
    assert_within_bands(result, exp([-0.5, -1]), max_sd=1e-6)


@pytest.mark.parametrize("scale", [1, 10])
def test_a_given_scale_multiplies_the_sd_alone(scale):
    *means, variance, _ = SCALAR_TABLE[2]
    result = solve("exponential", scale=scale)
    assert_close(probed(result, "mean"), means, 1e-9)
    assert_close((probed(result, "sd")[1] / scale) ** 2, variance, relative=1e-9)


def test_each_field_has_its_own_scale_and_one_at_rest_has_none():
    source = """
        FIELDS(small, large, still);
        INITIAL { f->small = f->still = 1; f->large = 1e6; }
        RATE {
            rate->small = -f->small;
            rate->large = -f->large;
            rate->still = f->still * (1 - f->still);
        }"""
    equation("apart", "{end: 1, step: 0.1}", source)
    probe = solve("apart", probes="{t: 1}")["probes"][0]
    assert_close(probe["large"]["mean"], 1e6 * probe["small"]["mean"], relative=1e-9)
    assert_close(probe["large"]["sd"], 1e6 * probe["small"]["sd"], relative=1e-6)
    *_, variance, square = SCALAR_TABLE[2]
    assert 0.7 < probe["small"]["sd"] / np.sqrt(variance * square) < 1.1
    for still in probe["still"], solve("exponential", "parameters.growth=0")["probes"][1]["u"]:
        assert still["mean"] == 1
        assert still["sd"] < 1e-15


# Over several windows, between nodes and steps, and with measurements.
@pytest.mark.parametrize(
    "settings",
    [
        ["solve.spatial_error=false"],
        ["solve.spatial_error=false", "data={file: readings.csv, noise: 1e-3}"],
        ["solve.spatial_error=true"],
    ],
    ids=["time", "measured", "space"],
)
def test_samples_have_the_reported_variance(settings):
    write("readings.csv", "t,x,u\n0.7,0.4,-0.13\n0.35,-0.5,0.35\n")
    run = ["burgers", "grid.x.cells=8", "time={end: 1, step: 0.1}", "parameters.viscosity=0.3"]
    probes = "[{t: 0.03, x: -0.4}, {t: 0.95, x: 0.6}, {t: 0.8, x: 0.5}]"
    solve(*run, *settings, order=1, window=4, samples=1000, save_every=5, probes=probes)
    for group in "probes", "solution":
        mean, sd, samples = (
            dataset("out.h5", f"{group}/{name}") for name in ("mean", "sd", "samples")
        )
        assert np.sum(sd > 0) >= 3
        z = (samples - mean)[:, sd > 0] / sd[sd > 0]
        # A variance from 1,000 samples has a standard error of 4.5%.
        assert_close(np.mean(z**2, axis=0), 1, 0.18)


# Against Bayes's rule for one value.
@pytest.mark.sanitized
def test_measurements_reach_the_error_of_earlier_windows():
    run = ["exponential", "solve={order: 1, window: 4, probes: {t: 1}}"]
    prior = solve(*run)["probes"][0]["u"]
    write("readings.csv", "t,u\n1,0.37\n")
    result = solve(*run, "data={file: readings.csv, noise: 0.002}")
    total_sd = np.hypot(prior["sd"], 0.002)
    gain = (prior["sd"] / total_sd) ** 2
    assert_close(probed(result, "mean"), prior["mean"] + gain * (0.37 - prior["mean"]), 1e-9)
    assert_close(probed(result, "sd"), np.sqrt(gain) * 0.002, 1e-9)
    assert_close(result["log_likelihood"], stats.norm.logpdf(0.37, prior["mean"], total_sd), 1e-6)


@pytest.mark.sanitized
def test_a_wild_measurement_is_pointed_out_and_does_not_take_the_solution_with_it():
    write("readings.csv", "t,x,u\n0.5,0.1,-9999\n")
    done = nestor("solve burgers-measured.yaml --json -o out.h5 --set data.file=readings.csv")
    assert "does not fit the measurements" in done.stderr
    assert_close(dataset("out.h5", "solution/mean"), 0, 1.01)
