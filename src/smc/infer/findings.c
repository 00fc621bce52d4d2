#include "smc/infer/findings.h"

#include "comm/comm.h"
#include "model/fault.h"
#include "smc/infer/swarms.h"

enum { TRIALS = 16 };

/* A draw from the prior, short of where a scale would round to 0. The first has the run file's
 * values. */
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

/* The root does the work, one trial at a time, so that the verdict does not depend on the machine.
 */
static void audit(const Inference *inference, Findings *findings) {
    const Backend *backend = inference->backend;
    const Problem *problem = inference->problem;
    size_t size = (size_t)problem->model->params.elements.count;
    Arena arena = {0};
    Memory memory = {.arena = &arena, .backend = backend};
    double *parameters = ARENA_NEW(&arena, double, size * 2 * TRIALS);
    double position[PROBLEM_MOST_UNKNOWNS];
    NkCue cue[TRIALS];
    for (int i = 0; i < 2 * TRIALS; i++) {
        trial_position(inference, i, position);
        position_parameters(problem, position, NK_ROW(parameters, i, size));
        cue[i / 2] = (NkCue){0, i / 2};
    }
    NkSwarmArgs args = inference->common;
    args.model.batch.rows = 1;
    args.probes = 2;
    args.parameters = memory_upload(&memory, parameters, size * 2 * TRIALS, sizeof(double));
    args.cue = memory_upload(&memory, cue, TRIALS, sizeof(NkCue));
    args.fault = DEVICE_SCRATCH(&memory, NkFault, 1, NK_FINDINGS);
    args.traits = DEVICE_ARRAY(&memory, int, 1, 1);
    for (int i = 0; i < TRIALS; i++, args.cue++, args.parameters += 2 * size) {
        enum { SHORT_RUN = 64 };
        args.end = i == 0 || args.record.rows < SHORT_RUN ? args.record.rows : SHORT_RUN;
        launch_swarm_audit(backend, &args);
    }
    backend->download(backend, findings->fault, args.fault, sizeof findings->fault);
    backend->download(backend, &findings->traits, args.traits, sizeof findings->traits);
    arena_release(&arena);
}

Status findings_gather(Inference *inference, Findings *findings) {
    if (comm_is_root())
        audit(inference, findings);
    comm_share(findings, sizeof *findings);
    inference->common.outcomes = !(findings->traits & NK_HAS_FACTOR);
    return comm_agree(inference->backend->finish(inference->backend));
}

Status findings_require_linear(const Inference *inference, const Findings *findings) {
    TRY(fault_report(inference->backend, inference->problem, &findings->fault[NK_CANNOT_LINEARISE],
                     1));
    Inference trial = *inference;
    trial.engine = ENGINE_KALMAN;
    trial.common.strict = false;
    Arena arena = {0};
    int count = inference->problem->unknowns > 0 ? TRIALS : 1;
    Swarms *swarms = swarms_create(&(Memory){.arena = &arena, .backend = inference->backend},
                                   &trial, (SwarmShape){.count = count, .kalman = true});
    double position[PROBLEM_MOST_UNKNOWNS];
    for (int i = 0; i < count; i++) {
        trial_position(inference, i, position);
        swarms_place(swarms, i, 0, position);
    }
    swarms_upload(swarms);
    swarms_run(swarms, KERNEL_kalman_filter, 0, inference->record->rows);
    Status status = swarms_confer(swarms);
    arena_release(&arena);
    return status;
}
