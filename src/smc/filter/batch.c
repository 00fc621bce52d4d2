#include "smc/filter/batch.h"

#include "comm/comm.h"
#include "comm/interruption.h"
#include "kernel/linalg/small_dense.h"
#include "model/fault.h"

#include <stdio.h>

static size_t summary_length(const FilterBatch *filters) {
    return (size_t)filters->args.block_length *
           nk_summary_length(problem_output_columns(filters->inference->problem),
                             filters->args.sample_size);
}

static size_t parameters_length(const FilterBatch *filters) {
    return (size_t)filters->args.parameter_sets *
           (size_t)filters->inference->problem->model->params.elements.count;
}

static void set_sizes(NkFilterBatchArgs *args, const Problem *problem, FilterBatchShape shape) {
    int fields = problem->model->state.elements.count;
    size_t size = (size_t)shape.size;
    args->size = shape.kalman ? 0 : shape.size;
    args->memory_length =
        shape.kalman ? nk_normal_length(fields) : size * (size_t)(1 + fields + shape.extra_rows);
    args->frame_length =
        shape.kalman ? nk_kalman_frame_length(fields) : size * (size_t)(2 + fields);
    args->scratch_length =
        shape.kalman ? nk_kalman_scratch_length(fields, problem->model->observation.elements.count)
                     : nk_particle_scratch_length(fields, problem->unknowns, shape.size) +
                           shape.extra_scratch;
    args->workspace_length = shape.workspace_length;
    args->block_length = shape.block_length;
    args->sample_size = shape.sample_size;
    args->depth = shape.depth;
    args->paths = shape.paths;
    args->parameter_sets = shape.parameter_sets > 1 ? shape.parameter_sets : 1;
}

FilterBatch *filter_batch_create(Memory *memory, Inference *inference, FilterBatchShape shape) {
    FilterBatch *filters = ARENA_NEW(memory->arena, FilterBatch, 1);
    *filters = (FilterBatch){.inference = inference,
                             .islands = islands_distribute(shape.count, 1, memory->backend),
                             .args = inference->base_args};
    NkFilterBatchArgs *args = &filters->args;
    int local_count = filters->islands.local_count;
    set_sizes(args, inference->problem, shape);
    if (shape.kalman)
        islands_set_min_batch(
            &filters->islands,
            NK_KALMAN_LANES(inference->problem->model->state.elements.count,
                            inference->problem->model->observation.elements.count));
    args->teams = (int)fmax(
        fmin(memory->backend->scratch_bytes / (double)(args->scratch_length * sizeof(double)),
             filters->islands.per_batch),
        1);
    args->scratch = DEVICE_SCRATCH(memory, double, filters->islands.workers * args->teams,
                                   args->scratch_length);
    args->parameters = DEVICE_ARRAY(memory, double, local_count, parameters_length(filters));
    args->key = DEVICE_ARRAY(memory, NkRandomKey, local_count, 1);
    args->memory = DEVICE_ARRAY(memory, double, local_count, args->memory_length);
    args->status = DEVICE_ARRAY(memory, NkFilterStatus, local_count, 1);
    args->fault = DEVICE_SCRATCH(memory, NkFault, local_count, 1);
    if (shape.block_length > 0)
        args->summary = DEVICE_ARRAY(memory, double, local_count, summary_length(filters));
    if (shape.depth > 0)
        args->history = DEVICE_ARRAY(memory, double, (size_t)local_count *(size_t)shape.depth,
                                     args->frame_length);
    if (shape.keeps_path)
        args->path =
            DEVICE_ARRAY(memory, double, local_count, inference_path_length(filters->inference));
    if (shape.workspace_length > 0)
        args->workspace = DEVICE_ARRAY(memory, double, local_count, shape.workspace_length);
    if (shape.parameter_sets > 0)
        args->log_density = DEVICE_ARRAY(
            memory, double, (size_t)local_count *(size_t)shape.parameter_sets, shape.paths);
    if (shape.random_walk) {
        args->options.walk.centre =
            DEVICE_ARRAY(memory, double, local_count, inference->problem->unknowns);
        args->options.walk.sd =
            DEVICE_ARRAY(memory, double, local_count, inference->problem->unknowns);
    }
    filters->parameters = HOST_ARRAY(memory, double, shape.count, parameters_length(filters));
    filters->key = HOST_ARRAY(memory, NkRandomKey, shape.count, 1);
    filters->status = HOST_ARRAY(memory, NkFilterStatus, shape.count, 1);
    return filters;
}

