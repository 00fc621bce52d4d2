/* Fits the prior of kernel/model/joint_prior.h to draws from an earlier posterior, and estimates
 * how accurate it is. */
#ifndef MODEL_JOINT_PRIOR_H
#define MODEL_JOINT_PRIOR_H

#include "base/arena.h"
#include "kernel/model/joint_prior.h"

typedef struct {
    double low, high;
} JointRange;

typedef struct {
    double effective_draws;
    double min_log_density;  /* the 0.1% quantile of the mixture's log density at the draws */
    bool fits;               /* no test could tell the prior's draws from the posterior's */
    const JointRange *range; /* [count] of each unconstrained parameter, over the draws */
} JointQuality;

/* Fits `joint`, whose count, members and supports must be set, to value[count][draws]. The draws
 * are in the order in which they were made, and there are at least two. */
JointQuality joint_prior_fit(Arena *arena, const double *value, size_t draws, NkJointPrior *joint);

/* The error that a fitted prior causes in a later posterior. */
typedef struct {
    double log_evidence_error; /* a standard error */
    double extrapolated; /* the fraction of the posterior that lies beyond the earlier draws */
} JointEffect;

/* `unconstrained` holds draws from the later posterior: one row of all the unknowns for each draw,
 * with the rows `stride` apart. */
JointEffect joint_prior_effect(const NkJointPrior *joint, JointQuality quality,
                               const double *unconstrained, size_t draws, size_t stride);

#endif
