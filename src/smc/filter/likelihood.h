/* Log likelihoods of many parameter values at once, from the inference's engine. A value that
 * meets an invalid law has -inf. */
#ifndef SMC_FILTER_LIKELIHOOD_H
#define SMC_FILTER_LIKELIHOOD_H

#include "base/statistics.h"
#include "smc/filter/batch.h"

/* The most particles that are chosen for a filter. */
enum { MAX_TUNED_PARTICLES = 32768 };

typedef struct {
    FilterBatch *filters;
    int count, particles;
    double *value;    /* [count] of the rows so far */
    NkRandomKey *cue; /* [count] which the caller sets, for each stretch if it likes */
    double *lanes;    /* [swarms][swarms->args.length] for the exact engine */
} Likelihood;

Likelihood likelihood_create(Memory *memory, Inference *inference, int count, int particles);

/* Not collective. Takes position[count][unknowns], and names fresh random numbers. */
void likelihood_place(const Likelihood *likelihood, const double *position);

/* Goes on over rows [first, end). Row 0 starts afresh. */
Status likelihood_run(const Likelihood *likelihood, int first, int end);

/* Independent filters for each of some positions. */
typedef struct {
    const double *position; /* [count][unknowns] */
    int count, particles, replicates;
    int rows; /* 0 for all */
} Trials;

/* value[count][replicates]. Memory does not grow with their number. */
Status likelihood_each(Inference *inference, Trials trials, double *value);

/* mean[count] over the replicates, of which an engine without noise needs only one. */
Status likelihood_mean(Inference *inference, Trials trials, LogMean *mean);

/* Moves *particles towards the number at which the log likelihood has this variance. It grows by
 * no more than `most_growth`. */
Status likelihood_tune(Inference *inference, const double *position, double variance,
                       double most_growth, int *particles);

/* width[unknowns] = about the sd that the likelihood gives each unknown, with the others fixed. */
Status likelihood_widths(Inference *inference, const double *position, int particles,
                         double *width);

/* Chooses position[count][unknowns]: the most probable of many draws from the prior. The first
 * `given` of them have the values that the run file gives. */
Status likelihood_starts(Inference *inference, int particles, int given, int count,
                         double *position);

#endif
