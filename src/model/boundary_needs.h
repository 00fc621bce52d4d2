/* Finds which fields of a PDE need boundary conditions, from what the optimiser proves about the
 * blocks. A parameter that is known to be 0, such as a diffusivity, counts as that constant. */
#ifndef MODEL_BOUNDARY_NEEDS_H
#define MODEL_BOUNDARY_NEEDS_H

#include "kernel/pde/stencil_args.h"
#include "model/problem.h"

typedef struct {
    /* False if along that axis the field has no flux, and no block uses a derivative of it. */
    bool may_propagate[NK_AXES];
    bool set_by_boundary;
    /* The field is another's rate, as in a wave equation, and BOUNDARY either sets this field too
     * or is constant in time. */
    bool is_prescribed_velocity;
} BoundaryNeeds;

/* Collective. Sets *needs to an array with an entry for each field. */
Status boundary_needs_prove(Arena *arena, const Problem *problem, const BoundaryNeeds **needs);

#endif
