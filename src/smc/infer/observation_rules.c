#include "smc/infer/observation_rules.h"

NkFieldUse *field_uses_create(Arena *arena, const Problem *problem) {
    const Record *record = problem->record;
    NkFieldUse *use = ARENA_NEW(arena, NkFieldUse, record->seen_size);
    for (int i = 0; i < record->seen_size; i++) {
        double *range = use[i].range;
        range[0] = range[1] = NAN;
        for (int row = 0; row < record->rows; row++) {
            range[0] = fmin(range[0], NK_ROW(record->seen, row, record->seen_size)[i]);
            range[1] = fmax(range[1], NK_ROW(record->seen, row, record->seen_size)[i]);
        }
        /* A constant column offers no second value. With no `factor`, the model should not read it
         * before it is set, and the next double has the same whole part if it does. */
        if (range[0] == range[1] && !problem->model->factor_line)
            range[1] = nextafter(range[1], copysign(INFINITY, range[1]));
    }
    return use;
}

/* A factor stands for a value if it reads it, or if it is called in place of its `sample`. It has
 * the benefit of the doubt where the audit could not tell. */
static bool factor_may_stand_for(NkFieldUse use) {
    if (use.read || use.factors_if_not == 0)
        return true;
    return use.sampled ? use.factors_if_not > use.factors_if_sampled : !use.unread;
}

int observation_rules_decide(const Problem *problem, const NkFieldUse *use, int traits,
                             NkFieldRule *rule) {
    bool starts_unset = (traits & NK_TRIED_UNSET) && !(traits & NK_READS_DATA_FIRST);
    int unused = -1;
    for (int i = problem->model->observation.elements.count - 1; i >= 0; i--) {
        bool stands = factor_may_stand_for(use[i]);
        rule[i] = (NkFieldRule){.starts_unset = starts_unset || use[i].assigned,
                                .if_unsampled = -INFINITY,
                                .if_factored = stands ? 0 : -INFINITY};
        bool used = use[i].sampled || use[i].assigned || (stands && use[i].factors_if_not > 0);
        unused = used || isnan(use[i].range[0]) ? unused : i;
    }
    return unused;
}
