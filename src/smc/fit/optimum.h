/* What the maximisers share. After a method's own search, its best end is refined by Newton's
 * method on the likelihood itself, which checks that it is a maximum, and gives its standard
 * errors. */
#ifndef SMC_FIT_OPTIMUM_H
#define SMC_FIT_OPTIMUM_H

#include "numerics/newton.h"
#include "smc/fit/fit.h"

/* Newton's method on an exact likelihood stops at gains below this. */
#define SUMMIT_NEGLIGIBLE_GAIN 1e-9

/* The mean of a chain's positions over the last `share` of the trace. */
void summit_average(const Fit *fit, int chain, double share, double *position);

/* Where a finished search has ended, as position[fit->chains][unknowns]. `self` is its course's. It
 * may also set the fit's draws, and a doubt of its own. */
typedef const double *(*SearchEnds)(void *self);

/* Appends the refinement to the fit's course, which must be that of the search. The conclusion sets
 * the fit's estimate, sds, log likelihood, failed starts and doubts. */
void summit_append(Memory *memory, Fit *fit, SearchEnds ends);

/* The inference's log likelihood, as the mean of some filters. */
typedef struct {
    Inference *inference;
    int particles, replicates;
} Landscape;

NewtonObjective summit_surface(Landscape *landscape);

#endif
