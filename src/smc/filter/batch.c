#include "smc/filter/batch.h"

#include "comm/comm.h"
#include "kernel/linalg/algebra.h"
#include "model/fault.h"

#include <stdio.h>

static size_t sketch_length(const FilterBatch *filters) {
    return (size_t)filters->args.stretch *
           nk_sketch_length(problem_columns(filters->inference->problem), filters->args.sample);
}

static size_t probe_length(const FilterBatch *filters) {
    return (size_t)filters->args.probes *
           (size_t)filters->inference->problem->model->params.elements.count;
}

static void size_up(NkFilterBatchArgs *args, const Problem *problem, FilterBatchShape shape) {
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

FilterBatch *filter_batch_create(Memory *memory, Inference *inference, FilterBatchShape shape) {
    FilterBatch *filters = ARENA_NEW(memory->arena, FilterBatch, 1);
    *filters = (FilterBatch){.inference = inference,
                             .islands = islands_deal(shape.count, 1, memory->backend),
                             .args = inference->common};
    NkFilterBatchArgs *args = &filters->args;
    int owned = filters->islands.owned;
    size_up(args, inference->problem, shape);
    if (shape.kalman)
        islands_batch_by(&filters->islands,
                         NK_KALMAN_LANES(inference->problem->model->state.elements.count,
                                         inference->problem->model->observation.elements.count));
    args->teams = (int)fmax(
        fmin(memory->backend->scratch_bytes / (double)(args->scratch_length * sizeof(double)),
             filters->islands.per_batch),
        1);
    args->scratch = DEVICE_SCRATCH(memory, double, filters->islands.workers * args->teams,
                                   args->scratch_length);
    args->parameters = DEVICE_ARRAY(memory, double, owned, probe_length(filters));
    args->cue = DEVICE_ARRAY(memory, NkRandomKey, owned, 1);
    args->memory = DEVICE_ARRAY(memory, double, owned, args->length);
    args->standing = DEVICE_ARRAY(memory, NkFilterStatus, owned, 1);
    args->fault = DEVICE_SCRATCH(memory, NkFault, owned, 1);
    if (shape.stretch > 0)
        args->sketch = DEVICE_ARRAY(memory, double, owned, sketch_length(filters));
    if (shape.depth > 0)
        args->history =
            DEVICE_ARRAY(memory, double, (size_t)owned *(size_t)shape.depth, args->frame);
    if (shape.keeps_path)
        args->path = DEVICE_ARRAY(memory, double, owned, inference_path_length(filters->inference));
    if (shape.memo > 0)
        args->memo = DEVICE_ARRAY(memory, double, owned, shape.memo);
    if (shape.probes > 0)
        args->density =
            DEVICE_ARRAY(memory, double, (size_t)owned *(size_t)shape.probes, shape.paths);
    if (shape.walks) {
        args->walk.centre = DEVICE_ARRAY(memory, double, owned, inference->problem->unknowns);
        args->walk.sd = DEVICE_ARRAY(memory, double, owned, inference->problem->unknowns);
    }
    filters->parameters = HOST_ARRAY(memory, double, shape.count, probe_length(filters));
    filters->cue = HOST_ARRAY(memory, NkRandomKey, shape.count, 1);
    filters->standing = HOST_ARRAY(memory, NkFilterStatus, shape.count, 1);
    return filters;
}

void filter_batch_place(const FilterBatch *filters, int swarm, int probe, const double *position) {
    const Problem *problem = filters->inference->problem;
    double *probes = NK_ROW(filters->parameters, swarm, probe_length(filters));
    if (islands_owner(&filters->islands, swarm) == comm_rank())
        position_parameters(problem, position,
                            NK_ROW(probes, probe, problem->model->params.elements.count));
}

void filter_batch_name(const FilterBatch *filters, uint32_t round, int first) {
    for (int i = 0; i < filters->islands.total; i++)
        filters->cue[i] = (NkRandomKey){round, first + i};
}

static void put_bytes(const FilterBatch *filters, const void *device, size_t bytes,
                      const void *all) {
    const Backend *backend = filters->inference->backend;
    backend->upload(backend, (void *)device,
                    NK_ROW((const char *)all, filters->islands.first, bytes),
                    (size_t)filters->islands.owned * bytes);
}

void filter_batch_put(const FilterBatch *filters, const double *device, size_t length,
                      const double *all) {
    put_bytes(filters, device, length * sizeof *all, all);
}

void filter_batch_upload(const FilterBatch *filters) {
    filter_batch_put(filters, filters->args.parameters, probe_length(filters), filters->parameters);
    put_bytes(filters, filters->args.cue, sizeof(NkRandomKey), filters->cue);
}

typedef struct {
    const FilterBatch *filters;
    Kernel kernel;
    int first, end;
} Errand;

static double *skip(const double *array, int filters, size_t length) {
    return array ? NK_ROW((double *)array, filters, length) : NULL;
}

static NkFilterBatchArgs batch_args(const Errand *errand, const FilterBatch *filters, int worker,
                                    int batch) {
    size_t unknowns = (size_t)filters->inference->problem->unknowns;
    NkFilterBatchArgs args = filters->args;
    args.model.batch = islands_batch(&filters->islands, batch, args.model.batch);
    int before = args.model.batch.first - filters->islands.first;
    args.first = errand->first;
    args.end = errand->end;
    args.scratch = skip(args.scratch, worker * args.teams, args.scratch_length);
    args.parameters = skip(args.parameters, before, probe_length(filters));
    args.cue += before;
    args.standing += before;
    args.fault += before;
    args.memory = skip(args.memory, before, args.length);
    args.sketch = skip(args.sketch, before, sketch_length(filters));
    args.history = skip(args.history, before, (size_t)args.depth * args.frame);
    args.path = skip(args.path, before, inference_path_length(filters->inference));
    args.density = skip(args.density, before, (size_t)args.probes * (size_t)args.paths);
    args.walk.centre = skip(args.walk.centre, before, unknowns);
    args.walk.sd = skip(args.walk.sd, before, unknowns);
    args.memo = skip(args.memo, before, args.memo_length);
    return args;
}

static void run_batch(void *context, int worker, int batch) {
    const Errand *errand = context;
    const FilterBatch *filters = errand->filters;
    NkFilterBatchArgs args = batch_args(errand, filters, worker, batch);
    NkFilterBatchArgs partner;
    if (filters->partner) {
        partner = batch_args(errand, filters->partner, worker, batch);
        args.partner = &partner;
    }
    filters->inference->backend->launch(filters->inference->backend, errand->kernel, &args);
}

void filter_batch_run(const FilterBatch *filters, Kernel kernel, int first, int end) {
    Inference *inference = filters->inference;
    bool forward = kernel != KERNEL_backward_pass && kernel != KERNEL_path_density &&
                   kernel != KERNEL_kalman_smooth && kernel != KERNEL_kalman_draw;
    for (int row = first; forward && row < end; row++)
        inference->particle_steps += fmax(inference->record->row[row].substeps, 1) *
                                     filters->islands.total * fmax(filters->args.size, 1);
    inference->backend->run(inference->backend, filters->islands.batches, run_batch,
                            &(Errand){filters, kernel, first, end});
}

static void fetch_bytes(const FilterBatch *filters, const void *device, size_t bytes, void *all) {
    const Backend *backend = filters->inference->backend;
    backend->download(backend, NK_ROW((char *)all, filters->islands.first, bytes), device,
                      (size_t)filters->islands.owned * bytes);
    islands_gather(&filters->islands, all, bytes);
}

void filter_batch_fetch(const FilterBatch *filters, const double *device, size_t length,
                        double *all) {
    fetch_bytes(filters, device, length * sizeof *all, all);
}

/* Sets the error from one filter's fault, on every rank. */
static Status explain(const FilterBatch *filters, int swarm) {
    const Inference *inference = filters->inference;
    NkFault fault = {0};
    if (islands_owner(&filters->islands, swarm) == comm_rank())
        inference->backend->download(inference->backend, &fault,
                                     filters->args.fault + (swarm - filters->islands.first),
                                     sizeof fault);
    return fault_report(inference->backend, inference->problem, &fault, 1);
}

Status filter_batch_gather_status(const FilterBatch *filters) {
    const Backend *backend = filters->inference->backend;
    Setbacks *setbacks = &filters->inference->setbacks;
    fetch_bytes(filters, filters->args.standing, sizeof(NkFilterStatus), filters->standing);
    TRY(comm_agree(backend->finish(backend)));
    int invalid = -1;
    int lost = -1;
    for (int i = 0; i < filters->islands.total; i++) {
        NkFilterStatus own = filters->standing[i];
        bool unexplained = own.invalid == 0 && own.log_likelihood == -INFINITY;
        invalid = invalid < 0 && own.invalid > 0 ? i : invalid;
        setbacks->invalid += own.invalid;
        if (unexplained && own.lost_row >= setbacks->furthest_lost) {
            setbacks->furthest_lost = (int)own.lost_row + 1;
            lost = i;
        }
    }
    if (lost >= 0 && explain(filters, lost) != STATUS_OK)
        snprintf(setbacks->why_lost, sizeof setbacks->why_lost, "%s", error_reason());
    Status status = invalid < 0 ? STATUS_OK : explain(filters, invalid);
    if (status != STATUS_OK && !setbacks->first_invalid[0])
        snprintf(setbacks->first_invalid, sizeof setbacks->first_invalid, "%s", error_reason());
    return filters->args.strict || status == STATUS_BAD_INPUT ? status : STATUS_OK;
}

Sample filter_batch_log_likelihoods(const FilterBatch *filters) {
    return (Sample){&filters->standing->log_likelihood, (size_t)filters->islands.total,
                    sizeof(NkFilterStatus) / sizeof(double)};
}

bool filter_batch_any_lost(const FilterBatch *filters) {
    for (int i = 0; i < filters->islands.total; i++)
        if (filters->standing[i].log_likelihood == -INFINITY)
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

void filter_batch_moments(const FilterBatch *filters, int first, int width, double *all) {
    const Backend *backend = filters->inference->backend;
    const NkFilterBatchArgs *args = &filters->args;
    size_t length = (size_t)width * (size_t)(width + 1);
    Arena arena = {0};
    double *memory = ARENA_NEW(&arena, double, args->length);
    const double *rows = NK_ROW(
        memory, 1 + filters->inference->problem->model->state.elements.count + first, args->size);
    for (int i = 0; i < filters->islands.owned; i++) {
        backend->download(backend, memory, NK_ROW(args->memory, i, args->length),
                          args->length * sizeof *memory);
        moments_of(memory, rows, args->size, width,
                   NK_ROW(all, filters->islands.first + i, length));
    }
    arena_release(&arena);
    islands_gather(&filters->islands, all, length * sizeof *all);
}

void filter_batch_keep(const FilterBatch *filters, Resumable *resumable, const char *name,
                       void *device, size_t length) {
    resumable_add_field(
        resumable, (CheckpointField){name, device, length, false, .islands = &filters->islands});
}

Status filter_batch_draw_paths(const FilterBatch *filters, Kernel forward) {
    filter_batch_upload(filters);
    filter_batch_run(filters, forward, 0, filters->args.record.rows);
    filter_batch_run(filters,
                     forward == KERNEL_kalman_filter ? KERNEL_kalman_draw : KERNEL_backward_pass, 0,
                     filters->args.record.rows);
    return filter_batch_gather_status(filters);
}

static Status try_first_paths(Arena *arena, const FilterBatch *filters, int size, bool *found) {
    Inference *inference = filters->inference;
    int count = filters->islands.total;
    FilterBatch *large =
        filter_batch_create(&(Memory){.arena = arena, .backend = inference->backend}, inference,
                            (FilterBatchShape){.count = count,
                                               .size = size,
                                               .depth = inference->record->rows,
                                               .paths = 1,
                                               .keeps_path = true});
    copy_doubles(large->parameters, filters->parameters, (size_t)count * probe_length(large));
    large->args.path = filters->args.path;
    filter_batch_name(large, inference_next_round(inference), 0);
    TRY(filter_batch_draw_paths(large, KERNEL_bootstrap_filter));
    *found = !filter_batch_any_lost(large);
    return STATUS_OK;
}

Status filter_batch_first_paths(const FilterBatch *filters) {
    enum { LARGEST = 16384 };
    bool found = false;
    for (int size = filters->args.size; !found; size *= 4) {
        Arena arena = {0};
        Status status = try_first_paths(&arena, filters, size, &found);
        arena_release(&arena);
        TRY(status);
        if (!found && 4 * size > LARGEST)
            return inference_hopeless(
                filters->inference, "where the fit starts; give a better start under `parameters`");
    }
    return STATUS_OK;
}

Status filter_batch_score_paths(const FilterBatch *filters, double *density) {
    const Backend *backend = filters->inference->backend;
    filter_batch_upload(filters);
    filter_batch_run(filters, KERNEL_path_density, 0, filters->args.record.rows);
    filter_batch_fetch(filters, filters->args.density,
                       (size_t)filters->args.probes * (size_t)filters->args.paths, density);
    return comm_agree(backend->finish(backend));
}
