/* The standardised residuals of a filter's path and of the data under their normal distributions,
 * for each of many parameter sets. Each lane is a time. The time series must have exactly one
 * transition between times. */
#ifndef NK_FILTER_CPU_ONLY_RESIDUALS_H
#define NK_FILTER_CPU_ONLY_RESIDUALS_H

#include "kernel/filter/cpu_only_args.h"
#include "kernel/filter/listing.h"

/* All that is needed to score a block at one time: its inputs, and the values of its fields. */
typedef struct {
    NkBlockInputs inputs;
    double given[NK_MAX_DIM];
} NkScoringCall;

enum { NK_CALL_DOUBLES = sizeof(NkScoringCall) / sizeof(double), NK_TIMES_AT_ONCE = 64 };

typedef struct {
    double call[NK_CALL_DOUBLES][NK_TIMES_AT_ONCE];
    double residual[NK_MAX_DIM][NK_TIMES_AT_ONCE], log_rest[NK_TIMES_AT_ONCE];
} NkScoringBatch;

NESTOR_INLINE NkScoringCall nk_scoring_call(const NkFilterBatchArgs *args, int index,
                                            int time_index, bool observing) {
    const double *path = NK_ROW(
        args->path, (size_t)index * (size_t)args->series.length + (size_t)time_index, NK_COLUMNS);
    NkScoringCall call = {
        observing ? nk_observe_inputs(args, time_index) : nk_move_inputs(args, time_index, 0), {0}};
    for (int i = 0; i < NK_N; i++) {
        call.inputs.state[i] = observing                                 ? path[i]
                               : nk_keeps_field(args, time_index, i) > 0 ? path[i - NK_COLUMNS]
                                                                         : 0;
        call.given[i] = path[i];
    }
    for (int i = 0; observing && i < NK_OBSERVATION_SIZE; i++)
        call.given[i] = nk_data(&args->series, time_index)[i];
    return call;
}

NESTOR_INLINE void nk_residuals_of(NkBlock block, const NkScoringCall *call,
                                   const NkParameters *parameters, NkScoringBatch *batch,
                                   int lane) {
    NkListing listing;
    nk_list(block, &call->inputs, parameters, call->given, NULL, &listing);
    double log_rest = listing.log_factor;
    NK_UNROLLED (i, nk_field_count(block)) {
        NkResidual residual = nk_residual(nk_listed_distribution(&listing, i), call->given[i]);
        double sd = residual.sd + 0 * residual.sd > 0 ? residual.sd : 1;
        double exact = nk_mismatch(call->given[i] - residual.value, call->given[i]);
        batch->residual[i][lane] = residual.sd == 0 ? 0 : residual.value / residual.sd;
        log_rest += residual.log_rest - nestor_log_positive(sd) + (residual.sd == 0 ? exact : 0);
    }
    batch->log_rest[lane] = log_rest;
}

NESTOR_INLINE void nk_residual_lanes(NkBlock block, const NkParameters *shared,
                                     NkScoringBatch *batch) {
    const NkParameters parameters = *shared;
    NK_MODEL_LANES (lane, NK_TIMES_AT_ONCE) {
        NkScoringCall call;
#pragma GCC unroll 64
        for (int i = 0; i < NK_CALL_DOUBLES; i++)
            ((double *)&call)[i] = batch->call[i][lane];
        nk_residuals_of(block, &call, &parameters, batch, lane);
    }
}

NK_HOT void nk_residuals_by_block(bool observing, const NkParameters *parameters,
                                  NkScoringBatch *batch) {
    if (observing)
        nk_residual_lanes(NK_OBSERVE, parameters, batch);
    else
        nk_residual_lanes(NK_TRANSITION, parameters, batch);
}

NK_STAGE void nk_residuals_of_times(const NkFilterBatchArgs *args, int index, NkRange span,
                                    bool observing) {
    const int times = args->series.length;
    NkScoringBatch batch;
    /* OBSERVE must not be called at an unobserved time, so such a lane repeats an observed one. */
    int scored = span.first;
    while (observing && scored < span.first + span.count && args->series.point[scored].unobserved)
        scored++;
    const bool any = scored < span.first + span.count;
    for (int lane = 0; any && lane < NK_TIMES_AT_ONCE; lane++) {
        int at = span.first + lane % span.count;
        NkScoringCall call = nk_scoring_call(
            args, index, observing && args->series.point[at].unobserved ? scored : at, observing);
        for (int i = 0; i < NK_CALL_DOUBLES; i++)
            batch.call[i][lane] = ((const double *)&call)[i];
    }
    for (int parameter_set = 0; parameter_set < args->paths; parameter_set++) {
        NkParameters parameters = nk_parameter_set(args, index, parameter_set);
        double *out = NK_ROW(nk_filter_workspace(args, index), parameter_set,
                             nk_residuals_length(times, NK_COLUMNS));
        double *log_rest = NK_ROW(out, NK_COLUMNS, times);
        if (any)
            nk_residuals_by_block(observing, &parameters, &batch);
        *log_rest = span.first == 0 && !observing ? 0 : *log_rest;
        for (int lane = 0; lane < span.count; lane++) {
            NkTimePoint at = args->series.point[span.first + lane];
            if (!observing && at.substeps == 0) {
                NkScoringCall call = nk_scoring_call(args, index, span.first + lane, false);
                nk_residuals_of(NK_INITIAL, &call, &parameters, &batch, lane);
            }
            for (int i = 0; observing && at.unobserved && i < NK_OBSERVATION_SIZE; i++)
                batch.residual[i][lane] = 0;
            *log_rest += observing && at.unobserved ? 0 : batch.log_rest[lane];
        }
        for (int i = 0; i < (observing ? NK_OBSERVATION_SIZE : NK_N); i++)
            nk_copy(NK_ROW(out, observing ? NK_N + i : i, times) + span.first, batch.residual[i],
                    span.count);
    }
}

/* Uses the first args->paths parameter sets. */
NESTOR_INLINE void nk_path_residuals(const NkFilterBatchArgs *args, int index) {
    for (int piece = 0; piece * NK_TIMES_AT_ONCE < args->series.length; piece++) {
        NkRange span = nk_subrange(piece, NK_TIMES_AT_ONCE, args->series.length);
        nk_residuals_of_times(args, index, span, false);
        if (NK_HAS_OBSERVE)
            nk_residuals_of_times(args, index, span, true);
    }
}

#endif
