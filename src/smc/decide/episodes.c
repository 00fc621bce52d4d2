#include "smc/decide/episodes.h"

/* The number of doubles that one episode has in each array. */
typedef struct {
    size_t observation, action, elapsed, parameters, hidden, reward;
} Lengths;

static Lengths lengths_of(const Problem *problem) {
    const Model *model = problem->model;
    size_t times = (size_t)problem->horizon + 1;
    int parameters = model->params.elements.count;
    return (Lengths){.observation = times * (size_t)model_observed(model)->elements.count,
                     .action = (times - 1) * (size_t)model->action.elements.count,
                     .elapsed = problem->variable_interval ? times : 0,
                     .parameters = 2 * (size_t)(parameters > 0 ? parameters : 1),
                     .hidden = times * (size_t)problem_hidden_size(problem),
                     .reward = model->block_line[NK_REWARD] ? times : 0};
}

NkEpisodeArgs episode_args_create(Memory *memory, const Problem *problem, int max_rows) {
    Lengths lengths = lengths_of(problem);
    return (NkEpisodeArgs){
        .unconstrained = DEVICE_ARRAY(memory, double, max_rows, problem->unknowns),
        .parameters = DEVICE_ARRAY(memory, double, max_rows, lengths.parameters),
        .hidden = DEVICE_ARRAY(memory, double, max_rows, lengths.hidden),
        .alternative_state = DEVICE_ARRAY(memory, double, max_rows, problem_hidden_size(problem)),
        .reward = DEVICE_ARRAY(memory, double, max_rows, lengths.reward),
        .traits = DEVICE_ARRAY(memory, int, 1, 1)};
}

void episode_args_add_fields(const NkEpisodeArgs *args, const Problem *problem,
                             Population *population) {
    Lengths lengths = lengths_of(problem);
    population_add_field(population, args->parameters, lengths.parameters * sizeof(double));
    if (lengths.hidden > 0)
        population_add_field(population, args->hidden, lengths.hidden * sizeof(double));
}

Episodes *episodes_create(Memory *memory, const Problem *problem, ActionRule rule, int workers,
                          int max_rows, bool audit) {
    DevicePolicy *device = device_policy_create(memory, rule.policy, problem->actions.table);
    if (rule.design)
        device->design =
            memory_upload(memory, rule.design, lengths_of(problem).action, sizeof(double));
    if (!memory->counting)
        device_policy_upload(device);
    Episodes *episodes = ARENA_NEW(memory->arena, Episodes, workers);
    for (Episodes *next = episodes; next < episodes + workers; next++) {
        *next = (Episodes){.backend = memory->backend,
                           .mode = rule.mode,
                           .actor = actor_create(memory, device, max_rows, false),
                           .args = episode_args_create(memory, problem, max_rows)};
        next->policy_filter = inner_filter_for_actor(memory, problem, &next->actor, max_rows);
        if (rule.lookahead)
            next->lookahead =
                lookahead_create(memory, problem, rule.lookahead, device->space, max_rows);
        next->args.model = problem_kernel_args(problem, memory, max_rows);
        next->args.rewards.totals = DEVICE_ARRAY(memory, NkRewardTotals, 1, max_rows);
        next->args.audit = audit;
    }
    return episodes;
}

void episodes_run(Episodes *episodes, NkBatch batch) {
    const Backend *backend = episodes->backend;
    NkModelArgs *model = &episodes->args.model;
    model->batch = batch;
    backend->zero(backend, model->fault, sizeof(NkFault));
    backend->zero(backend, episodes->args.rewards.totals,
                  (size_t)batch.rows * sizeof(NkRewardTotals));
    problem_reset_paths(backend, &model->paths, batch.rows);
    actor_start(&episodes->actor, batch, episodes->mode);
    for (model->step = 0; model->step <= model->paths.horizon; model->step++) {
        if (model->step > 0 && episodes->lookahead)
            lookahead_act(episodes->lookahead, model, model->step - 1);
        else if (model->step > 0)
            actor_act(&episodes->actor, &model->paths, model->step - 1);
        launch_episode_advance(backend, &episodes->args);
        inner_filter_step(episodes->policy_filter, model);
        if (episodes->lookahead && model->step < model->paths.horizon)
            lookahead_observe(episodes->lookahead, model);
    }
}

