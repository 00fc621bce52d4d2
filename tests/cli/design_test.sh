# shellcheck shell=bash
# Design with a hidden state, targets, costs and chosen times, against closed forms.

# From the normal law of the six gauges, with the inflow at 1.
test_bounds_hold_with_a_hidden_state() {
    local run=(evaluate tank.yaml --json --force --set evaluate.baselines=random --set 'actions.inflow=[1, 1]'
        --set evaluate.episodes=512 --set evaluate.samples=48 --set evaluate.particles=64)
    nestor "${run[@]}" --set evaluate.contrasts=16 >all.json
    holds all.json '.baselines.random | near(2.46146; 0.05) and .upper - .lower < 0.3 and
        .upper + 4 * .upper_stderr > 2.46146 and .spce < 2.46146 + 4 * .spce_stderr and .snmc + 4 * .snmc_stderr > 2.46146'
    nestor "${run[@]}" --set train.targets=gain >gain.json
    holds gain.json '.baselines.random | near(1.41287; 0.15) and .lower < .upper and .upper - .lower < 0.4'
}

# With no noise in the level and a gauge of sd 0.001, the normal law gives 15.5255 nats, and 7.7219
# about the gain alone. No particle filter of this size could show either.
test_a_hidden_state_without_noise_has_exact_likelihoods() {
    compile_quickly
    sed 's/ + draw.*/;/; s/, 0.5))/, 0.001))/' tank.c >still.c
    local run=(train tank.yaml --json --set model=still.c --set 'actions.inflow=[1, 1]'
        --set train.trajectories=64 --set evaluate.episodes=256)
    nestor "${run[@]}" --set train.iterations=1 >all.json
    holds all.json '.method == "smc2" and (.reward - 15.5255 | fabs) < 0.2'
    holds all.json '.policy | near(15.5255; 0) and .stderr < 0.05 and .upper - .lower < 0.01 and .particles == null'
    nestor "${run[@]}" --set train.iterations=2 >longer.json
    holds longer.json '.resumed_from == 1'
    nestor "${run[@]}" --set train.iterations=1 --set train.method=npf -o jittered.h5 >/dev/null
    nestor "${run[@]}" --set train.iterations=2 -o jittered.h5 >longer.json
    holds longer.json '.resumed_from == 1 and .method == "npf"'
    nestor "${run[@]}" --set train.iterations=1 --set train.targets=gain -o gain.h5 >gain.json
    holds gain.json '(.reward - 7.7219 | fabs) < 0.2 and (.policy | near(7.7219; 0) and .upper - .lower < 0.02)'
}

# The reference is E[1/2 log det(I + prior covariance x Fisher information)], which is approximate.
test_bounds_are_tight_for_a_differential_equation() {
    compile_quickly
    nestor evaluate house.yaml --json --set evaluate.baselines=random --set 'actions.power=[3, 3]' \
        --set evaluate.episodes=256 --set evaluate.samples=512 >house.json
    holds house.json '.baselines.random | near(8.29; 0.05) and .stderr < 0.1 and .upper - .lower < 0.02'
}

# Only a steady inflow reaches the noise, so random trials do not.
test_noise_that_the_audit_misses_is_still_filtered() {
    compile_quickly
    sed 's/STATE(level/&, steady/; s/ + draw.*/;\
        next->steady += fabs(u->inflow - 0.5) < 0.05;\
        if (next->steady == 6) sample(next->level, normal(next->level, 1));/' tank.c >rare.c
    nestor train tank.yaml --json --set model=rare.c --set train.policy.kind=static --set train.iterations=1 \
        --set train.trajectories=32 --set evaluate.episodes=32 --set evaluate.samples=16 \
        --set evaluate.particles=16 >rare.json 2>notes.txt
    grep -q 'starting again with particle filters' notes.txt
    holds rare.json '.policy.particles == 16'
}

# See only_the_targets_count in unit/nested_test.c.
test_bounds_hold_for_some_targets() {
    nestor evaluate line.yaml --json --set evaluate.baselines=random --set 'train.targets=[slope]' \
        --set parameters.noise=1 --set 'actions.place=[1, 1]' --set evaluate.episodes=1024 >slope.json
    holds slope.json '.baselines.random | near(17 / 9 | log / 2; 0) and .stderr < 0.02 and .upper - .lower < 0.01'
}

