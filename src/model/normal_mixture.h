/* Fits a mixture of normals to draws, on the host. */
#ifndef MODEL_NORMAL_MIXTURE_H
#define MODEL_NORMAL_MIXTURE_H

#include "base/arena.h"
#include "kernel/model/joint_prior.h"

typedef struct {
    int dimension;
    int count, stride;
    const double *value;          /* [dimension][stride] */
    const double *inverse_copies; /* [count] for fitting: 1 / the number of copies of each point */
} PointSet;

NkNormalMixture mixture_create(Arena *arena, int dimension, int components);

/* Fits a mixture with one component. */
NkNormalMixture mixture_fit_single(Arena *arena, PointSet points);

/* Fits to the first `training` points, with the number of components that best predicts the rest.
 * Sets *held_out to the log likelihood of the rest, without the factors of 2 pi. */
NkNormalMixture mixture_select(Arena *arena, PointSet points, int training, double *held_out);

/* Continues EM, on all of the points. */
void mixture_refine(NkNormalMixture *mixture, PointSet points);

/* Sets residual[dimension][count] to factor * point - offset, for one component. */
void mixture_whiten(NkNormalMixture mixture, int component, PointSet points, double *residual);

/* Sets responsibility[components][count], the posterior probability of each component at each
 * point, and log_density[count], without the factors of 2 pi. The components' wide tails are left
 * out. */
void mixture_e_step(NkNormalMixture mixture, PointSet points, double *responsibility,
                    double *log_density);

#endif
