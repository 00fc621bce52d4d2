/* The diagnostic k of Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry,
 * 2024), by the estimator of Zhang and Stephens (2009). */
#ifndef NUMERICS_PARETO_H
#define NUMERICS_PARETO_H

/* The shape of a generalised Pareto distribution that is fitted to the largest of weight[count].
 * They have a variance if it is under 1/2. It is infinite if too few of them differ. */
double pareto_tail_shape(const double *weight, int count);

#endif
