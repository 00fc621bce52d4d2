#include "model/boundary_needs.h"

#include "model/compiler.h"
#include "model/elf_symbols.h"
#include "model/kernels.h"
#include "model/library.h"

static bool is_known_zero(const Problem *problem, int element) {
    for (int i = 0; i < problem->unknowns; i++)
        if (problem->unknown_index[i] == element)
            return false;
    return problem->parameters[element] == 0;
}

static const char *shape_header(Arena *arena, const Problem *problem) {
    const Model *model = problem->model;
    const char *shape = arena_printf(arena, "%s#define NK_PARAMETERS %d\n#define NK_EACH_FIELD(X)",
                                     kernels_pde_shape(arena, model), model->params.elements.count);
    for (int field = 0; field < model->state.elements.count; field++)
        shape = arena_printf(arena, "%s X(%d)", shape, field);
    shape = arena_printf(arena, "%s\n#define NK_EACH_ZERO_PARAMETER(X)", shape);
    for (int element = 0; element < model->params.elements.count; element++)
        if (is_known_zero(problem, element))
            shape = arena_printf(arena, "%s X(%d)", shape, element);
    return arena_printf(arena, "%s\n", shape);
}

Status boundary_needs_prove(Arena *arena, const Problem *problem, const BoundaryNeeds **needs) {
    /* With these flags a product with 0 is 0, and loops over arrays of fields are unrolled. */
    static const char *const flags[] = {"-ffinite-math-only", "-fno-signed-zeros",
                                        "--param=max-completely-peel-times=128",
                                        "--param=max-completely-peeled-insns=20000", NULL};
    const Model *model = problem->model;
    Recipe recipe =
        compiler_inspection_recipe(arena, &model->source, "src/model/boundary_needs_unit.c", flags);
    recipe.shape = shape_header(arena, problem);
    Library library;
    TRY(library_load(arena, &recipe, &library));
    Names imported = symbols_imported(arena, library.build.library);
#define IMPORTS(...) (names_find(imported, arena_printf(arena, __VA_ARGS__)) >= 0)
    BoundaryNeeds *found = ARENA_NEW(arena, BoundaryNeeds, model->state.elements.count);
    for (int field = 0; field < model->state.elements.count; field++) {
        /* A field that appears in a flux is differentiated by the divergence, as Cattaneo's heat
         * flux is. If its own rate uses no derivative, it is only a coefficient there. */
        bool is_flux =
            IMPORTS("nk_in_flux_%d", field) && IMPORTS("nk_derivative_in_rate_%d", field);
        for (int axis = 0; axis < NK_AXES; axis++)
            found[field].may_propagate[axis] = is_flux ||
                                               IMPORTS("nk_derivative_%d_%d", field, axis) ||
                                               IMPORTS("nk_flux_%d_%d", field, axis);
        found[field].set_by_boundary = IMPORTS("nk_boundary_sets_%d", field);
        found[field].is_prescribed_velocity =
            !IMPORTS("nk_no_velocity_%d", field) &&
            (found[field].set_by_boundary || !IMPORTS("nk_time_of_boundary"));
    }
#undef IMPORTS
    *needs = found;
    return STATUS_OK;
}
