/* The utility of a plan for a design: what its outcomes are expected to teach, plus any reward. */
#ifndef NK_LOOKAHEAD_UTILITY_H
#define NK_LOOKAHEAD_UTILITY_H

#include "kernel/lookahead/any_outcomes.h"
#include "kernel/lookahead/criteria.h"
#include "kernel/lookahead/normal_outcomes.h"

NESTOR_INLINE void nk_take_sample(NkPredictive *predictive, int particles, NestorStream *stream) {
    nk_draw_sample(predictive, particles, stream);
    if (predictive->criterion != NK_SEEK_INFORMATION)
        nk_find_features(predictive);
}

/* The mean REWARD at the step that is being simulated. A seen state exists only in the lanes that
 * have an outcome. */
NK_HOT double nk_expected_reward(const NkPredictive *predictive) {
    const NkInnerUpdate *update = &predictive->update;
    const NkParticleSet set = update->set;
    const int count = NK_HAS_OBSERVE ? set.size & -NK_VECTOR : predictive->args->outcomes;
    const double *state = NK_HAS_OBSERVE ? set.state : predictive->observation;
    const NkParameters known = nk_known_parameters(&update->model->problem);
    const NkBlockInputs shared =
        nk_block_inputs(update->model, update->row, update->last, NK_REWARD, NULL);
    const bool last = update->last == update->model->paths.horizon;
    double *reward = update->scratch->log_ratio;
    double *alive = predictive->alive;
    NK_MODEL_LANES (lane, count) {
        NkParameters parameters = nk_with_unknowns(&known, set.value, set.size, lane);
        NkBlockInputs inputs = nk_with_state(&shared, state, count, lane);
        double value = nk_call_reward(&inputs, &parameters, last);
        reward[lane] = alive[lane] > 0 ? value : 0;
        alive[lane] = nk_call_done(&inputs, &parameters, last) ? 0 : alive[lane];
    }
    double total = 0;
    NK_LANES_SUM (lane, count, total) {
        total += reward[lane];
    }
    return total / count;
}

/* `follows` if this is not the plan's first step. */
NESTOR_INLINE void nk_simulate_design_step(NkPredictive *predictive, int depth, bool follows,
                                           bool rewarded) {
    if (NK_HIDDEN_SIZE > 0) {
        predictive->update.stream = nk_outcome_stream(predictive, -1);
        nk_belief_predict(&predictive->update, false);
        nk_sync();
    }
    /* Only simulated outcomes give a seen state something to go on from. */
    NkOutcomeKind kind = NK_ZEROED;
    if (NK_HAS_OBSERVE || (depth == 1 && !rewarded))
        kind = nk_outcome_kind(predictive);
    if (kind.values > 0 && depth == 1 && nk_enumerate_outcomes(predictive, &kind))
        return;
    if (!(kind.normal && kind.sampled > 0 &&
          nk_add_normal_outcomes(predictive, &kind, depth, !follows)))
        nk_add_any_outcomes(predictive, depth, follows);
}

/* The utility of the next `depth` actions in the paths, or -inf if it is not finite. Without
 * `with_reward` it is the criterion alone. */
NESTOR_NOINLINE double nk_plan_utility(NkPredictive *predictive, int depth, bool with_reward) {
    const NkDesignLookaheadArgs *args = predictive->args;
    const NkLookahead *lookahead = &args->lookahead;
    const NkModelArgs *model = &lookahead->model;
    NkInnerUpdate *update = &predictive->update;
    bool rewarded = NK_HAS_REWARD && with_reward && args->use_model_reward;
    int lanes = nk_sample_lanes(predictive);
    nk_copy(update->set.state, predictive->drawn.state, NK_HIDDEN_SIZE * lanes);
    predictive->outcomes = args->outcomes;
    predictive->on_grid = false;
    nk_fill(predictive->weight, 1, args->outcomes);
    nk_fill(predictive->ended_at, 0, args->outcomes);
    nk_fill(predictive->alive, 1, rewarded ? lanes : 0);
    nk_sync();
    double reward = 0;
    for (int k = 0; k < depth; k++) {
        update->last = model->step + 1 + k;
        nk_simulate_design_step(predictive, depth, k > 0, rewarded);
        double gain = rewarded ? nk_expected_reward(predictive) : 0;
        if (with_reward && lookahead->slew_penalty > 0)
            gain -= lookahead->slew_penalty *
                    nk_slew(&model->paths, lookahead->space.range, update->row, update->last);
        reward += gain != 0 ? gain * pow(model->problem.discount, update->last - 1.0) : 0;
    }
    double utility = nk_expected_gain(predictive) + reward;
    return nestor_finite(utility) ? utility : -INFINITY;
}

#endif
