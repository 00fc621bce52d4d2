#include "session/inference_session.h"

#include "comm/comm.h"
#include "io/csv/data_file.h"
#include "model/fault.h"
#include "session/step_cuts.h"

Status study_bind(Study *study, const char *command, Preference preference, int forecast) {
    Job *job = &study->job;
    job->command = command;
    job->problem = (Problem){.model = &job->model};
    if (!tree_find(job->run, "data"))
        return BAD_INPUT(job->run->place,
                         "`%s` needs data; name a CSV file, as in `data: flow.csv`", command);
    TRY(bind_parameters(job->arena, job->run, &job->posterior, preference, &job->problem));
    TRY(data_read(job, forecast));
    return step_cuts_make(job);
}

static Status make_inference(Study *study) {
    const Job *job = &study->job;
    const Settings *settings = &job->settings;
    Inference *inference = inference_create(&(Memory){.arena = job->arena, .backend = job->backend},
                                            &job->problem, settings->seed);
    inference->common.resampling =
        (NkResampling){(NkScheme)settings->islands.resampling, settings->islands.metropolis_steps};
    inference->common.threshold = settings->islands.threshold;
    if (study->inference) {
        inference->engine = study->inference->engine;
        inference->common.guidance = study->inference->common.guidance;
        inference->common.strict = study->inference->common.strict;
        inference->common.linearity = study->inference->common.linearity;
        inference->common.tests_linearity = study->inference->common.tests_linearity;
        inference->common.by_laws = study->inference->common.by_laws;
        *inference->round = *study->inference->round;
    }
    study->inference = inference;
    return comm_agree(job->backend->finish(job->backend));
}

Status study_require_values(const Study *study) {
    const Job *job = &study->job;
    const Problem *problem = &job->problem;
    for (int i = 0; i < problem->unknowns; i++)
        if (isnan(problem->parameters[problem->unknown_place[i]]))
            return BAD_INPUT(
                job_place(job, tree_find(job->run, "parameters") ? "parameters" : "priors"),
                "`%s` needs a value for '%s'; add one under `parameters`. `nestor fit` can find it",
                job->command, job->model.params.elements.name[problem->unknown_place[i]]);
    return STATUS_OK;
}

Status study_refuse_posterior(const Study *study) {
    const Job *job = &study->job;
    if (job->posterior.names.count == 0)
        return STATUS_OK;
    return BAD_INPUT(
        job->posterior.place,
        "`%s` takes the values under `parameters`, so priors_from would have no effect. "
        "Remove it, as with --set priors_from=, and give the estimates there",
        job->command);
}

const Proof *study_proof(Study *study) {
    if (!study->has_proof)
        study->proof = proof_attempt(study->job.arena, &study->job.problem);
    study->has_proof = true;
    return &study->proof;
}

Status study_start(Study *study, unsigned kernels, const char *key) {
    Job *job = &study->job;
    bool host_only = kernels & ~KERNELS_OF_A_GPU;
    if (host_only && job->options->device == DEVICE_GPU)
        return BAD_INPUT(job_place(job, key), "this %s runs on CPUs only; leave out --device gpu",
                         key);
    job->problem.kernels = kernels | KERNELS_SWARM;
    study->inference = NULL;
    TRY(study->audited ? STATUS_OK : placement_choose(job, (Demand){.host_only = host_only}));
    TRY(make_inference(study));
    TRY(study->audited ? STATUS_OK : findings_gather(study->inference, &study->findings));
    findings_take_proof(&study->findings, study_proof(study));
    TRY(study_require(study, NK_CANNOT_ORDER_ACTIONS, NULL));
    return step_cuts_admit(job, study->findings.traits);
}

bool study_admits(const Study *study, int finding) {
    return study->findings.fault[finding].kind == NK_NO_FAULT;
}

Status study_advise(const Study *study, Status status, const char *advice) {
    if (status == STATUS_BAD_INPUT && advice)
        error_replace(arena_print(study->job.arena, "%s. %s", error_message(), advice));
    return status;
}

Status study_require(const Study *study, int finding, const char *advice) {
    return study_advise(
        study,
        fault_report(study->job.backend, &study->job.problem, &study->findings.fault[finding], 1),
        advice);
}

Status study_require_density(const Study *study) {
    bool simulates = model_hides_state(&study->job.model) &&
                     study_admits(study, NK_CANNOT_SIMULATE) &&
                     study_admits(study, NK_CANNOT_BLEND);
    return study_require(study, NK_CANNOT_FILTER,
                         simulates ? "filter.method enkf and transport need only to simulate it"
                                   : NULL);
}

bool study_hides_noise(const Study *study) {
    return study->findings.traits & NK_HIDES_NOISE;
}

Status study_split_moves(Study *study) {
    Job *job = &study->job;
    double moves = record_moves(job->problem.record);
    if (moves == job->problem.record->rows)
        return STATUS_OK;
    if (moves > RECORD_MOST_ROWS)
        return BAD_INPUT(job_place(job, "time.step"),
                         "this method keeps every transition, and there are %.0f; the limit is %d, "
                         "so raise time.step",
                         moves, RECORD_MOST_ROWS);
    Record *record = ARENA_NEW(job->arena, Record, 1);
    *record = record_by_move(job->arena, job->problem.record);
    job->problem.record = record;
    return make_inference(study);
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

Status study_try_gpu(Study *study, Creator create, const void *plan, Workload workload) {
    Job *job = &study->job;
    Demand demand = {.reserve = reserve,
                     .context = &(Creation){study->inference, create, plan},
                     .sections = (const char *const[]){job->command, NULL},
                     .host_only = job->problem.kernels & ~KERNELS_OF_A_GPU,
                     .workload = workload};
    return placement_try_gpu(job, demand) ? make_inference(study) : STATUS_OK;
}

Status study_create(Study *study, Creator create, const void *plan, void **method) {
    Job *job = &study->job;
    TRY(placement_require_room(job,
                               (Demand){.reserve = reserve,
                                        .context = &(Creation){study->inference, create, plan},
                                        .sections = (const char *const[]){job->command, NULL}}));
    if (method)
        *method =
            create(&(Memory){.arena = job->arena, .backend = job->backend}, study->inference, plan);
    return STATUS_OK;
}

void study_describe_data(const Study *study, Summary *summary, int width) {
    const Record *record = study->job.problem.record;
    DataDescription data = {.path = record->path,
                            .time_column = record->time_column,
                            .rows = record_data_rows(record),
                            .series = record->origin[record->rows - 1].series + 1,
                            .step = study->job.model.state.line ? record->step : 0,
                            .cut_at_inputs = record->cuts > 0};
    summary_data(summary, &data, width);
}

void study_summarise(const Study *study, Summary *summary, double seconds) {
    const Inference *inference = study->inference;
    study_describe_data(study, summary, 16);
    if (study->step_warning) {
        summary_text(summary, "step_warning", study->step_warning);
        summary_line(summary, "%-16s %s", "warning", study->step_warning);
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