void filter_batch_set_parameters(const FilterBatch *filters, int filter, int parameter_set,
                                 const double *unconstrained) {
    const Problem *problem = filters->inference->problem;
    double *parameters = NK_ROW(filters->parameters, filter, parameters_length(filters));
    if (islands_owner(&filters->islands, filter) == comm_rank())
        transform_parameters(
            problem, unconstrained,
            NK_ROW(parameters, parameter_set, problem->model->params.elements.count));
}

void filter_batch_set_keys(const FilterBatch *filters, uint32_t round, int first) {
    for (int i = 0; i < filters->islands.total; i++)
        filters->key[i] = (NkRandomKey){round, first + i};
}

static void put_bytes(const FilterBatch *filters, const void *device, size_t bytes,
                      const void *all) {
    const Backend *backend = filters->inference->backend;
    backend->upload(backend, (void *)device,
                    NK_ROW((const char *)all, filters->islands.first, bytes),
                    (size_t)filters->islands.local_count * bytes);
}

void filter_batch_put(const FilterBatch *filters, const double *device, size_t length,
                      const double *all) {
    put_bytes(filters, device, length * sizeof *all, all);
}

void filter_batch_upload(const FilterBatch *filters) {
    filter_batch_put(filters, filters->args.parameters, parameters_length(filters),
                     filters->parameters);
    put_bytes(filters, filters->args.key, sizeof(NkRandomKey), filters->key);
}

typedef struct {
    const FilterBatch *filters;
    Kernel kernel;
    int first, end;
} LaunchContext;

static double *offset_array(const double *array, int rows, size_t length) {
    return array ? NK_ROW((double *)array, rows, length) : NULL;
}

static NkFilterBatchArgs batch_args(const LaunchContext *launch, const FilterBatch *filters,
                                    int worker, int batch) {
    size_t unknowns = (size_t)filters->inference->problem->unknowns;
    NkFilterBatchArgs args = filters->args;
    args.model.batch = islands_batch(&filters->islands, batch, args.model.batch);
    int offset = args.model.batch.first - filters->islands.first;
    args.first = launch->first;
    args.end = launch->end;
    args.scratch = offset_array(args.scratch, worker * args.teams, args.scratch_length);
    args.parameters = offset_array(args.parameters, offset, parameters_length(filters));
    args.key += offset;
    args.status += offset;
    args.fault += offset;
    args.memory = offset_array(args.memory, offset, args.memory_length);
    args.summary = offset_array(args.summary, offset, summary_length(filters));
    args.history = offset_array(args.history, offset, (size_t)args.depth * args.frame_length);
    args.path = offset_array(args.path, offset, inference_path_length(filters->inference));
    args.log_density =
        offset_array(args.log_density, offset, (size_t)args.parameter_sets * (size_t)args.paths);
    args.options.walk.centre = offset_array(args.options.walk.centre, offset, unknowns);
    args.options.walk.sd = offset_array(args.options.walk.sd, offset, unknowns);
    args.workspace = offset_array(args.workspace, offset, args.workspace_length);
    return args;
}

