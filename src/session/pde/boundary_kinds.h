/* Reads the run file's `grid.AXIS.boundary`: the kind of boundary condition for each field on each
 * side. */
#ifndef SESSION_PDE_BOUNDARY_KINDS_H
#define SESSION_PDE_BOUNDARY_KINDS_H

#include "config/run.h"
#include "kernel/pde/stencil_args.h"

/* Collective. Sets the boundary kinds of a grid whose axes are already read. `map` is the run
 * file's `grid`. A field that provably has no flux or derivative along an axis gets no Dirichlet
 * condition there, whatever the file says. */
Status boundary_kinds_read(const Run *run, const Tree *map, NkGrid *grid);

#endif
