#include "pde/mesh.h"

#include "base/doubles.h"
#include "comm/comm.h"
#include "comm/meter.h"

#include <nestor/detail/random.h>

const char *const grid_wall_names[2 * NK_AXES] = {"X_LOW",  "X_HIGH", "Y_LOW",
                                                  "Y_HIGH", "Z_LOW",  "Z_HIGH"};

int grid_pinning_wall(const NkGrid *grid, const int *node, int field) {
    int wall = 2 * grid->dimensions - 1;
    while (wall >= 0 && (node[wall / 2] != wall % 2 * grid->axis[wall / 2].cells ||
                         grid_wall_kinds(grid, wall)[field] != NK_DIRICHLET))
        wall--;
    return wall;
}

static int first_unknown(const NkAxis *axis) {
    return axis->cells > 0 && axis->wall[0] == NK_DIRICHLET;
}

int grid_axis_nodes(const NkGrid *grid, int axis) {
    const NkAxis *line = &grid->axis[axis];
    return line->cells == 0 ? 1 : line->cells + (line->wall[1] == NK_NEUMANN) - first_unknown(line);
}

double grid_nodes(const NkGrid *grid) {
    return (double)grid_axis_nodes(grid, 0) * grid_axis_nodes(grid, 1) * grid_axis_nodes(grid, 2);
}

/* Each prime factor of the rank count divides the axis that is then longest; a tie goes to the
 * later axis. False if a rank's box would be narrower than the padding. */
static bool deal_ranks(const NkGrid *grid, int ranks, PetscInt *along) {
    along[0] = along[1] = along[2] = 1;
    bool wide = true;
    while (ranks > 1) {
        int factor = 2;
        for (int rest = ranks; rest > 1;)
            rest % factor == 0 ? rest /= factor : factor++;
        int longest = 0;
        for (int axis = 1; axis < NK_AXES; axis++)
            if (grid_axis_nodes(grid, axis) / along[axis] >=
                grid_axis_nodes(grid, longest) / along[longest])
                longest = axis;
        along[longest] *= factor;
        ranks /= factor;
        wide &= grid_axis_nodes(grid, longest) / along[longest] >= NK_PADDING;
    }
    return wide;
}

bool grid_can_split(const NkGrid *grid) {
    PetscInt along[NK_AXES];
    return comm_size() > 1 && deal_ranks(grid, comm_size(), along);
}

static void destroy(void *resource) {
    Mesh *mesh = resource;
    PetscSFDestroy(&mesh->halo);
    DMDestroy(&mesh->layout);
}

static void lay_out(Mesh *mesh) {
    NkPatch *patch = &mesh->patch;
    const NkGrid *grid = &patch->grid;
    PetscInt along[NK_AXES];
    DMBoundaryType kind[NK_AXES] = {DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE};
    deal_ranks(grid, mesh->split ? comm_size() : 1, along);
    for (int axis = 0; axis < grid->dimensions; axis++)
        kind[axis] =
            grid->axis[axis].wall[0] == NK_PERIODIC ? DM_BOUNDARY_PERIODIC : DM_BOUNDARY_GHOSTED;
    DMDACreate(mesh->ranks, &mesh->layout);
    DMSetDimension(mesh->layout, grid->dimensions > 0 ? grid->dimensions : 1);
    DMDASetSizes(mesh->layout, grid_axis_nodes(grid, 0), grid_axis_nodes(grid, 1),
                 grid_axis_nodes(grid, 2));
    DMDASetNumProcs(mesh->layout, along[0], along[1], along[2]);
    DMDASetBoundaryType(mesh->layout, kind[0], kind[1], kind[2]);
    DMDASetDof(mesh->layout, mesh->fields);
    DMDASetStencilType(mesh->layout, DMDA_STENCIL_BOX);
    DMDASetStencilWidth(mesh->layout, grid->dimensions > 0 ? NK_PADDING : 0);
    DMSetUp(mesh->layout);

    PetscInt first[NK_AXES];
    PetscInt count[NK_AXES];
    DMDAGetCorners(mesh->layout, first, first + 1, first + 2, count, count + 1, count + 2);
    mesh->size = mesh->padded_size = mesh->fields;
    for (int axis = 0; axis < NK_AXES; axis++) {
        int padding = axis < grid->dimensions ? NK_PADDING : 0;
        patch->first[axis] = (int)first[axis] + first_unknown(&grid->axis[axis]);
        patch->count[axis] = (int)count[axis];
        patch->stride[axis] = mesh->padded_size;
        patch->origin += padding * mesh->padded_size;
        mesh->size *= patch->count[axis];
        mesh->padded_size *= patch->count[axis] + 2 * padding;
    }
}

/* Returns a padded array of label[i] + offset, or with no labels of i x stride + offset. It holds
 * -1 outside the unknowns. */
