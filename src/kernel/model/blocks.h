/* Calls the user's blocks. They are defined later in the translation unit, so that the user's
 * macros cannot affect the kernels. The sizes come from the generated model_shape.h. */
#ifndef NK_MODEL_BLOCKS_H
#define NK_MODEL_BLOCKS_H

#include "kernel/model/model_args.h"
#include "model_shape.h"

#include <nestor/model.h>

#define NK_AT_MIN_ONE(size) ((size) > 0 ? (size) : 1)

/* Without an OBSERVE block, the state itself is observed and nothing is hidden. */
enum {
    NK_SEEN_SIZE = NK_HAS_OBSERVE ? NK_OBSERVATION_SIZE : NK_STATE_SIZE,
    NK_HIDDEN_SIZE = NK_HAS_OBSERVE ? NK_STATE_SIZE : 0,
    NK_MAX_FIELDS = NK_STATE_SIZE > NK_OBSERVATION_SIZE ? NK_STATE_SIZE : NK_OBSERVATION_SIZE
};

#if NK_HAS_INITIAL
NESTOR_INITIAL_SIGNATURE;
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

/* The index of each unknown among the parameters. */
static const int nk_unknown_place[NK_AT_MIN_ONE(NK_UNKNOWNS)] = {NK_UNKNOWN_PLACES};

typedef struct {
    double value[NK_AT_MIN_ONE(NK_PARAMS_SIZE)];
} NkParameters;

/* The arguments of a block, apart from the parameters. */
typedef struct {
    double state[NK_AT_MIN_ONE(NK_STATE_SIZE)];
    double action[NK_AT_MIN_ONE(NK_ACTION_SIZE)];
    double input[NK_AT_MIN_ONE(NK_INPUT_SIZE)];
    double time, dt;
    double tied;             /* 1 between observations at the same time: TRANSITION is skipped */
    const NkFieldRule *rule; /* [observed fields] when there are data */
} NkBlockInputs;

NESTOR_INLINE NkBlockInputs nk_empty_scene(void) {
    NkBlockInputs scene = {{0}, {0}, {0}, 0, 0, 0, NULL};
    return scene;
}

NESTOR_INLINE void nk_set_time(NkBlockInputs *scene, const NkCovariates *covariates, double time) {
    scene->time = time;
    if (NK_INPUT_SIZE > 0)
        nk_interpolate(covariates, time, scene->input, NK_INPUT_SIZE);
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
        parameters.value[nk_unknown_place[i]] = NK_ROW(values, i, stride)[lane];
    return parameters;
}

/* The stream for all of a trajectory's randomness except its actions. It applies common random
 * numbers and the keys of replayed trajectories. */
NESTOR_INLINE NestorStream nk_world_stream(const NkModelArgs *args, NkPurpose purpose, int step,
                                           int row) {
    NkBatch batch = args->batch;
    int owner = args->common_noise ? row - row % batch.island_size : row;
    if (args->cue) {
        NkRandomKey cue = NK_ROW(args->cue, step, batch.rows)[row];
        batch.round = cue.round;
        owner = cue.particle - batch.first;
    }
    return nk_stream(&batch, purpose, step | args->filter << 24, owner);
}

NESTOR_INLINE double nk_time(const NkModelArgs *args, int row, int step) {
    return args->problem.start +
           (NK_TIMED ? *nk_elapsed(&args->paths, row, step) : step * args->problem.interval);
}

/* The time since the previous step. */
NESTOR_INLINE double nk_interval(const NkModelArgs *args, int row, int step) {
    if (!NK_TIMED || step == 0)
        return args->problem.interval;
    return nk_action(&args->paths, row, step - 1)[args->paths.interval_action];
}

/* The number of calls of INITIAL or TRANSITION that lead to a step. */
NESTOR_INLINE int nk_substeps(const NkModelArgs *args, int row, int step) {
    if (step == 0)
        return 1;
    return NK_TIMED
               ? (int)nk_transitions_in(nk_interval(args, row, step), args->problem.longest_step)
               : args->problem.substeps;
}

/* An iterator over the calls of INITIAL or TRANSITION that lead to a step. The covariates' times
 * may cut the interval into pieces, and the transitions within a piece have equal length. */
typedef struct {
    double start, end; /* of the current piece */
    double last;
    int done, count; /* transitions in the piece */
} NkSubsteps;

