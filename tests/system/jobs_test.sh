# shellcheck shell=bash
# When the scripts of jobs/ requeue themselves. Slurm's commands are mocks, and Nestor is real.

# srun runs one task, with the warning already pending. If $HANG is set, the task saves nothing.
mock_slurm() {
    mkdir mocks
    cat >mocks/srun <<'END'
#!/usr/bin/env python3
import os, signal, sys
words = sys.argv[1:]
while words[0].startswith("--"):
    words.pop(0)
print(*words[1:], file=open("arguments", "w"), flush=True)
if os.environ.get("HANG"):
    sys.exit(138)
if not os.environ.get("FINISH"):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    os.kill(os.getpid(), signal.SIGUSR1)
os.execvp(words[0], words)
END
    printf '#!/bin/sh\necho RUNNING\n' >mocks/squeue
    printf '#!/bin/sh\ntouch requeued\n' >mocks/scontrol
    chmod +x mocks/*
    export PATH=$PWD/mocks:$PATH SLURM_JOB_ID=7
}

# attempt requeued|stopped SCRIPT ARGUMENT...: the script is a copy, as under sbatch.
attempt() {
    local status=0 outcome=stopped
    cp "$ROOT/jobs/$2.sbatch" script
    bash script "${@:3}" >log.txt 2>&1 || status=$?
    [[ ! -e requeued ]] || outcome=requeued
    rm -f requeued
    [[ $status == 75 && $outcome == "$1" ]] || die "$2 was $outcome, with status $status: $(<log.txt)"
}

# stops_only_without_progress SCRIPT ARGUMENT...
stops_only_without_progress() {
    HANG=1 attempt requeued "$@"
    attempt requeued "$@"
    attempt requeued "$@"
    HANG=1 attempt requeued "$@"
    HANG=1 attempt stopped "$@"
    grep -q 'no checkpoint in two attempts in a row' log.txt
    [[ -z $(find . -name '*.progress') ]]
}

test_a_job_stops_after_two_attempts_that_save_nothing() {
    mock_slurm
    stops_only_without_progress cpu train line.yaml "${TINY[@]}" --force
    grep -q '^train --device cpu ' arguments
    stops_only_without_progress filter nile.yaml
    grep -q '^filter --device cpu ' arguments
    stops_only_without_progress fit --output='a b.h5' nile.yaml
    grep -q '^fit --device cpu ' arguments
    stops_only_without_progress solve lotka-volterra.yaml
    grep -q '^solve --device cpu ' arguments
    STAND_IN_GPUS=1 stops_only_without_progress gpu train line.yaml --set train.trajectories=8 --set time.horizon=2 -o gpu.h5
    grep -q ' --device gpu ' arguments
}

test_each_seed_is_judged_by_its_own_progress() {
    mock_slurm
    export SLURM_ARRAY_JOB_ID=7
    local run=(seeds train line.yaml "${TINY[@]}")
    SLURM_ARRAY_TASK_ID=1 HANG=1 attempt requeued "${run[@]}"
    SLURM_ARRAY_TASK_ID=2 HANG=1 attempt requeued "${run[@]}"
    SLURM_ARRAY_TASK_ID=2 attempt requeued "${run[@]}"
    SLURM_ARRAY_TASK_ID=1 HANG=1 attempt stopped "${run[@]}"
    grep -q '^train --device cpu ' arguments
    [[ -s seed-2.line.train.h5.checkpoint && $(echo ./*.progress) == ./slurm-7_2.progress ]]
}

# Scoring starts again in each attempt, though the checkpoint of the training is there.
test_work_that_is_not_checkpointed_is_no_progress() {
    mock_slurm
    local run=(cpu train line.yaml "${TINY[@]}" --set train.iterations=1 --set evaluate.episodes=4096 --threads 1
        --set train.policy.kind=recurrent)
    attempt requeued "${run[@]}"
    attempt requeued "${run[@]}"
    grep -q 'stopped while scoring' log.txt
    attempt stopped "${run[@]}"
    FINISH=1 bash script "${run[@]:1}" --json >result.json
    holds result.json 'resumed_from == 1 and device == "cpu"'
    [[ -z $(find . -name '*.progress') ]]
}
