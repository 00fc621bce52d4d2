/* Replays a deterministic hidden state, such as that of a differential equation, which is a
 * function of the unknowns and the actions. A replay from the start gives a particle's exact
 * likelihood, so the set can be rejuvenated by Metropolis moves. */
#ifndef NK_DESIGN_REPLAY_H
#define NK_DESIGN_REPLAY_H

#include "kernel/design/belief.h"

/* This team's part of the `replay_state` array, or NULL if states are not replayed. */
NESTOR_INLINE double *nk_team_replay_state(double *all, const NkScratch *scratch) {
    if (NK_HIDDEN_SIZE == 0 || NK_UNKNOWNS == 0 || !all)
        return NULL;
    return NK_ROW(all, nk_team_index(), (size_t)NK_HIDDEN_SIZE * (size_t)scratch->particles);
}

/* Propagates the states to the update's last step, and scores its observation into
 * scratch->log_increment. */
NESTOR_INLINE void nk_predict_and_score(NkInnerUpdate *update) {
    nk_belief_predict(update, false);
    if (nk_is_observed(&update->model->problem, update->last))
        nk_score_states(update, 0);
    else
        nk_fill(update->scratch->log_increment, 0, update->set.size);
    nk_rule_out_undefined(update);
}

/* Simulates the states of `set` from the start to the update's last step. That step's
 * log-likelihoods go in log_increment[set.size], and the earlier steps' are added to
 * set.log_posterior. */
NK_STAGE void nk_replay(const NkInnerUpdate *original, NkParticleSet set, double *log_increment) {
    NkScratch scratch = *original->scratch;
    NkInnerUpdate update = *original;
    scratch.log_increment = log_increment;
    update.scratch = &scratch;
    update.set = set;
    for (update.last = 0; update.last <= original->last; update.last++) {
        nk_predict_and_score(&update);
        NK_LANES (lane, update.last < original->last ? set.size & -NK_VECTOR : 0) {
            set.log_posterior[lane] += log_increment[lane];
        }
    }
}

#endif
