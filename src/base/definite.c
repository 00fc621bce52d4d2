/* At these sizes OpenBLAS spends more time on packing and on its unblocked triangles than on
 * products. Here all three stages are one product in registers, over a strip of rows at a time. */
#include "base/definite.h"

#include "base/clones.h"
#include "base/doubles.h"
#include "kernel/lanes.h"

enum { LANES = 4, STRIP = 4, WIDEST = 3 };

typedef double Lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));

/* out[i][j] += sign x sum of left[k][i] right[k][j], over the rows k in [first, end). All three
 * have rows `stride` apart. */
typedef struct {
    const double *left, *right;
    double *out;
    size_t stride;
    double sign;
    int first, end;
} Update;

NESTOR_INLINE void update_tile(Update update, int column, int vectors) {
    Lanes sum[STRIP][WIDEST] = {0};
    const double *left = update.left + (size_t)update.first * update.stride;
    const double *right = update.right + (size_t)update.first * update.stride + column;
    for (int k = update.first; k < update.end; k++, left += update.stride, right += update.stride) {
#pragma GCC unroll 4
        for (int i = 0; i < STRIP; i++) {
#pragma GCC unroll 3
            for (int v = 0; v < vectors; v++)
                sum[i][v] += left[i] * ((const Lanes *)right)[v];
        }
    }
#pragma GCC unroll 4
    for (int i = 0; i < STRIP; i++) {
#pragma GCC unroll 3
        for (int v = 0; v < vectors; v++)
            ((Lanes *)(NK_ROW(update.out, i, update.stride) + column))[v] +=
                update.sign * sum[i][v];
    }
}

NESTOR_INLINE void update_column(Update update, int rows, int column) {
    double sum[STRIP] = {0};
    for (int k = update.first; k < update.end; k++)
        for (int i = 0; i < rows; i++)
            sum[i] += NK_ROW(update.left, k, update.stride)[i] *
                      NK_ROW(update.right, k, update.stride)[column];
    for (int i = 0; i < rows; i++)
        NK_ROW(update.out, i, update.stride)[column] += update.sign * sum[i];
}

/* Columns [column, end) of a strip. With `lower`, `right` is zero above its diagonal. */
FOR_EVERY_CPU static void update_strip(Update update, int rows, int column, int end, bool lower) {
    int first = update.first;
    while (column < end) {
        int vectors = (end - column) / LANES < WIDEST ? (end - column) / LANES : WIDEST;
        update.first = lower && column > first ? column : first;
        if (rows < STRIP) {
            for (int i = 0; i < rows; i++)
                for (int k = first; k < update.end; k++)
                    add_doubles(NK_ROW(update.out, i, update.stride) + column,
                                update.sign * NK_ROW(update.left, k, update.stride)[i],
                                NK_ROW(update.right, k, update.stride) + column,
                                (size_t)(end - column));
            return;
        }
        if (vectors == WIDEST)
            update_tile(update, column, WIDEST);
        else if (vectors == 2)
            update_tile(update, column, 2);
        else if (vectors == 1)
            update_tile(update, column, 1);
        else
            update_column(update, STRIP, column);
        column += vectors > 0 ? vectors * LANES : 1;
    }
}

static int rows_from(int row, int size) {
    return size - row < STRIP ? size - row : STRIP;
}

FOR_EVERY_CPU double definite_factor(int size, double *matrix) {
    double sum = 0;
    for (int top = 0; top < size; top += STRIP) {
        int rows = rows_from(top, size);
        double product = 1;
        update_strip(
            (Update){matrix + top, matrix, NK_ROW(matrix, top, size), (size_t)size, -1, 0, top},
            rows, top, size, false);
        for (int i = top; i < top + rows; i++) {
            double *row = NK_ROW(matrix, i, size) + i;
            for (int k = top; k < i; k++)
                add_doubles(row, -NK_ROW(matrix, k, size)[i], NK_ROW(matrix, k, size) + i,
                            (size_t)(size - i));
            if (!(row[0] > 0 && row[0] <= DBL_MAX))
                return NAN;
            scale_doubles(row, 1 / sqrt(row[0]), (size_t)(size - i));
            product *= row[0];
        }
        sum += 2 * log(product);
    }
    return sum;
}

/* Sets `lower` to the inverse of the transpose of an upper triangle, with zeros above the diagonal.
 */
FOR_EVERY_CPU static void invert_triangle(int size, size_t stride, const double *upper,
                                          double *lower) {
    for (int top = 0; top < size; top += STRIP) {
        int rows = rows_from(top, size);
        for (int i = top; i < top + rows; i++)
            clear_doubles(NK_ROW(lower, i, stride), (size_t)size);
        update_strip((Update){upper + top, lower, NK_ROW(lower, top, stride), stride, -1, 0, top},
                     rows, 0, top, true);
        for (int i = top; i < top + rows; i++) {
            double *row = NK_ROW(lower, i, stride);
            row[i] = 1;
            for (int k = top; k < i; k++)
                add_doubles(row, -NK_ROW(upper, k, stride)[i], NK_ROW(lower, k, stride),
                            (size_t)top + (size_t)rows);
            scale_doubles(row, 1 / NK_ROW(upper, i, stride)[i], (size_t)top + (size_t)rows);
        }
    }
}

/* Rows [top, top + rows) of `from`, over columns [0, end), become columns of `to`. */
NESTOR_INLINE void transpose_strip(int size, const double *from, int top, int rows, int end,
                                   double *to) {
    for (int j = 0; j < end; j++)
        for (int i = top; i < top + rows; i++)
            NK_ROW(to, j, size)[i] = NK_ROW(from, i, size)[j];
}

FOR_EVERY_CPU double definite_invert(int size, double *matrix, double *scratch) {
    double log_determinant = definite_factor(size, matrix);
    if (isnan(log_determinant))
        return NAN;
    invert_triangle(size, (size_t)size, matrix, scratch);
    for (int top = 0; top < size; top += STRIP) {
        int rows = rows_from(top, size);
        for (int i = top; i < top + rows; i++)
            clear_doubles(NK_ROW(matrix, i, size), (size_t)top + (size_t)rows);
        update_strip(
            (Update){scratch + top, scratch, NK_ROW(matrix, top, size), (size_t)size, 1, top, size},
            rows, 0, top + rows, false);
        if (rows == STRIP)
            transpose_strip(size, matrix, top, STRIP, top, matrix);
        else
            transpose_strip(size, matrix, top, rows, top, matrix);
    }
    return log_determinant;
}

bool definite_inverse_diagonal(int size, double *matrix, double *scratch, int count,
                               double *diagonal) {
    if (isnan(definite_factor(size, matrix)))
        return false;
    invert_triangle(count, (size_t)size, NK_ROW(matrix, size - count, size + 1), scratch);
    clear_doubles(diagonal, (size_t)count);
    for (int k = 0; k < count; k++)
        for (int i = 0; i <= k; i++)
            diagonal[i] += NK_ROW(scratch, k, size)[i] * NK_ROW(scratch, k, size)[i];
    return true;
}

FOR_EVERY_CPU void transpose_matrix(int size, const double *restrict matrix,
                                    double *restrict transpose) {
    int top = 0;
    for (; top + 2 * STRIP <= size; top += 2 * STRIP)
        transpose_strip(size, matrix, top, 2 * STRIP, size, transpose);
    transpose_strip(size, matrix, top, size - top, size, transpose);
}
