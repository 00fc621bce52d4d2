/* At these sizes OpenBLAS spends more time on packing and on its unblocked triangular kernels than
 * on products. Here every stage is one product in registers, which skips the zeros. */
#include "pde/cholesky.h"

#include "base/cpu_dispatch.h"
#include "base/doubles.h"
#include "kernel/lanes.h"

enum { STRIP = CHOLESKY_STRIP, BAND = CHOLESKY_BAND, VECTORS = BAND / STRIP };

typedef double Lanes __attribute__((vector_size(STRIP * sizeof(double)), aligned(8), may_alias));

#define LANES_AT(pointer) (*(Lanes *)(pointer))
#define UNROLLED(index, count) _Pragma("GCC unroll 12") NK_EACH (index, count)

/* out[i][j] -= the sum of left(i, k) right[k][j], for k from `first` to before `end`. */
typedef struct {
    const double *left, *right;
    double *out;
    size_t stride;
    bool left_transposed; /* left(i, k) is left[k][i] */
    int first, end;
} Update;

NESTOR_INLINE void update_tile(Update update, int row, int column, int vectors) {
    size_t row_stride = update.left_transposed ? 1 : update.stride;
    size_t inner_stride = update.left_transposed ? update.stride : 1;
    const double *left =
        update.left + (size_t)row * row_stride + (size_t)update.first * inner_stride;
    const double *right = NK_ROW(update.right, update.first, update.stride) + column;
    double *out = NK_ROW(update.out, row, update.stride) + column;
    Lanes sum[STRIP][VECTORS];
    UNROLLED (i, STRIP)
        UNROLLED (v, vectors)
            sum[i][v] = ((Lanes *)NK_ROW(out, i, update.stride))[v];
    for (int k = update.first; k < update.end; k++, left += inner_stride, right += update.stride)
        UNROLLED (i, STRIP)
            UNROLLED (v, vectors)
                sum[i][v] -= left[(size_t)i * row_stride] * ((const Lanes *)right)[v];
    UNROLLED (i, STRIP)
        UNROLLED (v, vectors)
            ((Lanes *)NK_ROW(out, i, update.stride))[v] = sum[i][v];
}

#ifdef __x86_64__
#include <immintrin.h>

typedef double Wide __attribute__((vector_size(2 * sizeof(Lanes)), aligned(8), may_alias));

/* AVX-512 has the registers for a band of rows at once, which reads the operands a third as often.
 */
__attribute__((target("avx512f,avx512vl,fma"))) static void update_square(const Update *update,
                                                                          int row, int column) {
    size_t stride = update->stride;
    size_t row_stride = update->left_transposed ? 1 : stride;
    size_t inner_stride = update->left_transposed ? stride : 1;
    const double *left =
        update->left + (size_t)row * row_stride + (size_t)update->first * inner_stride;
    const double *right = NK_ROW(update->right, update->first, stride) + column;
    double *out = NK_ROW(update->out, row, stride) + column;
    Wide front[BAND] = {0};
    Lanes back[BAND] = {0};
    UNROLLED (i, BAND) {
        __builtin_prefetch(NK_ROW(out, i, stride));
        __builtin_prefetch(NK_ROW(out, i, stride) + BAND - 1);
    }
    for (int k = update->first; k < update->end; k++, left += inner_stride, right += stride) {
        /* Prefetch the next square's columns, whose stride is too long for the hardware
         * prefetcher. */
        __builtin_prefetch(right + BAND + 7);
        __builtin_prefetch(right + BAND + BAND - 1);
        UNROLLED (i, BAND) {
            double scalar = left[(size_t)i * row_stride];
            Wide broadcast = {scalar, scalar, scalar, scalar, scalar, scalar, scalar, scalar};
            front[i] += broadcast * *(const Wide *)right;
            back[i] += (Lanes)_mm512_castpd512_pd256(broadcast) * ((const Lanes *)right)[2];
        }
    }
    UNROLLED (i, BAND) {
        *(Wide *)NK_ROW(out, i, stride) -= front[i];
        ((Lanes *)NK_ROW(out, i, stride))[2] -= back[i];
    }
}
#endif

