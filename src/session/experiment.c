#include "session/experiment.h"

#include "base/doubles.h"
#include "base/progress.h"
#include "base/statistics.h"
#include "io/csv/episode_table.h"
#include "model/fault.h"
#include "numerics/transforms.h"
#include "session/policy_session.h"
#include "session/run_reader.h"

static InnerSetSize belief_size(const NestorActor *actor) {
    const NkInnerFilterArgs *filter = &actor->lookahead->posterior.filter;
    return (InnerSetSize){filter->particles, filter->scratch.replicas};
}

static size_t belief_length(const NestorActor *actor) {
    return problem_inner_set_length(&actor->run.problem, belief_size(actor));
}

typedef struct {
    const Problem *problem;
    LookaheadSettings settings;
} Plan;

static void reserve(Memory *counter, const void *context) {
    const Plan *plan = context;
    lookahead_create(counter, plan->problem, &plan->settings, plan->problem->actions.table, 1);
}

Status experiment_open(NestorActor *actor) {
    Run *run = &actor->run;
    Arena *arena = &actor->call.arena;
    NestorOptions *options = &actor->call.options;
    StoredPolicy stored = {.candidates.winner = POLICY_LOOKAHEAD};
    PolicySession session;
    options->device = NESTOR_DEVICE_CPU;
    TRY(run_open(arena, options, PREFER_PRIOR, run));
    TRY(options->log ? episode_table_check(&run->problem) : STATUS_OK);
    TRY(options->policy ? policy_read(arena, options->policy, &stored) : STATUS_OK);
    run->problem.kernels = KERNELS_EPISODE;
    TRY(options->policy ? policy_bind(run, options->policy, &stored) : STATUS_OK);
    TRY(policy_session_open(run, &session));
    policy_session_add_lookahead_kernels(&session);
    session.needs_lookahead = true;
    TRY(placement_choose(run, (ResourceRequest){0}));
    TRY(policy_session_audit(&session));

    Memory memory = {.arena = arena, .backend = run->backend};
    LookaheadSettings settings =
        *policy_session_lookahead(&session, arena, stored.candidates.sizes).lookahead;
    settings.reports_information = true;
    TRY(placement_require_memory(
        run, (ResourceRequest){.reserve = reserve,
                               .context = &(Plan){&run->problem, settings},
                               .sections = (const char *const[]){"train", NULL}}));
    actor->lookahead =
        lookahead_create(&memory, &run->problem, &settings, run->problem.actions.table, 1);
    actor->saved_sets = HOST_ARRAY(&memory, double, 1, belief_length(actor));
    actor->policy = policy_session_winner(&session, stored.policy, &stored.candidates).policy;
    actor->model = problem_kernel_args(&run->problem, &memory, 1);
    actor->capacity = actor->info.horizon = run->problem.horizon;
    actor->observations = model_observed(&run->model)->elements;
    actor->actions = run->model.action.elements;
    actor->space = &run->problem.actions;
    actor->support = observed_support_find(arena, &run->problem);
    actor->info.unobserved_start = policy_session_spec(&session, POLICY_LOOKAHEAD).unobserved_start;
    return STATUS_OK;
}

static Status require_whole_state(const NestorActor *actor, Location location) {
    const double *observation = nk_observation(&actor->model.paths, 0, actor->model.step);
    for (int i = 0; !actor->run.model.block_line[NK_OBSERVE] && i < actor->observations.count; i++)
        if (isnan(observation[i]))
            return BAD_INPUT(location,
                             "%s is missing, and a model with no OBSERVE needs its whole state at "
                             "every step, the first included",
                             actor->observations.name[i]);
    return STATUS_OK;
}

Status experiment_observe(NestorActor *actor, Location location) {
    const NkPosteriorArgs *posterior = &actor->lookahead->posterior;
    TRY(require_whole_state(actor, location));
    if (!posterior->filter.sets)
        return STATUS_OK;
    copy_doubles(actor->saved_sets, posterior->filter.sets, belief_length(actor));
    *actor->model.fault = (NkFault){0};
    lookahead_observe(actor->lookahead, &actor->model);
    Status status = fault_explain(actor->run.backend, &actor->run.problem, actor->model.fault);
    if (status == STATUS_OK && posterior->check->unmeasured >= 0)
        status = BAD_INPUT(location,
                           "the model does not measure %s under the last action; leave it blank, "
                           "or say which action was applied",
                           actor->observations.name[posterior->check->unmeasured]);
    if (status == STATUS_OK && posterior->check->unexplained)
        status = BAD_INPUT(
            location, "no parameters or states that were tried explain this observation together "
                      "with the earlier ones; check it, or leave it blank");
    if (status != STATUS_OK)
        copy_doubles(posterior->filter.sets, actor->saved_sets, belief_length(actor));
    else if ((actor->outlier = posterior->check->outlier))
        progress_note("the observation of step %d is far outside what the model allows. It has "
                      "been used; if it is a mistake, correct it in the log and start again",
                      actor->model.step);
    return status;
}

/* Past its horizon, an experiment always looks a whole plan ahead. There is one path, so its arrays
 * are laid out alike for any horizon. */
