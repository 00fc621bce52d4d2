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
NESTOR_NOINLINE void nk_smooth_frame(NkNormal *frame, NkNormal *standardised) {
    NkColumn product;
    for (int j = 0; j < NK_N; j++) {
        nk_add_lanes(frame->mean, standardised->mean[j], frame->factor[j], j, 2 * NK_N);
        nk_set_lanes(product, 0, 2 * NK_N);
        for (int k = j; k < NK_N; k++)
            nk_add_lanes(product, standardised->factor[j][k], frame->factor[k], k, 2 * NK_N);
        nk_copy_lanes(frame->factor[j], product, 2 * NK_N);
    }
    nk_copy_lanes(standardised->mean, frame->mean + NK_N, NK_N);
    for (int j = 0; j < 2 * NK_N; j++)
        nk_copy_lanes(standardised->factor[j], frame->factor[j] + NK_N, NK_N);
    nk_triangularise(standardised, 2 * NK_N);
}

NESTOR_INLINE void nk_make_standard(NkNormal *normal) {
    nk_set_lanes(normal->mean, 0, NK_N);
    for (int j = 0; j < NK_N; j++) {
        nk_set_lanes(normal->factor[j], 0, NK_N);
        nk_set_lanes(normal->factor[j] + j, 1, 1);
    }
}

/* Moves a time's linearisation point a fraction 1 - damping of the way to the smoothed mean. */
NESTOR_INLINE void nk_update_linearisation(NkKalman *kalman, int time_index) {
    const NkFilterBatchArgs *args = kalman->args;
    nk_marginal_sds(&kalman->state, kalman->sd);
    for (int lane = 0; lane < NK_WIDTH; lane++) {
        if (!kalman->calls.fault[lane])
            continue;
        double *point = nk_linearisation_point(kalman, lane, time_index);
        double *max_change = &args->status[kalman->filter[lane]].max_change;
        *max_change = time_index + 1 == args->series.length ? 0 : *max_change;
        for (int i = 0; i < NK_N; i++) {
            double change = point[i] - kalman->state.mean[i][lane];
            *max_change = nestor_max(*max_change, fabs(change) / (kalman->sd[i][lane] +
                                                                  1e-6 * fabs(point[i]) + DBL_MIN));
            point[i] = kalman->state.mean[i][lane] + args->options.kalman.damping * change;
        }
    }
}

/* The blocks of times must come in reverse order. Between them, a filter's memory holds the
 * standardised state. */
NESTOR_INLINE void nk_kalman_smooth(const NkFilterBatchArgs *args, int first) {
    NkKalman kalman;
    if (first % NK_WIDTH != 0 || !nk_open_kalman(&kalman, args, first, false))
        return;
    NkNormal standardised = kalman.state;
    kalman.state.factor = kalman.spare;
    kalman.state.size = 2 * NK_N;
    for (int time_index = args->end - 1; time_index >= args->first; time_index--) {
        if (nk_ends_series(&args->series, time_index))
            nk_make_standard(&standardised);
        for (int lane = 0; lane < NK_WIDTH; lane++)
            nk_load_normal(&kalman.state, lane, nk_history(args, kalman.filter[lane], time_index));
        nk_smooth_frame(&kalman.state, &standardised);
        nk_update_linearisation(&kalman, time_index);
        if (args->summary)
            nk_kalman_summarise(&kalman, time_index);
    }
    for (int lane = 0; lane < NK_WIDTH; lane++)
        if (kalman.calls.fault[lane])
            nk_store_normal(&standardised, lane,
                            NK_ROW(args->memory, first + lane, args->memory_length));
}

/* Draws one smoothed path over the whole time series, and simulates observations from it. */
NESTOR_INLINE void nk_kalman_draw(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_load_filter(args, index);
    double value[NK_JOINT_SIZE] = {0};
    double normal[NK_JOINT_SIZE];
    for (int time_index = args->series.length - 1; time_index >= 0 && nk_is_alive(&filter);
         time_index--) {
        NestorStream stream = nk_filter_stream(&filter, NK_FOR_PATHS, time_index, 0);
        const double *stored = nk_history(args, index, time_index);
        bool last = nk_ends_series(&args->series, time_index);
        for (int j = 0; j < 2 * NK_N; j++)
            normal[j] = j < NK_N && !last ? value[NK_N + j] : nestor_traced_normal(&stream);
        for (int i = 0; i < 2 * NK_N; i++)
            value[i] = *stored++;
        for (int j = 0; j < 2 * NK_N; j++)
            for (int i = j; i < 2 * NK_N; i++)
                value[i] += *stored++ * normal[j];
        double *path = nk_path(args, index, time_index);
        for (int i = 0; i < NK_N; i++)
            path[i] = value[i];
        nk_simulate_observations(&filter, time_index, path, path + NK_N, 1);
    }
}

#endif
