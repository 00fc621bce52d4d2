/* The bootstrap filter (Gordon, Salmond and Smith, 1993): resample, propagate, reweight. */
#ifndef NK_FILTER_BOOTSTRAP_H
#define NK_FILTER_BOOTSTRAP_H

#include "kernel/filter/propagate.h"
#include "kernel/filter/step_summary.h"

NESTOR_INLINE void nk_reset_weights(NkParticleSet *set) {
    nk_fill(set->weight, 1, set->size);
    set->status.weight_scale = 1.0 / set->size;
    set->status.ess = 1;
}

NESTOR_INLINE void nk_scale_into(double *out, const double *values, double scale, int count) {
    NK_LANES (lane, count & -NK_VECTOR) {
        out[lane] = scale * values[lane];
    }
}

/* Gives each particle its ancestor's state and extra rows, and resets the weights. */
NK_STAGE void nk_apply_ancestors(NkParticleSet *set) {
    nk_resample_rows(set->state, set->weight + set->args->memory_length, set->ancestor, set->spare,
                     set->size);
    nk_reset_weights(set);
}

NK_STAGE void nk_choose_ancestors(const NkParticleSet *set, int time_index) {
    int size = set->size;
    NestorStream stream = nk_filter_stream(set, NK_FOR_RESAMPLING, time_index, 0);
    nk_scale_into(set->cdf, set->weight, set->status.weight_scale, size);
    if (set->args->resampling.scheme == NK_SYSTEMATIC) {
        nk_systematic_resample(set->cdf, size, nestor_random_uniform(&stream), set->ancestor, size);
        return;
    }
    nk_sync();
    if (nk_is_leader()) {
        NkOffspring draw = {set->cdf, size, size, (int *)set->spare};
        nk_count_offspring(set->args->resampling, draw, stream);
        for (int parent = 0, child = 0; parent < size; parent++)
            for (int i = 0; i < draw.offspring[parent]; i++)
                set->ancestor[child++] = parent;
    }
    nk_sync();
}

/* Multiplies the weights by exp(log_increment). `peak` is the largest log increment, or -inf if the
 * filter is lost. */
NK_STAGE void nk_reweight(NkParticleSet *set, int time_index, double peak) {
    if (peak == -INFINITY) {
        set->status.log_likelihood = peak;
        set->status.lost_at = time_index;
        return;
    }
    NkReweighting reweighting =
        nk_multiply_weights(nk_weights(set), set->log_increment, peak, 1, set->weight);
    set->status.log_likelihood += reweighting.log_evidence;
    set->status.weight_scale = 1 / reweighting.total;
    set->status.ess = reweighting.ess / set->size;
}

/* Returns whether it resampled. At the start of a series the weights are only reset, unless the
 * particles carry parameters over from the previous series. */
NESTOR_INLINE bool nk_resample_if_needed(NkParticleSet *set, int time_index, bool has_parameters) {
    const NkFilterBatchArgs *args = set->args;
    if (time_index == 0 || (args->series.point[time_index].substeps == 0 && !has_parameters)) {
        nk_reset_weights(set);
        return false;
    }
    if (set->status.ess >= args->threshold - 1e-9)
        return false;
    nk_choose_ancestors(set, time_index);
    nk_apply_ancestors(set);
    return true;
}

NK_STAGE void nk_store_frame(const NkParticleSet *set, int time_index, bool resampled) {
    NkFrame frame = nk_frame(set->args, set->index, time_index);
    const int *ancestor = set->ancestor;
    nk_scale_into(frame.weight, set->weight, set->status.weight_scale, set->size);
    NK_LANES (lane, set->size) {
        frame.parent[lane] = resampled ? ancestor[lane] : lane;
    }
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_copy(NK_ROW(frame.state, i, set->size), NK_ROW(set->state, i, set->size), set->size);
}

NESTOR_INLINE void nk_bootstrap_step(NkParticleSet *set, int time_index) {
    bool resampled = nk_resample_if_needed(set, time_index, false);
    nk_reweight(set, time_index, nk_propagate_and_score(set, time_index, false));
    if (set->args->history)
        nk_store_frame(set, time_index, resampled);
}

/* Writes the step summary of one time, with `state` as the particles' states. */
NESTOR_INLINE void nk_report_step(const NkParticleSet *set, int time_index, const double *state) {
    const NkFilterBatchArgs *args = set->args;
    if (args->summary)
        nk_summarise_header(set, time_index);
    if (args->summary && !args->history && nk_is_alive(set))
        nk_summarise(set, time_index, state, set->weight, set->status.weight_scale,
                     set->status.ess > 0.4);
}

NESTOR_INLINE void nk_bootstrap_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet set = nk_open_set(args, index);
    for (int time_index = args->first; time_index < args->end; time_index++) {
        if (nk_is_alive(&set))
            nk_bootstrap_step(&set, time_index);
        nk_report_step(&set, time_index, set.state);
    }
    nk_close_set(&set);
}

#endif
