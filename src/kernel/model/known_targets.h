/* Makes particles agree with the true values of a design's targets, known_targets[parameters]. */
#ifndef NK_MODEL_KNOWN_TARGETS_H
#define NK_MODEL_KNOWN_TARGETS_H

#include "kernel/model/blocks.h"
#include "kernel/model/derived_targets.h"

NESTOR_INLINE void nk_call_derive(double *derived, const double *parameters) {
#if NK_DERIVED_TARGETS
    nestor_derive((struct nestor_DERIVED *)derived, (const struct nestor_PARAMS *)parameters);
#else
    (void)derived, (void)parameters;
#endif
}

/* Solves for each particle's pivots, and adds its log weight to log_weight[count]. A particle with
 * no solution keeps the true pivots, and has a weight of 0. */
NESTOR_NOINLINE void nk_fix_derived_targets(const NkProblem *problem, const double *known_targets,
                                            double *value, double *log_weight, int count) {
    const NkDerivedTarget *target = problem->derived_target;
    NkParameters known = nk_known_parameters(problem);
    NkParameters parameters = known;
    double derived[NK_AT_LEAST_ONE(NK_DERIVED_SIZE)] = {0};
    NkPivotEquations equations = {NK_DERIVED_TARGETS, target,           problem->prior,
                                  nk_call_derive,     parameters.value, derived};
    for (int i = 0; i < NK_UNKNOWNS; i++)
        parameters.value[nk_unknown_index[i]] = known_targets[nk_unknown_index[i]];
    double wanted[NK_MAX_DERIVED_TARGETS] = {0};
    double start[NK_MAX_DERIVED_TARGETS] = {0};
    nk_scaled_targets(&equations, wanted);
    for (int i = 0; i < NK_DERIVED_TARGETS; i++) {
        double truth =
            nk_unconstrain(problem->prior[target[i].pivot], parameters.value[target[i].parameter]);
        start[i] = (nestor_finite(truth) ? truth : 0) / target[i].scale;
    }
    NK_SCALAR_LANES (lane, count) {
        double point[NK_MAX_DERIVED_TARGETS] = {0};
        for (int i = 0; i < NK_DERIVED_TARGETS; i++)
            point[i] = start[i];
        parameters = nk_with_unknowns(&known, value, count, lane);
        double solved = nk_pivot_log_weight(&equations, wanted, point);
        for (int i = 0; solved > -INFINITY && i < NK_DERIVED_TARGETS; i++)
            NK_CELL(value, target[i].pivot, count, lane) = parameters.value[target[i].parameter];
        log_weight[lane] += solved;
    }
}

/* Overwrites the targets' values with the known ones, if there are any. Their unconstrained
 * coordinates remain, but the model never sees them. So a set that knows the targets needs no
 * special case: those coordinates just follow their prior. Derived targets add to
 * log_weight[count]. */
NESTOR_INLINE void nk_fix_targets(const NkProblem *problem, const double *known_targets,
                                  double *value, double *log_weight, int count) {
    for (int i = 0; known_targets && i < NK_UNKNOWNS; i++)
        if (problem->is_target[i])
            nk_fill(NK_ROW(value, i, count), known_targets[nk_unknown_index[i]], count);
    if (NK_DERIVED_TARGETS && known_targets)
        nk_fix_derived_targets(problem, known_targets, value, log_weight, count);
}

#endif
