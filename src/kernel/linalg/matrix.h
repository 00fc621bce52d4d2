/* Dense linear algebra that a whole team does together. Each operation ends with a sync. */
#ifndef NK_LINALG_MATRIX_H
#define NK_LINALG_MATRIX_H

#include "kernel/lanes.h"

#ifndef NK_HEAVY
#define NK_HEAVY NESTOR_OUTLINE
#endif

/* A strided view of an array. */
typedef struct {
    double *at;
    int rows, columns;
    int down, along;
} NkMatrix;

#define NK_AT(matrix, row, column) ((matrix).at[(row) * (matrix).down + (column) * (matrix).along])

NESTOR_INLINE NkMatrix nk_matrix(double *at, int rows, int columns) {
    NkMatrix matrix = {at, rows, columns, columns, 1};
    return matrix;
}

NESTOR_INLINE NkMatrix nk_part(NkMatrix matrix, int row, int column, int rows, int columns) {
    NkMatrix part = {&NK_AT(matrix, row, column), rows, columns, matrix.down, matrix.along};
    return part;
}

NESTOR_INLINE NkMatrix nk_turned(NkMatrix matrix) {
    NkMatrix turned = {matrix.at, matrix.columns, matrix.rows, matrix.along, matrix.down};
    return turned;
}

/* Takes a matrix from the front of a scratch array, and advances the pointer past it. */
NESTOR_INLINE NkMatrix nk_take(double **space, int rows, int columns) {
    *space += (size_t)rows * (size_t)columns;
    return nk_matrix(*space - (size_t)rows * (size_t)columns, rows, columns);
}

/* Sets `out` to `diagonal` times the identity. */
NK_HEAVY void nk_set_diagonal(NkMatrix out, double diagonal) {
    NK_SHARE (i, out.rows)
        NK_EACH (j, out.columns)
            NK_AT(out, i, j) = i == j ? diagonal : 0;
    nk_sync();
}

/* out = scale in, or out += scale in if `accumulate`. */
NK_HEAVY void nk_assign(NkMatrix out, double factor, NkMatrix in, bool accumulate) {
    NK_SHARE (i, in.rows)
        NK_EACH (j, in.columns)
            NK_AT(out, i, j) = factor * NK_AT(in, i, j) + (accumulate ? NK_AT(out, i, j) : 0);
    nk_sync();
}

/* out = scale left right, or out += scale left right if `accumulate`. The rows of `out` must be
 * contiguous. */
NK_HEAVY void nk_multiply(NkMatrix out, double factor, NkMatrix left, NkMatrix right,
                          bool accumulate) {
    NK_SHARE (i, left.rows) {
        double *row = &NK_AT(out, i, 0);
        NK_EACH (j, accumulate ? 0 : right.columns)
            row[j] = 0;
        NK_EACH (k, left.columns) {
            double amount = factor * NK_AT(left, i, k);
            const double *source = &NK_AT(right, k, 0);
            if (amount == 0)
                continue;
            if (right.along == 1) {
                NK_SIMD (j, right.columns)
                    row[j] += amount * source[j];
            } else {
                NK_EACH (j, right.columns)
                    row[j] += amount * NK_AT(right, k, j);
            }
        }
    }
    nk_sync();
}

/* Replaces `values` by triangle^-1 values, for a lower or upper triangular matrix. The rows of
 * `values` must be contiguous. */
NK_HEAVY void nk_substitute(NkMatrix triangle, bool lower, NkMatrix values) {
    NK_EACH (done, values.rows) {
        int i = lower ? done : values.rows - 1 - done;
        double *row = &NK_AT(values, i, 0);
        NK_EACH (earlier, done) {
            int k = lower ? earlier : values.rows - 1 - earlier;
            double amount = NK_AT(triangle, i, k);
            const double *source = &NK_AT(values, k, 0);
            NK_LANES (j, values.columns)
                row[j] -= amount * source[j];
        }
        double inverse = 1 / NK_AT(triangle, i, i);
        NK_LANES (j, values.columns)
            row[j] *= inverse;
    }
    nk_sync();
}

/* Applies Householder reflections from the right until the first `rows` rows are lower triangular,
 * as in an LQ factorisation. The product of the matrix with its transpose is unchanged. Its rows
 * must be contiguous. */
NK_HEAVY void nk_triangulate(NkMatrix matrix, int rows) {
    NK_EACH (i, rows) {
        double *pivot = &NK_AT(matrix, i, i);
        int length = matrix.columns - i;
        double square = 0;
        NK_LANES_SUM (j, length, square)
            square += pivot[j] * pivot[j];
        double head = pivot[0];
        double norm = -copysign(sqrt(square), head);
        double scale = square > 1e-290 ? 1 / (norm * (norm - head)) : 0;
        NK_SHARE (below, matrix.rows - i - 1) {
            double *row = &NK_AT(matrix, i + 1 + below, i);
            double dot = -norm * row[0];
            NK_SIMD_SUM (j, length, dot)
                dot += row[j] * pivot[j];
            dot *= scale;
            NK_SIMD (j, length)
                row[j] -= dot * pivot[j];
            row[0] += dot * norm;
        }
        nk_sync();
        NK_LANES (j, length)
            pivot[j] = j == 0 ? norm : 0;
    }
    nk_sync();
}

/* Sets the square matrix `out` to a lower triangular factor of first first' + second second'. Its
 * diagonal may have either sign. `out` may be one of the inputs. */
NESTOR_INLINE void nk_add_roots(NkMatrix out, NkMatrix first, NkMatrix second, double *space) {
    int size = out.rows;
    NkMatrix both = nk_take(&space, size, 2 * size);
    nk_assign(both, 1, first, false);
    nk_assign(nk_part(both, 0, size, size, size), 1, second, false);
    nk_triangulate(both, size);
    nk_assign(out, 1, nk_part(both, 0, 0, size, size), false);
}

#endif
