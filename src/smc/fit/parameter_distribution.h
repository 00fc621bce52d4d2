/* The fitted distribution of the unconstrained parameters, for checks that must cover their
 * plausible region. Nothing here is collective. */
#ifndef SMC_FIT_PARAMETER_DISTRIBUTION_H
#define SMC_FIT_PARAMETER_DISTRIBUTION_H

#include "smc/fit/fit.h"

/* If `count` is above 0, the empirical distribution of sample[count][stride]. Otherwise a normal
 * about `centre`, with one sd along each row of axis[unknowns][unknowns]. */
typedef struct {
    const double *sample;
    size_t count, stride;
    const double *centre, *axis;
} ParameterDistribution;

/* The posterior of a concluded fit, or the normal approximation at its maximum. */
ParameterDistribution parameter_distribution_of_fit(const Fit *fit);

/* Fills unconstrained[count][unknowns], using the inference's next round of random numbers. */
void parameter_distribution_draw(const Inference *inference, ParameterDistribution distribution,
                                 int count, double *unconstrained);

#endif
