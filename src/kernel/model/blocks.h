/* Calls the user's blocks. They are defined later in the translation unit, so that the user's
 * macros cannot affect the kernels. The sizes come from the generated model_shape.h. */
#ifndef NK_MODEL_BLOCKS_H
#define NK_MODEL_BLOCKS_H

#include "kernel/model/model_args.h"
#include "kernel/ode/integrator.h"
#include "model_shape.h"

#include <nestor/model.h>

/* Without an OBSERVE block, the state itself is observed and nothing is hidden. */
enum {
    NK_OBSERVED_SIZE = NK_HAS_OBSERVE ? NK_OBSERVATION_SIZE : NK_STATE_SIZE,
    NK_HIDDEN_SIZE = NK_HAS_OBSERVE ? NK_STATE_SIZE : 0,
    NK_MAX_FIELDS = NK_STATE_SIZE > NK_OBSERVATION_SIZE ? NK_STATE_SIZE : NK_OBSERVATION_SIZE
};

#if NK_HAS_INITIAL
NESTOR_INITIAL_SIGNATURE;
#endif
#if NK_HAS_IMPULSE
NESTOR_IMPULSE_SIGNATURE;
#endif
#if NK_HAS_TRANSITION
NESTOR_TRANSITION_SIGNATURE;
#endif
#if NK_HAS_OBSERVE
NESTOR_OBSERVE_SIGNATURE;
#endif
#if NK_HAS_REWARD
NESTOR_REWARD_SIGNATURE;
#endif
#if NK_HAS_DONE
NESTOR_DONE_SIGNATURE;
#endif
#if NK_DERIVED_TARGETS
DERIVE;
#endif

/* The index of each unknown among the parameters. */
static const int nk_unknown_index[NK_AT_LEAST_ONE(NK_UNKNOWNS)] = {NK_UNKNOWN_INDICES};

typedef struct {
    double value[NK_AT_LEAST_ONE(NK_PARAMS_SIZE)];
} NkParameters;

