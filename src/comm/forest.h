/* Decides which islands resample together at a step, and how many particles go from which to which.
 * Every rank works this out from the same surveys, and nothing in it depends on ranks.
 *
 * Resampling within blocks of particles that are chosen in the light of their weights keeps the
 * normalising constant unbiased (Whiteley, Lee and Heine, 2016). docs/clusters.md has the rules. */
#ifndef COMM_FOREST_H
#define COMM_FOREST_H

#include "base/memory.h"

typedef enum {
    INTERACTION_NONE,
    INTERACTION_FOREST,
    INTERACTION_GLOBAL,
    INTERACTION_DOUBLE_BOOTSTRAP
} Interaction;

/* Particles on their way between two islands. There are no more than an island holds. */
typedef struct {
    int from, to, count;
} Flow;

typedef struct {
    Interaction interaction;
    NkResampling resampling;
    int islands, size;
    NkWeightStatistics *survey; /* [islands] filled by the caller */

    NkResamplingPlan *order; /* [islands] */
    int flow_count;
    Flow *flow;      /* [islands] those of one island are in the order that its particles leave */
    double log_mean; /* of all weights: the estimate of the normalising constant */
    double ess;      /* of all weights once the orders are carried out, as a share */

    double *mean, *block_weight; /* [islands] working space, as is the rest */
    int *block, *offspring;
    struct ForestRank *ranked, *subtrees;
} Forest;

Forest forest_create(Memory *memory, Interaction interaction, NkResampling resampling, int islands,
                     int size);

/* `base` names the random numbers. With a threshold of 0, the orders only give the shares. */
void forest_plan(Forest *forest, NkBatch base, int step, double threshold);

#endif
