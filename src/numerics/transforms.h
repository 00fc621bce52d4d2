/* Transforms between the values of the unknowns and unconstrained[unknowns], their coordinates on
 * the whole real line (a log or logit scale where the prior has bounds). Nothing here is
 * collective. */
#ifndef NUMERICS_TRANSFORMS_H
#define NUMERICS_TRANSFORMS_H

#include "model/problem.h"

/* Sets all of the model's parameters: the known ones, and the values of the unknowns. */
void position_parameters(const Problem *problem, const double *position, double *parameters);
double position_value(const Problem *problem, const double *position, int unknown);
/* The log prior density in unconstrained coordinates. It is -inf where it would be NaN. */
double position_log_prior(const Problem *problem, const double *position);
void position_draw(const Problem *problem, NestorStream *stream, double *position);

/* Returns [unknowns] typical scales: a large but plausible change in each unconstrained
 * parameter. */
double *position_units(Arena *arena, const Problem *problem);

/* Sets value[unknowns], and converts sd[unknowns] from unconstrained coordinates to values by the
 * delta method. A member of a joint prior gets an sd of NaN. */
void position_estimates(const Problem *problem, const double *position, const double *unit,
                        double *value, double *sd);

/* Overwrites the unknowns to which the run file gives a value, except members of a joint prior.
 * Returns their number. */
int position_take_values(const Problem *problem, double *position);

#endif
