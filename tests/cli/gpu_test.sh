# shellcheck shell=bash
# The CUDA back end's real host code and kernels, run by the stand-in of tests/gpu.

export STAND_IN_GPUS=1 STAND_IN_LOG=$PWD/stand-in.log

SHORT=(--set train.trajectories=8 --set time.horizon=4)
BRIEF=("${SHORT[@]}" --set train.iterations=4 --set evaluate.episodes=4 --set evaluate.contrasts=16
    --set evaluate.samples=16)

# A condition on what the stand-in counted, as an array by rank.
counted() {
    jq -s 'sort_by(.rank)' "$STAND_IN_LOG" >counts.json
    rm "$STAND_IN_LOG"
    holds counts.json "$1"
}

# Single precision sets the limit. No trajectory may even have parted.
AGREES='all(.models[]; .agrees and .gradient_error < 1e-5) and
    all(.kernels[]; .error < 2e-4 and .differing == 0)'

ON_DATA='test("^(swarm|kalman|ensemble|transport)_")'

test_design_and_control_agree_with_the_cpu() {
    skip_if_sanitized
    nestor doctor pendulum.yaml light-dark-attention.yaml --device gpu --json "${SHORT[@]}" >doctor.json
    holds doctor.json "$AGREES and (.models | length) == 2"
}

# Between them these examples use every kernel of episodes. `nestor doctor` alone takes all of the examples.
test_every_kernel_agrees_with_the_cpu() {
    skip_if_sanitized
    skip_unless_thorough
    nestor doctor pendulum.yaml cartpole.yaml light-dark-attention.yaml dosing.yaml source-location.yaml \
        --device gpu --json "${SHORT[@]}" >doctor.json
    holds doctor.json "$AGREES and all(.kernels | to_entries[]; .value.calls > 0 or (.key | $ON_DATA)) and (.models | length) == 5"
}

test_every_kernel_on_data_agrees_with_the_cpu() {
    skip_if_sanitized
    skip_unless_thorough
    STAND_IN_GPUS=2 RANKS=2 nestor doctor nile.yaml sir.yaml wander.yaml --set time.horizon=auto --device gpu --json >doctor.json
    # Rounding tips a count now and then.
    holds doctor.json "all(.kernels | to_entries[] | select(.key | $ON_DATA).value;
        .calls > 0 and .error < 2e-4 and .differing < 0.002)"
    ends_with 1 '^sir.c:[0-9]+: invalid arguments in binomial\(49980, -.*t = 19723, in particle 1, with' \
        filter sir.yaml --device gpu --set parameters.reproduction=-1 --set filter.particles=32 --set filter.replicates=1
}

test_data_are_followed_on_two_gpus() {
    skip_if_sanitized
    head -11 nile.csv >short.csv
    local run=(nile.yaml --json --force --set data=short.csv)
    nestor filter "${run[@]}" --device cpu --set filter.method=kalman >exact.json
    STAND_IN_GPUS=2 RANKS=2 nestor filter "${run[@]}" --device gpu --set filter.particles=2048 --set islands.size=16 >filter.json
    holds filter.json '.device == "gpu" and .timing.particle_bytes > 0'
    is_near filter.json .log_likelihood "$(jq .log_likelihood exact.json)" 0.25
    refuses 'this filter.method runs on CPUs only' filter "${run[@]}" --device gpu --set filter.method=guided
}

test_ensembles_on_two_gpus_follow_the_cpu() {
    skip_if_sanitized
    head -4 nile.csv >short.csv
    for method in enkf transport; do
        local run=(filter nile.yaml --json --force --set data=short.csv --set islands.size=32
            --set "filter={method: $method, particles: 64, replicates: 1, iterations: 1, localisation: 1}")
        nestor "${run[@]}" --device cpu -o cpu.h5 >/dev/null
        STAND_IN_GPUS=2 RANKS=2 nestor "${run[@]}" --device gpu -o gpu.h5 >gpu.json
        holds gpu.json '.device == "gpu"'
        h5diff --relative 1e-3 cpu.h5 gpu.h5 /states/mean
    done
}

