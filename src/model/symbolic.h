/* Symbolic execution of a model's blocks (King, 1976). A value is a number, or a symbol that stands
 * for any number and knows how it depends on the state. Where a block compares symbols, both
 * outcomes are followed. What holds on every path therefore holds for every state and for every
 * value of the unknown parameters, which no number of trial calls could show. */
#ifndef MODEL_SYMBOLIC_H
#define MODEL_SYMBOLIC_H

#include "model/symbolic_blocks.h"

/* How a value depends on the variables in which a block is to be linear. */
typedef enum {
    FORM_NUMBER,
    FORM_CONSTANT, /* not at all */
    FORM_AFFINE,
    FORM_EXPONENTIAL, /* its logarithm is affine */
    FORM_NONLINEAR
} Form;

/* What else a symbol is computed from. */
enum {
    FROM_UNKNOWN = 1,
    FROM_STATE = 2,
    FROM_NOISE = 4,            /* of this call */
    FROM_DATUM = 8,            /* which may be missing */
    FROM_TIME = 16,            /* or an input, or an action */
    FROM_PARTIAL_FUNCTION = 32 /* such as sqrt or log, so that it may not be finite */
};

enum { SYMBOLIC_MAX_PATHS = 4096 };

NkSymbol symbol_number(double value);

/* Symbols with the same arguments are equal, and no others are taken to be. */
NkSymbol symbol_variable(Form form, unsigned sources, int family, int index);

Form symbol_form(NkSymbol symbol);
unsigned symbol_sources(NkSymbol symbol);
bool symbol_same(NkSymbol first, NkSymbol second);
uint64_t symbol_hash(uint64_t hash, NkSymbol symbol);

/* One `sample` of a field. */
typedef struct {
    int line; /* 0 if there was none */
    NkSymbolicDistribution distribution;
    NkSymbol value;
    bool random; /* the distribution is not known to be a point */
} SymbolicSite;

/* One way through a block. */
typedef struct {
    const NkSymbol *field;    /* as the block left them */
    const SymbolicSite *site; /* for each field */
    int flaw_line[NESTOR_FLAW_COUNT];
    Form factors;  /* the highest form among the terms of `factor` */
    uint64_t name; /* equal for two paths with the same results */
    /* Of the symbols that it has compared: the highest form, and all their sources. */
    Form compared;
    unsigned decided_by;
    unsigned coefficients; /* the sources of the constants by which it has scaled the variables */
    /* Paths are numbered from 0. This one parted from its sibling at a comparison of symbols from
     * those sources. The first path is its own sibling. */
    int number, sibling;
    unsigned parted_by;
    bool curved;   /* it has applied a function to an affine value, if only to no effect */
    bool unlikely; /* it has found one symbol unequal to several numbers, as to each of its cases */
} SymbolicPath;

/* The caller fills the blocks' inputs and these arrays before each exploration. */
typedef struct {
    SymbolicBlocks blocks;
    NkSymbol *given;   /* the value that a sampled field takes, or NaN for a new symbol */
    bool *linear;      /* whether that symbol is one of the variables, and not FORM_CONSTANT */
    double operations; /* so far, in all explorations */
    bool guards;       /* in one of them, comparing the variables has ended the program */
    struct Explorer *explorer;
} Symbolic;

/* Collective. NULL if the model cannot be compiled so, as when it passes the address of a real
 * number to the C library. */
Symbolic *symbolic_load(Arena *arena, const Model *model);

typedef enum {
    EXPLORED_ALL,
    EXPLORED_SOME,      /* there were too many paths, or a constant symbol became an integer */
    EXPLORED_NOT_SMOOTH /* one of the variables did */
} Exploration;

/* Calls `visit` for each path that does not end the program, until it returns false. A path
 * that the real model never takes may crash, so this must be inside watch_attempt. */
Exploration symbolic_explore(Symbolic *symbolic, NkBlock block,
                             bool (*visit)(void *context, const SymbolicPath *path), void *context);

#endif
