/* Reads the run file's `grid` and `solve.probes`. */
#ifndef SESSION_PDE_GEOMETRY_H
#define SESSION_PDE_GEOMETRY_H

#include "config/run.h"
#include "pde/solver.h"

/* Collective. The run's parameters must be bound. */
Status geometry_read_grid(const Run *run, NkGrid *grid);

/* Makes one point for each field of each probe. The plan must have its grid and its times. */
Status geometry_read_probes(const Run *run, SolvePlan *plan);

/* Refuses a point outside the domain in space or time, and clamps one that is outside only by
 * rounding. `what` names the point in the error. */
Status geometry_require_inside(const SolvePlan *plan, FieldPoint *point, Location location,
                               const char *what);

#endif
