/* Dense square blocks. A rank holds all rows of some columns, as [size][width]. That is all of the
 * columns unless the blocks are shared, and then the calls are collective, and go to ScaLAPACK.
 *
 * Only the upper triangle of a symmetric block counts. Its inverse is kept as an upper triangular
 * root, R with R R' the inverse: with the inverse itself, rounding would grow as the fourth power
 * of the stiffness, and not the second. */
#ifndef PDE_BLOCKS_H
#define PDE_BLOCKS_H

#include "base/memory.h"

typedef struct {
    int size, width;
    bool shared;
    int *held_at; /* [size] where this rank holds each column, or -1 */
    int description[9];
} Blocks;

/* Its size is `least_size` rounded up to whole vectors. */
Blocks *blocks_create(Memory *memory, int least_size, bool shared);

static inline size_t blocks_length(const Blocks *blocks) {
    return (size_t)blocks->size * (size_t)blocks->width;
}

static inline void blocks_add(const Blocks *blocks, double *block, int row, int column,
                              double value) {
    if (blocks->held_at[column] >= 0)
        NK_ROW(block, row, blocks->width)[blocks->held_at[column]] += value;
}

/* Sets a symmetric block to another, or to zero if that is NULL. */
void blocks_assign(const Blocks *blocks, double *block, const double *from);

/* A symmetric block may be packed into fewer values. The last call sets block = packed + added. */
size_t blocks_packed_length(const Blocks *blocks);
void blocks_pack(const Blocks *blocks, const double *block, double *packed);
void blocks_unpack(const Blocks *blocks, const double *packed, const double *added, double *block);

/* `root` may have held nothing but roots. Spoils a symmetric block, and returns its log
 * determinant, or NaN if it is not positive definite.
 */
double blocks_inverse_root(const Blocks *blocks, double *block, double *root);

/* block -= factor factor'. `first` is as in cholesky.h, and NULL for shared blocks. */
void blocks_subtract_square(const Blocks *blocks, const double *factor, const int *first,
                            double *scratch, double *block);

/* values[size][count] = root root' values, on every rank. `scratch` is as large. */
void blocks_solve(const Blocks *blocks, const double *root, double *values, int count,
                  double *scratch);

/* Sets diagonal[count] to every `stride`th of the inverse's, from `first` on. */
void blocks_inverse_diagonal(const Blocks *blocks, const double *root, int first, int stride,
                             int count, double *diagonal);

/* The leading whole[count][count] of a block, times `factor`, on every rank. */
void blocks_gather(const Blocks *blocks, const double *block, double factor, int count,
                   double *whole);

/* For blocks that are not shared: values[size][count] = root values, or with its transpose. */
void blocks_apply_root(const Blocks *blocks, const double *root, bool transposed, double *values,
                       int count);

/* The same: out[size][count] += factor x left x right[size][count]. */
void blocks_add_product(const Blocks *blocks, double factor, const double *left, bool transposed,
                        const double *right, int count, double *out);

#endif