NESTOR_INLINE NkSubsteps nk_start_substeps(const NkModelArgs *args, int row, int step,
                                           double start) {
    bool cut = NK_INPUT_SIZE > 0 && step > 0 && args->problem.cuts_steps;
    NkSubsteps substeps = {start, start, cut ? start + nk_interval(args, row, step) : start, 0,
                           cut ? 0 : nk_substeps(args, row, step)};
    return substeps;
}

/* Sets the time, the covariates and dt for the next call. Returns false after the last call. */
NESTOR_INLINE bool nk_next_substep(const NkProblem *problem, NkSubsteps *substeps,
                                   NkBlockInputs *scene) {
    if (NK_INPUT_SIZE > 0 && substeps->done == substeps->count && substeps->end < substeps->last) {
        substeps->start = substeps->end;
        substeps->end = nk_next_knot(&problem->covariates, substeps->start, substeps->last);
        substeps->done = 0;
        substeps->count =
            (int)nk_transitions_in(substeps->end - substeps->start, problem->longest_step);
        scene->dt = (substeps->end - substeps->start) / substeps->count;
    }
    if (substeps->done == substeps->count)
        return false;
    nk_set_time(scene, &problem->covariates, substeps->start + substeps->done++ * scene->dt);
    return true;
}

NESTOR_INLINE bool nk_is_observed(const NkProblem *problem, int step) {
    return step > 0 || !NK_HAS_OBSERVE || (NK_STATE_SIZE > 0 && problem->observe_start);
}

/* The inputs of `block` on the way to `step`. `state` is the state at the previous step, or NULL if
 * the caller will fill it in. */
NESTOR_INLINE NkBlockInputs nk_scene(const NkModelArgs *args, int row, int step, NkBlock block,
                                     const double *state) {
    NkBlockInputs scene = nk_empty_scene();
    nk_set_time(&scene, &args->problem.covariates,
                nk_time(args, row, block == NK_TRANSITION ? step - 1 : step));
    if (block == NK_TRANSITION)
        scene.dt = nk_interval(args, row, step) / nk_substeps(args, row, step);
    if (block == NK_INITIAL || (NK_HIDDEN_SIZE > 0 && step == 0))
        return scene;
    for (int i = 0; state && i < NK_STATE_SIZE; i++)
        scene.state[i] = state[i] * args->problem.kept[i];
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        scene.action[i] = nk_action(&args->paths, row, step - 1)[i];
    return scene;
}

/* The block that generates a step's observation. Without OBSERVE, that is the block that sets the
 * state. */
NESTOR_INLINE NkBlock nk_outcome_block(int step) {
    if (NK_HAS_OBSERVE)
        return NK_OBSERVE;
    return step == 0 ? NK_INITIAL : NK_TRANSITION;
}

NESTOR_INLINE NkBlockInputs nk_outcome_scene(const NkModelArgs *args, int row, int step) {
    const double *before = nk_seen(&args->paths, row, step > 0 ? step - 1 : 0);
    return nk_scene(args, row, step, nk_outcome_block(step), NK_HAS_OBSERVE ? NULL : before);
}

typedef struct {
    double field[NK_AT_MIN_ONE(NK_SEEN_SIZE)];
} NkOutcome;

/* One step's observation, with the inputs of the block that scores it. Callers keep it in a local
 * constant, so that the compiler hoists whatever does not depend on the unknowns. */
typedef struct {
    NkBlockInputs scene;
    NkOutcome seen;
} NkDatum;

NESTOR_INLINE NkDatum nk_datum(const NkModelArgs *args, int row, int step, NkBlock block,
                               const double *seen) {
    NkDatum datum;
    datum.scene = nk_scene(args, row, step, block,
                           nk_seen(&args->paths, row, block == NK_INITIAL ? 0 : step - 1));
    for (int i = 0; i < NK_SEEN_SIZE; i++)
        datum.seen.field[i] = seen[i];
    return datum;
}

#define NK_AS(word, values) ((const struct nestor_##word *)(values))

NESTOR_INLINE bool nk_meets_data(NkBlock block, const NestorContext *context) {
    return block == NK_OBSERVE && (context->mode == NESTOR_CONDITION ||
                                   context->mode == NESTOR_WEIGH || context->mode == NESTOR_LIST);
}

/* The value of a field when the block starts. The fields of OBSERVE may start as the data, so that
 * a `factor` can read them. */
