/* Log likelihoods of many parameter vectors at once, by the inference's method. A vector that makes
 * a distribution invalid gets -inf. */
#ifndef SMC_FILTER_LIKELIHOOD_H
#define SMC_FILTER_LIKELIHOOD_H

#include "base/statistics.h"
#include "smc/filter/methods.h"

/* The limit on the particles that tuning may choose for a filter. */
enum { MAX_TUNED_PARTICLES = 32768 };

typedef struct {
    FilterBatch *filters;
    int count, particles;
    double *log_likelihood; /* [count] of the data so far */
    NkRandomKey *key;       /* [count] the caller may change these before each block of times */
    double *exact_memory;   /* [filters][args.memory_length] host copy for filter_exact, or NULL */
} Likelihood;

Likelihood likelihood_create(Memory *memory, Inference *inference, int count, int particles);

/* Not collective. Takes unconstrained[count][unknowns], and sets keys for fresh random numbers. */
void likelihood_set_parameters(const Likelihood *likelihood, const double *unconstrained);

/* Continues over times [first, end). At time index 0 the filters start afresh. */
Status likelihood_run(const Likelihood *likelihood, int first, int end);

/* Asks for `replicates` independent filters at each of `count` parameter vectors. */
typedef struct {
    const double *unconstrained; /* [count][unknowns] */
    int count, particles, replicates;
    int times; /* how many to filter from the start; 0 for all */
} LikelihoodRequest;

/* Sets log_likelihood[count][replicates]. The filters run in waves, so memory is bounded. */
Status likelihood_replicates(Inference *inference, LikelihoodRequest request,
                             double *log_likelihood);

/* Sets mean[count] to the log of the replicates' mean likelihood. A deterministic method runs only
 * one replicate. */
Status likelihood_mean(Inference *inference, LikelihoodRequest request, LogMean *mean);

/* Moves *particles towards the number at which the log likelihood has this variance. It grows by a
 * factor of at most `max_growth`. */
Status likelihood_tune(Inference *inference, const double *unconstrained, double variance,
                       double max_growth, int *particles);

/* Sets width[unknowns] to roughly the sd that the likelihood gives each unknown, with the others
 * fixed. */
Status likelihood_widths(Inference *inference, const double *unconstrained, int particles,
                         double *width);

/* Chooses starting points unconstrained[count][unknowns]: of many draws from the prior, those with
 * the highest posterior density. The first `given` of them keep the values that the run file
 * gives. */
Status likelihood_starts(Inference *inference, int particles, int given, int count,
                         double *unconstrained);

#endif
