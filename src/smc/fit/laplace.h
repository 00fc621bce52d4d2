/* Laplace approximations at the local maxima of a posterior whose likelihood is exact. */
#ifndef SMC_FIT_LAPLACE_H
#define SMC_FIT_LAPLACE_H

#include "numerics/student_mixture.h"
#include "smc/fit/log_posterior.h"

/* Maximises the untempered posterior from each of the draws. Appends a component to `modes` for
 * each distinct maximum whose approximate log mass exceeds `min_log_mass`, highest first.
 * width[unknowns] is a guess at a mode's sds. */
Status laplace_find_modes(LogPosterior *posterior, PointGroup *points, Draws from,
                          const double *width, double min_log_mass, StudentMixture modes);

#endif
