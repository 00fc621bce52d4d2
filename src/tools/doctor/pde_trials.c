/* The device test for a PDE: a few steps on a coarse grid. */
#include "tools/doctor/trials.h"

#include "session/modules.h"

static Status rehearse(const Run *run, Rehearsal *rehearsal) {
    const PdeModule *module = NULL;
    TRY(pde_module_load(run->arena, &module));
    return module->rehearse(run, rehearsal);
}

/* Compares whole solves and not single kernels, since rounding decides which square root of a
 * singular covariance a kernel gives. */
static Status compare(const Run *cpu, const Run *gpu, Backend *twin, double *error) {
    (void)twin;
    Rehearsal expected = {0};
    Rehearsal found = {0};
    TRY(rehearse(cpu, &expected));
    TRY(rehearse(gpu, &found));
    *error = 0;
    for (int figure = 0; figure < 2; figure++) {
        double largest = DBL_MIN;
        double difference = 0;
        for (size_t i = 0; i < expected.count; i++) {
            largest = fmax(largest, fabs(expected.figure[figure][i]));
            difference += fabs(found.figure[figure][i] - expected.figure[figure][i]);
        }
        *error = isnan(difference) ? INFINITY : fmax(*error, difference / largest);
    }
    return STATUS_OK;
}

static Status rate(const Run *run, double *per_second) {
    Rehearsal rehearsal = {0};
    TRY(rehearse(run, &rehearsal));
    *per_second = rehearsal.per_second;
    return STATUS_OK;
}

/* The PDE module reads the rest of the run file when it solves. */
static Status bind(InferenceSession *session) {
    session->run.problem.model = &session->run.model;
    return STATUS_OK;
}

const Trial pde_trial = {bind, compare, rate};
