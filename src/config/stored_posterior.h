/* The draws of an earlier Bayesian fit, which `priors_from` makes the prior of this run. */
#ifndef CONFIG_STORED_POSTERIOR_H
#define CONFIG_STORED_POSTERIOR_H

#include "config/tree.h"
#include "smc/fit/fit.h"

/* One observation that a posterior is conditioned on. */
typedef struct {
    double fit;           /* its fit's index in a chain of fits, from 0 */
    double field, series; /* hashes of the names; series is 0 for ungrouped data */
    double time;          /* or a hash in its place, if the data have actions or inputs */
    double value;
} UsedValue;

typedef struct {
    size_t count;
    UsedValue *value;
    bool by_time; /* every `time` is a time, and not a hash */
} UsedData;

typedef struct {
    Location location;           /* where the run file names it */
    Names names;                 /* none if the run has no such prior */
    NestorDistribution *support; /* [names.count] */
    size_t draws;
    const double *value; /* [draws][names.count] */
    UsedData used;
    bool converged;
} StoredPosterior;

/* Fits the problem's joint prior to the draws. Its members must have been chosen. */
void posterior_as_prior(Arena *arena, const StoredPosterior *posterior, Problem *problem);

/* A warning if the joint prior fits its draws badly, or NULL. */
const char *posterior_warning(const Problem *problem);

/* Adds the joint prior's error to the standard error of a finished fit's log evidence. Gives the
 * fit a warning if the prior cannot be trusted where the new posterior lies. */
void stored_posterior_widen_evidence_error(Arena *arena, const StoredPosterior *posterior,
                                           Fit *fit);

#endif
