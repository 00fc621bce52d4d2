/* The terms of the saddle-point form of a log density (Loader, 2000). The textbook formulas
 * subtract terms as large as k log k, and so lose every digit when a count or a shape is huge.
 * These terms are no larger than the log density itself. All are branch-free. */
#ifndef NESTOR_DETAIL_SADDLE_POINT_H
#define NESTOR_DETAIL_SADDLE_POINT_H

#include "elementary.h"

/* NVRTC takes far longer if these functions are inlined. It can still hoist a pure call out of a
 * loop. */
#ifdef __CUDACC__
#define NESTOR_PURE NESTOR_NOINLINE __attribute__((const))
#else
#define NESTOR_PURE NESTOR_INLINE
#endif

/* log(k!) - (k log k - k), for a real k >= 0. */
NESTOR_PURE double nestor_stirling_remainder(double k) {
    uint64_t large = nestor_mask_above(k, NESTOR_GAMMA_SHIFT);
    double inverse = 1 / (k + nestor_select(large, 0, NESTOR_GAMMA_SHIFT));
    double fifth = (inverse * inverse) * (inverse * inverse) * inverse;
    double correction = nestor_select(large, 1, nestor_rising_factorial(k + 1) * (fifth * fifth));
    return nestor_stirling_series(inverse) + NESTOR_LOG_ROOT_TWO_PI -
           0.5 * nestor_log_positive(inverse * correction * correction) -
           k * nestor_log_positive(nestor_select(large, 1, k * inverse + DBL_MIN)) -
           nestor_select(large, 0, NESTOR_GAMMA_SHIFT);
}

/* nestor_stirling_remainder for an integer k, at half the cost. A polynomial interpolates k = 0 to
 * 9. */
NESTOR_PURE double nestor_stirling_remainder_int(double k) {
    double c = k - 4.5;
    double c2 = c * c;
    double even =
        1.689278238512141 + c2 * (-0.010560378619112049 +
                                  c2 * (-0.0008031095177070633 +
                                        c2 * (8.662530152428242e-05 + c2 * -5.06697698710143e-06)));
    double odd = 0.1070546246331424 +
                 c2 * (0.0014465712749759825 +
                       c2 * (0.00015690341690726006 +
                             c2 * (-1.8127264004343703e-05 + c2 * 1.0409517950642657e-06)));
    double large =
        nestor_stirling_series(1 / k) + NESTOR_LOG_ROOT_TWO_PI + 0.5 * nestor_log_positive(k);
    return nestor_select(nestor_mask_above(k, 9), large, even + c * odd);
}

/* log(Gamma(h + 1/2) / (Gamma(h) sqrt(h))), for h > 0. It tends to 0 as h grows. */
NESTOR_PURE double nestor_log_half_gamma_ratio(double h) {
    uint64_t large = nestor_mask_above(h, NESTOR_GAMMA_SHIFT);
    double shifted = h + nestor_select(large, 0, NESTOR_GAMMA_SHIFT);
    double inverse = 1 / shifted;
    double square = inverse * inverse;
    double series = 17 / 14336.0 - square * (31 / 18432.0 - square * (691 / 180224.0));
    series = inverse * (square * (1 / 192.0 - square * (1 / 640.0 - square * series)) - 1 / 8.0);
    double ratio = nestor_rising_factorial(h + 1) /
                   (nestor_rising_factorial(h + 0.5) * (h + NESTOR_GAMMA_SHIFT));
    return series +
           0.5 * nestor_log_positive(nestor_select(large, 1, h * (ratio * ratio * shifted)));
}

/* k log(k / mean) + mean - k, which is half the Poisson deviance, for k >= 0 and mean >= 0. The
 * mean is scale x rate, a product that may underflow. `residual` is mean - k, which the caller can
 * often compute with less rounding error. */
NESTOR_PURE double nestor_deviance(double k, double scale, double rate, double residual) {
    uint64_t not_tiny = nestor_mask_above(scale * rate, DBL_MIN);
    double mean = nestor_select(not_tiny, scale * rate, (scale * 0x1p600) * (rate * 0x1p600));

    /* mean / k = (numerator / denominator) x 2^(biased - 2048), with a ratio from 2/3 to 3/2. */
    uint64_t mean_bits = nestor_bits(mean);
    uint64_t k_bits = nestor_bits(fabs(k));
    uint64_t biased = (mean_bits - k_bits + 0x8008000000000000U) >> 52;
    uint64_t normalise = nestor_bits(1) - (k_bits >> 52 << 52);
    double numerator = nestor_from_bits(mean_bits + normalise - ((biased - 2048) << 52));
    double denominator = nestor_from_bits(k_bits + normalise);
    double exponent = nestor_from_bits(0x4330000000000000U | biased) -
                      nestor_select(not_tiny, 0x1p52 + 2048, 0x1p52 + 2048 + 1200);

    /* log(numerator / denominator) = 2 s + O(s^3). If the exponent is 0, residual - 2 k s is
     * exactly residual s. */
    double s = (numerator - denominator) / (numerator + denominator);
    double s2 = s * s;
    double s4 = s2 * s2;
    double series =
        (0.6666666666666694 + s2 * 0.39999999999335556) +
        s4 * ((0.2857142883604555 + s2 * 0.22222182776674473) +
              s4 * ((0.18184610246294372 + s2 * 0.15283703752397) + s4 * 0.15118487108771772));
    double leading = nestor_select(nestor_mask_above(exponent, 0),
                                   residual - k * (exponent * M_LN2 + 2 * s), residual * s);
    return nestor_select(nestor_mask_above(mean, 0), leading - k * s * s2 * series,
                         nestor_select(nestor_mask_above(k, 0), INFINITY, 0));
}

/* The log masses are in saddle-point form: the value in the saturated model, minus the
 * deviances. */
NESTOR_INLINE double nestor_log_binomial(double n, double prob, double k) {
    double saturated = nestor_stirling_remainder_int(n) - nestor_stirling_remainder_int(k) -
                       nestor_stirling_remainder_int(n - k);
    double residual = (n - k) * prob - k * (1 - prob);
    return saturated - nestor_deviance(k, n, prob, residual) -
           nestor_deviance(n - k, n, 1 - prob, -residual);
}

NESTOR_INLINE double nestor_log_poisson(double mean, double k) {
    return -nestor_stirling_remainder_int(k) - nestor_deviance(k, mean, 1, mean - k);
}

#endif
