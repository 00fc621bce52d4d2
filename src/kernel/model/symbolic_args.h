/* The interface between the program (model/symbolic.c) and a model that is compiled for symbolic
 * execution (model/symbolic_unit.c). */
#ifndef NK_MODEL_SYMBOLIC_ARGS_H
#define NK_MODEL_SYMBOLIC_ARGS_H

#include <nestor/detail/context.h>

/* A number or a symbolic expression. If `tag` is 0, it is the number `value`. Otherwise `tag`
 * identifies the expression, and `value` is a sign, 1 or -1, that multiplies it. */
typedef struct {
    double value;
    uint64_t tag;
} __attribute__((aligned(16))) NkSymbol;

// clang-format off
#define NK_SYMBOLIC_FUNCTIONS(X) \
    X(pow) X(exp) X(log) X(sin) X(cos) X(tan) X(asin) X(acos) \
    X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) X(exp2) \
    X(expm1) X(log2) X(log10) X(log1p) X(cbrt) X(erf) X(erfc) X(lgamma) \
    X(tgamma) X(fabs) X(floor) X(ceil) X(round) X(trunc) X(rint) X(nearbyint) \
    X(fmin) X(fmax) X(fmod) X(fdim) X(hypot) X(atan2) X(copysign) X(remainder)
#define NK_OF(name) NK_OF_##name,
enum { NK_ADD, NK_MULTIPLY, NK_DIVIDE, NK_SYMBOLIC_FUNCTIONS(NK_OF) };
// clang-format on

typedef enum { NK_LESS, NK_AT_MOST, NK_EQUAL, NK_UNORDERED } NkRelation;

/* As NestorDistribution. The arguments are a, b and c, and then any limits. */
enum { NK_LOW_LIMIT = 3, NK_HIGH_LIMIT, NK_SYMBOLIC_ARGUMENTS };
typedef struct {
    NestorFamily family, base;
    NkSymbol argument[NK_SYMBOLIC_ARGUMENTS];
} NkSymbolicDistribution;

/* The program's callbacks. `apply` and `compare` are called only if an operand is not a plain
 * number. */
typedef struct {
    NkSymbol (*apply)(int operation, NkSymbol first, NkSymbol second);
    bool (*compare)(NkRelation relation, NkSymbol first, NkSymbol second);
    /* `field` is out of range for a target that is not a field. */
    NkSymbol (*sample)(size_t field, const NkSymbolicDistribution *distribution, int line);
    double (*datum)(size_t field); /* the number that `sample` will give to a field, or NaN */
    NkSymbol (*draw)(int line);
    void (*factor)(NkSymbol log_density, int line, int number);
    /* `stop` does not return, and nor does `escape`, unless it has a number to give instead. */
    double (*escape)(NkSymbol symbol); /* the symbol is converted to a type that cannot hold it */
    void (*stop)(void);                /* the model is ending the program */
    void (*out_of_range)(void);        /* an index or a pointer is; this does not return either */
} NkSymbolicHost;

/* One symbolic call of a block. The other symbol pointers point into values[count]. The call
 * overwrites that array, and afterwards only `fields` is meaningful. */
typedef struct {
    const NkSymbolicHost *host;
    NkSymbol *values;
    int count, field_count;
    NkSymbol *fields, *state, *action, *parameters, *input;
    NkSymbol *clock; /* t and dt */
} NkSymbolicCall;

#endif
