"""Robin and nonlinear conditions, kinds by field, and fields that do not move."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sin
from scipy import integrate, optimize

from harness import assert_close, dataset, fails, nestor, refuses
from harness.solutions import (
    assert_within_bands,
    coverage,
    equation,
    errors,
    probed,
    solve,
)

slow = pytest.mark.slow


def axis(name, boundary, cells=16):
    return f"grid.{name}={{range: [0, 1], cells: {cells}, boundary: {boundary}}}"


def assert_solves(formula, tolerance):
    assert_close(errors(formula), 0, tolerance)
    assert coverage(formula) >= 0.9


def cooling_slab(t, x):
    """Starts at 1, with du/dn = 0 at x = 0 and -2 u at x = 1."""
    roots = [
        optimize.brentq(lambda k: k * sin(k) - 2 * cos(k), n * pi, (n + 0.5) * pi) for n in range(9)
    ]
    return sum(4 * sin(k) / (2 * k + sin(2 * k)) * cos(k * x) * exp(-k * k * t) for k in roots)


@pytest.mark.parametrize(
    "condition",
    [
        "f->u = wall == X_HIGH ? -2 * f->u : 0;",
        "if (x > 0.5) f->u *= -2;",
        pytest.param("double *u = &f->u; if (wall == X_HIGH) *u = -2 * *u;", marks=slow),
    ],
)
def test_a_slab_cools_through_a_robin_wall(condition):
    source = f"""FIELDS(u); INITIAL {{ f->u = 1; }} RATE {{ rate->u = laplacian->u; }}
        BOUNDARY {{ {condition} }}"""
    equation("slab", "{end: 1, step: 0.01}", source)
    result = solve("slab", axis("x", "neumann", 50), probes="[{t: 1, x: 1}, {t: 0.3, x: 0.41}]")
    assert_close(cooling_slab(1, 1), 0.175201, 1e-6)
    assert_within_bands(result, [cooling_slab(1, 1), cooling_slab(0.3, 0.41)], max_sd=2e-4)


def test_a_derivative_may_equal_the_solution():
    source = """FIELDS(u); INITIAL { f->u = exp(x); } RATE { rate->u = dxx->u; }
        BOUNDARY { f->u = wall == X_HIGH ? f->u : -f->u; }"""
    equation("rising", "{end: 0.5, step: 0.02}", source)
    solve("rising", axis("x", "neumann", 24))
    assert_solves(lambda t, x: exp(x + t), 2e-3)


@slow
def test_values_that_are_summed_or_set_through_a_pointer_keep_their_meaning():
    source = """FIELDS(u, v);
        static void put(double *target, double value) { *target = value; }
        INITIAL { for (int k = 0; k < 2; k++) f->u += x / 2; f->v = f->u; }
        BOUNDARY { f->u += x; if (wall == X_HIGH) put(&f->v, 1); }
        RATE { rate->u = dxx->u; rate->v = dxx->v; }"""
    equation("still", "{end: 1, step: 0.1}", source)
    solve("still", axis("x", "{u: dirichlet, v: [dirichlet, neumann]}"))
    assert_close(errors(lambda t, x: (x, x)), 0, 1e-9)


@slow
def test_a_radiating_wall_matches_scipy():
    source = """FIELDS(u); INITIAL { f->u = 1 + 0.5 * x; } FLUX { flux_x->u = -f->u * dx->u; }
        BOUNDARY { f->u = wall == X_LOW ? 1 : -0.3 * pow(f->u, 4); }"""
    equation("hot", "{end: 0.4, step: 0.01}", source)
    result = solve("hot", axis("x", "[dirichlet, neumann]", 32), probes="{t: 0.4, x: 1}")

    cells = 400

    def rates(_, u):
        flux = np.append(-cells * np.diff(np.append(1, u) ** 2 / 2), 0.3 * u[-1] ** 5)
        return -cells * np.diff(flux) * np.append(np.ones(cells - 1), 2)

    start = 1 + 0.5 * np.arange(1, cells + 1) / cells
    exact = integrate.solve_ivp(rates, [0, 0.4], start, "BDF", rtol=1e-9, atol=1e-10).y[-1, -1]
    assert_within_bands(result, exact, max_sd=5e-4)


# Each wall has other kinds. The Neumann conditions are nonlinear, and read the other field, whose
# value may be a Dirichlet one. The field s does not move, and w is driven by a derivative.
COUPLED = """FIELDS(a, b, s, w);
    static double wave(double x, double y, double z) { return exp(0.5 * x - 0.4 * y + 0.3 * z); }
    static double decay(double t) { return exp(-t); }
    INITIAL { f->a = wave(x, y, z); f->b = 1 / f->a; }
    BOUNDARY {
        double outward = (wall % 2 ? 1 : -1) * (wall < Y_LOW ? 0.5 : wall < Z_LOW ? -0.4 : 0.3);
        double a = f->a, b = f->b;
        bool a_is_given = wall == X_LOW || wall == Y_HIGH || wall == Z_LOW;
        bool b_is_given = wall == Y_LOW || wall == Y_HIGH;
        f->a = a_is_given ? decay(t) * wave(x, y, z) : outward * a * a * b / decay(2 * t);
        f->b = b_is_given ? decay(t) / wave(x, y, z) : -outward * decay(2 * t) / a;
    }
    FLUX {
        flux_x->a = -0.2 * dx->a;
        flux_y->a = -0.2 * dy->a;
        flux_z->a = -0.2 * dz->a;
    }
    RATE {
        double square = 0.25 + 0.16 * (DIMENSIONS > 1) + 0.09 * (DIMENSIONS > 2);
        rate->a = -(1 + 0.2 * square) * f->a;
        rate->b = 0.2 * laplacian->b - (1 + 0.2 * square) * f->b;
        rate->s = f->a;
        rate->w = dx->a;
    }"""
COUPLED_KINDS = {
    "x": "{a: [dirichlet, neumann], b: neumann, s: none}",
    "y": "{a: [neumann, dirichlet], b: dirichlet}",
    "z": "{a: [dirichlet, neumann], b: neumann, s: dirichlet}",
}


def coupled(t, x, y=0, z=0):
    wave = exp(0.5 * x - 0.4 * y + 0.3 * z)
    return exp(-t) * wave, exp(-t) / wave, (1 - exp(-t)) * wave, 0.5 * (1 - exp(-t)) * wave


def solve_coupled(dimensions, cells, **options):
    source = f"#include <stdbool.h>\n#define DIMENSIONS {dimensions}\n{COUPLED}"
    equation("coupled", "{end: 0.4, step: 0.025}", source)
    axes = [axis(name, COUPLED_KINDS[name], cells) for name in "xyz"[:dimensions]]
    return solve("coupled", *axes, variance_samples=4, **options)


@pytest.mark.parametrize(
    ("dimensions", "cells", "method", "ranks"),
    [
        pytest.param(1, 8, "direct", None, marks=pytest.mark.sanitized),
        pytest.param(1, 8, "scan", 2, marks=slow),
        pytest.param(1, 6, "krylov", 3, marks=slow),
        pytest.param(2, 5, "direct", 2, marks=slow),
        pytest.param(2, 8, "krylov", 4, marks=slow),
        pytest.param(3, 5, "krylov", 2, marks=slow),
    ],
)
def test_coupled_conditions_of_mixed_kinds(dimensions, cells, method, ranks):
    solve_coupled(dimensions, cells, method=method, ranks=ranks, split_space=method == "krylov")
    assert_solves(coupled, 0.1 / cells**2)
    assert np.all(dataset("out.h5", "solution/sd")[..., 0, 0] == 0)


@slow
def test_errors_fall_at_the_second_order_with_mixed_kinds():
    largest = []
    for cells in 8, 16:
        solve_coupled(2, cells, method="krylov")
        largest.append(np.abs(errors(coupled)).reshape(-1, 4).max(axis=0))
    assert_close(np.log2(largest[0] / largest[1]), 2, 0.3)


def test_probes_beside_a_mixed_wall_read_each_field():
    result = solve_coupled(1, 8, probes="[{t: 0.31, x: 0}, {t: 0.4, x: 0.05}]")
    exact = coupled(np.array([0.31, 0.4]), np.array([0, 0.05]))
    assert_close(probed(result, "mean", "a")[0], exact[0][0], 1e-12)
    for field, values in zip("absw", exact, strict=True):
        assert_close(probed(result, "mean", field), values, 1e-12 + 2 * probed(result, "sd", field))
        assert np.all(probed(result, "sd", field) < 1e-3)


COLUMNS = {
    "plain": """FIELDS(c, s); BOUNDARY { f->c = wall == X_LOW; }
        FLUX { flux_x->c = f->c - 0.02 * dx->c; }
        RATE { rate->s = 2 * (f->c - f->s); rate->c = -rate->s; }""",
    "coefficient": """FIELDS(c, s); BOUNDARY { f->c = wall == X_LOW; f->s = 0; }
        FLUX { flux_x->c = f->c - 0.05 / (1 + f->s) * dx->c; }
        RATE { rate->s = 2 * (f->c - f->s); rate->c = -rate->s; }""",
    "zero parameter": """FIELDS(c[2]); BOUNDARY { f->c[0] = wall == X_LOW; }
        RATE {
            for (int i = 0; i < 2; i++)
                rate->c[i] = p->diffusion[i] * laplacian->c[i] + 2 * (f->c[1 - i] - f->c[i]);
        }""",
}


@pytest.mark.parametrize(
    "column", [name if name == "plain" else pytest.param(name, marks=slow) for name in COLUMNS]
)
def test_an_immobile_field_is_not_pinned(column):
    equation("column", "{end: 2, step: 0.05}", f"PARAMS(diffusion[2]); {COLUMNS[column]}")
    solve("column", axis("x", "[dirichlet, neumann]", 30), "parameters.diffusion=[0.1, 0]")
    times, inlet = dataset("out.h5", "solution/time"), dataset("out.h5", "solution/mean")[:, 0]
    assert_close(inlet[:, 0], 1)
    assert_close(inlet[:, 1], 1 - exp(-2 * times), 5e-4)


@slow
def test_a_field_that_starts_to_move_late_is_pinned():
    source = """FIELDS(u); INITIAL { f->u = sin(M_PI * x); }
        RATE { rate->u = t > 0.5 && f->u > -1 ? pow(t - 0.5, 2) * dxx->u : 0; }"""
    equation("late", "{end: 1, step: 0.01}", source)
    solve("late", axis("x", "dirichlet"))
    assert_solves(lambda t, x: sin(pi * x) * exp(-(pi**2) * np.maximum(t - 0.5, 0) ** 3 / 3), 2e-3)
    message = "'u' moves along x, so the wall X_LOW needs a condition"
    refuses(message, "solve late.yaml --set", axis("x", "[none, dirichlet]"))


@slow
def test_a_field_is_free_along_an_axis_on_which_it_does_not_move():
    source = """FIELDS(u); INITIAL { f->u = sin(M_PI * x) * (1 + y); }
        RATE { rate->u = 0.1 * dxx->u; }"""
    equation("layers", "{end: 0.5, step: 0.05}", source)
    solve("layers", axis("x", "dirichlet", 12), axis("y", "dirichlet", 4))
    assert_solves(lambda t, x, y: sin(pi * x) * (1 + y) * exp(-0.1 * pi**2 * t), 5e-3)


@slow
def test_a_velocity_that_boundary_leaves_out_follows_its_equation():
    source = """FIELDS(u, v); INITIAL { f->u = sin(x); f->v = cos(x); }
        BOUNDARY { f->u = sin(x + t); } RATE { rate->u = f->v; rate->v = dxx->u; }"""
    equation("driven", "{end: 1, step: 0.02}", source)
    solve("driven", axis("x", "dirichlet", 24))
    assert_solves(lambda t, x: (sin(x + t), cos(x + t)), 0.05)


@slow
def test_a_system_of_first_order_takes_a_condition_on_one_field():
    source = """FIELDS(h, q); INITIAL { f->h = cos(M_PI * x); }
        FLUX { flux_x->h = f->q; } RATE { rate->q = -dx->h; }"""
    equation("basin", "{end: 0.8, step: 0.02}", source)
    solve("basin", axis("x", "{h: none, q: dirichlet}", 24))
    assert_solves(lambda t, x: (cos(pi * x) * cos(pi * t), sin(pi * x) * sin(pi * t)), 0.01)


@pytest.mark.parametrize(
    ("block", "boundary", "message"),
    [
        ("BOUNDARY { f->u = -2 * f->u; }", "dirichlet", "reads the solution to set 'u' on X_LOW"),
        ("BOUNDARY { f->u = f->v; }", "{u: [neumann, dirichlet], v: neumann}", "'u' on X_HIGH"),
        ("BOUNDARY { f->u -= 20; f->u *= -2; }", "neumann", "adds to 'u' on the neumann wall"),
        ("INITIAL { f->v = 2 * f->u; f->u = x; }", "neumann", "INITIAL computes 'v' from a field"),
        ("BOUNDARY { f->u = dx->u; }", "neumann", "INITIAL and BOUNDARY no derivative"),
        ("FLUX { flux_x->u = dxx->u; }", "neumann", "FLUX the first three"),
    ],
)
def test_a_block_may_not_read_what_it_is_not_given(block, boundary, message):
    source = f"FIELDS(u, v); RATE {{ rate->u = dxx->u; rate->v = dxx->v; }}\n{block}"
    equation("wrong", "{end: 1, step: 0.1}", source)
    refuses(f"^wrong.c:3: .*{message}", "solve wrong.yaml --set", axis("x", boundary))


@slow
def test_a_dirichlet_value_that_reads_the_solution_only_later_is_refused_then():
    source = """FIELDS(u, v); RATE { rate->u = dxx->u; rate->v = dxx->v + 1; }
        BOUNDARY { f->u = f->v > 0.55; f->v = 0; }"""
    equation("relay", "{end: 1, step: 0.1}", source)
    kinds = axis("x", "{u: dirichlet, v: neumann}", 4)
    fails("^relay.c:3: BOUNDARY reads the solution to set 'u'", "solve relay.yaml --set", kinds)


@pytest.mark.parametrize(
    ("boundary", "message"),
    [
        ("{u: dirichlet, w: none}", "FIELDS has no 'w'"),
        ("{v: dirichlet}", "leaves out 'u', which has a flux or a derivative along x"),
        ("{u: periodic, v: neumann}", "periodic for one field"),
        ("{u: [dirichlet], v: none}", "needs a boundary"),
        ("{u: nuemann}", "did you mean 'neumann'"),
        ("none", "'v' moves along x, so the wall X_LOW needs a condition"),
    ],
)
def test_bad_kinds_are_refused(boundary, message):
    refuses(message, "solve wave.yaml --set", axis("x", boundary))


def test_a_value_that_an_immobile_field_ignores_is_pointed_out():
    source = "FIELDS(s); BOUNDARY { f->s = 5; } RATE { rate->s = 1; }"
    equation("local", "{end: 1, step: 0.1}", source)
    done = nestor("solve local.yaml -o out.h5 --set", axis("x", "dirichlet", 4))
    assert "'s' does not move along x" in done.stderr
    assert_close(errors(lambda t, x: t + 0 * x), 0, 1e-9)
