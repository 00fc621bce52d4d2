#include "smc/decide/reference_paths.h"

#include <string.h>

enum { PARTICLE, ROUND, LEVELS };

/* The random keys and action levels of every row at every step. Level k leads to step k + 1. */
typedef struct {
    NkRandomKey *cue; /* [horizon + 1][rows] */
    float *level;     /* [horizon][rows][actions] */
} Lines;

/* Arrays are on the host, except for those named `device`. A path picks a row of the forward sweep
 * at each step. */
struct Script {
    Trajectories *own;
    const Backend *backend;
    int horizon, actions, rows;
    Lines device, forward, replayed;
    float *device_log_density; /* [horizon][rows][actions] */
    double *device_potential;  /* [horizon][rows] */
    int *ancestor;             /* [horizon][rows] of the forward sweep */
    double *reach;             /* [horizon + 1][rows] cumulative weights within each island */
    int *path, *trial;         /* [horizon + 1][rows] */
    /* [horizon][rows] Each transition's log potential plus its action's log density. */
    double *gain, *trial_gain;
    float *log_density; /* [horizon][rows][actions] */
};

References references_create(Memory *memory, const Problem *problem, int islands) {
    size_t length =
        ((size_t)problem->horizon + 1) * (size_t)(LEVELS + problem->model->action.elements.count);
    return (References){islands, length, HOST_ARRAY(memory, double, islands, length)};
}

void references_share(const References *references, const Islands *islands) {
    islands_gather(islands, references->script, references->length * sizeof(double));
}

Script *script_create(Memory *memory, Trajectories *trajectories, int most_rows) {
    const NkPaths *paths = &trajectories->model.paths;
    size_t moves = (size_t)paths->horizon * (size_t)most_rows;
    size_t steps = moves + (size_t)most_rows;
    int actions = paths->action_size;
    Script *script = ARENA_NEW(memory->arena, Script, 1);
    *script = (Script){.own = trajectories,
                       .backend = memory->backend,
                       .horizon = paths->horizon,
                       .actions = actions,
                       .device = {DEVICE_ARRAY(memory, NkRandomKey, 1, steps),
                                  DEVICE_ARRAY(memory, float, moves, actions)},
                       .forward = {HOST_ARRAY(memory, NkRandomKey, 1, steps),
                                   HOST_ARRAY(memory, float, moves, actions)},
                       .replayed = {HOST_ARRAY(memory, NkRandomKey, 1, steps),
                                    HOST_ARRAY(memory, float, moves, actions)},
                       .device_log_density = DEVICE_ARRAY(memory, float, moves, actions),
                       .device_potential = DEVICE_ARRAY(memory, double, 1, moves),
                       .ancestor = HOST_ARRAY(memory, int, 1, moves),
                       .reach = HOST_ARRAY(memory, double, 1, steps),
                       .path = HOST_ARRAY(memory, int, 1, steps),
                       .trial = HOST_ARRAY(memory, int, 1, steps),
                       .gain = HOST_ARRAY(memory, double, 1, moves),
                       .trial_gain = HOST_ARRAY(memory, double, 1, moves),
                       .log_density = HOST_ARRAY(memory, float, moves, actions)};
    return script;
}

static size_t at(const Script *script, int step, int row) {
    return (size_t)step * (size_t)script->rows + (size_t)row;
}

/* The action levels that led to `step`, which must not be 0. */
static float *levels_to(const Script *script, Lines lines, int step, int row) {
    return NK_ROW(lines.level, at(script, step - 1, row), script->actions);
}

