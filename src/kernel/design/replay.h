/* Replays a deterministic hidden state, such as that of a differential equation, which is a
 * function of the unknowns and the actions. A replay from the start gives a particle's exact
 * likelihood, so the set can be rejuvenated by Metropolis moves. */
#ifndef NK_DESIGN_REPLAY_H
#define NK_DESIGN_REPLAY_H

#include "kernel/design/belief.h"

/* This team's part of the `replay_state` array, or NULL if states are not replayed. */
NESTOR_INLINE double *nk_own_replayed(double *all, const NkScratch *scratch) {
    if (NK_HIDDEN_SIZE == 0 || NK_UNKNOWNS == 0 || !all)
        return NULL;
    return NK_ROW(all, nk_team_index(), (size_t)NK_HIDDEN_SIZE * (size_t)scratch->particles);
}

/* Propagates the states to the update's last step, and scores its observation into
 * scratch->log_increment. */
NESTOR_INLINE void nk_predict_and_score(NkUpdate *update) {
    nk_predict(update, false);
    if (!nk_is_observed(&update->model->problem, update->last)) {
        nk_fill(update->scratch->fresh, 0, update->cloud.size);
        return;
    }
    nk_score_members(update, 0);
    nk_rule_out_undefined(update);
}

/* Simulates the states of `set` from the start to the update's last step. That step's
 * log-likelihoods go in log_increment[set.size], and the earlier steps' are added to
 * set.log_posterior. */
NK_STAGE void nk_replay(const NkUpdate *given, NkInnerSet cloud, double *latest) {
    NkScratch scratch = *given->scratch;
    NkUpdate update = *given;
    scratch.fresh = latest;
    update.scratch = &scratch;
    update.cloud = cloud;
    for (update.last = 0; update.last <= given->last; update.last++) {
        nk_predict_and_score(&update);
        NK_LANES (lane, update.last < given->last ? cloud.size & -NK_VECTOR : 0) {
            cloud.settled[lane] += latest[lane];
        }
    }
}

#endif
