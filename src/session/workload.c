#include "session/workload.h"

#include "comm/comm.h"

/* Calibrated on the volatility example, whose two fields take 3 to 5 ns per particle and step. */
static const double SECONDS_PER_FIELD = 2e-9;

/* The cost of starting CUDA, compiling with NVRTC and comparing with the CPU. Compile time grows
 * with the model. */
static const double START_SECONDS = 10;
static const double START_SECONDS_PER_FIELD = 0.25;
static const double LAUNCH_SECONDS = 4e-6;

/* A saturated card is limited either by latency, when a multiprocessor does a quarter of a CPU
 * core's work, or by its double-precision throughput. */
static const double CORES_PER_MULTIPROCESSOR = 0.25;
static const double FP64_FLOPS_PER_CORE = 1.2e11;

/* Waits for the device count as launches. SMC² and PMMH tune their filters' size at run time, so a
 * size is assumed. */
enum { LAUNCHES_PER_PASS = 64, ENSEMBLE_LAUNCHES_PER_TIME = 64, ASSUMED_TUNED_PARTICLES = 128 };

double workload_step_seconds(const Problem *problem) {
    return SECONDS_PER_FIELD * problem_output_columns(problem);
}

/* `passes` passes over the data, each by a batch of `filters` filters of `particles` particles. */
static Workload filtering_workload(const Inference *inference, double filters, double particles,
                                   double passes) {
    const TimeSeries *series = inference->series;
    double step_seconds = workload_step_seconds(inference->problem);
    if (inference->method->kind == FILTER_KALMAN) {
        particles = 1;
        step_seconds *= NK_VECTOR * problem_output_columns(inference->problem);
    }
    double launches_per_time =
        inference->method->kind == FILTER_ENSEMBLE ? ENSEMBLE_LAUNCHES_PER_TIME : 1;
    return (Workload){
        {{.core_seconds =
              passes * filters * particles * time_series_substeps(series) * step_seconds,
          .tasks = filters,
          .threads = filters * fmin(particles, NK_MAX_TEAM_SIZE),
          .launches = passes * (LAUNCHES_PER_PASS + launches_per_time * series->length)}}};
}

Workload workload_of_filter_run(const Inference *inference, FilterRunPlan plan) {
    return filtering_workload(inference, (double)plan.replicates * plan.islands, plan.size,
                              1 + plan.metropolis_steps);
}

Workload workload_of_fit(const Inference *inference, FitPlan plan) {
    bool sampler = plan.method->kind == FIT_SMC_SAMPLER;
    int given = sampler ? plan.inner_particles : plan.particles;
    int particles = inference->method->kind == FILTER_NOISELESS ? 1
                    : given > 0                                 ? given
                                                                : ASSUMED_TUNED_PARTICLES;
    Workload workload =
        filtering_workload(inference, sampler ? plan.particles : plan.chains, particles,
                           plan.iterations + (plan.method->kind == FIT_MCMC ? plan.warmup : 0));
    /* A GPU takes gradients by finite differences, where the CPU uses the autodiff tape. */
    if (inference->method->kind == FILTER_NOISELESS && plan.method->uses_tape)
        workload.part[0].gpu_extra = inference->problem->unknowns / 2.0;
    return workload;
}

Workload workload_of_score(const Inference *inference, ScorePlan plan) {
    enum { REPLICATES_ON_A_GPU = 32 }; /* run concurrently; see inference_concurrency */
    Workload workload = filtering_workload(inference, plan.replicates, plan.particles,
                                           1 + 2 * inference->problem->unknowns);
    workload.part[0].threads *=
        fmin((double)REPLICATES_ON_A_GPU * comm_size() / plan.replicates, 1);
    return workload;
}

double workload_cpu_seconds(Workload workload, int threads) {
    double seconds = 0;
    for (size_t i = 0; i < sizeof workload.part / sizeof *workload.part; i++) {
        Work work = workload.part[i];
        seconds += work.core_seconds / fmin(fmax(work.tasks, 1), (double)threads * comm_size());
    }
    return seconds;
}

/* The number of CPU cores that would match the speed of all ranks' cards. */
static double equivalent_cores(Work work, const GpuCard *card) {
    double ranks = fmin(fmax(work.tasks, 1), comm_size());
    double peak_cores = fmin(card->multiprocessors * CORES_PER_MULTIPROCESSOR,
                             card->fp64_flops / FP64_FLOPS_PER_CORE);
    double occupancy = fmin(fmax(work.threads, 1) / ranks / card->saturating_threads, 1);
    return ranks / card->sharing_ranks * peak_cores * occupancy;
}

double workload_gpu_seconds(Workload workload, const Problem *problem, const GpuCard *card) {
    double seconds = START_SECONDS + START_SECONDS_PER_FIELD * problem_output_columns(problem);
    for (size_t i = 0; i < sizeof workload.part / sizeof *workload.part; i++) {
        Work work = workload.part[i];
        seconds +=
            work.launches * LAUNCH_SECONDS +
            (card ? (1 + work.gpu_extra) * work.core_seconds / equivalent_cores(work, card) : 0);
    }
    return seconds;
}
