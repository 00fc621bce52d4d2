/* <math.h> in a form that vectorises, and the special functions that the densities need. */
#ifndef NESTOR_DETAIL_MATH_H
#define NESTOR_DETAIL_MATH_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NESTOR_INLINE static inline __attribute__((always_inline, unused))
#define NESTOR_NOINLINE static __attribute__((noinline, unused))

/* Strict ISO C does not define these constants. */
#ifndef M_PI
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#endif

#define NESTOR_LOG_ROOT_TWO_PI 0.91893853320467274178

/* Declares glibc's vector functions. Its own headers do so only under -ffast-math, which would
 * break NaN and infinity. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define NESTOR_VECTOR __attribute__((const, nothrow, leaf, simd("notinbranch")))
NESTOR_VECTOR double exp(double), log(double), sin(double), cos(double), pow(double, double);
NESTOR_VECTOR float expf(float), logf(float), cosf(float);
#if __GLIBC_PREREQ(2, 35)
NESTOR_VECTOR float erfcf(float);
NESTOR_VECTOR double tan(double), asin(double), acos(double), atan(double), sinh(double),
    cosh(double), tanh(double), asinh(double), acosh(double), atanh(double), exp2(double),
    expm1(double), log2(double), log10(double), log1p(double), cbrt(double), erf(double),
    erfc(double), atan2(double, double), hypot(double, double);
#endif
#endif

/* Like fmin and fmax, nestor_min and nestor_max ignore an argument that is NaN. */
NESTOR_INLINE double nestor_min(double a, double b) {
    return b != b ? a : a < b ? a : b;
}

NESTOR_INLINE double nestor_max(double a, double b) {
    return b != b ? a : a > b ? a : b;
}

NESTOR_INLINE double nestor_clamp(double x, double low, double high) {
    double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

NESTOR_INLINE bool nestor_finite(double x) {
    return fabs(x) <= DBL_MAX;
}

/* Logical and, done by arithmetic, since GCC cannot vectorise a mix of conditions that vary by lane
 * and conditions that do not. */
NESTOR_INLINE bool nestor_and(bool first, bool second) {
    return (first ? 0.0 : 1.0) + (second ? 0.0 : 1.0) == 0;
}

NESTOR_INLINE double nestor_if_possible(bool possible, double log_density) {
    return possible ? log_density : -INFINITY;
}

typedef union {
    double number;
    uint64_t bits;
} NestorDoubleBits;

NESTOR_INLINE uint64_t nestor_bits(double number) {
    NestorDoubleBits word;
    word.number = number;
    return word.bits;
}

NESTOR_INLINE double nestor_from_bits(uint64_t bits) {
    NestorDoubleBits word;
    word.bits = bits;
    return word.number;
}

/* log((1 + s) / (1 - s)), to 1e-15 for |s| < 0.18 and to 1e-10 for |s| < 0.34. */
NESTOR_INLINE double nestor_log_ratio(double s) {
    double s2 = s * s;
    double s4 = s2 * s2;
    double even = 2 + s4 * (2 / 5.0 + s4 * (2 / 9.0 + s4 * (2 / 13.0 + s4 * (2 / 17.0))));
    double odd = 2 / 3.0 + s4 * (2 / 7.0 + s4 * (2 / 11.0 + s4 * (2 / 15.0 + s4 * (2 / 19.0))));
    return s * (even + s2 * odd);
}

/* x = fraction x 2^exponent, with the fraction in [1 / sqrt(2), sqrt(2)). */
typedef struct {
    double fraction, exponent;
} NestorFrexp;

NESTOR_INLINE NestorFrexp nestor_frexp(double x) {
    uint64_t exponent = (nestor_bits(x) + 0x00095F619980C433U) >> 52;
    NestorFrexp parts = {nestor_from_bits(nestor_bits(x) - ((exponent - 1023) << 52)),
                         nestor_from_bits(0x4330000000000000U | exponent) - (0x1p52 + 1023)};
    return parts;
}

/* log(x) for a finite x >= DBL_MIN. In a vector loop, the C library's log costs twice as much. */
NESTOR_INLINE double nestor_log_positive(double x) {
    NestorFrexp parts = nestor_frexp(x);
    return nestor_log_ratio((parts.fraction - 1) / (parts.fraction + 1)) + parts.exponent * M_LN2;
}

/* log(x) for a finite x >= DBL_MIN, to within 2e-7. */
NESTOR_INLINE double nestor_fast_log(double x) {
    NestorFrexp parts = nestor_frexp(x);
    float f = (float)parts.fraction - 1;
    float f2 = f * f;
    float low = (-0.50000707F + 0.33334731F * f) + f2 * (-0.24956712F + 0.19902766F * f);
    float high = (-0.17389598F + 0.16241267F * f) + f2 * -0.09732399F;
    return (f + f2 * low) + f2 * f2 * f2 * high + parts.exponent * M_LN2;
}

/* Asymptotic series for the gamma function are used for arguments of at least this. A smaller
 * argument is shifted up by this amount, and a rising factorial corrects for the shift. */
#define NESTOR_GAMMA_SHIFT 10

/* x (x + 1) ... (x + 9) */
NESTOR_INLINE double nestor_rising_factorial(double x) {
    double pair = x * (x + 9);
    return pair * (pair + 8) * (pair + 14) * (pair + 18) * (pair + 20);
}

/* The error of Stirling's formula for log(x!), given inverse = 1 / x. */
NESTOR_INLINE double nestor_stirling_series(double inverse) {
    double square = inverse * inverse;
    double series = 1 / 1188.0 - square * (691 / 360360.0);
    series = 1 / 1260.0 - square * (1 / 1680.0 - square * series);
    return inverse * (1 / 12.0 - square * (1 / 360.0 - square * series));
}

/* log Gamma(x) for x > 0. */
NESTOR_INLINE double nestor_log_gamma(double x) {
    double shifted = x < NESTOR_GAMMA_SHIFT ? x + NESTOR_GAMMA_SHIFT : x;
    double rising = nestor_rising_factorial(x);
    return (shifted - 0.5) * log(shifted) - shifted + NESTOR_LOG_ROOT_TWO_PI +
           nestor_stirling_series(1 / shifted) - log(x < NESTOR_GAMMA_SHIFT ? rising : 1);
}

/* log P(Z > z) for a standard normal Z, accurate arbitrarily far into the tail. */
NESTOR_INLINE double nestor_log_normal_tail(double z) {
    double inverse_z2 = 1 / (z * z);
    double series = 1 - inverse_z2 * (1 - inverse_z2 * (3 - inverse_z2 * (15 - inverse_z2 * 105)));
    /* The vector erfc is slow where it underflows, and GCC drops a cap that is a constant. */
    double tail = 0.5 * erfc((z < 30 ? z : copysign(30, z)) * M_SQRT1_2);
    return log(z < 30 ? tail : series / z) - (z < 30 ? 0 : 0.5 * z * z + NESTOR_LOG_ROOT_TWO_PI);
}

#endif
