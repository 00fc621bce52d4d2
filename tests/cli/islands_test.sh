# shellcheck shell=bash
# Islands that interact, within a rank and across ranks.

FILTER=$(dirname "$NESTOR")/tests/linear_gaussian

# Interactions and schemes are numbered as in their enumerations.
test_every_interaction_and_scheme_is_unbiased_against_kalman() {
    skip_if_sanitized
    "$FILTER" 2000 | jq -s >all.json
    holds all.json 'length == 28 and all(.stderr < 0.02)'
    holds all.json 'map(select(.metropolis_steps == 0 or .metropolis_steps == 32)) | all(near(1; 0))'
    holds all.json 'map(select(.scheme == 4)) | group_by(.interaction) |
        all(map(.mean - 1 | fabs) | .[0] > 0.1 and .[1] < .[0] / 2)'
    holds all.json 'map(select(.interaction == 1 or .interaction == 2)) | all(.least_ess > 0.8 - 1e-12)'
    holds all.json 'all((.interaction > 0) == (.migrations > 0.5))'
}

test_the_filter_gives_the_same_bits_on_any_ranks() {
    local counts=(3 2 5 8 13)
    [[ -z ${NESTOR_SANITIZED:-} ]] || counts=(3)
    "$FILTER" 4 >alone.txt
    for ranks in "${counts[@]}"; do
        timeout 300 "$ROOT/scripts/launch-ranks" "$ranks" "$FILTER" 4 | diff alone.txt -
    done
}

# Two recurrent layers of odd widths, and a tempering at which particles move at most steps.
test_training_gives_the_same_bits_on_any_ranks() {
    local counts=(3 2 5 8)
    [[ -z ${NESTOR_SANITIZED:-} ]] || counts=(3)
    for choice in forest:systematic global:residual double_bootstrap:stratified; do
        local run=(train pendulum.yaml --json --force --set time.horizon=16 --set train.iterations=4
            --set train.trajectories=84 --set train.tempering=60 --set evaluate.episodes=2
            --set 'train.policy.recurrent=[5, 3]'
            --set "islands={size: 4, threshold: 0.8, interaction: ${choice%:*}, resampling: ${choice#*:}}")
        nestor "${run[@]}" --threads 2 -o alone.h5 >alone.json
        holds alone.json '.timing | .migrations > 6 and .particle_bytes == 0 and .sum_bytes == 0'
        for ranks in "${counts[@]}"; do
            RANKS=$ranks nestor "${run[@]}" -o shared.h5 >shared.json
            holds shared.json '.timing | .particle_bytes > 0 and .sum_bytes > 0 and .communicate_seconds > 0'
            same_result alone.h5 shared.h5
        done
    done
}

test_interacting_islands_learn() {
    skip_unless_thorough
    skip_if_sanitized
    for interaction in none forest; do
        RANKS=2 nestor train pendulum.yaml --json --force --set train.iterations=80 --set time.horizon=25 \
            --set evaluate.episodes=1024 --set train.tempering=8 --set "islands={size: 8, interaction: $interaction}"
    done | jq -s >both.json
    holds both.json '.[1].timing.migrations > 20 and .[1].policy.mean > 0.95 * .[0].policy.mean'
}

test_a_step_with_no_interaction_sends_sixteen_bytes_an_island() {
    for interaction in none forest; do
        RANKS=2 nestor train line.yaml --json --force "${TINY[@]}" --set train.iterations=1 \
            --set "islands={interaction: $interaction, threshold: 0.001}"
    done | jq -s 'map(.timing)' >both.json
    # Five islands report before each of 8 steps, and at the end.
    holds both.json '.[1].particle_bytes == 0 and .[1].sum_bytes - .[0].sum_bytes == 5 * 16 * 9'
}

test_a_huge_interacting_run_is_refused_at_once() {
    refuses 'needs .* of memory .* lower train.trajectories' train pendulum.yaml \
        --set train.trajectories=1e9 --set islands.interaction=forest
}
