# shellcheck shell=bash
# Several ranks that are killed, signalled or short of disk lose nothing, and never hang.

RUN=(train pendulum.yaml --json --threads 1 --set time.horizon=10 --set train.trajectories=24 --set evaluate.episodes=8
    --set train.tempering=40 --set 'islands={size: 4, interaction: forest}')

# launch ARGUMENT...: starts two ranks, and sets $launcher and ${ranks[@]}.
launch() {
    OMPI_MCA_odls_base_sigkill_timeout=0 timeout 120 "$ROOT/scripts/launch-ranks" 2 "$NESTOR" "$@" \
        >summary.json 2>>log.txt &
    launcher=$!
    ranks=()
    until ((${#ranks[@]} == 2)); do
        if ! kill -0 "$launcher" 2>/dev/null; then
            [[ -s summary.json ]] || die "the run ended at once: $(cat log.txt)"
            return
        fi
        sleep 0.02
        mapfile -t ranks < <(pgrep -x nestor -P "$(pgrep -P "$launcher" || echo 0)" || true)
    done
}

# Until there are more than this many. It spins, as a checkpoint is a draft for about a millisecond.
await_drafts() {
    local found
    until found=(out.h5.checkpoint.part-*) && ((${#found[@]} > $1)); do
        kill -0 "$launcher" 2>/dev/null || return 0
    done
}

iterations_saved() {
    [[ -e out.h5.checkpoint ]] || { echo 0 && return; }
    h5dump -a /training/iterations out.h5.checkpoint | awk '$1 == "(0):" {print $2}'
}

# Every fifth kill is aimed at a checkpoint that is being written. A run that gets to its end between
# kills is checked, and begun again.
test_many_kills_lose_nothing() {
    skip_if_sanitized
    local most=${THOROUGH:+50}
    local run=("${RUN[@]}" --set train.iterations=10000) kills=0 cut_short=0 saved=0 now status drafts
    nestor "${run[@]}" -o whole.h5 >/dev/null
    shopt -s nullglob
    RANDOM=4
    while ((kills < ${most:-16})); do
        drafts=(out.h5.checkpoint.part-*)
        launch "${run[@]}" -o out.h5
        if ((kills % 5 == 0)); then await_drafts ${#drafts[@]}; else sleep "0.$((RANDOM % 9))$((RANDOM % 10))"; fi
        kill -KILL "${ranks[kills % 10 == 0 ? 0 : RANDOM % 2]:-}" || true
        status=0
        wait "$launcher" || status=$?
        ((status != 124)) || die "a hang after kill $kills"
        if [[ -e out.h5 ]]; then
            same_result whole.h5 out.h5
            rm out.h5*
            saved=0
            continue
        fi
        now=$(iterations_saved)
        ((now >= saved)) || die "after kill $kills, the checkpoint went back from $saved to $now"
        saved=$now
        ((++kills))
        cut_short=$((cut_short + $(find . -name 'out.h5.checkpoint.part-*' | wc -l) - ${#drafts[@]}))
    done
    echo "$cut_short kills cut a checkpoint short"
    ((cut_short > 0))
    nestor "${run[@]}" -o out.h5 >out.json
    holds out.json ".resumed_from == $saved"
    same_result whole.h5 out.h5
    [[ -z $(echo out.h5.checkpoint*) ]]
}

# stopped_by SIGNAL RANK: the run that was launched ends with 75.
stopped_by() {
    local status=0
    kill "-$1" "${ranks[$2]}"
    wait "$launcher" || status=$?
    [[ $status == 75 ]] || die "$1 gave status $status: $(cat log.txt)"
}

test_a_signal_to_any_one_rank_stops_them_all_at_any_time() {
    local run=("${RUN[@]}" -o out.h5 --set train.iterations=1e6)
    launch "${run[@]}"
    until grep -qE '^SigCgt:.*[2367abef]..$' "/proc/${ranks[1]}/status"; do sleep 0.01; done
    stopped_by USR1 1
    local early
    early=$(iterations_saved)
    ((early > 0))

    launch "${run[@]}"
    until (($(iterations_saved) > early)); do sleep 0.1; done
    stopped_by TERM 1

    rm out.h5.checkpoint
    launch "${run[@]}" --set train.iterations=2 --set evaluate.episodes=1e6
    until (($(iterations_saved) == 2)); do sleep 0.1; done
    sleep 0.5
    stopped_by USR1 0
    grep -q 'stopped while scoring episodes' log.txt
    nestor "${run[@]}" --set train.iterations=2 >out.json
    holds out.json '.resumed_from == 2 and .timing.train_seconds > .training_seconds and .timing.migrations > 0'
}

test_raising_the_iterations_continues_a_run() {
    nestor "${RUN[@]}" -o out.h5 --set train.iterations=20
    cp out.h5 first.h5
    refuses 'out.h5: this file exists' "${RUN[@]}" -o out.h5 --set train.iterations=20
    refuses 'out.h5: this file exists' "${RUN[@]}" -o out.h5 --set train.iterations=40 --seed 2
    RANKS=2 nestor "${RUN[@]}" -o out.h5 --set train.iterations=40 >out.json
    holds out.json '.resumed_from == 20 and .iterations == 40'
    cmp first.h5 out.h5.after-20
    diff <(h5dump -y -d /training/reward -c 2 first.h5 | grep -E '^ *-?[0-9]') \
        <(h5dump -y -d /training/reward -c 2 out.h5 | grep -E '^ *-?[0-9]')

    cp first.h5 out.h5
    refuses 'out.h5.after-20: .* move this file away' "${RUN[@]}" -o out.h5 --set train.iterations=40

    # An unfinished run may be lengthened too, but not shortened.
    rm out.h5
    cp "$ROOT/tests/stored/1/line.checkpoint.h5" line.train.h5.checkpoint
    refuses 'train.iterations was 300 and is now 299' train "$ROOT/tests/stored/1/line.yaml" --set train.iterations=299
    refuses 'islands.resampling was systematic' train "$ROOT/tests/stored/1/line.yaml" --set islands.resampling=residual
    nestor train "$ROOT/tests/stored/1/line.yaml" --set train.iterations=310 --json >line.json
    holds line.json '.resumed_from > 0 and .iterations == 310'
}

# Mounts a small disk at disk/, or skips the test.
small_disk() {
    mkdir disk
    mount -t tmpfs -o size="$1" tmpfs disk 2>/dev/null || exit 77
    # shellcheck disable=SC2154
    trap 'umount -l "$folder/disk"; rm -rf "$folder"' EXIT
}

test_a_full_disk_keeps_what_was_there() {
    skip_if_sanitized
    small_disk 1m
    local evaluate=(evaluate line.yaml --set evaluate.baselines=random --set evaluate.episodes=3000
        --set evaluate.contrasts=16 --set evaluate.samples=16 --set time.horizon=1 -o disk/result.h5 --force)
    export RANKS=2
    nestor "${evaluate[@]}"
    launch "${RUN[@]}" -o disk/out.h5 --set train.iterations=1e6
    until [[ -e disk/out.h5.checkpoint ]]; do sleep 0.05; done
    stopped_by USR1 0
    for room in 0 20000 120000 300000; do
        cat /dev/zero >disk/filler 2>/dev/null || true
        truncate -s -$room disk/filler
        ends_with 1 'disk/result.h5: .*No space left' "${evaluate[@]}"
    done
    cat /dev/zero >>disk/filler 2>/dev/null || true
    ends_with 1 'out.h5.checkpoint: .*No space left' "${RUN[@]}" -o disk/out.h5 --set train.iterations=1e6
}

test_an_unwritable_output_is_refused_before_any_work() {
    export RANKS=2
    refuses 'missing/out.h5: cannot write here' "${RUN[@]}" -o missing/out.h5 --set train.iterations=1e7
    small_disk 1m
    mount -o remount,ro disk
    refuses 'disk/out.h5: cannot write here: Read-only' "${RUN[@]}" -o disk/out.h5 --set train.iterations=1e7
}

test_threads_default_to_the_cores_that_a_rank_has() {
    local cores
    cores=$(nestor simulate line.yaml --json | jq .threads)
    threads_are() {
        nestor simulate line.yaml --json --force >out.json
        holds out.json ".threads == $1"
    }
    ((cores <= $(nproc)))
    OMP_PROC_BIND=true threads_are "$cores"
    OMP_NUM_THREADS=999 threads_are "$cores"
    OMP_NUM_THREADS=1 threads_are 1
    SLURM_CPUS_PER_TASK=1 threads_are 1
    SLURM_CPUS_ON_NODE=2 RANKS=2 threads_are 1
    taskset -c "$(taskset -pc $$ | sed -E 's/.*: ([0-9]+).*/\1/')" "$NESTOR" simulate line.yaml \
        --json --force >out.json
    holds out.json '.threads == 1'
}
