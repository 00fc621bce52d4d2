#include "model/problem.h"

bool problem_has_likelihood(const Problem *problem) {
    return problem->unknowns > 0 && !model_hides_state(problem->model) &&
           (problem->substeps == 1 || !problem->model->state.line);
}

static const double *kept_fields(const Model *model, Arena *arena) {
    const Group *state = &model->state;
    double *kept = ARENA_NEW(arena, double, state->elements.count);
    for (int field = 0; field < state->fields.count; field++)
        for (int i = state->offset[field]; i < state->offset[field + 1]; i++)
            kept[i] = names_find(model->counters.fields, state->fields.name[field]) < 0;
    return kept;
}

NkModelArgs problem_kernel_args(const Problem *problem, Memory *memory, int rows) {
    const Model *model = problem->model;
    int seen_size = model_seen(model)->elements.count;
    int action_size = model->action.elements.count;
    size_t horizon = (size_t)problem->horizon;
    return (NkModelArgs){
        .problem = {.parameters =
                        memory_upload(memory, problem->parameters,
                                      (size_t)model->params.elements.count, sizeof(double)),
                    .prior = memory_upload(memory, problem->prior, (size_t)problem->unknowns,
                                           sizeof(NestorLaw)),
                    .kept = memory_upload(memory, kept_fields(model, memory->arena),
                                          (size_t)model->state.elements.count, sizeof(double)),
                    .start = problem->start,
                    .interval = problem->interval,
                    .substeps = problem->substeps,
                    .observe_start = problem->observe_start},
        .paths = {.horizon = problem->horizon,
                  .seen_size = seen_size,
                  .action_size = action_size,
                  .seen = DEVICE_ARRAY(memory, double, rows, (horizon + 1) * seen_size),
                  .action = DEVICE_ARRAY(memory, double, rows, horizon *action_size)},
        .fault = DEVICE_ARRAY(memory, NkFault, 1, 1)};
}

NkScratch problem_scratch(const Problem *problem, Memory *memory, int particles) {
    int unknowns = problem->unknowns;
    int seen_size = model_seen(problem->model)->elements.count;
    return (NkScratch){.fresh = DEVICE_ARRAY(memory, double, 1, particles),
                       .trial_weight = DEVICE_ARRAY(memory, double, 1, particles),
                       .trial_position = DEVICE_ARRAY(memory, double, unknowns, particles),
                       .trial_value = DEVICE_ARRAY(memory, double, unknowns, particles),
                       .trial_settled = DEVICE_ARRAY(memory, double, 1, particles),
                       .trial_fresh = DEVICE_ARRAY(memory, double, 1, particles),
                       .log_ratio = DEVICE_ARRAY(memory, double, 1, particles),
                       .random = DEVICE_ARRAY(memory, double, unknowns + 4, particles),
                       .ancestor = DEVICE_ARRAY(memory, int, 1, particles + 1),
                       .residual = DEVICE_ARRAY(memory, double, seen_size, particles),
                       .gram = DEVICE_ARRAY(memory, double, seen_size, seen_size),
                       .shapes =
                           DEVICE_ARRAY(memory, double, NK_SHAPES, nk_shape_length(unknowns))};
}
