/* The types that the program shares with a compiled PDE. */
#ifndef NK_PDE_STENCIL_ARGS_H
#define NK_PDE_STENCIL_ARGS_H

#include <nestor/detail/math.h>

enum { NK_AXES = 3, NK_PADDING = 2 };

typedef enum { NK_DIRICHLET, NK_NEUMANN, NK_PERIODIC, NK_NO_CONDITION } NkBoundaryKind;

/* Nodes are numbered from 0 at the low wall to `cells` at the high one. */
typedef struct {
    int cells;
    double low, high;
    /* Low and high: Dirichlet if every field is; Neumann if the wall's nodes hold any unknown. */
    NkBoundaryKind boundary[2];
    const NkBoundaryKind *field_boundary[2]; /* [fields] */
} NkAxis;

/* An axis past the dimensions is all zero. */
typedef struct {
    int dimensions;
    NkAxis axis[NK_AXES];
} NkGrid;

/* A rank's box of unknown nodes. A padded array has NK_PADDING more on each side of it. */
typedef struct {
    NkGrid grid;
    int first[NK_AXES], count[NK_AXES];
    int stride[NK_AXES]; /* between nodes of a padded array, in values */
    int origin;          /* the index of node `first` in a padded array */
} NkPatch;

/* The coordinate of a node number, which may be fractional. A periodic axis wraps around. */
NESTOR_INLINE double nk_coordinate(const NkAxis *axis, double node) {
    if (axis->boundary[0] == NK_PERIODIC)
        node += node < 0 ? axis->cells : node >= axis->cells ? -axis->cells : 0;
    return axis->low + (axis->high - axis->low) * node / (axis->cells > 0 ? axis->cells : 1);
}

typedef enum {
    NK_STENCIL_SCHEME,    /* second order. A node on a Neumann wall has half a cell */
    NK_STENCIL_RATE_ONLY, /* the scheme without FLUX */
    NK_STENCIL_NARROW,    /* the scheme with every node treated as interior */
    NK_STENCIL_WIDE       /* the narrow stencil with twice the spacing */
} NkStencilKind;

typedef enum { NK_TERM_INITIAL, NK_TERM_BOUNDARY, NK_TERM_FLUX, NK_TERM_RATE } NkTerm;

/* A box, in node numbers, over which one of the model's terms may vary with position. */
typedef struct {
    NkTerm term;
    int index; /* BOUNDARY's wall, or the axis along which FLUX goes from `node` to the next */
    const double *node; /* in a padded array */
    double low[NK_AXES], high[NK_AXES];
} NkCell;

/* The node number of a point whose coordinates are fractions of the cell. */
NESTOR_INLINE double nk_node_within(const NkCell *cell, const double *point, int axis) {
    return cell->low[axis] + (cell->high[axis] - cell->low[axis]) * point[axis];
}

/* How a block first changed a field. Only a model whose INITIAL or BOUNDARY reads f sets marks. */
enum { NK_UNMARKED, NK_ASSIGNED, NK_ADDED_TO };

/* A compiled PDE, exported as nk_equation. Unknowns are [z][y][x][fields], over the patch. `marked`
 * is [2][fields]: the block's f, and then the marks. The caller initialises both. */
typedef struct {
    void (*initial)(const NkPatch *, const double *parameters, double time, double *unknowns);
    void (*initial_at)(const double *parameters, double time, const double *position,
                       double *marked);
    void (*boundary)(const double *parameters, double time, const double *position, int wall,
                     double *marked);
    void (*rates)(const NkPatch *, const double *parameters, double time, NkStencilKind,
                  const double *padded, double *rates);
    /* Sets values[count][fields] at points[count][NK_AXES], which are fractions of the cell, for
     * any term but BOUNDARY. perturbation[fields] may be NULL; it is added to the solution's
     * highest differences. */
    void (*sample_cell)(const NkPatch *, const double *parameters, double time, const NkCell *,
                        const double *points, int count, const double *perturbation,
                        double *values);
} NkEquation;

#endif
