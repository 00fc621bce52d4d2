/* The device test for a model with data: a few steps of every method that the model admits, and
 * whose kernels have been compiled. */
#include "tools/doctor/device_test.h"

#include "base/context.h"
#include "comm/comm.h"
#include "policy/transport_map.h"
#include "smc/filter/capabilities.h"
#include "smc/filter/filter_run.h"
#include "smc/filter/likelihood.h"

enum { COMPARED_LENGTH = 10, TIMED_LENGTH = 100, TIMED_FILTERS = 64, TIMED_PARTICLES = 1024 };

/* An Inference on `backend` for at most the first `times` of the run's time series. */
static Inference *truncated_inference(const Run *run, const Backend *backend, int times) {
    Arena *arena = run->arena;
    Problem *problem = (Problem *)arena_copy(arena, &run->problem, sizeof *problem);
    TimeSeries *series = (TimeSeries *)arena_copy(arena, problem->series, sizeof *series);
    series->length = (int)fmin(series->length, times);
    /* An audit of these few times must not replace the run's field rules. */
    series->rule = (NkFieldRule *)arena_copy(
        arena, series->rule, (size_t)series->observation_size * sizeof *series->rule);
    problem->series = series;
    Inference *inference = inference_create(&(Memory){.arena = arena, .backend = backend}, problem,
                                            run->settings.seed);
    inference->base_args.threshold = 0.9;
    return inference;
}

/* Gives values to the unknowns that the run file leaves open, in the inference's own copy of the
 * problem. A model need not be valid at any fixed point, so they are the likeliest of some draws
 * from the prior, or any draw if no bootstrap filter explains the data. */
static Status choose_parameters(Arena *arena, Inference *inference, double *unconstrained) {
    enum { PARTICLES = 48 };
    Problem *problem = (Problem *)inference->problem;
    if (transform_given_values(problem, unconstrained) == problem->unknowns)
        return STATUS_OK;
    Status status = likelihood_starts(inference, PARTICLES, 1, 1, unconstrained);
    if (status == STATUS_FAILED) {
        NestorStream stream = inference_stream(inference, 0, 0);
        transform_draw_prior(problem, &stream, unconstrained);
        transform_given_values(problem, unconstrained);
    }
    double *parameters = ARENA_NEW(arena, double, problem->model->params.elements.count);
    transform_parameters(problem, unconstrained, parameters);
    problem->parameters = parameters;
    return status == STATUS_FAILED ? STATUS_OK : status;
}

static Status run_steps(const Resumable *resumable, int steps) {
    for (int i = 0; i < steps && resumable->progress(resumable->self) < 1; i++)
        TRY(resumable->step(resumable->self));
    return STATUS_OK;
}

static Status run_filter(Memory *memory, Inference *inference, FilterRunPlan plan) {
    plan.levels = (Levels){1, {0.5}};
    return run_steps(&filter_run_create(memory, inference, plan)->resumable, 4);
}

/* Gives the last island a larger weight, so that particles cross between islands. */
static Status run_island_resampling(Memory *memory, Inference *inference) {
    int islands = 2 * comm_size();
    FilterRun *filter_run = filter_run_create(
        memory, inference,
        (FilterRunPlan){SMOOTHING_NONE, 1, islands, 48, INTERACTION_GLOBAL, .levels = {1, {0.5}}});
    TRY(run_steps(&filter_run->resumable, 1));
    filter_run->filters->status[islands - 1].log_likelihood += 2;
    TRY(island_resampler_run(&filter_run->resampler, 1, filter_run->variance));
    return run_steps(&filter_run->resumable, 1);
}

/* Runs the ensemble Kalman filter, with localisation and two islands on each rank, and trains a
 * transport map. */
static Status run_ensemble_filters(Memory *memory, Inference inference,
                                   const Capabilities *capabilities) {
    if (!(inference.problem->kernels & KERNELS_ENSEMBLE) ||
        !model_has_hidden_state(inference.problem->model) ||
        capabilities->fault[NK_CANNOT_SIMULATE].kind != NK_NO_FAULT ||
        capabilities->fault[NK_CANNOT_SHIFT_STATES].kind != NK_NO_FAULT)
        return STATUS_OK;
    FilterRunPlan plan = {
        SMOOTHING_NONE,      1, 2 * comm_size(), 48, .inflation = 1.01, .localisation_radius = 2,
        .levels = {1, {0.5}}};
    inference.method = &filter_enkf;
    inference.base_args.options.ensemble.by_distributions =
        !(capabilities->traits & NK_NON_NORMAL_OBSERVATION);
    TRY(run_steps(&filter_run_create(memory, &inference, plan)->resumable, 3));
    TransportMap *map = transport_map_create(memory, 1, 2, NK_VECTOR);
    double *weights = ARENA_NEW(memory->arena, double, transport_map_weight_count(map));
    float point[3 * NK_VECTOR];
    NestorStream stream = inference_stream(&inference, 0, 0);
    for (int i = 0; i < 3 * NK_VECTOR; i++)
        point[i] = (float)nestor_random_normal(&stream);
    transport_map_initialise(map, stream, weights);
    transport_map_train(map, (TransportTraining){point, NK_VECTOR, 1, 0}, weights);
    return STATUS_OK;
}

