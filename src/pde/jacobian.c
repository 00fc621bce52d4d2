#include "pde/jacobian.h"

#include "base/doubles.h"
#include "kernel/lanes.h"

#include <stdlib.h>

/* The cube root of the machine epsilon. */
static const double RELATIVE_STEP = 6e-6;

/* A flux uses the gradient along its face, and so the diagonal neighbours. */
static int max_axes_crossed(const Model *model) {
    return model->pde_line[PDE_FLUX] ? 2 : 1;
}

int jacobian_row_length(const Model *model, int dimensions) {
    int diagonal = max_axes_crossed(model) > 1 ? 2 * dimensions * (dimensions - 1) : 0;
    return (1 + 2 * dimensions + diagonal) * model->state.elements.count;
}

/* Three colours repeat along an axis. The nodes left over on a periodic axis get two more. */
static int colour_at(const Mesh *mesh, int padded_index) {
    int node[NK_AXES];
    int colour = 0;
    mesh_node_at(mesh, padded_index, node);
    for (int axis = 0; axis < mesh->patch.grid.dimensions; axis++) {
        const NkAxis *line = &mesh->patch.grid.axis[axis];
        bool periodic = line->boundary[0] == NK_PERIODIC;
        int index = periodic ? (node[axis] + line->cells) % line->cells : node[axis];
        colour = 5 * colour + index % 3 + (periodic && index >= line->cells / 3 * 3 ? 3 : 0);
    }
    return colour * mesh->fields + padded_index % mesh->fields;
}

static bool is_perturbed(const Mesh *mesh, int padded_index) {
    return mesh->global_index[padded_index] >= 0 && !mesh_is_dirichlet(mesh, padded_index);
}

/* Sorts items by colour. Item i is at padded_index[i], or at i if that array is NULL. */
static int *sort_by_colour(Arena *arena, const Jacobian *jacobian, const int *padded_index,
                           int count, int **start) {
    const Mesh *mesh = jacobian->equation->mesh;
    int *sorted = ARENA_NEW(arena, int, count);
    int *next = *start = ARENA_NEW(arena, int, jacobian->colours + 2);
    for (int i = 0; i < count; i++)
        if (padded_index || is_perturbed(mesh, i))
            next[colour_at(mesh, padded_index ? padded_index[i] : i) + 2]++;
    for (int colour = 0; colour < jacobian->colours; colour++)
        next[colour + 2] += next[colour + 1];
    for (int i = 0; i < count; i++)
        if (padded_index || is_perturbed(mesh, i))
            sorted[next[colour_at(mesh, padded_index ? padded_index[i] : i) + 1]++] = i;
    return sorted;
}

/* Whether a node on an axis is on a wall where some field's differences are one-sided. Those reach
 * two nodes into the domain, which is the sign of `inward`. */
static bool is_one_sided(const Mesh *mesh, int axis, int index, int inward) {
    int side = inward < 0;
    int wall = 2 * axis + side;
    return mesh->patch.grid.axis[axis].boundary[side] == NK_NEUMANN &&
           index == grid_wall_node(&mesh->patch.grid, wall) &&
           mesh_count_kind(mesh, wall, NK_NEUMANN) < mesh->fields;
}

/* Whether the rates at a node may depend on the node that is `shift` away. With `reversed`, the two
 * nodes exchange their roles. */
static bool may_depend(const Equation *equation, const int *node, const int *shift, bool reversed) {
    int crossed = 0;
    for (int axis = 0; axis < NK_AXES; axis++) {
        crossed += shift[axis] != 0;
        if (abs(shift[axis]) > 1 &&
            !is_one_sided(equation->mesh, axis, node[axis] + (reversed ? shift[axis] : 0),
                          reversed ? -shift[axis] : shift[axis]))
            return false;
    }
    return crossed <= max_axes_crossed(equation->model);
}

