/* The device test for a model with data: a few steps of every method that the model admits, and
 * whose kernels have been compiled. */
#include "tools/doctor/trials.h"

#include "comm/comm.h"
#include "comm/meter.h"
#include "policy/transport_map.h"
#include "smc/filter/capabilities.h"
#include "smc/filter/filter_run.h"
#include "smc/filter/likelihood.h"

enum { ROWS_COMPARED = 10, ROWS_TIMED = 100, TIMED_FILTERS = 64, TIMED_PARTICLES = 1024 };

/* An Inference on `backend` for at most the first `times` of the run's time series. */
static Inference *shortened(Arena *arena, const Run *run, const Backend *backend, int rows) {
    Problem *problem = (Problem *)arena_copy(arena, &run->problem, sizeof *problem);
    TimeSeries *record = (TimeSeries *)arena_copy(arena, problem->record, sizeof *record);
    record->rows = (int)fmin(record->rows, rows);
    /* An audit of these few times must not replace the run's field rules. */
    record->rule = (NkFieldRule *)arena_copy(arena, record->rule,
                                             (size_t)record->seen_size * sizeof *record->rule);
    problem->record = record;
    Inference *inference = inference_create(&(Memory){.arena = arena, .backend = backend}, problem,
                                            run->settings.seed);
    inference->common.threshold = 0.9;
    return inference;
}

static Status take_steps(const Resumable *resumable, int steps) {
    for (int i = 0; i < steps && resumable->progress(resumable->self) < 1; i++)
        TRY(resumable->step(resumable->self));
    return STATUS_OK;
}

static Status track(Memory *memory, Inference *inference, FilterRunPlan plan) {
    plan.levels = (Levels){1, {0.5}};
    return take_steps(&filter_run_create(memory, inference, plan)->resumable, 4);
}

/* Gives the last island a larger weight, so that particles cross between islands. */
static Status mix(Memory *memory, Inference *inference) {
    int islands = 2 * comm_size();
    FilterRun *filter_run = filter_run_create(
        memory, inference,
        (FilterRunPlan){SMOOTHING_NONE, 1, islands, 48, INTERACTION_GLOBAL, .levels = {1, {0.5}}});
    TRY(take_steps(&filter_run->resumable, 1));
    filter_run->filters->standing[islands - 1].log_likelihood += 2;
    TRY(island_resampler_mix(&filter_run->resampler, 1, filter_run->variance));
    return take_steps(&filter_run->resumable, 1);
}

/* Runs the ensemble Kalman filter, with localisation and two islands on each rank, and trains a
 * transport map. */
static Status move_ensembles(Memory *memory, Inference inference,
                             const Capabilities *capabilities) {
    if (!(inference.problem->kernels & KERNELS_ENSEMBLE) ||
        !model_hides_state(inference.problem->model) ||
        capabilities->fault[NK_CANNOT_SIMULATE].kind != NK_NO_FAULT ||
        capabilities->fault[NK_CANNOT_BLEND].kind != NK_NO_FAULT)
        return STATUS_OK;
    FilterRunPlan plan = {SMOOTHING_NONE,    1,           2 * comm_size(),     48,
                          .inflation = 1.01, .radius = 2, .levels = {1, {0.5}}};
    inference.method = FILTER_ENKF;
    inference.common.by_distributions = !(capabilities->traits & NK_SEES_ABNORMALLY);
    TRY(take_steps(&filter_run_create(memory, &inference, plan)->resumable, 3));
    TransportMap *map = transport_map_create(memory, 1, 2, NK_VECTOR);
    double *weights = ARENA_NEW(memory->arena, double, transport_map_size(map));
    float point[3 * NK_VECTOR];
    NestorStream stream = inference_stream(&inference, 0, 0);
    for (int i = 0; i < 3 * NK_VECTOR; i++)
        point[i] = (float)nestor_random_normal(&stream);
    transport_map_start(map, stream, weights);
    transport_map_train(map, (Lesson){point, NK_VECTOR, 1, 0}, weights);
    return STATUS_OK;
}

static Status sweep_conditionally(Memory *memory, Inference *inference, const double *position) {
    FilterBatchShape shape = {.count = comm_size(),
                              .size = 48,
                              .depth = inference->record->rows,
                              .paths = NK_VECTOR,
                              .probes = 1,
                              .keeps_path = true};
    FilterBatch *filters = filter_batch_create(memory, inference, shape);
    for (int i = 0; i < shape.count; i++)
        filter_batch_place(filters, i, 0, position);
    filters->args.renews = true;
    TRY(filter_batch_first_paths(filters));
    TRY(filter_batch_draw_paths(filters, KERNEL_conditional_filter));
    return filter_batch_score_paths(filters,
                                    ARENA_NEW(memory->arena, double, shape.count *shape.paths));
}

/* Runs the filter with a random walk on the parameters, and then the exact likelihood at the
 * parameters that the walk has left. */
