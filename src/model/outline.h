/* What the outline pass (model/outline_unit.c) exports from a model, for model/model.c to read. */
#ifndef NK_OUTLINE_H
#define NK_OUTLINE_H

#include <stddef.h>

/* Exported as nk_outline_WORD for each declaration and block. All zero if the model lacks it. */
typedef struct {
    int line;
    int count;                 /* the number of fields, for a declaration */
    const char *const *fields; /* [count] as written, such as "level[40]" */
    const size_t *bytes;       /* [count] */
} NkOutline;

/* One `factor` of a model. These records lie from nk_factors_range[0] up to nk_factors_range[1]. */
typedef struct {
    long line;
    const char *function; /* the function that holds its block's body */
} NkFactorOutline;

enum { NK_MAX_AXES = 3, NK_MAX_ELEMENTS = 4096 };

/* Exported as nk_function_NAME for each GP. */
typedef struct {
    int line, axes;
    double range[2 * NK_MAX_AXES]; /* each axis's low and high */
    double (*evaluate)(const double *parameters, const double *at);
} NkFunctionOutline;

#endif
