# shellcheck shell=bash
# What `solve` says of bad input, and what it writes.

# shellcheck source=/dev/null
source "$ROOT/tests/cli/pde_helpers.sh"

test_bad_run_files_are_refused() {
    local pattern setting
    while IFS='|' read -r pattern setting; do
        refuses "$pattern" solve burgers.yaml --set "$setting" </dev/null
    done <<'END'
time.step must be a number above 0|time.step=0
time.step must be a number above 0|time.step=-0.1
time.step is missing|time={end: 2}
time.end is missing|time={step: 0.1}
the limit is 100000000|time.step=1e-12
this run cannot fit: it needs .* fewer cells|grid.x.cells=900000000
this grid cannot fit|grid.x.cells=1e12
at least 4|grid.x.cells=2
did you mean 'periodic'|grid.x.boundary=peridic
so the other must be too|grid.x.boundary=[periodic, neumann]
needs a range of two numbers|grid.x.range=[1, -1]
a grid with z needs y too|grid.z={range: [0, 1], cells: 8, boundary: neumann}
has a BOUNDARY block, so it needs a grid|grid={}
probe is outside the domain: x is 1.5, and runs from -1 to 1|solve.probes=[{t: 1, x: 1.5}]
probe is outside the domain: t is 2|solve.probes=[{t: 2, x: 0}]
probe needs a number for x|solve.probes=[{t: 1}]
only a Matérn prior has a length|solve.length=1
'time.horizon' does not apply to a PDE|time.horizon=10
data.noise must give the sd of the measurements of 'u'|data=burgers-readings.csv
END
    RANKS=2 refuses 'cannot fit.* use solve.method krylov' solve allen-cahn-2d.yaml --set solve.method=direct --set grid.x.cells=4000
    refuses 'this model is a PDE, which .train. does not take' train burgers.yaml
    refuses '.solve. takes a model with FIELDS' solve pendulum.yaml
    refuses "'grid' is only for a PDE" train pendulum.yaml --set grid.x.cells=10
    refuses '.fit. needs measurements' fit burgers.yaml
    refuses 'a PDE is fitted by fit.method direct' fit burgers-measured.yaml --set fit.method=pmmh
    refuses "needs a value for 'viscosity'" solve burgers-measured.yaml --set 'parameters={}'
    printf 't,x,u\n0.5,0,1\n0.5,3,1\n' >readings.csv
    refuses '^readings.csv:3: this measurement is outside the domain' solve burgers-measured.yaml --set data.file=readings.csv
}

test_a_model_that_goes_wrong_says_where_and_when() {
    equation wrong '{end: 2, step: 0.1}' 'FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = f->u * f->u; }'
    ends_with 1 "blows up near t = (0\.99|1,|1\.00).*'u'" solve wrong.yaml
    equation wrong '{end: 2, step: 0.1}' 'FIELDS(u); INITIAL { sample(f->u, normal(1, 0.1)); } RATE { rate->u = 1; }'
    refuses '^wrong.c:2:.*a PDE has no randomness' solve wrong.yaml
    equation wrong '{end: 2, step: 0.1}' 'PARAMS(a[4]); FIELDS(u);
        INITIAL { f->u = log(x + p->a[0]); }
        BOUNDARY { f->u = sqrt(p->a[1] - t); }
        FLUX { flux_x->u = sqrt(p->a[2] - t); }
        RATE { rate->u = dxx->u + sqrt(p->a[3] - t); }'
    local run=(solve wrong.yaml --set 'grid.x={range: [0, 1], cells: 8, boundary: dirichlet}')
    ends_with 1 "^wrong.c:3: INITIAL gives NaN .* 'u' at t = 0, x = 0.125" "${run[@]}" --set 'parameters.a=[-0.5, 9, 9, 9]'
    ends_with 1 '^wrong.c:4: BOUNDARY gives NaN .* t = 0.55, x = 0;' "${run[@]}" --set 'parameters.a=[9, 0.55, 9, 9]'
    ends_with 1 '^wrong.c:5: FLUX gives NaN .* t = 0.55' "${run[@]}" --set 'parameters.a=[9, 9, 0.55, 9]'
    RANKS=2 ends_with 1 '^wrong.c:6: RATE gives NaN .* t = 0, x = 0.125, where u = 2.2' "${run[@]}" --set 'parameters.a=[9, 9, 9, -1]' \
        --set solve.method=krylov --set solve.split_space=true
}

test_petsc_takes_its_own_options() {
    nestor solve exponential.yaml --json --set solve.method=krylov --set solve.variance_samples=2 \
        -window_ksp_converged_reason -pc_type jacobi -ksp_type gmres -ksp_rtl 1e-9 >out.json 2>notes.txt
    is_near out.json .probes[1].u.mean 0.367870580483 1e-9
    grep -q 'window_ solve converged' notes.txt
    [[ $(grep 'no use' notes.txt) == *'PETSc had no use for -ksp_rtl' ]]
    refuses 'PETSc refuses its options: .*magic' solve exponential.yaml --force -pc_type magic
}

test_results_are_described_and_drawn() {
    nestor check wave.yaml --json >check.json
    holds check.json '.methods.solve.admitted and (.methods.fit.admitted | not) and .method == "direct" and .memory_bytes > 1e8'
    local name="it's <a&b>"
    nestor solve allen-cahn-2d.yaml --set grid.x.cells=8 --set grid.y.cells=6 --set solve.save_every=20 -o "$name.h5" >/dev/null
    python3 - "$name" <<'END'
import sys, xml.etree.ElementTree as xml
root = xml.parse(sys.argv[1] + ".xdmf")
assert [float(time.get("Value")) for time in root.iter("Time")] == [0, 0.2, 0.4, 0.5]
slab, data = root.findall(".//Attribute[@Name='u_sd']/DataItem")[-1]
assert slab.text.split() == "3 0 0 0 1 1 1 1 1 7 9 1".split(), slab.text
assert (data.get("Dimensions"), data.text) == ("4 7 9 1", sys.argv[1] + ".h5:/solution/sd")
END
    nestor plot "$name.h5" -o map.svg
    grep -q 'sd of u at t = 0.5' map.svg
    for run in fisher lotka-volterra; do
        nestor solve $run.yaml >/dev/null
        nestor plot $run.solve.h5 -o $run.svg
        grep -q '95% band' $run.svg
    done
    # Its own description is no obstacle to another run, but someone else's is.
    rm fisher.solve.h5
    nestor solve fisher.yaml >/dev/null
    echo mine >other.xdmf
    refuses 'other.xdmf: this file exists' solve fisher.yaml -o other.h5
}
