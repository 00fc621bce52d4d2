/* Iterated batch importance sampling (IBIS; Chopin, 2002), which conditions an inner particle set
 * on new observations. Observations that would more than halve the effective sample size are
 * tempered in, so that one step can carry far more than log(particles) nats. */
#ifndef NK_DESIGN_IBIS_H
#define NK_DESIGN_IBIS_H

#include "kernel/design/resample_move.h"

enum { NK_MAX_STAGES = 200 };

/* Finds a tempering exponent below `max` that leaves an ESS of about `target_ess`, by bisection on
 * its log. */
NESTOR_INLINE double nk_choose_exponent(const NkInnerUpdate *update, double max_increment,
                                        double max, double target_ess) {
    double low = max * 0x1p-64;
    double high = max;
    for (int i = 0; i < 9; i++) {
        double middle = sqrt(low * high);
        NkReweighting reweighting =
            nk_multiply_weights(update->set, update->scratch->log_increment, max_increment, middle,
                                update->scratch->new_weight);
        if (reweighting.ess < target_ess)
            high = middle;
        else
            low = middle;
    }
    return low;
}

/* Updates the set by the log-likelihoods in scratch->log_increment. Returns the realised
 * information: the Kullback-Leibler divergence of the new posterior from the old. If every particle
 * has zero likelihood, returns NaN and leaves the set unchanged. */
NK_STAGE double nk_ibis_update(NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    set.size &= -NK_VECTOR;
    double *log_increment = update->scratch->log_increment;
    double *new_weight = update->scratch->new_weight;
    double min_ess = 0.5 * set.size;
    double exponent = 0;
    double log_evidence = 0;
    double information = 0;
    for (int stage = 1; exponent < 1; stage++) {
        double max_increment = stage == 1 && NK_HIDDEN_SIZE == 0
                                   ? update->max_increment
                                   : nk_max_log_likelihood(set, log_increment);
        if (!nestor_finite(max_increment))
            return NAN;
        NkReweighting reweighting =
            nk_multiply_weights(set, log_increment, max_increment, 1 - exponent, new_weight);
        double target_ess = reweighting.ess < min_ess ? 0.5 * nk_inner_ess(set) : 0;
        if (reweighting.ess < target_ess && stage < NK_MAX_STAGES) {
            double increase = nk_choose_exponent(update, max_increment, 1 - exponent, target_ess);
            reweighting =
                nk_multiply_weights(set, log_increment, max_increment, increase, new_weight);
            exponent += increase;
        } else {
            exponent = 1;
        }
        nk_inner_store_weights(set, new_weight, reweighting);
        log_evidence += reweighting.log_evidence;
        information = reweighting.mean_log_likelihood - log_evidence;
        if (exponent < 1 || reweighting.ess < min_ess)
            nk_rejuvenate(update, exponent);
    }
    NK_LANES (lane, set.size) {
        set.log_posterior[lane] += log_increment[lane];
    }
    update->log_evidence += log_evidence;
    return information;
}

#endif
