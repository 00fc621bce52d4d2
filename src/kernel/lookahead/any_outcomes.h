/* Simulates outcomes of any distribution. The model runs for each pair of an outcome and a
 * particle. */
#ifndef NK_LOOKAHEAD_ANY_OUTCOMES_H
#define NK_LOOKAHEAD_ANY_OUTCOMES_H

#include "kernel/lookahead/predictive.h"

/* Adds the log-likelihoods of the observation that the leader has put in the paths. They are taken
 * relative to that of lane `reference`, unless it is negative, to fit in single precision. */
NESTOR_INLINE void nk_add_outcome(const NkPredictive *predictive, int outcome, int reference,
                                  bool is_first) {
    const NkInnerUpdate *update = &predictive->update;
    const int lanes = nk_sample_lanes(predictive);
    double *log_density = update->scratch->log_increment;
    nk_sync();
    if (NK_HIDDEN_SIZE > 0) {
        nk_score_states(update, 0);
    } else {
        nk_fill(log_density, 0, lanes);
        nk_score_steps(update->model, update->row, update->last, update->last,
                       nk_parameter_particles(update->set.value, lanes), log_density);
    }
    nk_sync();
    double offset = reference >= 0 ? log_density[reference] : 0;
    float *row = nk_outcome_row(predictive, outcome);
    NK_LANES (lane, lanes) {
        double relative = log_density[lane] - offset;
        row[lane] =
            (is_first ? 0 : row[lane]) + (relative < INFINITY ? (float)relative : -INFINITY);
    }
    nk_sync();
}

/* Takes each value of a field that has few. Returns false if they leave out some of the particles'
 * probability, as where the support depends on an unknown. */
NESTOR_NOINLINE bool nk_enumerate_outcomes(NkPredictive *predictive, const NkOutcomeKind *kind) {
    const NkInnerUpdate *update = &predictive->update;
    double *observation = nk_observation(&update->model->paths, update->row, update->last);
    const int lanes = nk_sample_lanes(predictive);
    double mass = 0;
    for (int k = 0; k < kind->values; k++) {
        for (int i = 0; nk_is_leader() && i < NK_OBSERVED_SIZE; i++)
            observation[i] = i == kind->field ? kind->first_value + k : kind->example.field[i];
        nk_add_outcome(predictive, k, -1, true);
        const float *row = nk_outcome_row(predictive, k);
        float sum = 0;
        NK_LANES_SUM (lane, lanes, sum) {
            sum += nestor_exp_weight_float(row[lane] < 0 ? row[lane] : 0);
        }
        mass += sum;
    }
    predictive->on_grid = mass > 0.999 * lanes;
    predictive->outcomes = predictive->on_grid ? kind->values : predictive->outcomes;
    return predictive->on_grid;
}

/* Simulates the outcome of lane k into out[observed fields][outcomes], with whether it ends the
 * episode. An outcome that is not finite loses its weight. */
NESTOR_INLINE void nk_simulate_outcome(const NkPredictive *predictive, int k, bool follows,
                                       double *out) {
    const NkInnerUpdate *update = &predictive->update;
    const NkModelArgs *model = update->model;
    NkTrace trace;
    nk_trace_outcome(predictive, k, follows, nk_outcome_stream(predictive, k), &trace);
    for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
        NK_CELL(out, i, predictive->args->outcomes, k) = trace.fields[i];
        if (!nestor_finite(trace.fields[i]) && nk_is_unset(trace.fields[i]) == 0)
            predictive->weight[k] = 0;
    }
    if (!NK_HAS_DONE || predictive->ended_at[k] > 0 || predictive->weight[k] == 0)
        return;
    NkParameters parameters = nk_inner_parameters(&model->problem, update->set, k);
    NkBlockInputs shared = nk_block_inputs(model, update->row, update->last, NK_REWARD, NULL);
    NkBlockInputs inputs = NK_HAS_OBSERVE ? nk_particle_inputs(&shared, update->set, k)
                                          : nk_with_state(&shared, trace.fields, 1, 0);
    if (nk_call_done(&inputs, &parameters, update->last == model->paths.horizon))
        predictive->ended_at[k] = update->last;
}

/* The first of the outcomes that equals outcome k. */
NESTOR_INLINE int nk_first_equal_outcome(const NkPredictive *predictive, const double *drawn,
                                         int k) {
    int outcomes = predictive->args->outcomes;
    for (int other = 0; other < k; other++) {
        bool same = predictive->ended_at[other] == predictive->ended_at[k];
        for (int i = 0; same && i < NK_OBSERVED_SIZE; i++)
            same = nk_same(NK_CELL(drawn, i, outcomes, other), NK_CELL(drawn, i, outcomes, k));
        if (same)
            return other;
    }
    return k;
}

/* Each of the first lanes simulates an outcome. `follows` if this is not the plan's first step. In
 * a plan of one step, equal outcomes become one. */
NESTOR_NOINLINE void nk_add_any_outcomes(NkPredictive *predictive, int depth, bool follows) {
    const NkInnerUpdate *update = &predictive->update;
    const NkPaths *paths = &update->model->paths;
    int outcomes = predictive->outcomes;
    double *drawn = predictive->mean;
    nk_sync();
    NK_SCALAR_LANES (k, outcomes) {
        nk_simulate_outcome(predictive, k, follows, drawn);
    }
    nk_sync();
    for (int k = 0; depth == 1 && nk_is_leader() && k < outcomes; k++) {
        int first = nk_first_equal_outcome(predictive, drawn, k);
        predictive->weight[first] += first < k ? predictive->weight[k] : 0;
        predictive->weight[k] = first < k ? 0 : predictive->weight[k];
    }
    nk_sync();
    for (int k = 0; k < outcomes; k++) {
        double ended_at = predictive->ended_at[k];
        if (predictive->weight[k] == 0 || (ended_at > 0 && ended_at < update->last))
            continue;
        for (int i = 0; nk_is_leader() && i < NK_OBSERVED_SIZE; i++) {
            nk_observation(paths, update->row, update->last)[i] = NK_CELL(drawn, i, outcomes, k);
            if (!NK_HAS_OBSERVE && follows)
                nk_observation(paths, update->row, update->last - 1)[i] =
                    NK_CELL(predictive->observation, i, outcomes, k);
        }
        if (NK_HAS_DONE && nk_is_leader())
            paths->ended_at[update->row] = (int)ended_at;
        nk_add_outcome(predictive, k, k, !follows);
    }
    if (NK_HAS_DONE && nk_is_leader())
        paths->ended_at[update->row] = 0;
    nk_copy(predictive->observation, drawn, NK_OBSERVED_SIZE * outcomes);
    nk_sync();
}

#endif
