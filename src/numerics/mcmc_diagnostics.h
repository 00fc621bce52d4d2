/* How well Markov chains have mixed (Vehtari, Gelman, Simpson, Carpenter and Burkner, 2021). */
#ifndef NUMERICS_MCMC_DIAGNOSTICS_H
#define NUMERICS_MCMC_DIAGNOSTICS_H

#include "base/arena.h"

#define MAX_RHAT 1.05
enum { FEWEST_EFFECTIVE = 100 };

typedef struct {
    double rhat; /* of split chains, by rank: the worse of the values' and their distances' */
    double ess;  /* in the bulk */
} Mixing;

/* [count] the normal quantile of each rank. */
const double *normal_scores(Arena *arena, size_t count);

/* For value[draws][chains], with the normal scores of as many ranks. NaN if they are too few, or
 * never change. */
Mixing chains_mixing(const double *value, int draws, int chains, const double *by_rank);

/* Draws that fall into independent clusters, such as chains or islands. */
typedef struct {
    const double *label; /* [count] equal within a cluster, whose draws lie together */
    int count;
} Clusters;

/* 1 over the sum of the clusters' squared shares of the draws. */
double clusters_effective(Clusters clusters);

/* The number of independent draws whose mean would vary as that of value[count] does. */
double clusters_effective_size(Clusters clusters, const double *value);

#endif