test_scans_on_gpus_give_the_direct_answer() {
    skip_if_sanitized
    local run=(burgers-measured.yaml --json --set grid.x.cells=5 --set time.step=0.04 --set solve.window=21 --set solve.samples=2)
    nestor solve "${run[@]}" --set solve.method=direct -o direct.h5 >direct.json
    STAND_IN_GPUS=2 RANKS=2 nestor solve "${run[@]}" --device gpu -o scan.h5 >scan.json
    holds scan.json '.device == "gpu" and .method == "scan" and .windows == 2'
    h5diff --delta 1e-10 direct.h5 scan.h5 /solution
    h5diff --relative 1e-7 direct.h5 scan.h5 /solution/sd_time
    nestor doctor lotka-volterra.yaml --device gpu --json >doctor.json
    holds doctor.json '.models[] | .agrees and .gradient_error < 1e-8'
    refuses 'only solve.method scan runs on a GPU' solve burgers.yaml --device gpu --set solve.method=krylov
}

test_replayed_sweeps_agree_with_the_cpu() {
    skip_unless_thorough
    skip_if_sanitized
    nestor doctor rover.yaml --device gpu --json "${SHORT[@]}" --set train.conditional=true \
        --set train.paths=backward >doctor.json
    holds doctor.json "$AGREES"
}

# Counts, bounded and discrete priors, no state, a hidden state, and odd network widths.
test_models_of_other_kinds_agree_with_the_cpu() {
    skip_if_sanitized
    skip_unless_thorough
    nestor doctor counts.yaml survey.yaml threshold.yaml outbreak.yaml house.yaml --device gpu --json "${SHORT[@]}" \
        --set 'train.policy={encoder: [3], recurrent: [41, 5], head: [70]}' >doctor.json
    holds doctor.json "$AGREES and (.models | length) == 5"
}

test_two_ranks_agree_with_the_cpu_over_nccl() {
    STAND_IN_GPUS=2 RANKS=2 nestor doctor line.yaml --device gpu --json "${SHORT[@]}" >doctor.json
    holds doctor.json "$AGREES and .probes.gpu.link == \"nccl\""
    counted 'map(.gpu) == [0, 1] and all(.reductions > 0 and .sends > 0)'
}

test_ranks_that_share_a_gpu_or_lack_nccl_go_through_the_host() {
    skip_unless_thorough
    RANKS=2 nestor doctor line.yaml --device gpu --json "${SHORT[@]}" >doctor.json
    holds doctor.json "$AGREES and .probes.gpu.link == \"mpi\""
    counted 'map(.gpu) == [0, 0] and all(.reductions == 0 and .sends == 0)'

    local run=(train line.yaml --device gpu --json "${BRIEF[@]}" --set islands.size=4)
    export STAND_IN_GPUS=2 RANKS=2
    nestor "${run[@]}" -o nccl.h5 >nccl.json
    NESTOR_NCCL=no-such-library.so nestor "${run[@]}" -o mpi.h5 >mpi.json
    holds nccl.json '.link == "nccl"'
    holds mpi.json '.link == "mpi"'
    same_result nccl.h5 mpi.h5
    STAND_IN_NCCL_SUMS=0 nestor "${run[@]}" -o broken.h5 >broken.json
    same_result nccl.h5 broken.h5
    STAND_IN_NCCL_SUMS=3 ends_with 1 'GPU of rank 1 failed: .*ncclAllReduce' "${run[@]}"
}

test_a_rank_takes_its_turn_among_the_gpus_that_it_may_see() {
    local run=(train line.yaml "${BRIEF[@]}" --force)
    export STAND_IN_GPUS=8
    CUDA_VISIBLE_DEVICES=6,2 RANKS=3 nestor "${run[@]}"
    counted 'map(.gpu) == [6, 2, 6]'
    # As Slurm binds them: the first two ranks get two GPUs between them, and the third gets one.
    # shellcheck disable=SC2016
    "$ROOT/scripts/launch-ranks" 3 bash -c \
        'bound=(4,2 4,2 0); CUDA_VISIBLE_DEVICES=${bound[OMPI_COMM_WORLD_RANK]} exec "$@"' - "$NESTOR" "${run[@]}"
    counted 'map(.gpu) == [4, 2, 0] and all(.reductions > 0)'
}

