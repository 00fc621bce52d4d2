/* Resample-move (Gilks and Berzuini, 2001): rejuvenates an inner particle set by Metropolis steps
 * in unconstrained coordinates. The target is prior x likelihood of the earlier steps x (likelihood
 * of the update's steps)^exponent. The alternative is jitter, which is approximate and never
 * revisits the earlier steps. */
#ifndef NK_DESIGN_RESAMPLE_MOVE_H
#define NK_DESIGN_RESAMPLE_MOVE_H

#include "kernel/design/replay.h"

/* Sweeps stop once the number of accepted moves reaches this fraction of the set's size. */
#define NK_ENOUGH_MOVED 0.6

NESTOR_INLINE bool nk_jitters(const NkUpdate *update) {
    return NK_HIDDEN_SIZE == 0 && update->jitters;
}

NESTOR_INLINE void nk_keep_accepted(double *values, const double *trial, const double *accepted,
                                    int count) {
    NK_LANES (lane, count) {
        double kept = values[lane];
        double tried = trial[lane];
        values[lane] = accepted[lane] > 0 ? tried : kept;
    }
}

/* Sets the proposals' log posteriors and log increments. A hidden state must be deterministic. */
NESTOR_INLINE void nk_score_trials(const NkUpdate *update, int size) {
    const NkScratch *scratch = update->scratch;
    nk_place_trials(update, size);
    if (NK_HIDDEN_SIZE > 0) {
        NkInnerSet trials = {size,
                             update->replayed,
                             scratch->trial_position,
                             scratch->trial_value,
                             scratch->trial_settled,
                             NULL};
        nk_replay(update, trials, scratch->trial_fresh);
        return;
    }
    NkParticles trials = nk_particles(scratch->trial_value, size);
    nk_score_steps(update->model, update->row, 0, update->jitters ? -1 : update->first - 1, trials,
                   scratch->trial_settled);
    nk_fill(scratch->trial_fresh, 0, size);
    nk_score_steps(update->model, update->row, update->first, update->last, trials,
                   scratch->trial_fresh);
}

/* Accepts or rejects each proposal, and returns the fraction accepted. A proposal at which the
 * model is undefined gives NaN, and is rejected. Jitter is accepted wherever the likelihood is
 * positive. */
NK_STAGE double nk_judge_trials(NkUpdate *update, double power) {
    const NkScratch *scratch = update->scratch;
    NkInnerSet cloud = update->cloud;
    int size = cloud.size & -NK_VECTOR;
    bool jitters = nk_jitters(update);
    nk_score_trials(update, size);

    double *accepted = scratch->random;
    const double *log_ratio = scratch->log_ratio;
    const double *trial_settled = scratch->trial_settled;
    const double *trial_fresh = scratch->trial_fresh;
    const double *fresh = scratch->fresh;
    nk_fill_uniform(&update->stream, accepted, size);
    NK_LANES (lane, jitters ? size : 0) {
        accepted[lane] = nestor_finite(trial_fresh[lane]) ? 1.0 : 0.0;
    }
    NK_LANES (lane, jitters ? 0 : size) {
        double gain = log_ratio[lane] + trial_settled[lane] - cloud.settled[lane] +
                      power * (trial_fresh[lane] - fresh[lane]);
        /* Multiplying by 0 turns a ratio of +inf into NaN, so that it too is rejected. */
        float loss = (float)(0 * gain + (gain > 0 ? 0 : gain));
        accepted[lane] = accepted[lane] < nestor_exp_weight_float(loss) ? 1.0 : 0.0;
    }
    double moved = nk_weighted_mean(accepted, accepted, size);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        nk_keep_accepted(NK_ROW(cloud.position, i, size), NK_ROW(scratch->trial_position, i, size),
                         accepted, size);
        nk_keep_accepted(NK_ROW(cloud.value, i, size), NK_ROW(scratch->trial_value, i, size),
                         accepted, size);
    }
    for (int i = 0; i < NK_HIDDEN_SIZE; i++)
        nk_keep_accepted(NK_ROW(cloud.state, i, size), NK_ROW(update->replayed, i, size), accepted,
                         size);
    nk_keep_accepted(cloud.settled, scratch->trial_settled, accepted, size);
    nk_keep_accepted(scratch->fresh, scratch->trial_fresh, accepted, size);
    return moved / size;
}

NK_STAGE void nk_rejuvenate(NkUpdate *update, double power) {
    const NkScratch *scratch = update->scratch;
    NkShape shape = nk_fit_cloud(update, nk_jitters(update) ? 1 : 1.1);
    nk_resample_cloud(update, nestor_random_unit(&update->stream));
    nk_gather(scratch->fresh, scratch->ancestor, scratch->trial_weight,
              update->cloud.size & -NK_VECTOR);

    double moved = 0;
    int sweeps = nk_jitters(update) ? 1 : update->moves;
    for (int sweep = 0; sweep < sweeps && moved < NK_ENOUGH_MOVED; sweep++) {
        if (nk_jitters(update))
            nk_propose_jitter(update, shape);
        else if (sweep == 0)
            nk_propose_from_shape(update, shape);
        else
            nk_propose_differences(update);
        moved += nk_judge_trials(update, power);
    }
}

#endif
