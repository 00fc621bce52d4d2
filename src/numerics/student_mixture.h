/* A mixture of multivariate Student distributions, fitted to a sample. It is the proposal of
 * independence samplers and of bridge sampling. Nothing here is collective. */
#ifndef NUMERICS_STUDENT_MIXTURE_H
#define NUMERICS_STUDENT_MIXTURE_H

#include "numerics/covariance.h"

typedef struct {
    int size;
    double dof;
    double *values; /* [student_mixture_length(size)] the fitted components */
} StudentMixture;

size_t student_mixture_length(int size);

/* The tails are heavy, but lighter in many dimensions, or draws would miss a normal's typical
 * set. */
static inline double student_mixture_default_dof(int size) {
    return 6 + size;
}

void student_mixture_fit(StudentMixture mixture, LaneSample sample);

/* Both take point[size] and scratch[2 x size]. */
void student_mixture_draw(StudentMixture mixture, NestorStream *stream, Lanes *point,
                          Lanes *scratch);
Lanes student_mixture_log_density(StudentMixture mixture, const Lanes *point, Lanes *scratch);

#endif
