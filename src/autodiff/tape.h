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

/* AD_add is a whole linear combination: `number` plus operand[1] terms from term operand[0].
 * Otherwise the operands are slots. */
typedef struct {
    AdOperation operation;
    int result, operand[AD_MAX_OPERANDS];
    bool varies[AD_MAX_OPERANDS]; /* the operand is not a constant */
    bool lasting; /* a later row needs it. Otherwise its slot is free once its own row is done */
    double number;
} AdInstruction;

typedef struct {
    int unknowns; /* which have the first slots */
    int rows, slots;
    AdInstruction *instruction;
    AdTerm *term;
    int *row_end;     /* [rows] in `instruction`. A row's last one gives its log likelihood */
    int *lasting;     /* the lasting instructions, in order */
    int *lasting_end; /* [rows] in `lasting` */
    /* Long sums of the unknowns themselves, as in a regression, are one matrix product. These
     * linear predictors have the slots that follow the unknowns'. */
    double *design;     /* [predictors][unknowns] */
    int *predictor_end; /* [rows] */
} AdTape;

typedef struct {
    Lanes value, adjoint;
} AdSlot;

AdTape ad_tape_compile(Arena *arena, const Graph *graph);

/* The likelihood of the first `settled_rows`, times that of the rest up to `rows` raised to a
 * power. */
typedef struct {
    int settled_rows, rows;
    double exponent;
} Tempering;

/* The logarithms of the two parts, without the power. A point that is impossible gets -inf. */
typedef struct {
    Lanes settled, latest;
} LogLikelihoods;

/* Takes the unknowns from the values of the first of slot[tape->slots]. With `gradient`, it leaves
 * the derivatives of the tempered log likelihood in their adjoints. */
LogLikelihoods ad_tape_run(const AdTape *tape, Tempering tempering, bool gradient, AdSlot *slot);

#endif
