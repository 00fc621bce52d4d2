/* The stages of a bootstrap filter over the hidden state and the unknowns together. It simulates
 * INITIAL and TRANSITION, and never needs their densities. */
#ifndef NK_DESIGN_BELIEF_H
#define NK_DESIGN_BELIEF_H

#include "kernel/particles/inner_blocks.h"
#include "kernel/particles/moves.h"

NESTOR_INLINE bool nk_is_depleted(NkInnerSet cloud) {
    return nk_effective_size(cloud) < 0.5 * cloud.size;
}

/* Resamples the set, and then jitters the unknowns if the update asks for that. */
NK_STAGE void nk_renew_belief(const NkUpdate *given) {
    NkUpdate own = *given;
    NkUpdate *update = &own;
    NkInnerSet cloud = update->cloud;
    bool jitters = NK_UNKNOWNS > 0 && update->jitters;
    NkShape shape = jitters ? nk_fit_cloud(update, 1) : nk_shape(update->scratch, 0);
    nk_resample_cloud(update, nestor_random_unit(&update->stream));
    if (!jitters)
        return;
    nk_propose_jitter(update, shape);
    for (int i = 0; i < NK_UNKNOWNS; i++)
        nk_copy(NK_ROW(cloud.position, i, cloud.size),
                NK_ROW(update->scratch->trial_position, i, cloud.size), cloud.size);
    nk_place_cloud(update);
}

/* Advances the stream past the random numbers that resampling and jitter use, whether or not they
 * ran. Filters that share a stream then stay synchronised. */
NESTOR_INLINE void nk_skip_renewal(NkUpdate *update) {
    update->stream.counter.w0 += (uint32_t)(NK_UNKNOWNS * update->cloud.size) + 1;
}

/* Reruns the first invalid particle as a traced call, and records its fault. */
NK_COLD void nk_explain_move(const NkUpdate *update, const NkBlockInputs *shared,
                             const double *spoilt) {
    int lane = 0;
    while (spoilt[lane] == 0)
        lane++;
    NkParameters parameters = nk_cloud_parameters(&update->model->problem, update->cloud, lane);
    NkBlockInputs scene = nk_member_scene(shared, update->cloud, lane);
    NkCall call = {update->last == 0 ? NK_INITIAL : NK_TRANSITION, update->last, &scene,
                   &parameters};
    NestorStream stream = nk_member_stream(&update->stream, lane);
    double next[NK_AT_MIN_ONE(NK_STATE_SIZE)];
    if (nk_simulate(&call, &stream, false, next, update->model->fault))
        nk_raise(update->model->fault, NK_FAULT_NOT_FINITE, &call, NULL, -1);
}

/* Propagates the hidden states to the update's last step. With `strict`, a state that is not finite
 * is a fault, and the result is false. */
NK_STAGE bool nk_predict(NkUpdate *update, bool strict) {
    const NkModelArgs *model = update->model;
    NkInnerSet cloud = update->cloud;
    int step = update->last;
    for (int i = 0; i < NK_HIDDEN_SIZE; i++)
        if (step == 0 || model->problem.kept[i] == 0)
            nk_fill(NK_ROW(cloud.state, i, cloud.size), 0, cloud.size);
    NkBlockInputs scene =
        nk_scene(model, update->row, step, step == 0 ? NK_INITIAL : NK_TRANSITION, NULL);
    double *spoilt = update->scratch->fresh;
    NkSubsteps substeps = nk_start_substeps(model, update->row, step, scene.time);
    while (NK_HIDDEN_SIZE > 0 && nk_next_substep(&model->problem, &substeps, &scene)) {
        nk_move_members(update, &scene, spoilt);
        if (strict && nk_weighted_mean(spoilt, cloud.weight, cloud.size) != 0) {
            nk_sync();
            if (nk_leads())
                nk_explain_move(update, &scene, spoilt);
            return false;
        }
        update->stream.counter.w0 += (uint32_t)cloud.size;
    }
    return true;
}

/* Gives zero likelihood to the particles whose log-likelihood is NaN or +inf. */
NESTOR_INLINE void nk_rule_out_undefined(const NkUpdate *update) {
    double *fresh = update->scratch->fresh;
    NK_LANES (lane, update->cloud.size & -NK_VECTOR) {
        fresh[lane] = fresh[lane] < INFINITY ? fresh[lane] : -INFINITY;
    }
}

/* Reweights the set by scratch->log_increment. If the largest increment is not finite, the set is
 * unchanged and the result is all NaN. */
NK_STAGE NkTilt nk_weigh_belief(const NkUpdate *update) {
    const NkScratch *scratch = update->scratch;
    NkTilt tilt = {NAN, NAN, NAN, NAN};
    double peak = nk_peak(update->cloud, scratch->fresh);
    if (!nestor_finite(peak))
        return tilt;
    tilt = nk_tilt(update->cloud, scratch->fresh, peak, 1, scratch->trial_weight);
    nk_adopt_tilt(update->cloud, scratch->trial_weight, tilt);
    return tilt;
}

#endif
