/* Fits a mixture of normals to draws, on the host. */
#ifndef MODEL_NORMAL_MIXTURE_H
#define MODEL_NORMAL_MIXTURE_H

#include "base/arena.h"
#include "kernel/model/joint_prior.h"

typedef struct {
    int size;
    int count, stride;
    const double *value;    /* [size][stride] */
    const double *distinct; /* [count] for fitting: 1 / the number of copies of each point */
} Points;

NkNormalMixture mixture_create(Arena *arena, int size, int components);

/* One normal. */
NkNormalMixture mixture_fit_single(Arena *arena, Points points);

/* Fits to the first `training` points, with as many components as best predict the others.
 * Sets *held_out to the others' log likelihood, less the normal's constant. */
NkNormalMixture mixture_select(Arena *arena, Points points, int training, double *held_out);

/* Goes on with EM, on all of the points. */
void mixture_refine(NkNormalMixture *mixture, Points points);

/* Sets residual[size][count] to factor x point - offset. */
void mixture_whiten(NkNormalMixture mixture, int component, Points points, double *residual);

/* Sets share[components][count], the posterior probability of each component at each point, and
 * log_density[count], less the normal's constant. Any tails are left out. */
void mixture_assign(NkNormalMixture mixture, Points points, double *share, double *log_density);

#endif
