/* A mixture of multivariate Student distributions, fitted to a sample, to propose from. Nothing
 * here is collective. */
#ifndef NUMERICS_STUDENT_MIXTURE_H
#define NUMERICS_STUDENT_MIXTURE_H

#include "numerics/covariance.h"

typedef struct {
    int size;
    double degrees_of_freedom;
    double *values; /* [student_mixture_length] all that a fit sets */
} StudentMixture;

size_t student_mixture_length(int size);

/* Tails that are heavy, but in many dimensions not so heavy that draws miss a normal's shell. */
static inline double student_mixture_usual_freedom(int size) {
    return 6 + size;
}

void student_mixture_fit(StudentMixture mixture, LaneSample sample);

/* Both take scratch[2 x size]. */
void student_mixture_draw(StudentMixture mixture, NestorStream *stream, Lanes *position,
                          Lanes *scratch);
Lanes student_mixture_log_density(StudentMixture mixture, const Lanes *position, Lanes *scratch);

#endif
