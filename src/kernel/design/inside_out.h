/* The kernels of Inside-Out SMC^2 (Iqbal, Corenflos, Sarkka and Abdulsamad, 2024) and, with jitter,
 * of the Inside-Out nested particle filter, for one trajectory. A trajectory has no true
 * parameters: each observation is drawn from the predictive distribution of its inner particle
 * set. */
#ifndef NK_DESIGN_INSIDE_OUT_H
#define NK_DESIGN_INSIDE_OUT_H

#include "kernel/design/ibis.h"
#include "kernel/design/inner_filter.h"
#include "kernel/design/stage_reward.h"
#include "kernel/model/audit.h"

/* Draws the step's observation from the set's predictive distribution. Returns false after a
 * fault. */
NESTOR_INLINE bool nk_design_simulate(const NkInnerFilterArgs *args, int row) {
    if (nk_inner_filter_is_idle(args, row))
        return true;
    const NkModelArgs *model = &args->model;
    NkParticleSet set = nk_inner_set(args->sets, row, args->particles);
    NestorStream stream = nk_trajectory_stream(model, NK_FOR_OBSERVATION, model->step, row);
    stream.sequence = nestor_random_seed(&stream);
    stream.use_splitmix = true;
    int source = nk_draw_index(set.weight, set.size, nestor_random_uniform(&stream));
    NkParameters parameters = nk_inner_parameters(&model->problem, set, source);
    NkBlockInputs inputs = nk_observation_inputs(model, row, model->step);
    NkCall call = {nk_observation_block(model->step), model->step, &inputs, &parameters};
    double *observation = nk_observation(&model->paths, row, model->step);
    if (!nk_broadcast(nk_is_leader() &&
                      nk_simulate(&call, &stream, true, observation, model->fault)))
        return false;
    if (NK_HAS_DONE && nk_is_leader())
        nk_draw_ending(model, row, NULL, 0, &parameters);
    if (row % model->batch.island_size != 0)
        return true;
    /* Audit each island's first trajectory, since a policy can reach branches that the initial
     * audit did not. */
    int other = nk_draw_index(set.weight, set.size, nk_broadcast(nestor_random_uniform(&stream)));
    NkParameters other_parameters = nk_inner_parameters(&model->problem, set, other);
    NkCall alternative = {call.block, call.step, &inputs, &other_parameters};
    int traits = 0;
    return nk_broadcast(nk_is_leader() && nk_audit_information(&call, &alternative, observation,
                                                               &traits, model->fault));
}

/* Conditions the set on the scored observation, and returns the realised information. If the set
 * drew the observation itself and yet gives it zero likelihood, that is a fault in the model. */
NESTOR_INLINE double nk_design_condition(const NkInnerFilterArgs *args, NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    double realised = nk_ibis_update(update);
    if (realised != realised && args->draws_observations) {
        NkParameters parameters = nk_inner_parameters(&update->model->problem, set,
                                                      nk_draw_index(set.weight, set.size, 0.5));
        if (nk_is_leader())
            nk_diagnose_score(update->model, update->row, update->first, update->last, &parameters,
                              true);
    }
    return nk_information_or_max(realised, set);
}

/* Step 0: draws the set from the prior, and conditions it on the first observation if there is
 * one. */
NESTOR_INLINE void nk_design_start(const NkInnerFilterArgs *args, int row) {
    NkScratch scratch = nk_team_scratch(&args->scratch);
    NkInnerUpdate update = nk_inner_update(args, &scratch, row);
    nk_inner_filter_start(args, &update);
    if (!nk_inner_filter_has_observation(args, row))
        return;
    bool drawn = !args->draws_observations || nk_design_simulate(args, row);
    nk_sync();
    if (drawn && nk_inner_score(&update))
        nk_design_condition(args, &update);
}

/* Conditions the set on the step's observation, and adds the stage reward. */
NESTOR_INLINE void nk_design_learn(const NkInnerFilterArgs *args, int row) {
    if (nk_has_ended(&args->model, row))
        return;
    const NkModelArgs *model = &args->model;
    NkScratch scratch = nk_team_scratch(&args->scratch);
    NkInnerUpdate update = nk_inner_update(args, &scratch, row);
    NkParticleSet set = update.set;
    double expected = NAN;
    if (args->stage_reward == NK_REWARD_GAUSSIAN) {
        nk_score_with_residuals(model, row, model->step,
                                nk_parameter_particles(set.value, set.size), scratch.log_increment,
                                scratch.residual);
        if (!nk_check_increments(&update))
            return;
        expected = nk_gaussian_information(&update);
    } else if (!nk_inner_score(&update)) {
        return;
    } else if (args->stage_reward == NK_REWARD_AVERAGED) {
        expected = nk_predictive_information(&update);
    }
    double realised = nk_design_condition(args, &update);
    double information = nestor_finite(expected) ? expected : realised;
    if (args->stage_reward == NK_REWARD_AVERAGED)
        information = nk_averaged_information(expected, realised, set.size);
    nk_inner_filter_reward(args, &update, information, realised);
}

#endif
