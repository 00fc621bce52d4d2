# shellcheck shell=bash
# `filter` and `smooth`, against Kalman's answers for the Nile.

NILE=-638.8124474284

# against FILE COLUMN MEANS SDS: errors in units of the reference's sd, at every year. COLUMN is the
# reference's mean, which its variance follows.
against() {
    jq -n --argjson mean "$(numbers "$1" /states/mean)" --argjson sd "$(numbers "$1" /states/sd)" \
        --argjson quantile "$(numbers "$1" /states/quantiles)" \
        --argjson exact "[$(tail -n +2 nile_kalman_reference.csv | cut -d, -f"$2,$(($2 + 1))" | sed 's/.*/[&]/' | paste -sd,)]" '
        def worst(f): [range(100) as $i | ($exact[$i][1] | sqrt) as $s | [$i, $exact[$i][0], $s] | f / $s | fabs] | max;
        {mean: worst($mean[.[0]] - .[1]), sd: worst($sd[.[0]] - .[2]), low: worst($quantile[3 * .[0]] - .[1] + 1.959964 * .[2])}' >errors.json
    holds errors.json ".mean < $3 and .sd < $3 and .low < $4"
}

test_the_kalman_filter_and_smoother_are_exact() {
    nestor filter nile.yaml --json --set filter.method=kalman --set filter.forecast=10 >out.json
    is_near out.json .log_likelihood $NILE 1e-8
    against nile.filter.h5 2 1e-7 1e-6
    holds <(numbers nile.filter.h5 /states/log_likelihood) "add - $NILE | fabs < 1e-8"
    local last
    last=$(tail -1 nile_kalman_reference.csv | cut -d, -f3)
    holds <(numbers nile.filter.h5 /states/outcome_sd) "length == 110 and (.[-1] * .[-1] - $last - 14691 - 15099 | fabs < 1e-3)"
    for method in rts ieks; do
        nestor smooth nile.yaml --force --set smooth.method=$method --set time.step=0.4 >/dev/null
        against nile.smooth.h5 4 1e-7 1e-6
    done
}

test_the_bootstrap_filter_finds_kalmans_moments_and_its_own_error() {
    nestor filter nile.yaml --json --set filter.particles=200000 >out.json
    holds out.json '.replicates == 1 and .stderr > 0.01 and .stderr < 0.04 and .timing.migrations >= 0'
    is_near out.json .log_likelihood $NILE '4 * .stderr'
    against nile.filter.h5 2 0.05 0.25
    nestor plot nile.filter.h5 -o bands.svg >/dev/null
    grep -q '95% band' bands.svg
}

test_the_likelihood_is_unbiased_under_every_scheme_and_threshold() {
    local run=(nile.yaml --json --force --set 'filter={particles: 256, replicates: 256, quantiles: []}')
    for threshold in 0.1 0.5 1; do
        for scheme in systematic stratified residual multinomial; do
            nestor filter "${run[@]}" --set islands.threshold=$threshold --set filter.resampling=$scheme >out.json
            is_near out.json .log_likelihood $NILE '4 * .stderr'
        done
    done
    for interaction in global forest double_bootstrap; do
        nestor filter "${run[@]}" --set islands.size=16 --set islands.interaction=$interaction >out.json
        is_near out.json .log_likelihood $NILE '4 * .stderr'
        holds out.json '.timing.migrations > 0 and .stderr < 0.2'
    done
}

test_particle_smoothers_find_kalmans_moments() {
    for method in backward fixed_lag genealogy; do
        nestor smooth nile.yaml --force --set smooth.method=$method --set smooth.particles=8000 >/dev/null
        against nile.smooth.h5 4 0.2 0.7
    done
    nestor smooth nile.yaml --force --set smooth.particles=4000 --set time.step=0.5 --json >out.json
    holds out.json '.method == "backward"'
    against nile.smooth.h5 4 0.2 0.7
}

# With one row the iterated smoother must end at the mode, where (x - 1) = 2 x (9 - x^2) / 0.25.
test_the_iterated_smoother_finds_the_mode() {
    cat >square.c <<'END'
#include <nestor/model.h>
STATE(root);
OBSERVATION(square);
INITIAL { sample(x->root, normal(1, 1)); }
OBSERVE { sample(y->square, normal(x->root * x->root, 0.5)); }
END
    printf 't,square\n0,9\n' >square.csv
    echo '{model: square.c, data: square.csv}' >square.yaml
    refuses '^square.c:5: OBSERVE is not linear.*method ekf' filter square.yaml --set filter.method=kalman
    nestor filter square.yaml --set filter.method=ekf >/dev/null
    holds <(numbers square.filter.h5 /states/mean) '.[0] - (1 + 2 * 8 / 4.25) | fabs < 1e-6'
    nestor smooth square.yaml --set smooth.method=ieks --json >out.json
    holds out.json .converged
    holds <(numbers square.smooth.h5 /states/mean) '.[0] | . - 1 - 8 * . * (9 - . * .) | fabs < 1e-3'
}