static void run_batch(void *context, int worker, int batch) {
    const LaunchContext *launch = context;
    const FilterBatch *filters = launch->filters;
    NkFilterBatchArgs args = batch_args(launch, filters, worker, batch);
    NkFilterBatchArgs partner;
    if (filters->partner) {
        partner = batch_args(launch, filters->partner, worker, batch);
        args.partner = &partner;
    }
    filters->inference->backend->launch(filters->inference->backend, launch->kernel, &args);
}

void filter_batch_run(const FilterBatch *filters, Kernel kernel, int first, int end) {
    Inference *inference = filters->inference;
    bool forward = kernel != KERNEL_backward_pass && kernel != KERNEL_path_density &&
                   kernel != KERNEL_kalman_smooth && kernel != KERNEL_kalman_draw;
    for (int time_index = first; forward && time_index < end; time_index++)
        inference->particle_steps += fmax(inference->series->point[time_index].substeps, 1) *
                                     filters->islands.total * fmax(filters->args.size, 1);
    inference->backend->run(inference->backend, filters->islands.batches, run_batch,
                            &(LaunchContext){filters, kernel, first, end});
}

static void fetch_bytes(const FilterBatch *filters, const void *device, size_t bytes, void *all) {
    const Backend *backend = filters->inference->backend;
    backend->download(backend, NK_ROW((char *)all, filters->islands.first, bytes), device,
                      (size_t)filters->islands.local_count * bytes);
    islands_allgather(&filters->islands, all, bytes);
}

void filter_batch_fetch(const FilterBatch *filters, const double *device, size_t length,
                        double *all) {
    fetch_bytes(filters, device, length * sizeof *all, all);
}

/* Sets the error from one filter's fault, on every rank. */
static Status report_fault(const FilterBatch *filters, int filter, bool *of_arguments) {
    Inference *inference = filters->inference;
    NkFault fault = {0};
    if (islands_owner(&filters->islands, filter) == comm_rank())
        inference->backend->download(inference->backend, &fault,
                                     filters->args.fault + (filter - filters->islands.first),
                                     sizeof fault);
    *of_arguments =
        comm_any(fault.kind == NK_FAULT_FLAW && fault.flaw == NESTOR_INVALID_DISTRIBUTION);
    if (inference->problem->model->block_line[NK_RATE])
        inference->failures.gave_up |=
            comm_any(fault.kind == NK_FAULT_NOT_INTEGRATED && fault.field >= NK_TOO_MANY_STEPS);
    return fault_report(inference->backend, inference->problem, &fault, 1);
}

Status filter_batch_gather_status(const FilterBatch *filters) {
    const Backend *backend = filters->inference->backend;
    FilterFailures *failures = &filters->inference->failures;
    fetch_bytes(filters, filters->args.status, sizeof(NkFilterStatus), filters->status);
    Status device_status = backend->finish(backend);
    TRY(comm_agree(device_status == STATUS_OK ? interruption_poll() : device_status));
    int invalid = -1;
    int lost = -1;
    for (int i = 0; i < filters->islands.total; i++) {
        NkFilterStatus filter_status = filters->status[i];
        bool unexplained = filter_status.invalid == 0 && filter_status.log_likelihood == -INFINITY;
        invalid = invalid < 0 && filter_status.invalid > 0 ? i : invalid;
        failures->invalid += filter_status.invalid >= 1;
        failures->particles += floor(filter_status.invalid);
        if (unexplained && filter_status.lost_at >= failures->latest_lost) {
            failures->latest_lost = (int)filter_status.lost_at + 1;
            lost = i;
        }
    }
    bool of_arguments = false;
    if (lost >= 0 && report_fault(filters, lost, &of_arguments) != STATUS_OK)
        snprintf(failures->lost_reason, sizeof failures->lost_reason, "%s", error_reason());
    Status status = invalid < 0 ? STATUS_OK : report_fault(filters, invalid, &of_arguments);
    if (status != STATUS_OK && !failures->first_invalid[0]) {
        snprintf(failures->first_invalid, sizeof failures->first_invalid, "%s", error_reason());
        failures->is_bad_input = status == STATUS_BAD_INPUT;
    }
    /* Other parameters may give valid arguments, but cannot mend any other bad input. */
    return filters->args.strict || (status == STATUS_BAD_INPUT && !of_arguments) ? status
                                                                                 : STATUS_OK;
}

