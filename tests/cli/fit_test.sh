# shellcheck shell=bash
# `fit`, `score` and `priors_from`. The Nile's answers are by Kalman's filter and quadrature.

# Tests run side by side, and these methods' threads meet too often to share their cores.
export OMP_NUM_THREADS=1

FROM_PRIOR=(nile.yaml --json --force --set 'parameters={}')
NOISE=.parameters.log_noise_variance
DRIFT=.parameters.log_drift_variance

# Four standard errors, for so many effective draws.
finds_posterior() {
    local ess=$1
    nestor fit "${FROM_PRIOR[@]}" "${@:2}" >out.json
    holds out.json .converged
    is_near out.json $NOISE.estimate 9.61638 "4 * 0.18756 / ($NOISE.ess // $ess | sqrt)"
    is_near out.json $DRIFT.estimate 7.17746 "4 * 0.64046 / ($DRIFT.ess // $ess | sqrt)"
    is_near out.json $NOISE.sd 0.18756 "3 * 0.18756 / ($NOISE.ess // $ess | sqrt)"
    is_near out.json $DRIFT.sd 0.64046 "3 * 0.64046 / ($DRIFT.ess // $ess | sqrt)"
}

test_smc2_and_ibis_find_the_posterior_and_the_evidence() {
    finds_posterior 500
    is_near out.json .log_evidence -641.282156 '4 * .stderr'
    nestor plot nile.fit.h5 -o fit.svg >/dev/null
    grep -q 'log_drift_variance against log_noise_variance' fit.svg
    finds_posterior 2000 --set fit.method=ibis
    is_near out.json .log_evidence -641.282156 '4 * .stderr'
}

# One row is normal about 1100, with a variance of 200^2 plus the noise's.
# shellcheck disable=SC2016
test_the_evidence_of_one_row_is_that_of_quadrature() {
    head -2 nile.csv >one.csv
    nestor fit "${FROM_PRIOR[@]}" --set data=one.csv >out.json
    is_near out.json .log_evidence '[range(-600; 601) / 100 | (40000 + (9 + . | exp)) as $v |
        (-. * . / 2 - 200 / $v | exp) / ($v | sqrt) / 628.3185307] | add | log' 0.03
}

test_chains_find_the_posterior() {
    finds_posterior 0 --set fit.method=pmmh
    finds_posterior 0 --set 'fit={method: pmmh, proposal: langevin, iterations: 1000, warmup: 300}'
    finds_posterior 0 --set 'fit={method: pmmh, proposal: langevin, iterations: 1000, filter: kalman}'
    finds_posterior 0 --set fit.method=pgas
}

# With known parameters the paths are the smoother's, at 1871 too, and go on into the forecast.
# shellcheck disable=SC2016
test_conditional_sweeps_and_stored_paths_match_the_smoother() {
    head -21 nile.csv >short.csv
    local run=(nile.yaml --force --set data=short.csv --set 'priors={}') fit
    nestor smooth "${run[@]}" --set smooth.method=rts --set smooth.forecast=10 >/dev/null
    for fit in 'pgas, particles: 10' 'pgas, particles: 10, sweep: backward' 'pgas, sweep: plain' 'pmmh, particles: 16'; do
        nestor fit "${run[@]}" --set "fit={method: $fit, iterations: 2000, warmup: 10, paths: 2000, forecast: 10}" >/dev/null
        holds <(for name in mean sd; do numbers nile.smooth.h5 /states/$name && numbers nile.fit.h5 /states/$name; done | jq -s .) \
            '. as [$mean, $own_mean, $sd, $own_sd] | [range(30) | ($own_mean[.] - $mean[.], $own_sd[.] - $sd[.]) / $sd[.] | fabs] | max < 0.11'
    done
}

# The standard errors of the maximiser are 0.21 and 0.87.
test_maximisers_find_the_maximum() {
    nestor fit "${FROM_PRIOR[@]}" --set fit.method=direct >out.json
    is_near out.json "($NOISE.estimate | exp)" 15116.3 0.1
    is_near out.json "($DRIFT.estimate | exp)" 1450.52 0.02
    is_near out.json .log_likelihood -638.8123321 1e-7
    is_near out.json $DRIFT.sd '36.801 / (36.801 * 2.0843 - 5.3506 * 5.3506) | sqrt' 1e-3
    for method in if2 em saem; do
        nestor fit "${FROM_PRIOR[@]}" --set fit.method=$method >out.json
        holds out.json .converged
        is_near out.json $NOISE.estimate 9.62353 0.05
        is_near out.json $DRIFT.estimate 7.27968 0.2
        is_near out.json .log_likelihood -638.8123 '4 * .stderr + 0.03'
    done
}

