#include "pde/equation.h"

#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/boundary.h"

Equation *equation_create(Arena *arena, const Model *model, const NkEquation *compiled,
                          const Mesh *mesh, const double *parameters, double start) {
    Equation *equation = ARENA_NEW(arena, Equation, 1);
    *equation = (Equation){model, compiled, mesh, parameters, .start = start};
    equation->padded = ARENA_NEW(arena, double, mesh->padded_size);
    equation->scratch = ARENA_NEW(arena, double, mesh->size);
    equation->boundary = boundary_create(arena, mesh->fields);
    return equation;
}

void equation_pad(const Equation *equation, double time, const double *unknowns) {
    mesh_pad(equation->mesh, unknowns, equation->padded);
    boundary_set_dirichlet(equation, time);
    boundary_fill_ghosts(equation, time, GHOSTS_SECOND_ORDER);
}

/* A pinned unknown counts towards its field's range, so it takes the boundary value. */
void equation_initial(const Equation *equation, double time, double *unknowns) {
    const Mesh *mesh = equation->mesh;
    equation->compiled->initial(&mesh->patch, equation->parameters, time, unknowns);
    equation_pad(equation, time, unknowns);
    for (const int *pinned = mesh->pinned; pinned < mesh->pinned + mesh->pinned_count; pinned++) {
        double value = equation->padded[mesh->padded_index[*pinned]];
        unknowns[*pinned] = isfinite(value) ? value : 0;
    }
}

static void apply_stencil(const Equation *equation, double time, NkStencilKind kind,
                          double *rates) {
    equation->compiled->rates(&equation->mesh->patch, equation->parameters, time, kind,
                              equation->padded, rates);
    if (equation->averages && kind == NK_STENCIL_SCHEME)
        equation->averaging.correct_rates(equation->averages, time, rates);
    mesh_clear_pinned(equation->mesh, rates);
}

void equation_rates(const Equation *equation, double time, const double *unknowns, double *rates) {
    equation_pad(equation, time, unknowns);
    apply_stencil(equation, time, NK_STENCIL_SCHEME, rates);
}

void equation_padded_rates(const Equation *equation, double time, double *rates) {
    boundary_fill_ghosts(equation, time, GHOSTS_SECOND_ORDER);
    apply_stencil(equation, time, NK_STENCIL_SCHEME, rates);
}

/* Richardson extrapolation, which for linear terms gives the five-point stencils. */
void equation_truncation_error(const Equation *equation, double time, const double *unknowns,
                               double *error) {
    size_t size = (size_t)equation->mesh->size;
    equation_rates(equation, time, unknowns, error);
    boundary_fill_ghosts(equation, time, GHOSTS_FOURTH_ORDER);
    apply_stencil(equation, time, NK_STENCIL_NARROW, equation->scratch);
    add_doubles(error, -4 / 3.0, equation->scratch, size);
    apply_stencil(equation, time, NK_STENCIL_WIDE, equation->scratch);
    add_doubles(error, 1 / 3.0, equation->scratch, size);
    /* The model need not be defined past its walls. */
    for (size_t i = 0; i < size; i++)
        error[i] = isfinite(error[i]) ? -error[i] : 0;
}

static Status report_not_finite(const Equation *equation, double time, PdeBlock block, int index) {
    const Mesh *mesh = equation->mesh;
    const NkGrid *grid = &mesh->patch.grid;
    Names names = equation->model->state.elements;
    int node[NK_AXES];
    int field = index % mesh->fields;
    mesh_node_at(mesh, index, node);
    SCOPED_ARENA(arena);
    const char *where = arena_printf(&arena, "t = %.6g", time);
    for (int axis = 0; axis < grid->dimensions; axis++) {
        const NkAxis *line = &grid->axis[axis];
        where = arena_printf(&arena, "%s, %c = %.6g", where, "xyz"[axis],
                             nk_coordinate(line, fmin(fmax(node[axis], 0), line->cells)));
    }
    for (int i = 0; block >= PDE_FLUX && i < mesh->fields && i < 8; i++)
        where = arena_printf(&arena, "%s, %s%s = %.6g", where, i == 0 ? "where " : "",
                             names.name[i], equation->padded[index - field + i]);
    error_record(model_location(equation->model, equation->model->pde_line[block]),
                 "%s gives NaN or infinity for '%s' at %s; check its divisions, roots and logs%s",
                 pde_block_names[block], names.name[field], where,
                 block == PDE_RATE && grid->dimensions == 0 ? ". Derivatives need a `grid`" : "");
    return STATUS_FAILED;
}

static Status check_values(const Equation *equation, double time, PdeBlock block,
                           const double *values) {
    for (int i = 0; i < equation->mesh->size; i++)
        if (!isfinite(values[i]))
            return report_not_finite(equation, time, block, equation->mesh->padded_index[i]);
    return STATUS_OK;
}

static Status check_rates(const Equation *equation, double time) {
    TRY(boundary_check_use(equation));
    for (int i = 0; i < equation->mesh->padded_size; i++)
        if (!isfinite(equation->padded[i]))
            return report_not_finite(equation, time, PDE_BOUNDARY, i);
    apply_stencil(equation, time, NK_STENCIL_RATE_ONLY, equation->scratch);
    TRY(check_values(equation, time, PDE_RATE, equation->scratch));
    apply_stencil(equation, time, NK_STENCIL_SCHEME, equation->scratch);
    return check_values(equation, time, PDE_FLUX, equation->scratch);
}

static Status agree(const Equation *equation, Status status) {
    return equation->mesh->split ? comm_agree(status) : status;
}

Status equation_check_finite(const Equation *equation, double time, const double *unknowns) {
    TRY(agree(equation, check_values(equation, time, PDE_INITIAL, unknowns)));
    equation_pad(equation, time, unknowns);
    return agree(equation, check_rates(equation, time));
}
