/* A mixture of Student distributions, refitted to weighted points by EM, as in the population Monte
 * Carlo of Cappé, Douc, Guillin, Marin and Robert (2008). It is the proposal of adaptive importance
 * sampling. Nothing here is collective. */
#ifndef NUMERICS_MIXTURE_H
#define NUMERICS_MIXTURE_H

#include "base/memory.h"
#include "numerics/gaussian.h"

/* A view of a flat array, so that a checkpoint can hold it. A component is its weight, its mean and
 * the Cholesky factor of its scale matrix. A component of weight 0 is unused, so an array of zeros
 * is an empty mixture. */
typedef struct {
    int size, capacity;
    double *values; /* [capacity][mixture_component_length(size)] */
} Mixture;

static inline size_t mixture_component_length(int size) {
    return 1 + (size_t)size * ((size_t)size + 1);
}

/* Adds a component, unless the mixture is full. Call mixture_normalise afterwards. */
void mixture_add(Mixture mixture, double weight, const double *mean, const double *covariance);

/* Adds a component at `point`, with half the scale matrix of the component that is most responsible
 * for that point. Call mixture_normalise afterwards. */
void mixture_add_near(Mixture mixture, double weight, const double *point);

/* Makes the weights sum to 1, with `uniform_fraction` of that divided equally among the
 * components. */
void mixture_normalise(Mixture mixture, double uniform_fraction);

/* In both, `inflation` multiplies every component's Cholesky factor. */
void mixture_draw(Mixture mixture, double inflation, NestorStream *stream, double *point);
double mixture_log_density(Mixture mixture, double inflation, const double *point);

/* Refits the mixture to `count` points that are `stride` apart. weight[count] sums to 1. */
void mixture_fit(Mixture mixture, const double *point, size_t stride, const double *weight,
                 int count);

#endif
