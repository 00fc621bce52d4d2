/* Tests whether a GPU computes what the CPU does on one model, for `doctor` and --device auto. */
#ifndef TOOLS_DOCTOR_COMPARISON_H
#define TOOLS_DOCTOR_COMPARISON_H

#include "tools/doctor/device_test.h"

typedef struct {
    Agreement operation[OPERATIONS]; /* the worst over the ranks */
    double error;                    /* see DeviceTest.compare; NaN if it does not apply */
    const char *mismatch;            /* the name of what disagrees, or NULL */
} Comparison;

/* Collective. `cpu` and `gpu` are the same run, on the two back ends. Frees all the memory that it
 * allocates. */
Status compare_devices(const Run *cpu, const Run *gpu, Comparison *comparison);

#endif
