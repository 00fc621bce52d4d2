/* A filter inside each trajectory of a batch, which follows what that trajectory has seen. */
#ifndef SMC_DECIDE_INNER_FILTER_H
#define SMC_DECIDE_INNER_FILTER_H

#include "model/problem.h"
#include "policy/actor.h"
#include "smc/islands/smc.h"

typedef enum {
    INNER_FILTER_IBIS, /* over the unknowns and any state that they determine; Metropolis moves */
    INNER_FILTER_JITTERED, /* over the unknowns and any hidden state, renewed by jitter */
    INNER_FILTER_LINEAR,   /* exact, for a conditionally linear model */
    INNER_FILTER_LOCAL,    /* the same, for the model as it is near a true value */
    INNER_FILTER_BOOTSTRAP /* over both, and only resampled */
} InnerFilterKind;

/* A trajectory's filters. Each has random numbers of its own. */
typedef enum {
    INNER_FILTER_SLOT_LEADER,
    INNER_FILTER_SLOT_FOLLOWER,
    INNER_FILTER_SLOT_POLICY
} FilterSlot;

typedef struct {
    InnerFilterKind kind;
    FilterSlot slot;
    int particles, moves;
    bool knows_targets;
    double worth; /* as in NkInnerFilterArgs */
} InnerFilterRole;

typedef struct {
    const Backend *backend;
    const Problem *problem;
    InnerFilterRole role;
    NkInnerFilterArgs args; /* the caller may set the ledger and the stage reward */
} InnerFilter;

static inline bool inner_filter_is_linear(InnerFilterKind kind) {
    return kind == INNER_FILTER_LINEAR || kind == INNER_FILTER_LOCAL;
}

/* The group of kernels that a filter needs. */
unsigned inner_filter_kernels(const Problem *problem, InnerFilterKind kind, FilterSlot slot);

/* The `replayed` of NkInnerFilterArgs, or NULL if no state is hidden. */
double *inner_filter_replay_space(Memory *memory, const Problem *problem, const NkScratch *scratch);

InnerFilter *inner_filter_create(Memory *memory, const Problem *problem, InnerFilterRole role,
                                 int most_rows);

/* The filter whose clouds the actor reads from now on, or NULL if its policy reads none. */
InnerFilter *inner_filter_for_actor(Memory *memory, const Problem *problem, Actor *actor,
                                    int most_rows);

void inner_filter_carry(const InnerFilter *filter, Population *population);

/* Takes the filters through model->step; step 0 starts them. `filter` may be NULL. */
void inner_filter_step(InnerFilter *filter, const NkModelArgs *model);

#endif
