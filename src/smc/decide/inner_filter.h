/* The inner filters of a batch: one in each trajectory, conditioned on that trajectory's
 * observations. */
#ifndef SMC_DECIDE_INNER_FILTER_H
#define SMC_DECIDE_INNER_FILTER_H

#include "model/problem.h"
#include "policy/actor.h"
#include "smc/islands/smc.h"

typedef enum {
    INNER_FILTER_IBIS,     /* unknowns and any deterministic state; Metropolis moves */
    INNER_FILTER_JITTERED, /* unknowns and any hidden state; jitter after resampling */
    INNER_FILTER_LINEAR,   /* exact, for a conditionally linear model */
    INNER_FILTER_LOCAL, /* the Fisher information at a true value, with any deterministic state */
    INNER_FILTER_BOOTSTRAP /* unknowns and any hidden state; resampling only */
} InnerFilterKind;

/* The filters that a trajectory may have. Each slot has its own random numbers. */
typedef enum {
    INNER_FILTER_SLOT_LEADER,
    INNER_FILTER_SLOT_FOLLOWER,
    INNER_FILTER_SLOT_POLICY
} InnerFilterSlot;

typedef struct {
    InnerFilterKind kind;
    InnerFilterSlot slot;
    int particles, moves;
    bool knows_targets;
    double information_weight; /* as in NkInnerFilterArgs */
} InnerFilterOptions;

typedef struct {
    const Backend *backend;
    const Problem *problem;
    InnerFilterOptions options;
    NkInnerFilterArgs args; /* the caller may set the reward accumulator and the stage reward */
} InnerFilter;

static inline bool inner_filter_is_linear(InnerFilterKind kind) {
    return kind == INNER_FILTER_LINEAR || kind == INNER_FILTER_LOCAL;
}

/* The group of kernels that a filter needs. */
unsigned inner_filter_kernels(const Problem *problem, InnerFilterKind kind, InnerFilterSlot slot);

/* Allocates NkInnerFilterArgs.replay_state, or returns NULL if no state is hidden. */
double *inner_filter_replay_scratch(Memory *memory, const Problem *problem,
                                    const NkScratch *scratch);

InnerFilter *inner_filter_create(Memory *memory, const Problem *problem, InnerFilterOptions options,
                                 int max_rows);

/* Creates the filter whose particle sets the actor will read. NULL if its policy reads no
 * belief. */
InnerFilter *inner_filter_for_actor(Memory *memory, const Problem *problem, Actor *actor,
                                    int max_rows);

void inner_filter_add_fields(const InnerFilter *filter, Population *population);

/* Runs step model->step of the filters; step 0 initialises them. `filter` may be NULL. */
void inner_filter_step(InnerFilter *filter, const NkModelArgs *model);

#endif
