/* One episode's terms of lower and upper bounds on the expected information gain,
 *   E[log p(y | truth) - log p(y)].
 * Each bound estimates p(y) by importance sampling: counting the truth among the samples gives a
 * lower bound, and leaving it out gives an upper one. With the prior as the proposal, these are
 * sPCE and sNMC (Foster et al., 2021). See docs/evaluation.md. */
#ifndef NK_DESIGN_BOUNDS_H
#define NK_DESIGN_BOUNDS_H

#include "kernel/design/ibis.h"
#include "kernel/design/likelihood.h"
#include "kernel/design/mixture.h"

/* Sums over importance samples, each weighted by exp(log weight - max_log_weight). */
typedef struct {
    double peak, total, log_likelihood, log_prior;
} NkSums;

NESTOR_INLINE NkSums nk_no_sums(void) {
    NkSums sums = {-DBL_MAX, 0, 0, 0};
    return sums;
}

/* Adds `count` samples to the sums. A log weight of NaN or +inf counts as zero weight. */
NESTOR_OUTLINE NkSums nk_add_samples(NkSums sums, const double *log_weight,
                                     const double *log_likelihood, const double *log_prior,
                                     int count) {
    double peak = sums.peak;
    NK_LANES_MAX (lane, count, peak) {
        double own = log_weight[lane] < INFINITY ? log_weight[lane] : -INFINITY;
        peak = own > peak ? own : peak;
    }
    double shrink = nestor_exp_weight(sums.peak - peak);
    double total = sums.total * shrink;
    double likelihoods = sums.log_likelihood * shrink;
    double priors = sums.log_prior * shrink;
    NK_LANES_SUM (lane, count, total, likelihoods, priors) {
        double own_likelihood = log_likelihood[lane];
        double own_prior = log_prior[lane];
        double weight = nestor_exp_weight(log_weight[lane] - peak);
        bool live = (weight > 0) & (log_weight[lane] < INFINITY);
        total += live ? weight : 0;
        likelihoods += live ? weight * own_likelihood : 0;
        priors += live ? weight * own_prior : 0;
    }
    NkSums result = {peak, total, likelihoods, priors};
    return result;
}

NESTOR_INLINE double nk_log_mean(NkSums sums, double count) {
    return sums.peak + log(sums.total / count);
}

/* Scores scratch->proposed_unconstrained[unknowns][size], and adds the first `used` to the sums. */
NESTOR_OUTLINE NkSums nk_add_proposed(const NkBoundsArgs *args, const NkUpdate *update, NkSums sums,
                                      int size, int used) {
    const NkScratch *scratch = update->scratch;
    double *log_weight = scratch->trial_weight;
    nk_place_trials(update, size);
    nk_episode_likelihoods(args, update, scratch->trial_value, size, used, scratch->trial_fresh);
    nk_mixture_density(scratch, scratch->trial_position, log_weight, size);
    NK_LANES (lane, size) {
        log_weight[lane] =
            scratch->trial_fresh[lane] + scratch->trial_settled[lane] - log_weight[lane];
    }
    return nk_add_samples(sums, log_weight, scratch->trial_fresh, scratch->trial_settled, used);
}

/* Conditions on the observations one step at a time. Tempering cannot soften a likelihood of zero,
 * so this is used for data that rule out most particles. If one step rules out all of them, the set
 * is left wider than the posterior. */
NESTOR_INLINE bool nk_assimilate_in_turn(NkUpdate *whole) {
    NkUpdate update = *whole;
    for (update.last = whole->first; update.last <= whole->last; update.last++) {
        update.first = update.last;
        if (!nk_score_cloud(&update))
            return false;
        if (!nestor_finite(nk_assimilate(&update)))
            break;
    }
    whole->stream = update.stream;
    return true;
}

/* Conditions on the observations one step at a time, for a deterministic hidden state. */
NESTOR_INLINE void nk_replay_in_turn(NkUpdate *whole) {
    NkUpdate update = *whole;
    for (update.last = 0; update.last <= whole->last; update.last++) {
        nk_predict_and_score(&update);
        if (!nestor_finite(nk_assimilate(&update)))
            break;
    }
    whole->stream = update.stream;
}

NESTOR_INLINE bool nk_learn_episode(NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    if (update->replayed) {
        nk_replay_in_turn(update);
        return true;
    }
    if (NK_HIDDEN_SIZE > 0) {
        nk_follow_episode(update, NULL);
        return true;
    }
    if (!nk_score_cloud(update))
        return false;
    double possible = 0;
    NK_LANES_SUM (lane, cloud.size, possible) {
        possible += update->scratch->fresh[lane] > -INFINITY ? 1.0 : 0.0;
    }
    if (possible < 0.5 * cloud.size)
        return nk_assimilate_in_turn(update);
    nk_assimilate(update);
    return true;
}

/* Fits the proposal to the episode's data alone. The bounds hold only if it never sees the
 * truth. */
