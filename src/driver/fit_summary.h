/* The part of a fit's summary that every method has, for a PDE too. */
#ifndef DRIVER_FIT_SUMMARY_H
#define DRIVER_FIT_SUMMARY_H

#include "driver/summary.h"
#include "smc/infer/fit.h"

/* The table of parameters, the evidence or the maximum, and whether the fit has converged. */
void fit_report(Summary *summary, const Fit *fit);

#endif