NkBatch episodes_batch(const Islands *islands, int batch, NkBatch base, int count) {
    NkBatch part = islands_batch(islands, batch, base);
    part.rows = part.rows < count - part.first ? part.rows : count - part.first;
    return part;
}

HostEpisodes host_episodes_create(Memory *memory, const Problem *problem, int max_rows) {
    Lengths lengths = lengths_of(problem);
    return (HostEpisodes){
        .max_rows = max_rows,
        .paths = {problem->horizon, model_observed(problem->model)->elements.count,
                  problem->model->action.elements.count,
                  HOST_ARRAY(memory, double, max_rows, lengths.observation),
                  HOST_ARRAY(memory, double, max_rows, lengths.action),
                  problem->variable_interval ? HOST_ARRAY(memory, double, max_rows, lengths.elapsed)
                                             : NULL,
                  problem->interval_action,
                  problem->model->block_line[NK_DONE] ? HOST_ARRAY(memory, int, 1, max_rows)
                                                      : NULL},
        .parameters = HOST_ARRAY(memory, double, max_rows, lengths.parameters),
        .hidden = HOST_ARRAY(memory, double, max_rows, lengths.hidden),
        .reward = HOST_ARRAY(memory, double, max_rows, lengths.reward)};
}

/* Sets to NaN what follows the end of each episode. Its observations already are. */
static void blank_after_endings(const HostEpisodes *host, Lengths lengths) {
    const NkPaths *paths = &host->paths;
    size_t times = (size_t)paths->horizon + 1;
    for (int row = 0; row < host->rows; row++) {
        int last = nk_last_step(paths, row);
        int after = paths->horizon - last;
        int fields = (int)(lengths.hidden / times);
        nk_fill(nk_action(paths, row, last), NAN, after * paths->action_size);
        nk_fill(NK_ROW(host->hidden, row * times + last + 1, fields), NAN, after * fields);
        if (lengths.reward > 0)
            nk_fill(NK_ROW(host->reward, row, times) + last + 1, NAN, after);
    }
}

void host_episodes_download(HostEpisodes *host, const Problem *problem, const Episodes *episodes) {
    const Backend *backend = episodes->backend;
    const NkEpisodeArgs *args = &episodes->args;
    Lengths lengths = lengths_of(problem);
    int rows = args->model.batch.rows;
    host->rows = rows < host->max_rows ? rows : host->max_rows;
    size_t bytes = (size_t)host->rows * sizeof(double);
    backend->download(backend, host->paths.observation, args->model.paths.observation,
                      bytes * lengths.observation);
    backend->download(backend, host->paths.action, args->model.paths.action,
                      bytes * lengths.action);
    if (problem->variable_interval)
        backend->download(backend, host->paths.elapsed, args->model.paths.elapsed,
                          bytes * lengths.elapsed);
    backend->download(backend, host->parameters, args->parameters, bytes * lengths.parameters);
    backend->download(backend, host->hidden, args->hidden, bytes * lengths.hidden);
    backend->download(backend, host->reward, args->reward, bytes * lengths.reward);
    if (!host->paths.ended_at)
        return;
    backend->download(backend, host->paths.ended_at, args->model.paths.ended_at,
                      (size_t)host->rows * sizeof(int));
    blank_after_endings(host, lengths);
}

double host_episodes_time(const HostEpisodes *host, const Problem *problem, int row, int step) {
    return problem->start + (problem->variable_interval ? *nk_elapsed(&host->paths, row, step)
                                                        : step * problem->interval);
}

const double *host_episodes_true_parameters(const HostEpisodes *host, const Problem *problem,
                                            int row) {
    return NK_ROW(host->parameters, row, lengths_of(problem).parameters);
}
