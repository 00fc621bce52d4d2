/* Conjugate updates for particle Gibbs. An unknown is "linear" if it has a normal prior and enters
 * only the means of normal distributions, linearly. Given a path, the linear unknowns have a joint
 * normal posterior, from which they are drawn together. They are found by a numerical test, and
 * confirmed by symbolic execution. */
#ifndef SMC_FIT_CONJUGACY_H
#define SMC_FIT_CONJUGACY_H

#include "smc/fit/fit.h"

typedef struct Conjugacy Conjugacy;

/* Refuses a problem in which no unknown has a normal prior. Not collective. */
Status conjugacy_require_candidate(const Problem *problem);

/* Whether the weights of some GP may be linear unknowns. */
bool conjugacy_suits_gp(Arena *arena, const Problem *problem);

/* `paths` holds each chain's current path. Adds checkpoint fields to the fit's Resumable. */
Conjugacy *conjugacy_create(Memory *memory, Fit *fit, const FilterBatch *paths);

/* Finds the linear unknowns, given unconstrained[chains][unknowns]. Call it once, when the chains
 * have their first paths. */
Status conjugacy_find(Conjugacy *conjugacy, const double *unconstrained);

/* Updates unconstrained[chains][unknowns]. Before the linear unknowns are drawn, one of the others
 * takes a Metropolis step with them integrated out, since a GP's weights all but fix its length
 * scale. `iteration` counts from 0. */
Status conjugacy_draw(Conjugacy *conjugacy, int iteration, double *unconstrained);

/* Whether an unknown is linear. */
bool conjugacy_covers(const Conjugacy *conjugacy, int unknown);

#endif
