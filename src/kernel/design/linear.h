/* The exact posterior of a conditionally linear model: normal priors on the unconstrained
 * parameters, and normal observations of known sd whose means are linear in those parameters.
 *
 * The posterior is stored in an inner particle set: lane 0 holds its mean, and lane j + 1 the mean
 * plus column j of a square root of its covariance. The residuals of those lanes are all that a
 * Kalman update needs. One more lane holds a posterior draw, which generates the observation and
 * tests the linearity.
 *
 * The same kernel runs the `local` filter of fisher.h. */
#ifndef NK_DESIGN_LINEAR_H
#define NK_DESIGN_LINEAR_H

#include "kernel/design/fisher.h"

enum { NK_DRAWN_LANE = NK_UNKNOWNS + 1 };

/* The value of an affine function at mean + square root x z, given its values in the lanes. */
NESTOR_INLINE double nk_affine_at(const double *lanes, const double *z) {
    double value = lanes[0];
    for (int j = 0; j < NK_UNKNOWNS; j++)
        value += z[j] * (lanes[j + 1] - lanes[0]);
    return value;
}

NESTOR_INLINE void nk_linear_start(const NkInnerFilterArgs *args, const NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    nk_inner_filter_start(args, update);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        NestorDistribution prior = args->model.problem.prior[i];
        double *lanes = NK_ROW(set.unconstrained, i, set.size);
        NK_SCALAR_LANES (lane, set.size) {
            lanes[lane] = prior.a + (lane == i + 1 ? prior.b : 0);
        }
    }
    NK_SCALAR_LANES (lane, set.size) {
        set.weight[lane] = lane == NK_DRAWN_LANE ? 1 : 0;
    }
    nk_sync();
}

/* Checks that the drawn lane's residuals are the affine interpolation of the other lanes', and that
 * they account for all of the change in log density. Otherwise records a fault. */
NESTOR_INLINE bool nk_check_linear(const NkInnerUpdate *update, const double *noise) {
    const NkModelArgs *model = update->model;
    const double *log_increment = update->scratch->log_increment;
    double unexplained = log_increment[NK_DRAWN_LANE] - log_increment[0];
    double scale = 1 + fabs(log_increment[0]);
    bool linear = true;
    for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
        const double *residual = NK_ROW(update->scratch->residual, i, update->set.size);
        double drawn = residual[NK_DRAWN_LANE];
        if (!nestor_finite(nk_observation(&model->paths, update->row, model->step)[i]))
            continue;
        linear &= fabs(nk_affine_at(residual, noise) - drawn) <= 1e-4 * (1 + fabs(residual[0]));
        unexplained += 0.5 * (drawn * drawn - residual[0] * residual[0]);
    }
    if (linear && fabs(unexplained) <= 1e-6 * scale)
        return true;
    NkBlockInputs inputs = nk_observation_inputs(model, update->row, model->step);
    NkParameters parameters = nk_inner_parameters(&model->problem, update->set, NK_DRAWN_LANE);
    NkCall call = {nk_observation_block(model->step), model->step, &inputs, &parameters};
    return nk_raise(model->fault, NK_FAULT_NOT_LINEAR, &call, NULL, -1);
}

/* One field's standardised innovation, and its prediction's derivative along each column of the
 * square root. */
typedef struct {
    double value, gradient[NK_UNKNOWNS];
    double variance; /* of the innovation */
} NkInnovation;

/* Potter's square-root update, applied to the lanes of any affine function of the parameters. */
NESTOR_INLINE void nk_potter_update(double *lanes, const NkInnovation *innovation) {
    double before = lanes[0];
    double covariance = nk_affine_at(lanes, innovation->gradient) - before;
    double potter_gain = covariance / (innovation->variance + sqrt(innovation->variance));
    lanes[0] += covariance * innovation->value / innovation->variance;
    for (int j = 0; j < NK_UNKNOWNS; j++)
        lanes[j + 1] += lanes[0] - before - potter_gain * innovation->gradient[j];
}

/* The Kalman update, one observed field at a time. Returns the step's expected information. */
NESTOR_INLINE double nk_linear_condition(const NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    double information = 0;
    for (int field = 0; field < NK_OBSERVED_SIZE; field++) {
        const double *residual = NK_ROW(update->scratch->residual, field, set.size);
        NkInnovation innovation = {residual[0], {0}, 1};
        for (int j = 0; j < NK_UNKNOWNS; j++) {
            innovation.gradient[j] = residual[0] - residual[j + 1];
            innovation.variance += innovation.gradient[j] * innovation.gradient[j];
        }
        if (!(innovation.variance > 1))
            continue;
        for (int i = 0; i < NK_UNKNOWNS; i++)
            nk_potter_update(NK_ROW(set.unconstrained, i, set.size), &innovation);
        for (int later = field + 1; later < NK_OBSERVED_SIZE; later++)
            nk_potter_update(NK_ROW(update->scratch->residual, later, set.size), &innovation);
        information += 0.5 * log(innovation.variance);
    }
    return information;
}

NESTOR_INLINE void nk_linear_step(const NkInnerFilterArgs *args, int row) {
    if (nk_inner_filter_is_idle(args, row))
        return;
    const NkModelArgs *model = &args->model;
    NkScratch scratch = nk_team_scratch(&args->scratch);
    NkInnerUpdate update = nk_inner_update(args, &scratch, row);
    NkParticleSet set = update.set;
    if (args->local) {
        nk_fisher_step(args, &update);
        return;
    }
    if (model->step == 0)
        nk_linear_start(args, &update);
    if (!nk_inner_filter_has_observation(args, row))
        return;
    double noise[NK_UNKNOWNS];
    for (int j = 0; j < NK_UNKNOWNS; j++)
        noise[j] = nestor_random_normal(&update.stream);
    for (int i = 0; nk_is_leader() && i < NK_UNKNOWNS; i++) {
        double *lanes = NK_ROW(set.unconstrained, i, set.size);
        lanes[NK_DRAWN_LANE] = nk_affine_at(lanes, noise);
    }
    nk_sync();
    nk_inner_constrain(&update);
    if (!nk_observe_from_lane(args, &update, NK_DRAWN_LANE))
        return;
    nk_score_states(&update, 0);
    nk_sync();
    double information =
        nk_is_leader() && nk_check_linear(&update, noise) ? nk_linear_condition(&update) : 0;
    nk_inner_filter_reward(args, &update, information, information);
}

#endif
