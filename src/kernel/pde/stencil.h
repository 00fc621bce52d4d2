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
#define NK_POINT_ARGUMENTS(parameters, time, position)                                             \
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
    int radius;                      /* in nodes, to a neighbour */
    int offset[NK_AXES];             /* to a neighbour, in a padded array */
    double inverse_spacing[NK_AXES]; /* 1 / the distance to a neighbour */
    double node[NK_AXES];            /* the node's number, which subcell.h makes fractional */
    double position[NK_AXES];
    const double *perturbation; /* [fields] added to the highest differences, or NULL */
} NkStencil;

/* With no grid the derivatives are NaN, so that a forgotten grid does not pass for a flat
 * solution. */
NESTOR_INLINE void nk_clear_derivatives(NkVectors *derivatives) {
    NK_EACH (axis, NK_AXES)
        NK_EACH (i, NK_FIELDS)
            derivatives->along[axis][i] = NK_DIMENSIONS > 0 ? 0 : NAN;
}

/* The mean of the central gradients at two nodes, which may be the same. skipped_axis may be -1. */
NESTOR_INLINE void nk_central_gradient(const NkStencil *stencil, const double *node,
                                       const double *other, int skipped_axis, NkVectors *gradient) {
    nk_clear_derivatives(gradient);
    NK_EACH_AXIS (axis) {
        int offset = stencil->offset[axis];
        NK_EACH (i, axis != skipped_axis ? NK_FIELDS : 0)
            gradient->along[axis][i] =
                0.25 * stencil->inverse_spacing[axis] *
                ((node[i + offset] - node[i - offset]) + (other[i + offset] - other[i - offset]));
    }
}

NESTOR_INLINE void nk_node_rate(const NkStencil *stencil, const double *node, double *rate) {
    NkVectors gradient;
    NkVectors second;
    double laplacian[NK_FIELDS];
    nk_central_gradient(stencil, node, node, -1, &gradient);
    nk_clear_derivatives(&second);
    NK_EACH_AXIS (axis) {
        int offset = stencil->offset[axis];
        NK_EACH (i, NK_FIELDS)
            second.along[axis][i] =
                ((node[i + offset] - node[i]) + (node[i - offset] - node[i])) *
                (stencil->inverse_spacing[axis] * stencil->inverse_spacing[axis]);
        NK_EACH (i, stencil->perturbation ? NK_FIELDS : 0)
            second.along[axis][i] += stencil->perturbation[i] * stencil->inverse_spacing[axis] *
                                     stencil->inverse_spacing[axis];
    }
    NK_EACH (i, NK_FIELDS)
        laplacian[i] = second.along[0][i] + second.along[1][i] + second.along[2][i];
    nestor_rate(NK_AS_FIELDS(rate), NK_AS_FIELDS(node), NK_COMPONENTS(gradient),
                NK_COMPONENTS(second), NK_AS_FIELDS(laplacian),
                NK_POINT_ARGUMENTS(stencil->parameters, stencil->time, stencil->position));
}

/* Subtracts from `rate` the flux through the face on one side, or with side 0 through the node
 * itself. The flux is the mean of those at the two nodes' values, each with the face's gradient. */
NESTOR_INLINE void nk_subtract_flux(const NkStencil *stencil, const double *node, int axis,
                                    int side, double weight, double *rate) {
    const double *other = node + (ptrdiff_t)side * stencil->offset[axis];
    double position[NK_AXES] = {stencil->position[0], stencil->position[1], stencil->position[2]};
    position[axis] = nk_coordinate(&stencil->grid->axis[axis],
                                   stencil->node[axis] + 0.5 * side * stencil->radius);
    NkVectors gradient;
    nk_central_gradient(stencil, node, other, side != 0 ? axis : -1, &gradient);
    NK_EACH (i, side != 0 ? NK_FIELDS : 0)
        gradient.along[axis][i] = side * (other[i] - node[i]) * stencil->inverse_spacing[axis];
    NK_EACH (i, stencil->perturbation ? NK_FIELDS : 0)
        gradient.along[axis][i] += stencil->perturbation[i] * stencil->inverse_spacing[axis];
    NkVectors node_flux = {0};
    NkVectors other_flux = {0};
    nestor_flux(NK_COMPONENTS(node_flux), NK_AS_FIELDS(node), NK_COMPONENTS(gradient),
                NK_POINT_ARGUMENTS(stencil->parameters, stencil->time, position));
    nestor_flux(NK_COMPONENTS(other_flux), NK_AS_FIELDS(other), NK_COMPONENTS(gradient),
                NK_POINT_ARGUMENTS(stencil->parameters, stencil->time, position));
    NK_EACH (i, NK_FIELDS)
        rate[i] -= 0.5 * weight * stencil->inverse_spacing[axis] *
                   (node_flux.along[axis][i] + other_flux.along[axis][i]);
}

