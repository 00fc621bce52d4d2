#include "smc/decide/lookahead.h"

enum {
    MAX_SWEEPS = 12,
    REPLICAS = 32,
    SAMPLE_REPLICAS = 8,
    PLANS = 64,
    MAX_DERIVATIVES = 32,
    CONTROL_DEPTH = 32,
    DESIGN_DEPTH = 4
};

static bool has_belief(const Problem *problem) {
    return problem_hidden_size(problem) + problem->unknowns > 0;
}

/* A plan must not react to what is hidden. Each derivative takes the place of a plan. */
static bool has_feedback(const Problem *problem, int plans) {
    bool continuous = false;
    for (int i = 0; i < problem->actions.table.size; i++)
        continuous |= problem->actions.table.range[i].kind == NK_CONTINUOUS;
    int fields = problem->model->state.elements.count;
    return continuous && !has_belief(problem) && fields > 0 &&
           fields + problem->actions.table.size < fmin(plans, MAX_DERIVATIVES);
}

static int replicas_of(const Problem *problem, const LookaheadSettings *settings) {
    return settings->random_state && problem->unknowns > 0 ? REPLICAS : 1;
}

static int or_default(int given, double otherwise) {
    return given > 0 ? given : (int)otherwise;
}

LookaheadSizes lookahead_complete_sizes(const Problem *problem, const LookaheadSettings *settings) {
    LookaheadSizes sizes = settings->sizes;
    bool control = settings->goal == GOAL_REWARD;
    /* Without a state or a clock, a design changes nothing but the belief, and one step is all but
     * the best. */
    bool lasting = problem->model->state.line || problem->variable_interval;
    sizes.depth = or_default(sizes.depth, control ? CONTROL_DEPTH : lasting ? DESIGN_DEPTH : 1);
    sizes.depth = (int)fmin(sizes.depth, problem->horizon);
    /* A variance can be ruled by a distant mode that has little mass. */
    int particles = replicas_of(problem, settings) > 1 ? 128
                    : settings->goal == GOAL_VARIANCE  ? 4096
                                                       : 1024;
    sizes.particles = or_default(sizes.particles, particles * fmax(problem->unknowns / 8.0, 1));
    sizes.particles = (sizes.particles + NK_VECTOR - 1) & -NK_VECTOR;
    double levels = (double)sizes.depth * problem->actions.table.size;
    int scenarios = !problem->model->has_state_noise ? 1
                    : has_feedback(problem, PLANS)   ? 2
                                                     : LOOKAHEAD_SCENARIOS;
    sizes.scenarios =
        or_default(sizes.scenarios, has_belief(problem) ? LOOKAHEAD_SCENARIOS : scenarios);
    /* With feedback, half of the rounds run only one scenario. */
    double rounds = fmax(64.0 / sizes.scenarios, has_feedback(problem, PLANS) ? 16 : 8);
    if (control)
        sizes.candidates = or_default(sizes.candidates, PLANS * rounds);
    else
        sizes.candidates =
            or_default(sizes.candidates, sizes.depth > 1 ? fmin(32 * levels, 256)
                                                         : fmin(128 * levels * levels, 1024));
    return sizes;
}

unsigned lookahead_kernels(const Problem *problem, Goal goal) {
    return (has_belief(problem) ? KERNELS_POSTERIOR : 0) |
           (goal == GOAL_REWARD ? KERNELS_CONTROL_LOOKAHEAD : KERNELS_DESIGN_LOOKAHEAD);
}

static NkPosteriorArgs posterior_create(Memory *memory, const Problem *problem, InnerSetSize size,
                                        int max_rows) {
    NkScratch scratch = problem_scratch(problem, memory, size, max_rows);
    size_t length = problem_inner_set_length(problem, size);
    return (NkPosteriorArgs){
        .filter = {.scratch = scratch,
                   .particles = size.particles,
                   .moves = MAX_SWEEPS,
                   .sets = DEVICE_ARRAY(memory, double, max_rows, length),
                   .replay_state = inner_filter_replay_scratch(memory, problem, &scratch)},
        .spare_sets = DEVICE_SCRATCH(memory, double, scratch.teams, length),
        .check = DEVICE_ARRAY(memory, NkObservationCheck, 1, max_rows)};
}

