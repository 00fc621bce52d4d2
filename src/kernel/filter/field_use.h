/* Finds how OBSERVE accounts for each observed field: by sampling it, by assigning it, or in a
 * `factor`. Only a block of pure arithmetic is probed with other values; any other block is called
 * only on the real data. For a team of one. */
#ifndef NK_FILTER_FIELD_USE_H
#define NK_FILTER_FIELD_USE_H

#include "kernel/filter/particle_set.h"

/* An unsampled field that still holds its datum was either untouched or assigned that same value.
 * Calling with another value shows which, and whether a `factor` reads it. */
NK_COLD void nk_probe_field(const NkCall *call, const double *seen, const NkTrace *own, int field,
                            NkFieldUse *use) {
    double given[NK_WIDEST];
    NkTrace other;
    nk_copy(given, seen, NK_SEEN_SIZE);
    for (int end = use->nudges; end < 2; end++) {
        given[field] =
            use->nudges ? nestor_from_bits(nestor_bits(seen[field]) + 1) : use->range[end];
        if (given[field] == seen[field])
            continue;
        use->probes--;
        nk_trace_data(call, NULL, given, &other);
        use->assigned |= !other.site[field].line && other.fields[field] != given[field];
        use->read |= !nk_same(other.log_density, own->log_density);
        use->unread |= nestor_finite(own->log_density) && other.log_density == own->log_density;
    }
}

NESTOR_INLINE bool nk_is_assigned(const NkFieldUse *use) {
    return use->assigned || use->may_be_assigned;
}

/* Updates `uses` from the trace of a call on the data. Returns whether every datum was sampled or
 * assigned. */
NK_COLD bool nk_note_field_use(const NkCall *call, const double *seen, const NkTrace *own,
                               NkFieldUse *uses) {
    bool all_set = true;
    int factors = own->report.factors;
    uint64_t row_bit = call->step < 64 ? (uint64_t)1 << call->step : 0;
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++) {
        NkFieldUse *use = uses + i;
        if (seen[i] != seen[i])
            continue;
        if (own->site[i].line) {
            use->factors_if_sampled = use->sampled && use->factors_if_sampled < factors
                                          ? use->factors_if_sampled
                                          : factors;
            use->sampled = true;
            use->beside_sample |= own->factors;
            use->nonzero_if_sampled |= own->nonzero_factors;
            use->rows_sampled |= row_bit;
            continue;
        }
        if (own->fields[i] != seen[i]) {
            use->assigned = true;
            continue;
        }
        if (!use->assigned && !use->read && use->probes > 0)
            nk_probe_field(call, seen, own, i, use);
        use->factors_if_left =
            use->left && use->factors_if_left < factors ? use->factors_if_left : factors;
        use->left = true;
        use->nonzero_if_left |= own->nonzero_factors;
        use->rows_left |= row_bit;
        all_set &= nk_is_assigned(use);
    }
    return all_set;
}

/* Whether OBSERVE reads a field before it sets it, as in `if (!isnan(y->v)) sample(...)`. */
NK_COLD bool nk_reads_data_first(const NkCall *call, const double *seen, const NkTrace *own) {
    NkTrace unset;
    nk_trace(call, NULL, seen, &unset);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        if (seen[i] == seen[i] &&
            (unset.site[i].line != own->site[i].line || !nk_same(unset.fields[i], own->fields[i])))
            return true;
    return !nk_same(unset.log_density, own->log_density);
}

#endif
