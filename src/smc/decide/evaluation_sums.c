#include "smc/decide/evaluation_sums.h"

#include "model/distribution.h"

/* An episode's terms: the bounds, a control variate, the return, and the return plus the lower
 * bound. For each, a batch sums the term, its square, and its product with the control variate. */
enum { LOWER, UPPER, SPCE, SNMC, CONTROL, VARIATIONAL, RETURN, RETURN_AND_LOWER, TERMS };
enum { SUM, SUM_OF_SQUARES, SUM_WITH_CONTROL, SUMS };
static const Estimate NO_CONTROL = {NAN, NAN};

/* The sums of the whole episodes' terms come first, then those of each cut, and then those of each
 * estimand's NkEstimate. */
enum { SQUARED_ERROR, POSTERIOR_SD, COVERED, ESTIMATE_SUMS };

static size_t first_estimand_sum(SumsLayout layout) {
    return (size_t)(1 + layout.cuts.count) * TERMS * SUMS;
}

size_t evaluation_sums_length(SumsLayout layout) {
    return first_estimand_sum(layout) + (size_t)layout.estimands * ESTIMATE_SUMS;
}

static void add_terms(const NkBounds *bounds, double control, double total_reward, double *sums) {
    double term[TERMS] = {
        bounds->lower, bounds->upper,       bounds->spce, bounds->snmc,
        control,       bounds->variational, total_reward, total_reward + bounds->lower};
    for (int i = 0; i < TERMS; i++) {
        sums[i * SUMS + SUM] += term[i];
        sums[i * SUMS + SUM_OF_SQUARES] += term[i] * term[i];
        sums[i * SUMS + SUM_WITH_CONTROL] += term[i] * control;
    }
}

void evaluation_sum_batch(SumsLayout layout, const BatchResults *batch, double *sums) {
    nk_fill(sums, 0, (int)evaluation_sums_length(layout));
    /* Much of a term's variance comes from where in the prior the true parameters fell. The log
     * prior reflects that, and its mean is known, so it is the control variate. */
    for (int row = 0; row < batch->rows; row++)
        add_terms(&batch->terms[row], batch->terms[row].log_prior, batch->returns[row], sums);
    /* Few episodes are cut, so their control variate is the whole episode's lower term, whose mean
     * all the episodes estimate. */
    for (int row = 0; row + layout.cuts.stride <= batch->rows; row += layout.cuts.stride)
        for (int i = 0; i < layout.cuts.count; i++)
            add_terms(&batch->cut_terms[row + i], batch->terms[row].lower, 0,
                      NK_ROW(sums, 1 + i, TERMS * SUMS));
    for (int row = 0; row < batch->rows; row++) {
        for (int i = 0; i < layout.estimands; i++) {
            NkEstimate term = NK_CELL(batch->estimates, row, layout.estimands, i);
            double *own = NK_ROW(sums + first_estimand_sum(layout), i, ESTIMATE_SUMS);
            own[SQUARED_ERROR] += term.squared_error;
            own[POSTERIOR_SD] += term.sd;
            own[COVERED] += term.covered;
        }
    }
}

double evaluation_total_gap(const double *sums) {
    return NK_CELL(sums, UPPER, SUMS, SUM) - NK_CELL(sums, LOWER, SUMS, SUM);
}

/* The mean of a term and its standard error. The control variate is used if its `expected` value is
 * finite. */
static Estimate estimate(const double *sums, int term, double count, Estimate expected) {
    const double *term_sums = NK_ROW(sums, term, SUMS);
    const double *control = NK_ROW(sums, CONTROL, SUMS);
    double mean = term_sums[SUM] / count;
    double variance = term_sums[SUM_OF_SQUARES] / count - mean * mean;
    double control_mean = control[SUM] / count;
    double control_variance = control[SUM_OF_SQUARES] / count - control_mean * control_mean;
    if (isfinite(expected.mean) && control_variance > 1e-9) {
        double covariance = term_sums[SUM_WITH_CONTROL] / count - mean * control_mean;
        double coefficient = covariance / control_variance;
        mean -= coefficient * (control_mean - expected.mean);
        variance -= coefficient * covariance;
        variance += (count - 1) * pow(coefficient * expected.standard_error, 2);
    }
    return (Estimate){mean, sqrt((variance < 0 ? 0 : variance) / (count - 1))};
}

