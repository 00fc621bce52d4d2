#include "smc/filter/capabilities.h"

#include "comm/comm.h"
#include "model/fault.h"
#include "smc/filter/likelihood.h"
#include "smc/filter/observation_rules.h"

enum { TRIALS = 16 };

/* Draws unconstrained parameters from the prior, but not so far out that a scale would round to 0.
 * Draw 0 keeps the run file's values. */
static void trial_parameters(const Inference *inference, int index, double *unconstrained) {
    const Problem *problem = inference->problem;
    NestorStream stream = inference_stream(inference, 0, index);
    transform_draw_prior(problem, &stream, unconstrained);
    for (int i = 0; i < problem->unknowns; i++)
        if (!nk_has_real_support(problem->prior[i]) && fabs(unconstrained[i]) > 30)
            unconstrained[i] = copysign(30 * nestor_random_uniform(&stream), unconstrained[i]);
    if (index == 0)
        transform_given_values(problem, unconstrained);
}

/* The root runs the audit, one trial at a time, so that the result does not depend on the machine.
 * Sets the time series' rules, and returns as observation_rules_decide does. */
static int audit(const Inference *inference, Capabilities *capabilities) {
    const Backend *backend = inference->backend;
    const Problem *problem = inference->problem;
    size_t size = (size_t)problem->model->params.elements.count;
    SCOPED_ARENA(arena);
    Memory memory = {.arena = &arena, .backend = backend};
    double *parameters = ARENA_NEW(&arena, double, size * 2 * TRIALS);
    double unconstrained[PROBLEM_MAX_UNKNOWNS];
    NkRandomKey key[TRIALS];
    for (int i = 0; i < 2 * TRIALS; i++) {
        trial_parameters(inference, i, unconstrained);
        transform_parameters(problem, unconstrained, NK_ROW(parameters, i, size));
        key[i / 2] = (NkRandomKey){0, i / 2};
    }
    NkFilterBatchArgs args = inference->base_args;
    args.model.batch.rows = 1;
    args.parameter_sets = 2;
    args.parameters = memory_upload(&memory, parameters, size * 2 * TRIALS, sizeof(double));
    args.key = memory_upload(&memory, key, TRIALS, sizeof(NkRandomKey));
    args.fault = DEVICE_SCRATCH(&memory, NkFault, 1, NK_CAPABILITY_COUNT);
    args.options.audit.traits = DEVICE_ARRAY(&memory, int, 1, 1);
    size_t fields = (size_t)inference->series->observation_size;
    NkFieldUse *use = field_uses_create(&arena, problem);
    args.options.audit.use = (NkFieldUse *)memory_upload(&memory, use, fields, sizeof *use);
    args.series.rule = DEVICE_ARRAY(&memory, NkFieldRule, 1, fields);
    for (int i = 0; i < TRIALS; i++, args.key++, args.parameters += 2 * size) {
        enum { SHORT_RUN = 64 };
        args.end = i == 0 || args.series.length < SHORT_RUN ? args.series.length : SHORT_RUN;
        launch_filter_audit(backend, &args);
    }
    backend->download(backend, capabilities->fault, args.fault, sizeof capabilities->fault);
    backend->download(backend, &capabilities->traits, args.options.audit.traits,
                      sizeof capabilities->traits);
    backend->download(backend, use, args.options.audit.use, fields * sizeof *use);
    return observation_rules_decide(problem, use, capabilities->traits, inference->series->rule);
}

/* The audit's few particles may have missed the states in which a column is sampled. So the column
 * is reported as unused only if full filters cannot explain its first datum at any of the trial
 * parameters. */
static Status confirm_unused(const Inference *inference, int column, Capabilities *capabilities) {
    enum { PARTICLES = 4096 };
    const TimeSeries *series = inference->series;
    int unknowns = inference->problem->unknowns;
    int time_index = 0;
    while (isnan(NK_ROW(series->observation, time_index, series->observation_size)[column]))
        time_index++;
    Inference trial = *inference;
    double round = 0;
    trial.method = &filter_bootstrap;
    trial.round = &round;
    trial.base_args.threshold = 0.5;
    trial.base_args.strict = false;
    double unconstrained[TRIALS * PROBLEM_MAX_UNKNOWNS];
    double log_likelihood[TRIALS];
    for (int i = 0; i < TRIALS; i++)
        trial_parameters(inference, i, NK_ROW(unconstrained, i, unknowns));
    int particles = capabilities->traits & NK_HAS_LATENT_NOISE ? PARTICLES : NK_VECTOR;
    Status status = likelihood_replicates(
        &trial, (LikelihoodRequest){unconstrained, TRIALS, particles, 1, time_index + 1},
        log_likelihood);
    TRY(status == STATUS_BAD_INPUT ? STATUS_OK : status);
    if (status == STATUS_OK &&
        sample_log_mean_exp((Sample){log_likelihood, TRIALS, 1}).value > -INFINITY)
        return STATUS_OK;
    NkFault never = {
        .kind = NK_FAULT_NEVER_SAMPLED, .block = NK_OBSERVE, .field = column, .step = time_index};
    capabilities->fault[NK_CANNOT_SIMULATE] = never;
    if (capabilities->fault[NK_CANNOT_FILTER].kind == NK_NO_FAULT)
        capabilities->fault[NK_CANNOT_FILTER] = never;
    return STATUS_OK;
}

Status capabilities_gather(Inference *inference, Capabilities *capabilities) {
    const Backend *backend = inference->backend;
    const TimeSeries *series = inference->series;
    size_t bytes = (size_t)series->observation_size * sizeof *series->rule;
    int unused = comm_is_root() ? audit(inference, capabilities) : -1;
    comm_broadcast(capabilities, sizeof *capabilities);
    comm_broadcast(&unused, sizeof unused);
    comm_broadcast(series->rule, bytes);
    backend->upload(backend, (void *)inference->base_args.series.rule, series->rule, bytes);
    TRY(comm_agree(backend->finish(backend)));
    return unused < 0 ? STATUS_OK : confirm_unused(inference, unused, capabilities);
}

void capabilities_merge_proof(Capabilities *capabilities, const Proof *proof) {
    for (int i = 0; i < NK_CAPABILITY_COUNT; i++)
        if (capabilities->fault[i].kind == NK_NO_FAULT)
            capabilities->fault[i] = proof->fault[i];
    capabilities->traits |= proof->noiseless ? 0 : NK_HAS_LATENT_NOISE;
}

Status capabilities_require_linear(const Inference *inference, const Capabilities *capabilities,
                                   const Proof *proof) {
    TRY(fault_report(inference->backend, inference->problem,
                     &capabilities->fault[NK_CANNOT_LINEARISE], 1));
    TRY(fault_report(inference->backend, inference->problem, &proof->nonlinear, 1));
    if (proof->linear)
        return STATUS_OK;
    Inference trial = *inference;
    trial.method = &filter_kalman;
    trial.base_args.options.kalman.tests_linearity = true;
    trial.base_args.strict = false;
    SCOPED_ARENA(arena);
    int count = inference->problem->unknowns > 0 ? TRIALS : 1;
    FilterBatch *filters =
        filter_batch_create(&(Memory){.arena = &arena, .backend = inference->backend}, &trial,
                            (FilterBatchShape){.count = count, .kalman = true});
    double unconstrained[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < count; i++) {
        trial_parameters(inference, i, unconstrained);
        filter_batch_set_parameters(filters, i, 0, unconstrained);
    }
    filter_batch_upload(filters);
    filter_batch_run(filters, KERNEL_kalman_filter, 0, inference->series->length);
    return filter_batch_gather_status(filters);
}
