/* A filter inside each trajectory of a batch, which follows what that trajectory has seen. */
#ifndef SMC_DECIDE_INNER_FILTER_H
#define SMC_DECIDE_INNER_FILTER_H

#include "model/problem.h"
#include "policy/actor.h"
#include "smc/islands/smc.h"

typedef enum {
    FILTER_IBIS,     /* over the unknowns and any state that they determine; Metropolis moves */
    FILTER_JITTERED, /* over the unknowns and any hidden state, renewed by jitter */
    FILTER_LINEAR,   /* exact, for a conditionally linear model */
    FILTER_LOCAL,    /* the same, for the model as it is near a true value */
    FILTER_BOOTSTRAP /* over both, and only resampled */
} FilterKind;

/* A trajectory's filters. Each has random numbers of its own. */
typedef enum { FILTER_SLOT_LEADER, FILTER_SLOT_FOLLOWER, FILTER_SLOT_POLICY } FilterSlot;

typedef struct {
    FilterKind kind;
    FilterSlot slot;
    int particles, moves;
    bool knows_targets;
    double worth; /* as in NkFilterArgs */
} FilterRole;

typedef struct {
    const Backend *backend;
    const Problem *problem;
    FilterRole role;
    NkFilterArgs args; /* the caller may set the ledger and the stage reward */
} Filter;

static inline bool filter_is_linear(FilterKind kind) {
    return kind == FILTER_LINEAR || kind == FILTER_LOCAL;
}

/* The group of kernels that a filter needs. */
unsigned filter_kernels(const Problem *problem, FilterKind kind, FilterSlot slot);

/* The `replayed` of NkFilterArgs, or NULL if no state is hidden. */
double *filter_replay_space(Memory *memory, const Problem *problem, const NkScratch *scratch);

Filter *filter_create(Memory *memory, const Problem *problem, FilterRole role, int most_rows);

/* The filter whose clouds the actor reads from now on, or NULL if its policy reads none. */
Filter *filter_for_actor(Memory *memory, const Problem *problem, Actor *actor, int most_rows);

void filter_carry(const Filter *filter, Population *population);

/* Takes the filters through model->step; step 0 starts them. `filter` may be NULL. */
void filter_step(Filter *filter, const NkModelArgs *model);

#endif