static Status vary_parameters(Memory *memory, Inference *inference, const double *position) {
    const Backend *backend = memory->backend;
    int size = inference->problem->unknowns;
    FilterBatch *filters = filter_batch_create(
        memory, inference,
        (FilterBatchShape){
            .count = comm_size(), .size = 80, .more_rows = 2 * size + 1, .walks = true});
    double sd[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size; i++)
        sd[i] = 0.01 * inference->unit[i];
    filter_batch_place(filters, comm_rank(), 0, position);
    filter_batch_upload(filters);
    filters->args.walk = (NkWalk){filters->args.walk.centre, filters->args.walk.sd, 1, 1, false, 1};
    backend->upload(backend, (void *)filters->args.walk.centre, position,
                    (size_t)size * sizeof *position);
    backend->upload(backend, (void *)filters->args.walk.sd, sd, (size_t)size * sizeof *sd);
    filter_batch_run(filters, KERNEL_perturbed_filter, 0, inference->record->rows);
    filter_batch_run(filters, KERNEL_exact_likelihood, 0, inference->record->rows);
    return filter_batch_gather_status(filters);
}

// NOLINTNEXTLINE(readability-non-const-parameter): other device tests set the error
static Status compare(const Run *cpu, const Run *run, Backend *twin, double *error) {
    (void)cpu, (void)error;
    Memory memory = {.arena = run->arena, .backend = twin};
    Inference *inference = shortened(run->arena, run, twin, ROWS_COMPARED);
    int ranks = comm_size();
    unsigned kernels = run->problem.kernels;
    double position[PROBLEM_MAX_UNKNOWNS] = {0};
    position_take_values(inference->problem, position);
    Capabilities capabilities;
    TRY(capabilities_gather(inference, &capabilities));
    TRY(move_ensembles(&memory, *inference, &capabilities));
    if (capabilities.fault[NK_CANNOT_FILTER].kind != NK_NO_FAULT)
        return STATUS_OK;
    TRY(mix(&memory, inference));
    /* No number of particles is a multiple of its team's size. */
    SmoothingKind look = kernels & KERNELS_BACKWARD ? SMOOTHING_FIXED_LAG : SMOOTHING_NONE;
    TRY(track(&memory, inference,
              (FilterRunPlan){look, ranks, 1, 528, .lag = look == SMOOTHING_FIXED_LAG ? 3 : 0}));
    TRY(kernels & KERNELS_PER_PARTICLE ? vary_parameters(&memory, inference, position) : STATUS_OK);
    if (time_series_moves(inference->record) > inference->record->rows)
        return STATUS_OK;
    if (kernels & KERNELS_BACKWARD &&
        capabilities.fault[NK_CANNOT_SCORE_MOVES].kind == NK_NO_FAULT) {
        TRY(track(&memory, inference,
                  (FilterRunPlan){SMOOTHING_FIXED_INTERVAL, ranks, 1, 80, .moves = 2}));
        TRY(sweep_conditionally(&memory, inference, position));
    }
    inference->method = FILTER_EKF;
    if (!(kernels & KERNELS_KALMAN) || capabilities.fault[NK_CANNOT_LINEARISE].kind != NK_NO_FAULT)
        return STATUS_OK;
    FilterRun *smoother =
        filter_run_create(&memory, inference,
                          (FilterRunPlan){SMOOTHING_FIXED_INTERVAL, 1, 1, .passes = 2,
                                          .levels = {1, {0.5}}, .paths = 1});
    TRY(take_steps(&smoother->resumable, 4));
    return filter_run_conclude(smoother);
}

/* A sweep here is one filter of 1,024 particles over at most 100 times. */
static Status rate(const Run *run, double *per_second) {
    Inference *inference = shortened(run->arena, run, run->backend, ROWS_TIMED);
    double position[PROBLEM_MAX_UNKNOWNS] = {0};
    double value[TIMED_FILTERS];
    Capabilities capabilities;
    TRY(capabilities_gather(inference, &capabilities));
    if (capabilities.fault[NK_CANNOT_FILTER].kind != NK_NO_FAULT)
        return STATUS_OK;
    position_take_values(inference->problem, position);
    Trials trials = {position, 1, TIMED_PARTICLES, TIMED_FILTERS, 0};
    inference->common.threshold = run->settings.islands.threshold;
    TRY(likelihood_each(inference, trials, value));
    double started = clock_seconds();
    TRY(likelihood_each(inference, trials, value));
    *per_second = TIMED_FILTERS / (clock_seconds() - started);
    return STATUS_OK;
}

static Status bind(InferenceSession *session) {
    TRY(inference_session_bind(session, "fit", PREFER_BOTH, 0));
    session->run.problem.kernels |= INFERENCE_ALL_KERNELS | KERNELS_ENSEMBLE;
    return STATUS_OK;
}

const Trial data_trial = {bind, compare, rate};
