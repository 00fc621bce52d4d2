# shellcheck shell=bash
# A PDE has one answer, by any route, on any ranks, and through any interruption.

# shellcheck source=/dev/null
source "$ROOT/tests/cli/pde_helpers.sh"

# same_as_first SHARE: the means agree far more closely than their sds.
same_as_first() {
    agree first.h5 out.h5 /solution/mean "$1 / 1e3"
    for figure in /solution/{sd_space,samples} "${@:2}"; do
        agree first.h5 out.h5 "$figure" "$1"
    done
}

test_the_dense_routes_agree_on_any_ranks_and_threads() {
    printf 't,x,v\n0.7,0.4,3.4\n1.93,0.03,3.8\n' >readings.csv
    local run=(brusselator grid.x.cells=5 time.end=3 window=40 samples=2 'probes={t: 2.93, x: 0.3}' 'data={file: readings.csv, noise: 0.01}')
    solve "${run[@]}" method=direct
    cp out.h5 first.h5
    local likelihood ranks threads settings
    likelihood=$(jq .log_likelihood out.json)
    while read -r ranks threads settings; do
        # shellcheck disable=SC2086
        RANKS=${ranks#1} THREADS=$threads solve "${run[@]}" $settings </dev/null
        same_as_first 1e-8 /solution/sd_time /probes/sd_time
        is_near out.json .log_likelihood "$likelihood" 1e-7
    done <<'END'
1 4 method=direct
2 1 method=direct
3 1 method=direct
3 1 method=direct split_space=true
1 3 method=scan
2 1 method=scan
3 1 method=scan
END
}

test_the_krylov_route_agrees_when_split_in_space() {
    printf 't,x,y,c\n0.2,0.45,0.5,0.66\n' >readings.csv
    local run=(plume grid.x.cells=7 grid.y.cells=8 time.end=0.24 samples=1 'probes={t: 0.23, x: 0.5, y: 0.45}'
        'data={file: readings.csv, noise: 0.01}')
    solve "${run[@]}" method=direct
    cp out.h5 first.h5
    # Each sd from 200 samples has a standard error of 5%.
    solve "${run[@]}" method=krylov variance_samples=200
    same_as_first 1e-2 /probes/sd_time
    agree first.h5 out.h5 /solution/sd_time 0.2
    solve "${run[@]}" method=krylov variance_samples=2
    cp out.h5 first.h5
    for ranks in 2 4; do
        RANKS=$ranks solve "${run[@]}" method=krylov variance_samples=2 split_space=true
        same_as_first 1e-3 /solution/sd_time /probes/sd_time
    done
}

# The first is solved by the polynomial, and the second by PETSc.
test_implicit_steps_agree_however_they_are_solved() {
    local run=(brusselator 'grid.y={range: [0, 0.5], cells: 5, boundary: [neumann, dirichlet]}' grid.x.cells=7 time.end=0.5
        samples=1 'probes=[]' parameters.diffusion=0.1 refinements=0 window=10 tolerance=1e-9)
    sed -i 's/f->v = 3;/f->v = 3 * (0.25 - y * y);\n    f->u *= 0.25 - y * y;/' brusselator.c
    solve "${run[@]}" method=direct
    cp out.h5 first.h5
    for options in '' '-ksp_type gmres'; do
        PETSC_OPTIONS=$options RANKS=3 solve "${run[@]}" method=krylov variance_samples=2 split_space=true
        same_as_first 1e-2
    done
}

test_a_stopped_solve_resumes_on_other_ranks() {
    local run=(burgers-measured.yaml --json --set grid.x.cells=12 --set solve.window=30 --set solve.samples=1
        --set solve.variance_samples=2 --set solve.split_space=true --set 'solve.probes={t: 0.5, x: 0.1}')
    for method in direct krylov; do
        nestor solve "${run[@]}" --set solve.method=$method -o first.h5 --force >/dev/null
        rm -f out.h5
        for _ in 1 2 3 4 5 6; do
            stop_early solve "${run[@]}" --set solve.method=$method -o out.h5
        done
        refuses 'grid.x.cells was 12 and is now 14' solve "${run[@]}" --set solve.method=$method -o out.h5 --set grid.x.cells=14
        RANKS=2 nestor solve "${run[@]}" --set solve.method=$method -o out.h5 >/dev/null 2>notes.txt
        grep -q 'resuming from [6-9]' notes.txt
        same_as_first 1e-4 /solution/sd_time /probes/sd
    done
    for _ in 1 2; do
        stop_early fit burgers-measured.yaml --set grid.x.cells=20
    done
    nestor fit burgers-measured.yaml --set grid.x.cells=20 >/dev/null
    nestor fit burgers-measured.yaml --set grid.x.cells=20 -o whole.h5 >/dev/null
    same_result burgers-measured.fit.h5 whole.h5
}

# One dense block would take 8 GB.
test_a_large_grid_takes_little_memory() {
    skip_if_sanitized
    ulimit -v 3000000
    solve allen-cahn-2d grid.x.cells=128 grid.y.cells=128 time.end=0.01 time.step=0.0025 variance_samples=2 'probes=[]'
    holds out.json '.method == "krylov" and .unknowns == 16129'
}
