#include "pde/boundary.h"

#include "kernel/lanes.h"

typedef enum { NO_MISUSE, READS_ON_DIRICHLET, ADDS_ON_NEUMANN } Misuse;

struct Boundary {
    Misuse misuse; /* the first one met; `wall` and `field` say where */
    int wall, field;
    /* Each is [2][fields]: a block's values, and then its marks. */
    double *result, *input, *repeated, *perturbed;
};

Boundary *boundary_create(Arena *arena, int fields) {
    Boundary *boundary = ARENA_NEW(arena, Boundary, 1);
    *boundary = (Boundary){.result = ARENA_NEW(arena, double, 2 * fields),
                           .input = ARENA_NEW(arena, double, 2 * fields),
                           .repeated = ARENA_NEW(arena, double, 2 * fields),
                           .perturbed = ARENA_NEW(arena, double, 2 * fields)};
    return boundary;
}

/* Perturbs upwards, which keeps a value inside the domain of a square root or a logarithm. */
static double perturb(double value) {
    return isfinite(value) ? value + 1e-6 * (fabs(value) + 1e-3) : 0;
}

static bool differ(double first, double second) {
    return first != second && !(isnan(first) && isnan(second));
}

static double record_misuse(Boundary *boundary, Misuse misuse, int wall, int field) {
    if (boundary->misuse == NO_MISUSE) {
        boundary->misuse = misuse;
        boundary->wall = wall;
        boundary->field = field;
    }
    return NAN;
}

/* Projects a node that lies past a wall onto it, and sets its position. Returns the resulting shift
 * of its index in a padded array. */
static int clamp_node(const NkPatch *patch, const int *node, double *position) {
    int shift = 0;
    for (int axis = 0; axis < NK_AXES; axis++) {
        const NkAxis *line = &patch->grid.axis[axis];
        int clamped = line->boundary[0] == NK_PERIODIC ? node[axis]
                      : node[axis] < 0                 ? 0
                      : node[axis] > line->cells       ? line->cells
                                                       : node[axis];
        position[axis] = nk_coordinate(line, clamped);
        shift += (clamped - node[axis]) * patch->stride[axis];
    }
    return shift;
}

typedef struct {
    const Equation *equation;
    double time, position[NK_AXES];
    int wall;
} WallPoint;

static void run_block(const WallPoint *point, double *values) {
    const Equation *equation = point->equation;
    nk_fill(values + equation->mesh->fields, NK_UNMARKED, equation->mesh->fields);
    equation->compiled->boundary(equation->parameters, point->time, point->position, point->wall,
                                 values);
}

/* BOUNDARY reads and writes the same struct. The struct starts as the solution, yet a field that
 * the block does not set must come out as 0. An assignment leaves a mark, unless it is made through
 * a pointer; then it shows as a change, either at the solution or at a perturbed one. */
static void evaluate(const WallPoint *point, const double *solution, double *values) {
    const Equation *equation = point->equation;
    int fields = equation->mesh->fields;
    bool reads = equation->model->reads_fields[PDE_BOUNDARY];
    for (int i = 0; i < fields; i++)
        values[i] = reads ? solution[i] : 0;
    run_block(point, values);
    double *perturbed = NULL;
    for (int i = 0; reads && i < fields; i++) {
        if (values[fields + i] != NK_UNMARKED || differ(values[i], solution[i]) || values[i] == 0)
            continue;
        if (!perturbed) {
            perturbed = equation->boundary->perturbed;
            for (int j = 0; j < fields; j++)
                perturbed[j] = perturb(solution[j]);
            run_block(point, perturbed);
        }
        values[i] = perturbed[i] == perturb(solution[i]) ? 0 : values[i];
    }
}

const double *boundary_at(const Equation *equation, double time, const double *position, int wall,
                          const double *solution) {
    WallPoint point = {equation, time, {position[0], position[1], position[2]}, wall};
    evaluate(&point, solution, equation->boundary->repeated);
    return equation->boundary->repeated;
}

static void evaluate_initial(const Equation *equation, double time, const double *position,
                             double *values) {
    nk_fill(values, 0, 2 * equation->mesh->fields);
    equation->compiled->initial_at(equation->parameters, time, position, values);
}

/* Leaves the Dirichlet values in the boundary's `result`. They may not depend on the solution, so
 * the block is given the initial values, which every rank has and which lie in the model's domain.
 * A second call checks the independence, near `solution` if that is not NULL. */
