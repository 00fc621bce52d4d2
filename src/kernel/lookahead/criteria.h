/* What the simulated outcomes of a plan are expected to teach. Each outcome reweights the sample to
 * a posterior. */
#ifndef NK_LOOKAHEAD_CRITERIA_H
#define NK_LOOKAHEAD_CRITERIA_H

#include "kernel/design/features.h"
#include "kernel/lookahead/predictive.h"

/* An outcome that leaves one particle with all the weight says nothing of how wide its posterior
 * is. The sample's own covariance then stands in, with this weight. */
#define NK_COVARIANCE_SHRINKAGE 0.02

/* The total weight below which the sample does not resolve a posterior. */
#define NK_RESOLVED_WEIGHT 3.0

typedef struct {
    double log_evidence; /* of the outcome, up to the constant of its log-likelihoods */
    double information;  /* the Kullback-Leibler divergence of the posterior from the sample */
    double total;        /* of the weights */
    double moment;       /* the sum of each weight times its log */
} NkOutcomePosterior;

NESTOR_INLINE float nk_largest(const float *values, int count) {
    float max = -FLT_MAX;
    NK_LANES_MAX (lane, count, max) {
        max = values[lane] > max ? values[lane] : max;
    }
    return max;
}

/* Replaces the first log-likelihoods by those of the particles, summed over their hidden states. */
NESTOR_INLINE void nk_sum_over_states(float *row, int particles, int replicas) {
    float max = nk_largest(row, particles * replicas);
    NK_LANES (lane, particles * replicas) {
        row[lane] = nestor_exp_weight_float(row[lane] - max);
    }
    nk_sync();
    for (int replica = 1; replica < replicas; replica++) {
        NK_LANES (j, particles) {
            row[j] += NK_CELL(row, replica, particles, j);
        }
    }
    NK_LANES (j, particles) {
        row[j] = max + logf(row[j] + FLT_MIN);
    }
}

/* Sets weight[particles] to the likelihoods, relative to exp(max) and tempered. */
NESTOR_INLINE NkOutcomePosterior nk_outcome_posterior(const float *log_likelihood, int particles,
                                                      float max, float tempering, float *weight) {
    float total = 0;
    float moment = 0;
    NK_LANES_SUM (j, particles, total, moment) {
        float relative = tempering * (log_likelihood[j] - max);
        relative = relative > -100 ? relative : -100;
        weight[j] = nestor_exp_weight_float(relative);
        total += weight[j];
        moment += weight[j] * relative;
    }
    double log_mean = nestor_fast_log((total + FLT_MIN) / (double)particles);
    NkOutcomePosterior posterior = {max + log_mean, moment / total - log_mean, total, moment};
    return posterior;
}

/* A sample of N particles cannot show more than log N nats, so all sharp designs would look alike.
 * The likelihood is therefore tempered until the sample resolves it. Beyond that, information grows
 * as d/2 log(1 / tempering) in d dimensions, and the mean log weight estimates -d/2. */
NESTOR_NOINLINE double nk_extrapolate_information(const float *log_likelihood, int particles,
                                                  float max, float *weight) {
    float second = -FLT_MAX;
    NK_LANES_MAX (j, particles, second) {
        float other = log_likelihood[j] < max ? log_likelihood[j] : -FLT_MAX;
        second = other > second ? other : second;
    }
    double tempering = second > -FLT_MAX ? nestor_min(1 / ((double)max - second), 1) : 1;
    for (int newton_steps = 2;; newton_steps--) {
        NkOutcomePosterior posterior =
            nk_outcome_posterior(log_likelihood, particles, max, (float)tempering, weight);
        if (newton_steps == 0)
            return posterior.information + posterior.moment / nestor_max(posterior.total - 1, 1) *
                                               nestor_fast_log(tempering);
        double step = nestor_fast_log(NK_RESOLVED_WEIGHT / posterior.total) * posterior.total /
                      nestor_min(posterior.moment, -1e-3);
        tempering = nestor_min(tempering * nestor_exp_weight(nestor_clamp(step, -2, 2)), 1);
    }
}

