#include "smc/filter/batch.h"

#include "comm/comm.h"
#include "kernel/linalg/algebra.h"
#include "model/fault.h"

#include <stdio.h>

static size_t sketch_length(const Swarms *swarms) {
    return (size_t)swarms->args.stretch *
           nk_sketch_length(problem_columns(swarms->inference->problem), swarms->args.sample);
}

static size_t probe_length(const Swarms *swarms) {
    return (size_t)swarms->args.probes *
           (size_t)swarms->inference->problem->model->params.elements.count;
}

static void size_up(NkSwarmArgs *args, const Problem *problem, SwarmShape shape) {
    int fields = problem->model->state.elements.count;
    size_t size = (size_t)shape.size;
    args->size = shape.kalman ? 0 : shape.size;
    args->length =
        shape.kalman ? nk_normal_length(fields) : size * (size_t)(1 + fields + shape.more_rows);
    args->frame = shape.kalman ? nk_kalman_frame(fields) : size * (size_t)(2 + fields);
    args->scratch_length =
        shape.kalman
            ? nk_kalman_scratch_length(fields, problem->model->observation.elements.count)
            : nk_swarm_scratch_length(fields, problem->unknowns, shape.size) + shape.more_scratch;
    args->memo_length = shape.memo;
    args->stretch = shape.stretch;
    args->sample = shape.sample;
    args->depth = shape.depth;
    args->paths = shape.paths;
    args->probes = shape.probes > 1 ? shape.probes : 1;
}

Swarms *swarms_create(Memory *memory, Inference *inference, SwarmShape shape) {
    Swarms *swarms = ARENA_NEW(memory->arena, Swarms, 1);
    *swarms = (Swarms){.inference = inference,
                       .islands = islands_deal(shape.count, 1, memory->backend),
                       .args = inference->common};
    NkSwarmArgs *args = &swarms->args;
    int owned = swarms->islands.owned;
    size_up(args, inference->problem, shape);
    if (shape.kalman)
        islands_batch_by(&swarms->islands,
                         NK_KALMAN_LANES(inference->problem->model->state.elements.count,
                                         inference->problem->model->observation.elements.count));
    args->teams = (int)fmax(
        fmin(memory->backend->scratch_bytes / (double)(args->scratch_length * sizeof(double)),
             swarms->islands.per_batch),
        1);
    args->scratch =
        DEVICE_SCRATCH(memory, double, swarms->islands.workers * args->teams, args->scratch_length);
    args->parameters = DEVICE_ARRAY(memory, double, owned, probe_length(swarms));
    args->cue = DEVICE_ARRAY(memory, NkCue, owned, 1);
    args->memory = DEVICE_ARRAY(memory, double, owned, args->length);
    args->standing = DEVICE_ARRAY(memory, NkStanding, owned, 1);
    args->fault = DEVICE_SCRATCH(memory, NkFault, owned, 1);
    if (shape.stretch > 0)
        args->sketch = DEVICE_ARRAY(memory, double, owned, sketch_length(swarms));
    if (shape.depth > 0)
        args->history =
            DEVICE_ARRAY(memory, double, (size_t)owned *(size_t)shape.depth, args->frame);
    if (shape.keeps_path)
        args->path = DEVICE_ARRAY(memory, double, owned, inference_path_length(swarms->inference));
    if (shape.memo > 0)
        args->memo = DEVICE_ARRAY(memory, double, owned, shape.memo);
    if (shape.probes > 0)
        args->density =
            DEVICE_ARRAY(memory, double, (size_t)owned *(size_t)shape.probes, shape.paths);
    if (shape.walks) {
        args->walk.centre = DEVICE_ARRAY(memory, double, owned, inference->problem->unknowns);
        args->walk.sd = DEVICE_ARRAY(memory, double, owned, inference->problem->unknowns);
    }
    swarms->parameters = HOST_ARRAY(memory, double, shape.count, probe_length(swarms));
    swarms->cue = HOST_ARRAY(memory, NkCue, shape.count, 1);
    swarms->standing = HOST_ARRAY(memory, NkStanding, shape.count, 1);
    return swarms;
}

void swarms_place(const Swarms *swarms, int swarm, int probe, const double *position) {
    const Problem *problem = swarms->inference->problem;
    double *probes = NK_ROW(swarms->parameters, swarm, probe_length(swarms));
    if (islands_owner(&swarms->islands, swarm) == comm_rank())
        position_parameters(problem, position,
                            NK_ROW(probes, probe, problem->model->params.elements.count));
}

void swarms_name(const Swarms *swarms, uint32_t round, int first) {
    for (int i = 0; i < swarms->islands.total; i++)
        swarms->cue[i] = (NkCue){round, first + i};
}

static void put_bytes(const Swarms *swarms, const void *device, size_t bytes, const void *all) {
    const Backend *backend = swarms->inference->backend;
    backend->upload(backend, (void *)device,
                    NK_ROW((const char *)all, swarms->islands.first, bytes),
                    (size_t)swarms->islands.owned * bytes);
}

