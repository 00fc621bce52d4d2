/* The sparse blocks of a window's block-tridiagonal precision matrix, in CSR form. A block couples
 * the free parts of two steps. The mesh must not be split. */
#ifndef PDE_COUPLING_H
#define PDE_COUPLING_H

#include "pde/window.h"

typedef struct {
    const Window *window;
    const int *transposed_entry; /* [entries of the Jacobian] */
    int size;                    /* rows past the free parts are those of the identity */
    int *row_start;              /* [size + 1] */
    int *column;
    double *value;
    /* All blocks have one pattern, so only the values of each step's three blocks are cached. The
     * threads share the cache, and each works on its own steps. */
    size_t max_entries;
    double *cache;   /* [steps + 2][3][max_entries] */
    bool *is_cached; /* [steps + 2][3] */
    int *entry_of;   /* [size] a column's latest entry */
    int *first;      /* [bands] first nonzero columns, from coupling_times_factor */
} Coupling;

/* Returns an array of `count`, one for each thread. */
Coupling *coupling_create(Memory *memory, const Window *window, int size, int max_steps, int count);

/* Must follow any change to the window. One call serves all threads. */
void coupling_clear_cache(const Coupling *coupling);

/* Selects the block with the rows of one step, and the columns of that step or a neighbour. The
 * window's measurement rows are left out. */
void coupling_select(Coupling *coupling, int row_step, int column_step);

/* out[size][width] = alpha x the block x in[size][width], added to `out` if `accumulate`. */
void coupling_multiply(const Coupling *coupling, double alpha, const double *in, double *out,
                       int width, bool accumulate);

/* out[size][size] = the block x an upper triangular factor. It sets `first`, and `out` is valid
 * only from there on, as cholesky_subtract_gram reads it. */
void coupling_times_factor(const Coupling *coupling, const double *factor, double *out);

#endif
