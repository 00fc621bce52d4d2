/* Parses and prints distributions as the user writes them, and gives some of their properties. */
#ifndef MODEL_DISTRIBUTION_H
#define MODEL_DISTRIBUTION_H

#include "base/arena.h"
#include "base/error.h"

#include <nestor/detail/distributions.h>

/* Reads "lognormal(0, 0.1)", and refuses impossible arguments. */
Status distribution_parse(Arena *arena, const char *text, Location location,
                          NestorDistribution *distribution);

/* The text that distribution_parse reads, such as "lognormal(0, 0.1)". */
const char *distribution_text(Arena *arena, NestorDistribution distribution);

/* For error messages, as in "normal(mean, sd) needs finite arguments with sd >= 0". */
const char *distribution_requirement(Arena *arena, NestorDistribution distribution);

/* For invalid weights, covariances and limits, which count as bad input: what the distribution
 * needs. Otherwise NULL. */
const char *distribution_broken_rule(NestorDistribution distribution);

/* Whether the distribution has only one possible value, which is then *value. */
bool distribution_is_degenerate(NestorDistribution distribution, double *value);

/* The entropy of a prior in its unconstrained coordinate, or NaN if quadrature cannot find it. */
double distribution_unconstrained_entropy(NestorDistribution prior);

/* Whether the text starts with the name of a family. */
bool distribution_is_named(const char *text);

#endif
