# shellcheck shell=bash
# A seed gives the same bits however the work is shared out or interrupted.

# Five islands, at a tempering that makes them resample.
test_same_bits_on_any_ranks_and_threads() {
    local run=(pendulum.yaml --json "${TINY[@]}" --set train.tempering=20 --set time.horizon=20)
    nestor train "${run[@]}" --threads 1 -o alone.h5 >alone.json
    nestor evaluate "${run[@]}" --threads 1 --policy alone.h5 -o alone-result.h5 >alone-result.json
    local layouts=("3 2" "1 2" "2 1" "2 2" "3 1" "6 1")
    [[ -z ${NESTOR_SANITIZED:-} ]] || layouts=("3 2")
    for layout in "${layouts[@]}"; do
        read -r ranks threads <<<"$layout"
        RANKS=$ranks nestor train "${run[@]}" --threads "$threads" -o shared.h5 --force >shared.json
        holds shared.json ".ranks == $ranks and .threads == $threads and .device == \"cpu\""
        same_result alone.h5 shared.h5
        RANKS=$ranks nestor evaluate "${run[@]}" --threads "$threads" --policy alone.h5 \
            -o shared-result.h5 --force >shared-result.json
        diff <(jq '.policy, .baselines' alone-result.json) <(jq '.policy, .baselines' shared-result.json)
        same_result alone-result.h5 shared-result.h5
    done
    nestor train "${run[@]}" --seed 2 -o other.h5 >other.json
    holds other.json ".policy.mean != $(jq .policy.mean alone.json)"
}

LONG=(pendulum.yaml --json --set train.trajectories=96 --set time.horizon=20 --set evaluate.episodes=64
    --set train.iterations="$([[ -n ${NESTOR_SANITIZED:-} ]] && echo 100 || echo 2000)")

# start_until_checkpoint OUTPUT ARGUMENT...: sets $pid once the run has written a new checkpoint.
start_until_checkpoint() {
    touch started
    "$NESTOR" "${@:2}" --threads 1 -o "$1" >/dev/null 2>>log.txt &
    pid=$!
    until [[ $1.checkpoint -nt started ]]; do
        kill -0 $pid || die "the run ended before a checkpoint: $(cat log.txt)"
        sleep 0.02
    done
}

test_killed_and_resumed_equals_undisturbed() {
    skip_unless_thorough
    nestor train "${LONG[@]}" -o whole.h5 >whole.json
    for _ in 1 2; do
        start_until_checkpoint broken.h5 train "${LONG[@]}"
        kill -KILL $pid
        wait $pid || true
        [[ ! -e broken.h5 ]]
    done
    RANKS=2 nestor train "${LONG[@]}" -o broken.h5 >broken.json
    holds broken.json '.resumed_from > 0 and .resumed_from < .iterations'
    same_result whole.h5 broken.h5
    [[ ! -e broken.h5.checkpoint ]]
}

test_a_signal_stops_with_a_checkpoint_that_only_the_same_run_takes() {
    local status=0
    start_until_checkpoint out.h5 train "${LONG[@]}"
    kill -USR1 $pid
    wait $pid || status=$?
    [[ $status == 75 ]]
    grep -q 'run the same command to resume' log.txt
    refuses 'train.particles was 64 and is now 128' train "${LONG[@]}" -o out.h5 --set train.particles=128
    refuses 'priors.mass was lognormal\(0,0.1\) and is now lognormal\(0,0.2\)' train "${LONG[@]}" -o out.h5 \
        --set 'priors.mass=lognormal(0, 0.2)'
    variant 9.81 9.8
    refuses 'the model has changed' train "${LONG[@]}" -o out.h5 --set model=changed.c
    refuses "'checkpoint', not a policy" simulate pendulum.yaml --policy out.h5.checkpoint

    cp out.h5.checkpoint other.h5.checkpoint
    nestor train "${LONG[@]}" -o other.h5 --set train.iterations=3 --force >forced.json
    nestor train "${LONG[@]}" -o fresh.h5 --set train.iterations=3 >fresh.json
    same_result other.h5 fresh.h5
    truncate -s 3000 out.h5.checkpoint
    refuses 'out.h5.checkpoint: .*cut short' train "${LONG[@]}" -o out.h5
}

test_evaluate_resumes_its_static_baseline() {
    local run=("${LONG[@]}" --set evaluate.baselines=static) status=0
    nestor evaluate "${run[@]}" -o whole.h5 >whole.json
    start_until_checkpoint broken.h5 evaluate "${run[@]}"
    kill -TERM $pid
    wait $pid || status=$?
    [[ $status == 75 ]]
    nestor evaluate "${run[@]}" -o broken.h5 2>log.txt >broken.json
    grep -q 'resuming from iteration' log.txt
    same_result whole.h5 broken.h5
}
