/* The stages that all kinds of inner filter share. See NkInnerFilterArgs. */
#ifndef NK_DESIGN_INNER_FILTER_H
#define NK_DESIGN_INNER_FILTER_H

#include "kernel/design/features.h"
#include "kernel/design/replay.h"
#include "kernel/design/rewards.h"

NESTOR_INLINE NkInnerUpdate nk_inner_update(const NkInnerFilterArgs *args, const NkScratch *scratch,
                                            int row) {
    int step = args->model.step;
    NkInnerUpdate update = {
        &args->model,
        scratch,
        nk_replicated_set(args->sets, row, args->particles, nk_replicas(scratch)),
        row,
        step,
        step,
        args->moves,
        args->jitters,
        args->known_targets ? NK_ROW(args->known_targets, row, NK_PARAMS_SIZE) : NULL,
        nk_trajectory_stream(&args->model, NK_FOR_MOVES, step, row),
        0,
        nk_team_replay_state(args->replay_state, scratch),
        false,
        0};
    return update;
}

/* Draws the set from the prior. If the filter knows the targets, the first particle's values become
 * the trajectory's true ones. */
NESTOR_INLINE void nk_inner_filter_start(const NkInnerFilterArgs *args,
                                         const NkInnerUpdate *update) {
    NkParticleSet set = update->set;

    NestorStream stream = nk_trajectory_stream(&args->model, NK_FOR_PRIOR, 0, update->row);
    nk_inner_from_prior(update, &stream);
    if (!args->known_targets)
        return;
    for (int i = 0; nk_is_leader() && i < NK_UNKNOWNS; i++)
        NK_CELL(args->known_targets, update->row, NK_PARAMS_SIZE, nk_unknown_index[i]) =
            *NK_ROW(set.value, i, set.size);
    nk_sync();
    nk_inner_condition_on_targets(update);
}

/* Whether the episode ended before this step. If so, the filter that draws the observations marks
 * this one as missing. */
NESTOR_INLINE bool nk_inner_filter_is_idle(const NkInnerFilterArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    bool ended = nk_has_ended(model, row);
    if (NK_HAS_DONE)
        nk_sync(); /* the leader may soon record an ending */
    if (ended && args->draws_observations)
        nk_fill(nk_observation(&model->paths, row, model->step), NAN, NK_OBSERVED_SIZE);
    return ended;
}

/* Whether this step has an observation. If not, the filter that draws the observations marks it as
 * missing. */
NESTOR_INLINE bool nk_inner_filter_has_observation(const NkInnerFilterArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    if (nk_is_observed(&model->problem, model->step))
        return true;
    if (args->draws_observations)
        nk_fill(nk_observation(&model->paths, row, 0), NAN, NK_OBSERVED_SIZE);
    return false;
}

/* Simulates the step's observation from particle `source`, by nk_simulate. Only one member calls
 * it. */
NESTOR_NOINLINE bool nk_simulate_observation_from(const NkInnerUpdate *update, int source,
                                                  NestorStream stream, bool needs_density,
                                                  NkFault *fault) {
    const NkModelArgs *model = update->model;
    NkParameters parameters = nk_inner_parameters(&model->problem, update->set, source);
    NkBlockInputs shared = nk_observation_inputs(model, update->row, model->step);
    NkBlockInputs inputs = nk_particle_inputs(&shared, update->set, source);
    NkCall call = {nk_observation_block(model->step), model->step, &inputs, &parameters};
    if (!nk_simulate(&call, &stream, needs_density,
                     nk_observation(&model->paths, update->row, model->step), fault))
        return false;
    nk_draw_ending(model, update->row, update->set.state + source, update->set.size, &parameters);
    return true;
}

/* If the filter draws the observations, simulates this step's from one lane. Returns false after a
 * fault. Syncs before and after. */
NESTOR_INLINE bool nk_observe_from_lane(const NkInnerFilterArgs *args, const NkInnerUpdate *update,
                                        int lane) {
    const NkModelArgs *model = &args->model;
    NestorStream stream = nk_trajectory_stream(model, NK_FOR_OBSERVATION, model->step, update->row);
    nk_sync();
    bool drawn = !args->draws_observations ||
                 nk_broadcast(nk_is_leader() && nk_simulate_observation_from(update, lane, stream,
                                                                             true, model->fault));
    nk_sync();
    return drawn;
}

/* The model's REWARD, averaged over the set. A reward that is not finite is a fault. */
NK_HOT double nk_mean_reward(const NkInnerUpdate *update) {
    const NkModelArgs *model = update->model;
    const NkParticleSet set = update->set;
    const NkParameters known = nk_known_parameters(&model->problem);
    NkBlockInputs shared = nk_reward_inputs(model, update->row, model->step);
    bool last = model->step == model->paths.horizon;
    double *reward = update->scratch->proposed_log_increment;
    NK_MODEL_LANES (lane, set.size & -NK_VECTOR) {
        NkParameters parameters = nk_with_unknowns(&known, set.value, set.size, lane);
        NkBlockInputs inputs = nk_particle_inputs(&shared, set, lane);
        double value = nk_call_reward(&inputs, &parameters, last);
        reward[lane] = set.weight[lane] > 0 ? value : 0;
    }
    double mean = nk_weighted_mean(reward, set.weight, set.size & -NK_VECTOR);
    if (nestor_finite(mean))
        return mean;
    nk_sync();
    int lane = 0;
    while (lane < set.size - 1 && nestor_finite(reward[lane]))
        lane++;
    NkParameters parameters = nk_with_unknowns(&known, set.value, set.size, lane);
    NkCall call = {NK_REWARD, model->step, &shared, &parameters};
    if (nk_is_leader())
        nk_raise(model->fault, NK_FAULT_NOT_FINITE, &call, NULL, -1);
    return 0;
}

/* Adds the step's reward, once the set has been conditioned on the observation. */
NESTOR_INLINE void nk_inner_filter_reward(const NkInnerFilterArgs *args,
                                          const NkInnerUpdate *update, double information,
                                          double realised) {
    bool rewarded = NK_HAS_REWARD && args->rewards.use_model_reward && args->model.step > 0;
    NkRewardTotals gain = {rewarded ? nk_mean_reward(update) : 0,
                           args->information_weight * information,
                           args->information_weight * realised};
    if (args->features > 0 && args->model.step > 0) {
        /* The earlier steps' gains add up to 1 less the variance that they left. */
        double left = nk_mean_variance(update, args->feature, args->features);
        gain.information = gain.realised =
            nk_is_leader() ? 1 - left - args->rewards.totals[update->row].information : 0;
    }
    if (nk_is_leader())
        nk_add_reward(&args->rewards, &args->model, update->row, gain);
}

/* An observation that is impossible under every particle is ignored, and its information (NaN)
 * counts as log(particles), the most that one reweighting can show. */
NESTOR_INLINE double nk_information_or_max(double realised, NkParticleSet set) {
    return realised == realised ? realised : log((double)set.size);
}

#endif
