/* Decides how a datum enters the likelihood when OBSERVE does not sample it. It adds nothing if the
 * model assigns it or a `factor` accounts for it, and otherwise has probability zero. */
#ifndef SMC_FILTER_OBSERVATION_RULES_H
#define SMC_FILTER_OBSERVATION_RULES_H

#include "model/problem.h"

/* Returns an array [observed fields] for the audit to fill in. */
NkFieldUse *field_uses_create(Arena *arena, const Problem *problem);

/* Sets rule[observed fields] from the audit's uses and traits. Returns a field that has data but
 * that the audit never saw used, or -1. */
int observation_rules_decide(const Problem *problem, const NkFieldUse *use, int traits,
                             NkFieldRule *rule);

#endif
