#include "pde/mesh.h"

#include "base/doubles.h"
#include "comm/comm.h"
#include "comm/handle.h"
#include "comm/meter.h"

#include <nestor/detail/random.h>

const char *const grid_wall_names[2 * NK_AXES] = {"X_LOW",  "X_HIGH", "Y_LOW",
                                                  "Y_HIGH", "Z_LOW",  "Z_HIGH"};

int grid_dirichlet_wall(const NkGrid *grid, const int *node, int field) {
    int wall = 2 * grid->dimensions - 1;
    while (wall >= 0 && (node[wall / 2] != grid_wall_node(grid, wall) ||
                         grid_boundary_kinds(grid, wall)[field] != NK_DIRICHLET))
        wall--;
    return wall;
}

static int first_unknown(const NkAxis *axis) {
    return axis->cells > 0 && axis->boundary[0] == NK_DIRICHLET;
}

int grid_axis_nodes(const NkGrid *grid, int axis) {
    const NkAxis *line = &grid->axis[axis];
    return line->cells == 0 ? 1
                            : line->cells + (line->boundary[1] == NK_NEUMANN) - first_unknown(line);
}

double grid_nodes(const NkGrid *grid) {
    return (double)grid_axis_nodes(grid, 0) * grid_axis_nodes(grid, 1) * grid_axis_nodes(grid, 2);
}

/* Each prime factor of the rank count divides the axis that is then longest; a tie goes to the
 * later axis. False if a rank's box would be narrower than the padding. */
static bool factor_ranks(const NkGrid *grid, int ranks, PetscInt *axis_ranks) {
    axis_ranks[0] = axis_ranks[1] = axis_ranks[2] = 1;
    bool wide = true;
    while (ranks > 1) {
        int factor = 2;
        for (int rest = ranks; rest > 1;)
            rest % factor == 0 ? rest /= factor : factor++;
        int longest = 0;
        for (int axis = 1; axis < NK_AXES; axis++)
            if (grid_axis_nodes(grid, axis) / axis_ranks[axis] >=
                grid_axis_nodes(grid, longest) / axis_ranks[longest])
                longest = axis;
        axis_ranks[longest] *= factor;
        ranks /= factor;
        wide &= grid_axis_nodes(grid, longest) / axis_ranks[longest] >= NK_PADDING;
    }
    return wide;
}

bool grid_can_split(const NkGrid *grid) {
    PetscInt axis_ranks[NK_AXES];
    return comm_size() > 1 && factor_ranks(grid, comm_size(), axis_ranks);
}

static void destroy(void *resource) {
    Mesh *mesh = resource;
    PetscSFDestroy(&mesh->halo);
    DMDestroy(&mesh->dmda);
}

