/* Reproducible column sums over all ranks: the bits do not depend on how the rows are distributed.
 *
 * Each column is converted to fixed point, on a scale set by its largest entry, and is summed as
 * 64-bit integers, whose addition is associative. The error is under total_rows^2 2^-61 of that
 * entry. */
#ifndef COMM_EXACT_SUM_H
#define COMM_EXACT_SUM_H

#include "comm/link.h"

typedef struct {
    Link link;
    NkColumnArgs args; /* its arrays are on the device */
    int64_t *total;    /* [columns] the fixed-point sums, on the host */
    double *sum;       /* [columns] the result; NaN where a term was not finite */
} ExactSum;

/* `rows` is this rank's count, and may be 0. `total_rows` is the same on every rank, and is at
 * least the sum of `rows` over all ranks. */
ExactSum exact_sum_create(Memory *memory, int rows, int total_rows, size_t columns);

/* One row of terms, [columns] on the device, for the caller to fill. */
double *exact_sum_row(const ExactSum *sum, int row);

/* Collective. Sets sum->sum on every rank. */
Status exact_sum_reduce(const ExactSum *sum);

#endif
