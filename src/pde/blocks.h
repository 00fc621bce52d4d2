/* Dense square blocks. A rank holds all rows of some columns, as [size][width]. It holds every
 * column unless the blocks are shared; then the calls are collective, and use ScaLAPACK.
 *
 * Only the upper triangle of a symmetric block is used. Its inverse is kept as an upper triangular
 * "inverse factor" R, where R R' is the inverse. With the inverse itself, rounding error would grow
 * as the fourth power of the stiffness, and not the second. */
#ifndef PDE_BLOCKS_H
#define PDE_BLOCKS_H

#include "base/memory.h"

typedef struct {
    int size, width;
    bool shared;
    int *local_column; /* [size] each column's index on this rank, or -1 */
    int descriptor[9];
} Blocks;

/* The blocks' size is min_size rounded up to a multiple of CHOLESKY_STRIP. */
Blocks *blocks_create(Memory *memory, int min_size, bool shared);

static inline size_t blocks_length(const Blocks *blocks) {
    return (size_t)blocks->size * (size_t)blocks->width;
}

static inline void blocks_add(const Blocks *blocks, double *block, int row, int column,
                              double value) {
    if (blocks->local_column[column] >= 0)
        NK_ROW(block, row, blocks->width)[blocks->local_column[column]] += value;
}

/* Copies the symmetric block `from`, or clears the block if `from` is NULL. */
void blocks_assign(const Blocks *blocks, double *block, const double *from);

/* Packed storage of a symmetric block. blocks_unpack sets block = packed + added. */
size_t blocks_packed_length(const Blocks *blocks);
void blocks_pack(const Blocks *blocks, const double *block, double *packed);
void blocks_unpack(const Blocks *blocks, const double *packed, const double *added, double *block);

/* Sets the inverse factor of a symmetric block, which is overwritten. The lower triangle of
 * `factor` must hold zeros. Returns the block's log determinant, or NaN if it is not positive
 * definite. */
double blocks_inverse_factor(const Blocks *blocks, double *block, double *factor);

/* block -= factor factor'. `first` is as in cholesky.h, and is ignored for shared blocks. */
void blocks_subtract_gram(const Blocks *blocks, const double *factor, const int *first,
                          double *scratch, double *block);

/* values[size][count] = factor factor' values, on every rank. `scratch` is as large as `values`. */
void blocks_solve(const Blocks *blocks, const double *factor, double *values, int count,
                  double *scratch);

/* Sets diagonal[count] to every `stride`th diagonal element of factor factor'. */
void blocks_inverse_diagonal(const Blocks *blocks, const double *factor, int stride, int count,
                             double *diagonal);

/* Sets whole[count][count], on every rank, to alpha times the leading square of a block. */
void blocks_gather(const Blocks *blocks, const double *block, double alpha, int count,
                   double *whole);

/* values[size][count] = factor values, or factor' values. Not for shared blocks. */
void blocks_apply_factor(const Blocks *blocks, const double *factor, bool transposed,
                         double *values, int count);

/* out[size][count] += alpha left right[size][count]. Not for shared blocks. */
void blocks_add_product(const Blocks *blocks, double alpha, const double *left, bool transposed,
                        const double *right, int count, double *out);

#endif
