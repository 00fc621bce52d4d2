/* The operations of an expression graph, with their values and derivatives. */
#ifndef AUTODIFF_OPERATIONS_H
#define AUTODIFF_OPERATIONS_H

#include "kernel/model/symbolic_args.h"

// clang-format off
/* X(name, value y at a, dy/da) for the functions that a model may call. */
#define AD_UNARY_FUNCTIONS(X) \
    X(exp, nestor_exp(a), y) \
    X(log, nestor_log(a), 1 / a) \
    X(sin, sin(a), cos(a)) \
    X(cos, cos(a), -sin(a)) \
    X(tan, tan(a), 1 + y * y) \
    X(asin, asin(a), 1 / sqrt(1 - a * a)) \
    X(acos, acos(a), -1 / sqrt(1 - a * a)) \
    X(atan, atan(a), 1 / (1 + a * a)) \
    X(sinh, sinh(a), cosh(a)) \
    X(cosh, cosh(a), sinh(a)) \
    X(tanh, tanh(a), 1 - y * y) \
    X(asinh, asinh(a), 1 / sqrt(a * a + 1)) \
    X(acosh, acosh(a), 1 / sqrt(a * a - 1)) \
    X(atanh, atanh(a), 1 / (1 - a * a)) \
    X(exp2, exp2(a), M_LN2 * y) \
    X(expm1, expm1(a), y + 1) \
    X(log2, log2(a), 1 / (M_LN2 * a)) \
    X(log10, log10(a), 1 / (M_LN10 * a)) \
    X(log1p, log1p(a), 1 / (1 + a)) \
    X(cbrt, cbrt(a), y / (3 * a)) \
    X(erf, erf(a), M_2_SQRTPI * nestor_exp(-a * a)) \
    X(erfc, erfc(a), -M_2_SQRTPI * nestor_exp(-a * a)) \
    X(lgamma, nestor_log_gamma(a), nestor_digamma(a)) \
    X(tgamma, tgamma(a), y * nestor_digamma(a)) \
    X(fabs, fabs(a), a < 0 ? -1 : 1) \
    X(floor, floor(a), 0) \
    X(ceil, ceil(a), 0) \
    X(round, round(a), 0) \
    X(trunc, trunc(a), 0) \
    X(rint, rint(a), 0) \
    X(nearbyint, nearbyint(a), 0)

/* X(name, value y at a and b, dy/da, dy/db) */
#define AD_BINARY_FUNCTIONS(X) \
    X(pow, pow(a, b), a == 0 ? 0 : b * y / a, a == 0 ? 0 : y * nestor_log(a)) \
    X(fmin, nestor_min(a, b), y == a ? 1 : 0, y == a ? 0 : 1) \
    X(fmax, nestor_max(a, b), y == a ? 1 : 0, y == a ? 0 : 1) \
    X(fmod, fmod(a, b), 1, (y - a) / b) \
    X(fdim, fdim(a, b), a > b ? 1 : 0, a > b ? -1 : 0) \
    X(hypot, hypot(a, b), a / y, b / y) \
    X(atan2, atan2(a, b), b / (a * a + b * b), -a / (a * a + b * b)) \
    X(copysign, copysign(a, b), y == a ? 1 : -1, 0) \
    X(remainder, remainder(a, b), 1, (y - a) / b)

#define AD_UNARY_OPERATIONS(X) \
    AD_UNARY_FUNCTIONS(X) \
    X(sqrt, sqrt(a), 0.5 / y) \
    X(reciprocal, 1 / a, -y * y) \
    X(zero_if_finite, 0 * a, 0)

/* Comparisons give 1 or 0. `select` has a third operand, c, which is such a condition. */
#define AD_BINARY_OPERATIONS(X) \
    X(multiply, a * b, b, a) \
    AD_BINARY_FUNCTIONS(X) \
    X(less, a < b ? 1 : 0, 0, 0) \
    X(at_most, a <= b ? 1 : 0, 0, 0) \
    X(unordered, a != a || b != b ? 1 : 0, 0, 0) \
    X(equal, a == b ? 1 : 0, 0, 0) \
    X(select, c > 0 ? a : b, c, 1 - c)

#define AD_NAME(name, ...) AD_##name,
typedef enum {
    AD_constant,
    AD_unknown,
    AD_add,
    AD_scale,
    AD_UNARY_OPERATIONS(AD_NAME)
    AD_BINARY_OPERATIONS(AD_NAME)
    AD_log_density /* plus a NestorFamily */
} AdOperation;
// clang-format on

enum { AD_MAX_OPERANDS = 3 };

#endif
