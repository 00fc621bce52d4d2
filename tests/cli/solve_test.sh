# shellcheck shell=bash disable=SC2016
# `solve`, against known answers.

# shellcheck source=/dev/null
source "$ROOT/tests/cli/pde_helpers.sh"

# For u' = -u: the order, the means at 0.5 and 1, the variance at 1 for a scale of 1, and the scale's square.
TABLE=('1 0.606433530129 0.367792238231 3.602388096e-4 4.322865715e-2'
    '2 0.606530698338 0.367870580483 7.983526359e-8 4.283142340e-2'
    '3 0.606530654474 0.367879947493 5.604302375e-11 4.228236237e-2')

test_every_route_gives_the_scalar_table() {
    local row order middle last variance square method
    for row in "${TABLE[@]}"; do
        read -r order middle last variance square <<<"$row"
        for method in scan direct krylov; do
            solve exponential order="$order" method=$method variance_samples=2
            holds out.json "(.scale.u * .scale.u) as \$square | (.probes[1].u.sd | . * . / \$square / $variance - 1 | fabs) as \$off |
                .converged and \$off < (if .method == \"krylov\" then 1e-6 else 1e-9 end) and
                ([.probes[0].u.mean - $middle, .probes[1].u.mean - $last, \$square / $square - 1] | all(fabs < 1e-9))"
        done
    done
}

test_the_matern_prior_and_measurements_match_a_kalman_filter() {
    local filter method noise
    filter=$(dirname "$NESTOR")/tests/scalar_filter
    printf 't,u\n0.8,0.452\n0.3,0.738\n1,0.366\n0.5,\n' >readings.csv
    for noise in 0.002 1; do
        "$filter" "$(jq -n '3 | sqrt / 2')" $noise 3 0.738 8 0.452 10 0.366 >kalman.json
        for method in scan direct krylov; do
            solve exponential order=1 prior=matern length=2 method=$method variance_samples=2 "data={file: readings.csv, noise: $noise}"
            is_near out.json .probes[1].u.mean "$(jq .mean kalman.json)" 1e-9
            is_near out.json .probes[1].u.sd "$(jq .sd kalman.json)" 1e-9
            # The Krylov route has only a rough determinant.
            is_near out.json .log_likelihood "$(jq .log_likelihood kalman.json)" "if .method == \"krylov\" and $noise < 1 then 2 else 1e-4 end"
        done
    done
    for method in scan direct krylov; do
        solve exponential method=$method variance_samples=2 'data={file: readings.csv, noise: 1e-12}'
        holds out.json '.log_likelihood < 0 and .log_likelihood != null and (.probes[1].u | (.mean - 0.366 | fabs) < 1e-6 and .sd < 1e-7)'
    done
}

BANDS_HOLD='.covered >= 0.9 and .z > 0.3 and .z < 2'
COLE_HOPF='[range(-80; 81) / 10 | ($x - 2 * (0.01 * $t | sqrt) * .) as $at | (-(. * .) - ($pi * $at | cos) / (0.02 * $pi) | exp) |
    [., . * ($pi * $at | sin)]] | transpose | -(.[1] | add) / (.[0] | add)'
FISHER='pow(1 + ($x / (6 | sqrt) - 5 * $t / 6 | exp); -2)'
PLUME='(0.04 + 0.1 * $t) as $v | 0.04 / $v * (-(pow($x - 0.3 - 0.8 * $t; 2) + pow($y - 0.6 + 0.4 * $t; 2)) / 2 / $v | exp)'

# bands_hold RUN FORMULA [SETTING]...
bands_hold() {
    solve "$1" "${@:3}"
    against_exact "$2"
    holds score.json "$BANDS_HOLD"
}