# The policy is judged on the CPU, against one that has had no time to learn.
learns() {
    local run=(pendulum.yaml --json --set time.horizon=20 --set train.trajectories=32 --set islands.size=16
        --set train.particles=32 --set evaluate.contrasts=0 --set evaluate.baselines=[])
    STAND_IN_UNWATCHED=1 nestor train "${run[@]}" --set train.iterations=60 --set evaluate.episodes=32 \
        -o learnt.h5 >gpu.json 2>log.txt
    grep -q 'computing on the GPU: stand-in 0' log.txt
    holds gpu.json '.device == "gpu"'
    nestor train "${run[@]}" --device cpu --set train.iterations=1 -o raw.h5 >raw.json
    nestor train "${run[@]}" --device cpu --set train.iterations=60 -o cpu.h5 >cpu.json
    nestor evaluate "${run[@]}" --device cpu --policy learnt.h5 >learnt.json
    jq -s 'map(.policy)' learnt.json raw.json cpu.json gpu.json >all.json
    # shellcheck disable=SC2016
    holds all.json '.[0].mean as $learnt | $learnt > .[1].mean + 0.5 and $learnt > 0.9 * .[2].mean and
        (.[3] | near($learnt; 0))'
}

test_a_short_training_run_learns() {
    skip_unless_thorough
    skip_if_sanitized
    learns
}

test_a_short_training_run_learns_on_two_ranks() {
    skip_unless_thorough
    skip_if_sanitized
    STAND_IN_GPUS=2 RANKS=2 learns
}

test_a_sweep_is_one_graph_and_waits_no_more_for_being_longer() {
    local waits=()
    for horizon in 3 12; do
        nestor train line.yaml "${BRIEF[@]}" --set train.iterations=9 --set time.horizon=$horizon --force
        counted '.[0].graph_launches >= 8'
        waits+=("$(jq '.[0].waits' counts.json)")
    done
    ((waits[0] == waits[1])) || die "waits: ${waits[*]}"
}

# More rows than one launch takes, and more operations than one tape holds.
test_long_and_wide_runs_match_the_cpu() {
    skip_unless_thorough
    skip_if_sanitized
    local run=(train line.yaml --json --force "${BRIEF[@]}" --set train.iterations=1 --set train.particles=16)
    for size in "600 1" "2 300"; do
        read -r trajectories horizon <<<"$size"
        for device in cpu gpu; do
            STAND_IN_UNWATCHED=1 nestor "${run[@]}" --device $device --set train.trajectories="$trajectories" \
                --set time.horizon="$horizon"
        done | jq -s >both.json
        holds both.json '(.[0].reward / .[1].reward - 1 | fabs) < 1e-3'
    done
}

test_simulate_draws_what_the_cpu_draws() {
    for device in cpu gpu; do
        nestor simulate outbreak.yaml --set simulate.episodes=70 --device $device -o $device.csv
    done
    cmp cpu.csv gpu.csv
}

test_a_fault_in_the_model_is_traced_to_its_line() {
    skip_unless_thorough
    skip_if_sanitized
    variant '0.1 * sqrt(dt)' '0.1 * sqrt(dt) * (u->torque == 0.5 || t < 0.12 ? 1 : -1)'
    ends_with 1 '^changed.c:17: invalid arguments in normal.* at step 4' train changed.yaml --device gpu "${BRIEF[@]}"
    # The rarest of the prior, which trial episodes miss and a cloud does not.
    variant '0.1 * sqrt(dt)' '0.1 * sqrt(dt) * (p->mass < 1.42 ? 1 : -1)'
    ends_with 1 '^changed.c:17: invalid arguments in normal.* mass = 1.[4-9]' train changed.yaml --device gpu \
        "${BRIEF[@]}" --set train.particles=4096
}

# sabotaged EDIT PATTERN: with the kernels' sources so edited, the doctor fails and says PATTERN.
sabotaged() {
    local status=0
    STAND_IN_EDIT=$1 NESTOR_CACHE=$(mktemp -dp .) \
        nestor doctor line.yaml --device gpu "${SHORT[@]}" >/dev/null 2>log.txt || status=$?
    [[ $status == 1 && $(tr '\n' ' ' <log.txt) =~ $2 ]] || die "wanted /$2/, got $status and: $(cat log.txt)"
}

test_the_stand_in_catches_a_missing_barrier() {
    skip_unless_thorough
    skip_if_sanitized
    sabotaged '/nk_copy\(spare, values/{n;d}' 'a race with .* nk_gpu_design_.* moves.h:'
    sabotaged '/given\[nk_member/{n;d}' 'a race with .* team_cuda.h:'
}

