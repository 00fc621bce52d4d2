#include "pde/scoring.h"

#include "kernel/linalg/small_dense.h"
#include "numerics/differences.h"

enum { MAX_TRIES = 6 };

/* The step lengths and the largest sd are relative to each unknown's scale. */
static const double DIFFERENCE_STEP = 1e-5;
static const double PRIOR_STEP = 1e-3;
static const double MAX_STEP = 1.5;
static const double MAX_SD = 2;

/* A step is judged by the independent residuals, but may lower the full objective by at most
 * this. */
static const double MAX_LOSS = 100;

static double log_prior(FitObjective objective, const double *unconstrained) {
    return objective.with_prior ? transform_log_prior(objective.likelihood->problem, unconstrained)
                                : 0;
}

double scoring_objective(FitObjective objective, const double *unconstrained, double cutoff) {
    double prior = log_prior(objective, unconstrained);
    return prior + pde_log_likelihood(objective.likelihood, unconstrained, objective.measurements,
                                      cutoff - prior);
}

/* The objective for independent residuals, up to a constant. The last solve must be at this
 * point. */
static double independent_objective(FitObjective objective, const double *unconstrained) {
    const PdeLikelihood *last_solve = objective.likelihood;
    double sum = 0;
    for (int i = 0; i <= objective.measurements; i++)
        sum += log(last_solve->precision[i]) -
               last_solve->precision[i] * last_solve->residual[i] * last_solve->residual[i];
    return 0.5 * sum + log_prior(objective, unconstrained);
}

/* The information is J J' and the gradient is J e. A row of J, and the vector e, have two values
 * for each residual: one from its mean, and one from its log precision. */
typedef struct {
    double *residual, *precision; /* [residuals] at the current point */
    double *jacobian;             /* [unknowns][2][residuals] */
    double *standardised;         /* [2][residuals] the vector e */
} Linearisation;

/* For a residual far beyond its sd, the observed information exceeds the expected. Using it keeps
 * the step in a fitted noise from overshooting. */
static double precision_weight(double squared_residual) {
    return sqrt(0.5 * fmax(squared_residual, 1));
}

/* Sets one unknown's row of J, which stays 0 if the PDE can be solved on neither side. */
static void differentiate(FitObjective objective, double *unconstrained, int unknown,
                          Linearisation linear) {
    const PdeLikelihood *last_solve = objective.likelihood;
    int count = objective.measurements + 1;
    double *row = NK_ROW(linear.jacobian, unknown, 2 * count);
    double original = unconstrained[unknown];
    /* A vague prior's scale may dwarf the value. */
    double step =
        DIFFERENCE_STEP *
        fmin(objective.scale[unknown], fabs(original) + 0.01 * fmin(objective.scale[unknown], 100));
    bool solved = false;
    for (int side = 1; side >= -1 && !solved; side -= 2) {
        unconstrained[unknown] = original + side * step;
        solved = scoring_objective(objective, unconstrained, -INFINITY) > -INFINITY;
        for (int i = 0; solved && i < count; i++) {
            double weight =
                precision_weight(linear.precision[i] * linear.residual[i] * linear.residual[i]);
            row[i] = sqrt(linear.precision[i]) * (last_solve->residual[i] - linear.residual[i]) /
                     (side * step);
            row[count + i] =
                weight * log(last_solve->precision[i] / linear.precision[i]) / (side * step);
        }
    }
    unconstrained[unknown] = original;
}

/* Sets the log prior's gradient and information in one unknown, the latter with a floor. */
static void differentiate_prior(FitObjective objective, double *unconstrained, int unknown,
                                double *gradient, double *information) {
    double original = unconstrained[unknown];
    double step = PRIOR_STEP * objective.scale[unknown];
    double value[3];
    for (int i = 0; i < stencil_points(1); i++) {
        stencil_point(1, &original, &step, i, &unconstrained[unknown]);
        value[i] = log_prior(objective, unconstrained);
    }
    unconstrained[unknown] = original;
    stencil_gradient(1, &step, value, 1, gradient);
    stencil_information(1, &step, value, information);
    *information = fmax(*information, pow(MAX_SD * objective.scale[unknown], -2));
}

