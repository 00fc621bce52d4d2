/* The fitted distribution of the unconstrained parameters, for checks that must cover their
 * plausible region. Nothing here is collective. */
#ifndef SMC_FIT_PARAMETER_SPREAD_H
#define SMC_FIT_PARAMETER_SPREAD_H

#include "smc/fit/fit.h"

/* If `count` is above 0, the empirical distribution of sample[count][stride]. Otherwise a normal
 * about `centre`, with one sd along each row of axis[unknowns][unknowns]. */
typedef struct {
    const double *sample;
    size_t count, stride;
    const double *centre, *axis;
} ParameterSpread;

/* The posterior of a concluded fit, or the normal approximation at its maximum. */
ParameterSpread parameter_spread_of_fit(const Fit *fit);

/* Fills unconstrained[count][unknowns], using the inference's next round of random numbers. */
void parameter_spread_draw(const Inference *inference, ParameterSpread spread, int count,
                           double *position);

#endif
