/* The evidence from posterior draws, by bridge sampling (Meng and Wong, 1996). */
#ifndef SMC_FIT_EVIDENCE_H
#define SMC_FIT_EVIDENCE_H

#include "numerics/student_mixture.h"
#include "smc/fit/log_posterior.h"

/* A log evidence with a larger standard error is dominated by a few draws, so neither it nor that
 * standard error can be trusted. */
#define MAX_EVIDENCE_ERROR 0.25

typedef struct {
    Draws draws;
    const double *log_likelihood; /* [count] */
    const double *cluster;        /* [count] each draw's label in Clusters */
    /* The draws before `split`, a multiple of NK_VECTOR, are paired with proposal[0], and the rest
     * with proposal[1]. A proposal must not have been fitted to the draws that it is paired
     * with. */
    const StudentMixture *proposal;
    int split;
} BridgeSample;

/* The posterior must be untempered. */
Status evidence_by_bridge(LogPosterior *posterior, PointGroup *points, BridgeSample bridge,
                          LogMean *evidence);

#endif
