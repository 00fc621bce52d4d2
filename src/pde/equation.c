#include "pde/equation.h"

#include "base/doubles.h"
#include "comm/comm.h"

void equation_initial(const Equation *equation, double time, double *unknowns) {
    equation->compiled->initial(&equation->mesh->patch, equation->parameters, time, unknowns);
}

static void ask_wall(const Equation *equation, double time, const int *node, int wall,
                     double *fields) {
    double position[NK_AXES];
    for (int axis = 0; axis < NK_AXES; axis++) {
        const NkAxis *line = &equation->mesh->patch.grid.axis[axis];
        int within = node[axis] < 0 ? 0 : node[axis] > line->cells ? line->cells : node[axis];
        position[axis] = nk_coordinate(line, line->wall[0] == NK_PERIODIC ? node[axis] : within);
    }
    equation->compiled->boundary(equation->parameters, time, position, wall, fields);
}

/* Where two walls meet, the later axis has its way. */
bool equation_wall_value(const Equation *equation, double time, const int *node, double *fields) {
    const NkGrid *grid = &equation->mesh->patch.grid;
    for (int wall = 2 * grid->dimensions - 1; wall >= 0; wall--) {
        const NkAxis *line = &grid->axis[wall / 2];
        if (line->wall[wall % 2] == NK_DIRICHLET && node[wall / 2] == wall % 2 * line->cells) {
            ask_wall(equation, time, node, wall, fields);
            return true;
        }
    }
    return false;
}

typedef enum {
    WALL_VALUES,
    GHOSTS,     /* one layer, for the scheme itself */
    FINE_GHOSTS /* two, from a cubic */
} Layer;

/* `on` is a node of the wall, and `in` leads from it into the domain. `slope` is outward, and per
 * cell. */
static void fill_ghosts(double *on, ptrdiff_t in, NkWall kind, Layer layer, double slope) {
    double third = layer == GHOSTS ? 0 : on[3 * in] - 3 * on[2 * in] + 3 * on[in] - on[0];
    if (kind == NK_DIRICHLET) {
        on[-in] = 3 * (on[0] - on[in]) + on[2 * in] - third;
        return;
    }
    on[-in] = on[in] + 2 * slope - third / 3;
    on[-2 * in] = on[2 * in] + 4 * slope - 8 * third / 3;
}

static void fill_wall(const Equation *equation, double time, int wall, Layer layer) {
    const Mesh *mesh = equation->mesh;
    const NkPatch *patch = &mesh->patch;
    int axis = wall / 2;
    const NkAxis *line = &patch->grid.axis[axis];
    NkWall kind = line->wall[wall % 2];
    int index = wall % 2 * line->cells - patch->first[axis];
    int outside = kind == NK_DIRICHLET;
    if (kind == NK_PERIODIC || index != (wall % 2 ? patch->count[axis] - 1 + outside : -outside) ||
        (layer != FINE_GHOSTS && outside != (layer == WALL_VALUES)))
        return;
    int stride = patch->stride[axis];
    int span = stride * (patch->count[axis] + 2 * NK_PADDING);
    for (int start = (index + NK_PADDING) * stride; start < mesh->padded_size; start += span) {
        for (int place = start; place < start + stride; place += mesh->fields) {
            int node[NK_AXES];
            double *on = equation->padded + place;
            mesh_node_at(mesh, place, node);
            if (layer == WALL_VALUES || kind == NK_NEUMANN)
                ask_wall(equation, time, node, wall, layer == WALL_VALUES ? on : equation->spare);
            for (int i = 0; layer != WALL_VALUES && i < mesh->fields; i++)
                fill_ghosts(on + i, wall % 2 ? -stride : stride, kind, layer,
                            equation->spare[i] * (line->high - line->low) / line->cells);
        }
    }
}

static void fill_walls(const Equation *equation, double time, Layer layer) {
    for (int wall = 0; wall < 2 * equation->mesh->patch.grid.dimensions; wall++)
        fill_wall(equation, time, wall, layer);
}

