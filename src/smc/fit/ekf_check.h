/* Checks a fit by the extended Kalman filter against a particle filter. Draws from the fit are
 * weighted by the ratio of the two likelihoods. That is importance sampling of the true posterior,
 * since the particle filter has no bias, and it shows how far the approximation has moved each
 * estimate, its sd and the evidence. */
#ifndef SMC_FIT_EKF_CHECK_H
#define SMC_FIT_EKF_CHECK_H

#include "smc/fit/fit.h"

/* Collective, after fit_conclude. Sets the fit's doubt unless the approximation is shown to do no
 * harm, and adds its error to the standard error of the evidence or of the log likelihood. */
Status ekf_check(Fit *fit);

#endif
