/* Nested SMC (Naesseth, Lindsten and Schon, 2015). Each particle's next state comes from its own
 * inner sampler, which conditions on the data a component at a time. Its weight is that sampler's
 * estimate of the likelihood. The time series must have exactly one transition between times. */
#ifndef NK_FILTER_CPU_ONLY_NESTED_H
#define NK_FILTER_CPU_ONLY_NESTED_H

#include "kernel/filter/cpu_only/divide_conquer.h"
#include "kernel/filter/cpu_only/nested_chain.h"

/* Sets log_increment, and returns its maximum as nk_propagate_and_score does. */
NK_STAGE double nk_nested_step(NkFilter *filter, int time_index, void (*sampler)(NkComponents *)) {
    double *links =
        filter->log_increment + nk_particle_scratch_length(NK_N, NK_UNKNOWNS, filter->set.size);
    NkComponents work;
    nk_clear_counters(filter, time_index);
    work.faulty = !nk_find_graph(&work.graph, filter, time_index, links);
    if (!work.faulty) {
        nk_open_components(&work, links + nk_nested_scratch_length(NK_N, NK_OBSERVED_SIZE, 0));
        sampler(&work);
    }
    filter->invalid = work.faulty ? 1 : filter->invalid;
    double peak = work.faulty ? -INFINITY : nk_max_increment(filter);
    NkCall observe = {NK_OBSERVE, time_index, &work.graph.observe_inputs, &filter->parameters};
    if (peak == -INFINITY)
        nk_record_fault(filter->fault, NK_FAULT_UNEXPLAINED, &observe, NULL, -1);
    return peak;
}

NESTOR_INLINE void nk_filter_components(const NkFilterBatchArgs *args, int index,
                                        void (*sampler)(NkComponents *)) {
    NkFilter filter = nk_open_filter(args, index);
    for (int time_index = args->first; time_index < args->end; time_index++) {
        if (nk_is_alive(&filter) && args->series.point[time_index].unobserved) {
            nk_bootstrap_step(&filter, time_index);
        } else if (nk_is_alive(&filter)) {
            nk_resample_if_needed(&filter, time_index, false);
            nk_reweight(&filter, time_index, nk_nested_step(&filter, time_index, sampler));
        }
        nk_report_step(&filter, time_index, filter.set.state);
    }
    nk_close_filter(&filter);
}

NESTOR_INLINE void nk_nested_filter(const NkFilterBatchArgs *args, int index) {
    nk_filter_components(args, index, nk_sample_in_chains);
}

NESTOR_INLINE void nk_divide_conquer_filter(const NkFilterBatchArgs *args, int index) {
    nk_filter_components(args, index, nk_sample_in_trees);
}

#endif
