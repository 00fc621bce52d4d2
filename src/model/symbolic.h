/* Symbolic execution of a model's blocks (King, 1976). A value is a number, or a symbol that stands
 * for any number and knows how it depends on the state. Where a block compares symbols, both
 * outcomes are followed. What holds on every path therefore holds for every state and for every
 * value of the unknown parameters, which no number of trial calls could show. */
#ifndef MODEL_SYMBOLIC_H
#define MODEL_SYMBOLIC_H

#include "model/symbolic_blocks.h"

/* How a value depends on the variables, which are the symbols in which a block is tested for
 * linearity. */
typedef enum {
    FORM_NUMBER,
    FORM_CONSTANT, /* a symbol that does not depend on the variables */
    FORM_AFFINE,
    FORM_EXPONENTIAL, /* its logarithm is affine */
    FORM_NONLINEAR
} SymbolForm;

/* A symbol's sources: flags for what it is computed from. */
enum {
    FROM_UNKNOWN = 1,
    FROM_STATE = 2,
    FROM_NOISE = 4,            /* drawn in this call of the block */
    FROM_DATA = 8,             /* an observed value, which may be missing */
    FROM_TIME = 16,            /* the time, an input or an action */
    FROM_PARTIAL_FUNCTION = 32 /* such as sqrt or log, so that it may not be finite */
};

enum { SYMBOLIC_MAX_PATHS = 4096 };

NkSymbol symbol_number(double value);

/* A new symbol. Two such symbols are equal only if all four arguments are. */
NkSymbol symbol_variable(SymbolForm form, unsigned sources, int family, int index);

SymbolForm symbol_form(NkSymbol symbol);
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

/* One execution path through a block. */
typedef struct {
    const NkSymbol *field;    /* as the block left them */
    const SymbolicSite *site; /* for each field */
    int flaw_line[NESTOR_FLAW_COUNT];
    SymbolForm factor_form; /* the highest form among the terms of `factor` */
    uint64_t result_hash;   /* equal for two paths with the same results */
    /* The highest form among the symbols that the path has compared, and all of their sources. */
    SymbolForm branch_form;
    unsigned branch_sources;
    unsigned coefficient_sources; /* the sources of the constants that have scaled the variables */
    /* Paths are numbered from 0. This one forked from `sibling` at a comparison of symbols whose
     * sources are `fork_sources`. The first path is its own sibling. */
    int number, sibling;
    unsigned fork_sources;
    bool has_nonlinear_term; /* some intermediate value was not affine, even if it went unused */
    /* It found one symbol unequal to several numbers, as in the default case of a switch. */
    bool is_default_case;
} SymbolicPath;

/* The caller fills in blocks.inputs, `given` and `linear` before each exploration. */
typedef struct {
    SymbolicBlocks blocks;
    NkSymbol *given;   /* [fields] the value that a sampled field takes, or NaN for a new symbol */
    bool *linear;      /* [fields] whether that symbol is a variable, and not FORM_CONSTANT */
    double operations; /* the work so far, over all explorations */
    bool has_exit_guard; /* some path ended the program after it had compared the variables */
    /* If set, a symbol that becomes an integer is taken to be `guess`, and its path goes on. */
    bool guesses_conversions;
    int guess;
    struct Explorer *explorer;
} SymbolicExecutor;

/* Collective. NULL if the model cannot be compiled with symbols, as when it passes the address of a
 * real number to the C library. */
SymbolicExecutor *symbolic_load(Arena *arena, const Model *model);

typedef enum {
    EXPLORED_ALL,
    EXPLORED_SOME,      /* there were too many paths, or a constant symbol became an integer */
    EXPLORED_NOT_SMOOTH /* a function of the variables became an integer */
} Exploration;

/* Calls `visit` for each path that does not end the program, until it returns false. A path that
 * the real model never takes may crash, so call this inside context_try. */
Exploration symbolic_explore(SymbolicExecutor *executor, NkBlock block,
                             bool (*visit)(void *context, const SymbolicPath *path), void *context);

#endif
