/* Looks for posterior mass that a sampler's draws have missed. No statistic of the draws can show
 * it, so modes are sought afresh, and the mass near each is measured by importance sampling.
 *
 * An SMC sampler loses a mode if any distribution on its way to the posterior gives that mode
 * little mass: if the first rows favour another, or if it is so narrow that it gains its mass only
 * as the exponent nears 1. A chain seldom leaves the mode in which it starts. */
#ifndef SMC_FIT_MISSED_MODES_H
#define SMC_FIT_MISSED_MODES_H

#include "smc/fit/evidence.h"

typedef struct {
    BridgeSample sample; /* without proposals */
    double ess;
    LogMean log_evidence; /* of the region that the draws cover */
    int state_particles;
} CheckedDraws;

/* `modes` may hold modes from an earlier run, which are tested too. If *missed is set, `modes` is
 * replaced by as many of the modes with mass as it can hold, those that were missed first. */
Status missed_modes_find(Inference *inference, CheckedDraws draws, StudentMixture modes,
                         bool *missed);

#endif