void equation_pad(const Equation *equation, double time, const double *unknowns) {
    mesh_pad(equation->mesh, unknowns, equation->padded);
    fill_walls(equation, time, WALL_VALUES);
    fill_walls(equation, time, GHOSTS);
}

static void apply(const Equation *equation, double time, NkStencilKind kind, double *rates) {
    equation->compiled->rates(&equation->mesh->patch, equation->parameters, time, kind,
                              equation->padded, rates);
}

void equation_rates(const Equation *equation, double time, const double *unknowns, double *rates) {
    equation_pad(equation, time, unknowns);
    apply(equation, time, NK_SCHEME, rates);
}

void equation_padded_rates(const Equation *equation, double time, double *rates) {
    fill_walls(equation, time, GHOSTS);
    apply(equation, time, NK_SCHEME, rates);
}

/* Richardson's rule, which for linear terms gives the five-point stencils. */
void equation_defect(const Equation *equation, double time, const double *unknowns,
                     double *defect) {
    size_t size = (size_t)equation->mesh->size;
    equation_rates(equation, time, unknowns, defect);
    fill_walls(equation, time, FINE_GHOSTS);
    apply(equation, time, NK_NARROW, equation->spare);
    add_doubles(defect, -4 / 3.0, equation->spare, size);
    apply(equation, time, NK_WIDE, equation->spare);
    add_doubles(defect, 1 / 3.0, equation->spare, size);
    /* The model need not be defined past its walls. */
    for (size_t i = 0; i < size; i++)
        defect[i] = isfinite(defect[i]) ? -defect[i] : 0;
}

static Status blame(const Equation *equation, double time, PdeBlock block, int place) {
    const Mesh *mesh = equation->mesh;
    const NkGrid *grid = &mesh->patch.grid;
    Names names = equation->model->state.elements;
    int node[NK_AXES];
    int field = place % mesh->fields;
    mesh_node_at(mesh, place, node);
    Arena arena = {0};
    const char *where = arena_print(&arena, "t = %.6g", time);
    for (int axis = 0; axis < grid->dimensions; axis++) {
        const NkAxis *line = &grid->axis[axis];
        where = arena_print(&arena, "%s, %c = %.6g", where, "xyz"[axis],
                            nk_coordinate(line, fmin(fmax(node[axis], 0), line->cells)));
    }
    for (int i = 0; block >= PDE_FLUX && i < mesh->fields && i < 8; i++)
        where = arena_print(&arena, "%s, %s%s = %.6g", where, i == 0 ? "where " : "", names.name[i],
                            equation->padded[place - field + i]);
    error_record(model_place(equation->model, equation->model->pde_line[block]),
                 "%s gives NaN or infinity for '%s' at %s; check its divisions, roots and logs%s",
                 pde_block_names[block], names.name[field], where,
                 block == PDE_RATE && grid->dimensions == 0 ? ". Derivatives need a `grid`" : "");
    arena_release(&arena);
    return STATUS_FAILED;
}

static Status examine_values(const Equation *equation, double time, PdeBlock block,
                             const double *values) {
    for (int i = 0; i < equation->mesh->size; i++)
        if (!isfinite(values[i]))
            return blame(equation, time, block, equation->mesh->place[i]);
    return STATUS_OK;
}

static Status examine(const Equation *equation, double time) {
    for (int i = 0; i < equation->mesh->padded_size; i++)
        if (!isfinite(equation->padded[i]))
            return blame(equation, time, PDE_BOUNDARY, i);
    apply(equation, time, NK_RATE_ONLY, equation->spare);
    TRY(examine_values(equation, time, PDE_RATE, equation->spare));
    apply(equation, time, NK_SCHEME, equation->spare);
    return examine_values(equation, time, PDE_FLUX, equation->spare);
}

static Status agree(const Equation *equation, Status status) {
    return equation->mesh->split ? comm_agree(status) : status;
}

Status equation_examine(const Equation *equation, double time, const double *unknowns) {
    TRY(agree(equation, examine_values(equation, time, PDE_INITIAL, unknowns)));
    equation_pad(equation, time, unknowns);
    return agree(equation, examine(equation, time));
}
