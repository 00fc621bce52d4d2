/* The smoother of Rauch, Tung and Striebel (1965), and backward sampling, in standardised states. A
 * frame of the filter's history says that
 *
 *   the state                        = mean + L z
 *   the previous standardised state  = a + B z + C r
 *
 * where z is this time's standardised state, and no data bear on the standard normals r. Going back
 * therefore inverts nothing, and a singular or diffuse covariance needs no special care. */
#ifndef NK_FILTER_KALMAN_SMOOTHER_H
#define NK_FILTER_KALMAN_SMOOTHER_H

#include "kernel/filter/kalman.h"
#include "kernel/filter/step_summary.h"

/* Smooths a frame of the history, given the smoothed distribution of its z in `standardised`. That
 * is then replaced by the previous time's. */
NESTOR_OUTLINE void nk_smooth_row(NkNormal *row, NkNormal *standardised) {
    NkColumn product;
    for (int j = 0; j < NK_N; j++) {
        nk_add_lanes(row->mean, standardised->mean[j], row->factor[j], j, 2 * NK_N);
        nk_set_lanes(product, 0, 2 * NK_N);
        for (int k = j; k < NK_N; k++)
            nk_add_lanes(product, standardised->factor[j][k], row->factor[k], k, 2 * NK_N);
        nk_copy_lanes(row->factor[j], product, 2 * NK_N);
    }
    nk_copy_lanes(standardised->mean, row->mean + NK_N, NK_N);
    for (int j = 0; j < 2 * NK_N; j++)
        nk_copy_lanes(standardised->factor[j], row->factor[j] + NK_N, NK_N);
    nk_triangularise(standardised, 2 * NK_N);
}

NESTOR_INLINE void nk_make_standard(NkNormal *normal) {
    nk_set_lanes(normal->mean, 0, NK_N);
    for (int j = 0; j < NK_N; j++) {
        nk_set_lanes(normal->factor[j], 0, NK_N);
        nk_set_lanes(normal->factor[j] + j, 1, 1);
    }
}

/* Moves a time's linearisation point a fraction 1 - damping of the way to the smoothed mean. The
 * status's `weight_scale`, which a Kalman filter does not otherwise need, collects the largest
 * distance between the two, in sds. */
NESTOR_INLINE void nk_move_points(NkKalman *kalman, int row) {
    const NkFilterBatchArgs *args = kalman->args;
    nk_marginal_sds(&kalman->state, kalman->sd);
    for (int lane = 0; lane < NK_W; lane++) {
        if (!kalman->probe.fault[lane])
            continue;
        double *point = nk_linearisation_point(kalman, lane, row);
        double *furthest = &args->standing[kalman->swarm[lane]].scale;
        *furthest = row + 1 == args->record.rows ? 0 : *furthest;
        for (int i = 0; i < NK_N; i++) {
            double gap = point[i] - kalman->state.mean[i][lane];
            *furthest = nestor_max(
                *furthest, fabs(gap) / (kalman->sd[i][lane] + 1e-6 * fabs(point[i]) + DBL_MIN));
            point[i] = kalman->state.mean[i][lane] + args->damping * gap;
        }
    }
}

/* The blocks of times must come in reverse order. Between them, a filter's memory holds the
 * standardised state. */
NESTOR_INLINE void nk_kalman_smooth(const NkFilterBatchArgs *args, int first) {
    NkKalman kalman;
    if (first % NK_W != 0 || !nk_open_kalman(&kalman, args, first, false))
        return;
    NkNormal standardised = kalman.state;
    kalman.state.factor = kalman.spare;
    kalman.state.size = 2 * NK_N;
    for (int row = args->end - 1; row >= args->first; row--) {
        if (nk_ends_series(&args->record, row))
            nk_make_standard(&standardised);
        for (int lane = 0; lane < NK_W; lane++)
            nk_load_normal(&kalman.state, lane, nk_history(args, kalman.swarm[lane], row));
        nk_smooth_row(&kalman.state, &standardised);
        nk_move_points(&kalman, row);
        if (args->sketch)
            nk_kalman_sketch(&kalman, row);
    }
    for (int lane = 0; lane < NK_W; lane++)
        if (kalman.probe.fault[lane])
            nk_store_normal(&standardised, lane, NK_ROW(args->memory, first + lane, args->length));
}

/* Draws one smoothed path over the whole time series, and simulates observations from it. */
NESTOR_INLINE void nk_kalman_draw(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_swarm(args, index);
    double value[NK_TALL] = {0};
    double normal[NK_TALL];
    for (int row = args->record.rows - 1; row >= 0 && nk_is_alive(&swarm); row--) {
        NestorStream stream = nk_swarm_stream(&swarm, NK_FOR_PATHS, row, 0);
        const double *stored = nk_history(args, index, row);
        bool last = nk_ends_series(&args->record, row);
        for (int j = 0; j < 2 * NK_N; j++)
            normal[j] = j < NK_N && !last ? value[NK_N + j] : nestor_watched_normal(&stream);
        for (int i = 0; i < 2 * NK_N; i++)
            value[i] = *stored++;
        for (int j = 0; j < 2 * NK_N; j++)
            for (int i = j; i < 2 * NK_N; i++)
                value[i] += *stored++ * normal[j];
        double *path = nk_path(args, index, row);
        for (int i = 0; i < NK_N; i++)
            path[i] = value[i];
        nk_simulate_outcomes(&swarm, row, path, path + NK_N, 1);
    }
}

#endif
