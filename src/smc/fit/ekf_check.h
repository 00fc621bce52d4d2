/* Checks a fit that used the extended Kalman filter against a bootstrap filter. Draws from the fit
 * are weighted by the ratio of the two likelihoods. Since the particle filter's likelihood is
 * unbiased, this is importance sampling of the true posterior, and shows how far the approximation
 * has moved each estimate, its sd and the evidence. */
#ifndef SMC_FIT_EKF_CHECK_H
#define SMC_FIT_EKF_CHECK_H

#include "smc/fit/fit.h"

/* Collective, after fit_conclude. Sets the fit's warning unless the approximation is shown to be
 * within tolerance. Adds its error to the standard error of the evidence, or for a maximiser of the
 * log likelihood. */
Status ekf_check(Fit *fit);

#endif
