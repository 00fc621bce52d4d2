/* Runs a model on the CPU and on a GPU, to compare the two and to time them. All are collective. */
#ifndef DRIVER_DOCTOR_TRIALS_H
#define DRIVER_DOCTOR_TRIALS_H

#include "driver/doctor/twin.h"
#include "driver/task.h"

/* Over all ranks. */
typedef struct {
    Agreement operation[OPERATIONS];
    double gradient_error; /* the median over whole sweeps, or that of a PDE's solution; else NaN */
} Comparison;

/* `cpu` and `gpu` are one job, placed on each. */
Status trial_compare(const Job *cpu, const Job *gpu, Comparison *comparison);

/* Sweeps with their gradient, at the run file's sizes. NaN if the model only simulates. */
Status trial_rate(const Job *job, double *per_second);

/* The parts of those two for a job with data. A sweep is then a filter of 1,024 particles over at
 * most 100 rows. */
Status trial_compare_on_data(const Job *job, const Backend *twin);
Status trial_rate_on_data(const Job *job, double *per_second);

#endif
