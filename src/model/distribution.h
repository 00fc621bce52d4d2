/* Distributions as the user writes them. */
#ifndef MODEL_DISTRIBUTION_H
#define MODEL_DISTRIBUTION_H

#include "base/arena.h"
#include "base/error.h"

#include <nestor/detail/distributions.h>

/* Reads "lognormal(0, 0.1)", and refuses impossible arguments. */
Status law_parse(Arena *arena, const char *text, Place place, NestorLaw *law);

/* "lognormal(0, 0.1)" */
const char *law_text(Arena *arena, NestorLaw law);

/* "normal(mean, sd) needs a finite mean and sd >= 0" */
const char *law_requirement(Arena *arena, NestorFamily family);

/* Whether the law has only one possible value, and that value. */
bool law_is_certain(NestorLaw law, double *value);

/* The entropy of a prior in its unconstrained coordinate, or NaN if quadrature cannot find it. */
double law_position_entropy(NestorLaw prior);

#endif
