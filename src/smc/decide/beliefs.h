/* A filter's posterior quantiles and probabilities along a few episodes, with the true values, for
 * plots. */
#ifndef SMC_DECIDE_BELIEFS_H
#define SMC_DECIDE_BELIEFS_H

#include "base/statistics.h"
#include "smc/decide/episodes.h"

/* The 5%, 50% and 95% quantiles, and the true value. */
enum { BELIEF_LOW, BELIEF_MEDIAN, BELIEF_HIGH, BELIEF_TRUTH, BELIEF_COLUMNS };

/* A field is discrete if its particles only take this many values: 0, 1 and so on. */
enum { BELIEF_VALUES = 8 };

typedef struct {
    int episodes, fields; /* the fields are those of problem_hidden_names */
    /* The arrays below have rows on the root only. */
    double *column[BELIEF_COLUMNS]; /* each [episodes][horizon + 1][fields] */
    double *probability; /* [episodes][horizon + 1][fields][BELIEF_VALUES], NaN if not discrete */
    InnerFilter *filter;
    NkModelArgs model;
    double *sets;          /* host copy of the filter's particle sets */
    WeightedValue *sample; /* [particles] scratch */
} Beliefs;

/* Whether anything is hidden, and the problem has the kernels to filter it. */
bool beliefs_are_possible(const Problem *problem);

/* Covers the first few of `episodes`. `method` is the inner filter that training uses. */
Beliefs beliefs_create(Memory *memory, const Problem *problem, InnerFilterKind method,
                       int episodes);

/* Collective. Filters the episodes of `host`, and fills the columns and the probabilities. */
Status beliefs_compute(Beliefs *beliefs, const HostEpisodes *host, uint32_t seed);

#endif
