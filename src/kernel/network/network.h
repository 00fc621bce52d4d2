/* The elementwise operations of a network, between its matrix products. Most take one row as a
 * task. */
#ifndef NK_NETWORK_NETWORK_H
#define NK_NETWORK_NETWORK_H

#include "kernel/particles/island_kernels.h"

/* The [9/8] Pade approximant of tanh, within 1e-5 of it. Stored policies were trained with exactly
 * this function. */
NESTOR_INLINE float nk_tanh(float x) {
    float s = x * x;
    float numerator = 34459425.0F + s * (4729725.0F + s * (135135.0F + s * (990.0F + s)));
    float denominator =
        34459425.0F + s * (16216200.0F + s * (945945.0F + s * (13860.0F + s * 45.0F)));
    float ratio = x * numerator / denominator;
    return s < 39.6F ? ratio : copysignf(1, x);
}

NESTOR_INLINE float nk_sigmoid(float x) {
    return 0.5F + 0.5F * nk_tanh(0.5F * x);
}

/* dense_forward adds the bias to `values`, and applies a ReLU if `rectified`. rectifier_backward
 * turns the gradient of the ReLU's outputs into that of its inputs. */
typedef struct {
    int rows, width;
    bool rectified;
    float *values;     /* [rows][width] */
    const float *bias; /* [width] */
    float *gradient;   /* [rows][width] */
} NkDenseArgs;

NESTOR_INLINE void nk_dense_forward(const NkDenseArgs *args, int row) {
    float *values = NK_ROW(args->values, row, args->width);
    const float *bias = args->bias;
    float min = args->rectified ? 0 : -FLT_MAX;
    NK_LANES (i, args->width) {
        float sum = values[i] + bias[i];
        values[i] = sum > min ? sum : min;
    }
}

NESTOR_INLINE void nk_rectifier_backward(const NkDenseArgs *args, int row) {
    float *gradient = NK_ROW(args->gradient, row, args->width);
    const float *values = NK_ROW(args->values, row, args->width);
    NK_LANES (i, args->width) {
        float value = gradient[i];
        gradient[i] = values[i] > 0 ? value : 0;
    }
}

/* The arguments of sum_rows, which adds up the rows of each matrix, as for the gradient of a
 * bias. */
typedef struct {
    int matrices, rows, width;
    bool accumulate;
    const float *values; /* [matrices][rows][width] */
    float *total;        /* [matrices][width] added to if `accumulate`, and otherwise set */
} NkSumRowsArgs;

/* A task takes a strip of this many columns. */
enum { NK_STRIP = 16 };

NESTOR_INLINE int nk_strips(int width) {
    return (width + NK_STRIP - 1) / NK_STRIP;
}

NESTOR_INLINE void nk_sum_strip(const NkSumRowsArgs *args, const float *values, int columns,
                                float *total) {
    float sum[NK_STRIP] = {0};
    NK_SCALAR_LANES (row, args->rows) {
        NK_SIMD (i, columns) {
            sum[i] += NK_ROW(values, row, args->width)[i];
        }
    }
    for (int i = 0; i < columns; i++) {
        float team_sum = (float)nk_team_sum(sum[i]);
        if (nk_is_leader())
            total[i] = args->accumulate ? total[i] + team_sum : team_sum;
    }
}

NESTOR_INLINE void nk_sum_rows(const NkSumRowsArgs *args, int task) {
    int matrix = task / nk_strips(args->width);
    NkRange strip = nk_subrange(task % nk_strips(args->width), NK_STRIP, args->width);
    const float *values =
        NK_ROW(args->values, matrix, (size_t)args->rows * (size_t)args->width) + strip.first;
    float *total = NK_ROW(args->total, matrix, args->width) + strip.first;
    /* With a constant count, the sums stay in registers. */
    if (strip.count == NK_STRIP)
        nk_sum_strip(args, values, NK_STRIP, total);
    else
        for (int i = 0; i < strip.count; i++)
            nk_sum_strip(args, values + i, 1, total + i);
}

/* One step of a gated recurrent unit (Cho et al., 2014), with input v and state h:
 *   r = sigmoid(W_r v + U_r h + b_r),  z = sigmoid(W_z v + U_z h + b_z),
 *   n = tanh(W_n v + r U_n h + b_n),   h' = n + z (h - n).
 * An array of 3 widths holds the parts for r, z and n in turn. */
