#include "session/inference_session.h"

#include "comm/comm.h"
#include "io/csv/data_file.h"
#include "model/fault.h"
#include "session/step_cuts.h"

Status inference_session_bind(InferenceSession *session, const char *command, Preference preference,
                              int forecast) {
    Run *run = &session->run;
    run->command = command;
    run->problem = (Problem){.model = &run->model};
    if (!tree_find(run->run_file, "data"))
        return BAD_INPUT(run->run_file->place,
                         "`%s` needs data; name a CSV file, as in `data: flow.csv`", command);
    TRY(bind_parameters(run->arena, run->run_file, &run->posterior, preference, &run->problem));
    TRY(data_read(run, forecast));
    return step_cuts_make(run);
}

static Status make_inference(InferenceSession *session) {
    const Run *run = &session->run;
    const Settings *settings = &run->settings;
    Inference *inference = inference_create(&(Memory){.arena = run->arena, .backend = run->backend},
                                            &run->problem, settings->seed);
    inference->common.resampling =
        (NkResampling){(NkScheme)settings->islands.resampling, settings->islands.metropolis_steps};
    inference->common.threshold = settings->islands.threshold;
    if (session->inference) {
        inference->method = session->inference->method;
        inference->common.guidance = session->inference->common.guidance;
        inference->common.strict = session->inference->common.strict;
        inference->common.linearity = session->inference->common.linearity;
        inference->common.tests_linearity = session->inference->common.tests_linearity;
        inference->common.by_distributions = session->inference->common.by_distributions;
        *inference->round = *session->inference->round;
    }
    session->inference = inference;
    return comm_agree(run->backend->finish(run->backend));
}

Status inference_session_require_values(const InferenceSession *session) {
    const Run *run = &session->run;
    const Problem *problem = &run->problem;
    for (int i = 0; i < problem->unknowns; i++)
        if (isnan(problem->parameters[problem->unknown_place[i]]))
            return BAD_INPUT(
                run_place(run, tree_find(run->run_file, "parameters") ? "parameters" : "priors"),
                "`%s` needs a value for '%s'; add one under `parameters`. `nestor fit` can find it",
                run->command, run->model.params.elements.name[problem->unknown_place[i]]);
    return STATUS_OK;
}

Status inference_session_refuse_posterior(const InferenceSession *session) {
    const Run *run = &session->run;
    if (run->posterior.names.count == 0)
        return STATUS_OK;
    return BAD_INPUT(
        run->posterior.place,
        "`%s` takes the values under `parameters`, so priors_from would have no effect. "
        "Remove it, as with --set priors_from=, and give the estimates there",
        run->command);
}

const Proof *inference_session_proof(InferenceSession *session) {
    if (!session->has_proof)
        session->proof = proof_attempt(session->run.arena, &session->run.problem);
    session->has_proof = true;
    return &session->proof;
}

Status inference_session_start(InferenceSession *session, unsigned kernels, const char *key) {
    Run *run = &session->run;
    bool host_only = kernels & ~KERNELS_OF_A_GPU;
    if (host_only && run->options->device == DEVICE_GPU)
        return BAD_INPUT(run_place(run, key), "this %s runs on CPUs only; leave out --device gpu",
                         key);
    run->problem.kernels = kernels | KERNELS_BOOTSTRAP;
    session->inference = NULL;
    TRY(session->audited ? STATUS_OK : placement_choose(run, (Demand){.host_only = host_only}));
    TRY(make_inference(session));
    TRY(session->audited ? STATUS_OK
                         : capabilities_gather(session->inference, &session->capabilities));
    capabilities_take_proof(&session->capabilities, inference_session_proof(session));
    TRY(inference_session_require(session, NK_CANNOT_ORDER_ACTIONS, NULL));
    return step_cuts_admit(run, session->capabilities.traits);
}

bool inference_session_admits(const InferenceSession *session, int finding) {
    return session->capabilities.fault[finding].kind == NK_NO_FAULT;
}

Status inference_session_advise(const InferenceSession *session, Status status,
                                const char *advice) {
    if (status == STATUS_BAD_INPUT && advice)
        error_replace(arena_print(session->run.arena, "%s. %s", error_message(), advice));
    return status;
}