/* Updates rows [top, bottom) of up to a band of columns, on and above the diagonal. */
NESTOR_INLINE void update_band(Update update, int top, int bottom, int column, int size) {
    int end = column + BAND < size ? column + BAND : size;
#ifdef __x86_64__
    if (USES_AVX512 && bottom - top == BAND && end - column == BAND && column > top &&
        __builtin_cpu_supports("avx512vl")) {
        update_square(&update, top, column);
        return;
    }
#endif
    for (int row = top; row < bottom && update.first < update.end; row += STRIP) {
        int start = row > column ? row : column;
        if (end - start == BAND)
            update_tile(update, row, start, VECTORS);
        else if (end - start == 2 * STRIP)
            update_tile(update, row, start, 2);
        else if (end > start)
            update_tile(update, row, start, 1);
    }
}

/* Factors a strip's diagonal tile into U, and sets inverse = 1 / U. Returns U's determinant, or
 * NaN. */
NESTOR_INLINE double factor_diagonal_tile(double *tile, int size, double inverse[STRIP][STRIP]) {
    double product = 1;
    UNROLLED (i, STRIP) {
        double *row = NK_ROW(tile, i, size);
        UNROLLED (k, i)
            for (int j = i; j < STRIP; j++)
                row[j] -= NK_ROW(tile, k, size)[i] * NK_ROW(tile, k, size)[j];
        double pivot = row[i] > 0 ? sqrt(row[i]) : NAN;
        inverse[i][i] = 1 / pivot;
        for (int j = i; j < STRIP; j++)
            row[j] *= inverse[i][i];
        product *= pivot;
        UNROLLED (above, i) {
            double sum = 0;
            for (int k = above; k < i; k++)
                sum += inverse[above][k] * NK_ROW(tile, k, size)[i];
            inverse[above][i] = -sum * inverse[i][i];
        }
    }
    return product;
}

/* Multiplies a strip, from a column on, by an upper triangle or its transpose. */
NESTOR_INLINE void scale_strip(double *strip, int column, int size, double triangle[STRIP][STRIP],
                               bool transposed) {
    for (; column < size; column += STRIP) {
        Lanes old[STRIP];
        UNROLLED (i, STRIP)
            old[i] = LANES_AT(NK_ROW(strip, i, size) + column);
        UNROLLED (i, STRIP) {
            Lanes sum = triangle[i][i] * old[i];
            UNROLLED (k, STRIP)
                if (transposed ? k < i : k > i)
                    sum += (transposed ? triangle[k][i] : triangle[i][k]) * old[k];
            LANES_AT(NK_ROW(strip, i, size) + column) = sum;
        }
    }
}

/* Overwrites the matrix with U, where U' U is the matrix, except that each diagonal tile holds its
 * inverse. Returns the log determinant, or NaN. */
CPU_DISPATCH static double factorise(int size, double *matrix) {
    double sum = 0;
    Update update = {matrix, matrix, matrix, (size_t)size, true, 0, 0};
    for (int top = 0; top < size; top += BAND) {
        int bottom = top + BAND < size ? top + BAND : size;
        update.first = 0;
        update.end = top;
        for (int column = top; column < size; column += BAND)
            update_band(update, top, bottom, column, size);
        for (int row = top; row < bottom; row += STRIP) {
            double inverse[STRIP][STRIP] = {0};
            double *strip = NK_ROW(matrix, row, size);
            update.first = top;
            update.end = row;
            for (int column = top; column < size; column += BAND)
                update_band(update, row, row + STRIP, column, size);
            sum += 2 * log(factor_diagonal_tile(strip + row, size, inverse));
            scale_strip(strip, row + STRIP, size, inverse, true);
            UNROLLED (i, STRIP)
                copy_doubles(NK_ROW(strip, i, size) + row, inverse[i], STRIP);
        }
    }
    return isfinite(sum) ? sum : NAN;
}

