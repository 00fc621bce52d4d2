# shellcheck shell=bash
# The tempered sampler, conjugate updates, and unknown functions.

# The closed form, with the two coefficients integrated out.
test_tempering_finds_a_conjugate_models_evidence() {
    compile_quickly
    nestor fit regression.yaml --json >out.json
    holds out.json '.method == "tempered" and .converged and .stderr < 0.02'
    is_near out.json .log_evidence -29.595330 '4 * .stderr'
    is_near out.json .parameters.slope.estimate 0.716381 0.003
    is_near out.json .parameters.intercept.sd 0.215422 0.012
}

# The same posterior, by exact draws. With a state, the levels' offset is Kalman's.
test_conjugate_draws_have_the_exact_posterior() {
    compile_quickly
    nestor fit regression.yaml --json --set 'fit={method: conjugate, warmup: 0, iterations: 1000, paths: 0}' >out.json
    is_near out.json .parameters.slope.estimate 0.716381 0.0025
    is_near out.json .parameters.intercept.sd 0.215422 0.01
    sed -e 's/^PARAMS(/PARAMS(trend, /' -e 's/normal(x->level, \(.*\)dt/normal(x->level + p->trend, \1dt/' nile.c >trend.c
    sed -i 41q nile.csv
    local run=(fit nile.yaml --json --set model=trend.c --set 'priors.trend=normal(5, 10)')
    nestor "${run[@]}" --set fit.method=ibis --set fit.paths=0 >exact.json
    nestor "${run[@]}" --set 'fit={method: conjugate, warmup: 200, iterations: 1500}' -o one.h5 >out.json
    for name in trend log_noise_variance log_drift_variance; do
        is_near out.json ".parameters.$name.estimate" "$(jq ".parameters.$name.estimate" exact.json)" \
            ".parameters.$name | 4 * .sd * (1 / .ess + 1 / 2000 | sqrt)"
    done
    refuses 'nothing to update conjugately' "${run[@]}" --set fit.method=conjugate --set 'priors.trend=laplace(0, 9)' -o other.h5
}

# covers FILE NAME FORMULA REACH: on |x| < REACH, the share of a function's 95% band that holds the
# formula, and the band's mean width.
covers() {
    jq -n --argjson x "$(numbers "$1" "/functions/$2/x")" --argjson band "$(numbers "$1" "/functions/$2/quantiles")" "
        [range(\$x | length) | select(\$x[.] | fabs < $4) | [\$band[3 * .], (\$x[.] | $3), \$band[3 * . + 2]]] |
        {share: (map(select(. == sort)) | length) / length, width: (map(.[2] - .[0]) | add / length)}"
}

test_the_toy_drift_lies_in_its_band() {
    nestor fit kink.yaml --json --set 'fit={warmup: 100, iterations: 200, chains: 2}' >out.json 2>/dev/null
    holds out.json '.method == "conjugate"'
    is_near out.json .parameters.process_sd.estimate 1 0.2
    holds <(covers kink.fit.h5 drift '-10 * . / (1 + 3 * . * .)' 4) '.share > 0.8 and .width < 1.5'
    nestor plot kink.fit.h5 -o kink.svg >/dev/null
    grep -q 'its argument' kink.svg

    local run=(fit kink.yaml --set 'fit={warmup: 3, iterations: 4, chains: 3}')
    nestor "${run[@]}" --threads 1 -o one.h5 >/dev/null 2>&1
    for _ in 1 2 3; do stop_early "${run[@]}" -o two.h5; done
    RANKS=2 nestor "${run[@]}" -o two.h5 >/dev/null 2>&1
    same_result one.h5 two.h5
}

test_a_wiener_models_two_halves_are_learnt() {
    skip_if_sanitized
    nestor fit wiener.yaml --json --set 'fit={warmup: 300, iterations: 100, chains: 2}' >out.json 2>/dev/null
    is_near out.json '.parameters["feedback[0]"].estimate' 1.2 0.15
    is_near out.json '.parameters["feedback[1]"].estimate' -0.6 0.15
    holds <(covers wiener.fit.h5 curve '2 * (. / 2 | tanh) + (1.5 * . | sin) / 2 - . / 2' 4) '.share > 0.8 and .width < 0.5'
}

# At a distance d, a Matern 3/2 process has a correlation of (1 + r) exp(-r), where r = sqrt(3) d / length.
test_a_normal_prior_on_the_weights_is_a_gaussian_process() {
    compile_quickly
    cat >prior.c <<'END'
#include <nestor/gp.h>
PARAMS(line[64], sheet[8][8], block[4][4][4]);
OBSERVATION(here, there, flat, solid);
GP(line, 0.1, 0, 20);
GP(sheet, 0.3, 0, 1, -1, 1);
GP(block, 0.4, 0, 1, 0, 1, 0, 1);
OBSERVE {
    y->here = line(p, 9), y->there = line(p, 11);
    y->flat = sheet(p, 0.5, 0), y->solid = block(p, 0.5, 0.5, 0.5);
}
END
    printf 'model: prior.c\ntime: {horizon: 1}\nsimulate: {episodes: 4000}\npriors:\n' >prior.yaml
    printf '  %s: normal(0, 2)\n' line sheet block >>prior.yaml
    nestor simulate prior.yaml >/dev/null
    awk -F, 'NR > 1 { a += $3 * $3; b += $3 * $4; c += $5 * $5; d += $6 * $6 }
        END { n = 4 * (NR - 1); printf "[%g, %g, %g, %g]", a / n, b / n, c / n, d / n }' prior.simulate.csv >moments.json
    holds moments.json '(.[0] - 1 | fabs) < 0.1 and (.[1] - 0.4834 | fabs) < 0.08 and all(.[2:][]; . > 0.8 and . < 1.2)'
    sed -i 's/0.1, 0, 20/0.1, 20, 0/' prior.c
    refuses "^prior.c:4: each range of 'line' must be a low and then a higher value" simulate prior.yaml --force
}