void swarms_put(const Swarms *swarms, const double *device, size_t length, const double *all) {
    put_bytes(swarms, device, length * sizeof *all, all);
}

void swarms_upload(const Swarms *swarms) {
    swarms_put(swarms, swarms->args.parameters, probe_length(swarms), swarms->parameters);
    put_bytes(swarms, swarms->args.cue, sizeof(NkCue), swarms->cue);
}

typedef struct {
    const Swarms *swarms;
    Kernel kernel;
    int first, end;
} Errand;

static double *skip(const double *array, int swarms, size_t length) {
    return array ? NK_ROW((double *)array, swarms, length) : NULL;
}

static NkSwarmArgs batch_args(const Errand *errand, const Swarms *swarms, int worker, int batch) {
    size_t unknowns = (size_t)swarms->inference->problem->unknowns;
    NkSwarmArgs args = swarms->args;
    args.model.batch = islands_batch(&swarms->islands, batch, args.model.batch);
    int before = args.model.batch.first - swarms->islands.first;
    args.first = errand->first;
    args.end = errand->end;
    args.scratch = skip(args.scratch, worker * args.teams, args.scratch_length);
    args.parameters = skip(args.parameters, before, probe_length(swarms));
    args.cue += before;
    args.standing += before;
    args.fault += before;
    args.memory = skip(args.memory, before, args.length);
    args.sketch = skip(args.sketch, before, sketch_length(swarms));
    args.history = skip(args.history, before, (size_t)args.depth * args.frame);
    args.path = skip(args.path, before, inference_path_length(swarms->inference));
    args.density = skip(args.density, before, (size_t)args.probes * (size_t)args.paths);
    args.walk.centre = skip(args.walk.centre, before, unknowns);
    args.walk.sd = skip(args.walk.sd, before, unknowns);
    args.memo = skip(args.memo, before, args.memo_length);
    return args;
}

static void run_batch(void *context, int worker, int batch) {
    const Errand *errand = context;
    const Swarms *swarms = errand->swarms;
    NkSwarmArgs args = batch_args(errand, swarms, worker, batch);
    NkSwarmArgs partner;
    if (swarms->partner) {
        partner = batch_args(errand, swarms->partner, worker, batch);
        args.partner = &partner;
    }
    swarms->inference->backend->launch(swarms->inference->backend, errand->kernel, &args);
}

void swarms_run(const Swarms *swarms, Kernel kernel, int first, int end) {
    Inference *inference = swarms->inference;
    bool forward = kernel != KERNEL_swarm_retrace && kernel != KERNEL_swarm_density &&
                   kernel != KERNEL_kalman_smooth && kernel != KERNEL_kalman_draw;
    for (int row = first; forward && row < end; row++)
        inference->particle_steps += fmax(inference->record->row[row].substeps, 1) *
                                     swarms->islands.total * fmax(swarms->args.size, 1);
    inference->backend->run(inference->backend, swarms->islands.batches, run_batch,
                            &(Errand){swarms, kernel, first, end});
}

static void fetch_bytes(const Swarms *swarms, const void *device, size_t bytes, void *all) {
    const Backend *backend = swarms->inference->backend;
    backend->download(backend, NK_ROW((char *)all, swarms->islands.first, bytes), device,
                      (size_t)swarms->islands.owned * bytes);
    islands_gather(&swarms->islands, all, bytes);
}

void swarms_fetch(const Swarms *swarms, const double *device, size_t length, double *all) {
    fetch_bytes(swarms, device, length * sizeof *all, all);
}

/* Leaves one swarm's fault as the error, on every rank. */
static Status explain(const Swarms *swarms, int swarm) {
    const Inference *inference = swarms->inference;
    NkFault fault = {0};
    if (islands_owner(&swarms->islands, swarm) == comm_rank())
        inference->backend->download(inference->backend, &fault,
                                     swarms->args.fault + (swarm - swarms->islands.first),
                                     sizeof fault);
    return fault_report(inference->backend, inference->problem, &fault, 1);
}

Status swarms_confer(const Swarms *swarms) {
    const Backend *backend = swarms->inference->backend;
    Setbacks *setbacks = &swarms->inference->setbacks;
    fetch_bytes(swarms, swarms->args.standing, sizeof(NkStanding), swarms->standing);
    TRY(comm_agree(backend->finish(backend)));
    int invalid = -1;
    int lost = -1;
    for (int i = 0; i < swarms->islands.total; i++) {
        NkStanding own = swarms->standing[i];
        bool unexplained = own.invalid == 0 && own.log_likelihood == -INFINITY;
        invalid = invalid < 0 && own.invalid > 0 ? i : invalid;
        setbacks->invalid += own.invalid;
        if (unexplained && own.lost_row >= setbacks->furthest_lost) {
            setbacks->furthest_lost = (int)own.lost_row + 1;
            lost = i;
        }
    }
    if (lost >= 0 && explain(swarms, lost) != STATUS_OK)
        snprintf(setbacks->why_lost, sizeof setbacks->why_lost, "%s", error_reason());
    Status status = invalid < 0 ? STATUS_OK : explain(swarms, invalid);
    if (status != STATUS_OK && !setbacks->first_invalid[0])
        snprintf(setbacks->first_invalid, sizeof setbacks->first_invalid, "%s", error_reason());
    return swarms->args.strict || status == STATUS_BAD_INPUT ? status : STATUS_OK;
}

