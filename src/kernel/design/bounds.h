/* One episode's terms of lower and upper bounds on the expected information gain,
 *   E[log p(y | truth) - log p(y)].
 * Each bound estimates p(y) by importance sampling: counting the truth among the samples gives a
 * lower bound, and leaving it out gives an upper one. With the prior as the proposal, these are
 * sPCE and sNMC (Foster et al., 2021). See docs/evaluation.md. */
#ifndef NK_DESIGN_BOUNDS_H
#define NK_DESIGN_BOUNDS_H

#include "kernel/design/episode_likelihood.h"

#include "kernel/design/estimates.h"
#include "kernel/design/proposal.h"

/* Sums over importance samples, each weighted by exp(log weight - max_log_weight). */
typedef struct {
    double max_log_weight, total, log_likelihood, log_prior;
} NkImportanceSums;

NESTOR_INLINE NkImportanceSums nk_empty_sums(void) {
    NkImportanceSums sums = {-DBL_MAX, 0, 0, 0};
    return sums;
}

/* Adds `count` samples to the sums. A log weight of NaN or +inf counts as zero weight. */
NESTOR_NOINLINE NkImportanceSums nk_add_samples(NkImportanceSums sums, const double *log_weight,
                                                const double *log_likelihood,
                                                const double *log_prior, int count) {
    double max = sums.max_log_weight;
    NK_LANES_MAX (lane, count, max) {
        double value = log_weight[lane] < INFINITY ? log_weight[lane] : -INFINITY;
        max = value > max ? value : max;
    }
    double rescale = nestor_exp_weight(sums.max_log_weight - max);
    double total = sums.total * rescale;
    double likelihoods = sums.log_likelihood * rescale;
    double priors = sums.log_prior * rescale;
    NK_LANES_SUM (lane, count, total, likelihoods, priors) {
        double lane_likelihood = log_likelihood[lane];
        double lane_prior = log_prior[lane];
        double weight = nestor_exp_weight(log_weight[lane] - max);
        bool live = (weight > 0) & (log_weight[lane] < INFINITY);
        total += live ? weight : 0;
        likelihoods += live ? weight * lane_likelihood : 0;
        priors += live ? weight * lane_prior : 0;
    }
    NkImportanceSums result = {max, total, likelihoods, priors};
    return result;
}

NESTOR_INLINE double nk_log_mean_weight(NkImportanceSums sums, double count) {
    return sums.max_log_weight + log(sums.total / count);
}

/* Scores scratch->proposed_unconstrained[unknowns][size], and adds the first `used` to the sums. */
NESTOR_NOINLINE NkImportanceSums nk_add_proposed(const NkBoundsArgs *args, NkInnerUpdate *update,
                                                 NkImportanceSums sums, int size, int used) {
    const NkScratch *scratch = update->scratch;
    double *log_weight = scratch->new_weight;
    nk_constrain_proposals(update, size);
    nk_episode_likelihoods(args, update, scratch->proposed_value, size, used,
                           scratch->proposed_log_increment);
    nk_mixture_log_density(scratch, scratch->proposed_unconstrained, log_weight, size);
    NK_LANES (lane, size) {
        log_weight[lane] = scratch->proposed_log_increment[lane] +
                           scratch->proposed_log_posterior[lane] - log_weight[lane];
    }
    return nk_add_samples(sums, log_weight, scratch->proposed_log_increment,
                          scratch->proposed_log_posterior, used);
}

