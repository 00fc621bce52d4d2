/* Attention pooling of an inner particle set, one trajectory at a time. Each particle's embedding
 * holds `width` values, and one logit for each head. A head averages its slice of the values, with
 * weights proportional to particle weight x exp(logit). */
#ifndef NK_NETWORK_POOLING_H
#define NK_NETWORK_POOLING_H

#include "kernel/network/inputs.h"

typedef struct {
    int rows, particles, width, heads; /* heads divides width */
    int stride;                        /* of the rows of `pooled` and its gradient */
    NkInnerSetsView sets;         /* if it has values, its weights are first copied to `weight` */
    float *weight;                /* [rows][particles] */
    const float *embedded;        /* [rows][particles][width + heads] */
    float *attention;             /* [rows][heads][particles] out */
    float *pooled;                /* [rows][stride] out: the first `width` columns */
    const float *pooled_gradient; /* shaped like `pooled`, or NULL for no backward pass */
    float *embedded_gradient;     /* out: shaped like `embedded` */
} NkPoolArgs;

NESTOR_INLINE void nk_attend(const NkPoolArgs *args, int row, int head, const float *embedded) {
    int columns = args->width + args->heads;
    const float *weight = NK_ROW(args->weight, row, args->particles);
    float *attention = NK_ROW(args->attention, row * args->heads + head, args->particles);
    NK_SCALAR_LANES (i, args->particles) {
        attention[i] = weight[i] > 0 ? NK_ROW(embedded, i, columns)[args->width + head] : -FLT_MAX;
    }
    double max = -DBL_MAX;
    NK_LANES_MAX (i, args->particles, max) {
        max = attention[i] > max ? attention[i] : max;
    }
    double total = 0;
    NK_LANES_SUM (i, args->particles, total) {
        attention[i] = weight[i] * nestor_exp_weight_float(attention[i] - (float)max);
        total += attention[i];
    }
    float normaliser = (float)(1 / total);
    NK_LANES (i, args->particles) {
        attention[i] *= normaliser;
    }
}

NESTOR_INLINE void nk_pool_backward(const NkPoolArgs *args, int row, const float *embedded) {
    int columns = args->width + args->heads;
    int head_width = args->width / args->heads;
    const float *pooled = NK_ROW(args->pooled, row, args->stride);
    const float *pooled_gradient = NK_ROW(args->pooled_gradient, row, args->stride);
    NK_SCALAR_LANES (i, args->particles) {
        const float *embedding = NK_ROW(embedded, i, columns);
        float *gradient =
            NK_ROW(args->embedded_gradient, (size_t)row * args->particles + i, columns);
        for (int head = 0; head < args->heads; head++) {
            float attention = NK_ROW(args->attention, row * args->heads + head, args->particles)[i];
            float d_logit = 0;
            for (int j = head * head_width; j < (head + 1) * head_width; j++) {
                gradient[j] = attention * pooled_gradient[j];
                d_logit += gradient[j] * (embedding[j] - pooled[j]);
            }
            gradient[args->width + head] = d_logit;
        }
    }
}

NESTOR_INLINE void nk_pool(const NkPoolArgs *args, int row) {
    int columns = args->width + args->heads;
    const float *embedded = NK_ROW(args->embedded, (size_t)row * args->particles, columns);
    NK_SCALAR_LANES (i, args->sets.values ? args->particles : 0) {
        const double *weight =
            NK_ROW(args->sets.values, row + 1, args->sets.length) - args->particles;
        /* Subnormal floats would slow the backward pass. */
        NK_ROW(args->weight, row, args->particles)[i] = weight[i] > 1e-12 ? (float)weight[i] : 0;
    }
    for (int head = 0; head < args->heads; head++)
        nk_attend(args, row, head, embedded);
    nk_sync();
    NK_SCALAR_LANES (j, args->width) {
        const float *attention = NK_ROW(
            args->attention, row * args->heads + j * args->heads / args->width, args->particles);
        float sum = 0;
        NK_SIMD_SUM (i, args->particles, sum) {
            sum += attention[i] * NK_ROW(embedded, i, columns)[j];
        }
        NK_ROW(args->pooled, row, args->stride)[j] = sum;
    }
    nk_sync();
    if (args->pooled_gradient)
        nk_pool_backward(args, row, embedded);
}

#endif
