/* The stages of a bootstrap filter over the hidden state and the unknowns together. It simulates
 * INITIAL and TRANSITION, and never needs their densities. */
#ifndef NK_DESIGN_BELIEF_H
#define NK_DESIGN_BELIEF_H

#include "kernel/particles/inner_blocks.h"
#include "kernel/particles/moves.h"

NESTOR_INLINE bool nk_ess_is_low(NkParticleSet set) {
    return nk_inner_ess(set) < 0.5 * set.size;
}

/* Resamples the set, and then jitters the unknowns if the update asks for that. */
NK_STAGE void nk_belief_resample(const NkInnerUpdate *original) {
    NkInnerUpdate copy = *original;
    NkInnerUpdate *update = &copy;
    NkParticleSet set = update->set;
    bool jitters = NK_UNKNOWNS > 0 && update->jitters;
    NkEllipsoid ellipsoid =
        jitters ? nk_inner_fit_ellipsoid(update, 1) : nk_ellipsoid(update->scratch, 0);
    nk_inner_resample(update, nestor_random_uniform(&update->stream));
    if (!jitters)
        return;
    nk_propose_jitter(update, ellipsoid);
    for (int i = 0; i < NK_UNKNOWNS; i++)
        nk_copy(NK_ROW(set.unconstrained, i, set.size),
                NK_ROW(update->scratch->proposed_unconstrained, i, set.size), set.size);
    nk_inner_constrain(update);
}

/* Advances the stream past the random numbers that resampling and jitter use, whether or not they
 * ran. Filters that share a stream then stay synchronised. */
NESTOR_INLINE void nk_skip_resampling_draws(NkInnerUpdate *update) {
    update->stream.counter.w0 += (uint32_t)(NK_UNKNOWNS * update->set.size) + 1;
}

/* Propagates the hidden states to the update's last step. With `strict`, a state that is not finite
 * is a fault, and the result is false. Otherwise that particle keeps its old state, and is marked
 * in scratch->new_weight for nk_rule_out_undefined. */
NK_STAGE bool nk_belief_predict(NkInnerUpdate *update, bool strict) {
    const NkModelArgs *model = update->model;
    NkParticleSet set = update->set;
    int step = update->last;
    for (int i = 0; i < NK_HIDDEN_SIZE; i++)
        if (step == 0 || model->problem.carry_over[i] == 0)
            nk_fill(NK_ROW(set.state, i, set.size), 0, set.size);
    NkBlock block = step == 0 ? NK_INITIAL : NK_TRANSITION;
    NkBlockPass pass = {block, step, false, 0,
                        nk_block_inputs(model, update->row, step, block, NULL)};
    NkParameters known = nk_known_parameters(&model->problem);
    NkOperands operands = nk_inner_operands(update, &known);
    NkSubsteps substeps = nk_start_substeps(model, update->row, step, pass.inputs.time);
    /* One Philox block seeds all sub-steps, since it can cost as much as a small set's move. */
    pass.seed = NK_HIDDEN_SIZE > 0 ? nestor_random_seed(&update->stream) : 0;
    uint64_t seeds = ~pass.seed;
    double *failure = update->scratch->new_weight;
    nk_fill(failure, 0, strict ? 0 : set.size & -NK_VECTOR);
    for (; NK_HIDDEN_SIZE > 0 && nk_next_substep(&model->problem, &substeps, &pass.inputs);
         pass.seed = nestor_splitmix(&seeds)) {
        NkMoveOutcome outcome = nk_move_inner(update, &known, &pass);
        if (outcome.try_failed)
            nk_redo_nan_lanes(operands, &pass, NULL);
        if (!strict && !outcome.all_zero) {
            NK_LANES (lane, set.size & -NK_VECTOR) {
                failure[lane] += operands.log_increment[lane];
            }
        }
        if (strict && !outcome.all_zero &&
            nk_weighted_mean(operands.log_increment, set.weight, set.size) != 0) {
            nk_sync();
            if (!nk_is_leader())
                return false;
            int lane = 0;
            while (operands.log_increment[lane] == 0)
                lane++;
            nk_diagnose_move(operands, &pass, lane, model->fault);
            return false;
        }
    }
    return true;
}

/* Gives zero likelihood to the particles whose log-likelihood is NaN or +inf, or whose state
 * nk_belief_predict has just failed to move. */
NESTOR_INLINE void nk_rule_out_undefined(const NkInnerUpdate *update) {
    double *log_increment = update->scratch->log_increment;
    const double *failure = update->scratch->new_weight;
    NK_LANES (lane, update->set.size & -NK_VECTOR) {
        double value = log_increment[lane] + failure[lane];
        log_increment[lane] = value < INFINITY ? value : -INFINITY;
    }
}

/* Reweights the set by scratch->log_increment. If the largest increment is not finite, the set is
 * unchanged and the result is all NaN. */
NK_STAGE NkReweighting nk_belief_reweight(const NkInnerUpdate *update) {
    const NkScratch *scratch = update->scratch;
    NkReweighting reweighting = {NAN, NAN, NAN, NAN};
    double max = nk_max_log_likelihood(update->set, scratch->log_increment);
    if (!nestor_finite(max))
        return reweighting;
    reweighting =
        nk_multiply_weights(update->set, scratch->log_increment, max, 1, scratch->new_weight);
    nk_inner_store_weights(update->set, scratch->new_weight, reweighting);
    return reweighting;
}

#endif