NESTOR_INLINE void nk_node_fluxes(const NkStencil *stencil, const double *node, double *rate) {
    NK_EACH_AXIS (axis) {
        const NkAxis *line = &stencil->grid->axis[axis];
        bool bounded = stencil->kind == NK_STENCIL_SCHEME && line->boundary[0] != NK_PERIODIC;
        bool low = bounded && stencil->node[axis] == 0;
        bool high = bounded && stencil->node[axis] == line->cells;
        double weight = low || high ? 2 : 1;
        nk_subtract_flux(stencil, node, axis, high ? 0 : 1, weight, rate);
        nk_subtract_flux(stencil, node, axis, low ? 0 : -1, -weight, rate);
    }
}

NESTOR_INLINE void nk_stencil_move(NkStencil *stencil, const NkPatch *patch, int axis, int index) {
    stencil->node[axis] = patch->first[axis] + index;
    stencil->position[axis] = nk_coordinate(&patch->grid.axis[axis], stencil->node[axis]);
}

NESTOR_INLINE NkStencil nk_stencil(const NkPatch *patch, const double *parameters, double time,
                                   NkStencilKind kind) {
    NkStencil stencil = {&patch->grid, parameters, time, kind,
                         .radius = kind == NK_STENCIL_WIDE ? 2 : 1};
    NK_EACH_AXIS (axis) {
        const NkAxis *line = &patch->grid.axis[axis];
        stencil.offset[axis] = stencil.radius * patch->stride[axis];
        stencil.inverse_spacing[axis] = line->cells / (stencil.radius * (line->high - line->low));
    }
    return stencil;
}

static void nk_rates(const NkPatch *shared_patch, const double *restrict parameters, double time,
                     NkStencilKind kind, const double *restrict padded, double *restrict rates) {
    const NkPatch patch = *shared_patch;
    NkStencil stencil = nk_stencil(&patch, parameters, time, kind);
    NK_EACH (row, patch.count[1] * patch.count[2]) {
        nk_stencil_move(&stencil, &patch, 1, row % patch.count[1]);
        nk_stencil_move(&stencil, &patch, 2, row / patch.count[1]);
        const double *start = NK_ROW(padded + patch.origin, row % patch.count[1], patch.stride[1]);
        start = NK_ROW(start, row / patch.count[1], patch.stride[2]);
        NK_EACH (index, patch.count[0]) {
            double rate[NK_FIELDS] = {0};
            nk_stencil_move(&stencil, &patch, 0, index);
            nk_node_rate(&stencil, NK_ROW(start, index, NK_FIELDS), rate);
            if (NK_HAS_FLUX && kind != NK_STENCIL_RATE_ONLY)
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
    nestor_initial(NK_AS_FIELDS(marked), NK_POINT_ARGUMENTS(parameters, time, position));
}

static void nk_initial(const NkPatch *patch, const double *parameters, double time,
                       double *unknowns) {
    NkStencil stencil = {0};
    NK_EACH (node, patch->count[0] * patch->count[1] * patch->count[2]) {
        nk_stencil_move(&stencil, patch, 0, node % patch->count[0]);
        nk_stencil_move(&stencil, patch, 1, node / patch->count[0] % patch->count[1]);
        nk_stencil_move(&stencil, patch, 2, node / patch->count[0] / patch->count[1]);
        double marked[2 * NK_FIELDS] = {0};
        nk_initial_at(parameters, time, stencil.position, marked);
        NK_EACH (i, NK_FIELDS)
            *unknowns++ = marked[i];
    }
}

static void nk_boundary(const double *parameters, double time, const double *position, int wall,
                        double *marked) {
    nestor_boundary(NK_AS_FIELDS(marked), wall, NK_POINT_ARGUMENTS(parameters, time, position));
}

#endif
