#include "smc/decide/inner_filter.h"

unsigned inner_filter_kernels(const Problem *problem, InnerFilterKind kind, InnerFilterSlot slot) {
    if (inner_filter_is_linear(kind))
        return KERNELS_LINEAR;
    bool belief = kind == INNER_FILTER_BOOTSTRAP || slot == INNER_FILTER_SLOT_POLICY ||
                  problem_hidden_size(problem) > 0;
    return belief ? KERNELS_BELIEF : KERNELS_DESIGN;
}

double *inner_filter_replay_scratch(Memory *memory, const Problem *problem,
                                    const NkScratch *scratch) {
    size_t length = (size_t)scratch->replicas * (size_t)problem_hidden_size(problem) *
                    (size_t)scratch->particles;
    return length > 0 ? DEVICE_SCRATCH(memory, double, scratch->teams, length) : NULL;
}

InnerFilter *inner_filter_create(Memory *memory, const Problem *problem, InnerFilterOptions options,
                                 int max_rows) {
    /* A linear filter needs a lane for the mean, one for each unknown, and one for a draw. */
    if (options.kind == INNER_FILTER_LINEAR)
        options.particles = (problem->unknowns + 2 + NK_VECTOR - 1) & -NK_VECTOR;
    /* A row of the residuals holds two gradients. */
    if (options.kind == INNER_FILTER_LOCAL)
        options.particles = (2 * problem->unknowns + NK_VECTOR - 1) & -NK_VECTOR;
    int parameters = problem->model->params.elements.count;
    /* A filter that knows every unknown has nothing to jitter. */
    bool knows_all = options.knows_targets && !problem_has_nuisance(problem);
    InnerFilter *filter = ARENA_NEW(memory->arena, InnerFilter, 1);
    *filter = (InnerFilter){
        memory->backend,
        problem,
        options,
        {.scratch =
             problem_scratch(problem, memory, (InnerSetSize){options.particles, 1}, max_rows),
         .particles = options.particles,
         .moves = options.moves,
         .jitters = options.kind == INNER_FILTER_JITTERED && !knows_all,
         .local = options.kind == INNER_FILTER_LOCAL,
         .draws_observations = options.slot == INNER_FILTER_SLOT_LEADER,
         .information_weight = options.information_weight,
         .stage_reward = NK_REWARD_REALISED,
         .sets =
             DEVICE_ARRAY(memory, double, max_rows,
                          problem_inner_set_length(problem, (InnerSetSize){options.particles, 1})),
         .known_targets =
             options.knows_targets ? DEVICE_ARRAY(memory, double, max_rows, parameters) : NULL}};
    if (options.kind == INNER_FILTER_IBIS)
        filter->args.replay_state =
            inner_filter_replay_scratch(memory, problem, &filter->args.scratch);
    return filter;
}

InnerFilter *inner_filter_for_actor(Memory *memory, const Problem *problem, Actor *actor,
                                    int max_rows) {
    const Policy *policy = actor->device->policy;
    if (!policy || policy->spec.kind != POLICY_ATTENTION)
        return NULL;
    int particles = policy->spec.attention.particles;
    InnerFilterOptions options = {
        .kind = INNER_FILTER_JITTERED, .slot = INNER_FILTER_SLOT_POLICY, .particles = particles};
    InnerFilter *filter = inner_filter_create(memory, problem, options, max_rows);
    actor->attention.sets =
        (NkInnerSetsView){filter->args.sets, particles,
                          problem_inner_set_length(problem, (InnerSetSize){particles, 1})};
    return filter;
}

void inner_filter_add_fields(const InnerFilter *filter, Population *population) {
    const NkInnerFilterArgs *args = &filter->args;
    population_add_field(
        population, args->sets,
        problem_inner_set_length(filter->problem, (InnerSetSize){args->particles, 1}) *
            sizeof(double));
    if (filter->options.knows_targets)
        population_add_field(population, args->known_targets,
                             filter->problem->model->params.elements.count * sizeof(double));
}

void inner_filter_step(InnerFilter *filter, const NkModelArgs *model) {
    if (!filter)
        return;
    NkInnerFilterArgs *args = &filter->args;
    unsigned kernels =
        inner_filter_kernels(filter->problem, filter->options.kind, filter->options.slot);
    args->model = *model;
    /* Locally linearised filters share their random numbers, and so draw the same true value. */
    args->model.filter = args->local ? 0 : (int)filter->options.slot;
    if (kernels == KERNELS_BELIEF) {
        launch_belief_step(filter->backend, args);
    } else if (kernels == KERNELS_LINEAR) {
        launch_linear_step(filter->backend, args);
    } else if (model->step == 0) {
        launch_design_start(filter->backend, args);
    } else {
        if (args->draws_observations)
            launch_design_simulate(filter->backend, args);
        launch_design_learn(filter->backend, args);
    }
}
