/* What lookahead for design and for control share: the belief, and the plan's first action. */
#ifndef NK_LOOKAHEAD_PLAN_H
#define NK_LOOKAHEAD_PLAN_H

#include "kernel/design/rewards.h"
#include "kernel/lookahead/lookahead_args.h"
#include "kernel/particles/inner_set.h"

/* The steps that a plan covers, which end at the horizon. */
NESTOR_INLINE int nk_plan_depth(const NkLookahead *lookahead) {
    int left = lookahead->model.paths.horizon - lookahead->model.step;
    return lookahead->depth < left ? lookahead->depth : left;
}

NESTOR_INLINE double *nk_kept_plan(const NkLookahead *lookahead, int row) {
    return NK_ROW(lookahead->plan, row, lookahead->depth * NK_ACTION_SIZE);
}

NESTOR_INLINE NkParticleSet nk_belief_of(const NkLookahead *lookahead, int row) {
    return nk_replicated_set(lookahead->sets, row, lookahead->particles, lookahead->replicas);
}

NESTOR_INLINE bool nk_needs_action(const NkLookahead *lookahead, int row) {
    return lookahead->model.step < nk_last_step(&lookahead->model.paths, row);
}

/* Drops the action that has been taken from the kept plan, whose last action is repeated. At the
 * first step the plan is the middle of each range. Syncs after. */
NESTOR_INLINE void nk_shift_plan(const NkLookahead *lookahead, int row) {
    double *plan = nk_kept_plan(lookahead, row);
    NK_SCALAR_LANES (i, NK_ACTION_SIZE) {
        for (int k = 0; k < lookahead->depth; k++)
            NK_CELL(plan, k, NK_ACTION_SIZE, i) =
                lookahead->model.step == 0
                    ? 0
                    : NK_CELL(plan, k + (k + 1 < lookahead->depth), NK_ACTION_SIZE, i);
    }
    nk_sync();
}

/* Writes the first `depth` actions of a plan into the paths, whose later steps are not yet in use.
 * Syncs before and after. */
NESTOR_INLINE void nk_write_plan(const NkLookahead *lookahead, int row, const double *plan,
                                 int depth) {
    const NkPaths *paths = &lookahead->model.paths;
    nk_sync();
    NK_SCALAR_LANES (i, NK_ACTION_SIZE) {
        for (int k = 0, step = lookahead->model.step; k < depth; k++, step++) {
            double value = nk_action_at(&lookahead->space, i, NK_CELL(plan, k, NK_ACTION_SIZE, i));
            nk_action(paths, row, step)[i] = value;
            if (NK_VARIABLE_INTERVAL && i == paths->interval_action)
                *nk_elapsed(paths, row, step + 1) = *nk_elapsed(paths, row, step) + value;
        }
    }
    nk_sync();
}

#endif
