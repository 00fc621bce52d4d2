/* Adaptive importance sampling of a posterior, for a costly likelihood without noise (a PDE's).
 *
 * Draws come in stages, each from a fixed mixture. The next mixture is fitted to the draws of all
 * stages, weighted as in AMIS (Cornuet, Marin, Mira and Robert, 2012). The result uses only the
 * last stage, whose draws have not shaped their own proposal, so its evidence is unbiased.
 *
 * The weights cannot reveal that a proposal covers only part of a thin, curved ridge. For such a
 * posterior the stages start from a tempered likelihood, whose ridge is wide, and narrow as the
 * exponent rises to 1. */
#ifndef SMC_FIT_IMPORTANCE_H
#define SMC_FIT_IMPORTANCE_H

#include "numerics/mixture.h"
#include "numerics/newton.h"
#include "smc/fit/fit.h"

enum { IMPORTANCE_MAX_STAGES = 40 };

typedef struct {
    const Problem *problem;
    uint32_t seed;
    int target_ess;
    int max_draws; /* each costs one likelihood */
} ImportancePlan;

typedef struct {
    ImportancePlan plan;
    int capacity; /* the most components in a mixture */
    struct {
        /* Draws so far, and the count at which the stage is next reviewed. */
        double count, next_review;
        double stage, finished, has_ridge;
        double exponent;       /* of the likelihood; the caller sets the first */
        double pilots;         /* stages that ended without raising the exponent */
        double expected_draws; /* an estimate of the final count, for progress */
        double first_draw[IMPORTANCE_MAX_STAGES]; /* of each stage */
    } state;
    double *mixtures; /* [IMPORTANCE_MAX_STAGES] mixtures */
    double *draws;    /* [max_draws] unconstrained parameters, each followed by its log densities */
} Importance;

/* Adds the sampler's checkpoint fields to `resumable`. */
Importance *importance_create(Memory *memory, Resumable *resumable, ImportancePlan plan);

/* The caller fills this with the tempered posterior's modes before the first step. */
Mixture importance_first_mixture(const Importance *sampler);

/* Takes at most `batch` more draws; the final result does not depend on that number. Collective if
 * `log_likelihood` is. */
Status importance_step(Importance *sampler, NewtonObjective log_likelihood, int batch);

typedef struct {
    double ess, pareto_k;
    int stages;
} ImportanceReport;

/* Sets the fit's equally weighted draws, estimates, intervals, evidence and warning. */
Status importance_conclude(const Importance *sampler, Fit *fit, ImportanceReport *report);

#endif
