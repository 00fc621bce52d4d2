/* The Kalman filter, extended where the model is not linear, and its smoother. For a team of one.
 * A swarm's memory is one normal belief. */
#ifndef NK_KALMAN_H
#define NK_KALMAN_H

#include "kernel/swarm/linearise.h"
#include "kernel/swarm/sketch.h"

typedef struct {
    double *mean;       /* [NK_N] */
    double *covariance; /* [NK_N][NK_N] */
} NkNormal;

NESTOR_INLINE NkNormal nk_normal(double *memory, int index) {
    NkNormal normal = {NK_ROW(memory, index, nk_kalman_length(NK_N)), NULL};
    normal.covariance = normal.mean + NK_N;
    return normal;
}

/* The parts of a frame. The last has the point to linearise about, and Cov(this row, the one
 * before). */
enum { NK_PREDICTED, NK_BELIEVED, NK_LINK };

typedef struct {
    NkSwarm swarm;
    NkNormal belief;
    double *slope, *noise_slope, *product, *link; /* [NK_N][NK_N] */
    double *seen_slope;                           /* [seen fields][NK_N] */
} NkKalman;

NESTOR_INLINE NkKalman nk_kalman(NkSwarm swarm) {
    const size_t square = (size_t)NK_N * NK_N;
    double *scratch = swarm.fresh;
    NkKalman kalman = {swarm,
                       nk_normal(swarm.weight, 0),
                       scratch,
                       scratch + square,
                       scratch + 2 * square,
                       scratch + 3 * square,
                       scratch + 4 * square};
    return kalman;
}

NESTOR_INLINE NkNormal nk_frame_part(const NkKalman *kalman, int row, int part) {
    return nk_normal(nk_history(kalman->swarm.args, kalman->swarm.index, row), part);
}

NESTOR_INLINE void nk_copy_normal(NkNormal to, NkNormal from) {
    nk_copy(to.mean, from.mean, NK_N * (NK_N + 1));
}

/* out = left right' + `before` x out */
NESTOR_OUTLINE void nk_times_transpose(double *out, double before, const double *left,
                                       const double *right) {
    for (int i = 0; i < NK_N; i++)
        for (int j = 0; j < NK_N; j++)
            out[i * NK_N + j] = nk_dot(NK_ROW(left, i, NK_N), NK_ROW(right, j, NK_N), NK_N) +
                                (before == 0 ? 0 : NK_ROW(out, i, NK_N)[j]);
}

NESTOR_INLINE void nk_symmetrise(double *matrix) {
    for (int i = 0; i < NK_N; i++)
        for (int j = 0; j < i; j++)
            matrix[i * NK_N + j] = matrix[j * NK_N + i] =
                0.5 * (matrix[i * NK_N + j] + matrix[j * NK_N + i]);
}

NESTOR_INLINE NkQuestion nk_question(const NkKalman *kalman, NkBlock block, int row, NkScene scene,
                                     const double *point, const double *given) {
    NkQuestion question = {{block, row, NULL, &kalman->swarm.parameters},
                           nk_with_state(&scene, point, 1, 0),
                           NESTOR_DRIVE,
                           given,
                           kalman->swarm.fault};
    return question;
}

/* The slope's response to the belief's mean, less that to the point of linearisation. */
NESTOR_INLINE double nk_offset(const NkKalman *kalman, const double *slope, const double *point) {
    double offset = 0;
    for (int j = 0; j < NK_N; j++)
        offset += slope[j] * (kalman->belief.mean[j] - point[j]);
    return offset;
}

