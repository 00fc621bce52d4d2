/* The guided filter, and the auxiliary particle filter (Pitt and Shephard, 1999), which is fully
 * adapted where its guide is exact. */
#ifndef NK_FILTER_CPU_ONLY_GUIDED_H
#define NK_FILTER_CPU_ONLY_GUIDED_H

#include "kernel/filter/cpu_only/proposal.h"

/* The two loops of proposal.h, specialised for one kind of target. */
typedef struct {
    void (*gauss_newton)(const NkFilter *filter, int time_index);
    void (*propose)(const NkFilter *filter, const NkBlockPass *pass);
} NkGuideLoops;

/* Reweights the particles by the predictive likelihoods in log_increment, and saves the logs of the
 * factors in the look-ahead row. A fraction of the mean is added to each, so that a misjudged
 * particle is not lost. */
NK_STAGE void nk_look_ahead(NkFilter *filter, int time_index) {
    const int size = filter->set.size & -NK_VECTOR;
    const double *weight = filter->set.weight;
    double defensive_fraction = filter->args->options.guidance.defensive_fraction;
    double *look_ahead = nk_extra_row(filter, NK_LOOK_AHEAD_ROW);
    double *log_increment = filter->log_increment;
    NK_LANES (lane, size) {
        look_ahead[lane] = log_increment[lane];
        log_increment[lane] =
            log_increment[lane] == log_increment[lane] ? log_increment[lane] : -INFINITY;
    }
    double peak = nk_max_increment(filter);
    double mean = 0;
    peak = peak > -INFINITY ? peak : 0;
    NK_LANES_SUM (lane, size, mean) {
        log_increment[lane] =
            nestor_exp_weight(look_ahead[lane] < peak ? look_ahead[lane] - peak : 0);
        mean += weight[lane] * log_increment[lane];
    }
    double minimum = defensive_fraction * mean * filter->set.weight_scale + 1e-300;
    NK_LANES (lane, size) {
        look_ahead[lane] = log_increment[lane] = nestor_fast_log(log_increment[lane] + minimum);
    }
    nk_reweight(filter, time_index, nk_max_increment(filter));
}

/* Returns the ESS on which the decision to resample was based. */
NK_STAGE double nk_guided_step(NkFilter *filter, int time_index, NkGuideLoops loops) {
    const NkFilterBatchArgs *args = filter->args;
    bool looks_ahead =
        args->options.guidance.looks_ahead && args->series.point[time_index].substeps > 0;
    double *look_ahead = nk_extra_row(filter, NK_LOOK_AHEAD_ROW);
    nk_clear_counters(filter, time_index);
    nk_fill(look_ahead, 0, (NK_NOISE_ROWS + NK_N) * filter->set.size);
    for (int step = 0;
         step < args->options.guidance.gauss_newton_steps || (step == 0 && looks_ahead); step++)
        loops.gauss_newton(filter, time_index);
    if (looks_ahead)
        nk_look_ahead(filter, time_index);
    double ess = args->series.point[time_index].substeps > 0 ? filter->ess : 1;
    bool resampled = nk_resample_if_needed(filter, time_index, false);
    NkBlockPass pass = nk_begin_move(filter, time_index, 0);
    loops.propose(filter, &pass);
    double peak = nk_screen_increments(filter, &pass, false);
    if (peak > -INFINITY && !args->series.point[time_index].unobserved)
        peak = nk_observe_set(filter, time_index, false);
    NK_LANES (lane, filter->set.size) {
        filter->log_increment[lane] += look_ahead[lane];
    }
    nk_reweight(filter, time_index, peak > -INFINITY ? nk_max_increment(filter) : peak);
    if (args->history)
        nk_store_frame(filter, time_index, resampled);
    return ess;
}

#define NK_DEFINE_GUIDE_LOOPS(name, twisted)                                                       \
    NK_HOT void nk_gauss_newton_##name(const NkFilter *filter, int time_index) {                   \
        if (nk_move_block(&filter->args->series, time_index) == NK_INITIAL)                        \
            nk_gauss_newton_lanes(filter, time_index, NK_INITIAL, twisted);                        \
        else                                                                                       \
            nk_gauss_newton_lanes(filter, time_index, NK_TRANSITION, twisted);                     \
    }                                                                                              \
    NK_HOT void nk_propose_##name(const NkFilter *filter, const NkBlockPass *pass) {               \
        if (pass->block == NK_INITIAL)                                                             \
            nk_propose_lanes(filter, pass, NK_INITIAL, twisted);                                   \
        else                                                                                       \
            nk_propose_lanes(filter, pass, NK_TRANSITION, twisted);                                \
    }

NK_DEFINE_GUIDE_LOOPS(by_data, false)

NESTOR_INLINE void nk_guided_filter(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_open_filter(args, index);
    NkGuideLoops loops = {nk_gauss_newton_by_data, nk_propose_by_data};
    for (int time_index = args->first; time_index < args->end; time_index++) {
        double ess = 1;
        if (nk_is_alive(&filter) && args->series.point[time_index].unobserved)
            nk_bootstrap_step(&filter, time_index);
        else if (nk_is_alive(&filter))
            ess = nk_guided_step(&filter, time_index, loops);
        /* After a look-ahead, equally weighted particles may all be copies of one. */
        NkFilter reported = filter;
        reported.ess = nestor_min(filter.ess, args->options.guidance.looks_ahead ? ess : 1);
        nk_report_step(&reported, time_index, filter.set.state);
    }
    nk_close_filter(&filter);
}

#endif
