# shellcheck shell=bash
# The scripts of jobs/, unedited, on a real Slurm. A test runs many jobs, as a cluster is slow to start.

# shellcheck source=/dev/null
source "$ROOT/tests/slurm/cluster.sh"

# Long enough to be signalled after its first checkpoint.
LONG=(train pendulum.yaml --json --threads 1 --set train.trajectories=64 --set time.horizon=20
    --set train.iterations=3000 --set train.policy.kind=recurrent --set evaluate.episodes=64
    --set 'priors.mass=lognormal(0, 0.2)')

# This replaces the runner's trap, so it removes the runner's folder too.
clean_up() {
    (($? == 0)) || tail -n 40 -- *.out ./*/*.log "${cluster:-}/daemons.log" >&2 || true
    stop_cluster
    rm -rf "${folder:?}"
}

# submit SCRIPT [SBATCH_OPTION...] -- ARGUMENT...: prints the job's id.
submit() {
    local script=$ROOT/jobs/$1.sbatch options=()
    while shift && [[ $1 != -- ]]; do options+=("$1"); done
    sbatch --parsable --cpus-per-task=1 "${options[@]}" "$script" "${@:2}"
}

# job_has JOB FIELD=VALUE...
job_has() {
    local record field
    record=$(scontrol --oneliner show job "$1")
    for field in "${@:2}"; do
        [[ $record == *" $field "* ]] || return 1
    done
}

ended_with() {
    job_has "$@" || die "wanted ${*:2}, got: $(scontrol show job "$1")"
}

# What Slurm itself does two minutes before the time limit.
warn_once_there_is() {
    within 60 test -e "$1"
    scancel --batch --signal=USR1 "$2"
}

# The summary among a job's other output.
summary() {
    sed -n '/^{/,/^}/p' "slurm-$1.out"
}

submit_jobs_that_stop() {
    broken=$(submit cpu -- "${LONG[@]}" -o 'broken run.h5')
    warn_once_there_is 'broken run.h5.checkpoint' "$broken"

    cancelled=$(submit cpu -- "${LONG[@]}" -o cancelled.h5 --set train.iterations=100000)
    within 60 test -e cancelled.h5.checkpoint
    scancel "$cancelled"

    # Stands for a Nestor that is still starting, and has no handler yet.
    cat >slow-start <<'END'
#!/bin/sh
[ -z "$SLURM_RESTART_COUNT" ] && [ "$SLURM_ARRAY_TASK_ID" != 1 ] || exit 0
touch "$1"
exec sleep 60
END
    chmod +x slow-start
    # The last task has the array's own id, so it is the one that could requeue them all.
    early=$(NESTOR=./slow-start submit seeds --array=1-2 -- early run.yaml)
    warn_once_there_is early "${early}_2"
    capped=$(NESTOR=./slow-start NESTOR_RESTARTS=0 submit cpu --nodes=1 -- capped)
    warn_once_there_is capped "$capped"

    # Stands for a Nestor that hangs, and so ignores the warning.
    cat >hangs <<'END'
#!/bin/sh
trap '' USR1
touch "attempt-${SLURM_RESTART_COUNT:-0}"
exec sleep 60
END
    chmod +x hangs
    hung=$(NESTOR=./hangs NESTOR_GRACE=1 submit cpu --nodes=1 -- train run.yaml)
    warn_once_there_is attempt-0 "$hung"
    warn_once_there_is attempt-1 "$hung"

    failed=$(submit cpu -- train absent.yaml)
}

check_jobs_that_stop() {
    ended_with "$broken" JobState=COMPLETED Restarts=1
    grep -q 'run the same command to resume' "slurm-$broken.out"
    summary "$broken" >broken.json
    holds broken.json 'ranks == 2 and 0 < resumed_from < iterations'
    same_result seed-1.pendulum.train.h5 'broken run.h5'

    ended_with "$cancelled" JobState=CANCELLED Restarts=0
    ended_with "${early}_1" JobState=COMPLETED Restarts=0
    ended_with "${early}_2" JobState=COMPLETED Restarts=1
    ended_with "$capped" JobState=FAILED Restarts=0 ExitCode=75:0
    ended_with "$hung" JobState=FAILED Restarts=1 ExitCode=75:0
    grep -q 'no checkpoint in two attempts' "slurm-$hung.out"
    [[ $(echo ./*.progress) =~ ^\./(\*|slurm-$cancelled)\.progress$ ]] || die "left behind:" ./*.progress
    ended_with "$failed" JobState=FAILED Restarts=0 ExitCode=2:0
}

submit_seeds() {
    undisturbed=$(submit seeds --array=1 -- "${LONG[@]}")
    mkdir 'two seeds'
    submit seeds --array=7,8 -- train line.yaml --threads 1 "${TINY[@]}" -o 'two seeds/line.h5' >/dev/null
}

check_seeds() {
    ended_with "${undisturbed}_1" JobState=COMPLETED Restarts=0
    nestor train line.yaml "${TINY[@]}" --seed 7 -o seven.h5 >/dev/null
    same_result seven.h5 'two seeds/seed-7.line.h5'
    [[ -s 'two seeds/seed-8.line.h5' ]]
    ! h5diff -q seven.h5 'two seeds/seed-8.line.h5' /policy/weights || die "two seeds gave one result"
}

WEAK="weak 100%j \"it's\""

submit_sweeps() {
    local run=(line.yaml --threads 1 --set train.iterations=5)
    "$ROOT/jobs/sweep" strong strong 1,2 128 "${run[@]}"
    "$ROOT/jobs/sweep" weak "$WEAK" 1,2 64 "${run[@]}"
    "$ROOT/jobs/sweep" filter weak filters 1,2 4096 nile.yaml --threads 1
    "$ROOT/jobs/sweep" fit strong fits 2 64 nile.yaml --threads 1
    "$ROOT/jobs/sweep" solve weak solves 1,2 20 burgers.yaml --threads 1
    submit solve --nodes=2 --ntasks-per-node=1 -- fisher.yaml --threads 1 >/dev/null
    submit filter --nodes=2 -- nile.yaml --threads 1 >/dev/null
    submit fit -- nile.yaml --threads 1 --set fit.method=direct >/dev/null
    "$ROOT/jobs/sweep" strong failing 1 64 "${run[@]}" --set train.unknown=1
}

# reports FOLDER STATUS PATTERN...
reports() {
    local status=0 pattern
    "$ROOT/jobs/report.py" "$1" >report.txt || status=$?
    [[ $status == "$2" ]] || die "report.py $1 exited with $status"
    for pattern in "${@:3}"; do
        grep -qE "$pattern" report.txt || die "no /$pattern/ in:"$'\n'"$(cat report.txt)"
    done
}

check_sweeps() {
    reports strong 0 '^ +1 +1 +128 .* 100.0% ' '^ +2 +2 +128 .*%.*%$'
    reports "$WEAK" 0 '^ +1 +1 +64 .* 100.0% ' '^ +2 +2 +128 .*%.*%$'
    grep -q efficiency strong/scaling.svg
    [[ -s $WEAK/scaling.svg && -e $WEAK/nodes-2.log ]]
    reports filters 0 'particles +seconds' '^ +2 +2 +8192 .*%.*%$'
    reports fits 0 '^ +2 +2 +64 .* 100.0% '
    reports solves 0 'unknowns +seconds' '^ +2 +2 +39 .*%.*%$'
    [[ -s fisher.solve.h5 && -s nile.filter.h5 && -s nile.fit.h5 ]]
    reports failing 1 '^ +1 +failed with status 2; see failing/nodes-1.log'
}

use_cluster() {
    can_start_cluster || skip "a Slurm of its own needs root, and Slurm's and munge's daemons"
    # A program that does nothing would otherwise fail only after long waits.
    [[ $(nestor --version) == nestor* ]]
    trap clean_up EXIT
    start_cluster
    export SBATCH_ACCOUNT=test SBATCH_PARTITION=test SLURM_PARTITION=test SALLOC_PARTITION=test
}

test_jobs_finish_on_a_cluster_even_if_requeued() { # slow
    use_cluster
    submit_jobs_that_stop
    submit_seeds
    submit_sweeps
    within 120 queue_is_empty
    check_jobs_that_stop
    check_seeds
    check_sweeps
}

test_tasks_are_one_run_or_independent_by_request() { # slow
    use_cluster
    local run=("$NESTOR" simulate line.yaml --json --threads 1) status=0 mpi nested
    srun --mpi=none -n 2 "${run[@]}" 2>refused.txt || status=$?
    [[ $status == 1 && $(grep -c 'MPI has not joined them' refused.txt) == 1 ]] || die "$(<refused.txt)"
    [[ ! -e line.simulate.csv ]]

    # shellcheck disable=SC2016
    local seeded=(sh -c 'exec "$@" --seed $SLURM_PROCID -o $SLURM_PROCID.csv >$SLURM_PROCID.json' - "${run[@]}")
    ! srun --mpi=pmix -n 2 "${seeded[@]}" 2>refused.txt || die "two seeds made one run"
    grep -q 'different commands, seeds' refused.txt
    for mpi in none pmix; do
        NESTOR_INDEPENDENT=1 srun --mpi=$mpi -n 2 "${seeded[@]}"
        holds 1.json 'ranks == 1'
        [[ $(cksum <0.csv) != "$(cksum <1.csv)" ]]
        rm {0,1}.{csv,json}
    done

    srun --mpi=none -n 1 "${run[@]}" -o one.csv
    salloc -n 2 "${run[@]}" -o salloc.csv
    # Only the first task has the terminal. On the others, a shell would end at once.
    script -qec "srun --mpi=none -n 2 --pty sh -c '[ ! -t 0 ] || ${run[*]} -o shell.csv'" /dev/null </dev/null
    # The batch script inherits the variables of the step that submits it.
    # shellcheck disable=SC2016
    nested='[ $SLURM_PROCID = 1 ] || sbatch -N 2 -n 2 --wrap "$* -o batch.csv"'
    srun --mpi=none -N 1 -n 2 sh -c "$nested" - "${run[@]}"
    within 60 queue_is_empty
    cmp one.csv salloc.csv && cmp one.csv shell.csv && cmp one.csv batch.csv
}

# point FOLDER NODES TRAJECTORIES ITERATIONS_PER_SECOND
point() {
    cat >"$1/nodes-$2.json" <<END
{"ranks": $((2 * $2)), "trajectories": $3, "iterations_per_second": $4,
 "timing": {"train_seconds": 6, "evaluate_seconds": 1, "communicate_seconds": 1}}
END
}

test_the_report_computes_efficiency_and_names_missing_jobs() { # without_nestor
    mkdir strong weak
    echo '{"kind": "strong", "nodes": [1, 2, 4, 8, 16]}' >strong/sweep.json
    point strong 2 512 10
    point strong 8 512 32
    echo '{"ranks": 8}' >strong/nodes-4.json
    touch strong/nodes-16.log
    reports strong 1 '^ +1 +no result: .*not started' '^ +2 +4 +512 +0.1 +100.0% +12.5%' \
        "^ +4 .*has no 'timing'" '^ +8 +16 +512 +0.03125 +80.0% +12.5%' '^ +16 +no result: still running'
    echo '{"kind": "weak", "nodes": [1, 4]}' >weak/sweep.json
    point weak 1 64 10
    point weak 4 256 9
    reports weak 0 '^ +4 +8 +256 +0.1111 +90.0% '
    PATH=/nowhere "$(python3 -c 'import sys; print(sys.executable)')" "$ROOT/jobs/report.py" weak >report.txt
    grep -q 'gnuplot is not installed' report.txt
}
