/* Bayesian D-optimality: a trajectory draws one true value of the unknowns, and earns
 * 1/2 log det(I + prior covariance x Fisher information).
 *
 * In the inner particle set, lane 0 holds the true value, and lane j + 1 the same with unknown j
 * moved a little, so that derivatives are differences between lanes. Each lane carries its own
 * hidden state. The unconstrained values are not needed after the start, and their place is taken
 * by a Cholesky factor of the matrix above. */
#ifndef NK_DESIGN_FISHER_H
#define NK_DESIGN_FISHER_H

#include "kernel/design/belief.h"
#include "kernel/design/inner_filter.h"

/* As a share of the prior's sd. */
#define NK_FISHER_STEP 1e-5

/* The sd of an unknown's prior on the unconstrained scale, given draws from it. */
NESTOR_INLINE double nk_prior_spread(NestorDistribution prior, const double *draws,
                                     const double *weight, int count) {
    if (nestor_is_normal(prior))
        return prior.b;
    double mean = nk_weighted_mean(draws, weight, count);
    return sqrt(nk_weighted_covariance(draws, mean, draws, mean, weight, count));
}

NESTOR_NOINLINE void nk_fisher_start(const NkInnerFilterArgs *args, const NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    nk_inner_filter_start(args, update);
    nk_sync();
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        double *lanes = NK_ROW(set.unconstrained, i, set.size);
        double truth = lanes[0];
        double spread = nk_prior_spread(args->model.problem.prior[i], lanes, set.weight, set.size);
        nk_sync();
        NK_SCALAR_LANES (lane, set.size) {
            lanes[lane] = truth + (lane == i + 1 ? NK_FISHER_STEP * spread : 0);
        }
    }
    nk_inner_constrain(update);
    nk_sync();
    NK_SCALAR_LANES (lane, set.size) {
        /* A lane that has no weight is not integrated. */
        set.weight[lane] = lane <= NK_UNKNOWNS ? 1.0 / (NK_UNKNOWNS + 1) : 0;
        for (int i = 0; i < NK_UNKNOWNS; i++)
            NK_CELL(set.unconstrained, i, set.size, lane) = lane == i;
    }
    nk_sync();
}

/* How far a distribution lies from a nearby one, in two coordinates in which the Fisher information
 * is the identity. */
typedef struct {
    double location, scale;
    bool known; /* false if the family, or the argument that differs, has no formula here */
} NkFisherOffset;

NESTOR_INLINE NkFisherOffset nk_fisher_offset(NestorDistribution from, NestorDistribution to) {
    NkFisherOffset offset = {0, 0, true};
    /* A branch that only one of them takes has no derivative. */
    if (from.family != to.family || nk_same_distribution(from, to))
        return offset;
    double a = to.a - from.a;
    double b = to.b - from.b;
    if (nestor_is_normal(from)) {
        offset.location = a / from.b;
        offset.scale = M_SQRT2 * b / from.b;
    } else if (from.family == NESTOR_STUDENT_T && a == 0) {
        offset.location = sqrt((from.a + 1) / (from.a + 3)) * b / from.c;
        offset.scale = sqrt(2 * from.a / (from.a + 3)) * (to.c - from.c) / from.c;
    } else if (from.family == NESTOR_EXPONENTIAL) {
        offset.scale = a / from.a;
    } else if (from.family == NESTOR_POISSON) {
        offset.location = 2 * (sqrt(to.a) - sqrt(from.a));
    } else if (from.family == NESTOR_NEGATIVE_BINOMIAL && b == 0) {
        offset.location = a / sqrt(from.a + from.a * from.a / from.b);
    } else if (from.family == NESTOR_BERNOULLI) {
        offset.location = a / sqrt(from.a * (1 - from.a));
    } else if (from.family == NESTOR_BINOMIAL && a == 0) {
        offset.location = b * sqrt(from.a / (from.b * (1 - from.b)));
    } else {
        offset.known = false;
    }
    /* A probability that has rounded to 0 or 1 tells nothing. */
    offset.location = nestor_finite(offset.location) ? offset.location : 0;
    offset.scale = nestor_finite(offset.scale) ? offset.scale : 0;
    return offset;
}

