#include "tools/doctor/comparison.h"

#include "comm/comm.h"

/* Rounding can change an ancestor or an acceptance, and then one trajectory's values differ. */
static const double MAX_DIFFERING = 0.05;
static const double MAX_ERROR = 1e-3;

static const Trial *trial_of_problem(const Problem *problem) {
    return problem->model->is_pde ? &pde_trial : problem->record ? &data_trial : &episode_trial;
}

static void judge(const Backend *twin, Comparison *comparison) {
    comparison->culprit = comm_any(comparison->error > MAX_ERROR) ? "a whole sweep" : NULL;
    for (int i = 0; i < OPERATIONS; i++) {
        Agreement own = twin_agreement(twin, i);
        comparison->operation[i] =
            (Agreement){comm_allreduce_max(own.calls), comm_allreduce_max(own.error),
                        comm_allreduce_max(own.differing)};
        if (comparison->operation[i].differing > MAX_DIFFERING)
            comparison->culprit = twin_operation_name(i);
    }
}

Status compare_devices(const Run *cpu, const Run *gpu, Comparison *comparison) {
    Arena arena = {0};
    Run run[2] = {*cpu, *gpu};
    run[0].arena = run[1].arena = &arena;
    Backend *twin = twin_create(&arena, cpu->backend, gpu->backend);
    *comparison = (Comparison){.error = NAN};
    Status status = comm_agree(
        trial_of_problem(&gpu->problem)->compare(&run[0], &run[1], twin, &comparison->error));
    judge(twin, comparison);
    arena_release(&arena);
    TRY(comm_agree(gpu->backend->finish(gpu->backend)));
    return status;
}
