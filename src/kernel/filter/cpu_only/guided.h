/* The guided filter, and the auxiliary particle filter (Pitt and Shephard, 1999), which is fully
 * adapted where its guide is exact. */
#ifndef NK_FILTER_CPU_ONLY_GUIDED_H
#define NK_FILTER_CPU_ONLY_GUIDED_H

#include "kernel/filter/cpu_only/guide.h"

/* The two loops of guide.h, specialised for one kind of target. */
typedef struct {
    void (*aim)(const NkParticleSet *swarm, int row);
    void (*move)(const NkParticleSet *swarm, const NkMove *move);
} NkGuider;

/* Reweights the particles by the predictive likelihoods in log_increment, and saves the logs of the
 * factors in the look-ahead row. A fraction of the mean is added to each, so that a misjudged
 * particle is not lost. */
NK_STAGE void nk_look_ahead(NkParticleSet *swarm, int row) {
    const int size = swarm->size & -NK_VECTOR;
    const double *weight = swarm->weight;
    double defence = swarm->args->guidance.defence;
    double *lead = nk_more(swarm, NK_LEAD);
    double *fresh = swarm->fresh;
    NK_LANES (lane, size) {
        lead[lane] = fresh[lane];
        fresh[lane] = fresh[lane] == fresh[lane] ? fresh[lane] : -INFINITY;
    }
    double peak = nk_live_peak(swarm);
    double mean = 0;
    peak = peak > -INFINITY ? peak : 0;
    NK_LANES_SUM (lane, size, mean) {
        fresh[lane] = nestor_exp_weight(lead[lane] < peak ? lead[lane] - peak : 0);
        mean += weight[lane] * fresh[lane];
    }
    double least = defence * mean * swarm->standing.scale + 1e-300;
    NK_LANES (lane, size) {
        lead[lane] = fresh[lane] = nestor_rough_log(fresh[lane] + least);
    }
    nk_weigh(swarm, row, nk_live_peak(swarm));
}

/* Returns the ESS on which the decision to resample was based. */
NK_STAGE double nk_guided_step(NkParticleSet *swarm, int row, NkGuider guider) {
    const NkFilterBatchArgs *args = swarm->args;
    bool looks_ahead = args->guidance.looks_ahead && args->record.row[row].substeps > 0;
    double *lead = nk_more(swarm, NK_LEAD);
    nk_clear_counters(swarm, row);
    nk_fill(lead, 0, (NK_AIM + NK_N) * swarm->size);
    for (int aim = 0; aim < args->guidance.aims || (aim == 0 && looks_ahead); aim++)
        guider.aim(swarm, row);
    if (looks_ahead)
        nk_look_ahead(swarm, row);
    double ess = args->record.row[row].substeps > 0 ? swarm->standing.ess : 1;
    bool resampled = nk_renew(swarm, row, false);
    NkMove move = nk_open_move(swarm, row, 0);
    guider.move(swarm, &move);
    double peak = nk_screen(swarm, &move, false);
    if (peak > -INFINITY && !args->record.row[row].blank)
        peak = nk_observe_swarm(swarm, row, false);
    NK_LANES (lane, swarm->size) {
        swarm->fresh[lane] += lead[lane];
    }
    nk_weigh(swarm, row, peak > -INFINITY ? nk_live_peak(swarm) : peak);
    if (args->history)
        nk_remember(swarm, row, resampled);
    return ess;
}

#define NK_DEFINE_GUIDER(name, twisted)                                                            \
    NK_HOT void nk_aim_##name(const NkParticleSet *swarm, int row) {                               \
        if (nk_moving_block(&swarm->args->record, row) == NK_INITIAL)                              \
            nk_aim_lanes(swarm, row, NK_INITIAL, twisted);                                         \
        else                                                                                       \
            nk_aim_lanes(swarm, row, NK_TRANSITION, twisted);                                      \
    }                                                                                              \
    NK_HOT void nk_move_##name(const NkParticleSet *swarm, const NkMove *move) {                   \
        if (move->block == NK_INITIAL)                                                             \
            nk_guide_lanes(swarm, move, NK_INITIAL, twisted);                                      \
        else                                                                                       \
            nk_guide_lanes(swarm, move, NK_TRANSITION, twisted);                                   \
    }

NK_DEFINE_GUIDER(by_data, false)

NESTOR_INLINE void nk_guided_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    NkGuider guider = {nk_aim_by_data, nk_move_by_data};
    for (int row = args->first; row < args->end; row++) {
        double ess = 1;
        if (nk_is_alive(&swarm) && args->record.row[row].blank)
            nk_bootstrap_step(&swarm, row);
        else if (nk_is_alive(&swarm))
            ess = nk_guided_step(&swarm, row, guider);
        /* After a look-ahead, equally weighted particles may all be copies of one. */
        NkParticleSet shown = swarm;
        shown.standing.ess = nestor_min(swarm.standing.ess, args->guidance.looks_ahead ? ess : 1);
        nk_report_row(&shown, row, swarm.state);
    }
    nk_close_swarm(&swarm);
}

#endif
