#include "pde/jacobian.h"

#include "base/doubles.h"

/* The cube root of the rounding error. */
static const double NUDGE = 6e-6;

/* A flux sees slopes along its face, and so the diagonal neighbours. */
static bool is_neighbour(const Model *model, int dimensions, int code, const int *stride,
                         int *offset) {
    int moved = 0;
    *offset = 0;
    for (int axis = 0; axis < NK_AXES; axis++, code /= 3) {
        if (axis >= dimensions && code % 3 != 1)
            return false;
        moved += code % 3 != 1;
        *offset += (code % 3 - 1) * stride[axis];
    }
    return moved <= (model->pde_line[PDE_FLUX] ? 2 : 1);
}

enum { NEIGHBOURHOOD = 27 };

int jacobian_row_length(const Model *model, int dimensions) {
    int nodes = 0;
    for (int code = 0, offset = 0; code < NEIGHBOURHOOD; code++)
        nodes += is_neighbour(model, dimensions, code, (int[NK_AXES]){0}, &offset);
    return nodes * model->state.elements.count;
}

/* Three colours repeat along an axis. What is left over on a periodic one gets its own. */
static int colour_at(const Mesh *mesh, int place) {
    int node[NK_AXES];
    int colour = 0;
    mesh_node_at(mesh, place, node);
    for (int axis = 0; axis < mesh->patch.grid.dimensions; axis++) {
        const NkAxis *line = &mesh->patch.grid.axis[axis];
        bool periodic = line->wall[0] == NK_PERIODIC;
        int index = periodic ? (node[axis] + line->cells) % line->cells : node[axis];
        colour = 5 * colour + index % 3 + (periodic && index >= line->cells / 3 * 3 ? 3 : 0);
    }
    return colour * mesh->fields + place % mesh->fields;
}

/* Lists the items by colour. Item i is at place[i], or with no such array at i. */
static int *sort_by_colour(Arena *arena, const Jacobian *jacobian, const int *place, int count,
                           int **start) {
    const Mesh *mesh = jacobian->equation->mesh;
    int *sorted = ARENA_NEW(arena, int, count);
    int *next = *start = ARENA_NEW(arena, int, jacobian->colours + 2);
    for (int i = 0; i < count; i++)
        if (place || mesh->source[i] >= 0)
            next[colour_at(mesh, place ? place[i] : i) + 2]++;
    for (int colour = 0; colour < jacobian->colours; colour++)
        next[colour + 2] += next[colour + 1];
    for (int i = 0; i < count; i++)
        if (place || mesh->source[i] >= 0)
            sorted[next[colour_at(mesh, place ? place[i] : i) + 1]++] = i;
    return sorted;
}

static void find_pattern(Jacobian *jacobian) {
    const Mesh *mesh = jacobian->equation->mesh;
    int offset[NEIGHBOURHOOD];
    int nodes = 0;
    for (int code = 0; code < NEIGHBOURHOOD; code++)
        nodes += is_neighbour(jacobian->equation->model, mesh->patch.grid.dimensions, code,
                              mesh->patch.stride, &offset[nodes]);
    for (int row = 0; row < mesh->size; row++) {
        for (int node = 0; node < nodes; node++) {
            int first = mesh->place[row] - row % mesh->fields + offset[node];
            for (int place = first; place < first + mesh->fields && mesh->source[first] >= 0;
                 place++) {
                jacobian->row[jacobian->entries] = row;
                jacobian->place[jacobian->entries] = place;
                jacobian->column[jacobian->entries++] = mesh->source[place];
            }
        }
        jacobian->row_start[row + 1] = jacobian->entries;
    }
}

