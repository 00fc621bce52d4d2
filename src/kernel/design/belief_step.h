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
#define NK_DENSITY_PENALTY 1e5

enum { NK_NOT_DRAWN, NK_DRAWN_WITHOUT_DENSITY, NK_DRAWN };

NESTOR_INLINE int nk_draw_from_belief(const NkInnerFilterArgs *args, const NkInnerUpdate *update,
                                      int source, NestorStream stream) {
    NkFault *fault = args->model.fault;
    /* The lack of a density is a fault only if information is rewarded. */
    if (nk_simulate_observation_from(update, source, stream, true,
                                     args->information_weight != 0 ? fault : NULL))
        return NK_DRAWN;
    return nk_simulate_observation_from(update, source, stream, false, fault) &&
                   args->information_weight == 0
               ? NK_DRAWN_WITHOUT_DENSITY
               : NK_NOT_DRAWN;
}

/* Puts all weight on the particle that generated the observation, which is itself a draw from the
 * posterior. */
NESTOR_INLINE void nk_keep_only(NkParticleSet set, int source) {
    NK_LANES (lane, set.size) {
        set.weight[lane] = lane == source ? 1.0 : 0.0;
    }
}

/* Updates the set by scratch->log_increment, and returns the realised information or NaN. */
NESTOR_INLINE double nk_belief_update(NkInnerUpdate *update) {
    if (NK_HIDDEN_SIZE > 0 && update->replay_state)
        return nk_ibis_update(update);
    NkReweighting reweighting = nk_belief_reweight(update);
    return reweighting.mean_log_likelihood - reweighting.log_evidence;
}

NESTOR_INLINE void nk_belief_step(const NkInnerFilterArgs *args, int row) {
    if (nk_inner_filter_is_idle(args, row))
        return;
    const NkModelArgs *model = &args->model;
    NkScratch scratch = nk_team_scratch(&args->scratch);
    NkInnerUpdate update = nk_inner_update(args, &scratch, row);
    NkParticleSet set = update.set;
    bool replayed = update.replay_state != NULL;
    if (model->step == 0)
        nk_inner_filter_start(args, &update);
    else if (!replayed && nk_ess_is_low(set))
        nk_belief_resample(&update);
    nk_skip_resampling_draws(&update);
    if (!nk_belief_predict(&update, args->draws_observations) ||
        !nk_inner_filter_has_observation(args, row))
        return;

    int source = 0;
    int drawn = NK_DRAWN;
    if (args->draws_observations) {
        NestorStream stream = nk_trajectory_stream(model, NK_FOR_OBSERVATION, model->step, row);
        source = nk_draw_index(set.weight, set.size, nestor_random_uniform(&stream));
        drawn = (int)nk_broadcast(
            nk_is_leader() ? nk_draw_from_belief(args, &update, source, stream) : 0);
        nk_sync();
    }
    if (drawn == NK_NOT_DRAWN)
        return;
    double expected = NAN;
    double realised = NAN;
    if (drawn == NK_DRAWN) {
        nk_score_states(&update, replayed ? 0 : NK_DENSITY_PENALTY);
        if (args->information_weight != 0 && args->stage_reward == NK_REWARD_GAUSSIAN)
            expected = nk_gaussian_information(&update);
        if (!args->draws_observations)
            nk_rule_out_undefined(&update);
        realised = nk_belief_update(&update);
    }
    if (args->draws_observations && realised != realised)
        nk_keep_only(set, source);
    realised = nk_information_or_max(realised, set);
    nk_inner_filter_reward(args, &update, nestor_finite(expected) ? expected : realised, realised);
}

#endif
