/* A sample of one trajectory's belief, and the outcomes of a plan that it predicts. */
#ifndef NK_LOOKAHEAD_PREDICTIVE_H
#define NK_LOOKAHEAD_PREDICTIVE_H

#include "kernel/design/belief.h"
#include "kernel/lookahead/plan.h"

/* Lane r x particles + j of the sample holds particle j with its hidden state number r. Outcome k
 * comes from lane k, unless the outcomes lie on a grid. */
typedef struct {
    const NkDesignLookaheadArgs *args;
    NkCriterion criterion;
    NkInnerUpdate update; /* of the sample, at the step that is being simulated */
    NkParticleSet drawn;  /* the sample before any plan has moved it */
    int particles;
    uint64_t seed; /* the same for every plan, so that all share their random numbers */

    int outcomes;
    bool on_grid;                /* each outcome is weighted by its predictive density */
    float *log_likelihood;       /* [outcomes][lanes] up to a constant, unless on a grid */
    float *row;                  /* [3][lanes] scratch */
    double *weight;              /* [outcomes] */
    double *ended_at;            /* [outcomes] the step at which DONE held, or 0 */
    double *noise, *drawn_value; /* [outcomes] */
    double *observation;         /* [observed fields][outcomes] the latest */
    double *mean, *sd;           /* [observed fields][lanes] of the normal fields */
    double *alive;               /* [lanes] 0 once DONE has held */
    double *feature;             /* [features][lanes] centred */
    double *covariance;          /* [2][features][features] now, and as expected; then [features] */
    double *population;          /* see search.h */
} NkPredictive;

NESTOR_INLINE double *nk_carve(double **next, size_t length) {
    *next += length;
    return *next - length;
}

NESTOR_INLINE void nk_lay_out_workspace(NkPredictive *predictive) {
    const NkDesignLookaheadArgs *args = predictive->args;
    NkDesignSizes size = {(size_t)args->scratch.particles,
                          (size_t)args->outcomes,
                          NK_OBSERVED_SIZE,
                          (size_t)args->features,
                          (size_t)args->population,
                          (size_t)args->lookahead.depth * NK_ACTION_SIZE};
    predictive->row =
        NK_ROW(args->log_likelihood, nk_team_index(), (size.outcomes + 3) * size.lanes);
    predictive->log_likelihood = predictive->row + 3 * size.lanes;
    double *next = NK_ROW(args->workspace, nk_team_index(), nk_design_workspace_length(size));
    predictive->mean = nk_carve(&next, size.observed * size.lanes);
    predictive->sd = nk_carve(&next, size.observed * size.lanes);
    predictive->alive = nk_carve(&next, size.lanes);
    predictive->feature = nk_carve(&next, size.features * size.lanes);
    predictive->weight = nk_carve(&next, size.outcomes);
    predictive->ended_at = nk_carve(&next, size.outcomes);
    predictive->noise = nk_carve(&next, size.outcomes);
    predictive->drawn_value = nk_carve(&next, size.outcomes);
    predictive->observation = nk_carve(&next, size.observed * size.outcomes);
    predictive->covariance = nk_carve(&next, size.features * (2 * size.features + 1));
    predictive->population = next;
}

NESTOR_INLINE int nk_sample_lanes(const NkPredictive *predictive) {
    return predictive->update.set.size & -NK_VECTOR;
}

/* Draws an equally weighted sample of `particles` from the belief. Neighbours in the belief are
 * often copies of one particle, so the lanes that give the outcomes are spread over all of it. */
NESTOR_NOINLINE void nk_draw_sample(NkPredictive *predictive, int particles, NestorStream *stream) {
    const NkDesignLookaheadArgs *args = predictive->args;
    NkParticleSet belief = nk_belief_of(&args->lookahead, predictive->update.row);
    int lanes = particles * args->sample_replicas;
    double *memory =
        NK_ROW(args->samples, 2 * nk_team_index(),
               nk_inner_set_length(NK_HIDDEN_SIZE, NK_UNKNOWNS, args->scratch.particles));
    NkParticleSet drawn = predictive->drawn = nk_inner_set(memory, 0, lanes);
    NkParticleSet moved = predictive->update.set = drawn;
    moved.state = predictive->update.set.state = nk_inner_set(memory, 1, lanes).state;
    predictive->particles = particles;
    predictive->seed = nestor_random_seed(stream);
    int *ancestor = predictive->update.scratch->ancestor;
    nk_systematic_resample(belief.weight, belief.size, nestor_random_uniform(stream), ancestor,
                           particles);
    int shift = (int)(nestor_random_uniform(stream) * particles);
    NK_SCALAR_LANES (lane, lanes) {
        int j = lane % particles;
        int spread = j % args->outcomes * (particles / args->outcomes) + j / args->outcomes;
        int source = ancestor[(spread + shift) % particles];
        int replica = lane / particles * (args->lookahead.replicas / args->sample_replicas);
        for (int i = 0; i < NK_HIDDEN_SIZE; i++)
            NK_CELL(moved.state, i, lanes, lane) = NK_CELL(drawn.state, i, lanes, lane) =
                NK_CELL(belief.state, replica * NK_HIDDEN_SIZE + i, belief.size, source);
        for (int i = 0; i < NK_UNKNOWNS; i++) {
            NK_CELL(drawn.value, i, lanes, lane) = NK_CELL(belief.value, i, belief.size, source);
            NK_CELL(drawn.unconstrained, i, lanes, lane) =
                NK_CELL(belief.unconstrained, i, belief.size, source);
        }
        drawn.weight[lane] = 1.0 / lanes;
    }
    nk_sync();
}