/* Counts a row's entries for the node `shift` away, and lists them once the arrays exist. */
static void add_entries(Jacobian *jacobian, int row, const int *node, const int *shift) {
    const Mesh *mesh = jacobian->equation->mesh;
    int first = mesh->padded_index[row] - row % mesh->fields;
    for (int axis = 0; axis < NK_AXES; axis++)
        first += shift[axis] * mesh->patch.stride[axis];
    bool depends = may_depend(jacobian->equation, node, shift, false);
    if (mesh->global_index[first] < 0 ||
        !(depends || may_depend(jacobian->equation, node, shift, true)))
        return;
    for (int padded_index = first; padded_index < first + mesh->fields; padded_index++) {
        if (jacobian->row) {
            jacobian->row[jacobian->entries] = row;
            jacobian->padded_column[jacobian->entries] = padded_index;
            jacobian->column[jacobian->entries] = mesh->global_index[padded_index];
        }
        if (jacobian->filler && !depends)
            jacobian->filler[jacobian->filler_count] = jacobian->entries;
        jacobian->filler_count += !depends;
        jacobian->entries++;
    }
}

static void find_pattern(Jacobian *jacobian) {
    const Mesh *mesh = jacobian->equation->mesh;
    const NkGrid *grid = &mesh->patch.grid;
    jacobian->entries = jacobian->filler_count = 0;
    for (int row = 0; row < mesh->size; row++) {
        int node[NK_AXES];
        int radius[NK_AXES] = {0};
        int shift[NK_AXES];
        mesh_node_at(mesh, mesh->padded_index[row], node);
        for (int axis = 0; axis < grid->dimensions; axis++)
            radius[axis] = node[axis] <= 2 || node[axis] >= grid->axis[axis].cells - 2 ? 2 : 1;
        for (shift[2] = -radius[2]; shift[2] <= radius[2]; shift[2]++)
            for (shift[1] = -radius[1]; shift[1] <= radius[1]; shift[1]++)
                for (shift[0] = -radius[0]; shift[0] <= radius[0]; shift[0]++)
                    add_entries(jacobian, row, node, shift);
        jacobian->row_start[row + 1] = jacobian->entries;
    }
}

Jacobian *jacobian_create(Arena *arena, const Equation *equation) {
    const Mesh *mesh = equation->mesh;
    int dimensions = mesh->patch.grid.dimensions;
    Jacobian *jacobian = ARENA_NEW(arena, Jacobian, 1);
    *jacobian = (Jacobian){.equation = equation,
                           .row_start = ARENA_NEW(arena, int, mesh->size + 1),
                           .colours = (int)pow(5, dimensions) * mesh->fields,
                           .base = ARENA_NEW(arena, double, mesh->padded_size),
                           .increment = ARENA_NEW(arena, double, mesh->padded_size)};
    for (int i = 0; i < 3; i++)
        jacobian->rate[i] = ARENA_NEW(arena, double, mesh->size);
    find_pattern(jacobian); /* only counts */
    jacobian->column = ARENA_NEW(arena, int, jacobian->entries);
    jacobian->row = ARENA_NEW(arena, int, jacobian->entries);
    jacobian->padded_column = ARENA_NEW(arena, int, jacobian->entries);
    jacobian->filler = ARENA_NEW(arena, int, jacobian->filler_count);
    find_pattern(jacobian);
    jacobian->entry = sort_by_colour(arena, jacobian, jacobian->padded_column, jacobian->entries,
                                     &jacobian->entry_start);
    jacobian->perturbed =
        sort_by_colour(arena, jacobian, NULL, mesh->padded_size, &jacobian->perturbed_start);
    return jacobian;
}

/* A rank perturbs its ghosts just as their owners do, so nothing need be sent. */
static void perturb_colour(const Jacobian *jacobian, int colour, double direction) {
    for (int i = jacobian->perturbed_start[colour]; i < jacobian->perturbed_start[colour + 1];
         i++) {
        int padded_index = jacobian->perturbed[i];
        jacobian->equation->padded[padded_index] =
            jacobian->base[padded_index] + direction * jacobian->increment[padded_index];
    }
}