static Status run_conditional_smc(Memory *memory, Inference *inference,
                                  const double *unconstrained) {
    FilterBatchShape shape = {.count = comm_size(),
                              .size = 48,
                              .depth = inference->series->length,
                              .paths = NK_VECTOR,
                              .parameter_sets = 1,
                              .keeps_path = true};
    FilterBatch *filters = filter_batch_create(memory, inference, shape);
    for (int i = 0; i < shape.count; i++)
        filter_batch_set_parameters(filters, i, 0, unconstrained);
    filters->args.options.conditional.ancestor_sampling = true;
    /* With no path that explains the data there is nothing to compare. */
    Status status = filter_batch_initial_paths(filters);
    if (status != STATUS_OK)
        return status == STATUS_FAILED ? STATUS_OK : status;
    TRY(filter_batch_draw_paths(filters, KERNEL_conditional_filter));
    return filter_batch_score_paths(filters,
                                    ARENA_NEW(memory->arena, double, shape.count *shape.paths));
}

/* Runs the filter with a random walk on the parameters, and then the exact likelihood at the
 * parameters that the walk has left. */
static Status run_perturbed_filter(Memory *memory, Inference *inference,
                                   const double *unconstrained) {
    const Backend *backend = memory->backend;
    int size = inference->problem->unknowns;
    FilterBatch *filters = filter_batch_create(
        memory, inference,
        (FilterBatchShape){
            .count = comm_size(), .size = 80, .extra_rows = 2 * size + 1, .random_walk = true});
    double sd[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size; i++)
        sd[i] = 0.01 * inference->typical_scale[i];
    filter_batch_set_parameters(filters, comm_rank(), 0, unconstrained);
    filter_batch_upload(filters);
    filters->args.options.walk = (NkRandomWalk){
        filters->args.options.walk.centre, filters->args.options.walk.sd, 1, 1, false, 1};
    backend->upload(backend, (void *)filters->args.options.walk.centre, unconstrained,
                    (size_t)size * sizeof *unconstrained);
    backend->upload(backend, (void *)filters->args.options.walk.sd, sd, (size_t)size * sizeof *sd);
    filter_batch_run(filters, KERNEL_perturbed_filter, 0, inference->series->length);
    filter_batch_run(filters, KERNEL_exact_likelihood, 0, inference->series->length);
    return filter_batch_gather_status(filters);
}

// NOLINTNEXTLINE(readability-non-const-parameter): other device tests set the error
static Status compare(const Run *cpu, const Run *run, Backend *lockstep, double *error) {
    (void)cpu, (void)error;
    Memory memory = {.arena = run->arena, .backend = lockstep};
    Inference *inference = truncated_inference(run, lockstep, COMPARED_LENGTH);
    int ranks = comm_size();
    unsigned kernels = run->problem.kernels;
    double unconstrained[PROBLEM_MAX_UNKNOWNS] = {0};
    Capabilities capabilities;
    TRY(capabilities_gather(inference, &capabilities));
    bool has_density = capabilities.fault[NK_CANNOT_FILTER].kind == NK_NO_FAULT;
    TRY(has_density ? choose_parameters(run->arena, inference, unconstrained) : STATUS_OK);
    TRY(run_ensemble_filters(&memory, *inference, &capabilities));
    if (!has_density)
        return STATUS_OK;
    TRY(run_island_resampling(&memory, inference));
    /* No number of particles is a multiple of its team's size. */
    SmoothingKind smoothing = kernels & KERNELS_BACKWARD ? SMOOTHING_FIXED_LAG : SMOOTHING_NONE;
    TRY(run_filter(&memory, inference,
                   (FilterRunPlan){smoothing, ranks, 1, 528,
                                   .lag = smoothing == SMOOTHING_FIXED_LAG ? 3 : 0}));
    TRY(kernels & KERNELS_PER_PARTICLE ? run_perturbed_filter(&memory, inference, unconstrained)
                                       : STATUS_OK);
    if (time_series_substeps(inference->series) > inference->series->length)
        return STATUS_OK;
    if (kernels & KERNELS_BACKWARD &&
        capabilities.fault[NK_CANNOT_SCORE_MOVES].kind == NK_NO_FAULT) {
        TRY(run_filter(
            &memory, inference,
            (FilterRunPlan){SMOOTHING_FIXED_INTERVAL, ranks, 1, 80, .metropolis_steps = 2}));
        TRY(run_conditional_smc(&memory, inference, unconstrained));
    }
    inference->method = &filter_ekf;
    if (!(kernels & KERNELS_KALMAN) || capabilities.fault[NK_CANNOT_LINEARISE].kind != NK_NO_FAULT)
        return STATUS_OK;
    FilterRun *smoother =
        filter_run_create(&memory, inference,
                          (FilterRunPlan){SMOOTHING_FIXED_INTERVAL, 1, 1, .max_passes = 2,
                                          .levels = {1, {0.5}}, .paths = 1});
    TRY(run_steps(&smoother->resumable, 4));
    return filter_run_finish(smoother);
}

/* A sweep here is one filter of 1,024 particles over at most 100 times. */
static Status measure_rate(const Run *run, double *per_second) {
    Inference *inference = truncated_inference(run, run->backend, TIMED_LENGTH);
    double unconstrained[PROBLEM_MAX_UNKNOWNS] = {0};
    double log_likelihood[TIMED_FILTERS];
    Capabilities capabilities;
    TRY(capabilities_gather(inference, &capabilities));
    if (capabilities.fault[NK_CANNOT_FILTER].kind != NK_NO_FAULT)
        return STATUS_OK;
    TRY(choose_parameters(run->arena, inference, unconstrained));
    LikelihoodRequest request = {unconstrained, 1, TIMED_PARTICLES, TIMED_FILTERS, 0};
    inference->base_args.threshold = run->settings.islands.threshold;
    TRY(likelihood_replicates(inference, request, log_likelihood));
    double started = clock_seconds();
    TRY(likelihood_replicates(inference, request, log_likelihood));
    *per_second = TIMED_FILTERS / (clock_seconds() - started);
    return STATUS_OK;
}

const DeviceTest data_device_test = {compare, measure_rate};
