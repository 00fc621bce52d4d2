/* Plans which islands resample together at a step, and how many particles move between them: forest
 * resampling (Lee and Whiteley, 2016), global resampling, or the double bootstrap (Vergé et al.,
 * 2015). Every rank computes the plan from the same weight statistics, so it does not depend on the
 * ranks.
 *
 * Resampling within blocks of particles that are chosen adaptively from their weights keeps the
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

/* `count` particles that move from one island to another; at most an island's size. */
typedef struct {
    int from, to, count;
} Flow;

typedef struct {
    Interaction interaction;
    NkResampling resampling;
    int islands, size;
    NkWeightStatistics *statistics; /* [islands] filled by the caller */

    NkResamplingPlan *plan; /* [islands] set by forest_plan */
    int flow_count;
    Flow *flow;      /* [islands] an island's flows are in the order in which its particles leave */
    double log_mean; /* log of the mean of all weights, which estimates the normalising constant */
    double ess;      /* relative ESS of all weights, once the plan is carried out */

    double *mean_weight, *block_weight; /* [islands] scratch, as are the arrays below */
    int *block, *offspring;
    struct ForestSortItem *sorted, *subtrees;
} Forest;

Forest forest_create(Memory *memory, Interaction interaction, NkResampling resampling, int islands,
                     int size);

/* Fills the plan and the flows for a step. `base` selects the random numbers. With a threshold of 0
 * no island resamples, and the plan only gives each island's share of the weight. */
void forest_plan(Forest *forest, NkBatch base, int step, double threshold);

#endif
