#include "pde/equation.h"

#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/averages.h"
#include "pde/boundary.h"

void equation_pad(const Equation *equation, double time, const double *unknowns) {
    mesh_pad(equation->mesh, unknowns, equation->padded);
    boundary_pin(equation, time);
    boundary_fill_ghosts(equation, time, GHOSTS_OF_SCHEME);
}

/* A pinned unknown counts towards its field's range, so it takes the boundary value. */
void equation_initial(const Equation *equation, double time, double *unknowns) {
    const Mesh *mesh = equation->mesh;
    equation->compiled->initial(&mesh->patch, equation->parameters, time, unknowns);
    equation_pad(equation, time, unknowns);
    for (const int *pinned = mesh->pinned; pinned < mesh->pinned + mesh->pinned_count; pinned++) {
        double value = equation->padded[mesh->place[*pinned]];
        unknowns[*pinned] = isfinite(value) ? value : 0;
    }
}

static void apply(const Equation *equation, double time, NkStencilKind kind, double *rates) {
    equation->compiled->rates(&equation->mesh->patch, equation->parameters, time, kind,
                              equation->padded, rates);
    if (equation->averages && kind == NK_SCHEME)
        averages_correct_rates(equation->averages, time, rates);
    mesh_clear_pinned(equation->mesh, rates);
}

void equation_rates(const Equation *equation, double time, const double *unknowns, double *rates) {
    equation_pad(equation, time, unknowns);
    apply(equation, time, NK_SCHEME, rates);
}

void equation_padded_rates(const Equation *equation, double time, double *rates) {
    boundary_fill_ghosts(equation, time, GHOSTS_OF_SCHEME);
    apply(equation, time, NK_SCHEME, rates);
}

/* Richardson extrapolation, which for linear terms gives the five-point stencils. */
void equation_defect(const Equation *equation, double time, const double *unknowns,
                     double *defect) {
    size_t size = (size_t)equation->mesh->size;
    equation_rates(equation, time, unknowns, defect);
    boundary_fill_ghosts(equation, time, GHOSTS_OF_CUBIC);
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
    TRY(boundary_require_sound(equation));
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
