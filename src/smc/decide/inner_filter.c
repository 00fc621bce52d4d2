#include "smc/decide/inner_filter.h"

unsigned inner_filter_kernels(const Problem *problem, InnerFilterKind kind, FilterSlot slot) {
    if (inner_filter_is_linear(kind))
        return KERNELS_LINEAR;
    bool belief = kind == INNER_FILTER_BOOTSTRAP || slot == INNER_FILTER_SLOT_POLICY ||
                  problem_hidden_size(problem) > 0;
    return belief ? KERNELS_BELIEF : KERNELS_DESIGN;
}

double *inner_filter_replay_space(Memory *memory, const Problem *problem,
                                  const NkScratch *scratch) {
    size_t length = (size_t)problem_hidden_size(problem) * (size_t)scratch->particles;
    return length > 0 ? DEVICE_SCRATCH(memory, double, scratch->teams, length) : NULL;
}

InnerFilter *inner_filter_create(Memory *memory, const Problem *problem, InnerFilterRole role,
                                 int most_rows) {
    /* A linear filter needs a lane for the mean, one for each unknown, and one for a draw. */
    if (inner_filter_is_linear(role.kind))
        role.particles = (problem->unknowns + 2 + NK_VECTOR - 1) & -NK_VECTOR;
    int parameters = problem->model->params.elements.count;
    /* A filter that knows every unknown has nothing to jitter. */
    bool settled = role.knows_targets && !problem_has_nuisance(problem);
    InnerFilter *filter = ARENA_NEW(memory->arena, InnerFilter, 1);
    *filter = (InnerFilter){
        memory->backend,
        problem,
        role,
        {.scratch = problem_scratch(problem, memory, role.particles, most_rows),
         .particles = role.particles,
         .moves = role.moves,
         .jitters = role.kind == INNER_FILTER_JITTERED && !settled,
         .local = role.kind == INNER_FILTER_LOCAL,
         .leads = role.slot == INNER_FILTER_SLOT_LEADER,
         .worth = role.worth,
         .stage_reward = NK_REWARD_REALISED,
         .clouds = DEVICE_ARRAY(memory, double, most_rows,
                                problem_inner_set_length(problem, role.particles)),
         .pinned =
             role.knows_targets ? DEVICE_ARRAY(memory, double, most_rows, parameters) : NULL}};
    if (role.kind == INNER_FILTER_IBIS)
        filter->args.replayed = inner_filter_replay_space(memory, problem, &filter->args.scratch);
    return filter;
}

InnerFilter *inner_filter_for_actor(Memory *memory, const Problem *problem, Actor *actor,
                                    int most_rows) {
    const Policy *policy = actor->device->policy;
    if (!policy || policy->form.kind != POLICY_ATTENTION)
        return NULL;
    int particles = policy->form.attention.particles;
    InnerFilterRole role = {
        .kind = INNER_FILTER_JITTERED, .slot = INNER_FILTER_SLOT_POLICY, .particles = particles};
    InnerFilter *filter = inner_filter_create(memory, problem, role, most_rows);
    actor->attention.members =
        (NkMembers){filter->args.clouds, particles, problem_inner_set_length(problem, particles)};
    return filter;
}

void inner_filter_carry(const InnerFilter *filter, Population *population) {
    const NkInnerFilterArgs *args = &filter->args;
    population_carry(population, args->clouds,
                     problem_inner_set_length(filter->problem, args->particles) * sizeof(double));
    if (filter->role.knows_targets)
        population_carry(population, args->pinned,
                         filter->problem->model->params.elements.count * sizeof(double));
}

void inner_filter_step(InnerFilter *filter, const NkModelArgs *model) {
    if (!filter)
        return;
    NkInnerFilterArgs *args = &filter->args;
    unsigned kernels = inner_filter_kernels(filter->problem, filter->role.kind, filter->role.slot);
    args->model = *model;
    /* Locally linearised filters share their random numbers, and so draw the same true value. */
    args->model.filter = args->local ? 0 : (int)filter->role.slot;
    if (kernels == KERNELS_BELIEF) {
        launch_belief_step(filter->backend, args);
    } else if (kernels == KERNELS_LINEAR) {
        launch_linear_step(filter->backend, args);
    } else if (model->step == 0) {
        launch_design_start(filter->backend, args);
    } else {
        if (args->leads)
            launch_design_advance(filter->backend, args);
        launch_design_learn(filter->backend, args);
    }
}
