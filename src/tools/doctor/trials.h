/* Runs a model on the CPU and on a GPU, to compare the two and to time them. All are collective. */
#ifndef TOOLS_DOCTOR_TRIALS_H
#define TOOLS_DOCTOR_TRIALS_H

#include "session/inference_session.h"
#include "session/policy_session.h"
#include "tools/doctor/twin.h"

/* For one kind of run file. A figure that does not apply is left as it is. */
typedef struct {
    Status (*bind)(InferenceSession *session); /* whose job has just been read */
    /* `cpu` and `gpu` are one job, placed on each, and the twin is theirs. The error is the median
     * of whole sweeps' gradients, or that of a PDE's solution. */
    Status (*compare)(const Run *cpu, const Run *gpu, Backend *twin, double *error);
    Status (*rate)(const Run *run, double *sweeps_per_second);
} Trial;

extern const Trial episode_trial, data_trial, pde_trial;

#endif
