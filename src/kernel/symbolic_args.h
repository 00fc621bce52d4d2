/* Between the program (model/symbolic.c) and a model that is compiled to compute with symbols
 * (model/symbolic_unit.c). */
#ifndef NK_SYMBOLIC_ARGS_H
#define NK_SYMBOLIC_ARGS_H

#include <nestor/detail/context.h>

/* With a tag of 0 it is the number `value`. Otherwise `value` is its sign, 1 or -1. */
typedef struct {
    double value;
    uint64_t tag;
} __attribute__((aligned(16))) NkSymbol;

/* Any other function is NK_OTHER_FUNCTION plus a number of its own. */
enum { NK_ADD, NK_MULTIPLY, NK_DIVIDE, NK_POWER, NK_EXP, NK_LOG, NK_OTHER_FUNCTION };

typedef enum { NK_LESS, NK_EQUAL, NK_UNORDERED } NkRelation;

typedef struct {
    NestorFamily family;
    NkSymbol argument[3];
} NkSymbolicLaw;

/* The first two are called only if some operand is not a number. */
typedef struct {
    NkSymbol (*apply)(int operation, NkSymbol first, NkSymbol second);
    bool (*holds)(NkRelation relation, NkSymbol first, NkSymbol second);
    /* `field` is out of range for a target that is not a field. */
    NkSymbol (*sample)(size_t field, const NkSymbolicLaw *law, int line);
    NkSymbol (*draw)(int line);
    void (*factor)(NkSymbol log_density, int line);
    /* These two do not return. */
    void (*escape)(NkSymbol symbol); /* it is being converted to a type that cannot hold it */
    void (*stop)(void);              /* the model is ending the program */
} NkSymbolicHost;

/* The pointers are into values[count], which the call spoils but for `fields`. */
typedef struct {
    const NkSymbolicHost *host;
    NkSymbol *values;
    int count, field_count;
    NkSymbol *fields, *state, *action, *parameters, *input;
    NkSymbol *clock; /* t and dt */
} NkSymbolicCall;

#endif
