#include "smc/filter/observation_rules.h"

enum { MAX_PROBES = 512 };

NkFieldUse *field_uses_create(Arena *arena, const Problem *problem) {
    const TimeSeries *series = problem->series;
    const FieldFlow *flow = problem->model->field_flow;
    NkFieldUse *use = ARENA_NEW(arena, NkFieldUse, series->observation_size);
    for (int i = 0; i < series->observation_size; i++) {
        double *range = use[i].range;
        range[0] = range[1] = NAN;
        for (int time_index = 0; time_index < series->length; time_index++) {
            range[0] = fmin(range[0],
                            NK_ROW(series->observation, time_index, series->observation_size)[i]);
            range[1] = fmax(range[1],
                            NK_ROW(series->observation, time_index, series->observation_size)[i]);
        }
        if (problem->model->observe_is_watched) {
            use[i].may_be_read = true;
            use[i].may_be_assigned = flow[i].assigned;
            continue;
        }
        use[i].may_be_read = flow && flow[i].read;
        /* Pure arithmetic is safe on any value. With no `factor`, a nudge is enough to reveal an
         * assignment. */
        use[i].nudges = !(range[0] < range[1]);
        use[i].probe_budget = !use[i].nudges || !problem->model->factor_line ? MAX_PROBES : 0;
    }
    return use;
}

/* The set of factors that account for an unsampled datum. It is all of them if they read it,
 * or if every call that leaves it untouched has an extra factor.
 * Otherwise it is those that never occur with its `sample`. */
static uint64_t accounting_factors(NkFieldUse use) {
    if (!use.sampled)
        return use.may_be_read ? UINT64_MAX : 0;
    if (use.read || (use.untouched && use.min_factors_if_untouched > use.min_factors_if_sampled))
        return UINT64_MAX;
    /* A factor that the inputs switch on, as in `in->censored * log(cdf)`, counts even where its
     * term rounds to 0. If the state decides what is sampled, a 0 may mean that it is switched
     * off. */
    uint64_t switched = use.nonzero_if_untouched & ~use.nonzero_if_sampled;
    return ~use.factors_with_sample | (use.times_sampled & use.times_untouched ? 0 : switched);
}

int observation_rules_decide(const Problem *problem, const NkFieldUse *use, int traits,
                             NkFieldRule *rule) {
    const FieldFlow *flow = problem->model->observe_is_watched ? problem->model->field_flow : NULL;
    bool all_unset = !flow && (traits & NK_TRIED_UNSET) && !(traits & NK_READS_DATA_FIRST);
    int unused = -1;
    for (int i = problem->model->observation.elements.count - 1; i >= 0; i--) {
        bool assigned = use[i].assigned || use[i].may_be_assigned;
        bool needs_datum = flow && flow[i].read;
        /* If a field must start as its datum, assigning it that same value cannot be detected. */
        bool trusted =
            needs_datum && (use[i].assigned || (use[i].may_be_assigned && !use[i].sampled));
        rule[i] = (NkFieldRule){.starts_unset = !needs_datum && (all_unset || assigned),
                                .if_unsampled = trusted ? 0 : -INFINITY,
                                .factors = accounting_factors(use[i]),
                                .nonzero_factors = use[i].sampled ? ~use[i].nonzero_if_sampled : 0};
        bool used =
            use[i].sampled || assigned || (rule[i].factors && use[i].min_factors_if_untouched > 0);
        unused = used || isnan(use[i].range[0]) ? unused : i;
    }
    return unused;
}
