/* Localisation for the ensemble Kalman filter, from the model's own geometry: two fields are
 * neighbours if one affects the other in a transition. */
#ifndef SMC_FILTER_TAPER_H
#define SMC_FILTER_TAPER_H

#include "smc/filter/inference.h"

/* Counts the temporary memory that taper_compute will take. */
void taper_reserve(Memory *counter, Inference *inference);

/* Collective. Sets taper[state fields + observed fields][observed fields], which falls from 1 to 0
 * over about twice `radius` links. It is part of a Gram matrix, so tapered covariances stay
 * positive semi-definite. */
Status taper_compute(Inference *inference, int radius, double *taper);

#endif