NESTOR_INLINE bool nk_sum_contrasts(const NkBoundsArgs *args, NkInnerUpdate *update,
                                    NkImportanceSums *sums) {
    NkParticleSet set = update->set;
    double *log_likelihood = update->scratch->log_increment;
    NestorStream stream = nk_trajectory_stream(update->model, NK_FOR_CONTRASTS, 0, update->row);
    for (int remaining = args->contrasts; remaining > 0; remaining -= set.size) {
        int used = remaining < set.size ? remaining : set.size;
        nk_inner_from_prior(update, &stream);
        double log_mean_weight = nk_inner_condition_on_targets(update);
        nk_episode_likelihoods(args, update, set.value, set.size, used, log_likelihood);
        if (!nk_check_increments(update))
            return false;
        if (NK_DERIVED_TARGETS && update->known_targets) {
            NK_LANES (lane, set.size) {
                log_likelihood[lane] += log(set.weight[lane] * set.size) + log_mean_weight;
            }
        }
        *sums = nk_add_samples(*sums, log_likelihood, log_likelihood, set.log_posterior, used);
    }
    return true;
}

/* Adds the truth to the samples, and leaves it in lane 0 of the proposals. */
NESTOR_INLINE NkImportanceSums nk_add_truth(const NkBoundsArgs *args, NkInnerUpdate *update,
                                            NkImportanceSums samples) {
    const NkProblem *problem = &update->model->problem;
    nk_sync(); /* the stride shrinks from here on, so the same memory passes to other members */
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        bool drawn = update->known_targets && problem->is_target[i];
        double unconstrained = drawn ? nk_draw_one_unknown(problem->prior[i], &update->stream)
                                     : NK_ROW(args->unconstrained, update->row, NK_UNKNOWNS)[i];
        /* With targets, a joint prior has only one member. */
        if (NK_JOINT && drawn && i == problem->joint.member[0])
            nk_joint_draw(&problem->joint, &update->stream, &unconstrained, 0);
        nk_fill(NK_ROW(update->scratch->proposed_unconstrained, i, NK_VECTOR), unconstrained,
                NK_VECTOR);
    }
    samples = nk_add_proposed(args, update, samples, NK_VECTOR, 1);
    nk_sync();
    return samples;
}

/* An episode whose bounds are this far apart has a proposal that missed the truth. */
#define NK_MISSED_TRUTH 10.0

/* Samples about the truth have scales from 1 down to the exponential of minus this. */
#define NK_LOG_SCALE_RANGE 30.0

/* Adds to `samples` a second unbiased estimate of p(y), from normal proposals about the truth, each
 * at a scale of its own. Only the upper bound may use a proposal that has seen the truth. */
NESTOR_NOINLINE NkImportanceSums nk_add_near_truth(const NkBoundsArgs *args, NkInnerUpdate *update,
                                                   NkImportanceSums samples) {
    const NkScratch *scratch = update->scratch;
    const double *truth = NK_ROW(args->unconstrained, update->row, NK_UNKNOWNS);
    const int size = update->set.size;
    double *log_weight = scratch->new_weight;
    for (int remaining = args->samples; remaining > 0; remaining -= size) {
        nk_sync();
        nk_fill_uniform(&update->stream, scratch->random, (NK_UNKNOWNS + 1) * size);
        nk_uniform_to_normal(scratch->random, NK_UNKNOWNS * size);
        NK_SCALAR_LANES (lane, size) {
            double log_scale =
                -NK_LOG_SCALE_RANGE * NK_CELL(scratch->random, NK_UNKNOWNS, size, lane);
            log_weight[lane] = 0;
            for (int i = 0; i < NK_UNKNOWNS; i++) {
                double z = NK_CELL(scratch->random, i, size, lane);
                NK_CELL(scratch->proposed_unconstrained, i, size, lane) =
                    truth[i] + exp(log_scale) * z;
                log_weight[lane] += log_scale + 0.5 * z * z + NESTOR_LOG_ROOT_TWO_PI;
            }
        }
        int used = remaining < size ? remaining : size;
        nk_constrain_proposals(update, size);
        nk_episode_likelihoods(args, update, scratch->proposed_value, size, used,
                               scratch->proposed_log_increment);
        NK_LANES (lane, size) {
            log_weight[lane] +=
                scratch->proposed_log_increment[lane] + scratch->proposed_log_posterior[lane];
        }
        samples = nk_add_samples(samples, log_weight, scratch->proposed_log_increment,
                                 scratch->proposed_log_posterior, used);
    }
    return samples;
}

