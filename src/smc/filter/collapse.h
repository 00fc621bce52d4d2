/* Detects a particle filter or smoother that has collapsed onto a few ancestors. The ESS cannot
 * show that, since copies of one particle have equal weights. Independent filters can: each
 * collapses onto different ancestors, and so they disagree. */
#ifndef SMC_FILTER_COLLAPSE_H
#define SMC_FILTER_COLLAPSE_H

#include "smc/filter/filter_run.h"

typedef enum {
    COLLAPSE_NONE,
    COLLAPSE_OF_STATE,     /* the filters' means of a field keep differing by about its sd */
    COLLAPSE_OF_LIKELIHOOD /* one or two filters dominate the mean of the likelihoods */
} CollapseKind;

typedef struct {
    CollapseKind kind;
    int times; /* at which the filters disagree about the state; a few do not make a collapse */
    int first_time_index, field;
    double log_likelihood_sd; /* of one filter */
    int pilot_particles;      /* in each of the pilots that stood in for replicates, or 0 */
} Collapse;

/* Collective, after filter_run_finish. A run with one filter is judged by independent pilots,
 * which may raise the standard error of its log likelihood. */
Status collapse_check(FilterRun *filter_run, Collapse *collapse);

/* Whether the mean of independent likelihood estimates, given by their logs, has no standard error
 * that can be trusted. Sets *sd to that of the logs. */
bool collapse_of_likelihood(Sample logs, double *sd);

#endif
