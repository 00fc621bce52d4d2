# shellcheck shell=bash
# The filters for where the bootstrap one fails, against Kalman's answers and against quadrature.

# exactly RUN ARGUMENT...: leaves Kalman's answer in exact.h5 and $EXACT.
exactly() {
    EXACT=$(nestor filter "$@" --set filter.method=kalman --json --force -o exact.h5 | jq .log_likelihood)
}

# agrees FILE TOLERANCE: every mean and sd is within that many of exact.h5's sds of its own.
agrees() {
    jq -n --argjson own "[$(numbers "$1" /states/mean), $(numbers "$1" /states/sd)]" \
        --argjson exact "[$(numbers exact.h5 /states/mean), $(numbers exact.h5 /states/sd)]" \
        '[range(2) as $k | range($exact[0] | length) | ($own[$k][.] - $exact[$k][.]) / $exact[1][.] | fabs] | {worst: max}' >errors.json
    holds errors.json ".worst < $2"
}

# The variance of a dataset.
variance() {
    numbers "$1" "$2" | jq '(add / length) as $mean | map(. - $mean | . * .) | add / (length - 1)'
}

# truth_error FILE TABLE COLUMN: the rms error of the last half of the means, against the table's
# columns from that one on.
truth_error() {
    jq -n --argjson own "$(numbers "$1" /states/mean)" --argjson truth "[$(tail -n +2 "$2" | cut -d, -f"$3"- | paste -sd,)]" \
        '[$own | range(length / 2; length) | $own[.] - $truth[.] | . * .] | add / length | sqrt'
}

test_every_filter_finds_kalmans_answer() {
    compile_quickly
    exactly glider.yaml --set filter.forecast=2
    for method in guided adapted twisted nested marginal enkf; do
        nestor filter glider.yaml --json -o $method.h5 \
            --set "filter={method: $method, replicates: 32, particles: 1024, forecast: 2, linear: [climb, gained]}" >out.json
        is_near out.json .log_likelihood "$EXACT" '4 * .stderr'
        holds out.json '.stderr < (if .method == "twisted" then 0.002 else 0.03 end)'
        agrees $method.h5 0.06
    done
    # Few particles would show a bias.
    for method in auxiliary twisted nested marginal; do
        nestor filter glider.yaml --json --force \
            --set "filter={method: $method, replicates: 4000, particles: 16, quantiles: [], linear: [climb, gained]}" >out.json
        is_near out.json .log_likelihood "$EXACT" '4 * .stderr'
    done
    # Even weights must not hide a collapse.
    sed -i 's/^6,a,0.3,9.2/6,a,0.3,39.2/' glider.csv
    nestor filter glider.yaml --json --force --set filter.method=adapted >out.json 2>/dev/null
    holds out.json '.least_ess < 5'
    refuses "^glider.c:16: .*'gained' has no noise of its own.*Use nested" filter glider.yaml --set filter.method=divide_and_conquer
}

# The first 20 rows have a log likelihood of -42.09852, by quadrature on 3,001 nodes.
test_guides_that_are_only_rough_stay_unbiased() {
    compile_quickly
    sed -i 21q bimodal.csv
    for method in guided auxiliary; do
        nestor filter bimodal.yaml --json --force --set "filter={method: $method, particles: 2048, replicates: 256, quantiles: []}" >out.json
        is_near out.json .log_likelihood -42.09852 '4 * .stderr'
        holds out.json '.stderr < 0.1'
    done
    refuses '^bimodal.c:20: .*cannot be fully adapted. Use auxiliary' filter bimodal.yaml --set filter.method=adapted
}

test_sharp_data_are_followed_and_fitted_by_the_adapted_filter() {
    local sizes=(--set filter.particles=512 --set filter.replicates=64 --set 'filter.quantiles=[]')
    nestor filter predators.yaml "${sizes[@]}" -o adapted.h5 >/dev/null
    nestor filter predators.yaml "${sizes[@]}" --set filter.method=bootstrap -o bootstrap.h5 >/dev/null 2>&1
    holds <(variance adapted.h5 /replicates/log_likelihood) ". < $(variance bootstrap.h5 /replicates/log_likelihood) / 100"
    sed -i 31q predators.csv
    nestor fit predators.yaml --json --set fit.particles=256 --set fit.inner_particles=64 --set fit.paths=4 >out.json
    holds out.json '.filter == "adapted" and .converged'
    is_near out.json .parameters.growth.estimate 2 '4 * .parameters.growth.sd'
    is_near out.json .parameters.swing_sd.estimate 0.2 '4 * .parameters.swing_sd.sd'
}

