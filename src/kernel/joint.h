/* A posterior as a prior: its own marginals, tied by a normal copula. The members' positions are
 * independent standard normals, so the methods need know nothing of it. */
#ifndef NK_JOINT_H
#define NK_JOINT_H

#include "kernel/lanes.h"
#include "kernel/unconstrained.h"

/* A marginal is known at normal scores -2, -1.75, ..., 2, and goes on straight beyond them. */
enum { NK_KNOTS = 17, NK_KNOTS_IN_SD = 4 };

typedef struct {
    int count;
    const int *member;        /* [count] which unknowns */
    const NestorLaw *support; /* [count] the priors that the posterior came from */
    const double *root;       /* [count][count] the Cholesky factor of the scores' correlation */
    const double *knot;       /* [count][NK_KNOTS] quantiles, unconstrained for `support` */
} NkJoint;

/* One member's value, from all the unknowns' positions, which are `stride` apart. */
NESTOR_OUTLINE double nk_joint_value(const NkJoint *joint, int index, const double *position,
                                     int stride) {
    double score = 0;
    for (int j = 0; j <= index; j++)
        score += NK_ROW(joint->root, index, joint->count)[j] *
                 *NK_ROW(position, joint->member[j], stride);
    const double *knot = NK_ROW(joint->knot, index, NK_KNOTS);
    double place = score * NK_KNOTS_IN_SD + 0.5 * (NK_KNOTS - 1);
    bool within = place > 0 && place < NK_KNOTS - 1;
    /* A tail takes its slope from a whole sd, which is steadier than the last gap. */
    int span = within ? 1 : NK_KNOTS_IN_SD;
    int first = within ? (int)place : place > 0 ? NK_KNOTS - 1 - span : 0;
    return nk_constrain(joint->support[index],
                        knot[first] + (place - first) / span * (knot[first + span] - knot[first]));
}

#endif
