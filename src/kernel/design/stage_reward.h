/* Estimates of a step's expected information gain that have less variance than the realised gain.
 * Both use the inner particle set before it is conditioned on the step's observation. */
#ifndef NK_DESIGN_STAGE_REWARD_H
#define NK_DESIGN_STAGE_REWARD_H

#include "kernel/particles/ellipsoid.h"
#include "kernel/particles/inner_set.h"
#include "kernel/particles/resample.h"

enum { NK_PREDICTIVE_DRAWS = 7 };

/* 1/2 log det(I + covariance of the standardised predictions), from scratch->residual. It is exact
 * if the predictions are normally distributed across the set, and otherwise an upper bound. */
NESTOR_INLINE double nk_gaussian_information(const NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    const double *varying[NK_OBSERVED_SIZE];
    double mean[NK_OBSERVED_SIZE];
    double variance[NK_OBSERVED_SIZE];
    int count = 0;
    nk_sync();
    for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
        const double *residual = NK_ROW(update->scratch->residual, i, set.size);
        if (residual[0] == 0) /* the field has no normal noise */
            continue;
        /* The observation was drawn from the set, so the residuals' mean is no larger than their
         * sd, and one pass is accurate. */
        double sum = 0;
        double squares = 0;
        NK_LANES_SUM (lane, set.size, sum, squares) {
            double weighted = set.weight[lane] * residual[lane];
            sum += weighted;
            squares += weighted * residual[lane];
        }
        varying[count] = residual;
        mean[count] = sum;
        variance[count++] = squares - sum * sum;
    }
    double *gram = update->scratch->gram;
    for (int i = 0; i < count; i++) {
        for (int j = 0; j <= i; j++) {
            double entry = j == i ? 1 + variance[i]
                                  : nk_weighted_covariance(varying[i], mean[i], varying[j], mean[j],
                                                           set.weight, set.size);
            if (nk_is_leader())
                NK_ROW(gram, i, count)[j] = entry;
        }
    }
    return nk_broadcast(nk_is_leader() ? nk_cholesky(gram, count) : 0);
}

/* The leader simulates an observation from particle `source`, and broadcasts it. Returns false
 * after a fault. */
NESTOR_INLINE bool nk_draw_predictive(const NkInnerUpdate *update, int source, NestorStream *stream,
                                      NkObservation *observation) {
    const NkModelArgs *model = update->model;
    bool simulated = false;
    if (nk_is_leader()) {
        NkBlockInputs inputs = nk_observation_inputs(model, update->row, update->last);
        NkParameters parameters = nk_inner_parameters(&model->problem, update->set, source);
        NkCall call = {nk_observation_block(update->last), update->last, &inputs, &parameters};
        simulated = nk_simulate(&call, stream, true, observation->field, model->fault);
    }
    for (int i = 0; i < NK_OBSERVED_SIZE; i++)
        observation->field[i] = nk_broadcast(observation->field[i]);
    return nk_broadcast(simulated) != 0;
}

/* The mean realised information of further observations that are drawn from the predictive
 * distribution; NaN after a fault. */
NESTOR_NOINLINE double nk_predictive_information(const NkInnerUpdate *update) {
    const NkModelArgs *model = update->model;
    NkParticleSet set = update->set;
    int step = update->last;
    NestorStream stream = nk_trajectory_stream(model, NK_FOR_REWARD, step, update->row);
    int *source = update->scratch->ancestor;
    nk_systematic_resample(set.weight, set.size, nestor_random_uniform(&stream), source,
                           NK_PREDICTIVE_DRAWS);
    NkObservation observation[NK_PREDICTIVE_DRAWS] = {{{0}}};
    double information[NK_PREDICTIVE_DRAWS];
    double total = 0;
    for (int k = 0; k < NK_PREDICTIVE_DRAWS; k++) {
        if (!nk_draw_predictive(update, source[k], &stream, &observation[k]))
            return NAN;
        /* Reuse the result for a repeated value. Counts often repeat, and a binary observation is
         * scored at most twice. */
        int duplicate = 0;
        for (; duplicate < k; duplicate++) {
            int same = 0;
            while (same < NK_OBSERVED_SIZE &&
                   nk_same(observation[k].field[same], observation[duplicate].field[same]))
                same++;
            if (same == NK_OBSERVED_SIZE)
                break;
        }
        if (duplicate == k) {
            double *log_likelihood = update->scratch->proposed_log_increment;
            nk_fill(log_likelihood, 0, set.size);
            nk_score_observations(model, update->row, step, step, observation[k].field,
                                  nk_parameter_particles(set.value, set.size), log_likelihood);
            NkReweighting reweighting =
                nk_multiply_weights(set, log_likelihood, nk_max_log_likelihood(set, log_likelihood),
                                    1, update->scratch->new_weight);
            information[k] = reweighting.mean_log_likelihood - reweighting.log_evidence;
        }
        information[k] = information[duplicate];
        total += information[k];
    }
    return total / NK_PREDICTIVE_DRAWS;
}

/* Averages the information of the predictive draws and of the real observation. The draws are
 * weighted without tempering, so they cannot show much more than log(particles). Near that limit,
 * or if they failed, only the realised information counts. */
NESTOR_INLINE double nk_averaged_information(double predictive, double realised, int particles) {
    if (!(predictive < 0.5 * log((double)particles)))
        return realised;
    return (NK_PREDICTIVE_DRAWS * predictive + realised) / (NK_PREDICTIVE_DRAWS + 1);
}

#endif
