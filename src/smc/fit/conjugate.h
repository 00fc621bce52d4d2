/* Conjugate updates for particle Gibbs. Given a path, the unknowns that have normal priors and that
 * enter only the means of normal laws, and linearly, have a normal posterior. They are found by
 * trial and by symbolic execution, and drawn together. */
#ifndef SMC_FIT_CONJUGATE_H
#define SMC_FIT_CONJUGATE_H

#include "smc/fit/fit.h"

typedef struct Conjugacy Conjugacy;

/* Refuses a problem in which no unknown has a normal prior. Not collective. */
Status conjugacy_require_candidate(const Problem *problem);

/* Whether the weights of some GP are among those unknowns. */
bool conjugacy_suits_a_function(Arena *arena, const Problem *problem);

/* For the chains whose paths those swarms keep. It adds to the fit's course. */
Conjugacy *conjugacy_create(Memory *memory, Fit *fit, const FilterBatch *paths);

/* Each takes position[chains][unknowns]. Finding comes once, when there are paths. */
Status conjugacy_find(Conjugacy *conjugacy, const double *position);

/* First moves one of the other unknowns with the linear ones integrated out, since a function's
 * weights all but fix its length. `iteration` counts from 0. */
Status conjugacy_draw(Conjugacy *conjugacy, int iteration, double *position);

bool conjugacy_covers(const Conjugacy *conjugacy, int unknown);

#endif
