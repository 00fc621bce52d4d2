/* The kernels of Inside-Out SMC^2 (Iqbal, Corenflos, Sarkka and Abdulsamad, 2024) and, with jitter,
 * of the Inside-Out nested particle filter, for one trajectory. A trajectory has no true
 * parameters: each observation is drawn from the predictive distribution of its inner particle
 * set. */
#ifndef NK_DESIGN_DESIGN_H
#define NK_DESIGN_DESIGN_H

#include "kernel/design/ibis.h"
#include "kernel/design/inner_filter.h"
#include "kernel/design/stage_reward.h"

/* Draws the step's observation from the set's predictive distribution. Returns false after a
 * fault. */
NESTOR_INLINE bool nk_design_advance(const NkInnerFilterArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    NkInnerSet cloud = nk_inner_set(args->clouds, row, args->particles);
    NestorStream stream = nk_world_stream(model, NK_FOR_OUTCOME, model->step, row);
    stream.sequence = nestor_random_seed(&stream);
    stream.quick = true;
    int source = nk_pick(cloud.weight, cloud.size, nestor_random_unit(&stream));
    NkParameters parameters = nk_cloud_parameters(&model->problem, cloud, source);
    NkBlockInputs scene = nk_outcome_scene(model, row, model->step);
    NkCall call = {nk_outcome_block(model->step), model->step, &scene, &parameters};
    double *outcome = nk_seen(&model->paths, row, model->step);
    if (!nk_from_leader(nk_leads() && nk_simulate(&call, &stream, true, outcome, model->fault)))
        return false;
    if (row % model->batch.island_size != 0)
        return true;
    /* Audit each island's first trajectory, since a policy can reach branches that the initial
     * audit did not. */
    int other = nk_pick(cloud.weight, cloud.size, nk_from_leader(nestor_random_unit(&stream)));
    NkParameters rival_parameters = nk_cloud_parameters(&model->problem, cloud, other);
    NkCall rival = {call.block, call.step, &scene, &rival_parameters};
    int traits = 0;
    return nk_from_leader(nk_leads() && nk_audit(&call, &rival, outcome, &traits, model->fault));
}

/* Conditions the set on the scored observation, and returns the realised information. If the set
 * drew the observation itself and yet gives it zero likelihood, that is a fault in the model. */
NESTOR_INLINE double nk_learn_outcome(const NkInnerFilterArgs *args, NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    double realised = nk_assimilate(update);
    if (realised != realised && args->leads) {
        NkParameters parameters = nk_cloud_parameters(&update->model->problem, cloud,
                                                      nk_pick(cloud.weight, cloud.size, 0.5));
        if (nk_leads())
            nk_explain_score(update->model, update->row, update->first, update->last, &parameters,
                             true);
    }
    return nk_or_ceiling(realised, cloud);
}

/* Step 0: draws the set from the prior, and conditions it on the first observation if there is
 * one. */
NESTOR_INLINE void nk_design_start(const NkInnerFilterArgs *args, int row) {
    NkScratch scratch = nk_own_scratch(&args->scratch);
    NkUpdate update = nk_filter_update(args, &scratch, row);
    nk_filter_from_prior(args, &update);
    if (!nk_filter_has_outcome(args, row))
        return;
    bool drawn = !args->leads || nk_design_advance(args, row);
    nk_sync();
    if (drawn && nk_score_cloud(&update))
        nk_learn_outcome(args, &update);
}

/* Conditions the set on the step's observation, and adds the stage reward. */
NESTOR_INLINE void nk_design_learn(const NkInnerFilterArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    NkScratch scratch = nk_own_scratch(&args->scratch);
    NkUpdate update = nk_filter_update(args, &scratch, row);
    NkInnerSet cloud = update.cloud;
    double expected = NAN;
    if (args->stage_reward == NK_REWARD_GAUSSIAN) {
        nk_score_with_residuals(model, row, model->step, nk_particles(cloud.value, cloud.size),
                                scratch.fresh, scratch.residual);
        if (!nk_check_scores(&update))
            return;
        expected = nk_gaussian_information(&update);
    } else if (!nk_score_cloud(&update)) {
        return;
    } else if (args->stage_reward == NK_REWARD_AVERAGED) {
        expected = nk_imagined_information(&update);
    }
    double realised = nk_learn_outcome(args, &update);
    double information = nestor_finite(expected) ? expected : realised;
    if (args->stage_reward == NK_REWARD_AVERAGED)
        information = nk_averaged_information(expected, realised, cloud.size);
    nk_filter_earn(args, &update, information, realised);
}

#endif
