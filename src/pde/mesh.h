/* The unknowns of a grid, on a PETSc DMDA. They are the fields at every node but those on Dirichlet
 * walls and on the high side of a periodic axis. An array of them is [z][y][x][fields].
 *
 * A wall that is Dirichlet for only some fields keeps its nodes. Those fields' unknowns there are
 * `pinned`: they are placeholders with a rate of 0, and the wall's value is read in their stead.
 *
 * A split mesh gives each rank a box, and its calls are collective. Otherwise every rank has all.
 */
#ifndef PDE_MESH_H
#define PDE_MESH_H

#include "base/arena.h"
#include "base/box.h"
#include "kernel/pde/stencil_args.h"

#include <petscdmda.h>
#include <petscsf.h>

enum { MESH_FEWEST_CELLS = 4 };

typedef struct {
    NkPatch patch;
    int fields;
    int size, total, first; /* this rank's unknowns, those of all, and PETSc's index of its first */
    bool split;
    MPI_Comm ranks;
    int padded_size;
    int *source;  /* [padded_size] PETSc's index of the unknown there, or -1 past a wall */
    int *place;   /* [size] in a padded array */
    int *natural; /* [size] the index that it would have on one rank */
    int pinned_count, *pinned; /* the unknowns that are placeholders */
    DM layout;
    PetscSF halo;           /* from the unknowns to their ghosts, within padded arrays */
    int walls, *wall_place; /* the values on and past the walls, and where they are */
} Mesh;

/* The unknown nodes on an axis, and on all. */
int grid_axis_nodes(const NkGrid *grid, int axis);
double grid_nodes(const NkGrid *grid);

/* Walls are numbered as the model's X_LOW to Z_HIGH. */
extern const char *const grid_wall_names[2 * NK_AXES];

/* The kind of each field on a wall. */
static inline const NkWall *grid_wall_kinds(const NkGrid *grid, int wall) {
    return grid->axis[wall / 2].field_wall[wall % 2];
}

/* The Dirichlet wall that gives a field at a node, or -1. Where two meet, it is the later. */
int grid_pinning_wall(const NkGrid *grid, const int *node, int field);

/* Whether every rank can have a box that is as wide as the padding. */
bool grid_can_split(const NkGrid *grid);

Mesh *mesh_create(Arena *arena, const NkGrid *grid, int fields, bool split);

/* Fills padded[padded_size], with 0 past the walls. */
void mesh_pad(const Mesh *mesh, const double *unknowns, double *padded);

/* The same, in an array that already holds this rank's unknowns. */
void mesh_refresh(const Mesh *mesh, double *padded);

void mesh_clear_pinned(const Mesh *mesh, double *unknowns);

/* Standard normals, which are the same on any ranks, and 0 where an unknown is pinned. */
void mesh_noise(const Mesh *mesh, double *unknowns);

/* The nodes' indices at a place in a padded array. */
void mesh_node_at(const Mesh *mesh, int place, int *node);

/* The index of the first field at a node, or -1 if this rank has no unknown there. */
int mesh_unknown_at(const Mesh *mesh, const int *node);

/* In place, over the ranks that share the mesh. */
void mesh_sum(const Mesh *mesh, double *values, int count);
void mesh_greatest(const Mesh *mesh, double *values, int count);
bool mesh_all(const Mesh *mesh, bool holds);

/* largest[fields] = the greatest magnitude of each field, less `from` if that is not NULL. It is
 * infinite if a value is NaN. */
void mesh_largest(const Mesh *mesh, const double *unknowns, const double *from, double *largest);

/* This rank's part of an array of unknowns, or `with_walls` of one that has every node. */
Box mesh_box(const Mesh *mesh, bool with_walls);

/* Copies the second kind out of a padded array. */
void mesh_crop(const Mesh *mesh, const double *padded, double *with_walls);

#endif
