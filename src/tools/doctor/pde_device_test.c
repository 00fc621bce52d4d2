/* The device test for a PDE: a few steps on a coarse grid. */
#include "tools/doctor/device_test.h"

#include "session/modules.h"

static Status trial_solve(const Run *run, TrialSolve *result) {
    const PdeModule *module = NULL;
    TRY(pde_module_load(run->arena, &module));
    return module->trial_solve(run, result);
}

/* Compares whole solves and not single kernels, since rounding decides which square root of a
 * singular covariance a kernel gives. */
static Status compare(const Run *cpu, const Run *gpu, Backend *lockstep, double *error) {
    (void)lockstep;
    TrialSolve expected = {0};
    TrialSolve actual = {0};
    TRY(trial_solve(cpu, &expected));
    TRY(trial_solve(gpu, &actual));
    *error = 0;
    for (int statistic = 0; statistic < 2; statistic++) {
        double largest = DBL_MIN;
        double difference = 0;
        for (size_t i = 0; i < expected.count; i++) {
            largest = fmax(largest, fabs(expected.values[statistic][i]));
            difference += fabs(actual.values[statistic][i] - expected.values[statistic][i]);
        }
        *error = isnan(difference) ? INFINITY : fmax(*error, difference / largest);
    }
    return STATUS_OK;
}

static Status measure_rate(const Run *run, double *per_second) {
    TrialSolve result = {0};
    TRY(trial_solve(run, &result));
    *per_second = result.solves_per_second;
    return STATUS_OK;
}

const DeviceTest pde_device_test = {compare, measure_rate};
