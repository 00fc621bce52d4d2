/* What a value in the data counts for if OBSERVE does not sample it: nothing more, where the model
 * assigns it or a `factor` stands for it, and otherwise a probability of zero. */
#ifndef SMC_FILTER_OBSERVATION_RULES_H
#define SMC_FILTER_OBSERVATION_RULES_H

#include "model/problem.h"

/* [seen fields] for the audit to fill in. */
NkFieldUse *field_uses_create(Arena *arena, const Problem *problem);

/* Sets rule[seen fields] from the audit's uses and traits. Returns a column that has values and
 * that the audit saw no use for, or -1. */
int observation_rules_decide(const Problem *problem, const NkFieldUse *use, int traits,
                             NkFieldRule *rule);

#endif