static int *spread_labels(Arena *arena, const Mesh *mesh, const int *label, int stride, int added) {
    int *spread = ARENA_NEW(arena, int, mesh->padded_size);
    Vec owned = NULL;
    Vec padded = NULL;
    double *values = NULL;
    DMCreateGlobalVector(mesh->layout, &owned);
    DMCreateLocalVector(mesh->layout, &padded);
    VecGetArray(owned, &values);
    for (int i = 0; i < mesh->size; i++)
        values[i] = (label ? label[i] : i * stride) + added + 1;
    VecRestoreArray(owned, &values);
    DMGlobalToLocal(mesh->layout, owned, INSERT_VALUES, padded);
    VecGetArray(padded, &values);
    for (int i = 0; i < mesh->padded_size; i++)
        spread[i] = (int)values[i] - 1;
    VecRestoreArray(padded, &values);
    VecDestroy(&owned);
    VecDestroy(&padded);
    return spread;
}

/* Builds the halo's PetscSF. The DMDA's own exchange would copy the whole array each time. */
static void connect_ghosts(Arena *arena, Mesh *mesh) {
    Arena scratch = {0};
    int own_rank = mesh->split ? comm_rank() : 0;
    const int *rank = spread_labels(&scratch, mesh, NULL, 0, own_rank);
    const int *place = spread_labels(&scratch, mesh, mesh->place, 0, 0);
    int others = mesh->padded_size - mesh->size;
    PetscInt *ghost = ARENA_NEW(&scratch, PetscInt, others);
    PetscSFNode *owner = ARENA_NEW(&scratch, PetscSFNode, others);
    int ghosts = 0;
    mesh->wall_place = ARENA_NEW(arena, int, others);
    for (int i = 0; i < mesh->padded_size; i++) {
        if (rank[i] < 0) {
            mesh->wall_place[mesh->walls++] = i;
        } else if (rank[i] != own_rank || place[i] != i) {
            ghost[ghosts] = i;
            owner[ghosts++] = (PetscSFNode){rank[i], place[i]};
        }
    }
    if (mesh->split || ghosts > 0) {
        PetscSFCreate(mesh->ranks, &mesh->halo);
        PetscSFSetGraph(mesh->halo, mesh->padded_size, ghosts, ghost, PETSC_COPY_VALUES, owner,
                        PETSC_COPY_VALUES);
    }
    arena_release(&scratch);
}

static void number_unknowns(Mesh *mesh) {
    const NkPatch *patch = &mesh->patch;
    for (int i = 0; i < mesh->size; i++) {
        int rest = i / mesh->fields;
        int span = mesh->fields;
        mesh->natural[i] = i % mesh->fields;
        mesh->place[i] = patch->origin + i % mesh->fields;
        for (int axis = 0; axis < NK_AXES; rest /= patch->count[axis++]) {
            int index = rest % patch->count[axis];
            mesh->place[i] += index * patch->stride[axis];
            mesh->natural[i] +=
                span * (patch->first[axis] + index - first_unknown(&patch->grid.axis[axis]));
            span *= grid_axis_nodes(&patch->grid, axis);
        }
    }
}

/* Counts the pinned unknowns, and lists them unless `pinned` is NULL. */
static int list_pinned(const Mesh *mesh, int *pinned) {
    int count = 0;
    for (int i = 0; i < mesh->size; i++) {
        int node[NK_AXES];
        mesh_node_at(mesh, mesh->place[i], node);
        if (grid_pinning_wall(&mesh->patch.grid, node, i % mesh->fields) < 0)
            continue;
        if (pinned)
            pinned[count] = i;
        count++;
    }
    return count;
}

Mesh *mesh_create(Arena *arena, const NkGrid *grid, int fields, bool split) {
    Mesh *mesh = ARENA_NEW(arena, Mesh, 1);
    *mesh = (Mesh){.patch.grid = *grid,
                   .fields = fields,
                   .total = (int)grid_nodes(grid) * fields,
                   .split = split,
                   .ranks = split ? PETSC_COMM_WORLD : PETSC_COMM_SELF};
    lay_out(mesh);
    arena_defer(arena, destroy, mesh);
    MPI_Scan(&mesh->size, &mesh->first, 1, MPI_INT, MPI_SUM, mesh->ranks);
    mesh->first -= mesh->size;
    mesh->place = ARENA_NEW(arena, int, mesh->size);
    mesh->natural = ARENA_NEW(arena, int, mesh->size);
    number_unknowns(mesh);
    mesh->pinned = ARENA_NEW(arena, int, list_pinned(mesh, NULL));
    mesh->pinned_count = list_pinned(mesh, mesh->pinned);
    mesh->source = spread_labels(arena, mesh, NULL, 1, mesh->first);
    connect_ghosts(arena, mesh);
    return mesh;
}