static void evaluate_dirichlet(const WallPoint *point, const double *solution) {
    const Equation *equation = point->equation;
    Boundary *boundary = equation->boundary;
    const NkBoundaryKind *kind = grid_boundary_kinds(&equation->mesh->patch.grid, point->wall);
    int fields = equation->mesh->fields;
    if (!equation->model->reads_fields[PDE_BOUNDARY]) {
        evaluate(point, boundary->input, boundary->result);
        return;
    }
    evaluate_initial(equation, equation->start, point->position, boundary->input);
    evaluate(point, boundary->input, boundary->result);
    for (int i = 0; i < fields; i++)
        boundary->input[i] = perturb(kind[i] == NK_DIRICHLET ? boundary->result[i]
                                     : solution              ? solution[i]
                                                             : boundary->input[i]);
    evaluate(point, boundary->input, boundary->repeated);
    for (int i = 0; i < fields; i++)
        if (kind[i] == NK_DIRICHLET && differ(boundary->result[i], boundary->repeated[i]))
            boundary->result[i] = record_misuse(boundary, READS_ON_DIRICHLET, point->wall, i);
}

double boundary_value(const Equation *equation, double time, const int *node, int field) {
    const NkPatch *patch = &equation->mesh->patch;
    WallPoint point = {equation, time, .wall = grid_dirichlet_wall(&patch->grid, node, field)};
    if (point.wall < 0)
        return 0;
    clamp_node(patch, node, point.position);
    evaluate_dirichlet(&point, NULL);
    return equation->boundary->result[field];
}

/* The nodes of a wall in a padded array, with those that lie past other walls. */
typedef struct {
    /* The nodes come in runs of `run` values, run_stride apart. */
    int count, first, run, run_stride;
    int fields;
} WallNodes;

/* Empty if the wall is more than `margin` nodes outside this rank's box. */
static WallNodes wall_nodes(const Mesh *mesh, int wall, int margin) {
    const NkPatch *patch = &mesh->patch;
    int axis = wall / 2;
    int index = grid_wall_node(&patch->grid, wall) - patch->first[axis];
    int layers = patch->count[axis] + 2 * NK_PADDING;
    if (index < -margin || index >= patch->count[axis] + margin)
        return (WallNodes){0};
    return (WallNodes){mesh->padded_size / mesh->fields / layers,
                       (index + NK_PADDING) * patch->stride[axis], patch->stride[axis],
                       layers * patch->stride[axis], mesh->fields};
}

static int wall_node_index(WallNodes nodes, int number) {
    int offset = number * nodes.fields;
    return nodes.first + offset / nodes.run * nodes.run_stride + offset % nodes.run;
}

static const double *cell_averages(const Equation *equation, double time, int wall, int index) {
    return equation->averages ? equation->averaging.boundary(equation->averages, time, wall, index)
                              : NULL;
}

void boundary_set_dirichlet(const Equation *equation, double time) {
    const Mesh *mesh = equation->mesh;
    equation->boundary->misuse = NO_MISUSE;
    for (int wall = 0; wall < 2 * mesh->patch.grid.dimensions; wall++) {
        const NkBoundaryKind *kind = grid_boundary_kinds(&mesh->patch.grid, wall);
        WallNodes nodes = wall_nodes(mesh, wall, NK_PADDING);
        bool has_dirichlet = mesh_count_kind(mesh, wall, NK_DIRICHLET) > 0;
        for (int number = 0; has_dirichlet && number < nodes.count; number++) {
            WallPoint point = {equation, time, .wall = wall};
            int index = wall_node_index(nodes, number);
            int node[NK_AXES];
            double *wall_value = equation->padded + index;
            mesh_node_at(mesh, index, node);
            clamp_node(&mesh->patch, node, point.position);
            evaluate_dirichlet(&point, mesh->global_index[index] >= 0 ? wall_value : NULL);
            for (int i = 0; i < mesh->fields; i++)
                wall_value[i] =
                    kind[i] == NK_DIRICHLET ? equation->boundary->result[i] : wall_value[i];
            const double *mean = cell_averages(equation, time, wall, index);
            for (int i = 0; mean && i < mesh->fields; i++)
                wall_value[i] = kind[i] == NK_DIRICHLET ? mean[i] : wall_value[i];
        }
    }
}

/* Extrapolates the cubic whose third difference is `third`, which gives one-sided differences. `u`
 * points to a node of the wall, and `inward` is the stride into the domain. */
static void extrapolate(double *u, ptrdiff_t inward, int layers, double third) {
    for (int layer = 0; layer < layers; layer++, u -= inward)
        u[-inward] = 3 * (u[0] - u[inward]) + u[2 * inward] - third;
}

/* Sets two ghosts of a Neumann field. `derivative` is outward, and per cell. */
static void reflect(double *u, ptrdiff_t inward, double derivative, double third) {
    u[-inward] = u[inward] + 2 * derivative - third / 3;
    u[-2 * inward] = u[2 * inward] + 4 * derivative - 8 * third / 3;
}

