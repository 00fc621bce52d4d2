/* The sparse blocks of a window's precision matrix, over the free parts of two steps. The mesh is
 * not split. */
#ifndef PDE_COUPLING_H
#define PDE_COUPLING_H

#include "pde/window.h"

typedef struct {
    const Window *window;
    const int *mirror; /* [entries of the Jacobian] the entry with row and column exchanged */
    int size;
    int *row_start; /* [size + 1] */
    int *column;
    double *value;
    int *entry_of; /* [size] a column's latest entry */
} Coupling;

/* One for each of `count` threads. */
Coupling *couplings_create(Memory *memory, const Window *window, int count);

/* Makes it the block with the rows of one step and the columns of the same or a neighbour. It
 * leaves out the window's rows. */
void coupling_set(Coupling *coupling, int row_step, int column_step);

/* out[size][width] = factor x the block x in[size][width], added on if `accumulate`. */
void coupling_multiply(const Coupling *coupling, double factor, const double *in, double *out,
                       int width, bool accumulate);

#endif
