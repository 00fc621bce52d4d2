/* The run file's `grid` and `solve.probes`. */
#ifndef SESSION_PDE_GEOMETRY_H
#define SESSION_PDE_GEOMETRY_H

#include "pde/solver.h"
#include "session/run.h"

extern const char *const axis_names[NK_AXES];

/* Collective. The job's parameters are bound. */
Status geometry_read_grid(const Run *run, NkGrid *grid);

/* A spot for each field of each probe. The plan has its grid and its times. */
Status geometry_read_probes(const Run *run, SolvePlan *plan);

/* Refuses a spot outside the domain or the run, and takes one that is outside by rounding to the
 * edge. `what` names it. */
Status geometry_require_inside(const SolvePlan *plan, Spot *spot, Place place, const char *what);

#endif