/* Solves U inverse_factor = I, from the bottom up. */
CPU_DISPATCH static void invert(int size, const double *upper, double *inverse_factor) {
    Update update = {upper, inverse_factor, inverse_factor, (size_t)size, false, 0, 0};
    for (int top = (size - 1) / BAND * BAND; top >= 0; top -= BAND) {
        int bottom = top + BAND < size ? top + BAND : size;
        for (int row = top; row < bottom; row++)
            clear_doubles(NK_ROW(inverse_factor, row, size) + top, (size_t)(size - top));
        update.first = bottom;
        for (int column = bottom; column < size; column += BAND) {
            update.end = column + BAND < size ? column + BAND : size;
            update_band(update, top, bottom, column, size);
        }
        for (int row = bottom - STRIP; row >= top; row -= STRIP) {
            double inverse[STRIP][STRIP];
            update.first = row + STRIP;
            update.end = bottom;
            for (int column = top; column < size; column += BAND)
                update_band(update, row, row + STRIP, column, size);
            UNROLLED (i, STRIP) {
                copy_doubles(inverse[i], NK_ROW(upper, row + i, size) + row, STRIP);
                copy_doubles(NK_ROW(inverse_factor, row + i, size) + row, inverse[i], STRIP);
            }
            scale_strip(NK_ROW(inverse_factor, row, size), row + STRIP, size, inverse, false);
        }
    }
}

double cholesky_inverse_factor(int size, double *matrix, double *inverse_factor) {
    double log_determinant = factorise(size, matrix);
    if (!isnan(log_determinant))
        invert(size, matrix, inverse_factor);
    return log_determinant;
}

CPU_DISPATCH void cholesky_apply_inverse(int size, const double *inverse_factor, double *values,
                                         double *scratch) {
    clear_doubles(scratch, (size_t)size);
    for (int row = 0; row < size; row += STRIP) {
        const Lanes strip = LANES_AT(values + row);
        for (int column = row; column < size; column += STRIP) {
            Lanes sum = LANES_AT(scratch + column);
            UNROLLED (i, STRIP)
                sum += strip[i] * LANES_AT(NK_ROW(inverse_factor, row + i, size) + column);
            LANES_AT(scratch + column) = sum;
        }
    }
    for (int row = size - STRIP; row >= 0; row -= STRIP) {
        Lanes sum[STRIP] = {0};
        for (int column = row; column < size; column += STRIP)
            UNROLLED (i, STRIP)
                sum[i] += LANES_AT(NK_ROW(inverse_factor, row + i, size) + column) *
                          LANES_AT(scratch + column);
        UNROLLED (i, STRIP)
            values[row + i] = (sum[i][0] + sum[i][1]) + (sum[i][2] + sum[i][3]);
    }
}

NESTOR_INLINE void transpose_square(const double *from, size_t from_stride, double *to,
                                    size_t to_stride) {
    Lanes pair[STRIP];
    UNROLLED (i, 2) {
        Lanes upper = LANES_AT(NK_ROW(from, 2 * i, from_stride));
        Lanes lower = LANES_AT(NK_ROW(from, 2 * i + 1, from_stride));
        pair[i] = (Lanes){upper[0], lower[0], upper[2], lower[2]};
        pair[2 + i] = (Lanes){upper[1], lower[1], upper[3], lower[3]};
    }
    UNROLLED (i, 2) {
        const Lanes *both = NK_ROW(pair, i, 2);
        LANES_AT(NK_ROW(to, i, to_stride)) =
            (Lanes){both[0][0], both[0][1], both[1][0], both[1][1]};
        LANES_AT(NK_ROW(to, i + 2, to_stride)) =
            (Lanes){both[0][2], both[0][3], both[1][2], both[1][3]};
    }
}

/* Works on a band of columns at a time, whose transpose stays in the L1 cache. */
CPU_DISPATCH void cholesky_subtract_gram(int size, const double *factor, const int *first,
                                         double *scratch, double *matrix) {
    for (int column = 0; column < size; column += BAND) {
        int band_first = first ? first[column / BAND] : 0;
        for (int row = column; row < column + BAND && row < size; row += STRIP)
            for (int k = band_first; k < size; k += STRIP)
                transpose_square(NK_ROW(factor, row, size) + k, (size_t)size,
                                 NK_ROW(scratch, k, size) + row, (size_t)size);
        for (int top = 0; top <= column; top += BAND) {
            int start = first && first[top / BAND] > band_first ? first[top / BAND] : band_first;
            update_band((Update){factor, scratch, matrix, (size_t)size, false, start, size}, top,
                        top + BAND < size ? top + BAND : size, column, size);
        }
    }
}