/* The random numbers of one outcome at the step that is being simulated. */
NESTOR_INLINE NestorStream nk_outcome_stream(const NkPredictive *predictive, int outcome) {
    return nk_splitmix_stream(nk_splitmix_at(predictive->seed, predictive->update.last), outcome);
}

/* Simulates the step's observation from a lane. With `follows`, a seen state starts from that
 * lane's own outcome at the step before. */
NESTOR_NOINLINE void nk_trace_outcome(const NkPredictive *predictive, int lane, bool follows,
                                      NestorStream stream, NkTrace *trace) {
    const NkInnerUpdate *update = &predictive->update;
    NkParameters parameters = nk_inner_parameters(&update->model->problem, update->set, lane);
    NkBlockInputs shared = nk_observation_inputs(update->model, update->row, update->last);
    NkBlockInputs inputs = nk_particle_inputs(&shared, update->set, lane);
    for (int i = 0; !NK_HAS_OBSERVE && follows && i < NK_STATE_SIZE; i++)
        inputs.state[i] = NK_CELL(predictive->observation, i, predictive->args->outcomes, lane) *
                          update->model->problem.carry_over[i];
    NkCall call = {nk_observation_block(1), update->last, &inputs, &parameters};
    nk_trace(&call, &stream, NULL, trace);
}

/* What kind of outcome a step has, as one particle finds it. */
typedef struct {
    int sampled, field; /* the number of sampled fields, and the last of them */
    bool normal;        /* all are normal or lognormal, perhaps censored, and independent */
    int values;         /* of the only field, if it has whole values and there are few; or 0 */
    double first_value;
    NkObservation example;                     /* an outcome */
    NkObservation is_sampled, base, low, high; /* the last three as nestor_locate gives them */
} NkOutcomeKind;

NESTOR_INLINE void nk_note_field(NkOutcomeKind *kind, int field, NestorDistribution distribution) {
    bool censored = nestor_has_limits(distribution) && distribution.family == NESTOR_CENSORED;
    NestorDistribution base = censored ? nestor_base(distribution) : distribution;
    kind->sampled++;
    kind->field = field;
    kind->normal &= nestor_is_normal(base);
    kind->is_sampled.field[field] = 1;
    kind->base.field[field] = base.family;
    kind->low.field[field] = censored ? distribution.low : 0;
    kind->high.field[field] = censored ? distribution.high : 0;
}

NESTOR_NOINLINE NkOutcomeKind nk_outcome_kind(const NkPredictive *predictive) {
    NkOutcomeKind kind = NK_ZEROED;
    kind.normal = !NK_HAS_DONE;
    NkTrace trace;
    nk_trace_outcome(predictive, 0, false, nk_outcome_stream(predictive, 0), &trace);
    for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
        kind.example.field[i] = trace.fields[i];
        if (trace.site[i].line)
            nk_note_field(&kind, i, trace.site[i].distribution);
    }
    if (kind.sampled > 1 && kind.normal) {
        NkTrace other;
        nk_trace_outcome(predictive, 0, false, nk_outcome_stream(predictive, 1), &other);
        for (int i = 0; i < NK_OBSERVED_SIZE; i++)
            kind.normal &=
                trace.site[i].line == other.site[i].line &&
                (!trace.site[i].line ||
                 nk_same_distribution(trace.site[i].distribution, other.site[i].distribution));
    }
    if (kind.sampled != 1 || NK_HAS_DONE || !NK_HAS_OBSERVE)
        return kind;
    NestorSupport support = nestor_traits(trace.site[kind.field].distribution).support;
    double values = support.high - support.low + 1;
    kind.values = support.discrete && values <= predictive->args->outcomes ? (int)values : 0;
    kind.first_value = support.low;
    return kind;
}

NESTOR_INLINE float *nk_outcome_row(const NkPredictive *predictive, int outcome) {
    return NK_ROW(predictive->log_likelihood, outcome, nk_sample_lanes(predictive));
}

#endif
