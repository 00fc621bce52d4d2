/* Conditions the prior on derived targets, g(theta) = g*. Each target is solved for an unknown of
 * its own, its pivot. By a change of variables, the other unknowns then have their prior times the
 * weight
 *
 *   p(pivots) / |det dg / d pivots|.
 *
 * That needs a unique solution, which numerics/pivots.c checks. */
#ifndef NK_MODEL_DERIVED_TARGETS_H
#define NK_MODEL_DERIVED_TARGETS_H

#include "kernel/linalg/small_dense.h"
#include "kernel/model/model_args.h"
#include "kernel/model/unconstrained.h"

/* The equations for one particle's pivots. */
typedef struct {
    int count;
    const NkDerivedTarget *target;   /* [count] */
    const NestorDistribution *prior; /* [unknowns] */
    void (*derive)(double *derived, const double *parameters);
    double *parameters; /* the particle's; the solver changes its pivots */
    double *derived;    /* workspace for DERIVE */
} NkPivotEquations;

/* Sets scaled[count] to the targets at the current parameters, on their own scales. */
NESTOR_INLINE void nk_scaled_targets(const NkPivotEquations *equations, double *scaled) {
    equations->derive(equations->derived, equations->parameters);
    for (int i = 0; i < equations->count; i++) {
        NkDerivedTarget target = equations->target[i];
        double value = equations->derived[target.element];
        scaled[i] = (target.floor > 0 ? asinh(value / target.floor) : value) / target.sd;
    }
}

/* Moves the pivots to `point`, whose coordinates are in units of their scales. Returns the squared
 * norm of the residual. */
NESTOR_INLINE double nk_pivot_residual(const NkPivotEquations *equations, const double *point,
                                       const double *wanted, double *residual) {
    for (int i = 0; i < equations->count; i++) {
        NkDerivedTarget target = equations->target[i];
        equations->parameters[target.parameter] =
            nk_constrain(equations->prior[target.pivot], target.scale * point[i]);
    }
    nk_scaled_targets(equations, residual);
    for (int i = 0; i < equations->count; i++)
        residual[i] -= wanted[i];
    return nk_dot(residual, residual, equations->count);
}

/* Sets Newton's step, from forward differences, and returns log |det Jacobian|. */
NESTOR_INLINE double nk_pivot_step(const NkPivotEquations *equations, double *point,
                                   const double *wanted, const double *residual, double *step) {
    int count = equations->count;
    double column[NK_MAX_DERIVED_TARGETS][NK_MAX_DERIVED_TARGETS] = {{0}};
    double gram[NK_MAX_DERIVED_TARGETS * NK_MAX_DERIVED_TARGETS] = {0};
    for (int j = 0; j < count; j++) {
        double centre = point[j];
        point[j] += 1e-6;
        nk_pivot_residual(equations, point, wanted, column[j]);
        for (int i = 0; i < count; i++)
            column[j][i] = (column[j][i] - residual[i]) / (point[j] - centre);
        point[j] = centre;
        for (int k = 0; k <= j; k++)
            NK_CELL(gram, j, count, k) = nk_dot(column[j], column[k], count);
        step[j] = -nk_dot(column[j], residual, count);
    }
    double log_determinant = nk_cholesky(gram, count);
    nk_cholesky_solve(gram, step, count);
    return log_determinant;
}

/* Solves scaled targets = wanted[count] by Newton's method in a trust region, from and into
 * point[count]. Returns log |det Jacobian| at the solution, or NaN if it finds none. */
NESTOR_INLINE double nk_solve_pivots(const NkPivotEquations *equations, const double *wanted,
                                     double *point) {
    enum { MAX_ITERATIONS = 60 };
    int count = equations->count;
    double residual[NK_MAX_DERIVED_TARGETS] = {0};
    double norm = nk_pivot_residual(equations, point, wanted, residual);
    double radius = 8;
    for (int iteration = 0; iteration < MAX_ITERATIONS && radius > 1e-7; iteration++) {
        double step[NK_MAX_DERIVED_TARGETS] = {0};
        double log_determinant = nk_pivot_step(equations, point, wanted, residual, step);
        double length = sqrt(nk_dot(step, step, count));
        if (!(length < INFINITY))
            break;
        double trial[NK_MAX_DERIVED_TARGETS] = {0};
        double trial_residual[NK_MAX_DERIVED_TARGETS] = {0};
        for (int i = 0; i < count; i++)
            trial[i] = point[i] + (length > radius ? radius / length : 1) * step[i];
        double trial_norm = nk_pivot_residual(equations, trial, wanted, trial_residual);
        bool converged = length < 1e-4 && trial_norm < 1e-12;
        bool accepted = converged || trial_norm < norm;
        radius = accepted ? nestor_max(radius, 2 * nestor_min(length, radius))
                          : nestor_min(length, radius) / 4;
        norm = accepted ? trial_norm : norm;
        for (int i = 0; accepted && i < count; i++) {
            point[i] = trial[i];
            residual[i] = trial_residual[i];
        }
        if (converged)
            return log_determinant;
    }
    return NAN;
}

/* As nk_solve_pivots, but returns the particle's log weight, up to a constant; or -inf. */
NESTOR_INLINE double nk_pivot_log_weight(const NkPivotEquations *equations, const double *wanted,
                                         double *point) {
    double log_weight = -nk_solve_pivots(equations, wanted, point);
    for (int i = 0; i < equations->count; i++) {
        NkDerivedTarget target = equations->target[i];
        log_weight += nk_log_prior(equations->prior[target.pivot], target.scale * point[i],
                                   equations->parameters[target.parameter]);
    }
    return log_weight < INFINITY ? log_weight : -INFINITY;
}

#endif
