# shellcheck shell=bash
# Several ranks that are killed or signalled lose nothing, and never hang.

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
test_many_kills_lose_nothing() { # slow
    local run=("${RUN[@]}" --set train.iterations=10000) kills=0 cut_short=0 saved=0 now status drafts
    nestor "${run[@]}" -o whole.h5 >/dev/null
    shopt -s nullglob
    RANDOM=4
    while ((kills < 50)); do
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
    holds out.json "resumed_from == $saved"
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

# await COMMAND...: repeats the command until it succeeds, which it must before the run ends.
await() {
    until "$@"; do
        kill -0 "$launcher" 2>/dev/null || die "the run ended while waiting for '$*': $(cat log.txt)"
        sleep 0.02
    done
}

has_saved() {
    (($(iterations_saved) >= $1))
}

test_a_signal_to_any_one_rank_stops_them_all_at_any_time() {
    local run=("${RUN[@]}" -o out.h5 --set train.iterations=1e6)
    launch "${run[@]}"
    await grep -qE '^SigCgt:.*[2367abef]..$' "/proc/${ranks[1]}/status" # SIGUSR1 has its handler
    stopped_by USR1 1
    local early
    early=$(iterations_saved)
    ((early > 0))

    launch "${run[@]}"
    await has_saved $((early + 1))
    stopped_by TERM 1

    rm out.h5.checkpoint
    launch "${run[@]}" --set train.iterations=2 --set evaluate.episodes=1e6
    await has_saved 2
    sleep 0.5
    stopped_by USR1 0
    grep -q 'stopped while scoring episodes' log.txt
    nestor "${run[@]}" --set train.iterations=2 >out.json
    holds out.json 'resumed_from == 2 and timing.train_seconds > training_seconds and timing.migrations > 0'
}
