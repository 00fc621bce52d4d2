/* Tests whether a step of TRANSITION can be subdivided. Only one member of a team calls it. */
#ifndef NK_MODEL_STEP_PROBE_H
#define NK_MODEL_STEP_PROBE_H

#include "kernel/model/trace.h"

/* Returns NK_JUMPS if the state keeps changing over steps of almost zero length, as when each step
 * adds a dose; otherwise 0. The first tiny step is not judged, since it may set fields that are
 * functions of the others. */
NK_COLD int nk_probe_step(const NkCall *call, NestorStream stream) {
    NkBlockInputs scene = *call->scene;
    NkCall probe = {call->block, call->step, &scene, call->parameters};
    NkTrace whole;
    NkTrace part;
    int traits = 0;
    nk_trace(call, &stream, NULL, &whole);
    scene.dt *= 1e-24;
    nk_trace(&probe, &stream, NULL, &part);
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        if (!nestor_finite(part.fields[i]))
            return traits;
        scene.state[i] = part.fields[i];
    }
    nk_trace(&probe, &stream, NULL, &part);
    for (int i = 0; i < NK_STATE_SIZE; i++) {
        double start = call->scene->state[i];
        double size = fabs(whole.fields[i] - start) + fabs(scene.state[i] - start);
        if (size > 0 &&
            fabs(part.fields[i] - scene.state[i]) > 1e-5 * size + 1e-9 * fabs(scene.state[i]))
            traits |= NK_JUMPS;
    }
    return traits;
}

#endif
