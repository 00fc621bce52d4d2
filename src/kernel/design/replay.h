/* Replays a particle's hidden state from the start, to give its likelihood, so that the set can be
 * rejuvenated by Metropolis moves. A deterministic state, such as that of a differential equation,
 * gives the exact likelihood. For a random one each particle filters several replicas of the state,
 * whose unbiased estimate serves as well, as in SMC^2 (Chopin, Jacob and Papaspiliopoulos,
 * 2013). */
#ifndef NK_DESIGN_REPLAY_H
#define NK_DESIGN_REPLAY_H

#include "kernel/design/belief.h"

/* This team's part of the `replay_state` array, or NULL if states are not replayed. */
NESTOR_INLINE double *nk_team_replay_state(double *all, const NkScratch *scratch) {
    if (NK_HIDDEN_SIZE == 0 || NK_UNKNOWNS == 0 || !all)
        return NULL;
    return NK_ROW(all, nk_team_index(),
                  (size_t)nk_replicas(scratch) * NK_HIDDEN_SIZE * (size_t)scratch->particles);
}

NESTOR_INLINE void nk_predict_and_score_replica(NkInnerUpdate *update) {
    nk_belief_predict(update, false);
    if (nk_is_observed(&update->model->problem, update->last))
        nk_score_states(update, 0);
    else
        nk_fill(update->scratch->log_increment, 0, update->set.size);
    nk_rule_out_undefined(update);
}

/* Sets scratch->log_increment to the log of each particle's mean likelihood over its replicas, and
 * replaces their log-likelihoods by cumulative weights. */
NESTOR_INLINE void nk_average_replicas(const NkScratch *scratch, int size) {
    const int replicas = scratch->replicas;
    double *max = scratch->log_increment;
    double *total = scratch->new_weight;
    nk_fill(max, -DBL_MAX, size);
    nk_fill(total, 0, size);
    for (int replica = 0; replica < replicas; replica++) {
        const double *log_likelihood = NK_ROW(scratch->replica_weight, replica, size);
        NK_LANES (lane, size) {
            max[lane] = log_likelihood[lane] > max[lane] ? log_likelihood[lane] : max[lane];
        }
    }
    for (int replica = 0; replica < replicas; replica++) {
        double *weight = NK_ROW(scratch->replica_weight, replica, size);
        NK_LANES (lane, size) {
            total[lane] += nestor_exp_weight_float((float)(weight[lane] - max[lane]));
            weight[lane] = total[lane];
        }
    }
    NK_LANES (lane, size) {
        max[lane] += nestor_log(total[lane] / replicas);
    }
}

/* Systematic resampling within each particle. */
NESTOR_INLINE void nk_resample_replicas(NkInnerUpdate *update, int size) {
    const NkScratch *scratch = update->scratch;
    const int replicas = scratch->replicas;
    const double *cdf = scratch->replica_weight;
    const double *total = scratch->new_weight;
    const uint64_t seed = nestor_random_seed(&update->stream);
    double *state = update->set.state;
    NK_SCALAR_LANES (lane, size) {
        double spacing = total[lane] / replicas;
        double point = nestor_uniform64(nk_splitmix_at(seed, lane)) * spacing;
        for (int replica = 0, source = 0; replica < replicas; replica++, point += spacing) {
            while (source < replicas - 1 && NK_CELL(cdf, source, size, lane) < point)
                source++;
            for (int i = 0; i < NK_HIDDEN_SIZE; i++)
                NK_CELL(scratch->replica_state, replica * NK_HIDDEN_SIZE + i, size, lane) =
                    NK_CELL(state, source * NK_HIDDEN_SIZE + i, size, lane);
        }
    }
    for (int i = 0; i < replicas * NK_HIDDEN_SIZE; i++)
        nk_copy(NK_ROW(state, i, size), NK_ROW(scratch->replica_state, i, size), size);
}

/* Propagates the states to the update's last step, and scores its observation into
 * scratch->log_increment. */
NESTOR_NOINLINE void nk_predict_and_score(NkInnerUpdate *update) {
    const int replicas = nk_replicas(update->scratch);
    const int size = update->set.size & -NK_VECTOR;
    NkScratch scratch = *update->scratch;
    NkInnerUpdate one = *update;
    one.scratch = &scratch;
    for (int replica = 0; replica < replicas; replica++) {
        one.set.state = NK_ROW(update->set.state, replica * NK_HIDDEN_SIZE, size);
        if (replicas > 1)
            scratch.log_increment = NK_ROW(scratch.replica_weight, replica, size);
        nk_predict_and_score_replica(&one);
    }
    update->stream = one.stream;
    if (replicas == 1)
        return;
    nk_average_replicas(update->scratch, size);
    nk_resample_replicas(update, size);
}

/* Simulates the states of `set` from the start to the update's last step. That step's
 * log-likelihoods go in log_increment[set.size], and the earlier steps' are added to
 * set.log_posterior. */
NK_STAGE void nk_replay(NkInnerUpdate *original, NkParticleSet set, double *log_increment) {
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
    original->stream = update.stream;
}

#endif