# On [0, 1] the intercept is best measured at 0 alone, for 1/2 log(1 + 8 / 0.01).
test_targets_change_the_design() {
    skip_if_sanitized
    for method in smc2 npf exact; do
        nestor train line.yaml --json --force --set train.targets=intercept --set parameters.noise=0.1 \
            --set 'actions.place=[0, 1]' --set train.iterations=100 --set train.trajectories=64 \
            --set train.method=$method --set evaluate.episodes=512 --set evaluate.contrasts=0 >train.json
        holds train.json '.policy | near(801 | log / 2; 0.02)'
    done
}

# Pulses tell the gain from the bias, which a steady inflow confounds.
test_a_design_with_a_hidden_state_is_learnt() {
    skip_if_sanitized
    local run=(tank.yaml --json --set train.targets=bias --set train.iterations=60 --set train.trajectories=64
        --set evaluate.episodes=256 --set evaluate.samples=48 --set evaluate.particles=32)
    nestor train "${run[@]}" >train.json
    nestor evaluate "${run[@]}" --set evaluate.baselines=random --set 'actions.inflow=[1, 1]' >steady.json
    holds train.json ".method == \"npf\" and .policy.mean > $(jq .baselines.random.mean steady.json) + 0.2"
}

# The information is near 1/2 log(1 + (4 t exp(-t / 2))^2), which peaks at t = 2.
# Less t / 2, it peaks at t = 0.915.
test_an_action_chooses_the_time_and_pays_for_it() {
    local run=(decay.yaml --force --set train.iterations=150 --set train.trajectories=64 --set evaluate.episodes=256)
    nestor train "${run[@]}" --json >free.json
    nestor simulate decay.yaml --policy decay.train.h5 -o free.csv
    awk -F, 'NR == 2 { exit !($1 > 1.7 && $1 < 2.3 && ($1 - $4)^2 < 1e-20) }' free.csv
    holds free.json '.policy | near(1.1341; 0.01) and (has("reward") | not)'
    nestor train "${run[@]}" --json --set train.objective=information_and_reward >paid.json
    holds paid.json '.policy | (.reward + 0.4575 | fabs) < 0.06 and (.mean - .lower - .reward | fabs) < 1e-12'
}

test_a_chosen_interval_is_cut_into_steps() {
    cat >clock.c <<'END'
#include <nestor/model.h>
STATE(calls, clock, begun);
COUNTERS(calls);
ACTION(wait);
TRANSITION { next->calls += 1; next->clock += dt; next->begun = t + dt; }
END
    echo '{model: clock.c, actions: {wait: [0.1, 3]}, time: {interval: wait, step: 0.5, start: 10, horizon: 40}}' >clock.yaml
    nestor simulate clock.yaml
    awk -F, 'NR > 2 && (($1 - 10 - $4)^2 + ($1 - $5)^2 + ($1 - time - wait)^2 > 1e-20 || $3 != int(wait / 0.50005) + 1) { exit 1 }
        { time = $1; wait = $6 }' clock.simulate.csv
}

test_designs_that_cannot_be_done_are_refused() {
    compile_quickly
    refuses "^pendulum.c:13: the method .exact. needs normal noise" train pendulum.yaml --set train.method=exact
    refuses "needs normal or lognormal priors, which 'level' lacks" train threshold.yaml --set train.method=exact
    refuses 'the state is hidden.* use npf' train tank.yaml --set train.method=smc2
    refuses "did you mean 'slope'" train line.yaml --set train.targets=slop
    refuses "'noise' is known already" train line.yaml --set 'train.targets=[slope, noise]'
    refuses "did you mean 'wait'" train decay.yaml --set time.interval=wiat
    refuses 'must start above 0' train decay.yaml --set 'actions.wait=[0, 1]'
    sed 's/sample(y->gauge.*/y->gauge = x->level;/' tank.c >bare.c
    refuses "'gauge' is seen without noise but depends on the hidden state" train tank.yaml --set model=bare.c
}
