#include "smc/decide/reference_paths.h"

#include "kernel/particles/resample.h"

#include <string.h>

enum { PARTICLE, ROUND, LEVELS };

/* The random keys and action levels of every row at every step. Level k leads to step k + 1. */
typedef struct {
    NkRandomKey *key; /* [horizon + 1][rows] */
    float *level;     /* [horizon][rows][levels] */
} Draws;

/* Arrays are on the host, except for those named `device`. A path picks a row of the forward sweep
 * at each step. */
struct PathSampler {
    Trajectories *trajectories;
    const Backend *backend;
    int horizon, levels, rows;
    Draws device, forward, replayed;
    float *device_log_density; /* [horizon][rows][levels] */
    double *device_potential;  /* [horizon][rows] */
    int *ancestor;             /* [horizon][rows] of the forward sweep */
    double *cdf;               /* [horizon + 1][rows] cumulative weights within each island */
    int *path, *proposal;      /* [horizon + 1][rows] */
    /* [horizon][rows] Each transition's log potential plus its action's log density. */
    double *log_target, *proposed_log_target;
    float *log_density; /* [horizon][rows][levels] */
};

ReferencePaths reference_paths_create(Memory *memory, const Problem *problem, int islands) {
    size_t length =
        ((size_t)problem->horizon + 1) * (size_t)(LEVELS + problem->actions.table.levels);
    return (ReferencePaths){islands, length, HOST_ARRAY(memory, double, islands, length)};
}

void reference_paths_allgather(const ReferencePaths *references, const Islands *islands) {
    islands_allgather(islands, references->path, references->length * sizeof(double));
}

PathSampler *path_sampler_create(Memory *memory, Trajectories *trajectories, int max_rows) {
    const NkPaths *paths = &trajectories->model.paths;
    size_t transitions = (size_t)paths->horizon * (size_t)max_rows;
    size_t states = transitions + (size_t)max_rows;
    int levels = trajectories->problem->actions.table.levels;
    PathSampler *sampler = ARENA_NEW(memory->arena, PathSampler, 1);
    *sampler = (PathSampler){.trajectories = trajectories,
                             .backend = memory->backend,
                             .horizon = paths->horizon,
                             .levels = levels,
                             .device = {DEVICE_ARRAY(memory, NkRandomKey, 1, states),
                                        DEVICE_ARRAY(memory, float, transitions, levels)},
                             .forward = {HOST_ARRAY(memory, NkRandomKey, 1, states),
                                         HOST_ARRAY(memory, float, transitions, levels)},
                             .replayed = {HOST_ARRAY(memory, NkRandomKey, 1, states),
                                          HOST_ARRAY(memory, float, transitions, levels)},
                             .device_log_density = DEVICE_ARRAY(memory, float, transitions, levels),
                             .device_potential = DEVICE_ARRAY(memory, double, 1, transitions),
                             .ancestor = HOST_ARRAY(memory, int, 1, transitions),
                             .cdf = HOST_ARRAY(memory, double, 1, states),
                             .path = HOST_ARRAY(memory, int, 1, states),
                             .proposal = HOST_ARRAY(memory, int, 1, states),
                             .log_target = HOST_ARRAY(memory, double, 1, transitions),
                             .proposed_log_target = HOST_ARRAY(memory, double, 1, transitions),
                             .log_density = HOST_ARRAY(memory, float, transitions, levels)};
    return sampler;
}

static size_t at(const PathSampler *sampler, int step, int row) {
    return (size_t)step * (size_t)sampler->rows + (size_t)row;
}

/* The action levels that led to `step`, which must not be 0. */
static float *levels_to(const PathSampler *sampler, Draws draws, int step, int row) {
    return NK_ROW(draws.level, at(sampler, step - 1, row), sampler->levels);
}

static void run_sweep(const PathSampler *sampler, const FeynmanKac *model, Draws draws,
                      double threshold) {
    const Backend *backend = sampler->backend;
    Trajectories *trajectories = sampler->trajectories;
    size_t transitions = at(sampler, sampler->horizon, 0);
    backend->upload(backend, sampler->device.key, draws.key,
                    (transitions + (size_t)sampler->rows) * sizeof(NkRandomKey));
    backend->upload(backend, sampler->device.level, draws.level,
                    transitions * (size_t)sampler->levels * sizeof(float));
    backend->zero(backend, sampler->device_potential, transitions * sizeof(double));
    trajectories->model.key = sampler->device.key;
    trajectories->rewards.log_potential = sampler->device_potential;
    trajectories->actor.reference_level = sampler->device.level;
    trajectories->actor.log_density = sampler->device_log_density;
    trajectories_reset(trajectories);
    smc_sweep(&trajectories->population, model, trajectories->model.batch, threshold);
    trajectories->model.key = NULL;
    trajectories->rewards.log_potential = NULL;
    trajectories->actor.reference_level = NULL;
}

