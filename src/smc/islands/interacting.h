/* The SMC loop for islands that interact. All of a rank's batches are in memory at once, and all
 * ranks take each step together. */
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
    Arena *journeys;       /* holds the itineraries until the next sweep */
    Itinerary **itinerary; /* [steps] NULL where no particle changed islands */

    double least_ess; /* of the last sweep: over all particles, after each step's resampling */
} InteractingIslands;

/* The populations must have all of their cargo. */
InteractingIslands interacting_create(Memory *memory, const Islands *islands,
                                      Population *const *population, const FeynmanKac *model,
                                      Interaction interaction, NkResampling resampling, int steps);

/* Collective. `base` is as for islands_batch. Afterwards forest.log_mean is the log of an unbiased
 * estimate of the normalising constant. */
Status interacting_sweep(InteractingIslands *interacting, NkBatch base, double threshold);

/* Something that is carried from each step to the one before, and from each particle to its parent.
 */
typedef struct {
    void *context;
    /* Does steps [first, end) of one batch, within which no particle changed islands. */
    void (*go_back)(void *context, int batch, int first, int end);
    /* [batches][count] as go_back leaves them for step `first`. */
    const ParticleField *const *arrays;
    int count;
    NkTransit addition;
} Retrace;

/* Collective. Goes back over the last sweep. */
Status interacting_retrace(const InteractingIslands *interacting, Retrace retrace);

/* Collective. smc_assign_credit for every batch, with weights that are normalised over all islands.
 */
Status interacting_assign_credit(const InteractingIslands *interacting);

#endif