/* The last solve must be at this point. */
static void linearise(Arena *arena, FitObjective objective, double *unconstrained, double *gradient,
                      double *information) {
    const PdeLikelihood *last_solve = objective.likelihood;
    int size = objective.likelihood->problem->unknowns;
    int count = objective.measurements + 1;
    Linearisation linear = {
        (double *)arena_copy(arena, last_solve->residual, (size_t)count * sizeof(double)),
        (double *)arena_copy(arena, last_solve->precision, (size_t)count * sizeof(double)),
        ARENA_NEW(arena, double, 2 * (size_t)count * (size_t)size),
        ARENA_NEW(arena, double, 2 * count)};
    for (int i = 0; i < count; i++) {
        double standardised = sqrt(linear.precision[i]) * linear.residual[i];
        linear.standardised[i] = -standardised;
        linear.standardised[count + i] =
            0.5 * (1 - standardised * standardised) / precision_weight(standardised * standardised);
    }
    for (int i = 0; i < size; i++) {
        const double *row = NK_ROW(linear.jacobian, i, 2 * count);
        differentiate(objective, unconstrained, i, linear);
        double prior_information = 0;
        differentiate_prior(objective, unconstrained, i, &gradient[i], &prior_information);
        gradient[i] += nk_dot(row, linear.standardised, 2 * count);
        for (int j = 0; j <= i; j++)
            NK_CELL(information, i, size, j) = NK_CELL(information, j, size, i) =
                nk_dot(row, NK_ROW(linear.jacobian, j, 2 * count), 2 * count);
        NK_CELL(information, i, size, i) += prior_information;
    }
}

static void damped_step(FitObjective objective, const double *information, double damping,
                        double *factor, double *step) {
    int size = objective.likelihood->problem->unknowns;
    double step_norm = MAX_STEP;
    copy_doubles(factor, information, (size_t)size * (size_t)size);
    for (int i = 0; i < size; i++)
        NK_CELL(factor, i, size, i) *= 1 + damping;
    nk_cholesky(factor, size);
    nk_cholesky_solve(factor, step, size);
    for (int i = 0; i < size; i++)
        step_norm = fmax(step_norm, fabs(step[i]) / objective.scale[i]);
    scale_doubles(step, MAX_STEP / step_norm, (size_t)size);
}

ScoringStep scoring_iterate(FitObjective objective, double *unconstrained, double *damping,
                            double *information) {
    size_t size = (size_t)objective.likelihood->problem->unknowns;
    ScoringStep result = {scoring_objective(objective, unconstrained, -INFINITY), 0};
    if (!(result.objective > -INFINITY))
        return (ScoringStep){-INFINITY, 0};
    SCOPED_ARENA(arena);
    double old_objective = independent_objective(objective, unconstrained);
    double *gradient = ARENA_NEW(&arena, double, size);
    double *factor = ARENA_NEW(&arena, double, size *size);
    double *proposal = ARENA_NEW(&arena, double, size);
    linearise(&arena, objective, unconstrained, gradient, information);
    for (int tries = 0; tries < MAX_TRIES && result.improvement == 0; tries++) {
        copy_doubles(proposal, gradient, size);
        damped_step(objective, information, *damping, factor, proposal);
        double predicted = nk_dot(proposal, gradient, (int)size);
        if (!(predicted > 1e-4))
            break;
        add_doubles(proposal, 1, unconstrained, size);
        double value = scoring_objective(objective, proposal, result.objective - MAX_LOSS);
        double improvement =
            value > -INFINITY ? independent_objective(objective, proposal) - old_objective : 0;
        *damping = improvement > 0.15 * predicted
                       ? *damping / 10
                       : *damping * (improvement > 0 ? 2 : 10 + tries * 10);
        if (improvement > 0) {
            result = (ScoringStep){value, improvement};
            copy_doubles(unconstrained, proposal, size);
        }
    }
    return result;
}
