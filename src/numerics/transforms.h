/* Transforms between the values of the unknowns and unconstrained[unknowns], their coordinates on
 * the whole real line (a log or logit scale where the prior has bounds). Nothing here is
 * collective. */
#ifndef NUMERICS_TRANSFORMS_H
#define NUMERICS_TRANSFORMS_H

#include "model/problem.h"

/* Sets all of the model's parameters: the known ones, and the values of the unknowns. */
void transform_parameters(const Problem *problem, const double *unconstrained, double *parameters);
/* Sets value[unknowns]. */
void transform_values(const Problem *problem, const double *unconstrained, double *value);
/* The log prior density in unconstrained coordinates. It is -inf where it would be NaN. */
double transform_log_prior(const Problem *problem, const double *unconstrained);
void transform_draw_prior(const Problem *problem, NestorStream *stream, double *unconstrained);

/* Returns [unknowns] typical scales: a large but plausible change in each unconstrained
 * parameter. */
double *transform_scales(Arena *arena, const Problem *problem);

/* Sets value[estimands]. */
void transform_estimands(const Problem *problem, const double *unconstrained, double *value);

/* Returns [estimands][count], from trace[count][unknowns + 1], whose last column is not read. */
double *transform_trace(Arena *arena, const Problem *problem, const double *trace, size_t count);

/* Refuses a DERIVE that leaves some element NaN all over the prior. */
Status transform_check_derive(const Problem *problem);

/* Replaces sd[unknowns] of the unconstrained coordinates with sd[estimands], by the delta method.
 * `axis` is [unknowns][unknowns], the principal axes of the covariance, each one sd long. */
void transform_sds(const Problem *problem, const double *unconstrained, const double *axis,
                   double *sd);

/* The shares of a Dirichlet prior have one coordinate more than they have degrees of freedom. A
 * maximiser subtracts this from the log likelihood, which fixes that coordinate and no share. */
double transform_share_penalty(const Problem *problem, const double *unconstrained);

/* Overwrites the unknowns to which the run file gives a value, except those of priors_from.
 * Returns their number. */
int transform_given_values(const Problem *problem, double *unconstrained);

#endif
