/* Checks that a fit has not been cut short by parameters at which the integrator gave up. */
#ifndef SMC_FIT_INTEGRATION_CHECK_H
#define SMC_FIT_INTEGRATION_CHECK_H

#include "smc/fit/fit.h"

/* After fit_conclude. Sets fit->warning if such parameters lie close to the fit's own. */
Status integration_check(Fit *fit);

#endif