NESTOR_OUTLINE bool nk_kalman_predict(const NkKalman *kalman, int row, int substep) {
    const NkSwarmArgs *args = kalman->swarm.args;
    NkNormal belief = kalman->belief;
    double noise[NK_WIDEST] = {0};
    const double *point =
        args->relinearises && row > 0 ? nk_frame_part(kalman, row - 1, NK_LINK).mean : belief.mean;
    NkQuestion question = nk_question(kalman, nk_moving_block(&args->record, row), row,
                                      nk_row_scene(args, row, substep), point, noise);
    for (int i = 0; substep == 0 && i < NK_N; i++) {
        if (nk_kept(args, row, i) > 0)
            continue;
        question.scene.state[i] = belief.mean[i] = 0;
        for (int j = 0; j < NK_N; j++)
            NK_ROW(belief.covariance, i, NK_N)[j] = 0;
    }
    /* With its rows zeroed but not its columns, this is Cov(the start of the move, the row before).
     */
    for (int i = 0; i < NK_N; i++)
        for (int j = 0; j < NK_N; j++)
            NK_ROW(kalman->link, j, NK_N)[i] = NK_ROW(belief.covariance, i, NK_N)[j];
    for (int j = 0; substep == 0 && j < NK_N; j++)
        for (int i = 0; nk_kept(args, row, j) == 0 && i < NK_N; i++)
            NK_ROW(belief.covariance, i, NK_N)[j] = 0;
    NkResponse response;
    bool sound = nk_respond(&question, &response) &&
                 nk_move_slopes(&question, &response, belief.covariance, noise, kalman->slope,
                                kalman->noise_slope);
    if (!sound ||
        (args->must_be_linear && !nk_require_linear(&question, &response, belief.covariance,
                                                    kalman->slope, kalman->noise_slope)))
        return false;
    for (int i = 0; i < NK_N; i++)
        response.mean[i] += nk_offset(kalman, NK_ROW(kalman->slope, i, NK_N), question.scene.state);
    nk_copy(belief.mean, response.mean, NK_N);
    if (args->history)
        nk_times_transpose(nk_frame_part(kalman, row, NK_LINK).covariance, 0, kalman->slope,
                           kalman->link);
    nk_times_transpose(kalman->product, 0, kalman->slope, belief.covariance);
    nk_times_transpose(belief.covariance, 0, kalman->product, kalman->slope);
    nk_times_transpose(belief.covariance, 1, kalman->noise_slope, kalman->noise_slope);
    nk_symmetrise(belief.covariance);
    return true;
}

/* Sets gain[NK_N] = covariance x slope, and returns the variance of slope x state. */
NESTOR_INLINE double nk_variance_along(const NkKalman *kalman, const double *slope, double *gain) {
    for (int i = 0; i < NK_N; i++)
        gain[i] = nk_dot(NK_ROW(kalman->belief.covariance, i, NK_N), slope, NK_N);
    return nestor_max(nk_dot(gain, slope, NK_N), 0);
}

/* Takes in one value that is slope x state + noise, and returns its log density. */
NESTOR_OUTLINE double nk_kalman_take(const NkKalman *kalman, const double *slope, double surprise,
                                     double sd, double size) {
    NkNormal belief = kalman->belief;
    double gain[NK_WIDEST];
    double variance = nk_variance_along(kalman, slope, gain) + sd * sd;
    if (variance == 0)
        return fabs(surprise) > 1e-9 * size ? -INFINITY : 0;
    for (int i = 0; i < NK_N; i++) {
        belief.mean[i] += gain[i] * surprise / variance;
        for (int j = 0; j < NK_N; j++) {
            double *entry = NK_ROW(belief.covariance, i, NK_N) + j;
            double left = *entry - gain[i] * gain[j] / variance;
            *entry = sd == 0 && fabs(left) < 1e-12 * fabs(*entry) ? 0 : left;
        }
    }
    return -0.5 * (surprise * surprise / variance + log(variance)) - NESTOR_LOG_ROOT_TWO_PI;
}

/* A state that is seen replaces what the model gave, as it does in a particle. */
NESTOR_INLINE double nk_kalman_see_state(const NkKalman *kalman, const double *seen) {
    double log_density = 0;
    for (int i = 0; i < NK_N; i++) {
        double slope[NK_WIDEST] = {0};
        slope[i] = 1;
        if (!nestor_finite(seen[i]))
            continue;
        log_density += nk_kalman_take(kalman, slope, seen[i] - kalman->belief.mean[i], 0, INFINITY);
        kalman->belief.mean[i] = seen[i];
    }
    return log_density;
}

