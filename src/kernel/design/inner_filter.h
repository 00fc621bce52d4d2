/* The stages that all kinds of inner filter share. See NkInnerFilterArgs. */
#ifndef NK_DESIGN_INNER_FILTER_H
#define NK_DESIGN_INNER_FILTER_H

#include "kernel/design/replay.h"
#include "kernel/design/rewards.h"

NESTOR_INLINE NkUpdate nk_filter_update(const NkInnerFilterArgs *args, const NkScratch *scratch,
                                        int row) {
    int step = args->model.step;
    NkUpdate update = {&args->model,
                       scratch,
                       nk_inner_set(args->clouds, row, args->particles),
                       row,
                       step,
                       step,
                       args->moves,
                       args->jitters,
                       args->pinned ? NK_ROW(args->pinned, row, NK_PARAMS_SIZE) : NULL,
                       nk_world_stream(&args->model, NK_FOR_MOVES, step, row),
                       0,
                       nk_own_replayed(args->replayed, scratch)};
    return update;
}

/* Draws the set from the prior. If the filter knows the targets, the first particle's values become
 * the trajectory's true ones. */
NESTOR_INLINE void nk_filter_from_prior(const NkInnerFilterArgs *args, const NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    NkUpdate unpinned = *update;
    unpinned.pinned = NULL;
    NestorStream stream = nk_world_stream(&args->model, NK_FOR_PRIOR, 0, update->row);
    nk_cloud_from_prior(&unpinned, &stream);
    if (!args->pinned)
        return;
    for (int i = 0; nk_leads() && i < NK_UNKNOWNS; i++)
        NK_CELL(args->pinned, update->row, NK_PARAMS_SIZE, nk_unknown_place[i]) =
            *NK_ROW(cloud.value, i, cloud.size);
    nk_sync();
    nk_pin(update, cloud.value, cloud.size);
}

/* Whether this step has an observation. If not, the filter that draws the observations marks it as
 * missing. */
NESTOR_INLINE bool nk_filter_has_outcome(const NkInnerFilterArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    if (nk_is_observed(&model->problem, model->step))
        return true;
    if (args->leads)
        nk_fill(nk_seen(&model->paths, row, 0), NAN, NK_SEEN_SIZE);
    return false;
}

/* Simulates the step's observation from particle `source`, by nk_simulate. Only one member calls
 * it. */
NESTOR_OUTLINE bool nk_outcome_from(const NkUpdate *update, int source, NestorStream stream,
                                    bool scored, NkFault *fault) {
    const NkModelArgs *model = update->model;
    NkParameters parameters = nk_cloud_parameters(&model->problem, update->cloud, source);
    NkBlockInputs shared = nk_outcome_scene(model, update->row, model->step);
    NkBlockInputs scene = nk_member_scene(&shared, update->cloud, source);
    NkCall call = {nk_outcome_block(model->step), model->step, &scene, &parameters};
    return nk_simulate(&call, &stream, scored, nk_seen(&model->paths, update->row, model->step),
                       fault);
}

/* The model's REWARD, averaged over the set. A reward that is not finite is a fault. */
NK_HOT double nk_mean_reward(const NkUpdate *update) {
    const NkModelArgs *model = update->model;
    const NkInnerSet cloud = update->cloud;
    const NkParameters known = nk_known_parameters(&model->problem);
    NkBlockInputs shared = nk_scene(model, update->row, model->step, NK_REWARD, NULL);
    for (int i = 0; !NK_HAS_OBSERVE && i < NK_STATE_SIZE; i++)
        shared.state[i] = nk_seen(&model->paths, update->row, model->step)[i];
    bool last = model->step == model->paths.horizon;
    double *reward = update->scratch->trial_fresh;
    NK_MODEL_LANES (lane, cloud.size & -NK_VECTOR) {
        NkParameters parameters = nk_with_unknowns(&known, cloud.value, cloud.size, lane);
        NkBlockInputs scene = nk_member_scene(&shared, cloud, lane);
        double own = nk_call_reward(&scene, &parameters, last);
        reward[lane] = cloud.weight[lane] > 0 ? own : 0;
    }
    double mean = nk_weighted_mean(reward, cloud.weight, cloud.size & -NK_VECTOR);
    if (nestor_finite(mean))
        return mean;
    nk_sync();
    int lane = 0;
    while (lane < cloud.size - 1 && nestor_finite(reward[lane]))
        lane++;
    NkParameters parameters = nk_with_unknowns(&known, cloud.value, cloud.size, lane);
    NkCall call = {NK_REWARD, model->step, &shared, &parameters};
    if (nk_leads())
        nk_raise(model->fault, NK_FAULT_NOT_FINITE, &call, NULL, -1);
    return 0;
}

/* Adds the step's reward, once the set has been conditioned on the observation. */
NESTOR_INLINE void nk_filter_earn(const NkInnerFilterArgs *args, const NkUpdate *update,
                                  double information, double realised) {
    bool rewarded = NK_HAS_REWARD && args->ledger.rewarded && args->model.step > 0;
    NkRewardTotals gain = {rewarded ? nk_mean_reward(update) : 0, args->worth * information,
                           args->worth * realised};
    if (nk_leads())
        nk_earn(&args->ledger, &args->model, update->row, gain);
}

/* An observation that is impossible under every particle is ignored, and its information (NaN)
 * counts as log(particles), the most that one reweighting can show. */
NESTOR_INLINE double nk_or_ceiling(double realised, NkInnerSet cloud) {
    return realised == realised ? realised : log((double)cloud.size);
}

#endif
