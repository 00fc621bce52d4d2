/* A model's blocks, compiled to compute with symbols (see model/symbolic_unit.c). The host that
 * they are loaded with decides what a symbol means. */
#ifndef MODEL_SYMBOLIC_BLOCKS_H
#define MODEL_SYMBOLIC_BLOCKS_H

#include "kernel/model/symbolic_args.h"
#include "model/problem.h"

/* What each call starts from. */
typedef struct {
    NkSymbol *fields; /* those that the block sets */
    NkSymbol *state, *action, *parameters, *input;
    NkSymbol *clock; /* t and dt */
} SymbolicInputs;

typedef struct {
    const Model *model;
    SymbolicInputs inputs;
    NkSymbolicCall call; /* after a call, its fields are as the block left them */
    void (*entry[NK_BLOCK_COUNT])(const NkSymbolicCall *call);
} SymbolicBlocks;

Recipe symbolic_blocks_recipe(Arena *arena, const Model *model);

/* Collective. False if the model cannot be compiled so, as when it passes the address of a real
 * number to the C library. */
bool symbolic_blocks_load(Arena *arena, const Model *model, const NkSymbolicHost *host,
                          SymbolicBlocks *blocks);

/* Gives the inputs the time, the actions and the covariates of a row's sub-step. With `substep` at
 * the row's number of them, they are those of the row itself. */
void symbolic_blocks_set_row(const SymbolicBlocks *blocks, const Problem *problem, int row,
                             int substep);

/* A block that the model lacks leaves its fields as they start. A host that jumps out of the call
 * must clear the thread's NkWatch.block. */
void symbolic_blocks_run(SymbolicBlocks *blocks, NkBlock block);

#endif
