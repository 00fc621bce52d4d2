/* Estimates of a step's expected information gain that have less variance than the realised gain.
 * Both use the inner particle set before it is conditioned on the step's observation. */
#ifndef NK_DESIGN_STAGE_REWARD_H
#define NK_DESIGN_STAGE_REWARD_H

#include "kernel/particles/ellipsoid.h"
#include "kernel/particles/inner_set.h"
#include "kernel/particles/resample.h"

enum { NK_IMAGINED_OUTCOMES = 7 };

/* 1/2 log det(I + covariance of the standardised predictions), from scratch->residual. It is exact
 * if the predictions are normally distributed across the set, and otherwise an upper bound. */
NESTOR_INLINE double nk_gaussian_information(const NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    const double *varying[NK_SEEN_SIZE];
    double mean[NK_SEEN_SIZE];
    double variance[NK_SEEN_SIZE];
    int count = 0;
    nk_sync();
    for (int i = 0; i < NK_SEEN_SIZE; i++) {
        const double *residual = NK_ROW(update->scratch->residual, i, cloud.size);
        if (residual[0] == 0) /* the field has no normal noise */
            continue;
        /* The observation was drawn from the set, so the residuals' mean is no larger than their
         * sd, and one pass is accurate. */
        double sum = 0;
        double squares = 0;
        NK_LANES_SUM (lane, cloud.size, sum, squares) {
            double weighted = cloud.weight[lane] * residual[lane];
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
                                                           cloud.weight, cloud.size);
            if (nk_leads())
                NK_ROW(gram, i, count)[j] = entry;
        }
    }
    return nk_from_leader(nk_leads() ? nk_cholesky(gram, count) : 0);
}

/* The leader simulates an observation from particle `source`, and broadcasts it. Returns false
 * after a fault. */
NESTOR_INLINE bool nk_imagine(const NkUpdate *update, int source, NestorStream *stream,
                              NkOutcome *outcome) {
    const NkModelArgs *model = update->model;
    bool simulated = false;
    if (nk_leads()) {
        NkBlockInputs scene = nk_outcome_scene(model, update->row, update->last);
        NkParameters parameters = nk_cloud_parameters(&model->problem, update->cloud, source);
        NkCall call = {nk_outcome_block(update->last), update->last, &scene, &parameters};
        simulated = nk_simulate(&call, stream, true, outcome->field, model->fault);
    }
    for (int i = 0; i < NK_SEEN_SIZE; i++)
        outcome->field[i] = nk_from_leader(outcome->field[i]);
    return nk_from_leader(simulated) != 0;
}

/* The mean realised information of further observations that are drawn from the predictive
 * distribution; NaN after a fault. */
NESTOR_OUTLINE double nk_imagined_information(const NkUpdate *update) {
    const NkModelArgs *model = update->model;
    NkInnerSet cloud = update->cloud;
    int step = update->last;
    NestorStream stream = nk_world_stream(model, NK_FOR_REWARD, step, update->row);
    int *source = update->scratch->ancestor;
    nk_resample(cloud.weight, cloud.size, nestor_random_unit(&stream), source,
                NK_IMAGINED_OUTCOMES);
    NkOutcome outcome[NK_IMAGINED_OUTCOMES] = {{{0}}};
    double information[NK_IMAGINED_OUTCOMES];
    double total = 0;
    for (int k = 0; k < NK_IMAGINED_OUTCOMES; k++) {
        if (!nk_imagine(update, source[k], &stream, &outcome[k]))
            return NAN;
        /* Reuse the result for a repeated value. Counts often repeat, and a binary observation is
         * scored at most twice. */
        int twin = 0;
        for (; twin < k; twin++) {
            int same = 0;
            while (same < NK_SEEN_SIZE &&
                   nk_same(outcome[k].field[same], outcome[twin].field[same]))
                same++;
            if (same == NK_SEEN_SIZE)
                break;
        }
        if (twin == k) {
            double *log_likelihood = update->scratch->trial_fresh;
            nk_fill(log_likelihood, 0, cloud.size);
            nk_score_outcomes(model, update->row, step, step, outcome[k].field,
                              nk_particles(cloud.value, cloud.size), log_likelihood);
            NkTilt tilt = nk_tilt(cloud, log_likelihood, nk_peak(cloud, log_likelihood), 1,
                                  update->scratch->trial_weight);
            information[k] = tilt.log_likelihood - tilt.log_evidence;
        }
        information[k] = information[twin];
        total += information[k];
    }
    return total / NK_IMAGINED_OUTCOMES;
}

/* Averages the information of the predictive draws and of the real observation. The draws are
 * weighted without tempering, so they cannot show much more than log(particles). Near that limit,
 * or if they failed, only the realised information counts. */
NESTOR_INLINE double nk_averaged_information(double imagined, double realised, int particles) {
    if (!(imagined < 0.5 * log((double)particles)))
        return realised;
    return (NK_IMAGINED_OUTCOMES * imagined + realised) / (NK_IMAGINED_OUTCOMES + 1);
}

#endif
