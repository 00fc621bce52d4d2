/* The kernels behind the fixed-point sums of comm/exact_sum.h. Each task takes a range of
 * columns. */
#ifndef NK_LINALG_FIXED_POINT_H
#define NK_LINALG_FIXED_POINT_H

#include "kernel/lanes.h"

typedef struct {
    int count;
    double factor;
    const float *values; /* [count] */
    double *widened;     /* [count] out: factor x values */
} NkWidenArgs;

NESTOR_INLINE void nk_widen(const NkWidenArgs *args, int task) {
    NkRange range = nk_chunk(task, args->count);
    NK_LANES (i, range.count) {
        args->widened[range.first + i] = args->factor * args->values[range.first + i];
    }
}

typedef struct {
    int rows, columns;
    double magnitude; /* the largest term is scaled to between this and twice this */
    double *term;     /* [rows][columns] */
    /* [columns] column_maxima sets max |term|, and column_totals turns it into the scale. */
    double *scale;
    int64_t *total; /* [columns] out */
} NkColumnArgs;

NESTOR_INLINE void nk_column_maxima(const NkColumnArgs *args, int task) {
    NkRange range = nk_chunk(task, args->columns);
    double *max = args->scale + range.first;
    nk_fill(max, 0, range.count);
    for (int row = 0; row < args->rows; row++) {
        const double *term = NK_ROW(args->term, row, args->columns) + range.first;
        NK_LANES (i, range.count) {
            double magnitude = nestor_finite(term[i]) ? fabs(term[i]) : INFINITY;
            max[i] = magnitude > max[i] ? magnitude : max[i];
        }
    }
}

NESTOR_INLINE void nk_column_totals(const NkColumnArgs *args, int task) {
    const uint64_t exponent_bits = 0x7FF0000000000000U;
    NkRange range = nk_chunk(task, args->columns);
    double *scale = args->scale + range.first;
    int64_t *total = args->total + range.first;
    NK_SCALAR_LANES (i, range.count) {
        /* The scale is a power of two, so scaling is exact. An infinite maximum makes it 0. */
        double max = scale[i] > 1e-280 ? scale[i] : 1e-280;
        scale[i] = args->magnitude / nestor_from_bits(nestor_bits(max) & exponent_bits);
        total[i] = 0;
    }
    for (int row = 0; row < args->rows; row++) {
        const double *term = NK_ROW(args->term, row, args->columns) + range.first;
        NK_SCALAR_LANES (i, range.count) {
            total[i] += scale[i] > 0 ? (int64_t)(term[i] * scale[i]) : 0;
        }
    }
}

#endif