NESTOR_INLINE NkCall nk_fisher_call(const NkInnerUpdate *update, const NkBlockInputs *shared,
                                    int lane, NkBlockInputs *inputs, NkParameters *parameters) {
    *inputs = nk_particle_inputs(shared, update->set, lane);
    *parameters = nk_inner_parameters(&update->model->problem, update->set, lane);
    NkCall call = {nk_observation_block(update->last), update->last, inputs, parameters};
    return call;
}

/* Sets each field's row of scratch->residual to [2][unknowns], the gradients of its coordinates. */
NESTOR_NOINLINE void nk_fisher_gradients(const NkInnerUpdate *update) {
    const NkModelArgs *model = update->model;
    const double *seen = nk_observation(&model->paths, update->row, update->last);
    NkBlockInputs shared = nk_observation_inputs(model, update->row, update->last);
    NkBlockInputs inputs;
    NkParameters parameters;
    NkCall call = nk_fisher_call(update, &shared, 0, &inputs, &parameters);
    NkTrace truth;
    nk_trace(&call, NULL, seen, &truth);
    NK_SCALAR_LANES (j, NK_UNKNOWNS) {
        call = nk_fisher_call(update, &shared, j + 1, &inputs, &parameters);
        NkTrace moved;
        nk_trace(&call, NULL, seen, &moved);
        for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
            NkFisherOffset offset = {0, 0, true};
            if (truth.site[i].line && moved.site[i].line)
                offset = nk_fisher_offset(truth.site[i].distribution, moved.site[i].distribution);
            if (!offset.known)
                nk_raise(model->fault, NK_FAULT_NO_FISHER_INFORMATION, &call, &moved, i);
            double *gradient = NK_ROW(update->scratch->residual, i, update->set.size);
            gradient[j] = offset.location / NK_FISHER_STEP;
            gradient[NK_UNKNOWNS + j] = offset.scale / NK_FISHER_STEP;
        }
    }
}

/* Adds x x' to R'R by Givens rotations, where R is upper triangular and has rows of `stride`.
 * Returns the factor by which the determinant of R grows. `x` is overwritten. */
NESTOR_INLINE double nk_add_outer_product(double *factor, int stride, double *x) {
    double growth = 1;
    for (int k = 0; k < NK_UNKNOWNS; k++) {
        if (x[k] == 0)
            continue;
        double *row = NK_ROW(factor, k, stride);
        double length = sqrt(row[k] * row[k] + x[k] * x[k]);
        double cosine = row[k] / length;
        double sine = x[k] / length;
        growth /= cosine;
        row[k] = length;
        for (int i = k + 1; i < NK_UNKNOWNS; i++) {
            double entry = row[i];
            row[i] = cosine * entry + sine * x[i];
            x[i] = cosine * x[i] - sine * entry;
        }
    }
    return growth;
}

NESTOR_INLINE void nk_fisher_step(const NkInnerFilterArgs *args, NkInnerUpdate *update) {
    const NkModelArgs *model = &args->model;
    NkParticleSet set = update->set;
    if (model->step == 0)
        nk_fisher_start(args, update);
    if ((NK_HIDDEN_SIZE > 0 && !nk_belief_predict(update, true)) ||
        !nk_inner_filter_has_observation(args, update->row) ||
        !nk_observe_from_lane(args, update, 0))
        return;
    nk_fisher_gradients(update);
    nk_sync();
    double information = 0;
    for (int i = 0; nk_is_leader() && i < NK_OBSERVED_SIZE; i++) {
        double *gradient = NK_ROW(update->scratch->residual, i, set.size);
        double growth = nk_add_outer_product(set.unconstrained, set.size, gradient);
        information +=
            log(growth * nk_add_outer_product(set.unconstrained, set.size, gradient + NK_UNKNOWNS));
    }
    nk_inner_filter_reward(args, update, information, information);
}

#endif