static double *reference_at(const PathSampler *sampler, const ReferencePaths *references, int row,
                            int step) {
    NkBatch batch = sampler->trajectories->model.batch;
    return NK_ROW(
        NK_ROW(references->path, (batch.first + row) / batch.island_size, references->length), step,
        LEVELS + sampler->levels);
}

/* Pins each island's first row to its reference path, and leaves the other rows free (level NaN).
 * Returns whether there are references yet. */
static bool set_forward_draws(const PathSampler *sampler, const ReferencePaths *references) {
    NkBatch batch = sampler->trajectories->model.batch;
    bool has_references =
        references->islands > 0 && reference_at(sampler, references, 0, 0)[PARTICLE] > 0;
    for (int step = 0; step <= sampler->horizon; step++) {
        for (int row = 0; row < sampler->rows; row++) {
            const double *reference = has_references && row % batch.island_size == 0
                                          ? reference_at(sampler, references, row, step)
                                          : NULL;
            sampler->forward.key[at(sampler, step, row)] =
                reference ? (NkRandomKey){(uint32_t)reference[ROUND], (int)reference[PARTICLE] - 1}
                          : (NkRandomKey){batch.round, batch.first + row};
            for (int i = 0; step > 0 && i < sampler->levels; i++)
                levels_to(sampler, sampler->forward, step, row)[i] =
                    reference ? (float)reference[LEVELS + i] : NAN;
        }
    }
    return has_references;
}

/* Replaces each island's log weights by cumulative normalised weights. */
static void log_weights_to_cdf(const PathSampler *sampler, double *cdf) {
    int size = sampler->trajectories->model.batch.island_size;
    for (double *island = cdf; island < cdf + sampler->rows; island += size) {
        nk_normalise_weights(island, island, size);
        nk_cumulative_sum(island, size);
    }
}

/* For backward sampling the sweep resamples at every step, so that a step's weights are its
 * potentials. */
static void sweep_forward(PathSampler *sampler, const FeynmanKac *model,
                          const ReferencePaths *references) {
    const Backend *backend = sampler->backend;
    Trajectories *trajectories = sampler->trajectories;
    size_t transitions = at(sampler, sampler->horizon, 0);
    trajectories->population.conditional = set_forward_draws(sampler, references);
    run_sweep(sampler, model, sampler->forward,
              trajectories->settings->backward ? INFINITY : trajectories->plan->threshold);
    trajectories->population.conditional = false;
    backend->download(backend, sampler->forward.level, sampler->device.level,
                      transitions * (size_t)sampler->levels * sizeof(float));
    backend->download(backend, sampler->ancestor, trajectories->population.ancestor,
                      transitions * sizeof(int));
    nk_fill(sampler->cdf, 0, sampler->rows);
    backend->download(backend, sampler->cdf + sampler->rows, sampler->device_potential,
                      transitions * sizeof(double));
    backend->download(backend, sampler->cdf + transitions, trajectories->population.log_weight,
                      (size_t)sampler->rows * sizeof(double));
    for (int step = 0; step <= sampler->horizon; step++)
        log_weights_to_cdf(sampler, sampler->cdf + at(sampler, step, 0));
}

/* One of a path's two uniforms at a step: `which` is 0 to propose, and 1 to accept. */
static double path_uniform(const PathSampler *sampler, int step, int row, uint32_t which) {
    NestorStream stream = nk_stream(&sampler->trajectories->model.batch, NK_FOR_PATHS, step, row);
    stream.counter.w0 = which;
    return nestor_random_uniform(&stream);
}

/* Sets steps [0, last] of a row's path to the ancestry of a particle that is drawn by weight. */
static void draw_ancestry(const PathSampler *sampler, int *path, int last, int row) {
    int size = sampler->trajectories->model.batch.island_size;
    int first = row - row % size;
    path[at(sampler, last, row)] = first + nk_search_cdf(sampler->cdf + at(sampler, last, first),
                                                         size, path_uniform(sampler, last, row, 0));
    for (int step = last; step > 0; step--)
        path[at(sampler, step - 1, row)] =
            sampler->ancestor[at(sampler, step - 1, path[at(sampler, step, row)])];
}

