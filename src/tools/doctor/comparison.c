#include "tools/doctor/comparison.h"

#include "comm/comm.h"

/* Rounding can change an ancestor or an acceptance, and then one trajectory's values differ. */
static const double MAX_MISMATCH_FRACTION = 0.05;
static const double MAX_ERROR = 1e-3;

static const DeviceTest *device_test_for(const Problem *problem) {
    return problem->model->is_pde ? &pde_device_test
           : problem->series      ? &data_device_test
                                  : &episode_device_test;
}

static void find_mismatch(const Backend *lockstep, Comparison *comparison) {
    comparison->mismatch = comm_any(comparison->error > MAX_ERROR) ? "a whole sweep" : NULL;
    for (int i = 0; i < OPERATIONS; i++) {
        Agreement local = lockstep_agreement(lockstep, i);
        comparison->operation[i] =
            (Agreement){comm_allreduce_max(local.calls), comm_allreduce_max(local.max_error),
                        comm_allreduce_max(local.mismatch_fraction)};
        if (comparison->operation[i].mismatch_fraction > MAX_MISMATCH_FRACTION)
            comparison->mismatch = lockstep_operation_name(i);
    }
}

Status compare_devices(const Run *cpu, const Run *gpu, Comparison *comparison) {
    Arena arena = {0};
    Run run[2] = {*cpu, *gpu};
    run[0].arena = run[1].arena = &arena;
    Backend *lockstep = lockstep_create(&arena, cpu->backend, gpu->backend);
    *comparison = (Comparison){.error = NAN};
    Status status = comm_agree(
        device_test_for(&gpu->problem)->compare(&run[0], &run[1], lockstep, &comparison->error));
    find_mismatch(lockstep, comparison);
    arena_release(&arena);
    TRY(comm_agree(gpu->backend->finish(gpu->backend)));
    return status;
}
