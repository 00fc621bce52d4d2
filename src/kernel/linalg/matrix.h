/* Dense linear algebra that a whole team does together. Each operation ends with a sync. lanes.h
 * defines teams and the loops. */
#ifndef NK_LINALG_MATRIX_H
#define NK_LINALG_MATRIX_H

#include "kernel/lanes.h"

/* cpu/fixed_kernels.c defines this first, to compile for each instruction set. */
#ifndef NK_MATRIX_OP
#define NK_MATRIX_OP NESTOR_NOINLINE
#endif

/* A strided view of an array. */
typedef struct {
    double *data;
    int rows, columns;
    int row_stride, column_stride;
} NkMatrix;

#define NK_AT(matrix, row, column)                                                                 \
    ((matrix).data[(row) * (matrix).row_stride + (column) * (matrix).column_stride])

NESTOR_INLINE NkMatrix nk_matrix(double *data, int rows, int columns) {
    NkMatrix matrix = {data, rows, columns, columns, 1};
    return matrix;
}

NESTOR_INLINE NkMatrix nk_submatrix(NkMatrix matrix, int row, int column, int rows, int columns) {
    NkMatrix part = {&NK_AT(matrix, row, column), rows, columns, matrix.row_stride,
                     matrix.column_stride};
    return part;
}

NESTOR_INLINE NkMatrix nk_transposed(NkMatrix matrix) {
    NkMatrix transposed = {matrix.data, matrix.columns, matrix.rows, matrix.column_stride,
                           matrix.row_stride};
    return transposed;
}

/* Takes a matrix from the front of a scratch array, and advances the pointer past it. */
NESTOR_INLINE NkMatrix nk_scratch_matrix(double **scratch, int rows, int columns) {
    *scratch += (size_t)rows * (size_t)columns;
    return nk_matrix(*scratch - (size_t)rows * (size_t)columns, rows, columns);
}

NK_MATRIX_OP void nk_set_scaled_identity(NkMatrix out, double diagonal) {
    NK_SCALAR_LANES (i, out.rows)
        NK_EACH (j, out.columns)
            NK_AT(out, i, j) = i == j ? diagonal : 0;
    nk_sync();
}

/* out = scale * in, or += if `accumulate`. */
NK_MATRIX_OP void nk_assign(NkMatrix out, double scale, NkMatrix in, bool accumulate) {
    NK_SCALAR_LANES (i, in.rows)
        NK_EACH (j, in.columns)
            NK_AT(out, i, j) = scale * NK_AT(in, i, j) + (accumulate ? NK_AT(out, i, j) : 0);
    nk_sync();
}

/* out = scale * left * right, or += if `accumulate`. `out` must have contiguous rows, and overlap
 * no input. */
NK_MATRIX_OP void nk_multiply(NkMatrix out, double scale, NkMatrix left, NkMatrix right,
                              bool accumulate) {
    NK_SCALAR_LANES (i, left.rows) {
        double *row = &NK_AT(out, i, 0);
        NK_EACH (j, accumulate ? 0 : right.columns)
            row[j] = 0;
        NK_EACH (k, left.columns) {
            double coefficient = scale * NK_AT(left, i, k);
            const double *source = &NK_AT(right, k, 0);
            if (coefficient == 0)
                continue;
            if (right.column_stride == 1) {
                NK_SIMD (j, right.columns)
                    row[j] += coefficient * source[j];
            } else {
                NK_EACH (j, right.columns)
                    row[j] += coefficient * NK_AT(right, k, j);
            }
        }
    }
    nk_sync();
}

/* Replaces `values` by triangle^-1 values, for a lower or upper triangular matrix. The rows of
 * `values` must be contiguous. */
NK_MATRIX_OP void nk_triangular_solve(NkMatrix triangle, bool lower, NkMatrix values) {
    NK_EACH (done, values.rows) {
        int i = lower ? done : values.rows - 1 - done;
        double *row = &NK_AT(values, i, 0);
        NK_EACH (earlier, done) {
            int k = lower ? earlier : values.rows - 1 - earlier;
            double coefficient = NK_AT(triangle, i, k);
            const double *source = &NK_AT(values, k, 0);
            NK_LANES (j, values.columns)
                row[j] -= coefficient * source[j];
        }
        double inverse = 1 / NK_AT(triangle, i, i);
        NK_LANES (j, values.columns)
            row[j] *= inverse;
    }
    nk_sync();
}

/* Applies Householder reflections from the right until the first `pivots` rows are lower
 * triangular, as in an LQ factorisation. The product of the matrix with its transpose is unchanged.
 * Its rows must be contiguous. */
NK_MATRIX_OP void nk_lq_factor(NkMatrix matrix, int pivots) {
    NK_EACH (i, pivots) {
        double *pivot = &NK_AT(matrix, i, i);
        int length = matrix.columns - i;
        double squared_norm = 0;
        NK_LANES_SUM (j, length, squared_norm)
            squared_norm += pivot[j] * pivot[j];
        double head = pivot[0];
        double diagonal = -copysign(sqrt(squared_norm), head);
        /* A row of zeros needs no reflection, and its scale would overflow. */
        double scale = squared_norm > 1e-290 ? 1 / (diagonal * (diagonal - head)) : 0;
        NK_SCALAR_LANES (below, matrix.rows - i - 1) {
            double *row = &NK_AT(matrix, i + 1 + below, i);
            double dot = -diagonal * row[0];
            NK_SIMD_SUM (j, length, dot)
                dot += row[j] * pivot[j];
            dot *= scale;
            NK_SIMD (j, length)
                row[j] -= dot * pivot[j];
            row[0] += dot * diagonal;
        }
        nk_sync();
        NK_LANES (j, length)
            pivot[j] = j == 0 ? diagonal : 0;
    }
    nk_sync();
}

/* Sets `out` to a lower triangular L with L L' = first first' + second second'. All are n x n, and
 * `scratch` holds 2 n^2 values. L's diagonal may have either sign. `out` may be an input. */
NESTOR_INLINE void nk_cholesky_of_sum(NkMatrix out, NkMatrix first, NkMatrix second,
                                      double *scratch) {
    int size = out.rows;
    NkMatrix stacked = nk_scratch_matrix(&scratch, size, 2 * size);
    nk_assign(stacked, 1, first, false);
    nk_assign(nk_submatrix(stacked, 0, size, size, size), 1, second, false);
    nk_lq_factor(stacked, size);
    nk_assign(out, 1, nk_submatrix(stacked, 0, 0, size, size), false);
}

#endif
