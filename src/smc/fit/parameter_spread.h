/* Where the unknowns are believed to be, for checks that must cover that region. Nothing here is
 * collective. */
#ifndef SMC_FIT_PARAMETER_SPREAD_H
#define SMC_FIT_PARAMETER_SPREAD_H

#include "smc/fit/fit.h"

/* At sample[count][unknowns] if the count is above 0, and otherwise normal about `centre`, with one
 * sd along each of axis[unknowns][unknowns]. */
typedef struct {
    const double *sample;
    size_t count, stride;
    const double *centre, *axis;
} ParameterSpread;

/* The posterior of a concluded fit, or the normal approximation at its maximum. */
ParameterSpread parameter_spread_of_fit(const Fit *fit);

/* Fills position[count][unknowns], with the inference's next random numbers. */
void parameter_spread_draw(const Inference *inference, ParameterSpread spread, int count,
                           double *position);

#endif
