/* Nested SMC (Naesseth, Lindsten and Schon, 2015). Each particle's next state comes from its own
 * inner sampler, which conditions on the data a component at a time. Its weight is that sampler's
 * estimate of the likelihood. The time series must have exactly one transition between times. */
#ifndef NK_FILTER_CPU_ONLY_NESTED_H
#define NK_FILTER_CPU_ONLY_NESTED_H

#include "kernel/filter/cpu_only/divide_conquer.h"
#include "kernel/filter/cpu_only/nested_chain.h"

/* Sets log_increment, and returns its maximum as nk_propagate_and_score does. */
NK_STAGE double nk_nested_step(NkParticleSet *set, int time_index,
                               void (*sampler)(NkComponents *)) {
    double *links = set->log_increment + nk_particle_scratch_length(NK_N, NK_UNKNOWNS, set->size);
    NkComponents work;
    nk_clear_counters(set, time_index);
    work.faulty = !nk_find_graph(&work.graph, set, time_index, links);
    if (!work.faulty) {
        nk_open_components(&work, links + nk_nested_scratch_length(NK_N, NK_OBSERVED_SIZE, 0));
        sampler(&work);
    }
    set->status.invalid = work.faulty ? 1 : set->status.invalid;
    double peak = work.faulty ? -INFINITY : nk_max_increment(set);
    NkCall observe = {NK_OBSERVE, time_index, &work.graph.observe_inputs, &set->parameters};
    if (peak == -INFINITY)
        nk_record_fault(set->fault, NK_FAULT_UNEXPLAINED, &observe, NULL, -1);
    return peak;
}

NESTOR_INLINE void nk_filter_components(const NkFilterBatchArgs *args, int index,
                                        void (*sampler)(NkComponents *)) {
    NkParticleSet set = nk_open_set(args, index);
    for (int time_index = args->first; time_index < args->end; time_index++) {
        if (nk_is_alive(&set) && args->series.point[time_index].unobserved) {
            nk_bootstrap_step(&set, time_index);
        } else if (nk_is_alive(&set)) {
            nk_resample_if_needed(&set, time_index, false);
            nk_reweight(&set, time_index, nk_nested_step(&set, time_index, sampler));
        }
        nk_report_step(&set, time_index, set.state);
    }
    nk_close_set(&set);
}

NESTOR_INLINE void nk_nested_filter(const NkFilterBatchArgs *args, int index) {
    nk_filter_components(args, index, nk_sample_in_chains);
}

NESTOR_INLINE void nk_divide_conquer_filter(const NkFilterBatchArgs *args, int index) {
    nk_filter_components(args, index, nk_sample_in_trees);
}

#endif
