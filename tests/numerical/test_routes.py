"""A PDE has one answer, by any route, on any ranks, and through any interruption."""

import re
import shutil

import numpy as np
import pytest

from harness import (
    assert_close,
    assert_same_result,
    dataset,
    edit,
    nestor,
    refuses,
    stop_early,
    summary,
    write,
)
from harness.rlimit import limited
from harness.solutions import equation, solve


def assert_agrees(name, share):
    """out.h5 differs from first.h5 by at most that share of the largest value."""
    first, own = dataset("first.h5", name), dataset("out.h5", name)
    assert own.shape == first.shape
    assert first.any()
    assert_close(own, first, share * np.abs(first).max())


def assert_same_as_first(share, *names):
    """The means agree far more closely than their sds."""
    assert_agrees("solution/mean", share / 1e3)
    for name in "solution/sd_space", "solution/samples", *names:
        assert_agrees(name, share)


@pytest.mark.parametrize(
    ("ranks", "threads", "method", "split_space"),
    [
        (None, 4, "direct", "false"),
        (2, 1, "direct", "false"),
        (3, 1, "direct", "false"),
        (3, 1, "direct", "true"),
        (None, 3, "scan", "false"),
        (2, 1, "scan", "false"),
        (3, 1, "scan", "false"),
    ],
)
def test_the_dense_routes_agree_on_any_ranks_and_threads(ranks, threads, method, split_space):
    write("readings.csv", "t,x,v\n0.7,0.4,3.4\n1.93,0.03,3.8\n")
    run = ["brusselator", "grid.x.cells=5", "time.end=3", "data={file: readings.csv, noise: 0.01}"]
    run += ["solve={window: 40, samples: 2, probes: {t: 2.93, x: 0.3}}"]
    first = solve(*run, method="direct")
    shutil.move("out.h5", "first.h5")
    result = solve(*run, method=method, split_space=split_space, ranks=ranks, threads=threads)
    assert (result["method"], result["ranks"]) == (method, ranks or 1)
    assert_same_as_first(1e-8, "solution/sd_time", "probes/sd_time")
    assert_close(result["log_likelihood"], first["log_likelihood"], 1e-7)


@pytest.mark.slow
def test_the_krylov_route_agrees_when_split_in_space():
    write("readings.csv", "t,x,y,c\n0.2,0.45,0.5,0.66\n")
    run = ["plume", "grid.x.cells=7", "grid.y.cells=8", "time.end=0.24"]
    run += ["solve={samples: 1, probes: {t: 0.23, x: 0.5, y: 0.45}}"]
    run += ["data={file: readings.csv, noise: 0.01}"]
    solve(*run, method="direct")
    shutil.move("out.h5", "first.h5")
    solve(*run, method="krylov", variance_samples=200)
    assert_same_as_first(1e-2, "probes/sd_time")
    assert_agrees("solution/sd_time", 0.2)  # An sd from 200 samples has a standard error of 5%.

    solve(*run, method="krylov", variance_samples=2)
    shutil.move("out.h5", "first.h5")
    for ranks in 2, 4:
        solve(*run, method="krylov", variance_samples=2, split_space="true", ranks=ranks)
        assert_same_as_first(1e-3, "solution/sd_time", "probes/sd_time")


# w relaxes quickly to u's second derivative, so its defect dwarfs the error that it causes.
@pytest.mark.slow
def test_the_routes_agree_on_the_grids_error_of_a_stiff_field():
    source = """
        FIELDS(u, w);
        INITIAL { f->u = cos(x / 4); f->w = -cos(x / 4) / 16; }
        FLUX { flux_x->u = f->u * f->u / 2; }
        RATE { rate->u = -dxx->u - dxx->w; rate->w = 1e4 * (dxx->u - f->w); }"""
    equation("flame", "{end: 2, step: 0.25}", source)
    run = ["flame", "grid.x={range: [0, 25.132741228718345], cells: 64, boundary: periodic}"]
    assert solve(*run, method="direct")["refinement"] == 0
    shutil.move("out.h5", "first.h5")
    solve(*run, method="krylov", variance_samples=2)
    assert_agrees("solution/sd_space", 0.01)


def test_the_grids_error_survives_the_rounding_of_the_direct_route():
    source = """
        FIELDS(u, w);
        INITIAL { f->u = f->w = sin(M_PI * x); }
        RATE {
            rate->u = 0.1 * dxx->u + 1e8 * (f->w - f->u);
            rate->w = 0.1 * dxx->w + 1e8 * (f->u - f->w);
        }"""
    equation("exchange", "{end: 2, step: 0.1}", source)
    grid = "grid.x={range: [0, 1], cells: 10, boundary: dirichlet}"
    probe = solve("exchange", grid, method="direct", probes="{t: 2, x: 0.5}")["probes"][0]["u"]
    assert_close(probe["sd_space"], probe["mean"] - np.exp(-0.2 * np.pi**2), relative=0.1)


