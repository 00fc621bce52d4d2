#!/usr/bin/env bash
# Usage: sbatch cpu.sbatch COMMAND RUN.yaml [options]
# Whole CPU nodes, each with one rank and a thread for every core.
#SBATCH --account=ACCOUNT
#SBATCH --partition=PARTITION
#SBATCH --job-name=nestor
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# A bare job id can mean a whole array. A cancelled job is no longer RUNNING, and must stay so.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
# Each attempt adds "started" to this file, and Nestor adds "checkpoint" once it has saved work.
progress=$PWD/slurm-$job.progress
echo started >>"$progress"
requeue() {
    if [[ $(tail -n 2 "$progress") == $'started\nstarted' ]]; then
        echo "job $job saved no checkpoint in two attempts in a row, so it is not requeued;" \
            "it hangs, or needs a longer --time" >&2
    elif ((${SLURM_RESTART_COUNT:-0} >= ${NESTOR_RESTARTS:-50})); then
        echo "job $job has used up its restarts (NESTOR_RESTARTS); submit it again to resume" >&2
    elif [[ $(squeue --noheader --jobs="$job" --format=%T) == RUNNING ]]; then
        scontrol requeue "$job" && exit 75
    fi
    rm -f "$progress"
    exit 75
}
trap requeue USR1

# In the background, or bash would hold back its trap. Killing ranks at the first exit would hide
# status 75, so those left by a crash are ended by --wait.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit=0 --wait=30 \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
    "${NESTOR:-nestor}" "$1" --device cpu --progress "$progress" "${@:2}" &
step=$!
# Repeated, since srun drops a signal that comes before the ranks have started.
# If they are slow to stop, the last checkpoint must do.
trap 'for _ in $(seq "${NESTOR_GRACE:-100}"); do kill -USR1 $step 2>/dev/null && sleep 1; done
      ! kill -0 $step 2>/dev/null || requeue' USR1
wait $step # returns early on a signal
wait $step
status=$?

# 138 is death by USR1, at a moment when there was nothing to save.
((status != 75 && status != 138)) || requeue
rm -f "$progress"
exit $status