/* The row's log density, or NaN after a fault. */
NESTOR_OUTLINE double nk_kalman_update(const NkKalman *kalman, int row) {
    const NkSwarmArgs *args = kalman->swarm.args;
    const double *seen = nk_data(&args->record, row);
    if (!NK_HAS_OBSERVE)
        return nk_kalman_see_state(kalman, seen);
    const double *point =
        args->relinearises ? nk_frame_part(kalman, row, NK_LINK).mean : kalman->belief.mean;
    NkQuestion question =
        nk_question(kalman, NK_OBSERVE, row, nk_observing_scene(args, row), point, seen);
    question.mode = NESTOR_CONDITION;
    NkResponse response;
    if (!nk_respond(&question, &response) ||
        !nk_state_slopes(&question, kalman->belief.covariance, kalman->seen_slope) ||
        (args->must_be_linear && !nk_require_linear(&question, &response, kalman->belief.covariance,
                                                    kalman->seen_slope, NULL)))
        return NAN;
    double log_density = 0;
    for (int i = 0; i < NK_SEEN_SIZE && log_density > -INFINITY; i++) {
        if (!nestor_finite(seen[i]))
            continue;
        const double *slope = NK_ROW(kalman->seen_slope, i, NK_N);
        double value = response.logarithm[i] ? log(seen[i]) : seen[i];
        double surprise = value - response.mean[i] - nk_offset(kalman, slope, question.scene.state);
        log_density += nestor_finite(value)
                           ? nk_kalman_take(kalman, slope, surprise, response.sd[i], fabs(value)) -
                                 (response.logarithm[i] ? value : 0)
                           : -INFINITY;
        question.call.scene = &question.scene;
        if (log_density == -INFINITY &&
            nk_record(question.fault, NK_FAULT_UNEXPLAINED, &question.call, NULL, -1))
            question.fault->field = i;
    }
    return log_density;
}

NESTOR_OUTLINE void nk_kalman_sketch(const NkKalman *kalman, int row) {
    const NkSwarmArgs *args = kalman->swarm.args;
    double *moments = nk_sketch_of(args, kalman->swarm.index, row) + NK_SKETCH_HEAD;
    double noise[NK_WIDEST] = {0};
    double gain[NK_WIDEST];
    for (int i = 0; i < NK_N; i++, moments += NK_MOMENTS) {
        moments[NK_MEAN] = kalman->belief.mean[i];
        moments[NK_VARIANCE] = nestor_max(NK_ROW(kalman->belief.covariance, i, NK_N)[i], 0);
    }
    NkQuestion question = nk_question(kalman, NK_OBSERVE, row, nk_observing_scene(args, row),
                                      kalman->belief.mean, noise);
    question.fault = NULL;
    NkResponse response;
    bool sound = NK_HAS_OBSERVE && NK_FACTOR_LINE == 0 && nk_respond(&question, &response) &&
                 nk_state_slopes(&question, kalman->belief.covariance, kalman->seen_slope);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++, moments += NK_MOMENTS) {
        moments[NK_MEAN] = sound ? response.mean[i] : NAN;
        moments[NK_VARIANCE] =
            sound ? nk_variance_along(kalman, NK_ROW(kalman->seen_slope, i, NK_N), gain) : NAN;
        moments[NK_OF_LOGARITHM] = sound && response.logarithm[i];
    }
    /* One field's noise reaches any later field that reads it. */
    moments -= (size_t)NK_OBSERVATION_SIZE * NK_MOMENTS;
    for (int j = 0; sound && j < NK_OBSERVATION_SIZE; j++) {
        NkResponse shaken;
        noise[j] = 1;
        sound = nk_respond(&question, &shaken);
        noise[j] = 0;
        for (int i = 0; sound && i < NK_OBSERVATION_SIZE; i++) {
            double spread = i == j ? response.sd[i] : shaken.mean[i] - response.mean[i];
            NK_ROW(moments, i, NK_MOMENTS)[NK_VARIANCE] += spread * spread;
        }
    }
}

