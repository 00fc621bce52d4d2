/* Resample-move (Gilks and Berzuini, 2001): rejuvenates an inner particle set by Metropolis steps
 * in unconstrained coordinates. The target is prior x likelihood of the earlier steps x (likelihood
 * of the update's steps)^exponent. The alternative is jitter, which is approximate and never
 * revisits the earlier steps. */
#ifndef NK_DESIGN_RESAMPLE_MOVE_H
#define NK_DESIGN_RESAMPLE_MOVE_H

#include "kernel/design/replay.h"

/* Sweeps stop once the number of accepted moves reaches this fraction of the set's size. */
#define NK_TARGET_MOVED 0.6
#define NK_THOROUGH_TARGET_MOVED 2.0

NESTOR_INLINE bool nk_uses_jitter(const NkInnerUpdate *update) {
    return NK_HIDDEN_SIZE == 0 && update->jitters;
}

NESTOR_INLINE void nk_keep_accepted(double *values, const double *proposal, const double *accepted,
                                    int count) {
    NK_LANES (lane, count) {
        double current = values[lane];
        double proposed = proposal[lane];
        values[lane] = accepted[lane] > 0 ? proposed : current;
    }
}

/* Sets the proposals' log posteriors and log increments. */
NESTOR_INLINE void nk_score_proposals(NkInnerUpdate *update, int size) {
    const NkScratch *scratch = update->scratch;
    nk_constrain_proposals(update, size);
    if (NK_HIDDEN_SIZE > 0) {
        NkParticleSet proposals = {size,
                                   update->replay_state,
                                   scratch->proposed_unconstrained,
                                   scratch->proposed_value,
                                   scratch->proposed_log_posterior,
                                   NULL,
                                   1};
        nk_replay(update, proposals, scratch->proposed_log_increment);
        return;
    }
    NkParameterParticles proposals = nk_parameter_particles(scratch->proposed_value, size);
    nk_score_steps(update->model, update->row, 0, update->jitters ? -1 : update->first - 1,
                   proposals, scratch->proposed_log_posterior);
    nk_fill(scratch->proposed_log_increment, 0, size);
    nk_score_steps(update->model, update->row, update->first, update->last, proposals,
                   scratch->proposed_log_increment);
}

/* Accepts or rejects each proposal, and returns the fraction accepted. A proposal at which the
 * model is undefined gives NaN, and is rejected. Jitter is accepted wherever the likelihood is
 * positive. */
NK_STAGE double nk_accept_proposals(NkInnerUpdate *update, double exponent) {
    const NkScratch *scratch = update->scratch;
    NkParticleSet set = update->set;
    int size = set.size & -NK_VECTOR;
    bool jitters = nk_uses_jitter(update);
    nk_score_proposals(update, size);

    double *accepted = scratch->random;
    const double *log_ratio = scratch->log_ratio;
    const double *proposed_log_posterior = scratch->proposed_log_posterior;
    const double *proposed_log_increment = scratch->proposed_log_increment;
    const double *log_increment = scratch->log_increment;
    nk_fill_uniform(&update->stream, accepted, size);
    NK_LANES (lane, jitters ? size : 0) {
        accepted[lane] = nestor_finite(proposed_log_increment[lane]) ? 1.0 : 0.0;
    }
    NK_LANES (lane, jitters ? 0 : size) {
        double log_mh_ratio = log_ratio[lane] + proposed_log_posterior[lane] -
                              set.log_posterior[lane] +
                              exponent * (proposed_log_increment[lane] - log_increment[lane]);
        /* Multiplying by 0 turns a ratio of +inf into NaN, so that it too is rejected. */
        float log_acceptance = (float)(0 * log_mh_ratio + (log_mh_ratio > 0 ? 0 : log_mh_ratio));
        accepted[lane] = accepted[lane] < nestor_exp_weight_float(log_acceptance) ? 1.0 : 0.0;
    }
    double moved = nk_weighted_mean(accepted, accepted, size);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        nk_keep_accepted(NK_ROW(set.unconstrained, i, size),
                         NK_ROW(scratch->proposed_unconstrained, i, size), accepted, size);
        nk_keep_accepted(NK_ROW(set.value, i, size), NK_ROW(scratch->proposed_value, i, size),
                         accepted, size);
    }
    for (int i = 0; i < nk_replicas(scratch) * NK_HIDDEN_SIZE; i++)
        nk_keep_accepted(NK_ROW(set.state, i, size), NK_ROW(update->replay_state, i, size),
                         accepted, size);
    nk_keep_accepted(set.log_posterior, scratch->proposed_log_posterior, accepted, size);
    nk_keep_accepted(scratch->log_increment, scratch->proposed_log_increment, accepted, size);
    return moved / size;
}

NK_STAGE void nk_rejuvenate(NkInnerUpdate *update, double exponent) {
    const NkScratch *scratch = update->scratch;
    NkEllipsoid ellipsoid = nk_inner_fit_ellipsoid(update, nk_uses_jitter(update) ? 1 : 1.1);
    nk_inner_resample(update, nestor_random_uniform(&update->stream));
    nk_resample_rows(scratch->log_increment, scratch->log_increment + update->set.size,
                     scratch->ancestor, scratch->new_weight, update->set.size);

    double moved = 0;
    int sweeps = nk_uses_jitter(update) ? 1 : update->moves;
    double target = update->thorough ? NK_THOROUGH_TARGET_MOVED : NK_TARGET_MOVED;
    for (int sweep = 0; sweep < sweeps && moved < target; sweep++) {
        if (nk_uses_jitter(update))
            nk_propose_jitter(update, ellipsoid);
        else if (sweep == 0)
            nk_propose_independent(update, ellipsoid);
        else if (update->thorough)
            nk_propose_varied_differences(update, sweep % 4 == 2);
        else
            nk_propose_differences(update);
        moved += nk_accept_proposals(update, exponent);
    }
}

#endif
