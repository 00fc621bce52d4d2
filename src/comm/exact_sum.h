/* Column sums over all ranks, whose bits do not depend on how the rows are dealt out.
 *
 * Each column is put on a fixed-point scale set by its largest entry and added as 64-bit integers,
 * for which the order does not matter. The error is under total_rows^2 2^-61 of that entry. */
#ifndef COMM_EXACT_SUM_H
#define COMM_EXACT_SUM_H

#include "base/memory.h"

typedef struct {
    int rows;       /* on this rank; may be 0 */
    int total_rows; /* the same on every rank, and no fewer than all ranks' rows */
    size_t columns;
    double *term;    /* [rows][columns] filled by the caller */
    double *sum;     /* [columns] NaN where a term was not finite */
    double *scale;   /* [columns] */
    int64_t *scaled; /* [columns] */
} ExactSum;

ExactSum exact_sum_create(Memory *memory, int rows, int total_rows, size_t columns);

/* Collective. */
void exact_sum_reduce(ExactSum *sum);

#endif