/* Sets the sample's centred features, and their covariance. */
NESTOR_NOINLINE void nk_find_features(const NkPredictive *predictive) {
    const int particles = predictive->particles;
    const int features = predictive->args->features;
    for (int f = 0; f < features; f++) {
        double *row = NK_ROW(predictive->feature, f, particles);
        NK_SCALAR_LANES (j, particles) {
            row[j] = nk_feature_value(predictive->args->feature[f],
                                      &predictive->update.model->problem, predictive->drawn, j);
        }
        double mean = nk_weighted_mean(row, predictive->drawn.weight, particles) *
                      predictive->args->sample_replicas;
        NK_LANES (j, particles) {
            row[j] -= mean;
        }
        for (int g = 0; g <= f; g++) {
            double products =
                nk_weighted_mean(row, NK_ROW(predictive->feature, g, particles), particles);
            if (nk_is_leader())
                NK_CELL(predictive->covariance, f, features, g) = products / (particles - 1);
        }
    }
    nk_sync();
}

/* What makes a weighted covariance unbiased: 1 - the sum of the squared weights. The sample's own
 * covariance adds its weight. */
NESTOR_INLINE double nk_covariance_divisor(const float *row, int particles, double total) {
    double squares = 0;
    NK_LANES_SUM (j, particles, squares) {
        squares += (double)row[j] * row[j];
    }
    return 1 - squares / (total * total) + NK_COVARIANCE_SHRINKAGE;
}

/* A posterior's covariance is its second moment less the square of its mean. The second moments of
 * all outcomes are summed at the end, through `coefficient`. Returns the share of the sample's own
 * covariance. */
NESTOR_INLINE double nk_add_posterior_covariance(const NkPredictive *predictive, const float *row,
                                                 double total, double weight, double *coefficient) {
    const int particles = predictive->particles & -NK_VECTOR;
    const int features = predictive->args->features;
    double *expected = NK_ROW(predictive->covariance, features, features);
    double *mean = NK_ROW(expected, features, features);
    double factor = weight / nk_covariance_divisor(row, particles, total);
    NK_LANES (j, particles) {
        coefficient[j] += factor / total * row[j];
    }
    for (int f = 0; f < features; f++) {
        const double *feature = NK_ROW(predictive->feature, f, particles);
        double sum = 0;
        NK_LANES_SUM (j, particles, sum) {
            sum += row[j] * feature[j];
        }
        for (int g = f; nk_is_leader() && g >= 0; g--) {
            mean[f] = sum / total;
            NK_CELL(expected, f, features, g) -= factor * mean[f] * mean[g];
        }
    }
    return factor * NK_COVARIANCE_SHRINKAGE;
}

/* Half the log determinant of a covariance, which it overwrites. A ridge of each feature's present
 * variance keeps one that is known, or that repeats another, from counting. */
NESTOR_INLINE double nk_half_log_determinant(double *matrix, const double *now, int features) {
    for (int f = 0; f < features; f++)
        NK_CELL(matrix, f, features, f) += 1e-4 * NK_CELL(now, f, features, f) + 1e-100;
    return nk_cholesky(matrix, features);
}

/* The information about normal features, from the sums over outcomes, whose weights add up to
 * `total`. */