test_the_stand_in_catches_a_write_out_of_range() {
    skip_unless_thorough
    skip_if_sanitized
    sabotaged 's/ledger->tally\[row\].realised/ledger->tally[row + 1].realised/' \
        'a (read|write) out of range, in nk_gpu_design_learn.* ledger.h:'
}

test_the_doctor_catches_wrong_arithmetic() {
    skip_unless_thorough
    skip_if_sanitized
    sabotaged 's/unit \+ nk_sum_before\(mass\) \* draws/unit + nk_sum_before(mass) * (draws - 1)/' \
        'the GPU disagrees with the CPU in (design_learn|resample_island) of line'
}

# one_line STATUS PATTERN ARGUMENT...: as ends_with, and nothing else is said.
one_line() {
    ends_with "$@"
    [[ $(wc -l <stderr.txt) == 1 ]] || die "more than one line: $(cat stderr.txt)"
}

test_a_gpu_that_is_asked_for_and_cannot_be_had_gives_one_line() {
    local run=(train line.yaml --device gpu "${BRIEF[@]}")
    STAND_IN_GPUS=0 one_line 1 'the NVIDIA driver finds no GPU$' "${run[@]}"
    CUDA_VISIBLE_DEVICES='' RANKS=2 one_line 1 'no GPU that CUDA_VISIBLE_DEVICES allows' "${run[@]}"
    STAND_IN_DRIVER=11080 one_line 1 'driver is too old: it supports CUDA 11.8' "${run[@]}"
    STAND_IN_MEMORY=1e7 one_line 1 'too little free memory' "${run[@]}"
    one_line 2 "needs .* on one rank's GPU, and .* is free; lower train.particles" "${run[@]}" \
        --set train.particles=4e6 --set train.trajectories=256
    ldconfig -p | grep -q 'libnvrtc.so.12' ||
        STAND_IN_DRIVER=12040 one_line 1 'driver is too old for the CUDA 13 toolkit' "${run[@]}"
    ldconfig -p | grep -q 'libcuda.so.1' || LD_LIBRARY_PATH='' one_line 1 'no NVIDIA driver' "${run[@]}"
    cp "$NESTOR" alone
    NESTOR=./alone one_line 1 'cannot load the GPU back end' "${run[@]}"
}

test_auto_takes_the_cpu_where_it_must_and_says_why() {
    local run=(train --json --force "${BRIEF[@]}")
    on_cpu() {
        nestor "${run[@]}" "$1" >out.json 2>log.txt
        holds out.json '.device == "cpu"'
        [[ $(grep -i gpu log.txt) =~ $2 ]] || die "wanted /$2/, got: $(cat log.txt)"
    }
    STAND_IN_GPUS=0 on_cpu line.yaml '^$'
    STAND_IN_DRIVER=11080 on_cpu line.yaml 'computing on the CPU.* too old'
    STAND_IN_MEMORY=1e8 on_cpu line.yaml "computing on the CPU.* on one rank's GPU"
    variant 'double drive =' 'double new = 3, drive = new / 3 *'
    on_cpu changed.yaml 'computing on the CPU.* changed.c:15: .* not common to C and CUDA C\+\+'
    one_line 2 '^changed.c:15: a GPU cannot run this' "${run[@]}" changed.yaml --device gpu
}

test_a_gpu_that_fails_stops_every_rank_and_loses_nothing() {
    local run=(train line.yaml --json "${BRIEF[@]}" --set islands.size=4)
    export STAND_IN_GPUS=2 RANKS=2
    # In the audit, and at both kernels of the last sum over ranks.
    nestor "${run[@]}" -o whole.h5 >/dev/null
    counted 'length == 2'
    local kernels
    kernels=$(jq '.[0].kernels' counts.json)
    for after in 3 $((kernels - 2)) $((kernels - 1)); do
        local status=0
        STAND_IN_FAIL_AFTER=$after nestor "${run[@]}" -o $after.h5 >/dev/null 2>log.txt || status=$?
        [[ $status == 1 && $(grep -c 'the GPU of rank 0 failed' log.txt) == 1 ]] || die "$(cat log.txt)"
    done
    [[ ! -e 3.h5 ]]
    h5diff whole.h5 $((kernels - 1)).h5 /policy/weights
}