# By quadrature.
test_twists_take_the_daxs_crash_in_their_stride() {
    nestor filter volatility-twisted.yaml --json --set filter.particles=256 >out.json
    is_near out.json .log_likelihood -2510.700316 '4 * .stderr'
    holds out.json '.twisted and .stderr < 0.1'
}

# A normal twist suits a lognormal state badly. On its logarithm the model is linear.
test_wild_twists_do_no_harm() {
    compile_quickly
    cat >growth.c <<'END'
#include <nestor/model.h>
STATE(size);
OBSERVATION(seen);
INITIAL { sample(x->size, lognormal(0, 1)); }
TRANSITION { sample(next->size, lognormal(0.9 * log(x->size), 0.7)); }
OBSERVE { sample(y->seen, lognormal(log(x->size), 0.3)); }
END
    sed -E 's/size, lognormal/size, normal/; s/log\(x->size\)/x->size/' growth.c >logarithm.c
    printf 't,seen\n0,1.2\n1,3.1\n2,0.9\n3,0.2\n4,0.15\n5,1.6\n' >growth.csv
    echo '{model: growth.c, data: growth.csv, filter: {method: twisted, replicates: 32}}' >growth.yaml
    exactly growth.yaml --set model=logarithm.c
    for seed in {1..12}; do
        nestor filter growth.yaml --json --force --seed "$seed" >out.json 2>/dev/null
        is_near out.json .log_likelihood "$EXACT" 0.3
    done
    # Here the first twists throw particles to where exp overflows.
    nestor filter predators.yaml --json --set filter.method=twisted --set filter.particles=64 --seed 1 \
        --set filter.replicates=1 >out.json 2>/dev/null
    holds out.json '.log_likelihood != null and .invalid == null'
}

test_marginalising_the_speeds_helps_on_terrain() {
    local run=(terrain-marginal.yaml --json --set filter.particles=2048 --set filter.replicates=200 --set 'filter.quantiles=[]')
    nestor filter "${run[@]}" -o marginal.h5 >marginal.json
    nestor filter "${run[@]}" --set filter.method=bootstrap -o bootstrap.h5 >bootstrap.json
    is_near bootstrap.json .log_likelihood "$(jq .log_likelihood marginal.json)" '5 * .stderr'
    holds <(variance marginal.h5 /replicates/log_likelihood) ". < $(variance bootstrap.h5 /replicates/log_likelihood) / 2"
    refuses '^terrain.c:29: OBSERVE is not linear in the fields of filter.linear' filter terrain-marginal.yaml --set filter.linear=east
    refuses "'east_sped' is not a field of the model's STATE; did you mean 'east_speed'" filter terrain-marginal.yaml --set filter.linear=east_sped
    refuses 'marginal needs filter.linear' filter terrain.yaml --set filter.method=marginal
}

test_a_chain_of_100_is_followed_where_the_bootstrap_filter_collapses() {
    compile_quickly
    skip_if_sanitized
    sed -i 5q chain.csv
    exactly chain.yaml
    for run in chain chain-divided; do
        nestor filter $run.yaml --json >out.json
        is_near out.json .log_likelihood "$EXACT" '4 * .stderr + 0.1'
        agrees $run.filter.h5 0.25
    done
    nestor filter chain.yaml --json --force --set filter.method=bootstrap >out.json
    holds out.json ".log_likelihood < $EXACT - 1000"
    refuses 'guided takes at most 32 values in STATE' filter chain.yaml --set filter.method=guided
}

