/* Reads the priors of kernel/model/array_prior.h from a run file's text. */
#ifndef MODEL_ARRAY_PRIOR_H
#define MODEL_ARRAY_PRIOR_H

#include "base/arena.h"
#include "base/error.h"
#include "kernel/model/array_prior.h"

#include <nestor/detail/distributions.h>

typedef struct {
    NkArrayFamily family;
    int count;                /* of the unknowns that it covers */
    NestorDistribution *base; /* [count] their independent priors */
    int length;
    double *table; /* [length] see NkArrayPrior */
} ArrayPrior;

/* Whether the text starts with the name of such a prior. */
bool array_prior_is_named(const char *text);

/* `elements` is the size of the field. A categorical prior covers only one of them. */
Status array_prior_parse(Arena *arena, const char *text, Location location, int elements,
                         ArrayPrior *prior);

/* Adds a prior on the unknowns from `first` onwards. */
void array_priors_append(Arena *arena, NkArrayPriors *priors, const ArrayPrior *prior, int first);

/* The index of the prior that covers an unknown, or -1. */
int array_priors_find(const NkArrayPriors *priors, int unknown);

#endif
