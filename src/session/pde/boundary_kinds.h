/* The run file's `grid.x.boundary` and its like: each field's kind of condition on each wall. */
#ifndef SESSION_PDE_BOUNDARY_KINDS_H
#define SESSION_PDE_BOUNDARY_KINDS_H

#include "kernel/pde/stencil_args.h"
#include "session/run.h"

/* Collective. Sets the walls of a grid that has its axes. `map` is the run file's `grid`. A field
 * that provably does not move gets no Dirichlet condition, whatever the file says. */
Status boundary_kinds_read(const Run *run, const Tree *map, NkGrid *grid);

#endif