static void perform(const Script *script, const FeynmanKac *model, Lines lines, double threshold) {
    const Backend *backend = script->backend;
    Trajectories *own = script->own;
    size_t moves = at(script, script->horizon, 0);
    backend->upload(backend, script->device.cue, lines.cue,
                    (moves + (size_t)script->rows) * sizeof(NkRandomKey));
    backend->upload(backend, script->device.level, lines.level,
                    moves * (size_t)script->actions * sizeof(float));
    backend->zero(backend, script->device_potential, moves * sizeof(double));
    own->model.cue = script->device.cue;
    own->ledger.potential = script->device_potential;
    own->actor.script = script->device.level;
    own->actor.log_density = script->device_log_density;
    trajectories_reset(own);
    smc_sweep(&own->population, model, own->model.batch, threshold);
    own->model.cue = NULL;
    own->ledger.potential = NULL;
    own->actor.script = NULL;
}

static double *reference_at(const Script *script, const References *references, int row, int step) {
    NkBatch batch = script->own->model.batch;
    return NK_ROW(
        NK_ROW(references->script, (batch.first + row) / batch.island_size, references->length),
        step, LEVELS + script->actions);
}

/* Pins each island's first row to its reference path, and leaves the other rows free (level NaN).
 * Returns whether there are references yet. */
static bool write_forward_lines(const Script *script, const References *references) {
    NkBatch batch = script->own->model.batch;
    bool held = references->islands > 0 && reference_at(script, references, 0, 0)[PARTICLE] > 0;
    for (int step = 0; step <= script->horizon; step++) {
        for (int row = 0; row < script->rows; row++) {
            const double *kept = held && row % batch.island_size == 0
                                     ? reference_at(script, references, row, step)
                                     : NULL;
            script->forward.cue[at(script, step, row)] =
                kept ? (NkRandomKey){(uint32_t)kept[ROUND], (int)kept[PARTICLE] - 1}
                     : (NkRandomKey){batch.round, batch.first + row};
            for (int i = 0; step > 0 && i < script->actions; i++)
                levels_to(script, script->forward, step, row)[i] =
                    kept ? (float)kept[LEVELS + i] : NAN;
        }
    }
    return held;
}

/* Replaces each island's log weights by cumulative normalised weights. */
static void accumulate(const Script *script, double *reach) {
    int size = script->own->model.batch.island_size;
    for (double *island = reach; island < reach + script->rows; island += size) {
        nk_normalise(island, island, size);
        for (int i = 1; i < size; i++)
            island[i] += island[i - 1];
    }
}

/* For backward sampling the sweep resamples at every step, so that a step's weights are its
 * potentials. */
static void sweep_forward(Script *script, const FeynmanKac *model, const References *references) {
    const Backend *backend = script->backend;
    Trajectories *own = script->own;
    size_t moves = at(script, script->horizon, 0);
    own->population.conditional = write_forward_lines(script, references);
    perform(script, model, script->forward,
            own->settings->backward ? INFINITY : own->plan->threshold);
    own->population.conditional = false;
    backend->download(backend, script->forward.level, script->device.level,
                      moves * (size_t)script->actions * sizeof(float));
    backend->download(backend, script->ancestor, own->population.ancestor, moves * sizeof(int));
    nk_fill(script->reach, 0, script->rows);
    backend->download(backend, script->reach + script->rows, script->device_potential,
                      moves * sizeof(double));
    backend->download(backend, script->reach + moves, own->population.log_weight,
                      (size_t)script->rows * sizeof(double));
    for (int step = 0; step <= script->horizon; step++)
        accumulate(script, script->reach + at(script, step, 0));
}

/* One of a path's two uniforms at a step: `which` is 0 to propose, and 1 to accept. */
static double path_unit(const Script *script, int step, int row, uint32_t which) {
    NestorStream stream = nk_stream(&script->own->model.batch, NK_FOR_PATHS, step, row);
    stream.counter.w0 = which;
    return nestor_random_unit(&stream);
}

