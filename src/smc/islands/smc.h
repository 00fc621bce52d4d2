/* The generic SMC loop over a Feynman-Kac model (Del Moral, 2004), for islands of trajectories.
 * Design and control use it; filters on data have their own loop, in kernel/filter/. */
#ifndef SMC_ISLANDS_SMC_H
#define SMC_ISLANDS_SMC_H

#include "base/memory.h"

/* Each stage acts on the whole batch. Steps count from 0. */
typedef struct {
    void *self;
    void (*start)(void *self, NkBatch batch);
    void (*propagate)(void *self, int step);
    void (*reweight)(void *self, int step); /* adds to the population's log_weight */
} FeynmanKac;

enum { POPULATION_MAX_FIELDS = 16 };

/* An array [rows][bytes] that holds part of each particle's state. */
typedef struct {
    void *data;
    size_t bytes;
} ParticleField;

/* One worker's batch of islands, with its genealogy. Arrays are on the device. */
typedef struct {
    const Backend *backend;
    NkBatch batch;
    int steps;
    NkResampling resampling;   /* systematic, unless the caller sets it */
    bool conditional;          /* each island's first row is a reference, which always survives */
    double *log_weight;        /* [rows] the mean weight estimates the normalising constant */
    double *weight;            /* [steps][rows] normalised, just before the step's propagation */
    int *ancestor;             /* [steps][rows] from the resampling that starts the step */
    float *credit;             /* [steps][rows] set by smc_assign_credit */
    int *emigrants;            /* [rows] see NkResampleArgs */
    double *descendant_weight; /* [rows] see NkCreditArgs */
    NkWeightStatistics *statistics; /* [islands] */
    NkResamplingPlan *plan;         /* [islands] */
    bool has_plan;                  /* islands follow `plan`, and do not decide by their own ESS */
    int field_count;
    ParticleField field[POPULATION_MAX_FIELDS];
} Population;

Population population_create(Memory *memory, int max_rows, int steps);

/* Registers an array as a particle field, which resampling then copies with the particles. */
void population_add_field(Population *population, void *data, size_t bytes_per_row);

/* Runs every step, for islands that do not interact. Each resamples when its relative ESS is below
 * `threshold`. */
void smc_sweep(Population *population, const FeynmanKac *model, NkBatch batch, double threshold);

/* The stages of the loop, for islands that interact (see interacting.h). `statistics` and `plan`
 * are host arrays, with an entry for each island of the batch. */
void smc_start(Population *population, const FeynmanKac *model, NkBatch batch);
void smc_weight_statistics(const Population *population, NkWeightStatistics *statistics);
void smc_set_plan(Population *population, const NkResamplingPlan *plan);
void smc_resample(const Population *population, int step, double threshold);
void smc_advance(const FeynmanKac *model, int step);

/* After a sweep, sets the credit of steps [first, end): the weight that each particle's action has
 * in the score (see nk_credit). Calls must go from the last step to the first. */
void smc_assign_credit(const Population *population, int first, int end, bool centred);

#endif
