/* Tests whether a step of TRANSITION can be subdivided. Only one member of a team calls it. */
#ifndef NK_MODEL_STEP_PROBE_H
#define NK_MODEL_STEP_PROBE_H

#include "kernel/model/trace.h"

/* Returns NK_JUMPS if the state keeps changing over steps of almost zero length, as when each step
 * adds a dose; otherwise 0. The first tiny step is not judged, since it may set fields that are
 * functions of the others. */
NK_COLD int nk_probe_step(const NkCall *call, NestorStream stream) {
    NkBlockInputs inputs = *call->inputs;
    NkCall probe = {call->block, call->step, &inputs, call->parameters};
    NkTrace full_step;
    NkTrace tiny_step;
    int traits = 0;
    nk_trace(call, &stream, NULL, &full_step);
    inputs.dt *= 1e-24;
    nk_trace(&probe, &stream, NULL, &tiny_step);
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        if (!nestor_finite(tiny_step.fields[i]))
            return traits;
        inputs.state[i] = tiny_step.fields[i];
    }
    inputs.impulse = 0;
    nk_trace(&probe, &stream, NULL, &tiny_step);
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        double start = call->inputs->state[i];
        double scale = fabs(full_step.fields[i] - start) + fabs(inputs.state[i] - start);
        if (scale > 0 && fabs(tiny_step.fields[i] - inputs.state[i]) >
                             1e-5 * scale + 1e-9 * fabs(inputs.state[i]))
            traits |= NK_JUMPS;
    }
    return traits;
}

#endif