test_a_curve_without_a_state_is_fitted_exactly() {
    nestor fit theophylline.yaml --json --set fit.method=direct >out.json
    is_near out.json .log_likelihood -10.42435788 1e-7
    holds out.json '.parameters | [.elimination.estimate, .absorption.estimate] | sort | map(log) |
        (.[0] + 2.919614202 | fabs) < 1e-4 and (.[1] - 0.575161194 | fabs) < 1e-4'
    is_near out.json .parameters.noise.estimate 0.624209247 1e-5
}

# Far from 0, a line's intercept and slope are all but one parameter. Least squares gives the slope 1,
# with an sd of 0.01 / sqrt(10). With priors this wide, the evidence is that of a normal integral.
test_a_narrow_ridge_is_climbed_and_a_plateau_is_no_summit() {
    printf 'place,height\n1000001,1.01\n1000002,1.98\n1000003,3\n1000004,4.02\n1000005,4.99\n' >heights.csv
    local run=(line.yaml --json --force --set data=heights.csv --set parameters.noise=0.01
        --set 'priors={intercept: "normal(0, 1e8)", slope: "normal(0, 1e3)"}')
    nestor fit "${run[@]}" --set fit.method=direct >out.json
    holds out.json .converged
    is_near out.json .parameters.slope.estimate 1 1e-5
    is_near out.json .parameters.slope.sd '0.01 / (10 | sqrt)' 1e-4
    nestor fit "${run[@]}" >out.json
    is_near out.json .log_evidence '-5 - 5 * (0.01 * (6.283185307 | sqrt) | log) + (1e-4 / (50 | sqrt) / 1e11 | log)' '4 * .stderr + 1e-3'
    sed -i -E 's/^10+[1-5]/0/' heights.csv
    nestor fit "${run[@]}" --set fit.method=direct >out.json
    holds out.json '.converged == false and (.doubt | test("no summit in slope"))'
}

test_a_fit_that_has_not_converged_says_so() {
    local far=(nile.yaml --json --force --set parameters.log_drift_variance=2) fit
    for fit in 'pmmh, iterations: 30, warmup: 0' 'pgas, iterations: 100, warmup: 0' 'em, iterations: 3' \
        'saem, iterations: 3' 'if2, iterations: 1, starts: 1' 'direct, iterations: 1, starts: 1' 'smc2, particles: 20'; do
        nestor fit "${far[@]}" --set "fit={method: $fit}" >out.json
        holds out.json '.converged == false and (.doubt | test("raise"))'
    done
}

# The readings may have next to no noise, and there a filter is very noisy. With this seed, one that is
# lucky would make 59 of the draws. Kalman's filter gives the mean 3.86 and the sd 1.50.
test_a_lucky_filter_leaves_no_spike_and_a_restart_is_explained() {
    printf '%s\n' 1101 1141 1187 1198 1185 1226 1219 1171 1144 1080 1085 1075 1020 1038 993 911 814 850 907 896 | awk 'BEGIN { print "year,flow" } { print NR - 1 "," $0 }' >walk.csv
    local run=(nile.yaml --json --force --seed 3 --set data=walk.csv --set fit.paths=0 --set 'priors.log_noise_variance=normal(5, 2)')
    nestor fit "${run[@]}" >out.json 2>notes.txt
    holds out.json .converged
    holds <(numbers nile.fit.h5 /posterior/log_noise_variance) 'group_by(.) | map(length) | max <= 20'
    is_near out.json $NOISE.estimate 3.86 0.27
    is_near out.json $NOISE.sd 1.5 0.2
    grep -q 'filters of 64 particles are too noisy .* starts again with' notes.txt
    nestor fit "${run[@]}" --set fit.inner_particles=48 >out.json
    holds out.json '.converged == false and (.doubt | test("fit.inner_particles"))'
}

test_fits_go_on_exactly_from_a_result_or_a_checkpoint() {
    head -31 nile.csv >short.csv
    local run=(nile.yaml --set data=short.csv --set 'parameters={}' --set fit.warmup=60 --set fit.paths=8)
    for method in pmmh pgas if2 saem; do
        local own=("${run[@]}" --set "fit.method=$method" --set fit.particles=64)
        nestor fit "${own[@]}" --set fit.iterations=100 -o "$method.whole.h5" >/dev/null
        nestor fit "${own[@]}" --set fit.iterations=50 -o "$method.h5" --threads 1 >/dev/null
        RANKS=3 nestor fit "${own[@]}" --set fit.iterations=100 -o "$method.h5" >/dev/null
        same_result "$method.whole.h5" "$method.h5"
        [[ -s $method.h5.after-50 ]]
    done
    nestor fit "${run[@]}" -o whole.h5 >/dev/null
    for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do stop_early fit "${run[@]}" -o stopped.h5; done
    RANKS=2 nestor fit "${run[@]}" -o stopped.h5 >/dev/null
    same_result whole.h5 stopped.h5
}

