/* A Metropolis move along a funnel: a posterior in which one coordinate sets the scale of others,
 * as in a centred hierarchical model. No fixed step suits both its neck and its mouth. The move
 * shifts that coordinate and dilates the others to match, which is a group move of Liu and Sabatti
 * (2000). */
#ifndef SMC_FIT_FUNNEL_H
#define SMC_FIT_FUNNEL_H

#include "smc/fit/log_posterior.h"

enum { MAX_FUNNELS = 4 };

typedef struct {
    int coordinate;
    int side;    /* -1 if the neck is at the coordinate's low end, and otherwise 1 */
    int rank;    /* the dimension of the subspace that dilates */
    double rate; /* d log(scale of that subspace) / d coordinate */
    double step; /* the proposal's sd in the coordinate */
    double edge; /* FUNNEL_EDGE_FRACTION of the fitted draws lie deeper in the neck */
} Funnel;

#define FUNNEL_EDGE_FRACTION 0.01

typedef struct {
    int size, count;
    Funnel funnel[MAX_FUNNELS];
    /* [MAX_FUNNELS][size + 1][size] a point on the axis, then the projector onto the subspace. */
    double *geometry;
} Funnels;

Funnels funnels_create(Memory *memory, int size);

/* Looks for funnels in draws from the posterior, by the log density's gradients there. */
Status funnels_fit(LogPosterior *posterior, PointGroup *points, Draws draws, Funnels *funnels);

/* Moves each lane of unconstrained[size] along a randomly chosen funnel, and returns the log
 * Jacobians. Not collective. */
Lanes funnels_propose(const Funnels *funnels, NestorStream *stream, Lanes *unconstrained);

/* How many of the draws lie beyond a funnel's edge. Not collective. */
int funnel_count_beyond(Funnel funnel, Draws draws);

#endif
