/* Whether a GPU computes what the CPU does, on one model. `doctor` and --device auto both ask. */
#ifndef TOOLS_DOCTOR_COMPARISON_H
#define TOOLS_DOCTOR_COMPARISON_H

#include "tools/doctor/trials.h"

typedef struct {
    Agreement operation[OPERATIONS]; /* each the worst over the ranks */
    double error;                    /* see Trial.compare; NaN if it does not apply */
    const char *culprit;             /* what disagrees, or NULL */
} Comparison;

/* Collective. `cpu` and `gpu` are one job, placed on each. Gives back the memory that it takes. */
Status compare_devices(const Run *cpu, const Run *gpu, Comparison *comparison);

#endif
