#include "pde/scoring.h"

#include "kernel/linalg/algebra.h"

enum { MAX_TRIES = 6 };

/* The step lengths and the largest sd are relative to each unknown's scale. */
static const double DIFFERENCE_STEP = 1e-5;
static const double PRIOR_STEP = 1e-3;
static const double MAX_STEP = 1.5;
static const double MAX_SD = 2;

/* A step is judged by the independent residuals, but may lower the full objective by at most
 * this. */
static const double MAX_LOSS = 100;

static double log_prior(FitObjective objective, const double *position) {
    return objective.with_prior ? position_log_prior(objective.likelihood->problem, position) : 0;
}

double objective_at(FitObjective objective, const double *position, double least) {
    double prior = log_prior(objective, position);
    return prior + pde_log_likelihood(objective.likelihood, position, objective.measurements,
                                      least - prior);
}

/* The objective for independent residuals, up to a constant. The last solve must be at this
 * point. */
static double independent_objective(FitObjective objective, const double *position) {
    const PdeLikelihood *latest = objective.likelihood;
    double sum = 0;
    for (int i = 0; i <= objective.measurements; i++)
        sum += log(latest->precision[i]) -
               latest->precision[i] * latest->residual[i] * latest->residual[i];
    return 0.5 * sum + log_prior(objective, position);
}

/* The information is J J' and the gradient is J e. A row of J, and the vector e, have two values
 * for each residual: one from its mean, and one from its log precision. */
typedef struct {
    double *residual, *precision; /* [residuals] at the current point */
    double *jacobian;             /* [unknowns][2][residuals] */
    double *score;                /* [2][residuals] the vector e */
} Linearisation;

/* For a residual far beyond its sd, the observed information exceeds the expected. Using it keeps
 * the step in a fitted noise from overshooting. */
static double precision_weight(double squared_residual) {
    return sqrt(0.5 * fmax(squared_residual, 1));
}

/* Sets one unknown's row of J, which stays 0 if the PDE can be solved on neither side. */
static void differentiate(FitObjective objective, double *position, int unknown, Linearisation at) {
    const PdeLikelihood *latest = objective.likelihood;
    int count = objective.measurements + 1;
    double *row = NK_ROW(at.jacobian, unknown, 2 * count);
    double kept = position[unknown];
    /* A vague prior's scale may dwarf the value. */
    double step = DIFFERENCE_STEP * fmin(objective.unit[unknown],
                                         fabs(kept) + 0.01 * fmin(objective.unit[unknown], 100));
    bool solved = false;
    for (int side = 1; side >= -1 && !solved; side -= 2) {
        position[unknown] = kept + side * step;
        solved = objective_at(objective, position, -INFINITY) > -INFINITY;
        for (int i = 0; solved && i < count; i++) {
            double weight = precision_weight(at.precision[i] * at.residual[i] * at.residual[i]);
            row[i] = sqrt(at.precision[i]) * (latest->residual[i] - at.residual[i]) / (side * step);
            row[count + i] = weight * log(latest->precision[i] / at.precision[i]) / (side * step);
        }
    }
    position[unknown] = kept;
}

static void add_prior(FitObjective objective, double *position, int unknown, double *gradient,
                      double *information) {
    double kept = position[unknown];
    double step = PRIOR_STEP * objective.unit[unknown];
    double value[3];
    for (int side = -1; side <= 1; side++) {
        position[unknown] = kept + side * step;
        value[side + 1] = log_prior(objective, position);
    }
    position[unknown] = kept;
    *gradient += (value[2] - value[0]) / (2 * step);
    *information += fmax((2 * value[1] - value[0] - value[2]) / (step * step),
                         pow(MAX_SD * objective.unit[unknown], -2));
}

/* The last solve must be at this point. */
static void linearise(Arena *arena, FitObjective objective, double *position, double *gradient,
                      double *information) {
    const PdeLikelihood *latest = objective.likelihood;
    int size = objective.likelihood->problem->unknowns;
    int count = objective.measurements + 1;
    Linearisation at = {
        (double *)arena_copy(arena, latest->residual, (size_t)count * sizeof(double)),
        (double *)arena_copy(arena, latest->precision, (size_t)count * sizeof(double)),
        ARENA_NEW(arena, double, 2 * (size_t)count * (size_t)size),
        ARENA_NEW(arena, double, 2 * count)};
    for (int i = 0; i < count; i++) {
        double standardised = sqrt(at.precision[i]) * at.residual[i];
        at.score[i] = -standardised;
        at.score[count + i] =
            0.5 * (1 - standardised * standardised) / precision_weight(standardised * standardised);
    }
    for (int i = 0; i < size; i++) {
        const double *row = NK_ROW(at.jacobian, i, 2 * count);
        differentiate(objective, position, i, at);
        gradient[i] = nk_dot(row, at.score, 2 * count);
        for (int j = 0; j <= i; j++)
            NK_CELL(information, i, size, j) = NK_CELL(information, j, size, i) =
                nk_dot(row, NK_ROW(at.jacobian, j, 2 * count), 2 * count);
        add_prior(objective, position, i, &gradient[i], NK_ROW(information, i, size) + i);
    }
}

static void damped_step(FitObjective objective, const double *information, double damping,
                        double *factor, double *step) {
    int size = objective.likelihood->problem->unknowns;
    double longest = MAX_STEP;
    copy_doubles(factor, information, (size_t)size * (size_t)size);
    for (int i = 0; i < size; i++)
        NK_CELL(factor, i, size, i) *= 1 + damping;
    nk_cholesky(factor, size);
    nk_solve(factor, step, size);
    for (int i = 0; i < size; i++)
        longest = fmax(longest, fabs(step[i]) / objective.unit[i]);
    scale_doubles(step, MAX_STEP / longest, (size_t)size);
}

ScoringStep scoring_iterate(FitObjective objective, double *position, double *damping,
                            double *information) {
    size_t size = (size_t)objective.likelihood->problem->unknowns;
    ScoringStep result = {objective_at(objective, position, -INFINITY), 0};
    if (!(result.objective > -INFINITY))
        return (ScoringStep){-INFINITY, 0};
    Arena arena = {0};
    double before = independent_objective(objective, position);
    double *gradient = ARENA_NEW(&arena, double, size);
    double *factor = ARENA_NEW(&arena, double, size *size);
    double *trial = ARENA_NEW(&arena, double, size);
    linearise(&arena, objective, position, gradient, information);
    for (int tries = 0; tries < MAX_TRIES && result.gain == 0; tries++) {
        copy_doubles(trial, gradient, size);
        damped_step(objective, information, *damping, factor, trial);
        double promised = nk_dot(trial, gradient, (int)size);
        if (!(promised > 1e-4))
            break;
        add_doubles(trial, 1, position, size);
        double value = objective_at(objective, trial, result.objective - MAX_LOSS);
        double gain = value > -INFINITY ? independent_objective(objective, trial) - before : 0;
        *damping =
            gain > 0.15 * promised ? *damping / 10 : *damping * (gain > 0 ? 2 : 10 + tries * 10);
        if (gain > 0) {
            result = (ScoringStep){value, gain};
            copy_doubles(position, trial, size);
        }
    }
    arena_release(&arena);
    return result;
}