NESTOR_INLINE bool nk_fit_proposal(NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    nk_cloud_from_prior(update, &update->stream);
    nk_fit_shape(nk_shape(update->scratch, NK_PRIOR_SHAPE), cloud.position, cloud.weight,
                 cloud.size, 1);
    if (!nk_learn_episode(update))
        return false;
    nk_fit_mixture(update);
    return true;
}

NESTOR_INLINE bool nk_sum_contrasts(const NkBoundsArgs *args, NkUpdate *update, NkSums *sums) {
    NkInnerSet cloud = update->cloud;
    double *log_likelihood = update->scratch->fresh;
    NestorStream stream = nk_world_stream(update->model, NK_FOR_CONTRASTS, 0, update->row);
    for (int left = args->contrasts; left > 0; left -= cloud.size) {
        int used = left < cloud.size ? left : cloud.size;
        nk_cloud_from_prior(update, &stream);
        nk_episode_likelihoods(args, update, cloud.value, cloud.size, used, log_likelihood);
        if (!nk_check_scores(update))
            return false;
        *sums = nk_add_samples(*sums, log_likelihood, log_likelihood, cloud.settled, used);
    }
    return true;
}

/* Adds the truth to the samples, and leaves it in lane 0 of the proposals. */
NESTOR_INLINE NkSums nk_add_truth(const NkBoundsArgs *args, NkUpdate *update, NkSums samples) {
    const NkProblem *problem = &update->model->problem;
    nk_sync(); /* the stride shrinks from here on, so the same memory passes to other members */
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        bool drawn = update->pinned && problem->is_target[i];
        double position = drawn ? nk_draw_one_position(problem->prior[i], &update->stream)
                                : NK_ROW(args->position, update->row, NK_UNKNOWNS)[i];
        /* With targets, a joint prior has only one member. */
        if (NK_JOINT && drawn && i == problem->joint.member[0])
            nk_joint_draw(&problem->joint, &update->stream, &position, 0);
        nk_fill(NK_ROW(update->scratch->trial_position, i, NK_VECTOR), position, NK_VECTOR);
    }
    samples = nk_add_proposed(args, update, samples, NK_VECTOR, 1);
    nk_sync();
    return samples;
}

/* I(targets; y) = I(all unknowns; y) - I(the others; y | targets). */
NESTOR_INLINE NkBounds nk_subtract_bounds(NkBounds all, NkBounds others) {
    NkBounds bounds = {all.lower - others.upper, all.upper - others.lower, all.spce - others.snmc,
                       all.snmc - others.spce, all.log_prior};
    return bounds;
}

NESTOR_INLINE void nk_episode_bounds(const NkBoundsArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    const NkScratch scratch = nk_own_scratch(&args->scratch);
    const NkParameters *truth = NK_ROW((const NkParameters *)args->parameters, row, 2);
    NkUpdate update = {model,
                       &scratch,
                       nk_inner_set(args->cloud, nk_team_index(), args->particles),
                       row,
                       NK_FIRST_SEEN,
                       model->paths.horizon,
                       args->moves,
                       NK_HIDDEN_SIZE > 0,
                       args->given_targets ? truth->value : NULL,
                       nk_world_stream(model, NK_FOR_PROPOSAL, 0, row),
                       0,
                       nk_own_replayed(args->replayed, &scratch)};
    int size = update.cloud.size;
    NkSums contrasts = nk_no_sums();
    if (!nk_sum_contrasts(args, &update, &contrasts) || !nk_fit_proposal(&update))
        return;
    NkSums samples = nk_no_sums();
    for (int left = args->samples; left > 0; left -= size) {
        nk_draw_mixture(&scratch, &update.stream, scratch.trial_position, size);
        samples = nk_add_proposed(args, &update, samples, size, left < size ? left : size);
    }
    NkSums with_truth = nk_add_truth(args, &update, samples);
    double own = scratch.trial_fresh[0];
    if (!nestor_finite(own)) {
        if (nk_leads())
            nk_explain_score(model, row, update.first, update.last, truth, true);
        return;
    }
    NkSums contrasts_with_truth = nk_add_samples(contrasts, &own, &own, scratch.trial_settled, 1);

    /* Given the samples and the truth as an unordered set, each is the truth with probability equal
     * to its normalised weight. So their weighted mean log-likelihood can replace the truth's, with
     * far less variance. That is not valid for estimated likelihoods, and the upper bounds then
     * need an estimate that is biased upwards. */
    bool exact = NK_HIDDEN_SIZE == 0 || args->replayed;
    double high = exact ? own : nk_filter_likelihood(args, row, truth, true);
    double pooled = with_truth.log_likelihood / with_truth.total;
    NkBounds bounds = {(exact ? pooled : own) - nk_log_mean(with_truth, args->samples + 1.0),
                       (exact ? pooled : high) - nk_log_mean(samples, args->samples),
                       own - nk_log_mean(contrasts_with_truth, args->contrasts + 1.0),
                       high - nk_log_mean(contrasts, args->contrasts),
                       exact ? with_truth.log_prior / with_truth.total : scratch.trial_settled[0]};
    if (nk_leads())
        args->bounds[row] =
            args->given_targets ? nk_subtract_bounds(args->bounds[row], bounds) : bounds;
}

#endif