/* Leaves the outward derivatives at a node of the wall in the boundary's `result`. */
static void evaluate_neumann(const Equation *equation, double time, int wall, int index) {
    const Mesh *mesh = equation->mesh;
    Boundary *boundary = equation->boundary;
    const NkBoundaryKind *kind = grid_boundary_kinds(&mesh->patch.grid, wall);
    WallPoint point = {equation, time, .wall = wall};
    int node[NK_AXES];
    mesh_node_at(mesh, index, node);
    index += clamp_node(&mesh->patch, node, point.position);
    evaluate(&point, equation->padded + index, boundary->result);
    const double *mean = cell_averages(equation, time, wall, index);
    for (int i = 0; mean && i < mesh->fields; i++)
        boundary->result[i] = mean[i];
    for (int i = 0; i < mesh->fields; i++)
        if (kind[i] == NK_NEUMANN && boundary->result[mesh->fields + i] == NK_ADDED_TO &&
            equation->model->reads_fields[PDE_BOUNDARY])
            boundary->result[i] = record_misuse(boundary, ADDS_ON_NEUMANN, wall, i);
}

static void fill_ghosts_of_wall(const Equation *equation, double time, int wall, GhostKind ghosts) {
    const Mesh *mesh = equation->mesh;
    const NkAxis *line = &mesh->patch.grid.axis[wall / 2];
    const NkBoundaryKind *kind = line->field_boundary[wall % 2];
    /* A wholly Dirichlet wall's nodes are themselves padding, and the scheme reads no further. */
    bool wall_in_padding = line->boundary[wall % 2] == NK_DIRICHLET;
    if (line->boundary[0] == NK_PERIODIC || (wall_in_padding && ghosts == GHOSTS_SECOND_ORDER))
        return;
    WallNodes nodes = wall_nodes(mesh, wall, wall_in_padding);
    ptrdiff_t inward = wall % 2 ? -nodes.run : nodes.run;
    bool has_neumann = mesh_count_kind(mesh, wall, NK_NEUMANN) > 0;
    for (int number = 0; number < nodes.count; number++) {
        int index = wall_node_index(nodes, number);
        if (has_neumann)
            evaluate_neumann(equation, time, wall, index);
        for (int i = 0; i < mesh->fields; i++) {
            double *u = equation->padded + index + i;
            double third = ghosts == GHOSTS_FOURTH_ORDER
                               ? u[3 * inward] - 3 * u[2 * inward] + 3 * u[inward] - u[0]
                               : 0;
            if (kind[i] == NK_NEUMANN)
                reflect(u, inward,
                        equation->boundary->result[i] * (line->high - line->low) / line->cells,
                        third);
            else
                extrapolate(u, inward, NK_PADDING - wall_in_padding, third);
        }
    }
}

void boundary_fill_ghosts(const Equation *equation, double time, GhostKind kind) {
    for (int wall = 0; wall < 2 * equation->mesh->patch.grid.dimensions; wall++)
        fill_ghosts_of_wall(equation, time, wall, kind);
}

Status boundary_check_use(const Equation *equation) {
    const Boundary *boundary = equation->boundary;
    const Model *model = equation->model;
    Location location = model_location(model, model->pde_line[PDE_BOUNDARY]);
    const char *name = model->state.elements.name[boundary->field];
    const char *wall = grid_wall_names[boundary->wall];
    if (boundary->misuse == READS_ON_DIRICHLET)
        return BAD_INPUT(location,
                         "BOUNDARY reads the solution to set '%s' on %s, where its boundary is "
                         "dirichlet; make that boundary neumann for a Robin condition, or give a "
                         "value that reads no field before it is set",
                         name, wall);
    if (boundary->misuse == ADDS_ON_NEUMANN)
        return BAD_INPUT(location,
                         "BOUNDARY reads f, and adds to '%s' on the neumann wall %s before it sets "
                         "it, so that could start from 0 or from the solution; set f->%s with '=' "
                         "first",
                         name, wall, name);
    return STATUS_OK;
}

/* A second call starts near the first one's values, and must reproduce them. */
Status boundary_check_initial(const Equation *equation, double time) {
    const Mesh *mesh = equation->mesh;
    const Model *model = equation->model;
    double *first = equation->boundary->result;
    double *second = equation->boundary->repeated;
    for (int unknown = 0; model->reads_fields[PDE_INITIAL] && unknown < mesh->size;
         unknown += mesh->fields) {
        int node[NK_AXES];
        double position[NK_AXES];
        mesh_node_at(mesh, mesh->padded_index[unknown], node);
        clamp_node(&mesh->patch, node, position);
        evaluate_initial(equation, time, position, first);
        for (int i = 0; i < mesh->fields; i++) {
            second[i] = first[mesh->fields + i] != NK_UNMARKED ? perturb(first[i]) : 0;
            second[mesh->fields + i] = NK_UNMARKED;
        }
        equation->compiled->initial_at(equation->parameters, time, position, second);
        for (int i = 0; i < mesh->fields; i++)
            if (differ(first[i], second[i]))
                return BAD_INPUT(model_location(model, model->pde_line[PDE_INITIAL]),
                                 "INITIAL computes '%s' from a field that it has not yet set, and "
                                 "there is no solution to read; set each field before reading it, "
                                 "and write a sum with '+='",
                                 model->state.elements.name[i]);
    }
    return STATUS_OK;
}
