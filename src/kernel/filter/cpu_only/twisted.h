/* The twisted filter (Guarniero, Johansen and Lee, 2017): an auxiliary filter that looks ahead by a
 * twist, which approximates the likelihood of all the data to come. */
#ifndef NK_FILTER_CPU_ONLY_TWISTED_H
#define NK_FILTER_CPU_ONLY_TWISTED_H

#include "kernel/filter/cpu_only/guided.h"
#include "kernel/filter/density.h"

NK_DEFINE_GUIDE_LOOPS(by_twist, true)

/* Between times the twist is divided out of the weights, so they say nothing of how well the filter
 * does. It reports the ESS after the look-ahead instead. */
NESTOR_INLINE void nk_twisted_filter(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_open_filter(args, index);
    NkGuideLoops loops = {nk_gauss_newton_by_twist, nk_propose_by_twist};
    for (int time_index = args->first; time_index < args->end; time_index++) {
        double ess = nk_is_alive(&filter) ? nk_guided_step(&filter, time_index, loops) : 1;
        NkFilter reported = filter;
        reported.ess = ess;
        if (args->summary)
            nk_summarise_header(&reported, time_index);
    }
    nk_close_filter(&filter);
}

/* Computes the regression targets for the log twist at time `first`, given the next time's twist.
 * There is one for each particle of that frame, and they overwrite its parents. */
NESTOR_INLINE void nk_twist_targets(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_load_filter(args, index);
    int time_index = args->first;
    NkFrame frame = nk_frame(args, index, time_index);
    NkStatePairs pairs = {frame.state, frame.state, filter.set.size, filter.set.size};
    nk_fill(filter.log_increment, 0, filter.set.size);
    if (!nk_ends_series(&args->series, time_index)) {
        nk_copy(filter.set.state, frame.state, NK_N * filter.set.size);
        nk_clear_counters(&filter, time_index + 1);
        nk_fill(nk_extra_row(&filter, NK_NOISE_ROWS), 0, NK_N * filter.set.size);
        nk_gauss_newton_by_twist(&filter, time_index + 1);
    }
    if (!args->series.point[time_index].unobserved)
        nk_add_data_density(args, &filter.parameters, time_index, pairs, filter.log_increment);
    nk_copy(frame.parent, filter.log_increment, filter.set.size);
}

#endif
