#include "session/inference_session.h"

#include "comm/comm.h"
#include "io/checkpoint.h"
#include "io/csv/data_file.h"
#include "io/output.h"
#include "model/fault.h"
#include "session/step_cuts.h"

#include <string.h>

Status inference_session_bind(InferenceSession *session, const char *command,
                              ParameterPreference preference, int forecast) {
    Run *run = &session->run;
    run->command = command;
    run->problem = (Problem){.model = &run->model};
    if (!settings_given(&run->settings, "data"))
        return BAD_INPUT(run_location(run, "data"),
                         "`%s` needs data; name a CSV file, as in `data: flow.csv`", command);
    TRY(binding_read_parameters(run->arena, run->run_file, &run->posterior, preference,
                                &run->problem));
    TRY(binding_read_actions(run->arena, run->run_file, true, &run->problem));
    binding_read_integration(&run->settings, &run->problem);
    TRY(data_file_read(run, forecast));
    /* `check` and the like bind a command that they will not run. A bad output is refused later. */
    const char *output = NULL;
    if (strcmp(command, context_current()->command) == 0 &&
        output_choose_for_root(run, "h5", &output) == STATUS_OK)
        checkpoint_keep_method(run, output);
    return step_cuts_make(run);
}

static Status make_inference(InferenceSession *session) {
    const Run *run = &session->run;
    const Settings *settings = &run->settings;
    Inference *inference = inference_create(&(Memory){.arena = run->arena, .backend = run->backend},
                                            &run->problem, settings->seed);
    inference->base_args.resampling = (NkResampling){
        (NkResamplingScheme)settings->islands.resampling, settings->islands.metropolis_steps};
    inference->base_args.threshold = settings->islands.threshold;
    if (session->inference) {
        inference->method = session->inference->method;
        inference->base_args.strict = session->inference->base_args.strict;
        inference->base_args.options = session->inference->base_args.options;
        *inference->round = *session->inference->round;
    }
    session->inference = inference;
    return comm_agree(run->backend->finish(run->backend));
}

Status inference_session_require_values(const InferenceSession *session) {
    const Run *run = &session->run;
    const Problem *problem = &run->problem;
    for (int i = 0; i < problem->unknowns; i++)
        if (isnan(problem->parameters[problem->unknown_index[i]]))
            return BAD_INPUT(
                run_location(run, settings_given(&run->settings, "parameters") ? "parameters"
                                                                               : "priors"),
                "`%s` needs a value for '%s'; add one under `parameters`. `nestor fit` can find it",
                run->command, run->model.params.elements.name[problem->unknown_index[i]]);
    return STATUS_OK;
}

