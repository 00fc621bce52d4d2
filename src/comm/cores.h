/* Counts the CPU cores that a rank can use. */
#ifndef COMM_CORES_H
#define COMM_CORES_H

/* Collective. Counts the cores in this rank's affinity mask, each divided among the ranks that
 * share it, within Slurm's allocation, a container's quota, and OMP_NUM_THREADS. The result is at
 * least 1. */
int cores_of_rank(void);

#endif