void experiment_extend(NestorActor *actor) {
    NkPaths *paths = &actor->model.paths;
    int step = actor->model.step;
    int horizon =
        step < actor->info.horizon ? actor->info.horizon : step + lookahead_depth(actor->lookahead);
    if (horizon > actor->capacity) {
        NkPaths old = *paths;
        paths->horizon = actor->capacity = 2 * horizon;
        *paths = problem_create_paths(
            &(Memory){.arena = &actor->call.arena, .backend = actor->run.backend}, *paths,
            old.elapsed != NULL, 1);
        size_t steps = (size_t)step;
        copy_doubles(paths->observation, old.observation,
                     (steps + 1) * (size_t)old.observation_size);
        copy_doubles(paths->action, old.action, steps * (size_t)old.action_size);
        copy_doubles(paths->elapsed, old.elapsed, old.elapsed ? steps + 1 : 0);
    }
    paths->horizon = horizon;
}

void experiment_apply(NestorActor *actor, int step, const double *applied) {
    const NkPaths *paths = &actor->model.paths;
    double *action = nk_action(paths, 0, step);
    for (int i = 0; i < paths->action_size; i++) {
        if (isnan(applied[i]) || applied[i] == action[i])
            continue;
        action[i] = applied[i];
        NkActionRange range = actor->space->table.range[i];
        double level = nk_level_of(&actor->space->table, i, applied[i]);
        if (actor->policy && nk_is_categorical(range))
            nk_mark_option(actor->actor.level + range.first_level, range,
                           nk_option_at(range, level));
        else if (actor->policy)
            actor->actor.level[range.first_level] = (float)level;
    }
    if (paths->elapsed)
        *nk_elapsed(paths, 0, step + 1) =
            *nk_elapsed(paths, 0, step) + action[paths->interval_action];
}

/* Overwrites the sample. */
static Tree *summarise(Arena *arena, WeightedValue *sample, size_t size) {
    int count = 0;
    double total = 0;
    double sum = 0;
    for (size_t i = 0; i < size; i++) {
        if (!(sample[i].weight > 0))
            continue;
        total += sample[i].weight;
        sum += sample[i].weight * sample[i].value;
        sample[count++] = sample[i];
    }
    double mean = sum / total;
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += sample[i].weight * (sample[i].value - mean) * (sample[i].value - mean);
    double ends[2] = {NAN, NAN};
    if (isfinite(mean))
        weighted_quantiles(sample, count, (const double[]){0.025, 0.975}, 2, ends);
    Tree *node = tree_new(arena, TREE_MAP, NULL);
    tree_put(arena, node, "mean", tree_number(arena, mean));
    tree_put(arena, node, "sd", tree_number(arena, sqrt(squares / total)));
    tree_put(arena, node, "low", tree_number(arena, ends[0]));
    tree_put(arena, node, "high", tree_number(arena, ends[1]));
    return node;
}

static Tree *posterior_of(const NestorActor *actor, Arena *arena) {
    const Problem *problem = &actor->run.problem;
    const NkInnerFilterArgs *filter = &actor->lookahead->posterior.filter;
    Tree *posterior = tree_new(arena, TREE_MAP, NULL);
    if (!filter->sets)
        return posterior;
    size_t size = (size_t)filter->particles;
    size_t replicas = (size_t)filter->scratch.replicas;
    int hidden = problem_hidden_size(problem);
    InnerSetView set = problem_view_inner_set(problem, belief_size(actor), filter->sets);
    WeightedValue *sample = ARENA_NEW(arena, WeightedValue, size * replicas);
    Names names = problem_estimand_names(arena, problem);
    double *estimands = ARENA_NEW(arena, double, size *(size_t)names.count);
    double *point = ARENA_NEW(arena, double, problem->unknowns);
    for (size_t j = 0; j < size; j++) {
        for (int i = 0; i < problem->unknowns; i++)
            point[i] = NK_CELL(set.unconstrained, i, size, j);
        transform_estimands(problem, point, NK_ROW(estimands, j, names.count));
    }
    for (int i = 0; i < names.count; i++) {
        for (size_t j = 0; j < size; j++)
            sample[j] = (WeightedValue){NK_CELL(estimands, j, names.count, i), set.weight[j]};
        tree_put(arena, posterior, names.name[i], summarise(arena, sample, size));
    }
    for (int i = 0; i < hidden; i++) {
        for (size_t j = 0; j < size * replicas; j++)
            sample[j] = (WeightedValue){
                NK_CELL(set.state, j / size * (size_t)hidden + (size_t)i, size, j % size),
                set.weight[j % size]};
        tree_put(arena, posterior, problem->model->state.elements.name[i],
                 summarise(arena, sample, size * replicas));
    }
    return posterior;
}

void experiment_report(const NestorActor *actor, Arena *arena, Tree *report) {
    const double *information = actor->lookahead->design.information;
    tree_put(arena, report, "posterior", posterior_of(actor, arena));
    tree_put(arena, report, "outlier",
             tree_new(arena, TREE_WORD, actor->outlier ? "true" : "false"));
    tree_put(arena, report, "expected_information",
             tree_number(arena, information ? fmax(*information, 0) : NAN));
}
