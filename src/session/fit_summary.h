/* The part of a fit's summary that is common to all methods, including those for PDEs. */
#ifndef SESSION_FIT_SUMMARY_H
#define SESSION_FIT_SUMMARY_H

#include "session/summary.h"
#include "smc/fit/fit.h"

/* Adds the parameters, the log evidence or maximum log likelihood, and the convergence status. */
void fit_report(Summary *summary, const Fit *fit);

/* Adds to the summary the --set options that pass a maximiser's estimates to another command. */
void fit_suggest_options(Summary *summary, const Fit *fit);

#endif
