/* Convergence diagnostics: rank-normalised split R-hat and bulk ESS (Vehtari, Gelman, Simpson,
 * Carpenter and Burkner, 2021), and the ESS of draws that fall into independent clusters. */
#ifndef NUMERICS_MCMC_DIAGNOSTICS_H
#define NUMERICS_MCMC_DIAGNOSTICS_H

#include "base/arena.h"

#define MAX_RHAT 1.05
enum { MIN_ESS = 100 };

typedef struct {
    double rhat; /* the larger of the bulk and the folded rank-normalised split R-hats */
    double ess;  /* the bulk ESS */
} McmcDiagnostics;

/* Returns [count] normal scores: the standard normal quantile of each rank. */
const double *mcmc_normal_scores(Arena *arena, size_t count);

/* Diagnoses value[draws][chains], given normal_score[draws x chains] from mcmc_normal_scores. The
 * results are NaN if there are under 4 draws, or the values are all equal. */
McmcDiagnostics mcmc_diagnose(const double *value, int draws, int chains,
                              const double *normal_score);

/* Draws that fall into independent clusters, such as chains or islands. */
typedef struct {
    const double *label; /* [count] equal within a cluster, whose draws are contiguous */
    int count;
} Clusters;

/* The effective number of clusters: 1 over the sum of their squared fractions of the draws. */
double clusters_effective_count(Clusters clusters);

/* The ESS of the mean of value[count], from the variance between the clusters. */
double clusters_ess(Clusters clusters, const double *value);

#endif