Sample swarms_log_likelihoods(const Swarms *swarms) {
    return (Sample){&swarms->standing->log_likelihood, (size_t)swarms->islands.total,
                    sizeof(NkStanding) / sizeof(double)};
}

bool swarms_any_lost(const Swarms *swarms) {
    for (int i = 0; i < swarms->islands.total; i++)
        if (swarms->standing[i].log_likelihood == -INFINITY)
            return true;
    return false;
}

static void moments_of(double *weight, const double *rows, int size, int width, double *mean) {
    double total = 0;
    for (int i = 0; i < size; i++)
        total += weight[i];
    for (int i = 0; i < size; i++)
        weight[i] /= total;
    for (int i = 0; i < width; i++) {
        mean[i] = nk_weighted_mean(NK_ROW(rows, i, size), weight, size);
        for (int j = 0; j <= i; j++)
            mean[(1 + i) * width + j] = mean[(1 + j) * width + i] = nk_weighted_covariance(
                NK_ROW(rows, i, size), mean[i], NK_ROW(rows, j, size), mean[j], weight, size);
    }
}

void swarms_moments(const Swarms *swarms, int first, int width, double *all) {
    const Backend *backend = swarms->inference->backend;
    const NkSwarmArgs *args = &swarms->args;
    size_t length = (size_t)width * (size_t)(width + 1);
    Arena arena = {0};
    double *memory = ARENA_NEW(&arena, double, args->length);
    const double *rows = NK_ROW(
        memory, 1 + swarms->inference->problem->model->state.elements.count + first, args->size);
    for (int i = 0; i < swarms->islands.owned; i++) {
        backend->download(backend, memory, NK_ROW(args->memory, i, args->length),
                          args->length * sizeof *memory);
        moments_of(memory, rows, args->size, width, NK_ROW(all, swarms->islands.first + i, length));
    }
    arena_release(&arena);
    islands_gather(&swarms->islands, all, length * sizeof *all);
}

void swarms_keep(const Swarms *swarms, Course *course, const char *name, void *device,
                 size_t length) {
    course_keep(course, (Kept){name, device, length, false, .islands = &swarms->islands});
}

Status swarms_draw_paths(const Swarms *swarms, Kernel forward) {
    swarms_upload(swarms);
    swarms_run(swarms, forward, 0, swarms->args.record.rows);
    swarms_run(swarms, forward == KERNEL_kalman_filter ? KERNEL_kalman_draw : KERNEL_swarm_retrace,
               0, swarms->args.record.rows);
    return swarms_confer(swarms);
}

static Status try_first_paths(Arena *arena, const Swarms *swarms, int size, bool *found) {
    Inference *inference = swarms->inference;
    int count = swarms->islands.total;
    Swarms *large =
        swarms_create(&(Memory){.arena = arena, .backend = inference->backend}, inference,
                      (SwarmShape){.count = count,
                                   .size = size,
                                   .depth = inference->record->rows,
                                   .paths = 1,
                                   .keeps_path = true});
    copy_doubles(large->parameters, swarms->parameters, (size_t)count * probe_length(large));
    large->args.path = swarms->args.path;
    swarms_name(large, inference_next_round(inference), 0);
    TRY(swarms_draw_paths(large, KERNEL_swarm_filter));
    *found = !swarms_any_lost(large);
    return STATUS_OK;
}

Status swarms_first_paths(const Swarms *swarms) {
    enum { LARGEST = 16384 };
    bool found = false;
    for (int size = swarms->args.size; !found; size *= 4) {
        Arena arena = {0};
        Status status = try_first_paths(&arena, swarms, size, &found);
        arena_release(&arena);
        TRY(status);
        if (!found && 4 * size > LARGEST)
            return inference_hopeless(
                swarms->inference, "where the fit starts; give a better start under `parameters`");
    }
    return STATUS_OK;
}

Status swarms_score_paths(const Swarms *swarms, double *density) {
    const Backend *backend = swarms->inference->backend;
    swarms_upload(swarms);
    swarms_run(swarms, KERNEL_swarm_density, 0, swarms->args.record.rows);
    swarms_fetch(swarms, swarms->args.density,
                 (size_t)swarms->args.probes * (size_t)swarms->args.paths, density);
    return comm_agree(backend->finish(backend));
}
