/* The unknowns of a grid, on a PETSc DMDA. They are the fields at every node, except on Dirichlet
 * boundaries and on the high side of a periodic axis. An array of them is [z][y][x][fields]. A
 * padded array adds NK_PADDING layers of ghosts. A "wall" is one side of the domain, as in a model.
 *
 * A wall that is Dirichlet for only some fields keeps its nodes. Those fields' unknowns there are
 * "pinned": they are placeholders with a rate of 0, and the boundary value is read instead.
 *
 * A split mesh gives each rank a box, and its calls are collective. Otherwise every rank holds the
 * whole mesh. */
#ifndef PDE_MESH_H
#define PDE_MESH_H

#include "base/arena.h"
#include "base/box.h"
#include "kernel/pde/stencil_args.h"

#include <petscdmda.h>
#include <petscsf.h>

enum { MESH_MIN_CELLS = 4 };

typedef struct {
    NkPatch patch;
    int fields;
    /* Local and global counts of unknowns; PETSc's index of the first local one. */
    int size, total, first;
    bool split;
    MPI_Comm comm;
    int padded_size;
    int *global_index;         /* [padded_size] PETSc's index, or -1 outside the unknowns */
    int *padded_index;         /* [size] each unknown's index in a padded array */
    int *natural;              /* [size] each unknown's index in the natural ordering */
    int pinned_count, *pinned; /* the indices of the pinned unknowns */
    DM dmda;
    PetscSF halo;                  /* from the unknowns to their ghosts, within padded arrays */
    int exterior_count, *exterior; /* padded indices that belong to no unknown */
} Mesh;

/* The nodes that hold unknowns: along one axis, and in the whole grid. */
int grid_axis_nodes(const NkGrid *grid, int axis);
double grid_nodes(const NkGrid *grid);

/* Walls are numbered as the model's X_LOW to Z_HIGH. */
static const char *const axis_names[NK_AXES] = {"x", "y", "z"};
extern const char *const grid_wall_names[2 * NK_AXES];

/* Each field's kind of boundary condition on a wall. */
static inline const NkBoundaryKind *grid_boundary_kinds(const NkGrid *grid, int wall) {
    return grid->axis[wall / 2].field_boundary[wall % 2];
}

/* The node number at which a wall lies on its axis. */
static inline int grid_wall_node(const NkGrid *grid, int wall) {
    return wall % 2 * grid->axis[wall / 2].cells;
}

/* The Dirichlet wall that sets a field at a node, or -1. Where two meet, the later one wins. */
int grid_dirichlet_wall(const NkGrid *grid, const int *node, int field);

/* Whether every rank can have a box that is as wide as the padding. */
bool grid_can_split(const NkGrid *grid);

Mesh *mesh_create(Arena *arena, const NkGrid *grid, int fields, bool split);

/* Copies the unknowns into padded[padded_size] and fills the ghosts, with 0 outside the domain. */
void mesh_pad(const Mesh *mesh, const double *unknowns, double *padded);

/* Sets envelope[size] to the largest |value| at each node and its neighbours. May be in place.
 * padded[padded_size] is scratch. */
void mesh_envelope(const Mesh *mesh, const double *values, double *padded, double *envelope);

/* Fills the ghosts of a padded array that already holds this rank's unknowns. */
void mesh_update_ghosts(const Mesh *mesh, double *padded);

void mesh_clear_pinned(const Mesh *mesh, double *unknowns);

/* Fixed standard normals, the same on any number of ranks, and 0 where an unknown is pinned. */
void mesh_noise(const Mesh *mesh, double *unknowns);

/* Sets node[NK_AXES] to the grid indices at an index of a padded array. */
void mesh_node_at(const Mesh *mesh, int index, int *node);

/* The index of the first field at a node, or -1 if this rank has no unknown there. */
int mesh_unknown_at(const Mesh *mesh, const int *node);

/* The index of the first field at a node, in the natural ordering. */
int mesh_natural_index(const Mesh *mesh, const int *node);

/* Whether a Dirichlet wall sets the value at an index of a padded array. */
bool mesh_is_dirichlet(const Mesh *mesh, int index);

/* How many fields have this kind of boundary condition on a wall. */
int mesh_count_kind(const Mesh *mesh, int wall, NkBoundaryKind kind);

/* All-reduces, over the ranks that share the mesh. */
void mesh_sum(const Mesh *mesh, double *values, int count);
void mesh_max(const Mesh *mesh, double *values, int count);
bool mesh_any(const Mesh *mesh, bool holds);

/* Sets norm[fields] to the max norm of each field, after subtracting `from` unless it is NULL. A
 * NaN makes the norm infinite. */
void mesh_max_norms(const Mesh *mesh, const double *unknowns, const double *from, double *norm);

/* This rank's box in an array of unknowns; or `with_boundary`, in an array of every node. */
Box mesh_box(const Mesh *mesh, bool with_boundary);

/* Copies this rank's box of every node, boundary included, out of a padded array. */
void mesh_crop(const Mesh *mesh, const double *padded, double *with_boundary);

#endif
