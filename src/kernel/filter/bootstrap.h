/* The bootstrap filter (Gordon, Salmond and Smith, 1993): resample, propagate, reweight. */
#ifndef NK_FILTER_BOOTSTRAP_H
#define NK_FILTER_BOOTSTRAP_H

#include "kernel/filter/propagate.h"
#include "kernel/filter/step_summary.h"

NESTOR_INLINE void nk_even_weights(NkParticleSet *swarm) {
    nk_fill(swarm->weight, 1, swarm->size);
    swarm->standing.scale = 1.0 / swarm->size;
    swarm->standing.ess = 1;
}

NESTOR_INLINE void nk_scale_into(double *out, const double *values, double scale, int count) {
    NK_LANES (lane, count & -NK_VECTOR) {
        out[lane] = scale * values[lane];
    }
}

NESTOR_INLINE void nk_gather_row(double *out, const double *values, const int *index, int count) {
    NK_SHARE (lane, count) {
        out[lane] = values[index[lane]];
    }
}

/* Gives each particle its ancestor's state and extra rows, and resets the weights. */
NK_STAGE void nk_inherit_swarm(NkParticleSet *swarm) {
    int size = swarm->size & -NK_VECTOR;
    for (double *own = swarm->state; own < swarm->weight + swarm->args->length; own += size) {
        nk_gather_row(swarm->spare, own, swarm->ancestor, size);
        nk_sync();
        nk_copy(own, swarm->spare, size);
    }
    nk_even_weights(swarm);
}

NK_STAGE void nk_choose_ancestors(const NkParticleSet *swarm, int row) {
    int size = swarm->size;
    NestorStream stream = nk_swarm_stream(swarm, NK_FOR_RESAMPLING, row, 0);
    nk_scale_into(swarm->reach, swarm->weight, swarm->standing.scale, size);
    if (swarm->args->resampling.scheme == NK_SYSTEMATIC) {
        nk_resample(swarm->reach, size, nestor_random_unit(&stream), swarm->ancestor, size);
        return;
    }
    nk_sync();
    if (nk_leads()) {
        NkDraw draw = {swarm->reach, size, size, (int *)swarm->spare};
        nk_count_offspring(swarm->args->resampling, draw, stream);
        for (int parent = 0, child = 0; parent < size; parent++)
            for (int i = 0; i < draw.offspring[parent]; i++)
                swarm->ancestor[child++] = parent;
    }
    nk_sync();
}

/* Multiplies the weights by exp(log_increment). `peak` is the largest log increment, or -inf if the
 * filter is lost. Single precision is enough for the factors: they are relative to the peak, and
 * their error is far below the Monte Carlo error. */
NK_STAGE void nk_weigh(NkParticleSet *swarm, int row, double peak) {
    const double *fresh = swarm->fresh;
    double *weight = swarm->weight;
    double scale = swarm->standing.scale;
    double total = 0;
    double squares = 0;
    if (peak == -INFINITY) {
        swarm->standing.log_likelihood = peak;
        swarm->standing.lost_row = row;
        return;
    }
    NK_LANES_SUM (lane, swarm->size & -NK_VECTOR, total, squares) {
        /* A particle without weight may have any increment, even NaN. */
        float below = (float)(fresh[lane] - peak);
        double before = weight[lane] * scale;
        double own =
            (before > NK_MIN_WEIGHT ? before : 0) * nestor_exp_weight_float(below < 0 ? below : 0);
        weight[lane] = own;
        total += own;
        squares += own * own;
    }
    swarm->standing.log_likelihood += peak + log(total);
    swarm->standing.scale = 1 / total;
    swarm->standing.ess = total * total / (squares * swarm->size);
}

/* Returns whether it resampled. At the start of a series the weights are only reset, unless the
 * particles carry parameters over from the previous series. */
NESTOR_INLINE bool nk_renew(NkParticleSet *swarm, int row, bool carries_parameters) {
    const NkFilterBatchArgs *args = swarm->args;
    if (row == 0 || (args->record.row[row].substeps == 0 && !carries_parameters)) {
        nk_even_weights(swarm);
        return false;
    }
    if (swarm->standing.ess >= args->threshold - 1e-9)
        return false;
    nk_choose_ancestors(swarm, row);
    nk_inherit_swarm(swarm);
    return true;
}

NK_STAGE void nk_remember(const NkParticleSet *swarm, int row, bool resampled) {
    NkFrame frame = nk_frame(swarm->args, swarm->index, row);
    const int *ancestor = swarm->ancestor;
    nk_scale_into(frame.weight, swarm->weight, swarm->standing.scale, swarm->size);
    NK_LANES (lane, swarm->size) {
        frame.parent[lane] = resampled ? ancestor[lane] : lane;
    }
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_copy(NK_ROW(frame.state, i, swarm->size), NK_ROW(swarm->state, i, swarm->size),
                swarm->size);
}

NESTOR_INLINE void nk_bootstrap_step(NkParticleSet *swarm, int row) {
    bool resampled = nk_renew(swarm, row, false);
    nk_weigh(swarm, row, nk_carry(swarm, row, false));
    if (swarm->args->history)
        nk_remember(swarm, row, resampled);
}

/* Writes the step summary of one time, with `state` as the particles' states. */
NESTOR_INLINE void nk_report_row(const NkParticleSet *swarm, int row, const double *state) {
    const NkFilterBatchArgs *args = swarm->args;
    if (args->sketch)
        nk_sketch_head(swarm, row);
    if (args->sketch && !args->history && nk_is_alive(swarm))
        nk_sketch(swarm, row, state, swarm->weight, swarm->standing.scale,
                  swarm->standing.ess > 0.4);
}

NESTOR_INLINE void nk_bootstrap_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    for (int row = args->first; row < args->end; row++) {
        if (nk_is_alive(&swarm))
            nk_bootstrap_step(&swarm, row);
        nk_report_row(&swarm, row, swarm.state);
    }
    nk_close_swarm(&swarm);
}

#endif