Status inference_session_refuse_posterior(const InferenceSession *session) {
    const Run *run = &session->run;
    if (run->posterior.names.count == 0)
        return STATUS_OK;
    return BAD_INPUT(
        run->posterior.location,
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
    bool cpu_only = kernels & ~KERNELS_ON_GPU;
    if (cpu_only && run->options->device == NESTOR_DEVICE_GPU)
        return BAD_INPUT(run_location(run, key),
                         "this %s runs on CPUs only; leave out --device gpu", key);
    run->problem.kernels = kernels | KERNELS_BOOTSTRAP;
    session->inference = NULL;
    TRY(session->plan_only ? STATUS_OK
                           : placement_choose(run, (ResourceRequest){.cpu_only = cpu_only}));
    TRY(make_inference(session));
    TRY(session->plan_only ? STATUS_OK
                           : capabilities_gather(session->inference, &session->capabilities));
    if (session->capabilities.traits & NK_HAS_PULSES && !run->problem.rate_has_pulses) {
        run->problem.rate_has_pulses = true;
        TRY(make_inference(session));
    }
    capabilities_merge_proof(&session->capabilities, inference_session_proof(session));
    TRY(inference_session_require(session, NK_CANNOT_ORDER_ACTIONS, NULL));
    return step_cuts_validate(run, session->capabilities.traits);
}

bool inference_session_supports(const InferenceSession *session, int capability) {
    return session->capabilities.fault[capability].kind == NK_NO_FAULT;
}

Status inference_session_advise(const InferenceSession *session, Status status,
                                const char *advice) {
    if (status == STATUS_BAD_INPUT && advice)
        error_replace(arena_printf(session->run.arena, "%s. %s", error_message(), advice));
    return status;
}

Status inference_session_require(const InferenceSession *session, int capability,
                                 const char *advice) {
    return inference_session_advise(session,
                                    fault_report(session->run.backend, &session->run.problem,
                                                 &session->capabilities.fault[capability], 1),
                                    advice);
}

Status inference_session_require_all(const InferenceSession *session,
                                     const Requirement needs[MAX_REQUIREMENTS], bool advises) {
    for (int i = 0; i < MAX_REQUIREMENTS && needs[i].advice; i++)
        TRY(inference_session_require(session, needs[i].capability,
                                      advises ? needs[i].advice : NULL));
    return STATUS_OK;
}

Status inference_session_require_path_density(const InferenceSession *session, const char *advice) {
    TRY(inference_session_require(session, NK_CANNOT_SCORE_MOVES, advice));
    return inference_session_require(session, NK_CANNOT_VARY_PARAMETERS, advice);
}

Status inference_session_require_density(const InferenceSession *session) {
    bool can_simulate = model_has_hidden_state(&session->run.model) &&
                        inference_session_supports(session, NK_CANNOT_SIMULATE) &&
                        inference_session_supports(session, NK_CANNOT_SHIFT_STATES);
    return inference_session_require(
        session, NK_CANNOT_FILTER,
        can_simulate ? "filter.method enkf and transport need only to simulate it" : NULL);
}

bool inference_session_has_latent_noise(const InferenceSession *session) {
    return session->capabilities.traits & NK_HAS_LATENT_NOISE;
}

Status inference_session_split_substeps(InferenceSession *session) {
    Run *run = &session->run;
    double substeps = time_series_substeps(run->problem.series);
    if (substeps == run->problem.series->length)
        return STATUS_OK;
    if (substeps > MAX_TIME_POINTS)
        return BAD_INPUT(run_location(run, "time.step"),
                         "this method keeps every transition, and there are %.0f; the limit is %d, "
                         "so raise time.step",
                         substeps, MAX_TIME_POINTS);
    TimeSeries *series = ARENA_NEW(run->arena, TimeSeries, 1);
    *series = time_series_by_substep(run->arena, run->problem.series);
    run->problem.series = series;
    return make_inference(session);
}

static void reserve(Memory *counter, const void *context) {
    const InferenceSession *session = context;
    Inference inference = *session->inference;
    inference.backend = counter->backend;
    session->planned.create(counter, &inference, session->planned.plan);
}

Status inference_session_try_gpu(InferenceSession *session) {
    Run *run = &session->run;
    ResourceRequest request = {reserve, session, .cpu_only = run->problem.kernels & ~KERNELS_ON_GPU,
                               .workload = session->planned.workload};
    return placement_try_gpu(run, request) ? make_inference(session) : STATUS_OK;
}

Status inference_session_create(InferenceSession *session, void **method) {
    Run *run = &session->run;
    TRY(placement_require_memory(run, (ResourceRequest){reserve, .context = session}));
    if (method)
        *method = session->planned.create(&(Memory){.arena = run->arena, .backend = run->backend},
                                          session->inference, session->planned.plan);
    return STATUS_OK;
}

void inference_session_describe_data(const InferenceSession *session, Summary *summary, int width) {
    const TimeSeries *series = session->run.problem.series;
    DataDescription data = {.path = series->path,
                            .time_column = series->time_column,
                            .rows = time_series_data_rows(series),
                            .series = series->origin[series->length - 1].series_index + 1,
                            .step = session->run.model.state.line ? series->max_step : 0,
                            .cut_at_inputs = series->cuts > 0};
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
    if (inference->failures.invalid == 0)
        return;
    summary_number(summary, "invalid.filters", inference->failures.invalid);
    summary_number(summary, "invalid.particles", inference->failures.particles);
    summary_text(summary, "invalid.first", inference->failures.first_invalid);
    summary_line(summary,
                 "\nIn %.0f filters some particle met a bad number, and lost its weight (%.0f in "
                 "all). The first:\n%s",
                 inference->failures.invalid, inference->failures.particles,
                 inference->failures.first_invalid);
}
