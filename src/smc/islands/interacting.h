/* The SMC loop for islands that interact (comm/forest.h). All of a rank's batches are in memory at
 * once, and all ranks take each step together. */
#ifndef SMC_ISLANDS_INTERACTING_H
#define SMC_ISLANDS_INTERACTING_H

#include "smc/islands/migration.h"

typedef struct {
    const Backend *backend;
    const Islands *islands;
    Population *const *population; /* [islands.batches] */
    const FeynmanKac *model;       /* [islands.batches] */
    int steps;
    Forest forest;
    Migration migration;
    Arena *exchange_arena;    /* holds the exchange plans until the next sweep */
    MigrationPlan **exchange; /* [steps] NULL where no particle changed islands */

    double min_ess; /* over the last sweep: the relative ESS of all particles, after resampling */
} InteractingIslands;

/* All of the populations' particle fields must have been added. */
InteractingIslands interacting_create(Memory *memory, const Islands *islands,
                                      Population *const *population, const FeynmanKac *model,
                                      Interaction interaction, NkResampling resampling, int steps);

/* Collective. `base` is as for islands_batch. Afterwards forest.log_mean is the log of an unbiased
 * estimate of the normalising constant. */
Status interacting_sweep(InteractingIslands *interacting, NkBatch base, double threshold);

/* A pass back over a sweep. It carries some per-particle arrays, such as gradients, from each step
 * to the one before, and adds each particle's values to its parent's. */
typedef struct {
    void *context;
    /* Processes steps [first, end) of one batch, within which no particle changed islands. */
    void (*run)(void *context, int batch, int first, int end);
    /* [batches][count] the carried arrays, as `run` leaves them at step `first`. */
    const ParticleField *const *fields;
    int count;
    NkPackOperation addition;
} BackwardPass;

/* Collective. Runs a backward pass over the last sweep. */
Status interacting_backward(const InteractingIslands *interacting, BackwardPass pass);

/* Collective. smc_assign_credit for every batch, with weights that are normalised over all islands.
 */
Status interacting_assign_credit(const InteractingIslands *interacting);

#endif