/* The normaliser of the prior given derived targets, estimated without the truth and with it. In
 * expectation these lie on either side of its logarithm. */
typedef struct {
    double log_low, log_high;
    double log_true_weight;
} NkTargetDensity;

NESTOR_INLINE NkTargetDensity nk_target_density(const NkBoundsArgs *args, NkInnerUpdate *update) {
    NkTargetDensity density = {0, 0, 0};
    if (!NK_DERIVED_TARGETS || !update->known_targets)
        return density;
    const NkScratch *scratch = update->scratch;
    nk_sync();
    for (int i = 0; i < NK_UNKNOWNS; i++)
        nk_fill(NK_ROW(scratch->proposed_value, i, NK_VECTOR),
                update->known_targets[nk_unknown_index[i]], NK_VECTOR);
    nk_fill(scratch->log_ratio, 0, NK_VECTOR);
    nk_fix_targets(&update->model->problem, update->known_targets, scratch->proposed_value,
                   scratch->log_ratio, NK_VECTOR);
    nk_sync();
    density.log_true_weight = scratch->log_ratio[0];
    nk_sync();
    int size = update->set.size;
    int count = 0;
    const double *log_weight = scratch->log_increment;
    NkImportanceSums sums = nk_empty_sums();
    for (; count < args->samples; count += size) {
        nk_inner_from_prior(update, &update->stream);
        nk_inner_condition_on_targets(update);
        sums = nk_add_samples(sums, log_weight, log_weight, log_weight, size);
    }
    const double *truth = &density.log_true_weight;
    density.log_high =
        nk_log_mean_weight(nk_add_samples(sums, truth, truth, truth, 1), count + 1.0);
    /* If no draw has a solution, the truth's weight is all that there is to go by. */
    density.log_low = sums.total > 0 ? nk_log_mean_weight(sums, count) : density.log_high;
    return density;
}

/* A filter that loses all its particles at the truth would put a term near NK_LOG_IMPOSSIBLE. The
 * exponential of a term has a mean of at most 1 under independent parameters and data. Mixing it
 * with 1 keeps that, and so the bound, at a cost of 0.001 nats. */
NESTOR_INLINE double nk_floor_lower_term(double term) {
    const double share = 1e-3;
    return term > 0 ? term + log(1 - share + share * exp(-term))
                    : log((1 - share) * exp(term) + share);
}

/* I(targets; y) = I(all unknowns; y) - I(the others; y | targets). */
NESTOR_INLINE NkBounds nk_subtract_bounds(NkBounds all, NkBounds others) {
    NkBounds bounds = {all.lower - others.upper,
                       all.upper - others.lower,
                       all.spce - others.snmc,
                       all.snmc - others.spce,
                       all.log_prior,
                       all.variational - others.upper};
    return bounds;
}

