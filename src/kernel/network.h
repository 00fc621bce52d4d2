/* What a network does between its matrix products, a row at a time. */
#ifndef NK_NETWORK_H
#define NK_NETWORK_H

#include "kernel/lanes.h"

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

/* dense_forward adds the bias to `values`, and rectifies them. dense_backward turns the gradient of
 * the outputs into that of the sums, and adds it to the bias's. */
typedef struct {
    int rows, width;
    bool rectified;
    float *values;        /* [rows][width] */
    const float *bias;    /* [width] */
    float *gradient;      /* [rows][width] */
    float *bias_gradient; /* [width] */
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

NESTOR_INLINE void nk_dense_backward(const NkDenseArgs *args, int row) {
    float *gradient = NK_ROW(args->gradient, row, args->width);
    float *bias_gradient = args->bias_gradient;
    if (args->rectified) {
        const float *values = NK_ROW(args->values, row, args->width);
        NK_LANES (i, args->width) {
            float own = gradient[i];
            gradient[i] = values[i] > 0 ? own : 0;
        }
    }
    NK_LANES (i, args->width) {
        bias_gradient[i] += gradient[i];
    }
}

/* One step of a gated recurrent unit, with input v and state h:
 *   r = sigmoid(W_r v + U_r h + b_r),  z = sigmoid(W_z v + U_z h + b_z),
 *   n = tanh(W_n v + r U_n h + b_n),   h' = n + z (h - n).
 * Arrays of 3 widths hold the parts for r, z and n in turn. */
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
    float *state_gradient;        /* [rows][width] of h' on entry; of h, not through U, on return */
    float *input_sum_gradient;    /* [rows][3 width] of W v */
    float *state_sum_gradient;    /* [rows][3 width] of U h */
    float *bias_gradient;         /* [3 width] added to */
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
    float *to_bias = args->bias_gradient;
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
        to_bias[i] += of_reset;
        to_input[width + i] = of_update;
        to_state[width + i] = of_update;
        to_bias[width + i] += of_update;
        to_input[third + i] = of_candidate;
        to_state[third + i] = of_candidate * reset;
        to_bias[third + i] += of_candidate;
    }
}

typedef struct {
    int rows, columns;
    const float *matrix; /* [rows][columns] */
    float *transposed;   /* [columns][rows] out */
} NkTransposeArgs;

NESTOR_INLINE void nk_transpose(const NkTransposeArgs *args, int row) {
    for (int i = 0; i < args->columns; i++)
        NK_ROW(args->transposed, i, args->rows)[row] = NK_ROW(args->matrix, row, args->columns)[i];
}

/* Undoes a resampling for gradients: each copy hands its own to the row that it came from. */
typedef struct {
    int rows, width;
    const int *ancestor; /* [rows] */
    float *gradient;     /* [rows][width] */
} NkFoldArgs;

NESTOR_INLINE void nk_fold(const NkFoldArgs *args, int row) {
    if (args->ancestor[row] == row)
        return;
    float *own = NK_ROW(args->gradient, row, args->width);
    float *inherited = NK_ROW(args->gradient, args->ancestor[row], args->width);
    NK_LANES (i, args->width) {
        inherited[i] += own[i];
        own[i] = 0;
    }
}

#endif
