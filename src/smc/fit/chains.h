/* What the fits by Markov chains share: their diagnostics, and going on until they pass them. */
#ifndef SMC_FIT_CHAINS_H
#define SMC_FIT_CHAINS_H

#include "smc/fit/fit.h"

/* Sets the fit's R-hats and effective sample sizes. Returns why they fail, or NULL. */
const char *chains_judge(const Fit *fit);

/* The most iterations that chains which go on may take. */
int chains_budget(const Fit *fit);

/* For a method that has been created for that many. It then starts with `iterations`, and doubles
 * them for as long as the chains fail their diagnostics. */
void chains_go_on(Fit *fit, int iterations);

#endif