static double prior_entropy(const Problem *problem) {
    double total = problem->joint.count > 0 ? NAN : 0; /* a mixture's entropy has no closed form */
    double entropy = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        NestorDistribution distribution = problem->prior[i];
        NestorDistribution previous = problem->prior[i > 0 ? i - 1 : 0];
        if (i == 0 || distribution.family != previous.family || distribution.a != previous.a ||
            distribution.b != previous.b || distribution.c != previous.c ||
            nestor_has_limits(distribution))
            entropy = distribution_unconstrained_entropy(distribution);
        total += entropy;
    }
    return total;
}

/* Always taking the tighter of two noisy bounds would bias the result, so `other` must be clearly
 * tighter. `direction` is 1 for lower bounds, and -1 for upper bounds. */
static Estimate tighter(Estimate preferred, Estimate other, double direction) {
    double standard_error = hypot(preferred.standard_error, other.standard_error);
    bool better = direction * (other.mean - preferred.mean) > 3 * standard_error ||
                  (!isfinite(preferred.mean) && isfinite(other.mean));
    return better ? other : preferred;
}

/* `term` is that of the tighter bound at the horizon. */
static InformationCurve curve_of(NkCuts cuts, const double *sums, int episodes, int horizon,
                                 const PolicyEvaluation *result, int term) {
    int cut_episodes = episodes / cuts.stride;
    InformationCurve curve = {.count = cuts.count + 1};
    for (int i = 0; i < cuts.count; i++) {
        curve.step[i] = cuts.step[i];
        curve.lower[i] =
            estimate(NK_ROW(sums, 1 + i, TERMS * SUMS), term, cut_episodes, result->sampled_lower);
        curve.lower[i].mean = curve.lower[i].mean < 0 ? 0 : curve.lower[i].mean;
    }
    curve.step[cuts.count] = horizon;
    curve.lower[cuts.count] = result->lower;
    return curve;
}

static void estimate_information(const Problem *problem, const EvaluatorSettings *settings,
                                 NkCuts cuts, const double *sums, PolicyEvaluation *result) {
    int episodes = settings->episodes;
    /* Fitting the coefficient on the same episodes has a bias of order 1 / episodes. */
    Estimate log_prior = {episodes >= 256 ? -prior_entropy(problem) : NAN, 0};
    result->sampled_lower = estimate(sums, LOWER, episodes, log_prior);
    result->sampled_upper = estimate(sums, UPPER, episodes, log_prior);
    if (settings->contrasts > 0) {
        result->spce = estimate(sums, SPCE, episodes, NO_CONTROL);
        result->snmc = estimate(sums, SNMC, episodes, NO_CONTROL);
    }
    result->lower = tighter(result->sampled_lower, result->spce, 1);
    Estimate variational = estimate(sums, VARIATIONAL, episodes, log_prior);
    if (result->particles > 0)
        result->lower = tighter(result->lower, variational, 1);
    if (cuts.count > 0)
        result->curve = curve_of(cuts, sums, episodes, problem->horizon, result,
                                 result->lower.mean == variational.mean ? VARIATIONAL : LOWER);
    result->upper = tighter(result->sampled_upper, result->snmc, -1);
    if (settings->goal == GOAL_INFORMATION)
        result->value = result->lower;
    if (settings->goal == GOAL_BOTH)
        result->value =
            (Estimate){result->lower.mean + result->total_reward.mean,
                       estimate(sums, RETURN_AND_LOWER, episodes, NO_CONTROL).standard_error};
}

void evaluation_estimate(const Problem *problem, const EvaluatorSettings *settings,
                         SumsLayout layout, const double *sums, PolicyEvaluation *result,
                         Accuracy *accuracy) {
    int episodes = settings->episodes;
    result->value = result->total_reward = estimate(sums, RETURN, episodes, NO_CONTROL);
    result->lower = result->upper = result->spce = result->snmc = (Estimate){NAN, NAN};
    result->sampled_lower = result->sampled_upper = result->lower;
    if (settings->goal != GOAL_REWARD)
        estimate_information(problem, settings, layout.cuts, sums, result);
    for (int i = 0; i < layout.estimands; i++) {
        const double *own = NK_ROW(sums + first_estimand_sum(layout), i, ESTIMATE_SUMS);
        accuracy[i] = (Accuracy){sqrt(own[SQUARED_ERROR] / episodes), own[POSTERIOR_SD] / episodes,
                                 own[COVERED] / episodes};
    }
}
