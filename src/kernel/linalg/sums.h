/* The kernels behind the fixed-point sums of comm/exact_sum.h. Each task takes a range of
 * columns. */
#ifndef NK_LINALG_SUMS_H
#define NK_LINALG_SUMS_H

#include "kernel/lanes.h"

typedef struct {
    int count;
    double factor;
    const float *values; /* [count] */
    double *widened;     /* [count] out: factor x values */
} NkWidenArgs;

NESTOR_INLINE void nk_widen(const NkWidenArgs *args, int task) {
    NkRange run = nk_chunk(task, args->count);
    NK_LANES (i, run.count) {
        args->widened[run.first + i] = args->factor * args->values[run.first + i];
    }
}

typedef struct {
    int rows, columns;
    double room;  /* the largest term is scaled to between this and twice this */
    double *term; /* [rows][columns] */
    /* [columns] column_maxima sets max |term|, and column_totals turns it into the scale. */
    double *scale;
    int64_t *total; /* [columns] out */
} NkColumnArgs;

NESTOR_INLINE void nk_column_peaks(const NkColumnArgs *args, int task) {
    NkRange run = nk_chunk(task, args->columns);
    double *peak = args->scale + run.first;
    nk_fill(peak, 0, run.count);
    for (int row = 0; row < args->rows; row++) {
        const double *term = NK_ROW(args->term, row, args->columns) + run.first;
        NK_LANES (i, run.count) {
            double size = nestor_finite(term[i]) ? fabs(term[i]) : INFINITY;
            peak[i] = size > peak[i] ? size : peak[i];
        }
    }
}

NESTOR_INLINE void nk_column_totals(const NkColumnArgs *args, int task) {
    const uint64_t exponent_bits = 0x7FF0000000000000U;
    NkRange run = nk_chunk(task, args->columns);
    double *scale = args->scale + run.first;
    int64_t *total = args->total + run.first;
    NK_SHARE (i, run.count) {
        /* The scale is a power of two, so scaling is exact. An infinite maximum makes it 0. */
        double peak = scale[i] > 1e-280 ? scale[i] : 1e-280;
        scale[i] = args->room / nestor_from_bits(nestor_bits(peak) & exponent_bits);
        total[i] = 0;
    }
    for (int row = 0; row < args->rows; row++) {
        const double *term = NK_ROW(args->term, row, args->columns) + run.first;
        NK_SHARE (i, run.count) {
            total[i] += scale[i] > 0 ? (int64_t)(term[i] * scale[i]) : 0;
        }
    }
}

#endif
