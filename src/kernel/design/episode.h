/* One step of an episode whose true parameters are drawn once, at its start. For a team of one. */
#ifndef NK_DESIGN_EPISODE_H
#define NK_DESIGN_EPISODE_H

#include "kernel/design/ending.h"
#include "kernel/design/rewards.h"
#include "kernel/model/audit.h"
#include "kernel/model/prior.h"

/* The episode's two sets of parameters: the truth at index 0, and an alternative for audits at
 * 1. */
NESTOR_INLINE NkParameters *nk_episode_parameters(const NkEpisodeArgs *args, int row) {
    return NK_ROW((NkParameters *)args->parameters, row, 2);
}

NESTOR_INLINE void nk_draw_truth(const NkEpisodeArgs *args, int row) {
    const NkProblem *problem = &args->model.problem;
    NestorStream stream = nk_trajectory_stream(&args->model, NK_FOR_TRUTH, 0, row);
    NkParameters known = nk_known_parameters(problem);
    for (int which = 0; which < 2; which++) {
        double unconstrained[NK_AT_LEAST_ONE(NK_UNKNOWNS)] = {0};
        double value[NK_AT_LEAST_ONE(NK_UNKNOWNS)] = {0};
        double log_prior = 0;
        for (int i = 0; i < NK_UNKNOWNS; i++)
            unconstrained[i] = nk_draw_one_unknown(problem->prior[i], &stream);
        if (NK_JOINT)
            nk_joint_draw(&problem->joint, &stream, unconstrained, 1);
        nk_constrain_particles(problem, unconstrained, value, &log_prior, 1);
        for (int i = 0; which == 0 && i < NK_UNKNOWNS; i++)
            if (nestor_finite(known.value[nk_unknown_index[i]]))
                value[i] = known.value[nk_unknown_index[i]];
        nk_episode_parameters(args, row)[which] = nk_with_unknowns(&known, value, 1, 0);
        if (which == 0)
            nk_copy(NK_ROW(args->unconstrained, row, NK_UNKNOWNS), unconstrained, NK_UNKNOWNS);
    }
}

NESTOR_INLINE double *nk_episode_state(const NkEpisodeArgs *args, int row, int step) {
    const NkPaths *paths = &args->model.paths;
    if (!NK_HAS_OBSERVE)
        return nk_observation(paths, row, step);
    return NK_ROW(args->hidden, (size_t)row * (size_t)(paths->horizon + 1) + (size_t)step,
                  NK_STATE_SIZE);
}

/* Simulates a block whose result is observed, and audits it if asked. Returns false after a
 * fault. */
NESTOR_INLINE bool nk_episode_simulate_observed(const NkEpisodeArgs *args, const NkCall *call,
                                                const NkCall *alternative, NestorStream *stream,
                                                double *out) {
    NkFault *fault = args->model.fault;
    int traits = 0;
    bool valid = nk_simulate(call, stream, args->audit, out, fault) &&
                 (!args->audit || nk_audit_information(call, alternative, out, &traits, fault));
    nk_set_flags(args->traits, traits);
    return valid;
}

NESTOR_NOINLINE bool nk_is_random(const NkCall *call, NestorStream stream) {
    NkTrace trace;
    nk_trace(call, &stream, NULL, &trace);
    return nk_audit_noise(call, &trace, NULL);
}

/* Propagates the true state (`which` = 0) or the alternative's (1) to this step, and leaves the
 * block inputs for the step in `inputs`. */
NESTOR_INLINE bool nk_episode_transition(const NkEpisodeArgs *args, int row, int which,
                                         NestorStream *stream, NkBlockInputs *inputs) {
    const NkModelArgs *model = &args->model;
    int step = model->step;
    double *state = which ? NK_ROW(args->alternative_state, row, NK_HIDDEN_SIZE)
                          : nk_episode_state(args, row, step);
    NkBlock block = step == 0 ? NK_INITIAL : NK_TRANSITION;
    *inputs = nk_block_inputs(model, row, step, block,
                              which || step == 0 ? state : nk_episode_state(args, row, step - 1));
    NkCall call = {block, step, inputs, nk_episode_parameters(args, row) + which};
    NkCall alternative = {block, step, inputs, nk_episode_parameters(args, row) + 1};
    NkSubsteps substeps = nk_start_substeps(model, row, step, inputs->time);
    bool tests_randomness = NK_HIDDEN_SIZE > 0 && args->audit;
    while (NK_STATE_SIZE > 0 && nk_next_substep(&model->problem, &substeps, inputs)) {
        if (NK_INPUT_SIZE > 0 && args->probes_steps && step > 0 && substeps.done == 1)
            nk_set_flags(args->traits, nk_probe_step(&call, *stream));
        if (NK_HAS_RATE && args->probes_steps && step > 0)
            nk_set_flags(args->traits, nk_probe_rate(&call));
        if (tests_randomness && nk_is_random(&call, *stream)) {
            nk_set_flags(args->traits, NK_HAS_LATENT_NOISE);
            tests_randomness = false;
        }
        if (NK_HAS_OBSERVE
                ? !nk_simulate(&call, stream, false, state, model->fault)
                : !nk_episode_simulate_observed(args, &call, &alternative, stream, state))
            return false;
        nk_copy(inputs->state, state, NK_STATE_SIZE);
    }
    nk_set_time(inputs, &model->problem.covariates, nk_time(model, row, step));
    return true;
}