test_a_bad_number_names_its_line_time_and_particle() {
    local message='^sir.c:[0-9]+: invalid arguments in binomial\(49980, -.*\) at t = 19723, in particle 1, with .*reproduction = -1'
    ends_with 1 "$message" filter sir.yaml --set parameters.reproduction=-1
    RANKS=3 ends_with 1 "$message" filter sir.yaml --set parameters.reproduction=-1
    ends_with 1 '^volatility.c:10: invalid arguments in normal\(-0.25, nan\)' filter volatility.yaml --set parameters.rho=1.2
    refuses "no field 'sigam'; did you mean 'sigma'" filter volatility.yaml --set parameters.sigam=5
    refuses "needs a value for 'elimination'" filter theophylline.yaml
    refuses 'needs data' filter pendulum.yaml
    refuses 'lower filter.particles' filter nile.yaml --set filter.particles=2e9 --set filter.replicates=16
}

test_a_row_that_no_particle_explains_is_named() {
    sed -i -E '6s/,.*/,-3/' sir.csv
    nestor filter sir.yaml --json --set filter.particles=4000 >out.json
    holds out.json '.log_likelihood == null and .lost.line == 6 and (.lost.reason | test("^sir.csv:6: no particle explains reports = -3"))'
    holds <(numbers sir.filter.h5 /states/mean) '.[11] > 0 and .[12] == null'
}

test_a_filter_has_the_same_bits_on_any_ranks_and_after_a_stop() {
    local run=(volatility.yaml --set filter.particles=6000 --set filter.replicates=2 --set islands.size=128)
    nestor filter "${run[@]}" --threads 1 -o one.h5 >/dev/null
    RANKS=3 nestor filter "${run[@]}" --json -o three.h5 >three.json
    holds three.json '.timing.particle_bytes > 0'
    same_result one.h5 three.h5
    stop_early filter "${run[@]}" -o stopped.h5
    refuses 'different one: filter.particles was' filter "${run[@]}" --set filter.particles=7000 -o stopped.h5
    sed -i '$s/$/1/' dax.csv
    refuses 'different one: a file of data' filter "${run[@]}" -o stopped.h5
    sed -i '$s/1$//' dax.csv
    RANKS=2 nestor filter "${run[@]}" -o stopped.h5 >/dev/null
    same_result one.h5 stopped.h5
    [[ ! -e stopped.h5.checkpoint ]]
}

# After one move from (1, 2), `size` has the sd 0.1 to first order, and `sum` has that noise with its own.
test_the_extended_filter_follows_noise_into_other_fields() {
    compile_quickly
    cat >tied.c <<'END'
#include <nestor/model.h>
PARAMS(link);
STATE(size, sum);
OBSERVATION(reading);
INITIAL { x->size = 1; x->sum = 2; }
TRANSITION {
    sample(next->size, lognormal(log(x->size), 0.1));
    sample(next->sum, normal(x->sum + p->link * next->size, 0.4));
}
OBSERVE { sample(y->reading, normal(x->sum, 1e6)); }
END
    printf 't,reading\n0,2\n1,2\n' >tied.csv
    echo '{model: tied.c, data: tied.csv, parameters: {link: 0}}' >tied.yaml
    nestor filter tied.yaml --set filter.method=ekf -o apart.h5 >/dev/null
    holds <(numbers apart.h5 /states/sd) '[.[2] - 0.1, .[3] - 0.4 | fabs] | max < 1e-6'
    nestor filter tied.yaml --set filter.method=ekf --set parameters.link=3 -o tied.h5 >/dev/null
    holds <(numbers tied.h5 /states/sd) '[.[2] - 0.1, .[3] - 0.5 | fabs] | max < 1e-6'
    refuses "^tied.c:6: TRANSITION makes 'size' lognormal" filter tied.yaml --set filter.method=kalman
}

test_the_weakest_row_is_named_with_its_series() {
    printf 'river,%s\n' "$(head -1 nile.csv)" >rivers.csv
    printf '%s\n' blue,1,1100 blue,2,1120 white,1,1100 white,2,1600 >>rivers.csv
    nestor filter nile.yaml --set 'data={file: rivers.csv, group: river}' >out.txt
    grep -q 'least ESS .* at t = 2 of series white' out.txt
}

test_check_says_what_the_examples_admit() {
    skip_if_sanitized
    for name in nile theophylline terrain sir; do
        nestor check $name.yaml --json >$name.json
        holds $name.json '.methods.fit.admitted and .vectorised'
    done
    nestor check terrain.yaml | grep -A2 '^fit.method' >methods.txt
    grep -q '^  yes  *smc2, pmmh' methods.txt
    grep -q '^  no  *ibis, tempered, direct: ' methods.txt
    nestor example volatility copy >/dev/null
    cmp dax.csv copy/dax.csv
    holds nile.json '.methods | del(.marginal) | all(.admitted)'
    holds terrain.json '.methods | .ekf.admitted and .auxiliary.admitted and (.kalman.admitted or .adapted.admitted | not)'
    holds sir.json '.methods | (.enkf.reason | test("^sir.c:[0-9]+: this law needs a state of whole numbers")) and .coupled.admitted'
    holds sir.json '.methods | .smooth.admitted and (.pgas.reason | test("^sir.c:[0-9]+: TRANSITION draws"))'
}

test_published_likelihoods_are_reached() {
    use_shared_data
    nestor filter gompertz.yaml --json --set filter.method=kalman >out.json
    is_near out.json .log_likelihood -144.505307 1e-6
    nestor filter flu.yaml --json --set filter.replicates=16 >out.json
    is_near out.json .log_likelihood -63.812 '4 * .stderr + 0.02'
}