NESTOR_INLINE double nk_opening_value(NkBlock block, const NestorContext *context,
                                      const NkBlockInputs *scene, int field) {
    if (block != NK_OBSERVE)
        return scene->state[field];
    double unset = nestor_from_bits(NK_UNSET_BITS);
    if (!nk_meets_data(block, context))
        return unset;
    double given = context->given[field];
    return scene->rule[field].starts_unset > 0 ? unset : given;
}

/* Called after OBSERVE. If the block neither sampled nor assigned a field that has a datum, adds
 * the rule's log probability and stores the datum in the field. */
NESTOR_INLINE void nk_charge_if_unsampled(NestorContext *context, NkFieldRule rule, int field) {
    if (context->report ? context->report->site[field].line != 0 : context->sampled[field] > 0)
        return;
    double given = context->given[field];
    double own = context->fields[field];
    double as_it_started = rule.starts_unset * (own != own ? 1.0 : 0.0) +
                           (1 - rule.starts_unset) * (own == given ? 1.0 : 0.0);
    double left = as_it_started * (given == given ? 1.0 : 0.0);
    uint64_t standing =
        (context->factors & rule.factors) | (context->nonzero_factors & rule.nonzero_factors);
    double charge = standing ? 0 : rule.if_unsampled;
    context->log_density += left > 0 ? charge : 0;
    context->fields[field] = left > 0 ? given : own;
    if (context->report && left > 0 && charge < 0)
        context->report->unsampled = field + 1;
}

#if NK_HAS_OBSERVE
NESTOR_INLINE void nk_call_observe(NestorContext *context, const NkBlockInputs *scene,
                                   const NkParameters *parameters) {
    const bool has_data = nk_meets_data(NK_OBSERVE, context);
    double sampled[NK_OBSERVATION_SIZE] = {0};
    context->sampled = has_data && !context->report ? sampled : NULL;
    nestor_observe(context, (struct nestor_OBSERVATION *)context->fields,
                   NK_AS(STATE, scene->state), NK_AS(ACTION, scene->action),
                   NK_AS(PARAMS, parameters->value), NK_AS(INPUT, scene->input), scene->time);
    if (has_data && NK_OBSERVATION_SIZE == 1)
        nk_charge_if_unsampled(context, scene->rule[0], 0);
#pragma GCC unroll 64
    for (int i = 0; i < (has_data && NK_OBSERVATION_SIZE > 1 ? NK_OBSERVATION_SIZE : 0); i++)
        nk_charge_if_unsampled(context, scene->rule[i], i);
    context->sampled = NULL;
}
#endif

/* Runs a block, which sets context->fields. */
NESTOR_INLINE void nk_call_block(NkBlock block, NestorContext *context, const NkBlockInputs *scene,
                                 const NkParameters *parameters) {
    double *fields = context->fields;
    (void)parameters;
    /* GCC fails to unroll some loops of one iteration. */
    const int turns = nk_field_count(block) == 1 ? 0 : nk_field_count(block);
    if (nk_field_count(block) == 1)
        fields[0] = nk_opening_value(block, context, scene, 0);
#pragma GCC unroll 64
    for (int i = 0; i < turns; i++)
        fields[i] = nk_opening_value(block, context, scene, i);
#if NK_HAS_INITIAL
    if (block == NK_INITIAL)
        nestor_initial(context, (struct nestor_STATE *)fields, NK_AS(PARAMS, parameters->value),
                       NK_AS(INPUT, scene->input), scene->time);
#endif
#if NK_HAS_TRANSITION
    if (block == NK_TRANSITION && !(NK_TIED_TIMES && scene->tied > 0))
        nestor_transition(context, (struct nestor_STATE *)fields, NK_AS(STATE, scene->state),
                          NK_AS(ACTION, scene->action), NK_AS(PARAMS, parameters->value),
                          NK_AS(INPUT, scene->input), scene->time, scene->dt);
#endif
#if NK_HAS_OBSERVE
    if (block == NK_OBSERVE)
        nk_call_observe(context, scene, parameters);
#endif
}

NESTOR_INLINE double nk_call_reward(const NkBlockInputs *scene, const NkParameters *parameters,
                                    bool last) {
#if NK_HAS_REWARD
    return nestor_reward(NK_AS(STATE, scene->state), NK_AS(ACTION, scene->action),
                         NK_AS(PARAMS, parameters->value), NK_AS(INPUT, scene->input), scene->time,
                         last);
#else
    (void)scene, (void)parameters, (void)last;
    return 0;
#endif
}

#endif
