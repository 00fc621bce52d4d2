/* Nested SMC (Naesseth, Lindsten and Schon, 2015). Each particle's next state comes from its own
 * inner sampler, which conditions on the data a component at a time. Its weight is that sampler's
 * estimate of the likelihood. The time series must have exactly one transition between times. */
#ifndef NK_FILTER_CPU_ONLY_NESTED_H
#define NK_FILTER_CPU_ONLY_NESTED_H

#include "kernel/filter/cpu_only/chain.h"
#include "kernel/filter/cpu_only/tree.h"

/* Sets log_increment, and returns its maximum as nk_propagate_and_score does. */
NK_STAGE double nk_carry_components(NkParticleSet *swarm, int row,
                                    void (*sampler)(NkComponents *)) {
    double *links = swarm->fresh + nk_swarm_scratch_length(NK_N, NK_UNKNOWNS, swarm->size);
    NkComponents all;
    nk_clear_counters(swarm, row);
    all.faulty = !nk_survey_lattice(&all.lattice, swarm, row, links);
    if (!all.faulty) {
        nk_open_components(&all, links + nk_nested_scratch_length(NK_N, NK_SEEN_SIZE, 0));
        sampler(&all);
    }
    swarm->standing.invalid = all.faulty ? 1 : swarm->standing.invalid;
    double peak = all.faulty ? -INFINITY : nk_live_peak(swarm);
    NkCall look = {NK_OBSERVE, row, &all.lattice.seeing, &swarm->parameters};
    if (peak == -INFINITY)
        nk_record(swarm->fault, NK_FAULT_UNEXPLAINED, &look, NULL, -1);
    return peak;
}

NESTOR_INLINE void nk_filter_components(const NkFilterBatchArgs *args, int index,
                                        void (*sampler)(NkComponents *)) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    for (int row = args->first; row < args->end; row++) {
        if (nk_is_alive(&swarm) && args->record.row[row].blank) {
            nk_bootstrap_step(&swarm, row);
        } else if (nk_is_alive(&swarm)) {
            nk_renew(&swarm, row, false);
            nk_weigh(&swarm, row, nk_carry_components(&swarm, row, sampler));
        }
        nk_report_row(&swarm, row, swarm.state);
    }
    nk_close_swarm(&swarm);
}

NESTOR_INLINE void nk_nested_filter(const NkFilterBatchArgs *args, int index) {
    nk_filter_components(args, index, nk_sample_in_chains);
}

NESTOR_INLINE void nk_divide_conquer_filter(const NkFilterBatchArgs *args, int index) {
    nk_filter_components(args, index, nk_sample_in_trees);
}

#endif