static NkDesignLookaheadArgs design_create(Memory *memory, const Problem *problem,
                                           const LookaheadSettings *settings, NkLookahead shared,
                                           int max_rows) {
    NkDesignLookaheadArgs args = {
        .lookahead = shared,
        .criterion = settings->goal == GOAL_VARIANCE ? NK_SEEK_VARIANCE
                     : settings->features.count > 0  ? NK_SEEK_DETERMINANT
                                                     : NK_SEEK_INFORMATION,
        .reported = problem_has_nuisance(problem) ? NK_SEEK_DETERMINANT : NK_SEEK_INFORMATION,
        .use_model_reward = settings->goal == GOAL_BOTH,
        .features = settings->features.count,
        .feature = features_upload(memory, settings->features),
        .candidates = settings->sizes.candidates,
        .population = (int)fmin(4 + 2 * shared.depth * shared.space.size, 24),
        /* A seen state costs a run of the model for each pair of an outcome and a particle. */
        .outcomes = shared.depth > 1 && !problem->model->block_line[NK_OBSERVE] ? 8 : 32,
        .sample_replicas = shared.replicas > 1 ? SAMPLE_REPLICAS : 1};
    /* A search in few dimensions is short, and can afford a large sample. */
    args.sample = shared.replicas > 1 || args.outcomes < 32     ? 64
                  : shared.depth == 1 && shared.space.size <= 2 ? 512
                                                                : 128;
    int whole = (shared.particles + 31) / 32 * 32;
    /* A variance needs every particle, for the distant modes; information does not. */
    args.sample_if_few =
        (int)fmax(settings->goal == GOAL_VARIANCE ? whole : whole / 64 * 32, args.sample);
    int lanes = (int)fmax(args.sample, whole) * args.sample_replicas;
    args.scratch = problem_scratch(problem, memory, (InnerSetSize){lanes, 1}, max_rows);
    NkDesignSizes sizes = {(size_t)lanes,
                           (size_t)args.outcomes,
                           (size_t)model_observed(problem->model)->elements.count,
                           (size_t)args.features,
                           (size_t)args.population,
                           (size_t)shared.depth * (size_t)shared.space.size};
    int teams = args.scratch.teams;
    args.information =
        settings->reports_information ? DEVICE_ARRAY(memory, double, 1, max_rows) : NULL;
    args.samples = DEVICE_SCRATCH(memory, double, teams,
                                  2 * problem_inner_set_length(problem, (InnerSetSize){lanes, 1}));
    args.log_likelihood = DEVICE_SCRATCH(memory, float, teams, (sizes.outcomes + 3) * sizes.lanes);
    args.workspace = DEVICE_SCRATCH(memory, double, teams, nk_design_workspace_length(sizes));
    return args;
}

static NkControlLookaheadArgs control_create(Memory *memory, const Problem *problem,
                                             LookaheadSizes sizes, NkLookahead shared,
                                             int max_rows) {
    int rounds = (sizes.candidates + PLANS - 1) / PLANS;
    int plans = (sizes.candidates / rounds + NK_VECTOR - 1) & -NK_VECTOR;
    size_t length = nk_control_workspace_length(plans, shared.depth, shared.space.size,
                                                problem->model->state.elements.count);
    int teams = (int)fmax(
        fmin(memory->backend->scratch_bytes / (double)(length * sizeof(double)), max_rows), 1);
    NkControlLookaheadArgs args = {.lookahead = shared,
                                   .plans = plans,
                                   .rounds = rounds,
                                   .first_rounds = 8 * rounds,
                                   .scenarios = sizes.scenarios,
                                   .teams = teams,
                                   .workspace = DEVICE_SCRATCH(memory, double, teams, length),
                                   .ancestor =
                                       DEVICE_SCRATCH(memory, int, teams, sizes.scenarios + 1)};
    if (!has_feedback(problem, plans))
        return args;
    int fields = problem->model->state.elements.count;
    args.feedback = DEVICE_ARRAY(memory, double, max_rows,
                                 nk_feedback_length(shared.depth, shared.space.size, fields));
    args.riccati = DEVICE_SCRATCH(memory, double, teams,
                                  nk_riccati_length(shared.depth, shared.space.size, fields));
    return args;
}

Lookahead *lookahead_create(Memory *memory, const Problem *problem,
                            const LookaheadSettings *settings, NkActionSpace space, int max_rows) {
    Lookahead *lookahead = ARENA_NEW(memory->arena, Lookahead, 1);
    *lookahead = (Lookahead){memory->backend, problem, .is_control = settings->goal == GOAL_REWARD};
    InnerSetSize size = {settings->sizes.particles, replicas_of(problem, settings)};
    if (has_belief(problem))
        lookahead->posterior = posterior_create(memory, problem, size, max_rows);
    NkLookahead shared = {
        .space = space,
        .sets = lookahead->posterior.filter.sets,
        .particles = size.particles,
        .replicas = size.replicas,
        .depth = settings->sizes.depth,
        .plan = DEVICE_ARRAY(memory, double, max_rows, settings->sizes.depth *space.size),
        .slew_penalty = settings->slew_penalty};
    if (lookahead->is_control)
        lookahead->control = control_create(memory, problem, settings->sizes, shared, max_rows);
    else
        lookahead->design = design_create(memory, problem, settings, shared, max_rows);
    return lookahead;
}

void lookahead_observe(Lookahead *lookahead, const NkModelArgs *model) {
    if (!has_belief(lookahead->problem))
        return;
    lookahead->posterior.filter.model = *model;
    lookahead->posterior.filter.model.filter = INNER_FILTER_SLOT_POLICY;
    launch_posterior_step(lookahead->backend, &lookahead->posterior);
}

void lookahead_act(Lookahead *lookahead, const NkModelArgs *model, int step) {
    NkLookahead *shared =
        lookahead->is_control ? &lookahead->control.lookahead : &lookahead->design.lookahead;
    shared->model = *model;
    shared->model.step = step;
    /* A plan that fails is only a bad plan. */
    shared->model.problem.integration.failures = NULL;
    if (lookahead->is_control)
        launch_control_lookahead(lookahead->backend, &lookahead->control);
    else
        launch_design_lookahead(lookahead->backend, &lookahead->design);
}

void lookahead_assess(Lookahead *lookahead, const NkModelArgs *model, int step) {
    if (!lookahead->design.information)
        return;
    Lookahead without_search = *lookahead;
    without_search.design.candidates = 0;
    lookahead_act(&without_search, model, step);
}

int lookahead_depth(const Lookahead *lookahead) {
    return (lookahead->is_control ? lookahead->control.lookahead : lookahead->design.lookahead)
        .depth;
}
