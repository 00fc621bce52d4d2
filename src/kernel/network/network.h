/* The elementwise operations of a network, between its matrix products. Most take one row as a
 * task. */
#ifndef NK_NETWORK_NETWORK_H
#define NK_NETWORK_NETWORK_H

#include "kernel/particles/population.h"

/* The [9/8] Pade approximant of tanh, within 1e-5 of it. Stored policies were trained with exactly
 * this function. */
NESTOR_INLINE float nk_tanh(float x) {
    float s = x * x;
    float above = 34459425.0F + s * (4729725.0F + s * (135135.0F + s * (990.0F + s)));
    float below = 34459425.0F + s * (16216200.0F + s * (945945.0F + s * (13860.0F + s * 45.0F)));
    float ratio = x * above / below;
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
    float least = args->rectified ? 0 : -FLT_MAX;
    NK_LANES (i, args->width) {
        float sum = values[i] + bias[i];
        values[i] = sum > least ? sum : least;
    }
}

NESTOR_INLINE void nk_rectifier_backward(const NkDenseArgs *args, int row) {
    float *gradient = NK_ROW(args->gradient, row, args->width);
    const float *values = NK_ROW(args->values, row, args->width);
    NK_LANES (i, args->width) {
        float own = gradient[i];
        gradient[i] = values[i] > 0 ? own : 0;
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
    NK_SHARE (row, args->rows) {
        NK_SIMD (i, columns) {
            sum[i] += NK_ROW(values, row, args->width)[i];
        }
    }
    for (int i = 0; i < columns; i++) {
        float all = (float)nk_team_sum(sum[i]);
        if (nk_leads())
            total[i] = args->accumulate ? total[i] + all : all;
    }
}

NESTOR_INLINE void nk_sum_rows(const NkSumRowsArgs *args, int task) {
    int matrix = task / nk_strips(args->width);
    NkRange strip = nk_piece(task % nk_strips(args->width), NK_STRIP, args->width);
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
    float *gates;    /* [rows][3 width] W v on entry to the forward step; then r, z, n */
    float *recalled; /* [rows][width] U_n h */
    float *previous; /* [rows][width] h */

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
    int third = 2 * width;
    float *gates = NK_ROW(args->gates, row, 3 * width);
    const float *from_state = NK_ROW(args->from_state, row, 3 * width);
    const float *bias = args->bias;
    NK_LANES (i, third) {
        gates[i] = nk_sigmoid(gates[i] + from_state[i] + bias[i]);
    }
    nk_sync();
    float *state = NK_ROW(args->state, row, width);
    float *recalled = NK_ROW(args->recalled, row, width);
    float *previous = NK_ROW(args->previous, row, width);
    float *output = NK_ROW(args->output, row, width);
    NK_LANES (i, width) {
        float before = state[i];
        float candidate =
            nk_tanh(gates[third + i] + gates[i] * from_state[third + i] + bias[third + i]);
        float after = candidate + gates[width + i] * (before - candidate);
        recalled[i] = from_state[third + i];
        gates[third + i] = candidate;
        previous[i] = before;
        state[i] = after;
        output[i] = after;
    }
}

NESTOR_INLINE void nk_gru_backward(const NkGruArgs *args, int row) {
    int width = args->width;
    int third = 2 * width;
    const float *gates = NK_ROW(args->gates, row, 3 * width);
    const float *recalled = NK_ROW(args->recalled, row, width);
    const float *previous = NK_ROW(args->previous, row, width);
    const float *from_above = NK_ROW(args->output_gradient, row, width);
    float *carried = NK_ROW(args->state_gradient, row, width);
    float *to_input = NK_ROW(args->input_sum_gradient, row, 3 * width);
    float *to_state = NK_ROW(args->state_sum_gradient, row, 3 * width);
    NK_LANES (i, width) {
        float reset = gates[i];
        float update = gates[width + i];
        float candidate = gates[third + i];
        float total = carried[i] + from_above[i];
        float of_candidate = total * (1 - update) * (1 - candidate * candidate);
        float of_update = total * (previous[i] - candidate) * update * (1 - update);
        float of_reset = of_candidate * recalled[i] * reset * (1 - reset);
        carried[i] = total * update;
        to_input[i] = of_reset;
        to_state[i] = of_reset;
        to_input[width + i] = of_update;
        to_state[width + i] = of_update;
        to_input[third + i] = of_candidate;
        to_state[third + i] = of_candidate * reset;
    }
}

typedef struct {
    int rows, columns;
    const float *matrix; /* [rows][columns] */
    float *transposed;   /* [columns][rows] out */
} NkTransposeArgs;

NESTOR_INLINE void nk_transpose(const NkTransposeArgs *args, int row) {
    NK_SHARE (i, args->columns) {
        NK_ROW(args->transposed, i, args->rows)[row] = NK_ROW(args->matrix, row, args->columns)[i];
    }
}

/* Backpropagates through a resampling: each copy adds its gradient to its ancestor's row. An
 * immigrant's gradient has already been sent back to its island. */
typedef struct {
    int rows, island_size, width;
    const int *ancestor; /* [rows] */
    float *gradient;     /* [rows][width] */
} NkFoldArgs;

NESTOR_INLINE void nk_fold(const NkFoldArgs *args, int island) {
    for (int row = island * args->island_size; row < (island + 1) * args->island_size; row++) {
        if (args->ancestor[row] == row)
            continue;
        float *own = NK_ROW(args->gradient, row, args->width);
        if (args->ancestor[row] != NK_IMMIGRANT) {
            float *inherited = NK_ROW(args->gradient, args->ancestor[row], args->width);
            NK_LANES (i, args->width) {
                inherited[i] += own[i];
            }
        }
        NK_LANES (i, args->width) {
            own[i] = 0;
        }
    }
}

#endif
