/* What the describing pass exports from a model, for the program to read. */
#ifndef NK_OUTLINE_H
#define NK_OUTLINE_H

#include <stddef.h>

/* Exported as nk_outline_WORD for each declaration and block. All zero if the model lacks it. */
typedef struct {
    int line;
    int count;                 /* of fields, for a declaration */
    const char *const *fields; /* [count] as written, such as "level[40]" */
    const size_t *bytes;       /* [count] */
} NkOutline;

#endif
