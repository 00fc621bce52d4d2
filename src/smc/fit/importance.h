/* A posterior by adaptive importance sampling, for a likelihood that has no noise and is costly.
 *
 * Draws come in stages, each from a fixed mixture. The next mixture is fitted to the draws of all
 * stages, weighted as in AMIS (Cornuet, Marin, Mira and Robert, 2012). The answer uses only the
 * last stage, whose draws have not shaped their own proposal, so its evidence is unbiased.
 *
 * No weight can show that a proposal covers only part of a thin, curved ridge. For such a posterior
 * the stages start from a tempered likelihood, whose ridge is wide, and close in on it from
 * outside. */
#ifndef SMC_FIT_IMPORTANCE_H
#define SMC_FIT_IMPORTANCE_H

#include "numerics/mixture.h"
#include "numerics/newton.h"
#include "smc/fit/fit.h"

enum { IMPORTANCE_MAX_STAGES = 40 };

typedef struct {
    const Problem *problem;
    uint32_t seed;
    int effective; /* the effective sample size that is wanted */
    int budget;    /* the most likelihoods that may be taken */
} ImportancePlan;

typedef struct {
    ImportancePlan plan;
    int capacity; /* of a mixture */
    struct {
        double count, planned; /* draws so far, and when they are next judged */
        double stage, finished, has_ridge;
        double exponent;                     /* of the likelihood. The caller sets the first */
        double pilots;                       /* stages that have ended at an exponent of 1 */
        double expected;                     /* draws in all, as a guess */
        double first[IMPORTANCE_MAX_STAGES]; /* each stage's first draw */
    } state;
    double *mixtures; /* one for each stage */
    double *draws;    /* [budget] positions, each with its densities */
} Importance;

/* Adds its state to the course's. */
Importance *importance_create(Memory *memory, Resumable *resumable, ImportancePlan plan);

/* The caller fills this with the tempered posterior's modes before the first step. */
Mixture importance_first_mixture(const Importance *sampler);

/* Collective if the log-likelihood is. The result does not depend on `batch`, the most draws. */
Status importance_step(Importance *sampler, NewtonObjective log_likelihood, int batch);

typedef struct {
    double ess, pareto_k;
    int stages;
} ImportanceReport;

/* Sets the fit's equally weighted draws, its estimates and intervals, its evidence and its doubt.
 */
Status importance_conclude(const Importance *sampler, Fit *fit, ImportanceReport *report);

#endif