# The flocks' log likelihood is a sum over their eight states.
test_nested_filters_are_unbiased_on_a_lattice_and_on_counts() {
    compile_quickly
    echo '{model: lattice.c, data: lattice.csv}' >lattice.yaml
    awk 'BEGIN { for (t = 0; t < 4; t++) { printf "%s", t ? t : "t"
        for (i = 0; i < 16; i++) printf t ? ",%.2f" : ",reading[%d]", t ? 1.5 * sin(7 * t + i * i) : i; print "" } }' >lattice.csv
    exactly lattice.yaml
    for method in nested divide_and_conquer; do
        nestor filter lattice.yaml --json --force --set "filter={method: $method, particles: 32, inner_particles: 64, replicates: 200, quantiles: []}" >out.json
        is_near out.json .log_likelihood "$EXACT" '4 * .stderr'
        holds out.json '.stderr < 0.3'
    done
    printf 't,losses[0],losses[1],losses[2]\n0,0,1,2\n1,4,0,1\n2,6,3,0\n3,2,7,4\n4,0,5,6\n' >flocks.csv
    echo '{model: contagion.c, data: flocks.csv, filter: {method: nested, particles: 16, replicates: 2000}}' >flocks.yaml
    nestor filter flocks.yaml --json >out.json
    is_near out.json .log_likelihood -30.643374 '4 * .stderr'
    refuses '^contagion.c:9: this noise in INITIAL is neither normal.*Use nested' filter flocks.yaml --set filter.method=divide_and_conquer
    sed -i '4s/,3,/,-3,/' flocks.csv
    nestor filter flocks.yaml --json --force --set filter.replicates=2 >out.json
    holds out.json '.log_likelihood == null and .lost.line == 4'
}

test_a_small_ensemble_tracks_lorenz_96_only_if_localised() {
    compile_quickly
    nestor filter lorenz96.yaml -o local.h5 >/dev/null
    holds <(truth_error local.h5 lorenz96.csv 42) '. < 0.4'
    nestor filter lorenz96.yaml --set filter.localisation=0 -o global.h5 >/dev/null
    holds <(truth_error global.h5 lorenz96.csv 42) '. > 1'
}

# A sensor's offset, which the data cannot tell from the level; and a shock that all sites share.
test_an_ensembles_defaults_keep_what_is_unseen_and_what_is_shared() {
    compile_quickly
    cat >shared.c <<'END'
#include <nestor/model.h>
STATE(offset, shock, site[12]);
OBSERVATION(reading[12]);
INITIAL { sample(x->offset, normal(0, 1)); }
TRANSITION {
    sample(next->shock, normal(0, 1));
    for (int i = 0; i < 12; i++)
        sample(next->site[i], normal(0.5 * x->site[i] + next->shock, 0.3));
}
OBSERVE {
    for (int i = 0; i < 12; i++)
        sample(y->reading[i], normal(x->site[i], 0.5));
}
END
    echo '{model: shared.c, time: {horizon: 400}}' >shared.yaml
    nestor simulate shared.yaml >/dev/null
    nestor filter shared.yaml --set data=shared.simulate.csv --set 'filter={method: enkf, particles: 48}' >out.txt
    grep -q '^localised' out.txt
    holds <(numbers shared.filter.h5 /states/sd) '.[-14:] | .[0] > 0.7 and .[0] < 1.5 and .[1] < 0.4'
}

test_transport_finds_kalmans_answer_and_keeps_every_mode() {
    compile_quickly
    exactly glider.yaml
    nestor filter glider.yaml --json --set 'filter={method: transport, particles: 8192}' >out.json
    holds out.json '.log_likelihood == null'
    agrees glider.filter.h5 0.2
    exactly glider.yaml --set parameters.reading_sd=1e-4
    nestor filter glider.yaml --force --set 'filter={method: transport, particles: 8192}' --set parameters.reading_sd=1e-4 >/dev/null
    agrees glider.filter.h5 0.3
    # By symmetry each quadrant has a quarter. By quadrature the sds are these.
    sed -i 21q bimodal.csv
    nestor filter bimodal.yaml >/dev/null
    holds <(numbers bimodal.filter.h5 /states/sd) '(.[-2] - 0.7729 | fabs) < 0.1 and (.[-1] - 1.0892 | fabs) < 0.1'
    holds <(numbers bimodal.filter.h5 /sample/states) '.[-2048:] | [_nwise(2) | map(. > 0)] | group_by(.) | length == 4 and all(length > 150)'
}

