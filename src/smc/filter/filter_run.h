/* Filtering and smoothing at known parameters. docs/filtering.md has the methods. */
#ifndef SMC_FILTER_FILTER_RUN_H
#define SMC_FILTER_FILTER_RUN_H

#include "smc/filter/bands.h"
#include "smc/filter/island_resampler.h"
#include "smc/filter/methods.h"

/* The inference's engine says whether these work on particles or on a normal belief. */
typedef enum {
    SMOOTHING_NONE,
    SMOOTHING_FIXED_LAG,
    SMOOTHING_FIXED_INTERVAL,
    SMOOTHING_UNBIASED
} SmoothingKind;

typedef struct {
    SmoothingKind look;
    int replicates, islands, size; /* a filter has islands x size particles */
    Interaction interaction;
    int lag, moves;
    int passes; /* the most, for the iterated Kalman smoother */
    Levels levels;
    bool keeps_sample;
    int iterations;        /* of a rider: its lessons, its training at a row, or its chains */
    double inflation;      /* these two are for the ensemble Kalman filter */
    int radius;            /* 0 for no localisation */
    const double *against; /* [parameters] the partners' of coupled filters */
    int paths; /* that the Kalman smoother draws; the others keep one from each replicate */
} FilterRunPlan;

/* What a method adds to the pass forward. Any of the calls may be NULL. */
typedef struct {
    void *self;
    Status (*advance)(void *self, int first, int end); /* in place of the engine's kernel */
    Status (*sequel)(void *self);                      /* a step after that pass */
    double (*progress)(const void *self);              /* of those steps */
    Status (*conclude)(void *self);
} FilterHooks;

/* The state field about which independent filters disagree most at one row. */
typedef struct {
    double field;
    double between_share; /* of the field's variance, the share that lies between their means */
} Disagreement;

typedef struct {
    Resumable resumable;
    FilterRunPlan plan;
    FilterBatch *filters;
    IslandResampler resampler;
    FilterHooks hooks;
    struct {
        double forward, backward; /* rows done each way */
        double pass, change, damping;
    } tally;
    double *variance; /* [replicates] of the log likelihood, as the islands have shown it */
    double *sketch;   /* [swarms][stretch][nk_sketch_length] on the root */
    double *share;    /* [workers][swarms] working space */
    Weighted *room;   /* [workers][swarms x sample] the same */

    /* Results. The arrays by row are on the root. */
    Bands bands;
    double *by_row;             /* [rows][2] the log likelihood up to it, and one filter's ESS */
    Disagreement *disagreement; /* [rows] */
    double *replicate;          /* [replicates] each one's log likelihood */
    LogMean log_likelihood;
    double *path; /* [plan.paths][rows][columns] or NULL */
    bool converged;
    /* The least in the pass that gave a twisted filter its states, on the root. */
    double guided_ess;
    bool untwisted; /* the twists did harm, and were not used */
    /* [rows][1 + state fields][swarms x args.sample] weights, then states; or NULL. */
    double *sample;
    LogMean difference;  /* for coupled filters: the partners' log likelihood, less this */
    double *differences; /* [replicates] or NULL */
    double *mean_error;  /* [rows][columns] for the unbiased smoother, or NULL */
    struct {
        double mean, latest;
    } meeting; /* the iterations at which its chains met */
} FilterRun;

FilterRun *filter_run_create(Memory *memory, Inference *inference, FilterRunPlan plan);

/* After the course. */
Status filter_run_conclude(FilterRun *filter_run);

/* The rest are for riders. */

enum { DIGEST_LIKELIHOOD = 1, DIGEST_STATES = 2 };

/* Takes these parts of the sketches of rows [first, end) into the results. */
Status filter_run_digest(const FilterRun *filter_run, int first, int end, unsigned parts);

/* Not collective. Gives swarms the run file's parameters, and the random numbers of a round. */
void filter_run_place(const FilterBatch *filters, uint32_t round);

/* Those that have an island on this rank. */
NkRange filter_run_own_replicates(const FilterRun *filter_run);

#endif
