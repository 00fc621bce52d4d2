/* The part of a fit's summary that every method has, for a PDE too. */
#ifndef SESSION_FIT_SUMMARY_H
#define SESSION_FIT_SUMMARY_H

#include "session/summary.h"
#include "smc/fit/fit.h"

/* The table of parameters, the evidence or the maximum, and whether the fit has converged. */
void fit_report(Summary *summary, const Fit *fit);

#endif
