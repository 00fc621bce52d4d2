/* Reverse-mode automatic differentiation (Griewank and Walther, 2008) of a log likelihood. A graph
 * is compiled to a list of instructions, which is then run for NK_VECTOR points at once. */
#ifndef AUTODIFF_TAPE_H
#define AUTODIFF_TAPE_H

#include "autodiff/graph.h"
#include "base/lanes.h"

typedef struct {
    double coefficient;
    int slot;
} AdTerm;

/* AD_add stands for a whole linear combination: `number` plus the operand[1] terms that start at
 * term[operand[0]]. In any other instruction the operands are slots. */
typedef struct {
    AdOperation operation;
    int result, operand[AD_MAX_OPERANDS];
    bool varies[AD_MAX_OPERANDS]; /* the operand is not a constant */
    bool persistent; /* a later time needs it; otherwise its slot is reused at the next time */
    double number;
} AdInstruction;

typedef struct {
    int unknowns; /* the unknowns have the first slots */
    int times, slots;
    AdInstruction *instruction;
    AdTerm *term;
    /* [times] into `instruction`; a time's last one gives its log likelihood. */
    int *instruction_end;
    int *persistent;     /* the indices of the persistent instructions, in order */
    int *persistent_end; /* [times] into `persistent` */
    /* Long linear combinations of the unknowns themselves, as in a regression, are computed by one
     * matrix product. These linear predictors have the slots that follow the unknowns'. */
    double *design;     /* [predictors][unknowns] */
    int *predictor_end; /* [times] */
} AdTape;

typedef struct {
    Lanes value, adjoint;
} AdSlot;

AdTape ad_tape_compile(Arena *arena, const Graph *graph);

/* A tempered likelihood: that of the first `untempered_times`, multiplied by that of the rest up to
 * `times` raised to `exponent`. */
typedef struct {
    int untempered_times, times;
    double exponent;
} Tempering;

/* The logarithms of the two factors of Tempering, without the exponent. An impossible point gets
 * -inf. */
typedef struct {
    Lanes untempered, tempered;
} LogLikelihoods;

/* Evaluates the tape in slot[tape->slots]. The caller puts the unknowns in the values of the first
 * slots. With `gradient`, their adjoints receive the gradient of the tempered log likelihood. */
LogLikelihoods ad_tape_run(const AdTape *tape, Tempering tempering, bool gradient, AdSlot *slot);

#endif
