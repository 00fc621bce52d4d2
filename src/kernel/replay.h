/* A hidden state with no noise, as in a differential equation, is determined by the unknowns and
 * the actions. Replaying it from the start gives a particle's exact likelihood, so the cloud can be
 * renewed by Metropolis moves, as in kernel/ibis.h.
 * `replayed` is a team's working space, [hidden fields][particles]. */
#ifndef NK_REPLAY_H
#define NK_REPLAY_H

#include "kernel/belief.h"
#include "kernel/ibis.h"

/* This team's part of that space for all teams, or NULL if states are not replayed. */
NESTOR_INLINE double *nk_own_replayed(double *all, const NkScratch *scratch) {
    if (NK_HIDDEN_SIZE == 0 || NK_UNKNOWNS == 0 || !all)
        return NULL;
    return NK_ROW(all, nk_team_index(), (size_t)NK_HIDDEN_SIZE * (size_t)scratch->particles);
}

/* Takes the states to the update's last step, and scores its outcome into scratch->fresh. */
NESTOR_INLINE void nk_predict_and_score(NkUpdate *update) {
    nk_predict(update, false);
    if (!nk_is_observed(&update->model->problem, update->last)) {
        nk_fill(update->scratch->fresh, 0, update->cloud.size);
        return;
    }
    nk_score_members(update, 0);
    nk_rule_out_undefined(update);
}

/* Runs the states and values of `cloud` from the start to the update's last step. That step's log
 * likelihoods go in latest[cloud.size], and those before it are added to cloud.settled. */
NK_STAGE void nk_replay(const NkUpdate *given, NkCloud cloud, double *latest) {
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

/* Accepts or rejects each trial position with its state, and returns the share accepted. */
NESTOR_INLINE double nk_judge_replays(NkUpdate *update, double *replayed, double power) {
    const NkScratch *scratch = update->scratch;
    NkCloud cloud = update->cloud;
    int size = cloud.size & -NK_VECTOR;
    NkCloud trials = {
        size, replayed, scratch->trial_position, scratch->trial_value, scratch->trial_settled,
        NULL};
    nk_place_trials(update, size);
    nk_replay(update, trials, scratch->trial_fresh);
    double *accepted = scratch->random;
    nk_fill_uniform(&update->stream, accepted, size);
    NK_LANES (lane, size) {
        double gain = scratch->log_ratio[lane] + trials.settled[lane] - cloud.settled[lane] +
                      power * (scratch->trial_fresh[lane] - scratch->fresh[lane]);
        accepted[lane] = log(accepted[lane]) < gain ? 1.0 : 0.0;
    }
    nk_keep_accepted(cloud.settled, trials.settled, accepted, size);
    nk_keep_accepted(scratch->fresh, scratch->trial_fresh, accepted, size);
    for (int i = 0; i < NK_HIDDEN_SIZE; i++)
        nk_keep_accepted(NK_ROW(cloud.state, i, size), NK_ROW(replayed, i, size), accepted, size);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        nk_keep_accepted(NK_ROW(cloud.position, i, size), NK_ROW(trials.position, i, size),
                         accepted, size);
        nk_keep_accepted(NK_ROW(cloud.value, i, size), NK_ROW(trials.value, i, size), accepted,
                         size);
    }
    return nk_weighted_mean(accepted, accepted, size) / size;
}

NK_STAGE void nk_renew_by_replay(NkUpdate *update, double *replayed, double power) {
    const NkScratch *scratch = update->scratch;
    NkShape shape = nk_fit_cloud(update, 1.1);
    nk_resample_cloud(update, nestor_random_unit(&update->stream));
    nk_gather(scratch->fresh, scratch->ancestor, scratch->trial_weight, update->cloud.size);
    double moved = 0;
    for (int sweep = 0; sweep < update->moves && moved < NK_ENOUGH_MOVED; sweep++) {
        if (sweep == 0)
            nk_propose_from_shape(update, shape);
        else
            nk_propose_differences(update);
        moved += nk_judge_replays(update, replayed, power);
    }
}

/* Takes in the one step that scratch->fresh scores, by stages. The result is nk_assimilate's. */
NK_STAGE double nk_assimilate_by_replay(NkUpdate *update, double *replayed) {
    NkCloud cloud = update->cloud;
    double *fresh = update->scratch->fresh;
    double *tilted = update->scratch->trial_weight;
    double log_evidence = 0;
    double information = 0;
    double left = 1;
    for (int stage = 1; left > 0; stage++) {
        double peak = nk_peak(cloud, fresh);
        if (!nestor_finite(peak))
            return NAN;
        double power = left;
        double wanted = 0.5 * nk_effective_size(cloud);
        NkTilt tilt = nk_tilt(cloud, fresh, peak, power, tilted);
        if (tilt.ess < wanted && stage < NK_MOST_STAGES) {
            power = nk_choose_power(update, peak, left, wanted);
            tilt = nk_tilt(cloud, fresh, peak, power, tilted);
        }
        nk_adopt_tilt(cloud, tilted, tilt);
        log_evidence += tilt.log_evidence;
        information = tilt.log_likelihood - log_evidence;
        left -= power;
        if (left > 0 || tilt.ess < 0.5 * cloud.size)
            nk_renew_by_replay(update, replayed, 1 - left);
    }
    NK_LANES (lane, cloud.size) {
        cloud.settled[lane] += fresh[lane];
    }
    return information;
}

#endif
