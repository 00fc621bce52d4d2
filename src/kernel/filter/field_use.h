/* Finds how OBSERVE accounts for each observed field: by sampling it, by assigning it, or in a
 * `factor`. Only a block of pure arithmetic is probed with other values; any other block is called
 * only on the real data. For a team of one. */
#ifndef NK_FILTER_FIELD_USE_H
#define NK_FILTER_FIELD_USE_H

#include "kernel/filter/filter.h"

/* An unsampled field that still holds its datum was either untouched or assigned that same value.
 * Calling with another value shows which, and whether a `factor` reads it. */
NK_COLD void nk_probe_field(const NkCall *call, const double *observation, const NkTrace *trace,
                            int field, NkFieldUse *use) {
    double given[NK_MAX_DIM];
    NkTrace other;
    nk_copy(given, observation, NK_OBSERVED_SIZE);
    for (int end = use->nudges; end < 2; end++) {
        given[field] =
            use->nudges ? nestor_from_bits(nestor_bits(observation[field]) + 1) : use->range[end];
        if (given[field] == observation[field])
            continue;
        use->probe_budget--;
        nk_trace_data(call, NULL, given, &other);
        use->assigned |= !other.site[field].line && other.fields[field] != given[field];
        use->read |= !nk_same(other.log_density, trace->log_density);
    }
}

NESTOR_INLINE bool nk_is_assigned(const NkFieldUse *use) {
    return use->assigned || use->may_be_assigned;
}

/* Updates `uses` from the trace of a call on the data. Returns whether every datum was sampled or
 * assigned. */
NK_COLD bool nk_note_field_use(const NkCall *call, const double *observation, const NkTrace *trace,
                               NkFieldUse *uses) {
    bool all_set = true;
    int factors = trace->report.factors;
    uint64_t time_bit = call->step < 64 ? (uint64_t)1 << call->step : 0;
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++) {
        NkFieldUse *use = uses + i;
        if (observation[i] != observation[i])
            continue;
        if (trace->site[i].line) {
            use->min_factors_if_sampled = use->sampled && use->min_factors_if_sampled < factors
                                              ? use->min_factors_if_sampled
                                              : factors;
            use->sampled = true;
            use->factors_with_sample |= trace->called_factors;
            use->nonzero_if_sampled |= trace->nonzero_factors;
            use->times_sampled |= time_bit;
            continue;
        }
        if (trace->fields[i] != observation[i]) {
            use->assigned = true;
            continue;
        }
        if (!use->assigned && !use->read && use->probe_budget > 0)
            nk_probe_field(call, observation, trace, i, use);
        use->min_factors_if_untouched = use->untouched && use->min_factors_if_untouched < factors
                                            ? use->min_factors_if_untouched
                                            : factors;
        use->untouched = true;
        use->nonzero_if_untouched |= trace->nonzero_factors;
        use->times_untouched |= time_bit;
        all_set &= nk_is_assigned(use);
    }
    return all_set;
}

/* Whether OBSERVE reads a field before it sets it, as in `if (!isnan(y->v)) sample(...)`. */
NK_COLD bool nk_reads_data_first(const NkCall *call, const double *observation,
                                 const NkTrace *trace) {
    NkTrace unset;
    nk_trace(call, NULL, observation, &unset);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        if (observation[i] == observation[i] && (unset.site[i].line != trace->site[i].line ||
                                                 !nk_same(unset.fields[i], trace->fields[i])))
            return true;
    return !nk_same(unset.log_density, trace->log_density);
}

#endif
