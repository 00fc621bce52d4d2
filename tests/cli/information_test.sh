# shellcheck shell=bash
# `evaluate` against closed forms.

# The references are E[1/2 log det(I + prior covariance x Fisher information)], each good to 0.001.
test_random_prbs_and_constant_designs_on_the_linear_pendulum() {
    local quick=(--json --force --set evaluate.episodes=1024 --set evaluate.contrasts=512)
    nestor evaluate linear-pendulum.yaml "${quick[@]}" --set 'evaluate.baselines=[random, prbs]' >both.json
    holds both.json '.baselines | (.random | near(1.4163; 0.002)) and (.prbs | near(2.2814; 0.002))'
    holds both.json '.baselines[] | .stderr < 0.015 and .lower <= .upper and .upper - .lower < 0.002'
    holds both.json '.baselines.random | .spce <= .snmc and (.spce - 1.4163 | fabs) < 4 * .spce_stderr'
    nestor evaluate linear-pendulum.yaml "${quick[@]}" --set evaluate.baselines=random \
        --set 'actions.torque=[1, 1]' >constant.json
    holds constant.json '.baselines.random | near(2.5875; 0.002)'
}

# With n of 8 heights at +1, the information is 1/2 log((1 + 16e10 n) (1 + 16e10 (8 - n))), for a
# noise variance of 1.25e-11.
test_bounds_stay_tight_where_spce_saturates() {
    nestor evaluate line.yaml --json --set parameters.noise=3.5355339e-6 --set evaluate.baselines=prbs \
        --set evaluate.episodes=1024 --set evaluate.contrasts=99 >line.json
    # shellcheck disable=SC2016
    holds line.json '([1, 8, 28, 56, 70, 56, 28, 8, 1] | to_entries
        | map(.value / 512 * ((1 + 16e10 * .key) * (1 + 16e10 * (8 - .key)) | log)) | add) as $exact
        | .baselines.prbs | $exact > 26 and near($exact; 0) and .upper - .lower < 0.01
        and (.spce - (100 | log) | fabs) < 1e-6'
}

# Each outcome gives 1/2 log(1 + 1e6), less log 2 for the hidden sign.
test_bounds_stay_tight_with_two_modes() {
    nestor evaluate mirror.yaml --json --set evaluate.baselines=random --set evaluate.episodes=1024 >two.json
    holds two.json '.baselines.random | near((1e6 | log) - (2 | log); 0.005) and .stderr < 0.02
        and .upper - .lower < 0.02'
}

# H(poisson(27)) - E H(binomial(animals, 0.9)) = H(poisson(30)) - H(poisson(3)).
test_a_count_as_the_unknown() {
    nestor evaluate survey.yaml --json --set evaluate.baselines=random --set evaluate.episodes=2048 >count.json
    holds count.json '.baselines.random | near(3.11671 - 1.93147; 0) and .stderr < 0.01'
}

test_the_first_state_counts_as_an_outcome() {
    cat >start.c <<'END'
#include <nestor/model.h>
PARAMS(origin);
STATE(place);
ACTION(push);
INITIAL { sample(x->place, normal(p->origin, 0.1)); }
TRANSITION { sample(next->place, normal(x->place + u->push, 1)); }
END
    echo '{model: start.c, priors: {origin: "normal(0, 1)"}, actions: {push: [0, 1]}, time: {horizon: 2}}' >start.yaml
    nestor train start.yaml --json --set train.iterations=5 --set evaluate.episodes=512 >start.json
    holds start.json '.policy | near(0.5 * (101 | log); 0.001)'
}

# Sums over an array, in a field that is read before it is sampled. A step of size a gives
# 1/2 log(1 + a^2) about each of the three.
test_arrays_and_fields_read_before_their_sample_score_rightly() {
    cat >walk.c <<'END'
#include <nestor/model.h>
PARAMS(gain[3]);
STATE(level[3], total);
ACTION(push);
TRANSITION {
    next->total = 0;
    for (int i = 0; i < 3; i++) {
        next->level[i] += p->gain[i] * u->push;
        sample(next->level[i], normal(next->level[i], 1));
        next->total += next->level[i];
    }
}
END
    echo '{model: walk.c, priors: {gain: "normal(0, 1)"}, actions: {push: [-2, 2]}, time: {horizon: 6}}' >walk.yaml
    nestor evaluate walk.yaml --json --set evaluate.baselines=prbs --set evaluate.episodes=512 >walk.json
    holds walk.json '.baselines.prbs | near(1.5 * (25 | log); 0.001) and .stderr < 0.01'
}

# The posterior is flat over what n readings leave of a width w, so for a flat prior of width 1 the
# information is log(1 / w) + (1 + 1/2 + ... + 1/n) - 1, and under 0.01 more from the prior's ends.
test_bounds_stay_tight_when_the_noise_has_edges() {
    cat >edges.c <<'END'
#include <nestor/model.h>
PARAMS(place[2]);
ACTION(unused);
OBSERVATION(reading[2]);
OBSERVE {
    for (int i = 0; i < 2; i++)
        sample(y->reading[i], uniform(p->place[i] - 0.1, p->place[i] + 0.1));
}
END
    echo '{model: edges.c, priors: {place: "uniform(0, 1)"}, actions: {unused: [0, 1]}, time: {horizon: 100}}' >edges.yaml
    nestor evaluate edges.yaml --json --set evaluate.baselines=random --set evaluate.episodes=256 \
        --set evaluate.contrasts=0 --set evaluate.samples=2048 >edges.json
    holds edges.json '.baselines.random | near(2 * ((5 | log) + ([range(2; 101) | 1 / .] | add)); 0.02)'
}

# A total that one catch has ruled out gives a later catch a negative n. That is not the model's fault.
test_parameters_that_are_ruled_out_may_be_invalid_later() {
    cat >removal.c <<'END'
#include <nestor/model.h>
PARAMS(total);
STATE(removed, caught);
ACTION(effort);
TRANSITION {
    sample(next->caught, binomial(p->total - x->removed, u->effort));
    next->removed += next->caught;
}
END
    echo '{model: removal.c, priors: {total: "poisson(30)"}, actions: {effort: [0.9, 0.9]}, time: {horizon: 9}}' >removal.yaml
    nestor evaluate removal.yaml --json --set evaluate.baselines=random --set evaluate.episodes=512 >removal.json
    # All are caught, so the gain is the entropy of poisson(30).
    holds removal.json '.baselines.random | near(3.11671; 0)'
}
