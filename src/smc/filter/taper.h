/* Localisation for the ensemble Kalman filter, from the model's own geometry: two fields are
 * neighbours if one moves the other in a transition. */
#ifndef SMC_FILTER_TAPER_H
#define SMC_FILTER_TAPER_H

#include "smc/filter/inference.h"

/* Counts the memory that taper_find takes for a moment. */
void taper_reserve(Memory *counter, Inference *inference);

/* Collective. Sets taper[state fields + seen fields][seen fields], which falls from 1 to 0 over
 * about twice `radius` links. It is a Gram matrix, so tapered covariances stay positive. */
Status taper_find(Inference *inference, int radius, double *taper);

#endif
