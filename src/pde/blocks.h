/* Dense square blocks. A rank holds all rows of some columns, as [size][width]. That is all of the
 * columns unless the blocks are shared, and then the calls are collective, and go to ScaLAPACK. */
#ifndef PDE_BLOCKS_H
#define PDE_BLOCKS_H

#include "base/memory.h"

typedef struct {
    int size, width;
    bool shared;
    int *held_at; /* [size] where this rank holds each column, or -1 */
    int description[9];
} Blocks;

Blocks *blocks_create(Memory *memory, int size, bool shared);

static inline size_t blocks_length(const Blocks *blocks) {
    return (size_t)blocks->size * (size_t)blocks->width;
}

static inline void blocks_add(const Blocks *blocks, double *block, int row, int column,
                              double value) {
    if (blocks->held_at[column] >= 0)
        NK_ROW(block, row, blocks->width)[blocks->held_at[column]] += value;
}

void blocks_transpose(const Blocks *blocks, const double *block, double *transpose);

/* Inverts a symmetric block in place, and returns the log determinant that it had, or NaN if it is
 * not positive definite. */
double blocks_invert(const Blocks *blocks, double *block, double *scratch);

/* Sets the `count` last elements of its inverse's diagonal, and spoils it. */
bool blocks_inverse_diagonal(const Blocks *blocks, double *block, double *scratch, int count,
                             double *diagonal);

/* out[size][count] = block x in[size][count], on every rank. `scratch` is as large as `in`. */
void blocks_apply(const Blocks *blocks, const double *block, const double *in, double *out,
                  int count, double *scratch);

/* whole[size][size] on every rank. */
void blocks_gather(const Blocks *blocks, const double *block, double *whole);

/* For blocks that are not shared: out[size][count] += factor x left x right[size][count]. */
void blocks_add_product(const Blocks *blocks, double factor, const double *left, bool transposed,
                        const double *right, int count, double *out);

#endif
