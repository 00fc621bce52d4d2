/* A mixture of multivariate Student distributions, fitted to a sample. It is the proposal of
 * independence samplers and of bridge sampling. Nothing here is collective. */
#ifndef NUMERICS_STUDENT_MIXTURE_H
#define NUMERICS_STUDENT_MIXTURE_H

#include "base/memory.h"
#include "numerics/covariance.h"

typedef struct {
    int size, capacity;
    double dof;
    double *values; /* [student_mixture_length] the components; zeros are an empty mixture */
} StudentMixture;

/* An empty mixture. Its tails are heavy, but lighter in many dimensions, or its draws would miss a
 * normal's typical set. */
StudentMixture student_mixture_create(Memory *memory, int size, int capacity);

size_t student_mixture_length(StudentMixture mixture);
int student_mixture_count(StudentMixture mixture);

/* The most components that student_mixture_fit makes. */
int student_mixture_max_fitted(int size);

void student_mixture_fit(StudentMixture mixture, LaneSample sample);

void student_mixture_clear(StudentMixture mixture);

/* Multiplies every component's sds by `factor`. */
void student_mixture_inflate(StudentMixture mixture, double factor);

/* Each appends a component, unless the mixture is full. It gets the mean weight, and the others
 * shrink in proportion. */
void student_mixture_add(StudentMixture mixture, const double *mean, const double *scale_matrix);
void student_mixture_add_from(StudentMixture mixture, StudentMixture source, int index);

/* Both take point[size] and scratch[2 x size]. */
void student_mixture_draw(StudentMixture mixture, NestorStream *stream, Lanes *point,
                          Lanes *scratch);
Lanes student_mixture_log_density(StudentMixture mixture, const Lanes *point, Lanes *scratch);

#endif
