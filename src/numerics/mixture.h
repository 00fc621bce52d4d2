/* A mixture of Student distributions, fitted to weighted points by EM, as in the population Monte
 * Carlo of Cappé, Douc, Guillin, Marin and Robert (2008). Nothing here is collective. */
#ifndef NUMERICS_MIXTURE_H
#define NUMERICS_MIXTURE_H

#include "base/memory.h"
#include "numerics/ellipsoid.h"

/* A view of an array, which a checkpoint can hold. Each component is its share, its mean and its
 * scale's Cholesky factor. One whose share is 0 is unused, so an array of zeros is an empty
 * mixture. */
typedef struct {
    int size, capacity;
    double *values; /* [capacity][mixture_component_length(size)] */
} Mixture;

static inline size_t mixture_component_length(int size) {
    return 1 + (size_t)size * ((size_t)size + 1);
}

/* Adds a component if there is room. The shares need mixture_normalise afterwards. */
void mixture_add(Mixture mixture, double share, const double *mean, const double *covariance);

/* Adds one at a point, with half of the covariance of the component that best explains it. */
void mixture_add_near(Mixture mixture, double share, const double *point);

/* Makes the shares sum to 1, of which a part `even` is dealt out equally. */
void mixture_normalise(Mixture mixture, double even);

/* Every component's scale is multiplied by `widening`. */
void mixture_draw(Mixture mixture, double widening, NestorStream *stream, double *point);
double mixture_log_density(Mixture mixture, double widening, const double *point);

/* Refits to point[count], which are `stride` apart. weight[count] sums to 1. */
void mixture_fit(Mixture mixture, const double *point, size_t stride, const double *weight,
                 int count);

#endif
