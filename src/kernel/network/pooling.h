/* Attention pooling of an inner particle set, one trajectory at a time. Each particle's embedding
 * holds `width` values, and one logit for each head. A head averages its slice of the values, with
 * weights proportional to particle weight x exp(logit). */
#ifndef NK_NETWORK_POOLING_H
#define NK_NETWORK_POOLING_H

#include "kernel/network/inputs.h"

typedef struct {
    int rows, particles, width, heads; /* heads divides width */
    int stride;                        /* of the rows of `pooled` and its gradient */
    NkMembers members;            /* if it has values, its weights are first copied to `weight` */
    float *weight;                /* [rows][particles] */
    const float *embedded;        /* [rows][particles][width + heads] */
    float *share;                 /* [rows][heads][particles] out */
    float *pooled;                /* [rows][stride] out: the first `width` columns */
    const float *pooled_gradient; /* shaped like `pooled`, or NULL for no backward pass */
    float *embedded_gradient;     /* out: shaped like `embedded` */
} NkPoolArgs;

NESTOR_INLINE void nk_attend(const NkPoolArgs *args, int row, int head, const float *embedded) {
    int columns = args->width + args->heads;
    const float *weight = NK_ROW(args->weight, row, args->particles);
    float *share = NK_ROW(args->share, row * args->heads + head, args->particles);
    NK_SHARE (i, args->particles) {
        share[i] = weight[i] > 0 ? NK_ROW(embedded, i, columns)[args->width + head] : -FLT_MAX;
    }
    double peak = -DBL_MAX;
    NK_LANES_MAX (i, args->particles, peak) {
        peak = share[i] > peak ? share[i] : peak;
    }
    double total = 0;
    NK_LANES_SUM (i, args->particles, total) {
        share[i] = weight[i] * nestor_exp_weight_float(share[i] - (float)peak);
        total += share[i];
    }
    float normaliser = (float)(1 / total);
    NK_LANES (i, args->particles) {
        share[i] *= normaliser;
    }
}

NESTOR_INLINE void nk_pool_backward(const NkPoolArgs *args, int row, const float *embedded) {
    int columns = args->width + args->heads;
    int slice = args->width / args->heads;
    const float *pooled = NK_ROW(args->pooled, row, args->stride);
    const float *from_above = NK_ROW(args->pooled_gradient, row, args->stride);
    NK_SHARE (i, args->particles) {
        const float *own = NK_ROW(embedded, i, columns);
        float *gradient =
            NK_ROW(args->embedded_gradient, (size_t)row * args->particles + i, columns);
        for (int head = 0; head < args->heads; head++) {
            float share = NK_ROW(args->share, row * args->heads + head, args->particles)[i];
            float of_logit = 0;
            for (int j = head * slice; j < (head + 1) * slice; j++) {
                gradient[j] = share * from_above[j];
                of_logit += gradient[j] * (own[j] - pooled[j]);
            }
            gradient[args->width + head] = of_logit;
        }
    }
}

NESTOR_INLINE void nk_pool(const NkPoolArgs *args, int row) {
    int columns = args->width + args->heads;
    const float *embedded = NK_ROW(args->embedded, (size_t)row * args->particles, columns);
    NK_SHARE (i, args->members.values ? args->particles : 0) {
        const double *weight =
            NK_ROW(args->members.values, row + 1, args->members.length) - args->particles;
        /* Subnormal floats would slow the backward pass. */
        NK_ROW(args->weight, row, args->particles)[i] = weight[i] > 1e-12 ? (float)weight[i] : 0;
    }
    for (int head = 0; head < args->heads; head++)
        nk_attend(args, row, head, embedded);
    nk_sync();
    NK_SHARE (j, args->width) {
        const float *share =
            NK_ROW(args->share, row * args->heads + j * args->heads / args->width, args->particles);
        float sum = 0;
        NK_SIMD_SUM (i, args->particles, sum) {
            sum += share[i] * NK_ROW(embedded, i, columns)[j];
        }
        NK_ROW(args->pooled, row, args->stride)[j] = sum;
    }
    nk_sync();
    if (args->pooled_gradient)
        nk_pool_backward(args, row, embedded);
}

#endif
