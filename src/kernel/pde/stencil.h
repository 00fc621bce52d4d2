/* Evaluates a PDE's blocks with central differences. CPU only, so it need not be valid C++. */
#ifndef NK_PDE_STENCIL_H
#define NK_PDE_STENCIL_H

#include "kernel/lanes.h"
#include "kernel/pde/stencil_args.h"
#include "model_shape.h"

#include <nestor/pde.h>

NESTOR_INITIAL_SIGNATURE;
NESTOR_BOUNDARY_SIGNATURE;
NESTOR_FLUX_SIGNATURE; // NOLINT(readability-function-size)
NESTOR_RATE_SIGNATURE; // NOLINT(readability-function-size)

#define NK_AS_FIELDS(values) ((struct nestor_FIELDS *)(values))
#define NK_PLACE(parameters, time, position)                                                       \
    (const struct nestor_PARAMS *)(parameters), time, (position)[0], (position)[1], (position)[2]
#define NK_EACH_AXIS(axis) _Pragma("GCC unroll 3") NK_EACH (axis, NK_DIMENSIONS)

typedef struct {
    double along[NK_AXES][NK_FIELDS];
} NkVectors;

#define NK_COMPONENTS(vectors)                                                                     \
    NK_AS_FIELDS((vectors).along[0]), NK_AS_FIELDS((vectors).along[1]),                            \
        NK_AS_FIELDS((vectors).along[2])

typedef struct {
    const NkGrid *grid;
    const double *parameters;
    double time;
    NkStencilKind kind;
    int reach;            /* in nodes, to a neighbour */
    int offset[NK_AXES];  /* to a neighbour, in a padded array */
    double over[NK_AXES]; /* 1 / the distance to a neighbour */
    double node[NK_AXES]; /* the node's number, which subcell.h makes fractional */
    double position[NK_AXES];
    const double *nudge; /* [fields] added to the highest differences, or NULL */
} NkStencil;

/* With no grid the derivatives are NaN, so that a forgotten grid does not pass for a flat
 * solution. */
NESTOR_INLINE void nk_no_derivatives(NkVectors *derivatives) {
    NK_EACH (axis, NK_AXES)
        NK_EACH (i, NK_FIELDS)
            derivatives->along[axis][i] = NK_DIMENSIONS > 0 ? 0 : NAN;
}

/* The mean of the central gradients at two nodes, which may be the same. skipped_axis may be -1. */
NESTOR_INLINE void nk_slopes(const NkStencil *stencil, const double *node, const double *other,
                             int left_out, NkVectors *slope) {
    nk_no_derivatives(slope);
    NK_EACH_AXIS (axis) {
        int offset = stencil->offset[axis];
        NK_EACH (i, axis != left_out ? NK_FIELDS : 0)
            slope->along[axis][i] =
                0.25 * stencil->over[axis] *
                ((node[i + offset] - node[i - offset]) + (other[i + offset] - other[i - offset]));
    }
}

NESTOR_INLINE void nk_node_rate(const NkStencil *stencil, const double *node, double *rate) {
    NkVectors slope;
    NkVectors bend;
    double laplacian[NK_FIELDS];
    nk_slopes(stencil, node, node, -1, &slope);
    nk_no_derivatives(&bend);
    NK_EACH_AXIS (axis) {
        int offset = stencil->offset[axis];
        NK_EACH (i, NK_FIELDS)
            bend.along[axis][i] = ((node[i + offset] - node[i]) + (node[i - offset] - node[i])) *
                                  (stencil->over[axis] * stencil->over[axis]);
        NK_EACH (i, stencil->nudge ? NK_FIELDS : 0)
            bend.along[axis][i] += stencil->nudge[i] * stencil->over[axis] * stencil->over[axis];
    }
    NK_EACH (i, NK_FIELDS)
        laplacian[i] = bend.along[0][i] + bend.along[1][i] + bend.along[2][i];
    nestor_rate(NK_AS_FIELDS(rate), NK_AS_FIELDS(node), NK_COMPONENTS(slope), NK_COMPONENTS(bend),
                NK_AS_FIELDS(laplacian),
                NK_PLACE(stencil->parameters, stencil->time, stencil->position));
}

/* Subtracts from `rate` the flux through the face on one side, or with side 0 through the node
 * itself. The flux is the mean of those at the two nodes' values, each with the face's gradient. */
