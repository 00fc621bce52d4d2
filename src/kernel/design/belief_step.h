/* One step of the belief inside a trajectory, as in particle POMDP policy optimisation (P3O;
 * Abdulsamad, Iqbal and Sarkka, 2025). A belief that draws the observations takes each from one of
 * its own particles. Without jitter, the observations then have the model's distribution at any
 * number of particles. */
#ifndef NK_DESIGN_BELIEF_STEP_H
#define NK_DESIGN_BELIEF_STEP_H

#include "kernel/design/ibis.h"
#include "kernel/design/inner_filter.h"
#include "kernel/design/stage_reward.h"

/* A particle that gives the observed value exactly, as with an sd of 0, is infinitely more likely
 * than one that only has a density there. Each log density is lowered by this much to reflect
 * that. */
#define NK_DENSITY_COST 1e5

enum { NK_NOT_DRAWN, NK_DRAWN_WITHOUT_DENSITY, NK_DRAWN };

NESTOR_INLINE int nk_draw_from_belief(const NkInnerFilterArgs *args, const NkUpdate *update,
                                      int source, NestorStream stream) {
    NkFault *fault = args->model.fault;
    /* The lack of a density is a fault only if information is rewarded. */
    if (nk_outcome_from(update, source, stream, true, args->worth != 0 ? fault : NULL))
        return NK_DRAWN;
    return nk_outcome_from(update, source, stream, false, fault) && args->worth == 0
               ? NK_DRAWN_WITHOUT_DENSITY
               : NK_NOT_DRAWN;
}

/* Puts all weight on the particle that generated the observation, which is itself a draw from the
 * posterior. */
NESTOR_INLINE void nk_keep_only(NkInnerSet cloud, int source) {
    NK_LANES (lane, cloud.size) {
        cloud.weight[lane] = lane == source ? 1.0 : 0.0;
    }
}

/* Updates the set by scratch->log_increment, and returns the realised information or NaN. */
NESTOR_INLINE double nk_learn_from_scores(NkUpdate *update) {
    if (NK_HIDDEN_SIZE > 0 && update->replayed)
        return nk_assimilate(update);
    NkTilt tilt = nk_weigh_belief(update);
    return tilt.log_likelihood - tilt.log_evidence;
}

NESTOR_INLINE void nk_belief_step(const NkInnerFilterArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    NkScratch scratch = nk_own_scratch(&args->scratch);
    NkUpdate update = nk_filter_update(args, &scratch, row);
    NkInnerSet cloud = update.cloud;
    bool replayed = update.replayed != NULL;
    if (model->step == 0)
        nk_filter_from_prior(args, &update);
    else if (!replayed && nk_is_depleted(cloud))
        nk_renew_belief(&update);
    nk_skip_renewal(&update);
    if (!nk_predict(&update, args->leads) || !nk_filter_has_outcome(args, row))
        return;

    int source = 0;
    int drawn = NK_DRAWN;
    if (args->leads) {
        NestorStream stream = nk_world_stream(model, NK_FOR_OUTCOME, model->step, row);
        source = nk_pick(cloud.weight, cloud.size, nestor_random_unit(&stream));
        drawn = (int)nk_from_leader(nk_leads() ? nk_draw_from_belief(args, &update, source, stream)
                                               : 0);
        nk_sync();
    }
    if (drawn == NK_NOT_DRAWN)
        return;
    double expected = NAN;
    double realised = NAN;
    if (drawn == NK_DRAWN) {
        nk_score_members(&update, replayed ? 0 : NK_DENSITY_COST);
        if (args->worth != 0 && args->stage_reward == NK_REWARD_GAUSSIAN)
            expected = nk_gaussian_information(&update);
        if (!args->leads)
            nk_rule_out_undefined(&update);
        realised = nk_learn_from_scores(&update);
    }
    if (args->leads && realised != realised)
        nk_keep_only(cloud, source);
    realised = nk_or_ceiling(realised, cloud);
    nk_filter_earn(args, &update, nestor_finite(expected) ? expected : realised, realised);
}

#endif