NESTOR_INLINE double nk_kalman_step(const NkKalman *kalman, int row) {
    const NkSwarmArgs *args = kalman->swarm.args;
    for (int substep = 0; substep < nk_calls(&args->record, row); substep++)
        if (!nk_kalman_predict(kalman, row, substep))
            return NAN;
    if (args->history)
        nk_copy_normal(nk_frame_part(kalman, row, NK_PREDICTED), kalman->belief);
    double log_density = args->record.row[row].blank ? 0 : nk_kalman_update(kalman, row);
    if (args->history)
        nk_copy_normal(nk_frame_part(kalman, row, NK_BELIEVED), kalman->belief);
    else if (args->sketch && log_density > -INFINITY)
        nk_kalman_sketch(kalman, row);
    return log_density;
}

NESTOR_INLINE void nk_kalman_filter(const NkSwarmArgs *args, int index) {
    NkKalman kalman = nk_kalman(nk_open_swarm(args, index));
    NkStanding *standing = &kalman.swarm.standing;
    for (int row = args->first; row < args->end; row++) {
        if (nk_is_alive(&kalman.swarm)) {
            double log_density = nk_kalman_step(&kalman, row);
            standing->invalid = !(log_density < INFINITY);
            standing->log_likelihood += log_density < INFINITY ? log_density : -INFINITY;
            standing->lost_row = row;
        }
        if (args->sketch)
            nk_sketch_head(&kalman.swarm, row);
    }
    nk_close_swarm(&kalman.swarm);
}

/* Rauch, Tung and Striebel: brings a row's belief up to the smoothed one of the next. */
NESTOR_OUTLINE void nk_smooth_back(const NkKalman *kalman, int row) {
    NkNormal predicted = nk_frame_part(kalman, row + 1, NK_PREDICTED);
    NkNormal smoothed = nk_frame_part(kalman, row + 1, NK_BELIEVED);
    const double *link = nk_frame_part(kalman, row + 1, NK_LINK).covariance;
    double *root = kalman->noise_slope;
    double *change = kalman->link;
    nk_copy(root, predicted.covariance, NK_N * NK_N);
    nk_cholesky_of_singular(root, NK_N);
    for (int i = 0; i < NK_N; i++) {
        double *gain = NK_ROW(kalman->slope, i, NK_N);
        for (int j = 0; j < NK_N; j++)
            gain[j] = NK_ROW(link, j, NK_N)[i];
        nk_solve(root, gain, NK_N);
        for (int j = 0; j < NK_N; j++)
            kalman->belief.mean[i] += gain[j] * (smoothed.mean[j] - predicted.mean[j]);
    }
    for (int i = 0; i < NK_N * NK_N; i++)
        change[i] = smoothed.covariance[i] - predicted.covariance[i];
    nk_times_transpose(kalman->product, 0, kalman->slope, change);
    nk_times_transpose(kalman->belief.covariance, 1, kalman->product, kalman->slope);
    nk_symmetrise(kalman->belief.covariance);
}

/* The stretches must come from the last to the first. Each row's point of linearisation moves a
 * share 1 - damping of the way to the smoothed mean. The standing's `scale`
 * becomes the furthest that one was from that mean, in sds. */
NESTOR_INLINE void nk_kalman_smooth(const NkSwarmArgs *args, int index) {
    NkKalman kalman = nk_kalman(nk_swarm(args, index));
    double *furthest = &kalman.swarm.standing.scale;
    *furthest = args->end == args->record.rows ? 0 : *furthest;
    for (int row = args->end - 1; row >= args->first && nk_is_alive(&kalman.swarm); row--) {
        NkNormal believed = nk_frame_part(&kalman, row, NK_BELIEVED);
        double *point = nk_frame_part(&kalman, row, NK_LINK).mean;
        nk_copy_normal(kalman.belief, believed);
        if (!nk_ends_series(&args->record, row))
            nk_smooth_back(&kalman, row);
        nk_copy_normal(believed, kalman.belief);
        for (int i = 0; i < NK_N; i++) {
            double gap = point[i] - believed.mean[i];
            *furthest = nestor_max(*furthest, fabs(gap) / (nk_belief_sd(believed.covariance, i) +
                                                           1e-6 * fabs(point[i]) + DBL_MIN));
            point[i] = believed.mean[i] + args->damping * gap;
        }
        if (args->sketch)
            nk_kalman_sketch(&kalman, row);
    }
    nk_close_swarm(&kalman.swarm);
}

#endif
