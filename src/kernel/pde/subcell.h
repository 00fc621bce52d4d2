/* Evaluates a PDE's terms between the nodes. Only the position varies: the solution and its
 * differences stay those of the node or the face. CPU only, so it need not be valid C++. */
#ifndef NK_PDE_SUBCELL_H
#define NK_PDE_SUBCELL_H

#include "kernel/pde/stencil.h"

/* For FLUX, the value is the flux divided by the cell's width, as it enters the next node's
 * rate. */
static void nk_sample_cell(const NkPatch *shared_patch, const double *restrict parameters,
                           double time, const NkCell *cell, const double *restrict points,
                           int count, const double *restrict perturbation,
                           double *restrict values) {
    const NkPatch patch = *shared_patch;
    NkStencil stencil = nk_stencil(&patch, parameters, time, NK_STENCIL_SCHEME);
    stencil.perturbation = perturbation;
    NK_EACH (point, count) {
        double value[2 * NK_FIELDS] = {0}; /* with space for INITIAL's marks */
        NK_EACH_AXIS (axis) {
            stencil.node[axis] = nk_node_within(cell, NK_ROW(points, point, NK_AXES), axis);
            stencil.position[axis] = nk_coordinate(&patch.grid.axis[axis], stencil.node[axis]);
        }
        if (cell->term == NK_TERM_INITIAL) {
            nk_initial_at(parameters, time, stencil.position, value);
        } else if (cell->term == NK_TERM_RATE) {
            nk_node_rate(&stencil, cell->node, value);
        } else if (NK_HAS_FLUX && NK_DIMENSIONS > 0) {
            stencil.node[cell->index] -= 0.5; /* nk_subtract_flux puts the face half a cell on */
            nk_subtract_flux(&stencil, cell->node, cell->index, 1, -1, value);
        }
        NK_EACH (i, NK_FIELDS)
            *values++ = value[i];
    }
}

#endif
