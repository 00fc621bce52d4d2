"""Error bars where a PDE has jumps or kinks in its data, or fronts thinner than a cell."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sin, sqrt
from scipy import special

from harness import assert_close, dataset, summary, write
from harness.solutions import assert_within_bands, equation, errors, solve

MODES = pi * np.arange(1, 2001)


def axis(low, high, cells, boundary="dirichlet"):
    return f"{{range: [{low}, {high}], cells: {cells}, boundary: {boundary}}}"


def assert_calibrated_near(exact, features):
    """Of out.h5's first field after the start, everywhere and within three cells of a feature.

    `exact` takes a column of times and each axis. `features` takes the same, and gives how far each
    value is from one.
    """
    mean, sd = (dataset("out.h5", f"solution/{name}")[1:, ..., 0] for name in ("mean", "sd"))
    t = dataset("out.h5", "solution/time")[1:, None]
    axes = [dataset("out.h5", f"solution/{name}") for name in "xy"[: mean.ndim - 1]]
    error = mean - exact(t, *axes)
    near = np.abs(features(t, *axes)) < 3.01 * (axes[0][1] - axes[0][0])
    for chosen in sd > 0, (sd > 0) & near:
        z = error[chosen] / sd[chosen]
        covered, rms = np.mean(np.abs(z) < 1.96), sqrt(np.mean(z**2))
        print(f"{z.size} values: {covered:.1%} covered, rms z {rms:.2f}")
        assert z.size >= 100
        assert covered >= 0.9
        assert 0.2 < rms < 2


def unconverged(run, *settings):
    words = [word for setting in settings for word in ("--set", setting)]
    result = summary(f"solve {run}.yaml -o out.h5 --threads 1", *words, status=3)
    assert result["converged"] is False
    assert np.isfinite(dataset("out.h5", "solution/mean")).all()
    return result["doubt"]


def solve_heater(at, width, *settings, **solver):
    source = """
        PARAMS(at, width);
        FIELDS(u);
        FLUX { flux_x->u = -dx->u; }
        RATE { rate->u = fabs(x - p->at) < p->width / 2 ? 1 / p->width : 0; }"""
    equation("heater", "{end: 2, step: 0.02}", source)
    parameters = f"parameters={{at: {at}, width: {width}}}"
    return solve("heater", parameters, f"grid.x={axis(0, 1, 40)}", *settings, **solver)


def heated(t, x, at, width):
    steady = 4 * sin(MODES * at) * sin(MODES * width / 2) / (width * MODES**3)
    return steady * (1 - exp(-t * MODES**2)) @ sin(np.outer(MODES, x))


@pytest.mark.parametrize(
    ("at", "width"),
    [(0.5, 0.2), (0.5, 0.225), (0.4637, 0.1862), (0.4637, 0.004)],
    ids=["on nodes", "midway", "anywhere", "within a cell"],
)
def test_a_source_with_jumps(at, width):
    solve_heater(at, width)
    assert_calibrated_near(
        lambda t, x: heated(t, x, at, width), lambda t, x: abs(x - at) - width / 2
    )


def test_probes_between_the_nodes_and_steps_of_a_kink():
    spots = [(0.013, 0.4625), (0.31, 0.5), (0.31, 0.4875), (1.99, 0.5125), (1.99, 0.531)]
    probes = ", ".join(f"{{t: {t}, x: {x}}}" for t, x in spots)
    result = solve_heater(0.5, 0.025, probes=f"[{probes}]")
    exact = [heated(t, x, 0.5, 0.025).item() for t, x in spots]
    mean, sd = (np.array([p["u"][name] for p in result["probes"]]) for name in ("mean", "sd"))
    assert_close(mean, exact, 1.96 * sd)
    assert np.all(sd < 0.004)


def test_measurements_correct_the_error_of_a_rough_source():
    rows = [f"{t},{x},{heated(t, x, 0.5, 0.2).item()}" for t in (0.5, 1, 2) for x in (0.3, 0.62)]
    write("readings.csv", "t,x,u\n" + "\n".join(rows) + "\n")
    data = "data={file: readings.csv, noise: 0.001}"
    result = solve_heater(0.5, 0.2, data, probes="{t: 2, x: 0.25}")
    probe = result["probes"][0]["u"]
    assert result["misfit"] < 2
    assert probe["sd"] < 0.01
    assert_close(probe["mean"], 0.125, 0.002)  # Without them it is 0.1406.


def test_a_call_option():
    def black_scholes(t, x):
        d = (np.log(np.maximum(x, 1e-9) / 100) + 0.03 * t) / (0.2 * sqrt(t))
        return x * special.ndtr(d + 0.2 * sqrt(t)) - 100 * exp(-0.05 * t) * special.ndtr(d)

    source = """
        FIELDS(V);
        INITIAL { f->V = fmax(x - 100, 0); }
        BOUNDARY { f->V = wall == X_HIGH ? x - 100 * exp(-0.05 * t) : 0; }
        RATE { rate->V = 0.02 * x * x * dxx->V + 0.05 * (x * dx->V - f->V); }"""
    equation("call", "{end: 1, step: 0.01}", source)
    solve("call", f"grid.x={axis(0, 400, 200)}")
    assert_calibrated_near(black_scholes, lambda t, x: x - 100)


def test_a_shock_thinner_than_a_cell():
    def cole_hopf(t, x):
        y = np.linspace(-2.2, 2.2, 2201)
        logs = -((x[:, None] - y) ** 2) / (4e-3 * t[..., None]) - cos(pi * y) / (2e-3 * pi)
        return -special.softmax(logs, axis=-1) @ sin(pi * y)

    solve("burgers", "parameters.viscosity=1e-3", "grid.x.cells=200", "time.end=1", probes="[]")
    assert_calibrated_near(lambda t, x: np.vstack([cole_hopf(s, x) for s in t]), lambda t, x: x)


# This and the next two were written after the rule for rough runs was fixed.
def test_a_pulse_that_meets_a_slower_medium():
    def pulse(x):
        return exp(-(((x + 0.5) / 0.1) ** 2))

    def scattered(t, x):
        before = pulse(x - t) - pulse(2 * 0.013 - x - t) / 3
        return np.where(x < 0.013, before, 2 / 3 * pulse(0.013 + 2 * (x - 0.013) - t))

    source = """
        FIELDS(u, v);
        INITIAL {
            f->u = exp(-100 * (x + 0.5) * (x + 0.5));
            f->v = 200 * (x + 0.5) * f->u;
        }
        RATE { rate->u = f->v; rate->v = (x < 0.013 ? 1 : 0.25) * dxx->u; }"""
    equation("media", "{end: 1, step: 0.01}", source)
    solve("media", f"grid.x={axis(-1.2, 0.8, 100)}")
    assert_calibrated_near(scattered, lambda t, x: x - 0.013)


def test_a_square_wave_that_becomes_a_fan_and_a_shock():
    def cole_hopf(t, x, viscosity=0.004, left=0.207, right=0.492):
        width = sqrt(2 * viscosity * t)
        low, high = (left - x + t) / width, (right - x + t) / width
        low, high = special.log_ndtr(np.where(low > 0, (-high, -low), (low, high)))
        logs = [
            special.log_ndtr((left - x) / width),
            (left - x + t / 2) / (2 * viscosity) + high + np.log1p(-exp(low - high)),
            (left - right) / (2 * viscosity) + special.log_ndtr((x - right) / width),
        ]
        return special.softmax(logs, axis=0)[1]

    source = """
        FIELDS(u);
        INITIAL { f->u = x > 0.207 && x < 0.492; }
        FLUX { flux_x->u = f->u * f->u / 2 - 0.004 * dx->u; }"""
    equation("square", "{end: 0.5, step: 0.005}", source)
    solve("square", f"grid.x={axis(-0.2, 1.2, 70)}")
    assert_calibrated_near(
        cole_hopf, lambda t, x: np.minimum(abs(x - 0.207), abs(x - 0.492 - t / 2))
    )


@pytest.mark.slow
def test_an_oblique_line_source_in_a_current():
    def across(x, y):
        return (x + 2 * y[:, None] - 0.317 + 0.5) % 1 - 0.5

    def plume(t, x, y):
        k = 2 * MODES
        rate = 0.02 * 5 * k**2 + 0.7j * k
        modes = 2 * np.sinc(k * 0.01 / pi) * -np.expm1(-rate * t) / rate
        waves = exp(1j * k * across(x, y)[..., None])
        return t[..., None] + np.tensordot(modes, waves, (1, 2)).real

    source = """
        FIELDS(c);
        FLUX { flux_x->c = 0.3 * f->c - 0.02 * dx->c; flux_y->c = 0.2 * f->c - 0.02 * dy->c; }
        RATE { rate->c = fabs(remainder(x + 2 * y - 0.317, 1)) < 0.01 ? 50 : 0; }"""
    equation("line", "{end: 0.5, step: 0.025}", source)
    grid = f"grid={{x: {axis(0, 1, 20, 'periodic')}, y: {axis(0, 1, 28, 'periodic')}}}"
    solve("line", grid)
    assert_calibrated_near(plume, lambda t, x, y: across(x, y) / sqrt(5))


def test_initial_values_that_clash_with_the_walls():
    def quenched(t, x):
        return 2 * (1 - cos(MODES)) / MODES * exp(-t * MODES**2) @ sin(np.outer(MODES, x))

    source = "FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = dxx->u; }"
    equation("quenched", "{end: 0.2, step: 0.002}", source)
    solve("quenched", f"grid.x={axis(0, 1, 50)}")
    assert_calibrated_near(quenched, lambda t, x: np.minimum(x, 1 - x))


# The initial values are the steady state, in which the layer takes half of the fall.
def test_an_insulating_layer_between_two_nodes():
    def steady(t, x):
        return (x + 0.002 * 499 * (x > 0.455)) / (1 + 0.002 * 499) + 0 * t

    source = """
        FIELDS(u);
        INITIAL { f->u = (x + 499 * fmin(fmax(x - 0.454, 0), 0.002)) / (1 + 0.002 * 499); }
        BOUNDARY { f->u = x; }
        FLUX { flux_x->u = -(x > 0.454 && x < 0.456 ? 0.002 : 1) * dx->u; }"""
    equation("layer", "{end: 0.5, step: 0.01}", source)
    solve("layer", f"grid.x={axis(0, 1, 40)}")
    assert_calibrated_near(steady, lambda t, x: x - 0.455)


@pytest.mark.slow
def test_a_hot_patch_on_a_wall():
    def warmed(t, x, y):
        k, few = MODES, MODES[:200]
        patch = 2 * (cos(0.33 * k) - cos(0.61 * k)) / k
        depth = exp(-np.outer(y, k)) * np.expm1(-2 * np.outer(1 - y, k)) / np.expm1(-2 * k)
        rate = few[:, None] ** 2 + few**2
        left = 2 * few[:, None] * patch[:200] / rate * exp(-rate * t[..., None])
        steady = patch * depth @ sin(np.outer(k, x))
        return steady - sin(np.outer(y, few)) @ left @ sin(np.outer(few, x))

    source = """
        FIELDS(u);
        BOUNDARY { f->u = wall == Y_LOW && x > 0.33 && x < 0.61; }
        RATE { rate->u = laplacian->u; }"""
    equation("patch", "{end: 0.1, step: 0.005}", source)
    solve("patch", f"grid={{x: {axis(0, 1, 24)}, y: {axis(0, 1, 24)}}}", variance_samples=4)
    assert_calibrated_near(warmed, lambda t, x, y: np.hypot(abs(x - 0.47) - 0.14, y[:, None]))


def test_a_smooth_run_needs_no_finer_grid():
    assert solve("fisher")["refinement"] == 0


# The front should move. On the user's grid, and on the finer ones, it sticks to the nodes.
@pytest.mark.slow
def test_a_front_that_no_grid_resolves_is_not_converged():
    source = """
        FIELDS(u);
        INITIAL { f->u = x < 0.3; }
        RATE { rate->u = 1e-9 * dxx->u + 1e3 * f->u * (1 - f->u) * (f->u - 0.25); }"""
    equation("stuck", "{end: 1, step: 0.01}", source)
    assert "thinner than a cell" in unconverged("stuck", f"grid.x={axis(0, 1, 8, 'neumann')}")


@pytest.mark.parametrize(("step", "length"), [(1, 0.5), (0.25, 0.5), (0.1, 0.5), (2, 0.1)])
def test_the_band_covers_pulses_in_time(step, length):
    source = """
        PARAMS(length);
        FIELDS(A);
        RATE { rate->A = (fmod(t, 12) < p->length ? 100 / p->length : 0) - 0.1 * f->A; }"""
    equation("infusion", f"{{end: 48, step: {step}}}", source)
    solve("infusion", f"parameters.length={length}")
    t, mean, sd = (dataset("out.h5", f"solution/{name}").ravel() for name in ("time", "mean", "sd"))
    since = np.maximum(t[:, None] - [0, 12, 24, 36], 0)
    doses = 1000 / length * np.expm1(0.1 * np.minimum(since, length)) * exp(-0.1 * since)
    assert_close(mean, doses.sum(axis=1), 1.96 * sd + 1e-3)
    assert sd.max() < 10


def test_a_pulse_that_falls_between_the_steps_is_not_converged():
    source = (
        "FIELDS(A); INITIAL { f->A = 1; } RATE { rate->A = 50 * (t > 3.05 && t < 3.15) - f->A; }"
    )
    equation("missed", "{end: 12, step: 1}", source)
    assert "lower time.step" in unconverged("missed")


def pulsed(t, x, load, on, off):
    """Diffusion at 0.1 between cold walls, of a source whose sine series is `load`."""
    rate = 0.1 * MODES**2
    t, x = np.asarray(t)[..., None], np.asarray(x)[..., None]
    left = exp(-rate * np.maximum(t - off, 0)) - exp(-rate * np.maximum(t - on, 0))
    return np.sum(load / rate * left * sin(MODES * x), axis=-1)


def assert_pulse_is_covered(source, exact, x):
    equation("pulse", "{end: 0.6, step: 0.05}", f"FIELDS(u); {source}")
    result = solve("pulse", f"grid.x={axis(0, 1, 20)}", probes=f"{{t: 0.4, x: {x}}}")
    probe = result["probes"][0]["u"]
    assert_within_bands(result, exact(0.4, x), max_sd=2 * abs(probe["mean"] - exact(0.4, x)))
    assert_close(errors(exact), 0, 1.96 * dataset("out.h5", "solution/sd") + 1e-4)
    assert result["largest_relative_sd"] < 10


@pytest.mark.parametrize(
    ("on", "off", "low", "high", "background"),
    [
        (0.313, 0.337, 0.411, 0.432, 0),
        (0.313, 0.337, 0.411, 0.432, 1),
        (0.301, 0.349, 0.411, 0.432, 0),
        (0.313, 0.397, 0.411, 0.432, 0),
        (0.313, 0.323, 0.31, 0.53, 0),
        (0.327, 0.332, 0.414, 0.417, 0),
    ],
    ids=["half a step", "on a sine", "nearly a step", "over a step", "over nodes", "a speck"],
)
def test_a_source_that_is_local_in_space_and_time(on, off, low, high, background):
    def exact(t, x):
        load = 200 * (cos(MODES * low) - cos(MODES * high)) / MODES
        return pulsed(t, x, load, on, off) + background * exp(-0.1 * pi**2 * t) * sin(pi * x)

    source = f"""
        INITIAL {{ f->u = {background} * sin(M_PI * x); }}
        RATE {{
            rate->u = 0.1 * dxx->u + (t > {on} && t < {off} && x > {low} && x < {high} ? 100 : 0);
        }}"""
    assert_pulse_is_covered(source, exact, 0.42)


# Its tails give the mean a size of 1e-17, which says nothing of the solution's.
def test_a_gaussian_flash_between_the_nodes_and_steps():
    def exact(t, x, width=0.002):
        k = MODES[:50]
        rate = 0.1 * k**2
        load = 200 * pi * width**2 * sin(0.412 * k) * exp(-2.5 * rate * width**2)
        since = np.asarray(t)[..., None] - 0.312
        left = exp((rate * width / 2) ** 2 - rate * np.where(since > 0, since, np.inf))
        return np.sum(load * left * sin(k * np.asarray(x)[..., None]), axis=-1)

    source = """
        RATE {
            rate->u = 0.1 * dxx->u + 100 * exp(-(pow(t - 0.312, 2) + pow(x - 0.412, 2)) / 4e-6);
        }"""
    assert_pulse_is_covered(source, exact, 0.42)


def test_a_pulse_on_the_wall_of_a_field_at_rest():
    source = """
        BOUNDARY { f->u = wall == X_LOW && t > 0.313 && t < 0.323; }
        RATE { rate->u = 0.1 * dxx->u; }"""
    assert_pulse_is_covered(source, lambda t, x: pulsed(t, x, 0.2 * MODES, 0.313, 0.323), 0.1)


def test_a_smooth_source_that_moves_needs_no_finer_grid():
    source = "FIELDS(u); RATE { rate->u = 0.1 * dxx->u + t * sin(2 * M_PI * (x - t)); }"
    equation("moving", "{end: 1, step: 0.02}", source)
    assert solve("moving", f"grid.x={axis(0, 1, 40, 'periodic')}")["refinement"] == 0


def test_an_oscillation_that_drifts_away_is_not_converged():
    source = "FIELDS(u, v); INITIAL { f->u = 1; } RATE { rate->u = f->v; rate->v = -f->u; }"
    equation("swing", "{end: 3000, step: 0.52}", source)
    assert "as large as the solution" in unconverged("swing")
