/* Log likelihoods of many parameter vectors at once, by the inference's method. A vector that makes
 * a distribution invalid gets -inf. */
#ifndef SMC_FILTER_LIKELIHOOD_H
#define SMC_FILTER_LIKELIHOOD_H

#include "base/statistics.h"
#include "smc/filter/batch.h"

/* The limit on the particles that tuning may choose for a filter. */
enum { MAX_TUNED_PARTICLES = 32768 };

typedef struct {
    FilterBatch *filters;
    int count, particles;
    double *value;    /* [count] of the data so far */
    NkRandomKey *cue; /* [count] the caller may change these before each block of times */
    double *lanes;    /* [filters][args.memory_length] host copy for FILTER_EXACT, or NULL */
} Likelihood;

Likelihood likelihood_create(Memory *memory, Inference *inference, int count, int particles);

/* Not collective. Takes unconstrained[count][unknowns], and sets keys for fresh random numbers. */
void likelihood_place(const Likelihood *likelihood, const double *position);

/* Continues over times [first, end). At time index 0 the filters start afresh. */
Status likelihood_run(const Likelihood *likelihood, int first, int end);

/* Asks for `replicates` independent filters at each of `count` parameter vectors. */
typedef struct {
    const double *position; /* [count][unknowns] */
    int count, particles, replicates;
    int rows; /* how many to filter from the start; 0 for all */
} Trials;

/* Sets log_likelihood[count][replicates]. The filters run in waves, so memory is bounded. */
Status likelihood_each(Inference *inference, Trials trials, double *value);

/* Sets mean[count] to the log of the replicates' mean likelihood. A deterministic method runs only
 * one replicate. */
Status likelihood_mean(Inference *inference, Trials trials, LogMean *mean);

/* Moves *particles towards the number at which the log likelihood has this variance. It grows by a
 * factor of at most `max_growth`. */
Status likelihood_tune(Inference *inference, const double *position, double variance,
                       double most_growth, int *particles);

/* Sets width[unknowns] to roughly the sd that the likelihood gives each unknown, with the others
 * fixed. */
Status likelihood_widths(Inference *inference, const double *position, int particles,
                         double *width);

/* Chooses starting points unconstrained[count][unknowns]: of many draws from the prior, those with
 * the highest posterior density. The first `given` of them keep the values that the run file
 * gives. */
Status likelihood_starts(Inference *inference, int particles, int given, int count,
                         double *position);

#endif
