/* The one sequential Monte Carlo loop. A method is a Feynman-Kac model that it runs. */
#ifndef SMC_ISLANDS_SMC_H
#define SMC_ISLANDS_SMC_H

#include "base/memory.h"

/* Stages act on the whole batch. Steps count from 0. */
typedef struct {
    void *self;
    void (*start)(void *self, NkBatch batch);
    void (*move)(void *self, int step);
    void (*weigh)(void *self, int step); /* adds to the population's log_weight */
} FeynmanKac;

enum { POPULATION_MAX_CARGO = 16 };

/* An array [rows][bytes] that is part of each particle. */
typedef struct {
    void *data;
    size_t bytes;
} ParticleField;

/* One worker's batch of islands, with its genealogy. Arrays are on the device. */
typedef struct {
    const Backend *backend;
    NkBatch batch;
    int steps;
    NkResampling resampling;    /* systematic, unless the caller sets it */
    bool conditional;           /* each island's first row is a reference, which always survives */
    double *log_weight;         /* [rows] their mean estimates the normalising constant */
    double *weight;             /* [steps][rows] normalised, just before the step's move */
    int *ancestor;              /* [steps][rows] by the resampling before the step's move */
    float *credit;              /* [steps][rows] set by smc_assign_credit */
    int *emigrants;             /* [rows] see NkResampleArgs */
    double *lineage;            /* [rows] see NkCreditArgs */
    NkWeightStatistics *survey; /* [islands] */
    NkResamplingPlan *order;    /* [islands] */
    bool ordered;               /* the islands follow `order`, and not their own counsel */
    int cargo_count;
    ParticleField cargo[POPULATION_MAX_CARGO];
} Population;

Population population_create(Memory *memory, int most_rows, int steps);

/* Has resampling copy this array along with the particles. */
void population_carry(Population *population, void *data, size_t bytes_per_row);

/* Runs every step, for islands that do not interact. Each resamples when its relative ESS is below
 * `threshold`. */
void smc_sweep(Population *population, const FeynmanKac *model, NkBatch batch, double threshold);

/* The loop's stages, for islands that do (see interacting.h). The arrays are the host's. */
void smc_start(Population *population, const FeynmanKac *model, NkBatch batch);
void smc_survey(const Population *population, NkWeightStatistics *survey);
void smc_take_orders(Population *population, const NkResamplingPlan *order);
void smc_resample(const Population *population, int step, double threshold);
void smc_advance(const FeynmanKac *model, int step);

/* After a sweep: the weight that the moves of steps [first, end) have in the score (see
 * nk_credit). Calls go from the last step to the first. */
void smc_assign_credit(const Population *population, int first, int end, bool centred);

#endif