void mesh_refresh(const Mesh *mesh, double *padded) {
    for (int i = 0; i < mesh->walls; i++)
        padded[mesh->wall_place[i]] = 0;
    if (!mesh->halo)
        return;
    Phase phase = meter_communicate();
    PetscSFBcastBegin(mesh->halo, MPIU_REAL, padded, padded, MPI_REPLACE);
    PetscSFBcastEnd(mesh->halo, MPIU_REAL, padded, padded, MPI_REPLACE);
    meter_enter(phase);
}

void mesh_pad(const Mesh *mesh, const double *unknowns, double *padded) {
    int length = mesh->patch.count[0] * mesh->fields;
    for (int first = 0; first < mesh->size; first += length)
        copy_doubles(padded + mesh->place[first], unknowns + first, (size_t)length);
    mesh_refresh(mesh, padded);
}

void mesh_clear_pinned(const Mesh *mesh, double *unknowns) {
    for (int i = 0; i < mesh->pinned_count; i++)
        unknowns[mesh->pinned[i]] = 0;
}

void mesh_noise(const Mesh *mesh, double *unknowns) {
    for (int i = 0; i < mesh->size; i++) {
        uint64_t seed = (uint64_t)mesh->natural[i];
        unknowns[i] = nestor_normal_from(nestor_splitmix(&seed));
    }
    mesh_clear_pinned(mesh, unknowns);
}

void mesh_node_at(const Mesh *mesh, int place, int *node) {
    const NkPatch *patch = &mesh->patch;
    for (int axis = NK_AXES - 1; axis >= 0; place %= patch->stride[axis--])
        node[axis] = patch->first[axis] + place / patch->stride[axis] -
                     (axis < patch->grid.dimensions ? NK_PADDING : 0);
}

int mesh_unknown_at(const Mesh *mesh, const int *node) {
    int index = 0;
    for (int axis = NK_AXES - 1; axis >= 0; axis--) {
        int within = node[axis] - mesh->patch.first[axis];
        if (within < 0 || within >= mesh->patch.count[axis])
            return -1;
        index = index * mesh->patch.count[axis] + within;
    }
    return index * mesh->fields;
}

void mesh_sum(const Mesh *mesh, double *values, int count) {
    if (mesh->split)
        comm_allreduce_sum(values, (size_t)count);
}

void mesh_greatest(const Mesh *mesh, double *values, int count) {
    if (!mesh->split)
        return;
    Phase phase = meter_communicate();
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_MAX, mesh->ranks);
    meter_enter(phase);
}

bool mesh_all(const Mesh *mesh, bool holds) {
    return mesh->split ? !comm_any(!holds) : holds;
}

void mesh_largest(const Mesh *mesh, const double *unknowns, const double *from, double *largest) {
    for (int field = 0; field < mesh->fields; field++) {
        double peak = 0;
        double check = 0;
#pragma omp simd reduction(max : peak) reduction(+ : check)
        for (int i = field; i < mesh->size; i += mesh->fields) {
            double value = fabs(unknowns[i] - (from ? from[i] : 0));
            peak = value > peak ? value : peak;
            check += value;
        }
        largest[field] = isnan(check) ? INFINITY : peak;
    }
    mesh_greatest(mesh, largest, mesh->fields);
}

Box mesh_box(const Mesh *mesh, bool with_walls) {
    const NkPatch *patch = &mesh->patch;
    Box box = {.split = mesh->split};
    for (int axis = patch->grid.dimensions - 1; axis >= 0; axis--) {
        const NkAxis *line = &patch->grid.axis[axis];
        int nodes = grid_axis_nodes(&patch->grid, axis);
        int first = patch->first[axis] - first_unknown(line);
        int end = first + patch->count[axis];
        if (with_walls) {
            end = end == nodes ? line->cells + 1 : end + first_unknown(line);
            first = first == 0 ? 0 : patch->first[axis];
        }
        box_add_axis(&box, (size_t)(with_walls ? line->cells + 1 : nodes), (size_t)first,
                     (size_t)(end - first));
    }
    box_add_axis(&box, (size_t)mesh->fields, 0, (size_t)mesh->fields);
    return box;
}

void mesh_crop(const Mesh *mesh, const double *padded, double *with_walls) {
    const NkPatch *patch = &mesh->patch;
    Box box = mesh_box(mesh, true);
    size_t count = box_values(&box);
    for (size_t i = 0; i < count; i += (size_t)mesh->fields) {
        int rest = (int)i / mesh->fields;
        int place = patch->origin;
        for (int axis = 0; axis < patch->grid.dimensions; axis++) {
            int own = box.axes - 2 - axis;
            int node = (int)box.first[own] + rest % (int)box.count[own];
            place += (node - patch->first[axis]) * patch->stride[axis];
            rest /= (int)box.count[own];
        }
        for (int field = 0; field < mesh->fields; field++)
            with_walls[i + (size_t)field] = padded[place + field];
    }
}
