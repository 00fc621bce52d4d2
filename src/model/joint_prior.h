/* Turns draws from a posterior into the prior of kernel/model/joint_prior.h, and says how far to
 * trust it. */
#ifndef MODEL_JOINT_PRIOR_H
#define MODEL_JOINT_PRIOR_H

#include "base/arena.h"
#include "kernel/model/joint_prior.h"

typedef struct {
    double effective_draws;
    double edge_log_density; /* of the mixture: only one draw in a thousand has less */
    bool fits;               /* a test cannot tell its draws from the posterior's */
    const NkSupport *range;  /* [count] of each position, over the draws */
} JointQuality;

/* Fills in a prior that has its count, members and supports, from value[count][draws]. The draws
 * are in the order in which they were made, and there are at least two. */
JointQuality joint_prior_fit(Arena *arena, const double *value, size_t draws, NkJoint *joint);

/* What the prior's being an estimate does to a posterior that was found with it. */
typedef struct {
    double log_evidence_error; /* a standard error */
    double extrapolated;       /* the share of the posterior that lies beyond the earlier draws */
} JointEffect;

/* From that posterior's draws: rows of all the unknowns' positions, which start `stride` apart. */
JointEffect joint_prior_effect(const NkJoint *joint, JointQuality quality, const double *position,
                               size_t draws, size_t stride);

#endif
