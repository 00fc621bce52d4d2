/* A model's blocks, compiled to compute with symbols (see model/symbolic_unit.c). The callbacks in
 * NkSymbolicHost decide what a symbol means: model/symbolic.c and autodiff/recording.c each have a
 * set. */
#ifndef MODEL_SYMBOLIC_BLOCKS_H
#define MODEL_SYMBOLIC_BLOCKS_H

#include "kernel/model/symbolic_args.h"
#include "model/problem.h"

/* The arguments with which each call of a block starts. */
typedef struct {
    NkSymbol *fields; /* the fields that the block sets */
    NkSymbol *state, *action, *parameters, *input;
    NkSymbol *clock; /* t and dt */
} SymbolicInputs;

typedef struct SymbolicBlocks {
    const Model *model;
    int max_fields; /* the most that any block sets */
    SymbolicInputs inputs;
    bool impulse, tied;  /* as in NkBlockInputs */
    NkSymbolicCall call; /* after a call, its fields are as the block left them */
    void (*entry[NK_BLOCK_COUNT])(const NkSymbolicCall *call);
    /* Takes `state` through RATE. The owner sets it, if the model has that block. */
    void (*integrate)(struct SymbolicBlocks *blocks, NkSymbol *state);
    NkSymbol *moved; /* [state fields] between the parts of a transition */
} SymbolicBlocks;

Recipe symbolic_blocks_recipe(Arena *arena, const Model *model);

/* Collective. False if the model cannot be compiled with symbols, as when it passes the address of
 * a real number to the C library. */
bool symbolic_blocks_load(Arena *arena, const Model *model, const NkSymbolicHost *host,
                          SymbolicBlocks *blocks);

/* Sets the inputs' t, dt, action and covariates to those at the start of one sub-step on the way to
 * `time_index`. If `substep` is the number of sub-steps, they are those at that time point
 * itself. */
void symbolic_blocks_set_time(SymbolicBlocks *blocks, const Problem *problem, int time_index,
                              int substep);

/* Sets the arguments of `call` from the inputs, with the state replaced unless `state` is NULL. A
 * call spoils them. */
void symbolic_blocks_prepare(SymbolicBlocks *blocks, NkBlock block, const NkSymbol *state);
void symbolic_blocks_call(SymbolicBlocks *blocks, NkBlock block);

/* Prepares and calls a block, and before TRANSITION any IMPULSE and RATE. One that the model lacks
 * leaves its fields unchanged. A callback that leaves by longjmp must clear the thread's
 * NkWatch.block. */
void symbolic_blocks_run(SymbolicBlocks *blocks, NkBlock block);

#endif