test_sensors_that_have_no_density_are_only_simulated() {
    compile_quickly
    sed -i 61q lorenz63.csv
    for method in transport enkf; do
        nestor filter lorenz63.yaml --force --set filter.method=$method --set filter.iterations=16 >/dev/null
        holds <(truth_error lorenz63.filter.h5 lorenz63.csv 4) '. < 2'
    done
    refuses '^lorenz63.c:26: OBSERVE draws.*enkf and transport need only to simulate' filter lorenz63.yaml --set filter.method=bootstrap
    ends_with 1 '^lorenz63.c:26: invalid arguments in student_t\(4, 0, -1\)' filter lorenz63.yaml --force --set parameters.reading_sd=-1
    refuses 'enkf is for a hidden state, and theophylline.c has no STATE' filter theophylline.yaml --set 'priors={}' --set filter.method=enkf \
        --set 'parameters={dose: 4, elimination: 0.1, absorption: 1, clearance: 0.1, noise: 1}'
}

test_coupled_filters_give_a_difference_sharply() {
    compile_quickly
    for case in nile:log_drift_variance:7.4 glider:gusts:0.72; do
        IFS=: read -r run name value <<<"$case"
        exactly "$run.yaml" --set "parameters.$name=$value"
        local other=$EXACT
        exactly "$run.yaml"
        nestor filter "$run.yaml" --json -o pair.h5 --force \
            --set "filter={against: {$name: $value}, particles: 512, replicates: 200, quantiles: []}" >out.json
        holds out.json ".method == \"coupled\" and (.difference | near($other - $EXACT; 0))"
        is_near out.json .log_likelihood "$EXACT" '4 * .stderr'
        holds <(variance pair.h5 /replicates/difference) ". < 2 * $(variance pair.h5 /replicates/log_likelihood) / 10"
    done
    refuses "'gust' must be a field of the model's PARAMS.*'gusts'" filter glider.yaml --set filter.against.gust=1
    refuses 'need a second set of parameters' filter glider.yaml --set filter.method=coupled
}

# With 16 particles and 5 iterations, the chains alone would be far off.
test_the_unbiased_smoother_covers_the_exact_means() {
    compile_quickly
    local exact
    exact=[$(tail -n +2 nile_kalman_reference.csv | cut -d, -f4 | paste -sd,)]
    for sizes in '' 'particles: 16, iterations: 5, replicates: 300'; do
        nestor smooth nile-unbiased.yaml --force --set "smooth={method: unbiased, $sizes}" >/dev/null 2>&1
        jq -n --argjson mean "$(numbers nile-unbiased.smooth.h5 /states/mean)" --argjson exact "$exact" \
            --argjson error "$(numbers nile-unbiased.smooth.h5 /states/mean_stderr)" \
            '[range(100) | ($mean[.] - $exact[.]) / $error[.] | fabs]' >z.json
        holds z.json 'max < 4.5 and (map(select(. < 1.96)) | length) >= 85 and (map(select(. > 1)) | length) >= 10'
    done
}

test_every_method_has_the_same_bits_on_any_ranks_and_after_a_stop() {
    compile_quickly
    skip_if_sanitized
    local sizes='particles: 96, replicates: 2, iterations: 2, keep_sample: true, localisation: 1, against: {gusts: 1}, linear: [climb, gained]'
    for method in twisted marginal coupled enkf transport unbiased; do
        local run=(filter glider.yaml --set islands.size=32 --set "filter={method: $method, $sizes}")
        [[ $method != unbiased ]] || run=(smooth nile-unbiased.yaml --set smooth.replicates=5 --set smooth.iterations=4)
        rm -f ./*.h5
        nestor "${run[@]}" --threads 1 -o one.h5 >/dev/null 2>&1
        stop_early "${run[@]}" -o many.h5
        [[ $method =~ marginal|coupled ]] || for _ in 1 2 3; do stop_early "${run[@]}" -o many.h5; done
        RANKS=4 nestor "${run[@]}" -o many.h5 >/dev/null 2>&1
        same_result one.h5 many.h5
    done
}
