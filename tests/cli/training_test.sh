# shellcheck shell=bash
# Short runs learn. The quality of full ones is measured in bench/.

# The best design puts half of the points at each end: 1/2 log((1 + 8 / 0.01)^2).
# Five and three is 0.032 less.
test_policy_and_static_baseline_find_the_optimal_design() {
    local run=(line.yaml --json --set parameters.noise=0.1 --set evaluate.episodes=512 --set evaluate.contrasts=0)
    nestor train "${run[@]}" >train.json
    nestor evaluate "${run[@]}" --policy line.train.h5 >evaluate.json
    holds evaluate.json '[.policy, .baselines.static | near(801 | log; 0.035)] | all'
    holds evaluate.json '.baselines.random.mean < .policy.mean - 0.5 and .policy.spce == null and .policy.beaten_by == null'
    holds train.json ".policy.mean == $(jq .policy.mean evaluate.json) and .stage_reward == \"gaussian\""
}

# Four fixed questions give at most log 5 = 1.61 nats; halving gives nearly 4 log 2 = 2.77.
test_policy_adapts_to_yes_or_no_outcomes() {
    skip_if_sanitized
    nestor train threshold.yaml --json --set evaluate.episodes=1024 >train.json
    holds train.json '.policy.mean > 2.2 and .policy.upper < 2.78 and .stage_reward == "averaged"'
}

test_a_loose_gaussian_reward_is_dropped() {
    cat >cliff.c <<'END'
#include <nestor/model.h>
PARAMS(edge);
ACTION(probe);
OBSERVATION(depth);
OBSERVE { sample(y->depth, normal(u->probe > p->edge ? 100 : 0, 1)); }
END
    echo '{model: cliff.c, priors: {edge: "uniform(0, 1)"}, actions: {probe: [0, 1]}, time: {horizon: 3}}' >cliff.yaml
    nestor train cliff.yaml --json "${TINY[@]}" >train.json
    holds train.json '.stage_reward == "averaged"'
}

# The best points are at the ends, so every score points outwards for ever.
test_means_stay_within_reach_of_the_bounds() {
    nestor train line.yaml --set parameters.noise=0.1 --set train.policy.kind=static --set train.learning_rate=0.03 \
        --set train.iterations=150 --set train.trajectories=64 --set evaluate.episodes=32
    numbers line.train.h5 /policy/weights >plan.json
    holds plan.json '.[:8] | map(fabs) | min > 1 and max < 5'
}

test_a_policy_that_a_baseline_beats_is_reported() {
    local run=(line.yaml --force --set parameters.noise=0.1 --set evaluate.episodes=256 --set evaluate.contrasts=0)
    nestor train "${run[@]}" --set train.iterations=1
    run+=(--policy line.train.h5 --set 'evaluate.baselines=[random, prbs]')
    nestor evaluate "${run[@]}" >table.txt
    grep -q 'less than the prbs baseline' table.txt
    nestor evaluate "${run[@]}" --json >evaluate.json
    holds evaluate.json '.policy.beaten_by == "prbs"'
}

test_slew_penalty_smooths_the_actions() {
    local run=(line.yaml --set train.iterations=80 --set train.trajectories=64 --set parameters.noise=0.1
        --set evaluate.episodes=32 --set train.policy.kind=static --force)
    for penalty in 0 20; do
        nestor train "${run[@]}" --set train.slew_penalty=$penalty
        nestor simulate line.yaml --policy line.train.h5 -o $penalty.csv
        awk -F, 'NR > 1 { sum += ($4 - last)^2; last = $4 } END { print sum }' $penalty.csv >$penalty.json
    done
    holds 0.json '. > 4'
    holds 20.json '. < 0.5'
}

test_every_example_trains_and_vectorises() {
    nestor example --json >examples.json
    holds examples.json '.examples | length == 43'
    for name in $(jq -r '.examples | keys[]' examples.json); do
        nestor example "$name" "copy/$name"
        ! grep -qE '^data:|\{end:' "copy/$name/$name.yaml" || continue
        nestor check "copy/$name/$name.yaml" --json >check.json
        holds check.json '.methods.train.admitted and (.vectorised or (.model | test("-mdp")))'
        nestor train "copy/$name/$name.yaml" --json --set train.iterations=2 --set train.trajectories=32 \
            --set evaluate.episodes=32 --set evaluate.contrasts=0 --set evaluate.samples=64 >train.json
        holds train.json '.iterations == 2 and (.policy.mean > 0) == (.objective == "information") or
            .objective == "information_and_reward"'
        holds train.json '.policy.stderr > 0'
    done
}

# The same threshold, with answers spread over many orders of magnitude.
test_policy_reads_outcomes_with_a_heavy_tail() {
    skip_if_sanitized
    sed 's|bernoulli.*|lognormal(8 / (1 + exp((u->probe - p->level) / 0.005)) - 8, 2));|' threshold.c >heavy.c
    nestor train threshold.yaml --json --set model=heavy.c --set evaluate.episodes=1024 >train.json
    holds train.json '.policy.mean > 1.9'
}