test_impossible_parameters_are_rejected_and_reported() {
    head -9 sir.csv >short.csv
    local run=(sir.yaml --json --force --set data=short.csv --set 'priors={reproduction: "normal(1, 1)"}')
    nestor fit "${run[@]}" --set 'fit={particles: 300, paths: 4}' >out.json
    holds out.json '.converged and .invalid.filters > 0 and (.invalid.first | test("invalid arguments in binomial"))'
    holds <(numbers sir.fit.h5 /posterior/reproduction) 'min > 1 and max < 2'
    nestor fit "${run[@]}" --set 'fit={method: pmmh, iterations: 100, warmup: 50, paths: 0}' >out.json
    is_near out.json .parameters.reproduction.estimate 1.5 0.2
    nestor fit "${run[@]}" --set 'fit={method: if2, starts: 20, iterations: 10, particles: 128}' >out.json
    holds out.json '.failed_starts < 20 and .invalid.filters > 0'
    sed -i -E '6s/,.*/,-3/' short.csv
    ends_with 1 '^short.csv:6: no particle explains reports = -3.*every parameter particle' fit "${run[@]}" --set 'fit={particles: 20, inner_particles: 64}'
    refuses '^sir.c:[0-9]+: TRANSITION draws a value.*smc2 would work' fit "${run[@]}" --set fit.method=pgas
    refuses 'direct needs a likelihood with no noise.*use if2' fit "${run[@]}" --set fit.method=direct
    refuses 'would start at rho = 1.2, which is not inside its prior' fit volatility.yaml --set parameters.rho=1.2
    refuses 'nothing to fit' fit nile.yaml --set 'priors={}'
}

# The posterior of a regression is normal, with precision [[33.25, 7.5], [7.5, 2.25 + 1/9]].
test_a_posterior_serves_as_a_prior() {
    nestor fit wander.yaml --json >first.json
    local determinant='(33.25 * (2.25 + 1 / 9) - 56.25)'
    is_near first.json .parameters.gain.estimate "(33.25 * 8.5 - 7.5 * 29) / $determinant" 0.1
    local later=(wander.yaml --set priors_from=wander.fit.h5 --set 'priors={}' --set 'parameters={}')
    nestor simulate "${later[@]}" --set simulate.episodes=4000 >/dev/null
    awk -F, '$1 == 0 { n++; a += $5; b += $6; aa += $5 * $5; ab += $5 * $6; bb += $6 * $6 } END {
        printf "{\"gain\": %f, \"variance\": %f, \"covariance\": %f}", b / n, bb / n - (b / n)^2, (ab - a * b / n) / n }' wander.simulate.csv >drawn.json
    is_near drawn.json .gain "(33.25 * 8.5 - 7.5 * 29) / $determinant" 0.12
    is_near drawn.json .variance "33.25 / $determinant" 0.2
    is_near drawn.json .covariance "-7.5 / $determinant" 0.05
    # Fitting the same rows again doubles their precision.
    nestor fit "${later[@]}" --json -o again.h5 >again.json
    is_near again.json .parameters.gain.sd '65.5 / (65.5 * (4.5 + 1 / 9) - 225) | sqrt' 0.06
    nestor train "${later[@]}" "${TINY[@]}" --json >train.json
    holds train.json '.policy.mean > 0'
    nestor fit wander.yaml --set fit.method=direct -o maximum.h5 >/dev/null
    refuses 'holds no posterior.*under .parameters.' fit "${later[@]}" --set priors_from=maximum.h5 -o other.h5
    refuses 'this model has none of them' fit nile.yaml --set priors_from=wander.fit.h5
}

test_every_method_finds_the_score_and_the_information() {
    local run=(nile.yaml --json --force --set 'parameters={log_noise_variance: 9.210340372, log_drift_variance: 8.006367568}') score
    nestor score "${run[@]}" >out.json
    holds out.json '.names == ["log_noise_variance", "log_drift_variance"] and
        ([[.score, .information[] | .[]], [9.7961, 1.1167, 36.151, 10.262, 10.262, 3.8282]] | transpose | all(.[0] - .[1] | fabs < 1e-3))'
    for score in 'fisher, particles: 2048' iterated_filtering 'iterated_smoothing, particles: 32768' \
        'finite_differences, filter: bootstrap, particles: 4096'; do
        nestor score "${run[@]}" --set "score={method: $score}" >out.json
        holds out.json '[[.score, .information[] | .[]], [.score_stderr, .information_stderr[] | .[]],
            [9.7961, 1.1167, 36.151, 10.262, 10.262, 3.8282]] | transpose | all((.[0] - .[2] | fabs) < 4 * .[1] + 0.02 * .[2])'
        holds out.json '.score_stderr | max < 1.5'
    done
}
