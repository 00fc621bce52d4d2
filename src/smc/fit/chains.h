/* What the MCMC methods share: convergence diagnostics, and extending the chains until they
 * pass. */
#ifndef SMC_FIT_CHAINS_H
#define SMC_FIT_CHAINS_H

#include "smc/fit/fit.h"

/* Sets the fit's R-hats, ESSs and evidence, and its warning if the chains disagree or have missed a
 * mode. */
Status chains_conclude(Fit *fit);

/* The most iterations to which the chains may be extended. */
int chains_max_iterations(const Fit *fit);

/* Wraps a method that was created for chains_max_iterations. It then runs `iterations`, and doubles
 * that number for as long as the chains fail their diagnostics. */
void chains_extend_until_converged(Fit *fit, int iterations);

#endif
