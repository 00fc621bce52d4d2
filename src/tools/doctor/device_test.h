/* Runs a model on the CPU and on a GPU, to compare the two and to time them. All functions are
 * collective. */
#ifndef TOOLS_DOCTOR_DEVICE_TEST_H
#define TOOLS_DOCTOR_DEVICE_TEST_H

#include "session/policy_session.h"
#include "tools/doctor/lockstep.h"

/* The test for one kind of run file. An output that does not apply is left unchanged. */
typedef struct {
    /* `cpu` and `gpu` are the same run on the two back ends, which `lockstep` joins. The error is
     * the median relative error of the gradients of whole sweeps, or the relative error of a PDE's
     * solution. */
    Status (*compare)(const Run *cpu, const Run *gpu, Backend *lockstep, double *error);
    Status (*measure_rate)(const Run *run, double *sweeps_per_second);
} DeviceTest;

extern const DeviceTest episode_device_test, data_device_test, pde_device_test;

#endif
