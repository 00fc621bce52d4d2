/* Filtering and smoothing at known parameters. docs/filtering.md has the methods. */
#ifndef SMC_FILTER_FILTER_RUN_H
#define SMC_FILTER_FILTER_RUN_H

#include "smc/filter/bands.h"
#include "smc/filter/island_resampler.h"
#include "smc/filter/methods.h"

/* The inference's method decides whether a smoother works on particles or on a Kalman filter. */
typedef enum {
    SMOOTHING_NONE,
    SMOOTHING_FIXED_LAG,
    SMOOTHING_FIXED_INTERVAL,
    SMOOTHING_UNBIASED
} SmoothingKind;

typedef struct {
    SmoothingKind smoothing;
    int replicates, islands, size; /* a filter has islands x size particles */
    Interaction interaction;
    int lag, metropolis_steps;
    int max_passes; /* of the iterated Kalman smoother */
    Levels levels;
    bool keeps_sample;
    int iterations; /* twist fits, transport training steps at each time, or unbiased chain steps */
    double inflation;        /* for the ensemble Kalman filter */
    int localisation_radius; /* for the ensemble Kalman filter; 0 for none */
    const double *against;   /* [parameters] of the second filter in each coupled pair */
    int paths; /* drawn by the Kalman smoother; the other smoothers keep one from each replicate */
    void (*attach)(Memory *memory, struct FilterRun *filter_run); /* the smoother's, or NULL */
} FilterRunPlan;

/* The host's work that a method adds to the forward pass. Any of the callbacks may be NULL. */
typedef struct {
    void *self;
    Status (*advance)(void *self, int first, int end); /* replaces the method's kernel */
    Status (*extra_step)(void *self);                  /* repeated after the forward pass */
    double (*progress)(const void *self);              /* of the extra steps, from 0 to 1 */
    Status (*finish)(void *self);
} FilterHooks;

/* The state field about which independent filters disagree most at one time. */
typedef struct {
    double field;
    double between_fraction; /* of the field's variance that lies between the filters' means */
} Disagreement;

typedef struct FilterRun {
    Resumable resumable;
    FilterRunPlan plan;
    FilterBatch *filters;
    IslandResampler resampler;
    FilterHooks hooks;
    struct {
        double forward, backward; /* times done in each direction */
        /* The iterated Kalman smoother's pass count, last change in the means, and damping. */
        double pass, change, damping;
    } state;
    double *variance;      /* [replicates] of the log likelihood, estimated from the islands */
    double *summary;       /* [filters][block_length][nk_summary_length], gathered on the root */
    double *filter_weight; /* [workers][filters + replicates] scratch */
    WeightedValue *pooled_sample; /* [workers][filters x sample_size + 1] scratch */

    /* Results. The arrays indexed by time are on the root. */
    Bands bands;
    double *by_time; /* [times][2] the log likelihood so far, and the replicates' mean ESS */
    Disagreement *disagreement; /* [times] */
    double *log_likelihoods;    /* [replicates] */
    LogMean log_likelihood;
    double *path; /* [plan.paths][times][columns] or NULL */
    bool converged;
    /* The minimum ESS of the guided pass that gave a twisted filter its states, on the root. */
    double guided_ess;
    bool fitted_twists;
    bool untwisted; /* the twists did harm, and were not used */
    /* [times][1 + state fields][filters x args.sample_size] weights, then states; or NULL. */
    double *sample;
    LogMean difference; /* for coupled filters: the partners' log likelihood minus log_likelihood */
    double *differences; /* [replicates] or NULL */
    double *mean_stderr; /* [times][columns] for the unbiased smoother, or NULL */
    struct {
        double mean, latest;
    } meeting; /* the iterations at which the unbiased smoother's chains met */
} FilterRun;

FilterRun *filter_run_create(Memory *memory, Inference *inference, FilterRunPlan plan);

/* Completes the results, after the last step of `resumable`. */
Status filter_run_finish(FilterRun *filter_run);

/* The rest are for the methods' hooks. */

enum { COLLECT_LIKELIHOOD = 1, COLLECT_STATES = 2 };

/* Pools the step summaries of times [first, end) into the results. `parts` has COLLECT_ flags. */
Status filter_run_collect(const FilterRun *filter_run, int first, int end, unsigned parts);

/* Not collective. Gives the filters the run file's parameters and a round's keys, and uploads
 * them. */
void filter_run_prepare(const FilterBatch *filters, uint32_t round);

/* The range of replicates that have at least one island on this rank. */
NkRange filter_run_local_replicates(const FilterRun *filter_run);

#endif
