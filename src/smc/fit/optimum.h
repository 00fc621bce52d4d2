/* What the maximum likelihood methods share. After a method's own search, Newton's method on the
 * likelihood itself refines the best end point, checks that it is a maximum, and gives the standard
 * errors. */
#ifndef SMC_FIT_OPTIMUM_H
#define SMC_FIT_OPTIMUM_H

#include "numerics/newton.h"
#include "smc/fit/fit.h"

/* Newton's method on an exact likelihood stops at gains below this. */
#define OPTIMUM_TOLERANCE 1e-9

/* The mean of one start's iterates over the last `fraction` of the trace. */
void optimum_average_trace(const Fit *fit, int chain, double fraction, double *unconstrained);

/* Returns the end points of a finished search, as unconstrained[fit->chains][unknowns]. `self` is
 * that of the search's Resumable. It may also set the fit's draws and warning. */
typedef const double *(*SearchEndPoints)(void *self);

/* Wraps the fit's Resumable, which must be the search's, so that the refinement follows it.
 * fit_conclude then sets the estimate, sds, log likelihood, failed starts and warnings. */
void optimum_append_refinement(Memory *memory, Fit *fit, SearchEndPoints end_points);

#endif
