#include "smc/fit/score_error.h"

#include "numerics/gaussian.h"
#include "smc/filter/collapse.h"

/* The fraction of an extrapolation that is counted as remaining bias. The true bias is far less for
 * most models, but about this if the likelihood has features narrower than an sd. */
static const double BIAS_FRACTION = 0.5;

static const double MAX_EXTRAPOLATION = 0.2;
static const double MAX_EXACT_EXTRAPOLATION = 0.003;

/* row_of and column_of give the two parameters of an estimate. For an entry of the score they are
 * the same. */
static int row_of(const Score *score, size_t index) {
    int size = score->size;
    return (int)index < size ? (int)index : (int)index / size - 1;
}

static int column_of(const Score *score, size_t index) {
    return (int)index % score->size;
}

static Sample replicates_of(const Score *score, const double *values, size_t index) {
    return (Sample){values + index, (size_t)score->state.done, score_length(score)};
}

/* The size of a mean, less `multiple` standard errors in quadrature. */
static double beyond_noise(double mean, double standard_error, double multiple) {
    return isnan(standard_error) ? fabs(mean)
                                 : sqrt(fmax(mean * mean - pow(multiple * standard_error, 2), 0));
}

/* 1 over an estimate's scale. An estimate that is surely larger than its usual scale has its own
 * size as the scale. */
static double inverse_scale(const Score *score, size_t index) {
    double sd = score->sd[column_of(score, index)];
    double inverse = (int)index < score->size ? sd : sd * score->sd[row_of(score, index)];
    MeanSd mean_sd = sample_mean_sd(replicates_of(score, score->estimate, index));
    return fmin(inverse, 1 / beyond_noise(mean_sd.mean, mean_sd.sd / sqrt(score->state.done), 4));
}

static double extrapolation_of(const Score *score, size_t index, double multiple) {
    MeanSd mean_sd = sample_mean_sd(replicates_of(score, score->extrapolation, index));
    return beyond_noise(mean_sd.mean, mean_sd.sd / sqrt(score->state.done), multiple);
}

static bool is_too_wide(const Score *score, size_t index) {
    bool exact = score_is_exact(score_plan(score), score->inference);
    return !(extrapolation_of(score, index, 3) * inverse_scale(score, index) <=
             (exact ? MAX_EXACT_EXTRAPOLATION : MAX_EXTRAPOLATION));
}

/* Halving a width multiplies the noise by up to four, so it pays only if the extrapolation is
 * larger than that. */
static bool should_shrink(const Score *score, size_t index, double noise) {
    double extrapolation = extrapolation_of(score, index, 3) * inverse_scale(score, index);
    return is_too_wide(score, index) ||
           extrapolation > fmax(SCORE_TARGET_ERROR / BIAS_FRACTION, 4 * noise);
}

/* The larger relative extrapolation of a parameter's score and of its diagonal information. */
static double unknown_extrapolation(const Score *score, int unknown) {
    size_t score_index = (size_t)unknown;
    size_t information_index = (score_index + 1) * (size_t)score->size + score_index;
    return fmax(extrapolation_of(score, score_index, 3) * inverse_scale(score, score_index),
                extrapolation_of(score, information_index, 3) *
                    inverse_scale(score, information_index));
}

/* One estimate's extrapolation may vanish by chance while the terms of higher order do not. So the
 * extrapolations of its two parameters count too. */
static double extrapolation_bias(const Score *score, size_t index) {
    double shared = sqrt(unknown_extrapolation(score, row_of(score, index)) *
                         unknown_extrapolation(score, column_of(score, index)));
    return BIAS_FRACTION *
           fmax(extrapolation_of(score, index, 1), shared / inverse_scale(score, index));
}

/* An older checkpoint holds neither the replicates' log likelihoods nor the sds. */
static bool has_log_likelihoods(const Score *score) {
    return score->sd[0] > 0;
}

/* A filter's estimates would be unbiased if weighted by its likelihood estimate. So to first order
 * their bias is minus their covariance with its log likelihood. */