@pytest.mark.slow
def test_routes_and_ranks_agree_on_the_grids_error_of_a_rough_model():
    source = """
        FIELDS(u, held);
        INITIAL { f->u = hypot(x - 0.9, y - 0.5) < 0.3; }
        BOUNDARY { f->u = x > 0.22 && x < 0.51; }
        FLUX {
            double diffusivity = x + y < 0.93 ? 0.02 : 0.1;
            flux_x->u = -diffusivity * dx->u;
            flux_y->u = -diffusivity * dy->u;
        }
        RATE { rate->u = y > 0.71; rate->held = f->u; }"""
    equation("patchy", "{end: 0.04, step: 0.01}", source)
    run = ["patchy", "grid.x={range: [0, 1], cells: 16, boundary: periodic}"]
    run += ["grid.y={range: [0, 1], cells: 16, boundary: [dirichlet, neumann]}"]
    run += ["solve={order: 1, variance_samples: 2, probes: {t: 0.035, x: 0.52, y: 0.03}}"]
    assert solve(*run, method="krylov")["refinement"] > 1
    shutil.move("out.h5", "first.h5")
    for method, ranks in ("direct", None), ("krylov", 4):
        solve(*run, method=method, split_space="true", ranks=ranks)
        assert_agrees("solution/sd_space", 1e-5)
        assert_agrees("probes/sd_space", 1e-5)


@pytest.mark.parametrize("options", ["", "-ksp_type gmres"], ids=["polynomial", "petsc"])
def test_implicit_steps_agree_however_they_are_solved(options):
    edit("brusselator.c", "f->v = 3;", "f->v = 3 * (0.25 - y * y); f->u *= 0.25 - y * y;")
    run = ["brusselator", "grid.x.cells=7", "time.end=0.5", "parameters.diffusion=0.1"]
    run += ["grid.y={range: [0, 0.5], cells: 5, boundary: [neumann, dirichlet]}"]
    run += ["solve={samples: 1, probes: [], refinements: 0, window: 10, tolerance: 1e-9}"]
    solve(*run, method="direct")
    shutil.move("out.h5", "first.h5")
    env = {"PETSC_OPTIONS": options}
    solve(*run, method="krylov", variance_samples=2, split_space="true", ranks=3, env=env)
    assert_same_as_first(1e-2)


@pytest.mark.parametrize("method", ["direct", "krylov"])
@pytest.mark.slow
def test_a_stopped_solve_resumes_on_other_ranks(method):
    run = (
        f"solve burgers-measured.yaml --set grid.x.cells=12 --set 'solve={{method: {method},"
        " window: 30, samples: 1, variance_samples: 2, split_space: true}'"
        " --set 'solve.probes={t: 0.5, x: 0.1}'"
    )
    nestor(f"{run} -o first.h5")
    for _ in range(6):
        stop_early(f"{run} -o out.h5")
    refuses("grid.x.cells was 12 and is now 14", f"{run} -o out.h5 --set grid.x.cells=14")
    assert re.search("resuming from [6-9]", nestor(f"{run} -o out.h5", ranks=2).stderr)
    assert_same_as_first(1e-4, "solution/sd_time", "probes/sd")


def test_a_stopped_solve_keeps_its_comparison_with_finer_grids():
    run = "solve burgers.yaml --set grid.x.cells=30 --set solve.window=50 --threads 1"
    for _ in range(2):
        stop_early(f"{run} -o parts.h5")
    assert summary(f"{run} -o parts.h5")["refinement"] > 1
    nestor(f"{run} -o whole.h5")
    for name in "solution/sd_time", "solution/sd_space", "probes/sd":
        assert_close(dataset("parts.h5", name), dataset("whole.h5", name), 1e-12)


def test_a_stopped_fit_resumes_with_the_same_bits():
    run = "fit burgers-measured.yaml --set grid.x.cells=20 --set fit.method=direct"
    for _ in range(2):
        stop_early(f"{run} -o parts.h5")
    nestor(f"{run} -o parts.h5")
    nestor(f"{run} -o whole.h5")
    assert_same_result("parts.h5", "whole.h5")


# One dense block would take 8 GB.
def test_a_large_grid_takes_little_memory():
    result = summary(
        "solve allen-cahn-2d.yaml --threads 1 --set grid.x.cells=128 --set grid.y.cells=128"
        " --set time.end=0.01 --set time.step=0.0025"
        " --set solve.variance_samples=2 --set solve.probes=[]",
        **limited(memory=3 * 10**9),
    )
    assert (result["method"], result["unknowns"]) == ("krylov", 127**2)