test_the_bands_cover_exact_solutions() {
    bands_hold burgers "$COLE_HOPF" save_every=25
    holds out.json '[.probes, [0.5294182637, 0.8965740737, 0.1927446907]] | transpose | all((.[0].u.mean - .[1] | fabs) < 1.96 * .[0].u.sd)'
    bands_hold wave '[[1, 1], [4, 0.5]] | map((.[0] * $pi) as $k | (.[1] * ($k * $x | sin)) as $shape |
        [$shape * (2 * $k * $t | cos), -2 * $k * $shape * (2 * $k * $t | sin)]) | transpose[] | add' grid.x.cells=50 save_every=7
    bands_hold fisher "$FISHER"
    bands_hold soliton '(($x | cos), ($x | sin)) / ($x - $t | cosh)' save_every=4
    bands_hold plume "$PLUME" save_every=5 variance_samples=4
    bands_hold cube '(-0.15 * $pi * $pi * $t | exp) * ($pi * $x / 2 | sin) * ($pi * $y / 2 | cos) * ($pi * $z | sin)' \
        save_every=5 variance_samples=4
    # Without the grid's error they would not.
    solve fisher spatial_error=false
    against_exact "$FISHER"
    holds score.json '.covered < 0.8'
}

test_allen_cahn_reaches_its_reference() {
    solve allen-cahn grid.x.cells=100
    holds out.json '[.probes, [0.771515, 0.969242, -0.478531, -0.985880]] | transpose | all((.[0].u.mean - .[1] | fabs) < 1.96 * .[0].u.sd)'
}

# has_order ORDER FORMULA RUN KEY COARSE FINE [SETTING]...: the second value of the key is twice as fine.
has_order() {
    local value errors=()
    for value in "$5" "$6"; do
        solve "$3" "$4=$value" "${@:7}"
        against_exact "$2"
        errors+=("$(jq .error score.json)")
    done
    holds <(jq -n "{order: (${errors[0]} / ${errors[1]} | log2)}") ".order - $1 | fabs < 0.2"
}

test_errors_fall_at_the_right_orders() {
    equation forced '{end: 2}' 'FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = cos(t) * f->u * f->u / 2; }'
    for order in 1 2 4; do
        has_order $((order + 1)) '1 / (1 - ($t | sin) / 2)' forced time.step 0.05 0.025 order=$order
    done
    has_order 2 "$FISHER" fisher grid.x.cells 30 60 save_every=20
    has_order 2 "$PLUME" plume grid '{x: {range: [0, 1], cells: 16, boundary: [dirichlet, neumann]}, y: {range: [0, 1], cells: 16, boundary: [neumann, dirichlet]}}' \
        '{x: {range: [0, 1], cells: 32, boundary: [dirichlet, neumann]}, y: {range: [0, 1], cells: 32, boundary: [neumann, dirichlet]}}' save_every=25 variance_samples=2
}

test_growth_is_not_suppressed() {
    local growing=(parameters.growth=1 time.end=12 'probes={t: 12}')
    for setting in method=auto method=direct method=krylov order=1 time.step=1; do
        solve exponential "${growing[@]}" $setting
        holds out.json '(12 | exp) as $e | .windows > 1 and (.probes[0].u | (.mean / $e - 1 | fabs) < 0.01 and (.mean - $e | fabs) < 1.96 * .sd)'
    done
    rm out.*
    ends_with 1 'not converged after t = 0: .* growth is being suppressed.* remove solve.window' \
        solve exponential.yaml --set parameters.growth=1 --set time.end=12 --set solve.window=120
    ends_with 1 'not converged .* raise solve.iterations' solve lotka-volterra.yaml --set solve.iterations=1
    # Nor where it starts from far below the field's earlier range.
    equation dip '{end: 16, step: 0.1}' 'FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = (t - 8) * f->u; }'
    solve dip 'probes={t: 16}'
    is_near out.json .probes[0].u.mean 1 0.05
    # Nor is an oscillation damped, over fifty periods.
    equation swing '{end: 300, step: 0.2}' 'FIELDS(u, v); INITIAL { f->u = 1; } RATE { rate->u = f->v; rate->v = -f->u; }'
    solve swing
    against_exact '($t | cos), -($t | sin)'
    holds score.json ".error < 0.01 and $BANDS_HOLD"
}

