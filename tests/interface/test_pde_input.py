"""What `solve` says of bad input, and what it writes."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import assert_close, fails, nestor, refuses, summary, write
from harness.pictures import picture_of


def write_equation(source):
    """wrong.yaml has no grid, and the source starts on line 2 of wrong.c."""
    write("wrong.c", f"#include <nestor/pde.h>\n{source}\n")
    write("wrong.yaml", "model: wrong.c\ntime: {end: 2, step: 0.1}\n")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("time.step=0", "time.step must be a number above 0"),
        ("time.step=-0.1", "time.step must be a number above 0"),
        ("time={end: 2}", "time.step is missing"),
        ("time={step: 0.1}", "time.end is missing"),
        ("time.step=1e-12", "the limit is 100000000"),
        ("grid.x.cells=900000000", "this run cannot fit: it needs .* fewer cells"),
        ("grid.x.cells=1e12", "this grid cannot fit"),
        ("grid.x.cells=2", "at least 4"),
        ("grid.x.boundary=peridic", "did you mean 'periodic'"),
        ("grid.x.boundary=[periodic, neumann]", "so the other must be too"),
        ("grid.x.range=[1, -1]", "needs a range of two numbers"),
        ("grid.z={range: [0, 1], cells: 8, boundary: neumann}", "a grid with z needs y too"),
        ("grid={}", "has a BOUNDARY block, so it needs a grid"),
        (
            "solve.probes=[{t: 1, x: 1.5}]",
            "probe is outside the domain: x is 1.5, and runs from -1 to 1",
        ),
        ("solve.probes=[{t: 2, x: 0}]", "probe is outside the domain: t is 2"),
        ("solve.probes=[{t: 1}]", "probe needs a number for x"),
        ("solve.length=1", "only a Matérn prior has a length"),
        ("time.horizon=10", "'time.horizon' does not apply to a PDE"),
        ("data=burgers-readings.csv", "data.noise must give the sd of the measurements of 'u'"),
    ],
)
def test_bad_settings_are_refused(setting, message):
    refuses(message, "solve burgers.yaml --set", setting)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train burgers.yaml", "this model is a PDE, which .train. does not take"),
        ("solve pendulum.yaml", ".solve. takes a model with FIELDS"),
        ("train pendulum.yaml --set grid.x.cells=10", "'grid' is only for a PDE"),
        ("fit burgers.yaml", ".fit. needs measurements"),
        (
            "fit burgers-measured.yaml --set fit.method=pmmh",
            "a PDE is fitted by fit.method importance",
        ),
        ("fit burgers-measured.yaml --set fit.chains=2", "takes only .* remove fit.chains"),
        ("fit burgers-measured.yaml --set fit.particles=9", "at least 100"),
        ("fit nile.yaml --set fit.method=importance", "importance is only for a PDE"),
        ("fit nile.yaml --set fit.solves=1000", "'fit.solves' is only for a PDE"),
        ("solve burgers-measured.yaml --set parameters={}", "needs a value for 'viscosity'"),
    ],
)
def test_a_command_must_suit_the_run_file(command, message):
    refuses(message, command)


def test_a_grid_too_large_for_the_direct_solver_is_sent_to_krylov():
    run = "solve allen-cahn-2d.yaml --set solve.method=direct --set grid.x.cells=4000"
    refuses("cannot fit.* use solve.method krylov", run, ranks=2)


def test_a_measurement_must_be_in_the_domain():
    write("readings.csv", "t,x,u\n0.5,0,1\n0.5,3,1\n")
    refuses(
        "^readings.csv:3: this measurement is outside the domain",
        "solve burgers-measured.yaml --set data.file=readings.csv",
    )


@pytest.mark.parametrize("command", ["solve", "fit"])
def test_the_summary_says_how_the_measurements_were_read(command):
    write_equation("PARAMS(k); FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = -p->k * f->u; }")
    write("decay.csv", "u,day\n0.61,0.5\n,0.7\n0.37,1\n0.22,1.5\n")
    run = (
        f"{command} wrong.yaml --force --set 'data={{file: decay.csv, noise: 0.01}}'"
        " --set parameters.k=1 --set 'priors.k=lognormal(0, 1)' --set time.step=0.3"
    )
    result = summary(run)
    assert (result["rows"], result["time_column"]) == (4, "day")
    assert_close(result["step"], 2 / 7, 1e-12)
    line = "4 rows of decay.csv, timed by the column 'day', with steps of at most 0.285714"
    assert line in nestor(run).stdout


def test_a_solution_that_blows_up_says_when():
    write_equation("FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = f->u * f->u; }")
    fails(r"blows up near t = (0\.99|1,|1\.00).*'u'", "solve wrong.yaml")


def test_a_pde_may_not_sample():
    write_equation("FIELDS(u); INITIAL { sample(f->u, normal(1, 0.1)); } RATE { rate->u = 1; }")
    refuses("^wrong.c:2:.*a PDE has no randomness", "solve wrong.yaml")


def test_a_block_that_gives_nan_is_named_with_the_time_and_place():
    write_equation("""PARAMS(a[4]); FIELDS(u);
        INITIAL { f->u = log(x + p->a[0]); }
        BOUNDARY { f->u = sqrt(p->a[1] - t); }
        FLUX { flux_x->u = sqrt(p->a[2] - t); }
        RATE { rate->u = dxx->u + sqrt(p->a[3] - t); }""")
    run = "solve wrong.yaml --set 'grid.x={range: [0, 1], cells: 8, boundary: dirichlet}'"
    for values, message in [
        ([-0.5, 9, 9, 9], "^wrong.c:3: INITIAL gives NaN .* 'u' at t = 0, x = 0.125"),
        ([9, 0.55, 9, 9], "^wrong.c:4: BOUNDARY gives NaN .* t = 0.55, x = 0;"),
        ([9, 9, 0.55, 9], "^wrong.c:5: FLUX gives NaN .* t = 0.55"),
    ]:
        fails(message, run, "--set", f"parameters.a={values}")
    fails(
        "^wrong.c:6: RATE gives NaN .* t = 0, x = 0.125, where u = 2.2",
        f"{run} --set 'parameters.a=[9, 9, 9, -1]' --set solve.method=krylov"
        " --set solve.split_space=true",
        ranks=2,
    )


def test_petsc_takes_its_own_options():
    done = nestor(
        "solve exponential.yaml --json --set solve.method=krylov --set solve.variance_samples=2"
        " -window_ksp_converged_reason -pc_type jacobi -ksp_type gmres -ksp_rtl 1e-9"
    )
    assert_close(json.loads(done.stdout)["probes"][1]["u"]["mean"], 0.367870580483, 1e-9)
    assert "window_ solve converged" in done.stderr
    assert re.findall("PETSc had no use for (.*)", done.stderr) == ["-ksp_rtl"]
    refuses("PETSc refuses its options: .*magic", "solve exponential.yaml --force -pc_type magic")


def test_check_describes_a_pde():
    result = summary("check wave.yaml")
    assert result["methods"]["solve"]["admitted"] is True
    assert result["methods"]["fit"]["admitted"] is False
    assert result["method"] == "direct"
    assert result["memory_bytes"] > 1e8


def test_a_solution_on_a_plane_is_described_in_xdmf_and_drawn():
    name = "it's <a&b>"
    nestor(
        "solve allen-cahn-2d.yaml --set grid.x.cells=8 --set grid.y.cells=6"
        " --set solve.save_every=20 -o",
        f"{name}.h5",
    )
    xdmf = ElementTree.parse(f"{name}.xdmf")
    assert [float(time.get("Value")) for time in xdmf.iter("Time")] == [0, 0.2, 0.4, 0.5]
    slab, data = xdmf.findall(".//Attribute[@Name='u_sd']/DataItem")[-1]
    assert " ".join(slab.text.split()) == "3 0 0 0 1 1 1 1 1 7 9 1"
    assert (data.get("Dimensions"), data.text) == ("4 7 9 1", f"{name}.h5:/solution/sd")
    assert "sd of u at t = 0.5" in picture_of(f"{name}.h5")


@pytest.mark.parametrize("run", ["fisher", "lotka-volterra"])
def test_a_solution_on_a_line_or_at_a_point_is_drawn_with_its_band(run):
    nestor(f"solve {run}.yaml")
    assert "95% band" in picture_of(f"{run}.solve.h5")


def test_only_nestors_own_xdmf_is_replaced():
    nestor("solve fisher.yaml")
    Path("fisher.solve.h5").unlink()
    assert Path("fisher.solve.xdmf").exists()
    nestor("solve fisher.yaml")
    write("other.xdmf", "mine")
    refuses("other.xdmf: this file exists", "solve fisher.yaml -o other.h5")
