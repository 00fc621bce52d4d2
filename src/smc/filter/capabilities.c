#include "smc/filter/capabilities.h"

#include "comm/comm.h"
#include "model/fault.h"
#include "smc/filter/likelihood.h"
#include "smc/filter/observation_rules.h"

enum { TRIALS = 16 };

/* Draws unconstrained parameters from the prior, but not so far out that a scale would round to 0.
 * Draw 0 keeps the run file's values. */
static void trial_position(const Inference *inference, int index, double *position) {
    const Problem *problem = inference->problem;
    NestorStream stream = inference_stream(inference, 0, index);
    position_draw(problem, &stream, position);
    for (int i = 0; i < problem->unknowns; i++)
        if (!nk_on_whole_line(problem->prior[i]) && fabs(position[i]) > 30)
            position[i] = copysign(30 * nestor_random_unit(&stream), position[i]);
    if (index == 0)
        position_take_values(problem, position);
}

/* The root runs the audit, one trial at a time, so that the result does not depend on the machine.
 * Sets the time series' rules, and returns as observation_rules_decide does. */
static int audit(const Inference *inference, Capabilities *capabilities) {
    const Backend *backend = inference->backend;
    const Problem *problem = inference->problem;
    size_t size = (size_t)problem->model->params.elements.count;
    Arena arena = {0};
    Memory memory = {.arena = &arena, .backend = backend};
    double *parameters = ARENA_NEW(&arena, double, size * 2 * TRIALS);
    double position[PROBLEM_MAX_UNKNOWNS];
    NkRandomKey cue[TRIALS];
    for (int i = 0; i < 2 * TRIALS; i++) {
        trial_position(inference, i, position);
        position_parameters(problem, position, NK_ROW(parameters, i, size));
        cue[i / 2] = (NkRandomKey){0, i / 2};
    }
    NkFilterBatchArgs args = inference->common;
    args.model.batch.rows = 1;
    args.probes = 2;
    args.parameters = memory_upload(&memory, parameters, size * 2 * TRIALS, sizeof(double));
    args.cue = memory_upload(&memory, cue, TRIALS, sizeof(NkRandomKey));
    args.fault = DEVICE_SCRATCH(&memory, NkFault, 1, NK_FINDINGS);
    args.traits = DEVICE_ARRAY(&memory, int, 1, 1);
    size_t fields = (size_t)inference->record->seen_size;
    NkFieldUse *use = field_uses_create(&arena, problem);
    args.use = (NkFieldUse *)memory_upload(&memory, use, fields, sizeof *use);
    args.record.rule = DEVICE_ARRAY(&memory, NkFieldRule, 1, fields);
    for (int i = 0; i < TRIALS; i++, args.cue++, args.parameters += 2 * size) {
        enum { SHORT_RUN = 64 };
        args.end = i == 0 || args.record.rows < SHORT_RUN ? args.record.rows : SHORT_RUN;
        launch_filter_audit(backend, &args);
    }
    backend->download(backend, capabilities->fault, args.fault, sizeof capabilities->fault);
    backend->download(backend, &capabilities->traits, args.traits, sizeof capabilities->traits);
    backend->download(backend, use, args.use, fields * sizeof *use);
    int unused =
        observation_rules_decide(problem, use, capabilities->traits, inference->record->rule);
    arena_release(&arena);
    return unused;
}

/* The audit's few particles may have missed the states in which a column is sampled. So the column
 * is reported as unused only if full filters cannot explain its first datum at any of the trial
 * parameters. */
static Status confirm_unused(const Inference *inference, int column, Capabilities *capabilities) {
    enum { PARTICLES = 4096 };
    const TimeSeries *record = inference->record;
    int unknowns = inference->problem->unknowns;
    int row = 0;
    while (isnan(NK_ROW(record->seen, row, record->seen_size)[column]))
        row++;
    Inference trial = *inference;
    double round = 0;
    trial.method = FILTER_BOOTSTRAP;
    trial.round = &round;
    trial.common.threshold = 0.5;
    trial.common.strict = false;
    double position[TRIALS * PROBLEM_MAX_UNKNOWNS];
    double value[TRIALS];
    for (int i = 0; i < TRIALS; i++)
        trial_position(inference, i, NK_ROW(position, i, unknowns));
    int particles = capabilities->traits & NK_HIDES_NOISE ? PARTICLES : NK_VECTOR;
    Status status =
        likelihood_each(&trial, (Trials){position, TRIALS, particles, 1, row + 1}, value);
    TRY(status == STATUS_BAD_INPUT ? STATUS_OK : status);
    if (status == STATUS_OK && sample_log_mean((Sample){value, TRIALS, 1}).value > -INFINITY)
        return STATUS_OK;
    NkFault never = {
        .kind = NK_FAULT_NEVER_SAMPLED, .block = NK_OBSERVE, .field = column, .step = row};
    capabilities->fault[NK_CANNOT_SIMULATE] = never;
    if (capabilities->fault[NK_CANNOT_FILTER].kind == NK_NO_FAULT)
        capabilities->fault[NK_CANNOT_FILTER] = never;
    return STATUS_OK;
}

Status capabilities_gather(Inference *inference, Capabilities *capabilities) {
    const Backend *backend = inference->backend;
    const TimeSeries *record = inference->record;
    size_t bytes = (size_t)record->seen_size * sizeof *record->rule;
    int unused = comm_is_root() ? audit(inference, capabilities) : -1;
    comm_broadcast(capabilities, sizeof *capabilities);
    comm_broadcast(&unused, sizeof unused);
    comm_broadcast(record->rule, bytes);
    backend->upload(backend, (void *)inference->common.record.rule, record->rule, bytes);
    TRY(comm_agree(backend->finish(backend)));
    return unused < 0 ? STATUS_OK : confirm_unused(inference, unused, capabilities);
}

void capabilities_take_proof(Capabilities *capabilities, const Proof *proof) {
    for (int i = 0; i < NK_FINDINGS; i++)
        if (capabilities->fault[i].kind == NK_NO_FAULT)
            capabilities->fault[i] = proof->fault[i];
    capabilities->traits |= proof->noiseless ? 0 : NK_HIDES_NOISE;
}

Status capabilities_require_linear(const Inference *inference, const Capabilities *capabilities,
                                   const Proof *proof) {
    TRY(fault_report(inference->backend, inference->problem,
                     &capabilities->fault[NK_CANNOT_LINEARISE], 1));
    TRY(fault_report(inference->backend, inference->problem, &proof->nonlinear, 1));
    if (proof->linear)
        return STATUS_OK;
    Inference trial = *inference;
    trial.method = FILTER_KALMAN;
    trial.common.tests_linearity = true;
    trial.common.strict = false;
    Arena arena = {0};
    int count = inference->problem->unknowns > 0 ? TRIALS : 1;
    FilterBatch *filters =
        filter_batch_create(&(Memory){.arena = &arena, .backend = inference->backend}, &trial,
                            (FilterBatchShape){.count = count, .kalman = true});
    double position[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < count; i++) {
        trial_position(inference, i, position);
        filter_batch_place(filters, i, 0, position);
    }
    filter_batch_upload(filters);
    filter_batch_run(filters, KERNEL_kalman_filter, 0, inference->record->rows);
    Status status = filter_batch_gather_status(filters);
    arena_release(&arena);
    return status;
}
