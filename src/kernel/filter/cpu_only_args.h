/* What the host must know of the kernels in solo/: their rows, their memos and their working
 * space. Those kernels take NkFilterBatchArgs, and are for a team of one. */
#ifndef NK_FILTER_CPU_ONLY_ARGS_H
#define NK_FILTER_CPU_ONLY_ARGS_H

#include "kernel/filter/batch_args.h"

/* A guided particle also has its look-ahead, and then the noise to linearise about. */
enum { NK_LEAD, NK_AIM };

/* A twist is exp(-|slope x state - offset|^2 / 2), as slope[fields][fields] and offset[fields]. */
NESTOR_INLINE size_t nk_twist_length(int fields) {
    return (size_t)fields * (size_t)(fields + 1);
}

/* The most inner samplers that a nested filter has under way. */
enum { NK_MAX_SLOTS = 128 };

NESTOR_INLINE int nk_slots(int fields) {
    return fields < NK_MAX_SLOTS ? fields : (int)NK_MAX_SLOTS;
}

/* For the three tables of who reads what, the inner particles, and a draft of each component. */
NESTOR_INLINE size_t nk_nested_scratch_length(int fields, int seen_fields, int inner) {
    return (size_t)(2 * fields + seen_fields) * (size_t)(fields + 4) / 4 + 1 +
           (size_t)(3 * nk_slots(fields) + 8) * (size_t)fields * (size_t)inner;
}

/* For each row and column: a centre, and the estimates of the mean and of the mean square about it.
 * The partner's memo is the iteration at which the two chains met, or 0. */
enum { NK_CENTRE, NK_FIRST_MOMENT, NK_SECOND_MOMENT, NK_ESTIMATES };

NESTOR_INLINE size_t nk_unbiased_memo_length(int rows, int columns) {
    return NK_ESTIMATES * (size_t)rows * (size_t)columns;
}

/* For each probe: the standardised gap of each column at each row, and last what the log density
 * of the path and the data has apart from those. */
NESTOR_INLINE size_t nk_residuals_length(int rows, int columns) {
    return (size_t)rows * (size_t)columns + 1;
}

#endif
