/* Fisher scoring with the damping of Levenberg (1944) and Marquardt (1963). It takes the residuals
 * of a PDE's measurements as independent, and so needs only first differences: an iteration costs
 * about a solve for each unknown. The calls are made within a task of pde/likelihood.h. */
#ifndef PDE_SCORING_H
#define PDE_SCORING_H

#include "pde/likelihood.h"

typedef struct {
    PdeLikelihood *likelihood;
    const double *scale; /* [unknowns] a large but plausible change in each */
    int measurements;    /* how many of the earliest are fitted */
    bool with_prior;
} FitObjective;

typedef struct {
    double objective;   /* the full log-likelihood or log posterior, where the iteration ended */
    double improvement; /* in the objective for independent residuals; 0 if no step was taken */
} ScoringStep;

/* The log-likelihood, plus the log prior if with_prior. Under `cutoff` it may be minus infinity. */
double scoring_objective(FitObjective objective, const double *unconstrained, double cutoff);

/* Moves unconstrained[unknowns], and adapts *damping. Sets information[unknowns][unknowns] at the
 * old point, with a floor that makes it positive definite. */
ScoringStep scoring_iterate(FitObjective objective, double *unconstrained, double *damping,
                            double *information);

#endif