Sample filter_batch_log_likelihoods(const FilterBatch *filters) {
    return (Sample){&filters->status->log_likelihood, (size_t)filters->islands.total,
                    sizeof(NkFilterStatus) / sizeof(double)};
}

bool filter_batch_any_lost(const FilterBatch *filters) {
    for (int i = 0; i < filters->islands.total; i++)
        if (filters->status[i].log_likelihood == -INFINITY)
            return true;
    return false;
}

static void weighted_moments(double *weight, const double *rows, int size, int width,
                             double *mean) {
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
    SCOPED_ARENA(arena);
    double *memory = ARENA_NEW(&arena, double, args->memory_length);
    const double *rows = NK_ROW(
        memory, 1 + filters->inference->problem->model->state.elements.count + first, args->size);
    for (int i = 0; i < filters->islands.local_count; i++) {
        backend->download(backend, memory, NK_ROW(args->memory, i, args->memory_length),
                          args->memory_length * sizeof *memory);
        weighted_moments(memory, rows, args->size, width,
                         NK_ROW(all, filters->islands.first + i, length));
    }
    islands_allgather(&filters->islands, all, length * sizeof *all);
}

void filter_batch_checkpoint(const FilterBatch *filters, Resumable *resumable, const char *name,
                             void *device, size_t length) {
    resumable_add_field(resumable,
                        (CheckpointField){name, device, length, .islands = &filters->islands});
}

Status filter_batch_draw_paths(const FilterBatch *filters, Kernel forward) {
    filter_batch_upload(filters);
    filter_batch_run(filters, forward, 0, filters->args.series.length);
    filter_batch_run(filters,
                     forward == KERNEL_kalman_filter ? KERNEL_kalman_draw : KERNEL_backward_pass, 0,
                     filters->args.series.length);
    return filter_batch_gather_status(filters);
}

static Status try_initial_paths(const FilterBatch *filters, int size, bool *found) {
    SCOPED_ARENA(arena);
    Inference *inference = filters->inference;
    int count = filters->islands.total;
    FilterBatch *large =
        filter_batch_create(&(Memory){.arena = &arena, .backend = inference->backend}, inference,
                            (FilterBatchShape){.count = count,
                                               .size = size,
                                               .depth = inference->series->length,
                                               .paths = 1,
                                               .keeps_path = true});
    copy_doubles(large->parameters, filters->parameters, (size_t)count * parameters_length(large));
    large->args.path = filters->args.path;
    filter_batch_set_keys(large, inference_next_round(inference), 0);
    TRY(filter_batch_draw_paths(large, KERNEL_bootstrap_filter));
    *found = !filter_batch_any_lost(large);
    return STATUS_OK;
}

Status filter_batch_initial_paths(const FilterBatch *filters) {
    enum { MAX_PARTICLES = 16384 };
    bool found = false;
    for (int size = filters->args.size; !found; size *= 4) {
        TRY(try_initial_paths(filters, size, &found));
        if (!found && 4 * size > MAX_PARTICLES)
            return inference_fail_zero_likelihood(
                filters->inference, "where the fit starts; give a better start under `parameters`");
    }
    return STATUS_OK;
}

Status filter_batch_score_paths(const FilterBatch *filters, double *log_density) {
    const Backend *backend = filters->inference->backend;
    filter_batch_upload(filters);
    filter_batch_run(filters, KERNEL_path_density, 0, filters->args.series.length);
    filter_batch_fetch(filters, filters->args.log_density,
                       (size_t)filters->args.parameter_sets * (size_t)filters->args.paths,
                       log_density);
    return comm_agree(backend->finish(backend));
}