test_steps_shorten_for_sudden_changes() {
    # Robertson's reactions, against Hairer and Wanner's values at t = 40.
    equation robertson '{end: 40, step: 1}' 'FIELDS(a, b, c); INITIAL { f->a = 1; } RATE {
        rate->a = 1e4 * f->b * f->c - 0.04 * f->a; rate->c = 3e7 * f->b * f->b; rate->b = -rate->a - rate->c; }'
    for method in scan direct; do
        solve robertson 'probes={t: 40}' method=$method
        holds out.json '.halvings > 5 and (.probes[0] | [[.a, 0.7158270687], [.b, 9.185534765e-6]] |
            all((.[0].mean - .[1] | fabs) < 1.96 * .[0].sd and .[0].sd < 1e-3 * .[1]))'
    done
    equation switched '{end: 3, step: 0.1}' 'FIELDS(u); RATE { rate->u = (t > 1.03) - f->u; }'
    solve switched
    against_exact '[0, 1 - (1.03 - $t | exp)] | max'
    holds score.json '.error < 1e-4 and .covered >= 0.9'
    # A hot bar whose ends are suddenly cold.
    equation quenched '{end: 0.2, step: 0.02}' 'FIELDS(u); INITIAL { f->u = 1; } RATE { rate->u = dxx->u; }'
    solve quenched 'grid.x={range: [0, 1], cells: 50, boundary: dirichlet}'
    against_exact 'if $t == 0 then (if $x > 0 and $x < 1 then 1 else 0 end) else
        [range(1; 40; 2) * $pi | 4 / . * (. * $x | sin) * (-(. * .) * $t | exp)] | add end'
    holds score.json '.error < 2e-3 and .covered >= 0.9'
}

test_steps_scales_and_outputs_are_consistent() {
    solve exponential
    holds <(numbers out.h5 /solution/time) 'length == 11 and .[-1] == 1'
    local sd
    sd=$(jq .probes[1].u.sd out.json)
    for setting in save_every=1 save_every=4 samples=3; do
        solve exponential $setting
        holds <(numbers out.h5 /solution/sd) ".[-1] / $sd - 1 | fabs < 1e-9"
    done
    solve exponential time.end=2000
    holds <(numbers out.h5 /solution/time) 'length == 20001'
    solve exponential time.end=1.000000000001 order=4
    holds out.json '.steps == 10 and (.probes[1].u | (.mean - (-1 | exp) | fabs) < 2 * .sd and .sd < 1e-6)'

    for scale in 1 10; do
        solve exponential scale=$scale
        holds out.json ".probes[1].u | (.mean - 0.367870580483 | fabs) < 1e-9 and (.sd / $scale | . * . / 7.983526359e-8 - 1 | fabs) < 1e-9"
    done

    # Each field has its own scale, and one at rest has none.
    equation apart '{end: 1, step: 0.1}' 'FIELDS(small, large, still); INITIAL { f->small = f->still = 1; f->large = 1e6; }
        RATE { rate->small = -f->small; rate->large = -f->large; rate->still = f->still * (1 - f->still); }'
    solve apart 'probes={t: 1}'
    holds out.json ".probes[0] | (.large.sd / .small.sd / 1e6 - 1 | fabs) < 1e-6 and (.small.sd / $sd | . > 0.7 and . < 1.1) and
        (.large.mean / .small.mean / 1e6 - 1 | fabs) < 1e-9 and .still.mean == 1 and .still.sd < 1e-15"
    solve exponential parameters.growth=0
    holds out.json '.probes[1].u | .mean == 1 and .sd < 1e-15'
}