/* The arguments of a block, apart from the parameters. */
typedef struct {
    double state[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
    double action[NK_AT_LEAST_ONE(NK_ACTION_SIZE)];
    double input[NK_AT_LEAST_ONE(NK_INPUT_SIZE)];
    double time, dt;
    double tied;             /* 1 between observations at the same time: TRANSITION is skipped */
    double impulse;          /* 1 in the first transition after an action: IMPULSE runs before it */
    const NkFieldRule *rule; /* [observed fields] when there are data */
    NkCovariates covariates; /* for RATE, which follows them through the transition */
    NkIntegration integration;
    double flowed;  /* 1 if IMPULSE and RATE have already been applied to `state` */
    double failure; /* if so, NaN where RATE could not be integrated, and otherwise 0 */
} NkBlockInputs;

NESTOR_INLINE NkBlockInputs nk_empty_inputs(void) {
    NkBlockInputs inputs = {
        {0}, {0}, {0}, 0, 0, 0, 0, NULL, {0, false, NULL, NULL}, {0, 0, 0, NULL}, 0, 0};
    return inputs;
}

NESTOR_INLINE void nk_set_time(NkBlockInputs *inputs, const NkCovariates *covariates, double time) {
    inputs->time = time;
    if (NK_INPUT_SIZE > 0)
        nk_interpolate(covariates, time, inputs->input, NK_INPUT_SIZE);
    if (NK_INPUT_SIZE > 0 && NK_HAS_RATE)
        inputs->covariates = *covariates;
}

/* An observation that the block leaves unset is missing. It holds this signalling NaN, which any
 * arithmetic changes, so it can be told from a NaN that the model computed. */
#define NK_UNSET_BITS 0x7FF400000000A5E7U

NESTOR_INLINE int nk_field_count(NkBlock block) {
    return block == NK_OBSERVE ? NK_OBSERVATION_SIZE : NK_STATE_SIZE;
}

NESTOR_INLINE NkParameters nk_known_parameters(const NkProblem *problem) {
    NkParameters parameters = {{0}};
    for (int i = 0; i < NK_PARAMS_SIZE; i++)
        parameters.value[i] = problem->parameters[i];
    return parameters;
}

/* The known parameters, with the unknowns taken from particle `lane` of
 * values[unknowns][stride]. */
NESTOR_INLINE NkParameters nk_with_unknowns(const NkParameters *known, const double *values,
                                            int stride, int lane) {
    NkParameters parameters = *known;
#pragma GCC unroll 256
    for (int i = 0; i < NK_UNKNOWNS; i++)
        parameters.value[nk_unknown_index[i]] = NK_ROW(values, i, stride)[lane];
    return parameters;
}

/* The stream for all of a trajectory's randomness except its actions. It applies common random
 * numbers and the keys of replayed trajectories. */
NESTOR_INLINE NestorStream nk_trajectory_stream(const NkModelArgs *args, NkPurpose purpose,
                                                int step, int row) {
    NkBatch batch = args->batch;
    int owner = args->common_noise ? row - row % batch.island_size : row;
    if (args->key) {
        NkRandomKey key = NK_ROW(args->key, step, batch.rows)[row];
        batch.round = key.round;
        owner = key.particle - batch.first;
    }
    return nk_stream(&batch, purpose, step | args->filter << 24, owner);
}

NESTOR_INLINE double nk_time(const NkModelArgs *args, int row, int step) {
    return args->problem.start + (NK_VARIABLE_INTERVAL ? *nk_elapsed(&args->paths, row, step)
                                                       : step * args->problem.interval);
}

/* The time since the previous step. */
NESTOR_INLINE double nk_interval(const NkModelArgs *args, int row, int step) {
    if (!NK_VARIABLE_INTERVAL || step == 0)
        return args->problem.interval;
    return nk_action(&args->paths, row, step - 1)[args->paths.interval_action];
}

/* The number of calls of INITIAL or TRANSITION that lead to a step. */
NESTOR_INLINE int nk_substeps(const NkModelArgs *args, int row, int step) {
    if (step == 0)
        return 1;
    return NK_VARIABLE_INTERVAL
               ? (int)nk_transitions_in(nk_interval(args, row, step), args->problem.max_step)
               : args->problem.substeps;
}

/* An iterator over the calls of INITIAL or TRANSITION that lead to a step. The covariates' times
 * may cut the interval into pieces, and the transitions within a piece have equal length. */
typedef struct {
    double start, end; /* of the current piece */
    double interval_end;
    int done, count; /* transitions in the piece */
    bool started;
} NkSubsteps;

NESTOR_INLINE NkSubsteps nk_start_substeps(const NkModelArgs *args, int row, int step,
                                           double start) {
    bool cut = NK_INPUT_SIZE > 0 && step > 0 && args->problem.cuts_steps;
    NkSubsteps substeps = {start,
                           start,
                           cut ? start + nk_interval(args, row, step) : start,
                           0,
                           cut ? 0 : nk_substeps(args, row, step),
                           false};
    return substeps;
}

/* Sets the time, the covariates and dt for the next call. Returns false after the last call. */
NESTOR_INLINE bool nk_next_substep(const NkProblem *problem, NkSubsteps *substeps,
                                   NkBlockInputs *inputs) {
    if (NK_INPUT_SIZE > 0 && substeps->done == substeps->count &&
        substeps->end < substeps->interval_end) {
        substeps->start = substeps->end;
        substeps->end = nk_next_knot(&problem->covariates, substeps->start, substeps->interval_end);
        substeps->done = 0;
        substeps->count =
            (int)nk_transitions_in(substeps->end - substeps->start, problem->max_step);
        inputs->dt = (substeps->end - substeps->start) / substeps->count;
    }
    if (substeps->done == substeps->count)
        return false;
    inputs->impulse = substeps->started ? 0 : inputs->impulse;
    substeps->started = true;
    nk_set_time(inputs, &problem->covariates, substeps->start + substeps->done++ * inputs->dt);
    return true;
}

NESTOR_INLINE bool nk_is_observed(const NkProblem *problem, int step) {
    return step > 0 || !NK_HAS_OBSERVE || (NK_STATE_SIZE > 0 && problem->observe_start);
}

/* The inputs of `block` on the way to `step`. `state` is the state at the previous step, or NULL if
 * the caller will fill it in. */
NESTOR_INLINE NkBlockInputs nk_block_inputs(const NkModelArgs *args, int row, int step,
                                            NkBlock block, const double *state) {
    NkBlockInputs inputs = nk_empty_inputs();
    inputs.integration = args->problem.integration;
    nk_set_time(&inputs, &args->problem.covariates,
                nk_time(args, row, block == NK_TRANSITION ? step - 1 : step));
    if (block == NK_TRANSITION)
        inputs.dt = nk_interval(args, row, step) / nk_substeps(args, row, step);
    inputs.impulse = NK_HAS_IMPULSE && block == NK_TRANSITION;
    if (block == NK_INITIAL || (NK_HIDDEN_SIZE > 0 && step == 0))
        return inputs;
    for (int i = 0; state && i < NK_STATE_SIZE; i++)
        inputs.state[i] = state[i] * args->problem.carry_over[i];
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        inputs.action[i] = nk_action(&args->paths, row, step - 1)[i];
    return inputs;
}

/* The block that generates a step's observation. Without OBSERVE, that is the block that sets the
 * state. */
NESTOR_INLINE NkBlock nk_observation_block(int step) {
    if (NK_HAS_OBSERVE)
        return NK_OBSERVE;
    return step == 0 ? NK_INITIAL : NK_TRANSITION;
}

NESTOR_INLINE NkBlockInputs nk_observation_inputs(const NkModelArgs *args, int row, int step) {
    const double *previous = nk_observation(&args->paths, row, step > 0 ? step - 1 : 0);
    return nk_block_inputs(args, row, step, nk_observation_block(step),
                           NK_HAS_OBSERVE ? NULL : previous);
}

typedef struct {
    double field[NK_AT_LEAST_ONE(NK_OBSERVED_SIZE)];
} NkObservation;

/* One step's observation, with the inputs of the block that scores it. Callers keep it in a local
 * constant, so that the compiler hoists whatever does not depend on the unknowns. */
typedef struct {
    NkBlockInputs inputs;
    NkObservation observation;
} NkObservedStep;

NESTOR_INLINE NkObservedStep nk_observed_step(const NkModelArgs *args, int row, int step,
                                              NkBlock block, const double *observation) {
    NkObservedStep observed;
    observed.inputs =
        nk_block_inputs(args, row, step, block,
                        nk_observation(&args->paths, row, block == NK_INITIAL ? 0 : step - 1));
    for (int i = 0; i < NK_OBSERVED_SIZE; i++)
        observed.observation.field[i] = observation[i];
    return observed;
}

NESTOR_INLINE bool nk_has_data(NkBlock block, const NestorContext *context) {
    return block == NK_OBSERVE &&
           (context->mode == NESTOR_CONDITION || context->mode == NESTOR_FAST_CONDITION ||
            context->mode == NESTOR_LIST);
}

/* The value of a field when the block starts. The fields of OBSERVE may start as the data, so that
 * a `factor` can read them. */
NESTOR_INLINE double nk_initial_field(NkBlock block, const NestorContext *context,
                                      const NkBlockInputs *inputs, int field) {
    if (block != NK_OBSERVE)
        return inputs->state[field];
    double unset = nestor_from_bits(NK_UNSET_BITS);
    if (!nk_has_data(block, context))
        return unset;
    double given = context->given[field];
    return inputs->rule[field].starts_unset > 0 ? unset : given;
}

/* Called after OBSERVE. If the block neither sampled nor assigned a field that has a datum, adds
 * the rule's log probability and stores the datum in the field. */
NESTOR_INLINE void nk_score_if_unsampled(NestorContext *context, NkFieldRule rule, int field) {
    if (context->report ? context->report->site[field].line != 0 : context->sampled[field] > 0)
        return;
    double given = context->given[field];
    double value = context->fields[field];
    double unchanged = rule.starts_unset * (value != value ? 1.0 : 0.0) +
                       (1 - rule.starts_unset) * (value == given ? 1.0 : 0.0);
    double unsampled = unchanged * (given == given ? 1.0 : 0.0);
    uint64_t covering_factors = (context->called_factors & rule.factors) |
                                (context->nonzero_factors & rule.nonzero_factors);
    double log_probability = covering_factors ? 0 : rule.if_unsampled;
    context->log_density += unsampled > 0 ? log_probability : 0;
    context->fields[field] = unsampled > 0 ? given : value;
    if (context->report && unsampled > 0 && log_probability < 0)
        context->report->unsampled = field + 1;
}

#if NK_HAS_OBSERVE
NESTOR_INLINE void nk_call_observe(NestorContext *context, const NkBlockInputs *inputs,
                                   const NkParameters *parameters) {
    const bool has_data = nk_has_data(NK_OBSERVE, context);
    double sampled[NK_OBSERVATION_SIZE] = {0};
    context->sampled = has_data && !context->report ? sampled : NULL;
    nestor_observe(context, (struct nestor_OBSERVATION *)context->fields,
                   NK_AS(STATE, inputs->state), NK_AS(ACTION, inputs->action),
                   NK_AS(PARAMS, parameters->value), NK_AS(INPUT, inputs->input), inputs->time);
    if (has_data && NK_OBSERVATION_SIZE == 1)
        nk_score_if_unsampled(context, inputs->rule[0], 0);
#pragma GCC unroll 64
    for (int i = 0; i < (has_data && NK_OBSERVATION_SIZE > 1 ? NK_OBSERVATION_SIZE : 0); i++)
        nk_score_if_unsampled(context, inputs->rule[i], i);
    context->sampled = NULL;
}
#endif

/* Runs IMPULSE if it is due. `next` must start as a copy of the state. */
NESTOR_INLINE void nk_call_impulse(double *next, const NkBlockInputs *inputs,
                                   const NkParameters *parameters) {
#if NK_HAS_IMPULSE
    if (inputs->impulse > 0)
        nestor_impulse((struct nestor_STATE *)next, NK_AS(STATE, inputs->state),
                       NK_AS(ACTION, inputs->action), NK_AS(PARAMS, parameters->value),
                       NK_AS(INPUT, inputs->input), inputs->time);
#else
    (void)next, (void)inputs, (void)parameters;
#endif
}

/* A vector loop cannot hold the integrator's loop over steps. So a transition of NK_ODE_WIDTH
 * particles has three parts: nk_flow_put for each, which runs IMPULSE; nk_flow_run; and then, in
 * the vector loop, nk_flow_take before the call of the block. */
enum { NK_FLOWS_IN_LANES = NK_ODE_WIDTH > 1 };

NESTOR_INLINE void nk_flow_put(NkFlow *flow, int lane, const NkBlockInputs *inputs,
                               const NkParameters *parameters, double wanted) {
    double state[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
#pragma GCC unroll 64
    for (int i = 0; i < NK_STATE_SIZE; i++)
        state[i] = inputs->state[i];
    nk_call_impulse(state, inputs, parameters);
#pragma GCC unroll 64
    for (int i = 0; i < (NK_HAS_RATE ? NK_STATE_SIZE : 0); i++)
        NK_FIELD(flow->step.state, i)[lane] = state[i];
#pragma GCC unroll 256
    for (int i = 0; i < NK_PARAMS_SIZE; i++)
        flow->parameters[i][lane] = parameters->value[i];
    flow->wanted[lane] = wanted;
}

NESTOR_INLINE void nk_flow_run(NkFlow *flow, const NkBlockInputs *common) {
    NkFlowInterval interval = {
        common->integration, common->covariates, {0}, common->time, common->dt};
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        interval.action[i] = common->action[i];
    nk_integrate(flow, &interval);
}

/* Sets `state`, and returns NaN if the integration has failed, or else 0. */
NESTOR_INLINE double nk_flow_result(const NkFlow *flow, int lane, double *state) {
#pragma GCC unroll 64
    for (int i = 0; i < (NK_HAS_RATE ? NK_STATE_SIZE : 0); i++)
        state[i] = NK_FIELD(flow->step.state, i)[lane];
    return flow->status[lane] > 0 ? NAN : 0;
}

NESTOR_INLINE void nk_flow_take(const NkFlow *flow, int lane, NkBlockInputs *inputs) {
    inputs->failure = nk_flow_result(flow, lane, inputs->state);
    inputs->flowed = 1;
}

/* Integrates one particle, whose result is in lane 0. */
NESTOR_NOINLINE void nk_flow_alone(NkFlow *flow, const NkBlockInputs *inputs,
                                   const NkParameters *parameters) {
    NK_EACH (lane, NK_ODE_WIDTH) {
        nk_flow_put(flow, lane, inputs, parameters, lane == 0);
    }
#if NK_ODE_WIDTH > 1 && NK_INDEXES_RATE
    double rate[NK_STATE_SIZE] = {0};
    nestor_rate((struct nestor_STATE *)rate, NK_AS(STATE, inputs->state),
                NK_AS(ACTION, inputs->action), NK_AS(PARAMS, parameters->value),
                NK_AS(INPUT, inputs->input), inputs->time);
#endif
    nk_flow_run(flow, inputs);
}

/* IMPULSE and RATE draw nothing, so the methods can take them as the first parts of a transition. A
 * particle that RATE has failed gets NaN for its state and its log density. */
NESTOR_INLINE void nk_call_transition(NestorContext *context, const NkBlockInputs *inputs,
                                      const NkParameters *parameters) {
    double failure = inputs->failure;
    if (!NK_HAS_RATE) {
        nk_call_impulse(context->fields, inputs, parameters);
    } else if (inputs->flowed == 0) {
        NkFlow flow;
        nk_flow_alone(&flow, inputs, parameters);
        failure = nk_flow_result(&flow, 0, context->fields);
    }
#if NK_HAS_TRANSITION
    enum { HAS_FIRST_PARTS = NK_HAS_IMPULSE + NK_HAS_RATE > 0 };
    double moved[NK_STATE_SIZE];
#pragma GCC unroll 64
    for (int i = 0; i < (HAS_FIRST_PARTS ? NK_STATE_SIZE : 0); i++)
        moved[i] = context->fields[i];
    if (!(NK_TIED_TIMES && inputs->tied > 0))
        nestor_transition(context, (struct nestor_STATE *)context->fields,
                          NK_AS(STATE, HAS_FIRST_PARTS ? moved : inputs->state),
                          NK_AS(ACTION, inputs->action), NK_AS(PARAMS, parameters->value),
                          NK_AS(INPUT, inputs->input), inputs->time, inputs->dt);
#endif
    if (!NK_HAS_RATE)
        return;
    context->log_density += failure;
#pragma GCC unroll 64
    for (int i = 0; i < NK_STATE_SIZE; i++)
        context->fields[i] += failure;
}

/* Runs a block, which sets context->fields. */
NESTOR_INLINE void nk_call_block(NkBlock block, NestorContext *context, const NkBlockInputs *inputs,
                                 const NkParameters *parameters) {
    double *fields = context->fields;
    /* GCC fails to unroll some loops of one iteration. */
    const int loop_count = nk_field_count(block) == 1 ? 0 : nk_field_count(block);
    if (nk_field_count(block) == 1)
        fields[0] = nk_initial_field(block, context, inputs, 0);
#pragma GCC unroll 64
    for (int i = 0; i < loop_count; i++)
        fields[i] = nk_initial_field(block, context, inputs, i);
#if NK_HAS_INITIAL
    if (block == NK_INITIAL)
        nestor_initial(context, (struct nestor_STATE *)fields, NK_AS(PARAMS, parameters->value),
                       NK_AS(INPUT, inputs->input), inputs->time);
#endif
    if (block == NK_TRANSITION)
        nk_call_transition(context, inputs, parameters);
#if NK_HAS_OBSERVE
    if (block == NK_OBSERVE)
        nk_call_observe(context, inputs, parameters);
#endif
}

NESTOR_INLINE double nk_call_reward(const NkBlockInputs *inputs, const NkParameters *parameters,
                                    bool last) {
#if NK_HAS_REWARD
    return nestor_reward(NK_AS(STATE, inputs->state), NK_AS(ACTION, inputs->action),
                         NK_AS(PARAMS, parameters->value), NK_AS(INPUT, inputs->input),
                         inputs->time, last);
#else
    (void)inputs, (void)parameters, (void)last;
    return 0;
#endif
}

NESTOR_INLINE bool nk_call_done(const NkBlockInputs *inputs, const NkParameters *parameters,
                                bool last) {
#if NK_HAS_DONE
    return nestor_done(NK_AS(STATE, inputs->state), NK_AS(ACTION, inputs->action),
                       NK_AS(PARAMS, parameters->value), NK_AS(INPUT, inputs->input), inputs->time,
                       last);
#else
    (void)inputs, (void)parameters, (void)last;
    return false;
#endif
}

#endif
