/* The trials of a model with data: a few steps of every method that it admits, and whose kernels
 * the job has. */
#include "tools/doctor/trials.h"

#include "comm/comm.h"
#include "comm/meter.h"
#include "policy/transport_map.h"
#include "smc/filter/capabilities.h"
#include "smc/filter/filter_run.h"
#include "smc/filter/likelihood.h"

enum { ROWS_COMPARED = 10, ROWS_TIMED = 100, TIMED_FILTERS = 64, TIMED_PARTICLES = 1024 };

/* The job's first rows, on a back end. */
static Inference *shortened(Arena *arena, const Job *job, const Backend *backend, int rows) {
    Problem *problem = (Problem *)arena_copy(arena, &job->problem, sizeof *problem);
    Record *record = (Record *)arena_copy(arena, problem->record, sizeof *record);
    record->rows = (int)fmin(record->rows, rows);
    /* An audit of these few rows must not replace the job's rules. */
    record->rule = (NkFieldRule *)arena_copy(arena, record->rule,
                                             (size_t)record->seen_size * sizeof *record->rule);
    problem->record = record;
    Inference *inference = inference_create(&(Memory){.arena = arena, .backend = backend}, problem,
                                            job->settings.seed);
    inference->common.threshold = 0.9;
    return inference;
}

static Status take_steps(const Course *course, int steps) {
    for (int i = 0; i < steps && course->progress(course->self) < 1; i++)
        TRY(course->step(course->self));
    return STATUS_OK;
}

static Status track(Memory *memory, Inference *inference, TrackingPlan plan) {
    plan.levels = (Levels){1, {0.5}};
    return take_steps(&tracking_create(memory, inference, plan)->course, 4);
}

/* Islands as uneven as can be, so that particles cross between them. */
static Status mix(Memory *memory, Inference *inference) {
    int islands = 2 * comm_size();
    Tracking *tracking = tracking_create(
        memory, inference,
        (TrackingPlan){LOOK_FILTERED, 1, islands, 48, INTERACTION_GLOBAL, .levels = {1, {0.5}}});
    TRY(take_steps(&tracking->course, 1));
    tracking->swarms->standing[islands - 1].log_likelihood += 2;
    TRY(mixer_mix(&tracking->mixer, 1, tracking->variance));
    return take_steps(&tracking->course, 1);
}

/* With a taper, and with two islands on each rank. */
static Status move_ensembles(Memory *memory, Inference inference, const Findings *findings) {
    if (!(inference.problem->kernels & KERNELS_ENSEMBLE) ||
        !model_hides_state(inference.problem->model) ||
        findings->fault[NK_CANNOT_SIMULATE].kind != NK_NO_FAULT ||
        findings->fault[NK_CANNOT_BLEND].kind != NK_NO_FAULT)
        return STATUS_OK;
    TrackingPlan plan = {LOOK_FILTERED,     1,           2 * comm_size(),     48,
                         .inflation = 1.01, .radius = 2, .levels = {1, {0.5}}};
    inference.engine = ENGINE_ENKF;
    inference.common.by_laws = !(findings->traits & NK_SEES_ABNORMALLY);
    TRY(take_steps(&tracking_create(memory, &inference, plan)->course, 3));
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
    SwarmShape shape = {.count = comm_size(),
                        .size = 48,
                        .depth = inference->record->rows,
                        .paths = NK_VECTOR,
                        .probes = 1,
                        .keeps_path = true};
    Swarms *swarms = swarms_create(memory, inference, shape);
    for (int i = 0; i < shape.count; i++)
        swarms_place(swarms, i, 0, position);
    swarms->args.renews = true;
    TRY(swarms_first_paths(swarms));
    TRY(swarms_draw_paths(swarms, KERNEL_swarm_conditional));
    return swarms_score_paths(swarms, ARENA_NEW(memory->arena, double, shape.count *shape.paths));
}

