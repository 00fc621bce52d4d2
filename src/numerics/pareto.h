/* The diagnostic k of Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry,
 * 2024), by the estimator of Zhang and Stephens (2009). */
#ifndef NUMERICS_PARETO_H
#define NUMERICS_PARETO_H

/* The shape k of a generalised Pareto distribution fitted to the largest of weight[count]. The
 * weights have a finite variance if k < 1/2. Returns infinity if too few of them are distinct. */
double pareto_tail_shape(const double *weight, int count);

#endif
