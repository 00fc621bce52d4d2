/* Rough estimates of a run's time on the CPU and on GPUs, for --device auto. They depend on sizes
 * alone, so the same command on the same machine always takes the same device. docs/gpu.md gives
 * the rule. The GPU constants have been checked only on an H100. */
#ifndef SESSION_WORKLOAD_H
#define SESSION_WORKLOAD_H

#include "gpu/module.h"
#include "smc/filter/filter_run.h"
#include "smc/fit/fit.h"
#include "smc/fit/score.h"

/* One part of a run, over all ranks. */
typedef struct {
    double core_seconds; /* its time on one CPU core */
    double tasks;        /* the islands or filters that ranks and CPU threads can share */
    double threads;      /* the GPU threads that it can keep busy */
    double launches;     /* GPU operations that must run in sequence */
    double gpu_extra;    /* work that only a GPU has to do, as a multiple of the rest */
} Work;

/* The parts run in turn. A part that is not needed is zero. */
typedef struct {
    Work part[2];
} Workload;

/* The time on one core for one particle to make one transition and be weighted. */
double workload_step_seconds(const Problem *problem);

Workload workload_of_filter_run(const Inference *inference, FilterRunPlan plan);
Workload workload_of_fit(const Inference *inference, FitPlan plan);
Workload workload_of_score(const Inference *inference, ScorePlan plan);

/* `threads` is the number on each rank. */
double workload_cpu_seconds(Workload workload, int threads);

/* Assumes one `card` for each rank. If `card` is NULL, returns a lower bound for any card. */
double workload_gpu_seconds(Workload workload, const Problem *problem, const GpuCard *card);

#endif
