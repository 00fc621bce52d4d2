/* The bootstrap filter (Gordon, Salmond and Smith, 1993): resample, propagate, reweight. */
#ifndef NK_FILTER_BOOTSTRAP_H
#define NK_FILTER_BOOTSTRAP_H

#include "kernel/filter/propagate.h"
#include "kernel/filter/step_summary.h"

NESTOR_INLINE void nk_reset_weights(NkFilter *filter) {
    nk_fill(filter->set.weight, 1, filter->set.size);
    filter->set.weight_scale = 1.0 / filter->set.size;
    filter->ess = 1;
}

NESTOR_INLINE void nk_scale_into(double *out, const double *values, double scale, int count) {
    NK_LANES (lane, count & -NK_VECTOR) {
        out[lane] = scale * values[lane];
    }
}

/* Gives each particle its ancestor's state and extra rows, and resets the weights. */
NK_STAGE void nk_apply_ancestors(NkFilter *filter) {
    nk_resample_rows(filter->set.state, filter->set.weight + filter->args->memory_length,
                     filter->ancestor, filter->spare, filter->set.size);
    nk_reset_weights(filter);
}

NK_STAGE void nk_choose_ancestors(const NkFilter *filter, int time_index) {
    int size = filter->set.size;
    NestorStream stream = nk_filter_stream(filter, NK_FOR_RESAMPLING, time_index, 0);
    nk_scale_into(filter->cdf, filter->set.weight, filter->set.weight_scale, size);
    if (filter->args->resampling.scheme == NK_SYSTEMATIC) {
        nk_systematic_resample(filter->cdf, size, nestor_random_uniform(&stream), filter->ancestor,
                               size);
        return;
    }
    nk_sync();
    if (nk_is_leader()) {
        NkOffspring draw = {filter->cdf, size, size, (int *)filter->spare};
        nk_count_offspring(filter->args->resampling, draw, stream);
        for (int parent = 0, child = 0; parent < size; parent++)
            for (int i = 0; i < draw.offspring[parent]; i++)
                filter->ancestor[child++] = parent;
    }
    nk_sync();
}

/* Multiplies the weights by exp(log_increment). `peak` is the largest log increment, or -inf if the
 * filter is lost. */
NK_STAGE void nk_reweight(NkFilter *filter, int time_index, double peak) {
    if (peak == -INFINITY) {
        filter->log_likelihood = peak;
        filter->lost_at = time_index;
        return;
    }
    NkReweighting reweighting =
        nk_multiply_weights(filter->set, filter->log_increment, peak, 1, filter->set.weight);
    filter->log_likelihood += reweighting.log_evidence;
    filter->set.weight_scale = 1 / reweighting.total;
    filter->ess = reweighting.ess / filter->set.size;
}

/* Returns whether it resampled. At the start of a series the weights are only reset, unless the
 * particles carry parameters over from the previous series. */
NESTOR_INLINE bool nk_resample_if_needed(NkFilter *filter, int time_index, bool has_parameters) {
    const NkFilterBatchArgs *args = filter->args;
    if (time_index == 0 || (args->series.point[time_index].substeps == 0 && !has_parameters)) {
        nk_reset_weights(filter);
        return false;
    }
    if (filter->ess >= args->threshold - 1e-9)
        return false;
    nk_choose_ancestors(filter, time_index);
    nk_apply_ancestors(filter);
    return true;
}

NK_STAGE void nk_store_frame(const NkFilter *filter, int time_index, bool resampled) {
    NkFrame frame = nk_frame(filter->args, filter->index, time_index);
    const int *ancestor = filter->ancestor;
    nk_scale_into(frame.weight, filter->set.weight, filter->set.weight_scale, filter->set.size);
    NK_LANES (lane, filter->set.size) {
        frame.parent[lane] = resampled ? ancestor[lane] : lane;
    }
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_copy(NK_ROW(frame.state, i, filter->set.size),
                NK_ROW(filter->set.state, i, filter->set.size), filter->set.size);
}

NESTOR_INLINE void nk_bootstrap_step(NkFilter *filter, int time_index) {
    bool resampled = nk_resample_if_needed(filter, time_index, false);
    nk_reweight(filter, time_index, nk_propagate_and_score(filter, time_index, false));
    if (filter->args->history)
        nk_store_frame(filter, time_index, resampled);
}

/* Writes the step summary of one time, with `state` as the particles' states. */
NESTOR_INLINE void nk_report_step(const NkFilter *filter, int time_index, const double *state) {
    const NkFilterBatchArgs *args = filter->args;
    if (args->summary)
        nk_summarise_header(filter, time_index);
    if (args->summary && !args->history && nk_is_alive(filter))
        nk_summarise(filter, time_index, state, filter->set.weight, filter->set.weight_scale,
                     filter->ess > 0.4);
}

NESTOR_INLINE void nk_bootstrap_filter(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_open_filter(args, index);
    for (int time_index = args->first; time_index < args->end; time_index++) {
        if (nk_is_alive(&filter))
            nk_bootstrap_step(&filter, time_index);
        nk_report_step(&filter, time_index, filter.set.state);
    }
    nk_close_filter(&filter);
}

#endif
