/* What a filter believes along a few episodes, beside the truth: for pictures. */
#ifndef SMC_DECIDE_BELIEFS_H
#define SMC_DECIDE_BELIEFS_H

#include "smc/decide/episodes.h"

/* The 5%, 50% and 95% points, and the truth. */
enum { BELIEF_LOW, BELIEF_MEDIAN, BELIEF_HIGH, BELIEF_TRUTH, BELIEF_COLUMNS };

typedef struct {
    int episodes, fields; /* those of problem_hidden_names */
    /* The rest are on the root. */
    double *column[BELIEF_COLUMNS]; /* each [episodes][horizon + 1][fields] */
    InnerFilter *filter;
    NkModelArgs model;
    double *clouds; /* the filter's, on the host */
    double *pairs;  /* [particles][2] working space */
} Beliefs;

/* Whether anything is hidden, and the problem has the kernels to follow it. */
bool beliefs_are_possible(const Problem *problem);

/* For the first few of `episodes`. `method` is the one that trains. */
Beliefs beliefs_create(Memory *memory, const Problem *problem, InnerFilterKind method,
                       int episodes);

/* Collective. */
Status beliefs_follow(Beliefs *beliefs, const EpisodeRecord *record, uint32_t seed);

#endif
