/* Iterated batch importance sampling (IBIS; Chopin, 2002), which conditions an inner particle set
 * on new observations. Observations that would more than halve the effective sample size are
 * tempered in, so that one step can carry far more than log(particles) nats. */
#ifndef NK_DESIGN_IBIS_H
#define NK_DESIGN_IBIS_H

#include "kernel/design/resample_move.h"

enum { NK_MAX_STAGES = 200 };

/* Finds a tempering exponent below `max` that leaves an ESS of about `target_ess`, by bisection on
 * its log. */
NESTOR_INLINE double nk_choose_power(const NkUpdate *update, double peak, double most,
                                     double wanted) {
    double low = most * 0x1p-64;
    double high = most;
    for (int i = 0; i < 9; i++) {
        double middle = sqrt(low * high);
        NkTilt tilt = nk_tilt(update->cloud, update->scratch->fresh, peak, middle,
                              update->scratch->trial_weight);
        if (tilt.ess < wanted)
            high = middle;
        else
            low = middle;
    }
    return low;
}

/* Updates the set by the log-likelihoods in scratch->log_increment. Returns the realised
 * information: the Kullback-Leibler divergence of the new posterior from the old. If every particle
 * has zero likelihood, returns NaN and leaves the set unchanged. */
NK_STAGE double nk_assimilate(NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    cloud.size &= -NK_VECTOR;
    double *fresh = update->scratch->fresh;
    double *tilted = update->scratch->trial_weight;
    double enough = 0.5 * cloud.size;
    double taken = 0;
    double log_evidence = 0;
    double information = 0;
    for (int stage = 1; taken < 1; stage++) {
        double peak = stage == 1 && NK_HIDDEN_SIZE == 0 ? update->peak : nk_peak(cloud, fresh);
        if (!nestor_finite(peak))
            return NAN;
        NkTilt tilt = nk_tilt(cloud, fresh, peak, 1 - taken, tilted);
        double wanted = tilt.ess < enough ? 0.5 * nk_effective_size(cloud) : 0;
        if (tilt.ess < wanted && stage < NK_MAX_STAGES) {
            double power = nk_choose_power(update, peak, 1 - taken, wanted);
            tilt = nk_tilt(cloud, fresh, peak, power, tilted);
            taken += power;
        } else {
            taken = 1;
        }
        nk_adopt_tilt(cloud, tilted, tilt);
        log_evidence += tilt.log_evidence;
        information = tilt.log_likelihood - log_evidence;
        if (taken < 1 || tilt.ess < enough)
            nk_rejuvenate(update, taken);
    }
    NK_LANES (lane, cloud.size) {
        cloud.settled[lane] += fresh[lane];
    }
    return information;
}

#endif
