#!/usr/bin/env bash
# Usage: sbatch --nodes=N scaling.sbatch STEM RUN.yaml [options]
# One point of a sweep, which `sweep` submits. It leaves STEM.json, or its exit status in
# STEM.failed. It is not requeued, since a timing should come from one unbroken run.
# NESTOR_COMMAND may be filter, fit or solve, in place of train.
#SBATCH --account=ACCOUNT
#SBATCH --partition=PARTITION
#SBATCH --job-name=nestor-scaling
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=00:30:00
#SBATCH --no-requeue

stem=${1:?usage: sbatch --nodes=N scaling.sbatch STEM RUN.yaml [options]}
shift

# Slurm sends TERM at the time limit and on scancel. The trap keeps the script alive to record it.
trap : TERM
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit=0 --wait=30 \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
    "${NESTOR:-nestor}" "${NESTOR_COMMAND:-train}" --device cpu "$@" --json -o "$stem.h5" >"$stem.part"
status=$?
# A run that has not converged (status 3) still gives a timing.
if ((status == 0 || status == 3)); then
    mv -- "$stem.part" "$stem.json"
else
    rm -f -- "$stem.part"
    echo $status >"$stem.failed"
fi
exit $status
