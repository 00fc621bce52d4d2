/* Looks for posterior mass that a sampler's draws have missed. No statistic of the draws can show
 * it, so the search starts again from the prior, and takes a different route.
 *
 * An SMC sampler loses a mode if any distribution on its way to the posterior gives that mode
 * little mass: if the first rows favour another, or if it is so narrow that it gains its mass only
 * as the exponent nears 1. A chain seldom leaves the mode in which it starts. */
#ifndef SMC_FIT_MISSED_MODES_H
#define SMC_FIT_MISSED_MODES_H

#include "smc/fit/evidence.h"

enum { MAX_MODES = 8 };

typedef struct {
    BridgeSample sample; /* without proposals */
    double ess;
    LogMean log_evidence; /* of the region that the draws cover */
    int state_particles;
} CheckedDraws;

/* Sets *missed. If so, appends to `modes` up to MAX_MODES components, which cover what was missed
 * and, if there is room, the modes that the draws have. */
Status missed_modes_find(Inference *inference, CheckedDraws draws, StudentMixture modes,
                         bool *missed);

#endif
