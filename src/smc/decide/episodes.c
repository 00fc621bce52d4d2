#include "smc/decide/episodes.h"

/* The number of doubles that one episode has in each array. */
typedef struct {
    size_t seen, action, elapsed, parameters, hidden, reward;
} Lengths;

static Lengths lengths_of(const Problem *problem) {
    const Model *model = problem->model;
    size_t times = (size_t)problem->horizon + 1;
    int parameters = model->params.elements.count;
    return (Lengths){.seen = times * (size_t)model_seen(model)->elements.count,
                     .action = (times - 1) * (size_t)model->action.elements.count,
                     .elapsed = problem->timed ? times : 0,
                     .parameters = 2 * (size_t)(parameters > 0 ? parameters : 1),
                     .hidden = times * (size_t)problem_hidden_size(problem),
                     .reward = model->block_line[NK_REWARD] ? times : 0};
}

NkEpisodeArgs episode_arrays(Memory *memory, const Problem *problem, int most_rows) {
    Lengths lengths = lengths_of(problem);
    return (NkEpisodeArgs){
        .position = DEVICE_ARRAY(memory, double, most_rows, problem->unknowns),
        .parameters = DEVICE_ARRAY(memory, double, most_rows, lengths.parameters),
        .hidden = DEVICE_ARRAY(memory, double, most_rows, lengths.hidden),
        .rival_state = DEVICE_ARRAY(memory, double, most_rows, problem_hidden_size(problem)),
        .reward = DEVICE_ARRAY(memory, double, most_rows, lengths.reward),
        .traits = DEVICE_ARRAY(memory, int, 1, 1)};
}

void episode_arrays_carry(const NkEpisodeArgs *args, const Problem *problem,
                          Population *population) {
    Lengths lengths = lengths_of(problem);
    population_carry(population, args->parameters, lengths.parameters * sizeof(double));
    if (lengths.hidden > 0)
        population_carry(population, args->hidden, lengths.hidden * sizeof(double));
}

Episodes *episodes_create(Memory *memory, const Problem *problem, Chooser chooser, int workers,
                          int most_rows, bool audit) {
    const DevicePolicy *device = device_policy_create(memory, chooser.policy, problem->range,
                                                      problem->model->action.elements.count);
    if (!memory->counting)
        device_policy_refresh(device);
    Episodes *episodes = ARENA_NEW(memory->arena, Episodes, workers);
    for (Episodes *own = episodes; own < episodes + workers; own++) {
        *own = (Episodes){.backend = memory->backend,
                          .acting = chooser.acting,
                          .actor = actor_create(memory, device, most_rows, false),
                          .args = episode_arrays(memory, problem, most_rows)};
        own->sight = inner_filter_for_actor(memory, problem, &own->actor, most_rows);
        own->args.model = problem_kernel_args(problem, memory, most_rows);
        own->args.ledger.tally = DEVICE_ARRAY(memory, NkRewardTotals, 1, most_rows);
        own->args.audit = audit;
    }
    return episodes;
}

void episodes_run(Episodes *episodes, NkBatch batch) {
    const Backend *backend = episodes->backend;
    NkModelArgs *model = &episodes->args.model;
    model->batch = batch;
    backend->zero(backend, model->fault, sizeof(NkFault));
    backend->zero(backend, episodes->args.ledger.tally,
                  (size_t)batch.rows * sizeof(NkRewardTotals));
    actor_start(&episodes->actor, batch, episodes->acting);
    for (model->step = 0; model->step <= model->paths.horizon; model->step++) {
        if (model->step > 0)
            actor_act(&episodes->actor, &model->paths, model->step - 1);
        launch_episode_advance(backend, &episodes->args);
        inner_filter_step(episodes->sight, model);
    }
}

NkBatch episodes_batch(const Islands *islands, int batch, NkBatch base, int count) {
    NkBatch own = islands_batch(islands, batch, base);
    own.rows = own.rows < count - own.first ? own.rows : count - own.first;
    return own;
}

EpisodeRecord episode_record_create(Memory *memory, const Problem *problem, int most_rows) {
    Lengths lengths = lengths_of(problem);
    return (EpisodeRecord){
        .most_rows = most_rows,
        .paths = {problem->horizon, model_seen(problem->model)->elements.count,
                  problem->model->action.elements.count,
                  HOST_ARRAY(memory, double, most_rows, lengths.seen),
                  HOST_ARRAY(memory, double, most_rows, lengths.action),
                  problem->timed ? HOST_ARRAY(memory, double, most_rows, lengths.elapsed) : NULL,
                  problem->interval_action},
        .parameters = HOST_ARRAY(memory, double, most_rows, lengths.parameters),
        .hidden = HOST_ARRAY(memory, double, most_rows, lengths.hidden),
        .reward = HOST_ARRAY(memory, double, most_rows, lengths.reward)};
}

void episode_record_fill(EpisodeRecord *record, const Problem *problem, const Episodes *episodes) {
    const Backend *backend = episodes->backend;
    const NkEpisodeArgs *args = &episodes->args;
    Lengths lengths = lengths_of(problem);
    int rows = args->model.batch.rows;
    record->rows = rows < record->most_rows ? rows : record->most_rows;
    size_t bytes = (size_t)record->rows * sizeof(double);
    backend->download(backend, record->paths.seen, args->model.paths.seen, bytes * lengths.seen);
    backend->download(backend, record->paths.action, args->model.paths.action,
                      bytes * lengths.action);
    if (problem->timed)
        backend->download(backend, record->paths.elapsed, args->model.paths.elapsed,
                          bytes * lengths.elapsed);
    backend->download(backend, record->parameters, args->parameters, bytes * lengths.parameters);
    backend->download(backend, record->hidden, args->hidden, bytes * lengths.hidden);
    backend->download(backend, record->reward, args->reward, bytes * lengths.reward);
}

double episode_record_time(const EpisodeRecord *record, const Problem *problem, int row, int step) {
    return problem->start +
           (problem->timed ? *nk_elapsed(&record->paths, row, step) : step * problem->interval);
}

const double *episode_record_truth(const EpisodeRecord *record, const Problem *problem, int row) {
    return NK_ROW(record->parameters, row, lengths_of(problem).parameters);
}