static void replay(const PathSampler *sampler, const FeynmanKac *model, const int *path,
                   double *log_target) {
    const Backend *backend = sampler->backend;
    for (int step = 0; step <= sampler->horizon; step++) {
        for (int row = 0; row < sampler->rows; row++) {
            int source = path[at(sampler, step, row)];
            sampler->replayed.key[at(sampler, step, row)] =
                sampler->forward.key[at(sampler, step, source)];
            if (step > 0)
                memcpy(levels_to(sampler, sampler->replayed, step, row),
                       levels_to(sampler, sampler->forward, step, source),
                       (size_t)sampler->levels * sizeof(float));
        }
    }
    run_sweep(sampler, model, sampler->replayed, 0);
    size_t transitions = at(sampler, sampler->horizon, 0);
    backend->download(backend, log_target, sampler->device_potential, transitions * sizeof(double));
    backend->download(backend, sampler->log_density, sampler->device_log_density,
                      transitions * (size_t)sampler->levels * sizeof(float));
    for (size_t t = 0; t < transitions; t++)
        for (int i = 0; i < sampler->levels; i++)
            log_target[t] += NK_ROW(sampler->log_density, t, sampler->levels)[i];
}

/* The proposal replaces the path up to step `last`. The acceptance ratio depends only on the later
 * transitions. */
static void accept_or_reject(const PathSampler *sampler, int last, int row) {
    double log_ratio = 0;
    for (int t = last; t < sampler->horizon; t++)
        log_ratio += sampler->proposed_log_target[at(sampler, t, row)] -
                     sampler->log_target[at(sampler, t, row)];
    if (!(log(path_uniform(sampler, last, row, 1)) < log_ratio))
        return;
    for (int step = 0; step <= last; step++)
        sampler->path[at(sampler, step, row)] = sampler->proposal[at(sampler, step, row)];
    for (int t = 0; t < sampler->horizon; t++)
        sampler->log_target[at(sampler, t, row)] =
            sampler->proposed_log_target[at(sampler, t, row)];
}

/* One Metropolis step for each time, from the last to the first, for all paths at once. */
static void sample_backward(const PathSampler *sampler, const FeynmanKac *model) {
    replay(sampler, model, sampler->path, sampler->log_target);
    for (int last = sampler->horizon - 1; last >= 0; last--) {
        memcpy(sampler->proposal, sampler->path,
               at(sampler, sampler->horizon + 1, 0) * sizeof(int));
        for (int row = 0; row < sampler->rows; row++)
            draw_ancestry(sampler, sampler->proposal, last, row);
        replay(sampler, model, sampler->proposal, sampler->proposed_log_target);
        for (int row = 0; row < sampler->rows; row++)
            accept_or_reject(sampler, last, row);
    }
    /* The paths are draws from the target, so they have equal weights. */
    replay(sampler, model, sampler->path, sampler->log_target);
    sampler->backend->zero(sampler->backend, sampler->trajectories->population.log_weight,
                           (size_t)sampler->rows * sizeof(double));
}

static void store_reference(const PathSampler *sampler, const ReferencePaths *references, int row) {
    for (int step = 0; step <= sampler->horizon; step++) {
        int source = sampler->path[at(sampler, step, row)];
        NkRandomKey key = sampler->forward.key[at(sampler, step, source)];
        double *reference = reference_at(sampler, references, row, step);
        reference[PARTICLE] = key.particle + 1;
        reference[ROUND] = key.round;
        for (int i = 0; step > 0 && i < sampler->levels; i++)
            reference[LEVELS + i] = levels_to(sampler, sampler->forward, step, source)[i];
    }
}

void path_sampler_sweep(PathSampler *sampler, const FeynmanKac *model, ReferencePaths *references) {
    NkBatch batch = sampler->trajectories->model.batch;
    sampler->rows = batch.rows;
    sweep_forward(sampler, model, references);
    for (int row = 0; row < batch.rows; row++)
        draw_ancestry(sampler, sampler->path, sampler->horizon, row);
    if (sampler->trajectories->settings->backward)
        sample_backward(sampler, model);
    for (int row = 0; references->islands > 0 && row < batch.rows; row += batch.island_size)
        store_reference(sampler, references, row);
}
