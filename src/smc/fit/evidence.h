/* The evidence from posterior draws, by bridge sampling (Meng and Wong, 1996). */
#ifndef SMC_FIT_EVIDENCE_H
#define SMC_FIT_EVIDENCE_H

#include "numerics/student_mixture.h"
#include "smc/fit/log_posterior.h"

/* Beyond this a few draws rule an estimate of the log evidence, and its standard error too. */
#define MAX_EVIDENCE_ERROR 0.25

typedef struct {
    Positions draws;
    const double *log_likelihood; /* [count] */
    const double *cluster;        /* [count] as in Clusters */
    /* The draws before `middle`, a multiple of NK_VECTOR, are paired with the first of these, and
     * the rest with the second. Neither may have been fitted to its own draws. */
    const StudentMixture *proposal;
    int middle;
} Bridge;

/* The posterior must be untempered. */
Status evidence_by_bridge(LogPosterior *posterior, Points *points, Bridge bridge,
                          LogMean *evidence);

#endif