/* The exact kernel then takes the positions that the walk has left. */
static Status vary_parameters(Memory *memory, Inference *inference, const double *position) {
    const Backend *backend = memory->backend;
    int size = inference->problem->unknowns;
    Swarms *swarms = swarms_create(
        memory, inference,
        (SwarmShape){.count = comm_size(), .size = 80, .more_rows = 2 * size + 1, .walks = true});
    double sd[PROBLEM_MOST_UNKNOWNS];
    for (int i = 0; i < size; i++)
        sd[i] = 0.01 * inference->unit[i];
    swarms_place(swarms, comm_rank(), 0, position);
    swarms_upload(swarms);
    swarms->args.walk = (NkWalk){swarms->args.walk.centre, swarms->args.walk.sd, 1, 1, false, 1};
    backend->upload(backend, (void *)swarms->args.walk.centre, position,
                    (size_t)size * sizeof *position);
    backend->upload(backend, (void *)swarms->args.walk.sd, sd, (size_t)size * sizeof *sd);
    swarms_run(swarms, KERNEL_swarm_perturbed, 0, inference->record->rows);
    swarms_run(swarms, KERNEL_swarm_exact, 0, inference->record->rows);
    return swarms_confer(swarms);
}

// NOLINTNEXTLINE(readability-non-const-parameter): other trials set the error
static Status compare(const Job *cpu, const Job *job, Backend *twin, double *error) {
    (void)cpu, (void)error;
    Memory memory = {.arena = job->arena, .backend = twin};
    Inference *inference = shortened(job->arena, job, twin, ROWS_COMPARED);
    int ranks = comm_size();
    unsigned kernels = job->problem.kernels;
    double position[PROBLEM_MOST_UNKNOWNS] = {0};
    position_take_values(inference->problem, position);
    Findings findings;
    TRY(findings_gather(inference, &findings));
    TRY(move_ensembles(&memory, *inference, &findings));
    if (findings.fault[NK_CANNOT_FILTER].kind != NK_NO_FAULT)
        return STATUS_OK;
    TRY(mix(&memory, inference));
    /* No size is a multiple of its team. */
    Look look = kernels & KERNELS_RETRACING ? LOOK_LAGGED : LOOK_FILTERED;
    TRY(track(&memory, inference,
              (TrackingPlan){look, ranks, 1, 528, .lag = look == LOOK_LAGGED ? 3 : 0}));
    TRY(kernels & KERNELS_VARIED ? vary_parameters(&memory, inference, position) : STATUS_OK);
    if (record_moves(inference->record) > inference->record->rows)
        return STATUS_OK;
    if (kernels & KERNELS_RETRACING && findings.fault[NK_CANNOT_SCORE_MOVES].kind == NK_NO_FAULT) {
        TRY(track(&memory, inference, (TrackingPlan){LOOK_WHOLE, ranks, 1, 80, .moves = 2}));
        TRY(sweep_conditionally(&memory, inference, position));
    }
    inference->engine = ENGINE_EKF;
    if (!(kernels & KERNELS_KALMAN) || findings.fault[NK_CANNOT_LINEARISE].kind != NK_NO_FAULT)
        return STATUS_OK;
    Tracking *smoother = tracking_create(
        &memory, inference,
        (TrackingPlan){LOOK_WHOLE, 1, 1, .passes = 2, .levels = {1, {0.5}}, .paths = 1});
    TRY(take_steps(&smoother->course, 4));
    return tracking_conclude(smoother);
}

/* A sweep is a filter of 1,024 particles over at most 100 rows. */
static Status rate(const Job *job, double *per_second) {
    Inference *inference = shortened(job->arena, job, job->backend, ROWS_TIMED);
    double position[PROBLEM_MOST_UNKNOWNS] = {0};
    double value[TIMED_FILTERS];
    Findings findings;
    TRY(findings_gather(inference, &findings));
    if (findings.fault[NK_CANNOT_FILTER].kind != NK_NO_FAULT)
        return STATUS_OK;
    position_take_values(inference->problem, position);
    Trials trials = {position, 1, TIMED_PARTICLES, TIMED_FILTERS, 0};
    inference->common.threshold = job->settings.islands.threshold;
    TRY(likelihood_each(inference, trials, value));
    double started = clock_seconds();
    TRY(likelihood_each(inference, trials, value));
    *per_second = TIMED_FILTERS / (clock_seconds() - started);
    return STATUS_OK;
}

static Status bind(Study *study) {
    TRY(study_bind(study, "fit", PREFER_BOTH, 0));
    study->job.problem.kernels |= STUDY_ALL_KERNELS | KERNELS_ENSEMBLE;
    return STATUS_OK;
}

const Trial data_trial = {bind, compare, rate};
