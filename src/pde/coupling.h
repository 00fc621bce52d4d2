/* The sparse blocks of a window's precision matrix, over the free parts of two steps. The mesh is
 * not split. */
#ifndef PDE_COUPLING_H
#define PDE_COUPLING_H

#include "pde/window.h"

typedef struct {
    const Window *window;
    const int *mirror; /* [entries of the Jacobian] the entry with row and column exchanged */
    int size;          /* rows past the free parts are those of the identity */
    int *row_start;    /* [size + 1] */
    int *column;
    double *value;
    /* The pattern is always the same, so these keep the values of each step's three blocks. All
     * threads share them, and each has steps of its own. */
    size_t most_entries;
    double *kept;  /* [steps + 2][3][most_entries] */
    bool *is_kept; /* [steps + 2][3] */
    int *entry_of; /* [size] a column's latest entry */
    int *first;    /* [bands] set by coupling_times_triangle */
} Coupling;

/* One for each of `count` threads. */
Coupling *couplings_create(Memory *memory, const Window *window, int size, int most_steps,
                           int count);

/* Follows any change in the window. It serves for all of them. */
void couplings_forget(const Coupling *coupling);

/* Makes it the block with the rows of one step and the columns of the same or a neighbour. It
 * leaves out the window's rows. */
void coupling_set(Coupling *coupling, int row_step, int column_step);

/* out[size][width] = factor x the block x in[size][width], added on if `accumulate`. */
void coupling_multiply(const Coupling *coupling, double factor, const double *in, double *out,
                       int width, bool accumulate);

/* out[size][size] = the block x an upper triangle, as cholesky.h takes a factor. */
void coupling_times_triangle(const Coupling *coupling, const double *triangle, double *out);

#endif
