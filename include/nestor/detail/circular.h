/* The arithmetic of the families of angles; distributions.h says what each must define. */
#ifndef NESTOR_DETAIL_CIRCULAR_H
#define NESTOR_DETAIL_CIRCULAR_H

#include "continuous.h"

typedef struct {
    double log_scaled; /* log(I0(x)) - x */
    double deficit;    /* 1 - I1(x) / I0(x) */
} NestorBessel;

/* The modified Bessel functions for x >= 0: the power series below 20, and Hankel's asymptotic
 * series from there. Each has converged to double precision on its side. */
NESTOR_PURE NestorBessel nestor_bessel(double x) {
    uint64_t large = nestor_mask_above(x, 20);
    double variable = nestor_select(large, 0.125 / x, 0.25 * x * x);
    double term = 1;
    double sum = 1;
    double moment = 0;
#pragma GCC unroll 36
    for (int k = 1; k <= 36; k++) {
        term *= variable * nestor_select(large, (2.0 * k - 1) * (2.0 * k - 1) / k, 1.0 / (k * k));
        sum += term;
        moment += k * term;
    }
    double mean = moment / sum;
    NestorBessel bessel = {log(sum) -
                               nestor_select(large, 0.5 * log(x) + NESTOR_LOG_ROOT_TWO_PI, x),
                           nestor_select(large, (0.5 + mean) / x, 1 - 2 * mean / (x + DBL_MIN))};
    return bessel;
}

/* The density is periodic, so an angle may be given in any range. */
NESTOR_INLINE double nestor_von_mises_lpdf(double mean, double concentration, double x) {
    double half_chord = sin(0.5 * (x - mean));
    return -2 * (concentration * half_chord * half_chord) - 2 * NESTOR_LOG_ROOT_TWO_PI -
           nestor_bessel(concentration).log_scaled;
}

/* One attempt at the tangent of half the angle from the mean, under the wrapped Cauchy envelope of
 * Best and Fisher (1979). Their cosine would round to 1 at a high concentration. Returns NaN if it
 * is rejected. */
NESTOR_INLINE double nestor_try_von_mises(uint64_t *seed, double concentration) {
    double capped = nestor_min(concentration, 1e100);
    double offset = 0.5 + 0.5 / (sqrt(1 + 4 * capped * capped) + 2 * capped);
    double tangent = sqrt(0.5 * offset / (0.5 * offset + concentration)) *
                     nestor_standard_cauchy(nestor_uniform64(nestor_splitmix(seed)));
    double w = offset + 2 * (concentration * tangent * tangent) / (1 + tangent * tangent);
    double log_uniform = nestor_log_positive(nestor_uniform64(nestor_splitmix(seed)));
    return log_uniform < nestor_log_positive(w) + 1 - w ? tangent : NAN;
}

NESTOR_NOINLINE double nestor_von_mises_from_seed(uint64_t seed, double concentration) {
    double tangent = NAN;
    while (tangent != tangent)
        tangent = nestor_try_von_mises(&seed, concentration);
    return tangent;
}

NESTOR_INLINE double nestor_von_mises_rng(double mean, double concentration, NestorStream *stream) {
    uint64_t seed = nestor_random_seed(stream);
    double tangent = stream->single_try
                         ? nestor_check_try(stream, nestor_try_von_mises(&seed, concentration), 0)
                         : nestor_von_mises_from_seed(seed, concentration);
    return mean + 2 * atan(tangent);
}

NESTOR_INLINE NestorPartials nestor_von_mises_partials(double mean, double concentration,
                                                       NESTOR_AT_X) {
    double half_chord = sin(0.5 * (x - mean));
    return nestor_partials(concentration * sin(x - mean),
                           nestor_bessel(concentration).deficit - 2 * half_chord * half_chord, 0);
}

#endif
