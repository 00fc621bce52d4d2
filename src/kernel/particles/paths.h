/* Each trajectory's history of observations and actions, which is all that a policy may know. */
#ifndef NK_PARTICLES_PATHS_H
#define NK_PARTICLES_PATHS_H

#include "kernel/lanes.h"

typedef struct {
    int horizon, observation_size, action_size;
    double *observation; /* [rows][horizon + 1][observation_size] NaN where missing */
    double *action;      /* [rows][horizon][action_size] action k leads to observation k + 1 */
    /* If an action chooses the time to the next step, `interval_action` is its index, and
     * elapsed[rows][horizon + 1] is the time since the start. Otherwise `elapsed` is NULL. */
    double *elapsed;
    int interval_action;
    int *ended_at; /* [rows] the step at which DONE held, or 0 if at none so far. NULL without DONE
                    */
} NkPaths;

NESTOR_INLINE double *nk_observation(const NkPaths *paths, int row, int step) {
    return NK_ROW(paths->observation, (size_t)row * (size_t)(paths->horizon + 1) + (size_t)step,
                  paths->observation_size);
}

NESTOR_INLINE double *nk_action(const NkPaths *paths, int row, int step) {
    return NK_ROW(paths->action, (size_t)row * (size_t)paths->horizon + (size_t)step,
                  paths->action_size);
}

NESTOR_INLINE double *nk_elapsed(const NkPaths *paths, int row, int step) {
    return NK_ROW(paths->elapsed, row, paths->horizon + 1) + step;
}

NESTOR_INLINE int nk_last_step(const NkPaths *paths, int row) {
    return paths->ended_at && paths->ended_at[row] > 0 ? paths->ended_at[row] : paths->horizon;
}

#endif
