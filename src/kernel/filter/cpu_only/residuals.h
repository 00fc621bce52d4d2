/* The standardised residuals of a filter's path and of the data under their normal distributions,
 * for each of many parameter sets. Each lane is a time. The time series must have exactly one
 * transition between times. */
#ifndef NK_FILTER_CPU_ONLY_RESIDUALS_H
#define NK_FILTER_CPU_ONLY_RESIDUALS_H

#include "kernel/filter/cpu_only_args.h"
#include "kernel/filter/listing.h"

/* All that is needed to score a block at one time: its inputs, and the values of its fields. */
typedef struct {
    NkBlockInputs scene;
    double given[NK_WIDEST];
} NkOccasion;

enum { NK_OCCASION = sizeof(NkOccasion) / sizeof(double), NK_ROWS_AT_ONCE = 64 };

typedef struct {
    double told[NK_OCCASION][NK_ROWS_AT_ONCE];
    double residual[NK_WIDEST][NK_ROWS_AT_ONCE], log_rest[NK_ROWS_AT_ONCE];
} NkOccasions;

NESTOR_INLINE NkOccasion nk_occasion(const NkFilterBatchArgs *args, int index, int row,
                                     bool seeing) {
    const double *path =
        NK_ROW(args->path, (size_t)index * (size_t)args->record.rows + (size_t)row, NK_COLUMNS);
    NkOccasion own = {seeing ? nk_observing_scene(args, row) : nk_row_scene(args, row, 0), {0}};
    for (int i = 0; i < NK_N; i++) {
        own.scene.state[i] = seeing                      ? path[i]
                             : nk_kept(args, row, i) > 0 ? path[i - NK_COLUMNS]
                                                         : 0;
        own.given[i] = path[i];
    }
    for (int i = 0; seeing && i < NK_OBSERVATION_SIZE; i++)
        own.given[i] = nk_data(&args->record, row)[i];
    return own;
}

NESTOR_INLINE void nk_residuals_of(NkBlock block, const NkOccasion *own,
                                   const NkParameters *parameters, NkOccasions *all, int lane) {
    NkListing listing;
    nk_list(block, &own->scene, parameters, own->given, NULL, &listing);
    double log_rest = listing.log_factor;
    NK_UNROLLED (i, nk_field_count(block)) {
        NkGap gap = nk_gap(nk_listed_distribution(&listing, i), own->given[i]);
        double sd = gap.sd + 0 * gap.sd > 0 ? gap.sd : 1;
        double exact = nk_mismatch(own->given[i] - gap.gap, own->given[i]);
        all->residual[i][lane] = gap.sd == 0 ? 0 : gap.gap / gap.sd;
        log_rest += gap.log_rest - nestor_log_positive(sd) + (gap.sd == 0 ? exact : 0);
    }
    all->log_rest[lane] = log_rest;
}

NESTOR_INLINE void nk_residual_lanes(NkBlock block, const NkParameters *shared, NkOccasions *all) {
    const NkParameters parameters = *shared;
    NK_MODEL_LANES (lane, NK_ROWS_AT_ONCE) {
        NkOccasion own;
#pragma GCC unroll 64
        for (int i = 0; i < NK_OCCASION; i++)
            ((double *)&own)[i] = all->told[i][lane];
        nk_residuals_of(block, &own, &parameters, all, lane);
    }
}

NK_HOT void nk_residuals_by_block(bool seeing, const NkParameters *parameters, NkOccasions *all) {
    if (seeing)
        nk_residual_lanes(NK_OBSERVE, parameters, all);
    else
        nk_residual_lanes(NK_TRANSITION, parameters, all);
}

NK_STAGE void nk_residuals_of_rows(const NkFilterBatchArgs *args, int index, NkRange run,
                                   bool seeing) {
    const int rows = args->record.rows;
    NkOccasions all;
    /* OBSERVE must not be called at an unobserved time, so such a lane repeats an observed one. */
    int scored = run.first;
    while (seeing && scored < run.first + run.count && args->record.row[scored].blank)
        scored++;
    const bool any = scored < run.first + run.count;
    for (int lane = 0; any && lane < NK_ROWS_AT_ONCE; lane++) {
        int row = run.first + lane % run.count;
        NkOccasion own =
            nk_occasion(args, index, seeing && args->record.row[row].blank ? scored : row, seeing);
        for (int i = 0; i < NK_OCCASION; i++)
            all.told[i][lane] = ((const double *)&own)[i];
    }
    for (int probe = 0; probe < args->paths; probe++) {
        NkParameters parameters = nk_probe(args, index, probe);
        double *out = NK_ROW(nk_memo(args, index), probe, nk_residuals_length(rows, NK_COLUMNS));
        double *log_rest = NK_ROW(out, NK_COLUMNS, rows);
        if (any)
            nk_residuals_by_block(seeing, &parameters, &all);
        *log_rest = run.first == 0 && !seeing ? 0 : *log_rest;
        for (int lane = 0; lane < run.count; lane++) {
            NkTimePoint row = args->record.row[run.first + lane];
            if (!seeing && row.substeps == 0) {
                NkOccasion own = nk_occasion(args, index, run.first + lane, false);
                nk_residuals_of(NK_INITIAL, &own, &parameters, &all, lane);
            }
            for (int i = 0; seeing && row.blank && i < NK_OBSERVATION_SIZE; i++)
                all.residual[i][lane] = 0;
            *log_rest += seeing && row.blank ? 0 : all.log_rest[lane];
        }
        for (int i = 0; i < (seeing ? NK_OBSERVATION_SIZE : NK_N); i++)
            nk_copy(NK_ROW(out, seeing ? NK_N + i : i, rows) + run.first, all.residual[i],
                    run.count);
    }
}

/* Uses the first args->paths parameter sets. */
NESTOR_INLINE void nk_path_residuals(const NkFilterBatchArgs *args, int index) {
    for (int piece = 0; piece * NK_ROWS_AT_ONCE < args->record.rows; piece++) {
        NkRange run = nk_piece(piece, NK_ROWS_AT_ONCE, args->record.rows);
        nk_residuals_of_rows(args, index, run, false);
        if (NK_HAS_OBSERVE)
            nk_residuals_of_rows(args, index, run, true);
    }
}

#endif