static void create_dmda(Mesh *mesh) {
    NkPatch *patch = &mesh->patch;
    const NkGrid *grid = &patch->grid;
    PetscInt axis_ranks[NK_AXES];
    DMBoundaryType kind[NK_AXES] = {DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE};
    factor_ranks(grid, mesh->split ? comm_size() : 1, axis_ranks);
    for (int axis = 0; axis < grid->dimensions; axis++)
        kind[axis] = grid->axis[axis].boundary[0] == NK_PERIODIC ? DM_BOUNDARY_PERIODIC
                                                                 : DM_BOUNDARY_GHOSTED;
    DMDACreate(mesh->comm, &mesh->dmda);
    DMSetDimension(mesh->dmda, grid->dimensions > 0 ? grid->dimensions : 1);
    DMDASetSizes(mesh->dmda, grid_axis_nodes(grid, 0), grid_axis_nodes(grid, 1),
                 grid_axis_nodes(grid, 2));
    DMDASetNumProcs(mesh->dmda, axis_ranks[0], axis_ranks[1], axis_ranks[2]);
    DMDASetBoundaryType(mesh->dmda, kind[0], kind[1], kind[2]);
    DMDASetDof(mesh->dmda, mesh->fields);
    DMDASetStencilType(mesh->dmda, DMDA_STENCIL_BOX);
    DMDASetStencilWidth(mesh->dmda, grid->dimensions > 0 ? NK_PADDING : 0);
    DMSetUp(mesh->dmda);

    PetscInt first[NK_AXES];
    PetscInt count[NK_AXES];
    DMDAGetCorners(mesh->dmda, first, first + 1, first + 2, count, count + 1, count + 2);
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
static int *pad_labels(Arena *arena, const Mesh *mesh, const int *label, int stride, int offset) {
    int *padded_label = ARENA_NEW(arena, int, mesh->padded_size);
    Vec owned = NULL;
    Vec padded = NULL;
    double *values = NULL;
    DMCreateGlobalVector(mesh->dmda, &owned);
    DMCreateLocalVector(mesh->dmda, &padded);
    VecGetArray(owned, &values);
    for (int i = 0; i < mesh->size; i++)
        values[i] = (label ? label[i] : i * stride) + offset + 1;
    VecRestoreArray(owned, &values);
    DMGlobalToLocal(mesh->dmda, owned, INSERT_VALUES, padded);
    VecGetArray(padded, &values);
    for (int i = 0; i < mesh->padded_size; i++)
        padded_label[i] = (int)values[i] - 1;
    VecRestoreArray(padded, &values);
    VecDestroy(&owned);
    VecDestroy(&padded);
    return padded_label;
}

/* Builds the halo's PetscSF. The DMDA's own exchange would copy the whole array each time. */
static void connect_ghosts(Arena *arena, Mesh *mesh) {
    SCOPED_ARENA(scratch);
    int own_rank = mesh->split ? comm_rank() : 0;
    const int *rank = pad_labels(&scratch, mesh, NULL, 0, own_rank);
    const int *index = pad_labels(&scratch, mesh, mesh->padded_index, 0, 0);
    int padding_size = mesh->padded_size - mesh->size;
    PetscInt *ghost = ARENA_NEW(&scratch, PetscInt, padding_size);
    PetscSFNode *owner = ARENA_NEW(&scratch, PetscSFNode, padding_size);
    int ghosts = 0;
    mesh->exterior = ARENA_NEW(arena, int, padding_size);
    for (int i = 0; i < mesh->padded_size; i++) {
        if (rank[i] < 0) {
            mesh->exterior[mesh->exterior_count++] = i;
        } else if (rank[i] != own_rank || index[i] != i) {
            ghost[ghosts] = i;
            owner[ghosts++] = (PetscSFNode){rank[i], index[i]};
        }
    }
    if (mesh->split || ghosts > 0) {
        PetscSFCreate(mesh->comm, &mesh->halo);
        PetscSFSetGraph(mesh->halo, mesh->padded_size, ghosts, ghost, PETSC_COPY_VALUES, owner,
                        PETSC_COPY_VALUES);
    }
}

static void number_unknowns(Mesh *mesh) {
    for (int index = 0; index < mesh->padded_size; index += mesh->fields) {
        int node[NK_AXES];
        mesh_node_at(mesh, index, node);
        int first = mesh_unknown_at(mesh, node);
        for (int field = 0; first >= 0 && field < mesh->fields; field++) {
            mesh->padded_index[first + field] = index + field;
            mesh->natural[first + field] = mesh_natural_index(mesh, node) + field;
            if (mesh_is_dirichlet(mesh, index + field))
                mesh->pinned[mesh->pinned_count++] = first + field;
        }
    }
}

Mesh *mesh_create(Arena *arena, const NkGrid *grid, int fields, bool split) {
    Mesh *mesh = ARENA_NEW(arena, Mesh, 1);
    *mesh = (Mesh){.patch.grid = *grid,
                   .fields = fields,
                   .total = (int)grid_nodes(grid) * fields,
                   .split = split,
                   .comm = split ? comm_handle() : PETSC_COMM_SELF};
    create_dmda(mesh);
    arena_defer(arena, destroy, mesh);
    MPI_Scan(&mesh->size, &mesh->first, 1, MPI_INT, MPI_SUM, mesh->comm);
    mesh->first -= mesh->size;
    mesh->padded_index = ARENA_NEW(arena, int, mesh->size);
    mesh->natural = ARENA_NEW(arena, int, mesh->size);
    mesh->pinned = ARENA_NEW(arena, int, mesh->size);
    number_unknowns(mesh);
    mesh->global_index = pad_labels(arena, mesh, NULL, 1, mesh->first);
    connect_ghosts(arena, mesh);
    return mesh;
}

void mesh_update_ghosts(const Mesh *mesh, double *padded) {
    for (int i = 0; i < mesh->exterior_count; i++)
        padded[mesh->exterior[i]] = 0;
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
        copy_doubles(padded + mesh->padded_index[first], unknowns + first, (size_t)length);
    mesh_update_ghosts(mesh, padded);
}

void mesh_clear_pinned(const Mesh *mesh, double *unknowns) {
    for (int i = 0; i < mesh->pinned_count; i++)
        unknowns[mesh->pinned[i]] = 0;
}

void mesh_noise(const Mesh *mesh, double *unknowns) {
    for (int i = 0; i < mesh->size; i++) {
        uint64_t seed = (uint64_t)mesh->natural[i];
        unknowns[i] = nestor_normal_from_bits(nestor_splitmix(&seed));
    }
    mesh_clear_pinned(mesh, unknowns);
}

void mesh_node_at(const Mesh *mesh, int index, int *node) {
    const NkPatch *patch = &mesh->patch;
    for (int axis = NK_AXES - 1; axis >= 0; index %= patch->stride[axis--])
        node[axis] = patch->first[axis] + index / patch->stride[axis] -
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

int mesh_natural_index(const Mesh *mesh, const int *node) {
    const NkGrid *grid = &mesh->patch.grid;
    int index = 0;
    for (int axis = NK_AXES - 1; axis >= 0; axis--)
        index = index * grid_axis_nodes(grid, axis) + node[axis] - first_unknown(&grid->axis[axis]);
    return index * mesh->fields;
}

bool mesh_is_dirichlet(const Mesh *mesh, int index) {
    int node[NK_AXES];
    mesh_node_at(mesh, index, node);
    return grid_dirichlet_wall(&mesh->patch.grid, node, index % mesh->fields) >= 0;
}

int mesh_count_kind(const Mesh *mesh, int wall, NkBoundaryKind kind) {
    int count = 0;
    for (int i = 0; i < mesh->fields; i++)
        count += grid_boundary_kinds(&mesh->patch.grid, wall)[i] == kind;
    return count;
}

void mesh_sum(const Mesh *mesh, double *values, int count) {
    if (mesh->split)
        comm_allreduce_sum(values, (size_t)count);
}

void mesh_max(const Mesh *mesh, double *values, int count) {
    if (!mesh->split)
        return;
    Phase phase = meter_communicate();
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_MAX, mesh->comm);
    meter_enter(phase);
}

bool mesh_any(const Mesh *mesh, bool holds) {
    return mesh->split ? comm_any(holds) : holds;
}

void mesh_max_norms(const Mesh *mesh, const double *unknowns, const double *from, double *norm) {
    for (int field = 0; field < mesh->fields; field++) {
        double field_max = 0;
        double check = 0;
#pragma omp simd reduction(max : field_max) reduction(+ : check)
        for (int i = field; i < mesh->size; i += mesh->fields) {
            double value = fabs(unknowns[i] - (from ? from[i] : 0));
            field_max = value > field_max ? value : field_max;
            check += value;
        }
        norm[field] = isnan(check) ? INFINITY : field_max;
    }
    mesh_max(mesh, norm, mesh->fields);
}

Box mesh_box(const Mesh *mesh, bool with_boundary) {
    const NkPatch *patch = &mesh->patch;
    Box box = {.distributed = mesh->split};
    for (int axis = patch->grid.dimensions - 1; axis >= 0; axis--) {
        const NkAxis *line = &patch->grid.axis[axis];
        int nodes = grid_axis_nodes(&patch->grid, axis);
        int first = patch->first[axis] - first_unknown(line);
        int end = first + patch->count[axis];
        if (with_boundary) {
            end = end == nodes ? line->cells + 1 : end + first_unknown(line);
            first = first == 0 ? 0 : patch->first[axis];
        }
        box_add_axis(&box, (size_t)(with_boundary ? line->cells + 1 : nodes), (size_t)first,
                     (size_t)(end - first));
    }
    box_add_axis(&box, (size_t)mesh->fields, 0, (size_t)mesh->fields);
    return box;
}

void mesh_crop(const Mesh *mesh, const double *padded, double *with_boundary) {
    const NkPatch *patch = &mesh->patch;
    Box box = mesh_box(mesh, true);
    size_t count = box_local_size(&box);
    for (size_t i = 0; i < count; i += (size_t)mesh->fields) {
        int rest = (int)i / mesh->fields;
        int index = patch->origin;
        for (int axis = 0; axis < patch->grid.dimensions; axis++) {
            int box_axis = box.axes - 2 - axis;
            int node = (int)box.first[box_axis] + rest % (int)box.count[box_axis];
            index += (node - patch->first[axis]) * patch->stride[axis];
            rest /= (int)box.count[box_axis];
        }
        copy_doubles(with_boundary + i, padded + index, (size_t)mesh->fields);
    }
}

void mesh_envelope(const Mesh *mesh, const double *values, double *padded, double *envelope) {
    int neighbours = (int)pow(3, mesh->patch.grid.dimensions);
    mesh_pad(mesh, values, padded);
    clear_doubles(envelope, (size_t)mesh->size);
    for (int code = 0; code < neighbours; code++) {
        int offset = 0;
        for (int axis = 0, rest = code; axis < mesh->patch.grid.dimensions; axis++, rest /= 3)
            offset += (rest % 3 - 1) * mesh->patch.stride[axis];
        for (int i = 0; i < mesh->size; i++)
            envelope[i] = nestor_max(envelope[i], fabs(padded[mesh->padded_index[i] + offset]));
    }
}