static double filter_bias(const Score *score, size_t index, double standard_error) {
    Sample estimates = replicates_of(score, score->estimate, index);
    MeanSd log_likelihood =
        sample_mean_sd((Sample){score->replicate_log_likelihood, estimates.count, 1});
    double sum = 0;
    for (size_t i = 0; i < estimates.count; i++)
        sum += (estimates.value[i * estimates.stride] - score->mean[index]) *
               (score->replicate_log_likelihood[i] - log_likelihood.mean);
    return estimates.count > 2 && has_log_likelihoods(score)
               ? beyond_noise(sum / (double)(estimates.count - 1),
                              standard_error * log_likelihood.sd, 1.5)
               : 0;
}

ScoreErrors score_errors(const Score *score) {
    ScorePlan plan = score_plan(score);
    bool exact = score_is_exact(plan, score->inference);
    int replicates = (int)score->state.done;
    ScoreErrors errors = {.too_wide = -1};
    errors.collapsed =
        has_log_likelihoods(score) &&
        collapse_of_likelihood((Sample){score->replicate_log_likelihood, (size_t)replicates, 1},
                               &errors.log_likelihood_sd);
    for (size_t i = 0; i < score_length(score); i++) {
        MeanSd mean_sd = sample_mean_sd(replicates_of(score, score->estimate, i));
        score->mean[i] = mean_sd.mean;
        double noise = exact ? 0 : mean_sd.sd / sqrt(replicates);
        double inverse = inverse_scale(score, i);
        double bias = extrapolation_bias(score, i);
        score->error[i] = exact ? 0 : hypot(noise, hypot(bias, filter_bias(score, i, noise)));
        errors.too_wide = is_too_wide(score, i) ? column_of(score, i) : errors.too_wide;
        if (isnan(noise) || noise * inverse > errors.noise)
            errors.noise = noise * inverse;
        if (score->error[i] * inverse > errors.total) {
            errors.total = score->error[i] * inverse;
            errors.worst = i;
        }
    }
    for (size_t i = 0; i < score_length(score); i++)
        errors.should_shrink |= should_shrink(score, i, errors.noise);
    /* One filter's paths share ancestors, so Louis's identity misses the part of their variance
     * that lies between filters. */
    if (plan.method->needs_path_density)
        gaussian_add_scatter(score->size, score->estimate, score_length(score), replicates,
                             -1.0 / replicates, score->mean, score->mean + score->size);
    return errors;
}

void score_shrink_widths(const Score *score, ScoreErrors errors) {
    bool shrinks[PROBLEM_MAX_UNKNOWNS] = {false};
    for (size_t i = 0; i < score_length(score); i++)
        if (should_shrink(score, i, errors.noise))
            shrinks[row_of(score, i)] = shrinks[column_of(score, i)] = true;
    for (int i = 0; i < score->size; i++)
        score->width[i] *= shrinks[i] ? 0.5 : 1;
}

const char *score_warning(Arena *arena, const Score *score, ScoreErrors errors) {
    ScorePlan plan = score_plan(score);
    Names names = problem_unknown_names(arena, score->inference->problem);
    if (errors.collapsed)
        return arena_printf(arena,
                            "the filters have collapsed: one's log likelihood has an sd of %.2g. "
                            "Raise score.particles",
                            errors.log_likelihood_sd);
    if (errors.too_wide >= 0)
        return arena_printf(
            arena,
            "the log likelihood is not smooth in %s at these values: its differences "
            "depend on their step. Try values nearby",
            names.name[errors.too_wide]);
    if (isnan(errors.noise))
        return "one replicate gives no standard error; raise score.replicates";
    if (errors.total <= SCORE_MAX_ERROR)
        return NULL;
    return arena_printf(
        arena, "the %s for %s is %.3g with an error of %.2g, which is too rough to use; %s",
        (int)errors.worst < score->size ? "score" : "information",
        names.name[row_of(score, errors.worst)], score->mean[errors.worst],
        score->error[errors.worst],
        plan.method->advice ? plan.method->advice : "raise score.particles or score.replicates");
}

void score_extrapolate(const Score *score, int replicate, const double *pair,
                       double log_likelihood) {
    size_t length = score_length(score);
    double *extrapolation = NK_ROW(score->extrapolation, replicate, length);
    for (size_t i = 0; i < length; i++) {
        extrapolation[i] = (pair[i] - pair[length + i]) / 3;
        score_estimate(score, replicate)[i] = pair[i] + extrapolation[i];
    }
    score->replicate_log_likelihood[replicate] = log_likelihood;
}
