/* The exact posterior of a conditionally linear model: normal priors on the unconstrained
 * parameters, and normal observations of known sd whose means are linear in those parameters.
 *
 * The posterior is stored in an inner particle set: lane 0 holds its mean, and lane j + 1 the mean
 * plus column j of a square root of its covariance. The residuals of those lanes are all that a
 * Kalman update needs. One more lane holds a posterior draw, which generates the observation and
 * tests the linearity.
 *
 * A `local` filter keeps lane 0 at a true value, and the other lanes very near it. Its information
 * is then 1/2 log det(I + prior covariance x Fisher information), whether or not the model is
 * linear. */
#ifndef NK_DESIGN_LINEAR_H
#define NK_DESIGN_LINEAR_H

#include "kernel/design/inner_filter.h"

enum { NK_DRAWN_LANE = NK_UNKNOWNS + 1 };

/* The distance of the lanes from lane 0, as a multiple of the columns of the square root. */
NESTOR_INLINE double nk_lane_reach(const NkInnerFilterArgs *args) {
    return args->local ? 1e-3 : 1;
}

/* The value of an affine function at mean + square root x z, given its values in the lanes. */
NESTOR_INLINE double nk_affine_at(const double *lanes, const double *along) {
    double value = lanes[0];
    for (int j = 0; j < NK_UNKNOWNS; j++)
        value += along[j] * (lanes[j + 1] - lanes[0]);
    return value;
}

NESTOR_INLINE void nk_start_linear(const NkInnerFilterArgs *args, const NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    nk_filter_from_prior(args, update);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        NestorDistribution prior = args->model.problem.prior[i];
        double *lanes = NK_ROW(cloud.position, i, cloud.size);
        double centre = args->local ? nk_from_leader(nk_leads() ? lanes[0] : 0) : prior.a;
        NK_SHARE (lane, cloud.size) {
            lanes[lane] = centre + (lane == i + 1 ? nk_lane_reach(args) * prior.b : 0);
        }
    }
    NK_SHARE (lane, cloud.size) {
        cloud.weight[lane] = lane == NK_DRAWN_LANE ? 1 : 0;
    }
    nk_sync();
}

/* Checks that the drawn lane's residuals are the affine interpolation of the other lanes', and that
 * they account for all of the change in log density. Otherwise records a fault. */
NESTOR_INLINE bool nk_check_linear(const NkUpdate *update, const double *noise) {
    const NkModelArgs *model = update->model;
    const double *fresh = update->scratch->fresh;
    double unexplained = fresh[NK_DRAWN_LANE] - fresh[0];
    double size = 1 + fabs(fresh[0]);
    bool linear = true;
    for (int i = 0; i < NK_SEEN_SIZE; i++) {
        const double *residual = NK_ROW(update->scratch->residual, i, update->cloud.size);
        double drawn = residual[NK_DRAWN_LANE];
        if (!nestor_finite(nk_seen(&model->paths, update->row, model->step)[i]))
            continue;
        linear &= fabs(nk_affine_at(residual, noise) - drawn) <= 1e-4 * (1 + fabs(residual[0]));
        unexplained += 0.5 * (drawn * drawn - residual[0] * residual[0]);
    }
    if (linear && fabs(unexplained) <= 1e-6 * size)
        return true;
    NkBlockInputs scene = nk_outcome_scene(model, update->row, model->step);
    NkParameters parameters = nk_cloud_parameters(&model->problem, update->cloud, NK_DRAWN_LANE);
    NkCall call = {nk_outcome_block(model->step), model->step, &scene, &parameters};
    return nk_raise(model->fault, NK_FAULT_NOT_LINEAR, &call, NULL, -1);
}

/* One field's standardised innovation, and its prediction's derivative along each column of the
 * square root. */
typedef struct {
    double innovation, slope[NK_UNKNOWNS];
    double variance; /* of the innovation */
} NkInnovation;

/* Potter's square-root update, applied to the lanes of any affine function of the parameters. */
NESTOR_INLINE void nk_condition_lanes(double *lanes, const NkInnovation *news) {
    double before = lanes[0];
    double covariance = nk_affine_at(lanes, news->slope) - before;
    double shrink = covariance / (news->variance + sqrt(news->variance));
    lanes[0] += covariance * news->innovation / news->variance;
    for (int j = 0; j < NK_UNKNOWNS; j++)
        lanes[j + 1] += lanes[0] - before - shrink * news->slope[j];
}

/* The Kalman update, one observed field at a time. Returns the step's expected information. */
NESTOR_INLINE double nk_condition(const NkInnerFilterArgs *args, const NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    double information = 0;
    for (int field = 0; field < NK_SEEN_SIZE; field++) {
        const double *residual = NK_ROW(update->scratch->residual, field, cloud.size);
        NkInnovation news = {args->local ? 0 : residual[0], {0}, 1};
        for (int j = 0; j < NK_UNKNOWNS; j++) {
            news.slope[j] = (residual[0] - residual[j + 1]) / nk_lane_reach(args);
            news.variance += news.slope[j] * news.slope[j];
        }
        if (!(news.variance > 1))
            continue;
        for (int i = 0; i < NK_UNKNOWNS; i++)
            nk_condition_lanes(NK_ROW(cloud.position, i, cloud.size), &news);
        for (int later = field + 1; later < NK_SEEN_SIZE; later++)
            nk_condition_lanes(NK_ROW(update->scratch->residual, later, cloud.size), &news);
        information += 0.5 * log(news.variance);
    }
    return information;
}

NESTOR_INLINE void nk_linear_step(const NkInnerFilterArgs *args, int row) {
    const NkModelArgs *model = &args->model;
    NkScratch scratch = nk_own_scratch(&args->scratch);
    NkUpdate update = nk_filter_update(args, &scratch, row);
    NkInnerSet cloud = update.cloud;
    if (model->step == 0)
        nk_start_linear(args, &update);
    if (!nk_filter_has_outcome(args, row))
        return;
    double noise[NK_UNKNOWNS];
    for (int j = 0; j < NK_UNKNOWNS; j++)
        noise[j] = args->local ? 0 : nestor_random_normal(&update.stream);
    for (int i = 0; nk_leads() && i < NK_UNKNOWNS; i++) {
        double *lanes = NK_ROW(cloud.position, i, cloud.size);
        lanes[NK_DRAWN_LANE] = nk_affine_at(lanes, noise);
    }
    nk_sync();
    nk_place_cloud(&update);
    nk_sync();
    NestorStream stream = nk_world_stream(model, NK_FOR_OUTCOME, model->step, row);
    if (args->leads && !nk_from_leader(nk_leads() && nk_outcome_from(&update, NK_DRAWN_LANE, stream,
                                                                     true, model->fault)))
        return;
    nk_sync();
    nk_score_members(&update, 0);
    nk_sync();
    double information =
        nk_leads() && nk_check_linear(&update, noise) ? nk_condition(args, &update) : 0;
    nk_filter_earn(args, &update, information, information);
}

#endif