NESTOR_INLINE void nk_drain(const NkStencil *stencil, const double *node, int axis, int side,
                            double share, double *rate) {
    const double *other = node + (ptrdiff_t)side * stencil->offset[axis];
    double position[NK_AXES] = {stencil->position[0], stencil->position[1], stencil->position[2]};
    position[axis] = nk_coordinate(&stencil->grid->axis[axis],
                                   stencil->node[axis] + 0.5 * side * stencil->reach);
    NkVectors slope;
    nk_slopes(stencil, node, other, side != 0 ? axis : -1, &slope);
    NK_EACH (i, side != 0 ? NK_FIELDS : 0)
        slope.along[axis][i] = side * (other[i] - node[i]) * stencil->over[axis];
    NK_EACH (i, stencil->nudge ? NK_FIELDS : 0)
        slope.along[axis][i] += stencil->nudge[i] * stencil->over[axis];
    NkVectors own = {0};
    NkVectors others = {0};
    nestor_flux(NK_COMPONENTS(own), NK_AS_FIELDS(node), NK_COMPONENTS(slope),
                NK_PLACE(stencil->parameters, stencil->time, position));
    nestor_flux(NK_COMPONENTS(others), NK_AS_FIELDS(other), NK_COMPONENTS(slope),
                NK_PLACE(stencil->parameters, stencil->time, position));
    NK_EACH (i, NK_FIELDS)
        rate[i] -= 0.5 * share * stencil->over[axis] * (own.along[axis][i] + others.along[axis][i]);
}

NESTOR_INLINE void nk_node_fluxes(const NkStencil *stencil, const double *node, double *rate) {
    NK_EACH_AXIS (axis) {
        const NkAxis *line = &stencil->grid->axis[axis];
        bool walled = stencil->kind == NK_SCHEME && line->wall[0] != NK_PERIODIC;
        bool low = walled && stencil->node[axis] == 0;
        bool high = walled && stencil->node[axis] == line->cells;
        double share = low || high ? 2 : 1;
        nk_drain(stencil, node, axis, high ? 0 : 1, share, rate);
        nk_drain(stencil, node, axis, low ? 0 : -1, -share, rate);
    }
}

NESTOR_INLINE void nk_move(NkStencil *stencil, const NkPatch *patch, int axis, int index) {
    stencil->node[axis] = patch->first[axis] + index;
    stencil->position[axis] = nk_coordinate(&patch->grid.axis[axis], stencil->node[axis]);
}

NESTOR_INLINE NkStencil nk_stencil(const NkPatch *patch, const double *parameters, double time,
                                   NkStencilKind kind) {
    NkStencil stencil = {&patch->grid, parameters, time, kind, .reach = kind == NK_WIDE ? 2 : 1};
    NK_EACH_AXIS (axis) {
        const NkAxis *line = &patch->grid.axis[axis];
        stencil.offset[axis] = stencil.reach * patch->stride[axis];
        stencil.over[axis] = line->cells / (stencil.reach * (line->high - line->low));
    }
    return stencil;
}

static void nk_rates(const NkPatch *given, const double *restrict parameters, double time,
                     NkStencilKind kind, const double *restrict padded, double *restrict rates) {
    const NkPatch patch = *given;
    NkStencil stencil = nk_stencil(&patch, parameters, time, kind);
    NK_EACH (row, patch.count[1] * patch.count[2]) {
        nk_move(&stencil, &patch, 1, row % patch.count[1]);
        nk_move(&stencil, &patch, 2, row / patch.count[1]);
        const double *start = NK_ROW(padded + patch.origin, row % patch.count[1], patch.stride[1]);
        start = NK_ROW(start, row / patch.count[1], patch.stride[2]);
        NK_EACH (index, patch.count[0]) {
            double rate[NK_FIELDS] = {0};
            nk_move(&stencil, &patch, 0, index);
            nk_node_rate(&stencil, NK_ROW(start, index, NK_FIELDS), rate);
            if (NK_HAS_FLUX && kind != NK_RATE_ONLY)
                nk_node_fluxes(&stencil, NK_ROW(start, index, NK_FIELDS), rate);
            NK_EACH (i, NK_FIELDS)
                *rates++ = rate[i];
        }
    }
}

/* model/rewrite.c wraps the target of each assignment to f in this. A first += starts from 0. */
NESTOR_INLINE double *nk_marked(struct nestor_FIELDS *f, double *target, int mark) {
    double *marks = (double *)f + NK_FIELDS;
    ptrdiff_t field = target - (double *)f;
    if (marks[field] == NK_UNMARKED) {
        marks[field] = mark;
        if (mark == NK_ADDED_TO)
            *target = 0;
    }
    return target;
}

static void nk_initial_at(const double *parameters, double time, const double *position,
                          double *marked) {
    nestor_initial(NK_AS_FIELDS(marked), NK_PLACE(parameters, time, position));
}

static void nk_initial(const NkPatch *patch, const double *parameters, double time,
                       double *unknowns) {
    NkStencil stencil = {0};
    NK_EACH (node, patch->count[0] * patch->count[1] * patch->count[2]) {
        nk_move(&stencil, patch, 0, node % patch->count[0]);
        nk_move(&stencil, patch, 1, node / patch->count[0] % patch->count[1]);
        nk_move(&stencil, patch, 2, node / patch->count[0] / patch->count[1]);
        double marked[2 * NK_FIELDS] = {0};
        nk_initial_at(parameters, time, stencil.position, marked);
        NK_EACH (i, NK_FIELDS)
            *unknowns++ = marked[i];
    }
}

static void nk_boundary(const double *parameters, double time, const double *position, int wall,
                        double *marked) {
    nestor_boundary(NK_AS_FIELDS(marked), wall, NK_PLACE(parameters, time, position));
}

#endif
