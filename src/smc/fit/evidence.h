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

/* The posterior must be untempered, here and below. */
Status evidence_by_bridge(LogPosterior *posterior, PointGroup *points, BridgeSample bridge,
                          LogMean *evidence);

/* Set log(unnormalised posterior / proposal): at each posterior draw, which is not collective, or
 * at `count` new draws from the proposals. */
void bridge_ratios_at_draws(const LogPosterior *posterior, PointGroup *points, BridgeSample bridge,
                            double *log_ratio);
Status bridge_ratios_at_proposals(LogPosterior *posterior, PointGroup *points, BridgeSample bridge,
                                  int count, double *log_ratio);

/* Sets terms[count] to the logistic of sign x (log_ratio - log_evidence). `sign` is -1 for the
 * posterior's draws, and 1 for the proposal's. At the true evidence both means estimate the overlap
 * of the two densities p and q, which is the integral of p q / (p + q). */
MeanSd bridge_terms(const double *log_ratio, int count, double log_evidence, double sign,
                    double *terms);

#endif