void jacobian_evaluate(const Jacobian *jacobian, double time, const double *unknowns,
                       const double *typical, double step, double *matrix) {
    const Equation *equation = jacobian->equation;
    const Mesh *mesh = equation->mesh;
    double *const *rate = jacobian->rate;
    equation_rates(equation, time, unknowns, rate[1]);
    copy_doubles(jacobian->base, equation->padded, (size_t)mesh->padded_size);
    for (int field = 0; field < mesh->fields; field++)
        for (int i = field; i < mesh->padded_size; i += mesh->fields)
            jacobian->increment[i] =
                RELATIVE_STEP * (fabs(jacobian->base[i]) + 0.1 * typical[field]);
    for (int colour = 0; colour < jacobian->colours; colour++) {
        if (jacobian->entry_start[colour] == jacobian->entry_start[colour + 1])
            continue;
        for (int side = 0; side <= 2; side += 2) {
            perturb_colour(jacobian, colour, side - 1);
            equation_padded_rates(equation, time, rate[side]);
        }
        perturb_colour(jacobian, colour, 0);
        for (int i = jacobian->entry_start[colour]; i < jacobian->entry_start[colour + 1]; i++) {
            int entry = jacobian->entry[i];
            int row = jacobian->row[entry];
            /* At the edge of the model's domain, fall back on a one-sided difference. */
            double above = rate[2][row] - rate[1][row];
            double below = rate[1][row] - rate[0][row];
            double change = !isfinite(below)  ? above
                            : isfinite(above) ? (above + below) / 2
                                              : below;
            matrix[entry] = step * change / jacobian->increment[jacobian->padded_column[entry]];
        }
    }
    for (int i = 0; i < jacobian->filler_count; i++)
        matrix[jacobian->filler[i]] = 0;
}

static bool is_on_wall(const Mesh *mesh, int padded_index, int wall) {
    int node[NK_AXES];
    mesh_node_at(mesh, padded_index, node);
    return node[wall / 2] == grid_wall_node(&mesh->patch.grid, wall);
}

/* A field needs a condition if its rate on the wall depends on its own values further in; or on any
 * field's, if no field has a condition there. */
static bool needs_condition(const Jacobian *jacobian, int field, int wall, const double *matrices,
                            int count) {
    const Mesh *mesh = jacobian->equation->mesh;
    bool any_field = mesh_count_kind(mesh, wall, NK_NO_CONDITION) == mesh->fields;
    for (int row = field; row < mesh->size; row += mesh->fields) {
        if (!is_on_wall(mesh, mesh->padded_index[row], wall))
            continue;
        for (int entry = jacobian->row_start[row]; entry < jacobian->row_start[row + 1]; entry++) {
            int column = jacobian->padded_column[entry];
            if (is_on_wall(mesh, column, wall) || (column % mesh->fields != field && !any_field))
                continue;
            for (int i = 0; i < count; i++)
                if (fabs(NK_ROW(matrices, i, jacobian->entries)[entry]) > 0)
                    return true;
        }
    }
    return false;
}

Status jacobian_require_conditions(const Jacobian *jacobian, const double *matrices, int count) {
    const Model *model = jacobian->equation->model;
    const NkGrid *grid = &jacobian->equation->mesh->patch.grid;
    int line = model->pde_line[model->pde_line[PDE_FLUX] ? PDE_FLUX : PDE_RATE];
    for (int wall = 0; wall < 2 * grid->dimensions; wall++)
        for (int field = 0; field < model->state.elements.count; field++)
            if (grid_boundary_kinds(grid, wall)[field] == NK_NO_CONDITION &&
                needs_condition(jacobian, field, wall, matrices, count))
                return BAD_INPUT(
                    model_location(model, line),
                    "'%s' moves along %c, so the wall %s needs a condition, and it has none; in "
                    "grid.%c.boundary, make it dirichlet, or neumann for an outflow",
                    model->state.elements.name[field], "xyz"[wall / 2], grid_wall_names[wall],
                    "xyz"[wall / 2]);
    return STATUS_OK;
}

void jacobian_cross_bound(const Jacobian *jacobian, const double *matrix, const double *amount,
                          double *out) {
    const Mesh *mesh = jacobian->equation->mesh;
    clear_doubles(out, (size_t)mesh->fields);
    for (int row = 0; mesh->fields > 1 && row < mesh->size; row++) {
        int row_field = row % mesh->fields;
        double sum = 0;
        for (int i = jacobian->row_start[row]; i < jacobian->row_start[row + 1]; i += mesh->fields)
            for (int field = 0; field < mesh->fields; field++)
                sum += field == row_field ? 0 : fabs(matrix[i + field]) * amount[field];
        out[row_field] = nestor_max(out[row_field], sum);
    }
    mesh_max(mesh, out, mesh->fields);
}