/* Sets steps [0, last] of a row's path to the ancestry of a particle that is drawn by weight. */
static void draw_past(const Script *script, int *path, int last, int row) {
    int size = script->own->model.batch.island_size;
    int low = row - row % size;
    int high = low + size - 1;
    const double *reach = script->reach + at(script, last, 0);
    double point = path_unit(script, last, row, 0) * reach[high];
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (reach[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    path[at(script, last, row)] = low;
    for (int step = last; step > 0; step--)
        path[at(script, step - 1, row)] =
            script->ancestor[at(script, step - 1, path[at(script, step, row)])];
}

static void replay(const Script *script, const FeynmanKac *model, const int *path, double *gain) {
    const Backend *backend = script->backend;
    for (int step = 0; step <= script->horizon; step++) {
        for (int row = 0; row < script->rows; row++) {
            int source = path[at(script, step, row)];
            script->replayed.cue[at(script, step, row)] =
                script->forward.cue[at(script, step, source)];
            if (step > 0)
                memcpy(levels_to(script, script->replayed, step, row),
                       levels_to(script, script->forward, step, source),
                       (size_t)script->actions * sizeof(float));
        }
    }
    perform(script, model, script->replayed, 0);
    size_t moves = at(script, script->horizon, 0);
    backend->download(backend, gain, script->device_potential, moves * sizeof(double));
    backend->download(backend, script->log_density, script->device_log_density,
                      moves * (size_t)script->actions * sizeof(float));
    for (size_t move = 0; move < moves; move++)
        for (int i = 0; i < script->actions; i++)
            gain[move] += NK_ROW(script->log_density, move, script->actions)[i];
}

/* The proposal replaces the path up to step `last`. The acceptance ratio depends only on the later
 * transitions. */
static void judge_trial(const Script *script, int last, int row) {
    double log_ratio = 0;
    for (int move = last; move < script->horizon; move++)
        log_ratio +=
            script->trial_gain[at(script, move, row)] - script->gain[at(script, move, row)];
    if (!(log(path_unit(script, last, row, 1)) < log_ratio))
        return;
    for (int step = 0; step <= last; step++)
        script->path[at(script, step, row)] = script->trial[at(script, step, row)];
    for (int move = 0; move < script->horizon; move++)
        script->gain[at(script, move, row)] = script->trial_gain[at(script, move, row)];
}

/* One Metropolis step for each time, from the last to the first, for all paths at once. */
static void sample_backward(const Script *script, const FeynmanKac *model) {
    replay(script, model, script->path, script->gain);
    for (int last = script->horizon - 1; last >= 0; last--) {
        memcpy(script->trial, script->path, at(script, script->horizon + 1, 0) * sizeof(int));
        for (int row = 0; row < script->rows; row++)
            draw_past(script, script->trial, last, row);
        replay(script, model, script->trial, script->trial_gain);
        for (int row = 0; row < script->rows; row++)
            judge_trial(script, last, row);
    }
    /* The paths are draws from the target, so they have equal weights. */
    replay(script, model, script->path, script->gain);
    script->backend->zero(script->backend, script->own->population.log_weight,
                          (size_t)script->rows * sizeof(double));
}

static void keep_reference(const Script *script, const References *references, int row) {
    for (int step = 0; step <= script->horizon; step++) {
        int source = script->path[at(script, step, row)];
        NkRandomKey cue = script->forward.cue[at(script, step, source)];
        double *kept = reference_at(script, references, row, step);
        kept[PARTICLE] = cue.particle + 1;
        kept[ROUND] = cue.round;
        for (int i = 0; step > 0 && i < script->actions; i++)
            kept[LEVELS + i] = levels_to(script, script->forward, step, source)[i];
    }
}

void script_sweep(Script *script, const FeynmanKac *model, References *references) {
    NkBatch batch = script->own->model.batch;
    script->rows = batch.rows;
    sweep_forward(script, model, references);
    for (int row = 0; row < batch.rows; row++)
        draw_past(script, script->path, script->horizon, row);
    if (script->own->settings->backward)
        sample_backward(script, model);
    for (int row = 0; references->islands > 0 && row < batch.rows; row += batch.island_size)
        keep_reference(script, references, row);
}