# Over several windows, between nodes and steps, and with measurements.
test_samples_have_the_reported_variance() {
    local run=(grid.x.cells=8 time.end=1 time.step=0.1 parameters.viscosity=0.3 order=1 window=4 samples=1000 save_every=5
        'probes=[{t: 0.03, x: -0.4}, {t: 0.95, x: 0.6}, {t: 0.8, x: 0.5}]')
    printf 't,x,u\n0.7,0.4,-0.13\n0.35,-0.5,0.35\n' >readings.csv
    for settings in 'spatial_error=false' 'spatial_error=false data.noise=1e-3 data.file=readings.csv' 'spatial_error=true'; do
        # shellcheck disable=SC2086
        solve burgers "${run[@]}" $settings
        for group in probes solution; do
            # A variance from 1,000 samples has a standard error of 4.5%.
            holds <(arrays out.h5 /$group/{mean,sd,samples} | jq '(.mean | length) as $n | . as $r |
                [range($n) | select($r.sd[.] > 0) as $i | [range(1000) | ($r.samples[. * $n + $i] - $r.mean[$i]) / $r.sd[$i] | . * .] | add / 1000]') \
                'length >= 3 and all(. - 1 | fabs < 0.18)'
        done
    done
}

# Against Bayes's rule for one value.
test_measurements_reach_the_error_of_earlier_windows() {
    local run=(exponential order=1 window=4 'probes={t: 1}')
    solve "${run[@]}"
    cp out.json prior.json
    printf 't,u\n1,0.37\n' >readings.csv
    solve "${run[@]}" 'data={file: readings.csv, noise: 0.002}'
    jq '.probes[0].u | (.sd * .sd) as $prior | ($prior + 4e-6) as $all | (0.37 - .mean) as $off |
        {mean: (.mean + $off * $prior / $all), sd: ($prior * 4e-6 / $all | sqrt),
         log_likelihood: (-($off * $off / $all + (8 * (1 | atan) * $all | log)) / 2)}' prior.json >bayes.json
    is_near out.json .probes[0].u.mean "$(jq .mean bayes.json)" 1e-9
    is_near out.json .probes[0].u.sd "$(jq .sd bayes.json)" 1e-9
    is_near out.json .log_likelihood "$(jq .log_likelihood bayes.json)" 1e-6

    # A wild one is pointed out, and does not take the solution with it.
    printf 't,x,u\n0.5,0.1,-9999\n' >readings.csv
    solve burgers-measured data.file=readings.csv 2>notes.txt
    grep -q 'does not fit the measurements' notes.txt
    holds <(numbers out.h5 /solution/mean) 'all(fabs < 1.01)'
}

test_fit_finds_the_viscosity_and_the_noise() {
    nestor fit burgers-measured.yaml --json >out.json
    holds out.json '.converged and (.parameters.viscosity | (.estimate - 0.05 | fabs) < 3 * .sd and .sd < 1e-3)'
    nestor plot burgers-measured.fit.h5 -o fit.svg
    grep -q viscosity fit.svg

    # With a solution this exact, it is least squares, whose answers are known.
    equation line '{end: 1, step: 0.25}' 'PARAMS(slope, noise); FIELDS(u); RATE { rate->u = p->slope; }'
    printf 'time,u\n0.2,0.5\n0.4,0.7\n0.7,1.5\n0.9,1.7\n1,2.1\n' >readings.csv
    RANKS=2 nestor fit line.yaml --json --set 'priors={slope: "normal(0, 3)", noise: "lognormal(-1, 1)"}' \
        --set 'data={file: readings.csv, noise: noise}' >out.json
    holds out.json '(5.06 / 2.5) as $slope | ((10.29 - 5.06 * $slope) / 5 | sqrt) as $noise | .converged and (.parameters |
        [.slope.estimate / $slope, .noise.estimate / $noise, .slope.sd / $noise * (2.5 | sqrt), .noise.sd / $noise * (10 | sqrt)] |
        all(. - 1 | fabs < 0.01))'

    # The summary's options solve at the maximum.
    local run=(line.yaml --force --set 'priors={slope: "normal(0, 3)", noise: "lognormal(-1, 1)"}'
        --set 'data={file: readings.csv, noise: noise}') offered
    nestor fit "${run[@]}" | grep -e --set | xargs printf '%s\n' >offered.txt
    mapfile -t offered <offered.txt
    nestor solve "${run[@]}" "${offered[@]}" --json >solved.json
    is_near solved.json .log_likelihood "$(jq .log_likelihood out.json)" 1e-3
    refuses "PARAMS has no field 'sd'; add it there" fit "${run[@]}" --set data.noise=sd --set 'priors.sd=lognormal(0, 1)'
}
