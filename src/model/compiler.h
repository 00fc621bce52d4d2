/* Runs the C compiler on a unit that includes the user's model. */
#ifndef MODEL_COMPILER_H
#define MODEL_COMPILER_H

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

typedef struct {
    const char *path; /* as the user sees it */
    Bytes text;
} ModelSource;

typedef struct {
    const ModelSource *source;
    const char *unit;         /* one of embedded_sources */
    const char *shape;        /* the text of model_shape.h */
    const char *const *flags; /* ends with NULL */
} Recipe;

typedef struct {
    Bytes library;   /* the shared object */
    bool vectorised; /* whether the loop that scores the model is */
    Names headers;   /* the user's own, relative to the model's folder or absolute */
} Build;

/* $NESTOR_CC, or gcc. */
const char *compiler_name(void);

/* Flags that every unit gets; ends with NULL. */
extern const char *const compiler_common_flags[];

Status compiler_build(Arena *arena, const Recipe *recipe, Build *build);

/* The macros that the compiler defines under -march=`cpu`. */
Status compiler_macros(Arena *arena, const char *cpu, Bytes *macros);

#endif
