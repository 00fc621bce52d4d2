/* Accumulates a trajectory's reward at each step. Only one member of a team calls these
 * functions. */
#ifndef NK_DESIGN_REWARDS_H
#define NK_DESIGN_REWARDS_H

#include "kernel/model/blocks.h"

/* Any change between unordered choices counts as 1. */
NESTOR_INLINE double nk_squared_change(NkActionRange range, double before, double after) {
    return range.kind == NK_CHOICES ? after != before : (after - before) * (after - before);
}

/* The squared norm of the latest change in the action. The first action is no change. */
NESTOR_INLINE double nk_slew(const NkPaths *paths, const NkActionRange *range, int row, int step) {
    double total = 0;
    for (int i = 0; step > 1 && i < NK_ACTION_SIZE; i++)
        total += nk_squared_change(range[i], nk_action(paths, row, step - 2)[i],
                                   nk_action(paths, row, step - 1)[i]);
    return total;
}

/* Adds one step's reward. gain.reward is the model's REWARD alone; the information is added and the
 * slew penalty subtracted here. The information is not discounted. */
NESTOR_INLINE void nk_add_reward(const NkRewardAccumulator *rewards, const NkModelArgs *model,
                                 int row, NkRewardTotals gain) {
    if (!rewards->totals || model->step == 0)
        return;
    double discount =
        model->problem.discount == 1 ? 1 : pow(model->problem.discount, model->step - 1.0);
    double reward = discount * gain.reward + gain.information;
    if (rewards->slew_penalty > 0)
        reward -= discount * rewards->slew_penalty *
                  nk_slew(&model->paths, rewards->range, row, model->step);
    rewards->totals[row].reward += reward;
    rewards->totals[row].information += gain.information;
    rewards->totals[row].realised += gain.realised;
    if (rewards->log_weight)
        rewards->log_weight[row] += rewards->tempering * reward;
    if (rewards->log_potential)
        NK_CELL(rewards->log_potential, model->step - 1, model->batch.rows, row) +=
            rewards->tempering * reward;
}

#endif
