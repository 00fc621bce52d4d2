/* `priors_from`: the draws of a Bayesian fit, as the prior of another run. */
#ifndef IO_HDF5_POSTERIOR_FILE_H
#define IO_HDF5_POSTERIOR_FILE_H

#include "config/tree.h"
#include "smc/fit/fit.h"

/* One observation that a posterior is conditioned on. */
typedef struct {
    double fit;           /* in a chain of fits, from 0 */
    double field, series; /* hashes of their names; 0 for data that are not grouped */
    double time;          /* or a hash that stands for it, where rows have actions or inputs */
    double value;
} UsedValue;

typedef struct {
    size_t count;
    UsedValue *value;
    bool by_time; /* no time is such a hash */
} UsedData;

typedef struct {
    Place place;                 /* where the run file names it */
    Names names;                 /* none if the run has no such prior */
    NestorDistribution *support; /* [names.count] */
    size_t draws;
    const double *value; /* [draws][names.count] */
    UsedData used;
    bool converged;
} StoredPosterior;

/* Collective. Adds the draws' hash to *digest. */
Status posterior_read(Arena *arena, const char *path, Place named_at, const Model *model,
                      uint64_t *digest, StoredPosterior *posterior);

/* Fills in the joint prior, whose members have been chosen. */
void posterior_as_prior(Arena *arena, const StoredPosterior *posterior, Problem *problem);

/* What is wrong with the joint prior, or NULL. */
const char *posterior_doubt(const Problem *problem);

/* Adds the joint prior's error to that of a concluded fit's evidence, and doubts the fit if the
 * prior cannot be trusted where the new posterior lies. */
void posterior_qualify_fit(Arena *arena, const StoredPosterior *posterior, Fit *fit);

#endif