Status inference_session_require(const InferenceSession *session, int finding, const char *advice) {
    return inference_session_advise(session,
                                    fault_report(session->run.backend, &session->run.problem,
                                                 &session->capabilities.fault[finding], 1),
                                    advice);
}

Status inference_session_require_density(const InferenceSession *session) {
    bool simulates = model_hides_state(&session->run.model) &&
                     inference_session_admits(session, NK_CANNOT_SIMULATE) &&
                     inference_session_admits(session, NK_CANNOT_BLEND);
    return inference_session_require(
        session, NK_CANNOT_FILTER,
        simulates ? "filter.method enkf and transport need only to simulate it" : NULL);
}

bool inference_session_hides_noise(const InferenceSession *session) {
    return session->capabilities.traits & NK_HIDES_NOISE;
}

Status inference_session_split_moves(InferenceSession *session) {
    Run *run = &session->run;
    double moves = time_series_moves(run->problem.record);
    if (moves == run->problem.record->rows)
        return STATUS_OK;
    if (moves > MAX_TIME_POINTS)
        return BAD_INPUT(run_place(run, "time.step"),
                         "this method keeps every transition, and there are %.0f; the limit is %d, "
                         "so raise time.step",
                         moves, MAX_TIME_POINTS);
    TimeSeries *record = ARENA_NEW(run->arena, TimeSeries, 1);
    *record = time_series_by_move(run->arena, run->problem.record);
    run->problem.record = record;
    return make_inference(session);
}

typedef struct {
    Inference *inference;
    Creator create;
    const void *plan;
} Creation;

static void reserve(Memory *counter, const void *context) {
    const Creation *creation = context;
    Inference inference = *creation->inference;
    inference.backend = counter->backend;
    creation->create(counter, &inference, creation->plan);
}

Status inference_session_try_gpu(InferenceSession *session, Creator create, const void *plan,
                                 Workload workload) {
    Run *run = &session->run;
    Demand demand = {.reserve = reserve,
                     .context = &(Creation){session->inference, create, plan},
                     .sections = (const char *const[]){run->command, NULL},
                     .host_only = run->problem.kernels & ~KERNELS_OF_A_GPU,
                     .workload = workload};
    return placement_try_gpu(run, demand) ? make_inference(session) : STATUS_OK;
}

Status inference_session_create(InferenceSession *session, Creator create, const void *plan,
                                void **method) {
    Run *run = &session->run;
    TRY(placement_require_room(run,
                               (Demand){.reserve = reserve,
                                        .context = &(Creation){session->inference, create, plan},
                                        .sections = (const char *const[]){run->command, NULL}}));
    if (method)
        *method = create(&(Memory){.arena = run->arena, .backend = run->backend},
                         session->inference, plan);
    return STATUS_OK;
}

void inference_session_describe_data(const InferenceSession *session, Summary *summary, int width) {
    const TimeSeries *record = session->run.problem.record;
    DataDescription data = {.path = record->path,
                            .time_column = record->time_column,
                            .rows = time_series_data_rows(record),
                            .series = record->origin[record->rows - 1].series + 1,
                            .step = session->run.model.state.line ? record->step : 0,
                            .cut_at_inputs = record->cuts > 0};
    summary_data(summary, &data, width);
}

void inference_session_summarise(const InferenceSession *session, Summary *summary,
                                 double seconds) {
    const Inference *inference = session->inference;
    inference_session_describe_data(session, summary, 16);
    if (session->step_warning) {
        summary_text(summary, "step_warning", session->step_warning);
        summary_line(summary, "%-16s %s", "warning", session->step_warning);
    }
    summary_number(summary, "particle_steps", inference->particle_steps);
    summary_number(summary, "particle_steps_per_second", inference->particle_steps / seconds);
    if (inference->setbacks.invalid == 0)
        return;
    summary_number(summary, "invalid.filters", inference->setbacks.invalid);
    summary_text(summary, "invalid.first", inference->setbacks.first_invalid);
    summary_line(
        summary,
        "\nIn %.0f filters some particle met a bad number, and lost its weight. The first:\n%s",
        inference->setbacks.invalid, inference->setbacks.first_invalid);
}
