/* Order statistics of values that are spread over the ranks, none of which need hold them all. */
#ifndef COMM_ORDER_STATISTIC_H
#define COMM_ORDER_STATISTIC_H

/* Collective. The value that is number `place`, from 1, in increasing order. Each rank gives its
 * own values[count], which must be finite. */
double comm_order_statistic(const double *values, int count, double place);

#endif