NESTOR_INLINE bool nk_episode_observe(const NkEpisodeArgs *args, int row, const NkCall *call,
                                      NestorStream *stream) {
    const NkModelArgs *model = &args->model;
    NkBlockInputs other_inputs = *call->inputs;
    NkCall alternative = {NK_OBSERVE, model->step, &other_inputs,
                          nk_episode_parameters(args, row) + 1};
    NestorStream other_stream = nk_stream(&model->batch, NK_FOR_CONTRASTS, model->step + 1, row);
    if (NK_HIDDEN_SIZE > 0 && args->audit &&
        !nk_episode_transition(args, row, 1, &other_stream, &other_inputs))
        return false;
    double *observation = nk_observation(&model->paths, row, model->step);
    if (nk_is_observed(&model->problem, model->step))
        return nk_episode_simulate_observed(args, call, &alternative, stream, observation);
    nk_fill(observation, NAN, NK_OBSERVED_SIZE);
    return true;
}

NESTOR_INLINE void nk_episode_reward(const NkEpisodeArgs *args, int row, NkCall call) {
    const NkModelArgs *model = &args->model;
    int horizon = model->paths.horizon;
    NkRewardTotals gain = {nk_call_reward(call.inputs, call.parameters, call.step == horizon), 0,
                           0};
    NK_ROW(args->reward, row, horizon + 1)[call.step] = gain.reward;
    call.block = NK_REWARD;
    if (!nestor_finite(gain.reward))
        nk_raise(model->fault, NK_FAULT_NOT_FINITE, &call, NULL, -1);
    nk_add_reward(&args->rewards, model, row, gain);
}

/* Notes whether the alternative's parameters and hidden state would have ended differently. */
NESTOR_INLINE void nk_audit_ending(const NkEpisodeArgs *args, int row, const double *state) {
    const NkModelArgs *model = &args->model;
    const NkParameters *parameters = nk_episode_parameters(args, row);
    bool last = model->step == model->paths.horizon;
    NkBlockInputs inputs = nk_reward_inputs(model, row, model->step);
    nk_copy(inputs.state, state, NK_HIDDEN_SIZE);
    bool done = nk_call_done(&inputs, parameters, last);
    nk_copy(inputs.state, NK_ROW(args->alternative_state, row, NK_HIDDEN_SIZE), NK_HIDDEN_SIZE);
    if (done != nk_call_done(&inputs, parameters + 1, last))
        nk_set_flags(args->traits, NK_INFORMATIVE_ENDING);
}

NESTOR_INLINE void nk_episode_advance(const NkEpisodeArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    int step = model->step;
    if (nk_has_ended(model, row)) {
        nk_fill(nk_observation(&model->paths, row, step), NAN, NK_OBSERVED_SIZE);
        return;
    }
    if (step == 0)
        nk_draw_truth(args, row);
    NestorStream stream = nk_trajectory_stream(model, NK_FOR_OBSERVATION, step, row);
    NkBlockInputs inputs;
    NkCall call = {NK_OBSERVE, step, &inputs, nk_episode_parameters(args, row)};
    if (!nk_episode_transition(args, row, 0, &stream, &inputs) ||
        (NK_HAS_OBSERVE && !nk_episode_observe(args, row, &call, &stream)))
        return;
    if (NK_HAS_REWARD && step > 0)
        nk_episode_reward(args, row, call);
    if (NK_HAS_DONE && args->audit && step > 0)
        nk_audit_ending(args, row, inputs.state);
    nk_draw_ending(model, row, inputs.state, 1, call.parameters);
}

#endif