typedef struct {
    int rows, width;
    float *gates; /* [rows][3 width] W v on entry to the forward step; then r, z, n */
    float *candidate_from_state; /* [rows][width] U_n h */
    float *previous;             /* [rows][width] h */

    const float *from_state; /* [rows][3 width] U h */
    const float *bias;       /* [3 width] */
    float *state;            /* [rows][width] h on entry, h' on return */
    float *output;           /* [rows][width] h' */

    const float *output_gradient; /* [rows][width] from the layer above */
    /* [rows][width] of h' on entry; on return, of h, without the part through U. */
    float *state_gradient;
    float *input_sum_gradient; /* [rows][3 width] of W v */
    float *state_sum_gradient; /* [rows][3 width] of U h */
} NkGruArgs;

NESTOR_INLINE void nk_gru_forward(const NkGruArgs *args, int row) {
    int width = args->width;
    int n_offset = 2 * width;
    float *gates = NK_ROW(args->gates, row, 3 * width);
    const float *from_state = NK_ROW(args->from_state, row, 3 * width);
    const float *bias = args->bias;
    NK_LANES (i, n_offset) {
        gates[i] = nk_sigmoid(gates[i] + from_state[i] + bias[i]);
    }
    nk_sync();
    float *state = NK_ROW(args->state, row, width);
    float *candidate_from_state = NK_ROW(args->candidate_from_state, row, width);
    float *previous = NK_ROW(args->previous, row, width);
    float *output = NK_ROW(args->output, row, width);
    NK_LANES (i, width) {
        float before = state[i];
        float candidate =
            nk_tanh(gates[n_offset + i] + gates[i] * from_state[n_offset + i] + bias[n_offset + i]);
        float after = candidate + gates[width + i] * (before - candidate);
        candidate_from_state[i] = from_state[n_offset + i];
        gates[n_offset + i] = candidate;
        previous[i] = before;
        state[i] = after;
        output[i] = after;
    }
}

NESTOR_INLINE void nk_gru_backward(const NkGruArgs *args, int row) {
    int width = args->width;
    int n_offset = 2 * width;
    const float *gates = NK_ROW(args->gates, row, 3 * width);
    const float *candidate_from_state = NK_ROW(args->candidate_from_state, row, width);
    const float *previous = NK_ROW(args->previous, row, width);
    const float *output_gradient = NK_ROW(args->output_gradient, row, width);
    float *state_gradient = NK_ROW(args->state_gradient, row, width);
    float *input_sum_gradient = NK_ROW(args->input_sum_gradient, row, 3 * width);
    float *state_sum_gradient = NK_ROW(args->state_sum_gradient, row, 3 * width);
    NK_LANES (i, width) {
        float reset = gates[i];
        float update = gates[width + i];
        float candidate = gates[n_offset + i];
        float total = state_gradient[i] + output_gradient[i];
        float d_candidate = total * (1 - update) * (1 - candidate * candidate);
        float d_update = total * (previous[i] - candidate) * update * (1 - update);
        float d_reset = d_candidate * candidate_from_state[i] * reset * (1 - reset);
        state_gradient[i] = total * update;
        input_sum_gradient[i] = d_reset;
        state_sum_gradient[i] = d_reset;
        input_sum_gradient[width + i] = d_update;
        state_sum_gradient[width + i] = d_update;
        input_sum_gradient[n_offset + i] = d_candidate;
        state_sum_gradient[n_offset + i] = d_candidate * reset;
    }
}

typedef struct {
    int rows, columns;
    const float *matrix; /* [rows][columns] */
    float *transposed;   /* [columns][rows] out */
} NkTransposeArgs;

NESTOR_INLINE void nk_transpose(const NkTransposeArgs *args, int row) {
    NK_SCALAR_LANES (i, args->columns) {
        NK_ROW(args->transposed, i, args->rows)[row] = NK_ROW(args->matrix, row, args->columns)[i];
    }
}

/* Backpropagates through a resampling: each copy adds its gradient to its ancestor's row. An
 * immigrant's gradient has already been sent back to its island. */
typedef struct {
    int rows, island_size, width;
    const int *ancestor; /* [rows] */
    float *gradient;     /* [rows][width] */
} NkResampleBackwardArgs;

NESTOR_INLINE void nk_resample_backward(const NkResampleBackwardArgs *args, int island) {
    for (int row = island * args->island_size; row < (island + 1) * args->island_size; row++) {
        if (args->ancestor[row] == row)
            continue;
        float *gradient = NK_ROW(args->gradient, row, args->width);
        if (args->ancestor[row] != NK_IMMIGRANT) {
            float *ancestor_gradient = NK_ROW(args->gradient, args->ancestor[row], args->width);
            NK_LANES (i, args->width) {
                ancestor_gradient[i] += gradient[i];
            }
        }
        NK_LANES (i, args->width) {
            gradient[i] = 0;
        }
    }
}

#endif