NESTOR_INLINE void nk_episode_bounds(const NkBoundsArgs *args, int task) {
    const NkModelArgs *model = &args->model;
    int row = task;
    int last = model->paths.horizon;
    if (args->cuts.count > 0) {
        int cut = task % args->cuts.stride;
        if (cut >= args->cuts.count)
            return;
        row = task - cut;
        last = args->cuts.step[cut];
    }
    last = last < nk_last_step(&model->paths, row) ? last : nk_last_step(&model->paths, row);
    const NkScratch scratch = nk_team_scratch(&args->scratch);
    const NkParameters *truth = NK_ROW((const NkParameters *)args->parameters, row, 2);
    NkInnerUpdate update = {
        model,
        &scratch,
        nk_replicated_set(args->set, 2 * nk_team_index(), args->particles, nk_replicas(&scratch)),
        row,
        NK_FIRST_OBSERVED,
        last,
        args->moves,
        false,
        args->given_targets ? truth->value : NULL,
        nk_trajectory_stream(model, NK_FOR_PROPOSAL, 0, row),
        0,
        nk_team_replay_state(args->replay_state, &scratch),
        args->runs > 1,
        0};
    int size = update.set.size;
    NkTargetDensity density = nk_target_density(args, &update);
    NkImportanceSums contrasts = nk_empty_sums();
    if (!nk_sum_contrasts(args, &update, &contrasts) || !nk_fit_proposal(args, &update))
        return;
    NkImportanceSums samples = nk_empty_sums();
    for (int remaining = args->samples; remaining > 0; remaining -= size) {
        nk_draw_mixture(&scratch, &update.stream, scratch.proposed_unconstrained, size);
        int used = remaining < size ? remaining : size;
        double earlier_max = samples.max_log_weight;
        samples = nk_add_proposed(args, &update, samples, size, used);
        if (args->estimates)
            nk_add_to_estimates(args, &update, truth, used, samples.max_log_weight,
                                remaining < args->samples ? earlier_max : -INFINITY);
    }
    NkImportanceSums with_truth = nk_add_truth(args, &update, samples);
    double log_p_true = scratch.proposed_log_increment[0];
    if (!nestor_finite(log_p_true)) {
        if (nk_is_leader())
            nk_diagnose_score(model, row, update.first, update.last, truth, true);
        return;
    }
    double log_weighted_true = log_p_true + density.log_true_weight;
    NkImportanceSums contrasts_with_truth = nk_add_samples(
        contrasts, &log_weighted_true, &log_p_true, scratch.proposed_log_posterior, 1);

    /* Given the samples and the truth as an unordered set, each is the truth with probability equal
     * to its normalised weight. So their weighted mean log-likelihood can replace the truth's, with
     * far less variance. That is not valid for estimated likelihoods, and the upper bounds then
     * need an estimate that is biased upwards. */
    bool exact = NK_HIDDEN_SIZE == 0 || args->state_particles == 0;
    double share_of_samples =
        samples.total * exp(samples.max_log_weight - with_truth.max_log_weight) / with_truth.total;
    if (args->estimates && nk_is_leader())
        nk_finish_estimates(args, row, samples.total, exact ? share_of_samples : 0);
    double log_p_true_upper =
        exact ? log_p_true : nk_estimate_log_likelihood(args, row, last, truth, true);
    double pooled = with_truth.log_likelihood / with_truth.total;
    NkBounds bounds = {
        (exact ? pooled : log_p_true) - nk_log_mean_weight(with_truth, args->samples + 1.0),
        (exact ? pooled : log_p_true_upper) - nk_log_mean_weight(samples, args->samples),
        log_p_true - nk_log_mean_weight(contrasts_with_truth, args->contrasts + 1.0),
        log_p_true_upper - nk_log_mean_weight(contrasts, args->contrasts),
        exact ? with_truth.log_prior / with_truth.total : scratch.proposed_log_posterior[0],
        log_p_true - scratch.new_weight[0]};
    /* One such episode would rule the upper bound. If a second estimate is added with probability
     * P, the mean of the sum is at most (1 + P) p(y), and the extra nat pays for log(1 + P). */
    if (exact && !args->given_targets && args->cuts.count == 0 &&
        !(bounds.upper - bounds.lower < NK_MISSED_TRUTH)) {
        samples = nk_add_near_truth(args, &update, samples);
        bounds.upper = pooled - nk_log_mean_weight(samples, args->samples) + 1;
    }
    bounds.lower += density.log_low;
    bounds.spce += density.log_low;
    bounds.lower = exact ? bounds.lower : nk_floor_lower_term(bounds.lower);
    bounds.spce = exact ? bounds.spce : nk_floor_lower_term(bounds.spce);
    bounds.upper += density.log_high;
    bounds.snmc += density.log_high;
    if (nk_is_leader())
        args->bounds[task] =
            args->given_targets ? nk_subtract_bounds(args->bounds[task], bounds) : bounds;
}

#endif
