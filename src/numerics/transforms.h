/* A position is the values of the unknowns, [unknowns], on scales that have no bounds. Nothing here
 * is collective. */
#ifndef NUMERICS_TRANSFORMS_H
#define NUMERICS_TRANSFORMS_H

#include "model/problem.h"

void position_parameters(const Problem *problem, const double *position, double *parameters);
double position_value(const Problem *problem, const double *position, int unknown);
double position_log_prior(const Problem *problem, const double *position);
void position_draw(const Problem *problem, NestorStream *stream, double *position);

/* [unknowns] a large but sane change in each position. */
double *position_units(Arena *arena, const Problem *problem);

/* Sets value[unknowns], and turns sd[unknowns] from the positions' into the values', by the slope
 * of each. A member of a joint prior gets NaN. */
void position_estimates(const Problem *problem, const double *position, const double *unit,
                        double *value, double *sd);

/* Overwrites the unknowns that the run file gives a value, and returns how many they are. */
int position_take_values(const Problem *problem, double *position);

#endif