NESTOR_INLINE double nk_normal_information(const NkPredictive *predictive,
                                           const double *coefficient, double share_of_own,
                                           double total) {
    const int particles = predictive->particles;
    const int features = predictive->args->features;
    const double *now = predictive->covariance;
    double *expected = NK_ROW(predictive->covariance, features, features);
    for (int f = 0; f < features; f++) {
        for (int g = 0; g <= f; g++) {
            double moment = nk_weighted_covariance(NK_ROW(predictive->feature, f, particles), 0,
                                                   NK_ROW(predictive->feature, g, particles), 0,
                                                   coefficient, particles);
            if (!nk_is_leader())
                continue;
            double *entry = &NK_CELL(expected, f, features, g);
            *entry = (*entry + moment + share_of_own * NK_CELL(now, f, features, g)) / total;
        }
    }
    double gain = 0;
    if (nk_is_leader()) {
        gain = -nk_half_log_determinant(expected, now, features);
        for (int i = 0; i < features * features; i++)
            expected[i] = now[i];
        gain += nk_half_log_determinant(expected, now, features);
    }
    return nk_broadcast(gain);
}

/* What it costs to be left with one outcome's posterior. At the horizon that is the sum of the
 * features' variances. Before it, later steps take more from a large variance than from a small
 * one, and the square root leads to a smaller variance in the end. */
NESTOR_INLINE double nk_variance_cost(const NkPredictive *predictive, const float *row,
                                      double total) {
    const int particles = predictive->particles & -NK_VECTOR;
    const int features = predictive->args->features;
    double sum = 0;
    for (int f = 0; f < features; f++) {
        const double *feature = NK_ROW(predictive->feature, f, particles);
        double first = 0;
        double second = 0;
        NK_LANES_SUM (j, particles, first, second) {
            first += row[j] * feature[j];
            second += row[j] * feature[j] * feature[j];
        }
        sum += nestor_max(second - first * first / total, 0) / total +
               NK_COVARIANCE_SHRINKAGE * NK_CELL(predictive->covariance, f, features, f);
    }
    double variance = sum / nk_covariance_divisor(row, particles, total);
    bool last = predictive->update.last == predictive->update.model->paths.horizon;
    return last ? variance : sqrt(variance);
}

/* The criterion's expectation over the simulated outcomes. The noise of a small filter's likelihood
 * would pass for information, so that is not extrapolated. */
NESTOR_NOINLINE double nk_expected_gain(const NkPredictive *predictive) {
    const int features = predictive->args->features;
    const int particles = predictive->particles & -NK_VECTOR;
    bool has_filters = NK_HIDDEN_SIZE > 0 && predictive->args->sample_replicas > 1;
    float *row = predictive->row;
    bool by_covariance = predictive->criterion == NK_SEEK_DETERMINANT;
    double *coefficient = predictive->update.scratch->new_weight;
    nk_fill(coefficient, 0, by_covariance ? particles : 0);
    nk_fill(NK_ROW(predictive->covariance, features, features), 0, features * features);
    nk_sync();
    double total = 0;
    double sum = 0;
    for (int k = 0; k < predictive->outcomes; k++) {
        double weight = predictive->weight[k];
        if (weight == 0)
            continue;
        float *log_likelihood = nk_outcome_row(predictive, k);
        if (has_filters)
            nk_sum_over_states(log_likelihood, particles, predictive->args->sample_replicas);
        /* On a grid, an outcome whose likelihoods underflow has no weight anyway. */
        float max = predictive->on_grid ? 0 : nk_largest(log_likelihood, particles);
        NkOutcomePosterior posterior = nk_outcome_posterior(log_likelihood, particles, max, 1, row);
        if (!(posterior.total > 0))
            continue;
        weight *= predictive->on_grid ? nestor_exp_weight(posterior.log_evidence) : 1;
        total += weight;
        if (by_covariance)
            sum +=
                nk_add_posterior_covariance(predictive, row, posterior.total, weight, coefficient);
        else if (predictive->criterion == NK_SEEK_VARIANCE)
            sum -= weight * nk_variance_cost(predictive, row, posterior.total);
        else if (posterior.total < NK_RESOLVED_WEIGHT && !predictive->on_grid && !has_filters)
            sum += weight * nk_extrapolate_information(log_likelihood, particles, max, row);
        else
            sum += weight * posterior.information;
    }
    return by_covariance ? nk_normal_information(predictive, coefficient, sum, total) : sum / total;
}

#endif