Jacobian *jacobian_create(Arena *arena, const Equation *equation) {
    const Mesh *mesh = equation->mesh;
    int dimensions = mesh->patch.grid.dimensions;
    size_t most = (size_t)mesh->size * (size_t)jacobian_row_length(equation->model, dimensions);
    Jacobian *jacobian = ARENA_NEW(arena, Jacobian, 1);
    *jacobian = (Jacobian){.equation = equation,
                           .row_start = ARENA_NEW(arena, int, mesh->size + 1),
                           .column = ARENA_NEW(arena, int, most),
                           .row = ARENA_NEW(arena, int, most),
                           .place = ARENA_NEW(arena, int, most),
                           .colours = (int)pow(5, dimensions) * mesh->fields,
                           .kept = ARENA_NEW(arena, double, mesh->padded_size),
                           .nudge = ARENA_NEW(arena, double, mesh->padded_size)};
    for (int i = 0; i < 3; i++)
        jacobian->rate[i] = ARENA_NEW(arena, double, mesh->size);
    find_pattern(jacobian);
    jacobian->entry =
        sort_by_colour(arena, jacobian, jacobian->place, jacobian->entries, &jacobian->entry_start);
    jacobian->nudged =
        sort_by_colour(arena, jacobian, NULL, mesh->padded_size, &jacobian->nudged_start);
    return jacobian;
}

/* A rank's ghosts are nudged as their owners are, so nothing need be sent. */
static void nudge_colour(const Jacobian *jacobian, int colour, double direction) {
    for (int i = jacobian->nudged_start[colour]; i < jacobian->nudged_start[colour + 1]; i++) {
        int place = jacobian->nudged[i];
        jacobian->equation->padded[place] =
            jacobian->kept[place] + direction * jacobian->nudge[place];
    }
}

void jacobian_evaluate(const Jacobian *jacobian, double time, const double *unknowns,
                       const double *typical, double step, double *matrix) {
    const Equation *equation = jacobian->equation;
    const Mesh *mesh = equation->mesh;
    double *const *rate = jacobian->rate;
    equation_rates(equation, time, unknowns, rate[1]);
    copy_doubles(jacobian->kept, equation->padded, (size_t)mesh->padded_size);
    for (int field = 0; field < mesh->fields; field++)
        for (int i = field; i < mesh->padded_size; i += mesh->fields)
            jacobian->nudge[i] = NUDGE * (fabs(jacobian->kept[i]) + 0.1 * typical[field]);
    for (int colour = 0; colour < jacobian->colours; colour++) {
        if (jacobian->entry_start[colour] == jacobian->entry_start[colour + 1])
            continue;
        for (int side = 0; side <= 2; side += 2) {
            nudge_colour(jacobian, colour, side - 1);
            equation_padded_rates(equation, time, rate[side]);
        }
        nudge_colour(jacobian, colour, 0);
        for (int i = jacobian->entry_start[colour]; i < jacobian->entry_start[colour + 1]; i++) {
            int entry = jacobian->entry[i];
            int row = jacobian->row[entry];
            /* At the edge of where the model is defined, one side must do. */
            double above = rate[2][row] - rate[1][row];
            double below = rate[1][row] - rate[0][row];
            double change = !isfinite(below)  ? above
                            : isfinite(above) ? (above + below) / 2
                                              : below;
            matrix[entry] = step * change / jacobian->nudge[jacobian->place[entry]];
        }
    }
}

void jacobian_coupling(const Jacobian *jacobian, const double *matrix, const double *amount,
                       double *out) {
    const Mesh *mesh = jacobian->equation->mesh;
    clear_doubles(out, (size_t)mesh->fields);
    for (int row = 0; mesh->fields > 1 && row < mesh->size; row++) {
        int own = row % mesh->fields;
        double sum = 0;
        for (int i = jacobian->row_start[row]; i < jacobian->row_start[row + 1]; i += mesh->fields)
            for (int field = 0; field < mesh->fields; field++)
                sum += field == own ? 0 : fabs(matrix[i + field]) * amount[field];
        out[own] = nestor_max(out[own], sum);
    }
    mesh_greatest(mesh, out, mesh->fields);
}
