/* The layouts of extra rows, workspaces and scratch that the host shares with the kernels in
 * cpu_only/. Those kernels take NkFilterBatchArgs, and are for a team of one. */
#ifndef NK_FILTER_CPU_ONLY_ARGS_H
#define NK_FILTER_CPU_ONLY_ARGS_H

#include "kernel/filter/batch_args.h"

/* Where a guided particle's extra rows start: one for its log look-ahead weight, and then [state
 * fields] for the noise to linearise about. */
enum { NK_LOOK_AHEAD_ROW, NK_NOISE_ROWS };

/* A twist is exp(-|A state - b|^2 / 2), stored as A[fields][fields] and then b[fields]. */
NESTOR_INLINE size_t nk_twist_length(int fields) {
    return (size_t)fields * (size_t)(fields + 1);
}

/* A nested filter runs at most this many inner samplers at once, each in a slot. */
enum { NK_MAX_SLOTS = 128 };

NESTOR_INLINE int nk_slots(int fields) {
    return fields < NK_MAX_SLOTS ? fields : (int)NK_MAX_SLOTS;
}

/* Holds the three tables of NkDependencies, the arrays of NkComponents, and the inner particles. */
NESTOR_INLINE size_t nk_nested_scratch_length(int fields, int observed, int inner) {
    return (size_t)(2 * fields + observed) * (size_t)(fields + 4) / 4 + 1 +
           ((size_t)(3 * nk_slots(fields) + 4) + sizeof(NestorDistribution) / sizeof(double)) *
               (size_t)fields * (size_t)inner;
}

/* The unbiased smoother's workspace holds, for each time and column, a centre and the estimates of
 * the first two moments about it. The partner's workspace is the iteration at which the two chains
 * met, or 0. */
enum { NK_CENTRE, NK_FIRST_MOMENT, NK_SECOND_MOMENT, NK_ESTIMATES };

NESTOR_INLINE size_t nk_unbiased_workspace_length(int times, int columns) {
    return NK_ESTIMATES * (size_t)times * (size_t)columns;
}

/* What path_residuals writes for each parameter set: the standardised residuals [columns][times],
 * and then the remaining terms of log p(path, data). */
NESTOR_INLINE size_t nk_residuals_length(int times, int columns) {
    return (size_t)times * (size_t)columns + 1;
}

#endif
