/* exp, log, sin and cos with no calls and no branches. The C library's vector forms take twice as
 * long, and a call spills the loop's registers. The polynomials are Taylor series after Chebyshev
 * economisation. */
#ifndef NESTOR_DETAIL_ELEMENTARY_H
#define NESTOR_DETAIL_ELEMENTARY_H

#include "math.h"

/* Adding this constant rounds a number to an integer, which the low bits then hold in two's
 * complement. */
#define NESTOR_ROUNDING_SHIFT 0x1.8p52
#define NESTOR_LN2_HIGH 0x1.62e42fee00000p-1
#define NESTOR_LN2_LOW 0x1.a39ef35793c76p-33

/* All ones if |x| > limit, where x may be infinite; otherwise 0, including for NaN. */
NESTOR_INLINE uint64_t nestor_mask_above_not_nan(double x, double limit) {
    uint64_t magnitude = nestor_bits(fabs(x));
    return 0 - (((nestor_bits(limit) - magnitude) & (magnitude - nestor_bits(INFINITY) - 1)) >> 63);
}

/* All ones if |x| > limit or x is NaN; otherwise 0. It costs half as much as
 * nestor_mask_above_not_nan. */
NESTOR_INLINE uint64_t nestor_mask_above(double x, double limit) {
    return 0 - ((nestor_bits(limit) - nestor_bits(fabs(x))) >> 63);
}

/* Selects by a bit mask, since a condition that is equal in all lanes can stop a loop from
 * vectorising. */
NESTOR_INLINE double nestor_select(uint64_t mask, double if_ones, double if_zero) {
    return nestor_from_bits((nestor_bits(if_ones) & mask) | (nestor_bits(if_zero) & ~mask));
}

/* A choice that vectorises whether or not its condition varies by lane, and whatever calls its
 * operands make. */
NESTOR_INLINE double nestor_choose(bool condition, double if_true, double if_false) {
    return nestor_select(nestor_mask_above(condition ? 1.0 : 0.0, 0), if_true, if_false);
}

/* exp(x) = fraction x 2^exponent. */
typedef struct {
    double fraction;
    uint64_t exponent; /* held in the low bits */
} NestorExpParts;

NESTOR_INLINE NestorExpParts nestor_exp_parts(double x) {
    double shifted = x * 1.4426950408889634 + NESTOR_ROUNDING_SHIFT;
    double exponent = shifted - NESTOR_ROUNDING_SHIFT;
    double r = (x - exponent * NESTOR_LN2_HIGH) - exponent * NESTOR_LN2_LOW;
    double r2 = r * r;
    double r4 = r2 * r2;
    double low = (0.5000000000000001 + r * 0.1666666666666667) +
                 r2 * (0.04166666666662403 + r * 0.008333333333326119);
    double middle = (0.0013888888917260632 + r * 0.0001984126987487566) +
                    r2 * (2.4801521223491958e-05 + r * 2.7557255330683724e-06);
    double high = 2.762012275502573e-07 + r * 2.5105245845597674e-08;
    NestorExpParts parts = {1 + (r + r2 * (low + r4 * (middle + r4 * high))), nestor_bits(shifted)};
    return parts;
}

NESTOR_INLINE double nestor_power_of_two(uint64_t exponent) {
    return nestor_from_bits((exponent + 1023) << 52);
}

/* exp(x) for any x, to within one unit in the last place. */
NESTOR_INLINE double nestor_exp(double x) {
    NestorExpParts parts = nestor_exp_parts(x);
    uint64_t half = parts.exponent >> 1;
    double result =
        parts.fraction * nestor_power_of_two(half) * nestor_power_of_two(parts.exponent - half);
    return nestor_select(nestor_mask_above_not_nan(x, 750),
                         nestor_select(0 - (nestor_bits(x) >> 63), 0, INFINITY), result);
}

/* A faster exp for weights. It needs x <= 709, and gives 0 for x < -700. */
NESTOR_INLINE double nestor_exp_weight(double x) {
    NestorExpParts parts = nestor_exp_parts(x);
    double result = parts.fraction * nestor_power_of_two(parts.exponent);
    return x < -700 ? 0 : result;
}

/* exp for weights in single precision, to 3e-7. It needs x <= 88, and gives 0 for x <= -85 or
 * NaN. */
NESTOR_INLINE float nestor_exp_weight_float(float x) {
    const float rounding_shift = 0x1.8p23F;
    union {
        float number;
        uint32_t bits;
    } scale = {x * 1.44269504F + rounding_shift};
    float exponent = scale.number - rounding_shift;
    float r = (x - exponent * 0x1.62e4p-1F) - exponent * 0x1.7f7d1cp-20F;
    float r2 = r * r;
    float even = 1 + r2 * (0.5F + r2 * (1 / 24.0F + r2 * (1 / 720.0F)));
    float odd = 1 + r2 * (1 / 6.0F + r2 * (1 / 120.0F));
    scale.bits = (scale.bits + 127) << 23;
    float result = (even + r * odd) * scale.number;
    return x > -85 ? result : 0;
}

/* log(x) for any x, to within two units in the last place. */
NESTOR_INLINE double nestor_log(double x) {
    uint64_t not_tiny = nestor_mask_above_not_nan(x, DBL_MIN);
    NestorFrexp parts = nestor_frexp(x * nestor_select(not_tiny, 1, 0x1p54));
    double exponent = parts.exponent - nestor_select(not_tiny, 0, 54);
    double f = parts.fraction - 1;
    double s = f / (parts.fraction + 1);
    double s2 = s * s;
    double s4 = s2 * s2;
    double series =
        (0.666666666666667 + s2 * 0.3999999999989809) +
        s4 * ((0.285714286265879 + s2 * 0.22222211038533127) +
              s4 * ((0.18182895921842748 + s2 * 0.1533150160577008) + s4 * 0.1461910766304002));
    double result =
        exponent * NESTOR_LN2_HIGH + (f - (s * (f - s2 * series) - exponent * NESTOR_LN2_LOW));
    uint64_t bits = nestor_bits(x);
    uint64_t special = 0 - ((bits | (bits - 1) | (nestor_bits(DBL_MAX) - bits)) >> 63);
    double special_result = nestor_select(0 - ((nestor_bits(fabs(x)) - 1) >> 63), -INFINITY,
                                          nestor_select(0 - (bits >> 63), NAN, x + x));
    return nestor_select(special, special_result, result);
}

/* log(1 + x) for x >= 0, to 1e-15. */
NESTOR_INLINE double nestor_log1p_positive(double x) {
    NestorFrexp parts = nestor_frexp(1 + x);
    double excess = nestor_select(nestor_mask_above(x, 0.4), parts.fraction - 1, x);
    double result = nestor_log_ratio(excess / (parts.fraction + 1)) + parts.exponent * M_LN2;
    return nestor_select(nestor_mask_above(x, DBL_MAX), x, result);
}

/* Digamma for x > 0: the asymptotic series at x + 6, less the six terms of the recurrence. */
NESTOR_INLINE double nestor_digamma(double x) {
    double pair = x * (x + 5);
    double recurrence =
        (2 * x + 5) * (3 * pair * pair + 20 * pair + 24) / (pair * (pair + 4) * (pair + 6));
    double inverse = 1 / (x + 6);
    double square = inverse * inverse;
    return nestor_log(x + 6) - 0.5 * inverse -
           square * (1 / 12.0 - square * (1 / 120.0 - square * (1 / 252.0))) -
           (x < 1e30 ? recurrence : 0);
}

/* sin(x + quarters pi / 2), to within two units in the last place. An angle beyond 2^46, where
 * doubles are a degree apart, counts as 0. It is slow without a fused multiply-add. */
NESTOR_INLINE double nestor_shifted_sin(double x, uint64_t quarters) {
    double angle = nestor_select(nestor_mask_above_not_nan(x, 0x1p46), 0 * x, x);
    double shifted = angle * 0.6366197723675814 + NESTOR_ROUNDING_SHIFT;
    double quarter_turns = shifted - NESTOR_ROUNDING_SHIFT;
    double r = fma(-quarter_turns, 0x1.921fb54442d18p+0, angle);
    r = fma(-quarter_turns, -0x1.f1976b7ed8fbcp-110, fma(-quarter_turns, 0x1.1a62633145c07p-54, r));
    double r2 = r * r;
    double r4 = r2 * r2;
    double odd = (-0.16666666666666666 + r2 * 0.008333333333330946) +
                 r4 * ((-0.0001984126983675512 + r2 * 2.7557316100681483e-06) +
                       r4 * (-2.505113144229859e-08 + r2 * 1.5918099546549113e-10));
    double even = (0.041666666666666664 + r2 * -0.0013888888888887395) +
                  r4 * ((2.4801587298763443e-05 + r2 * -2.755731727052084e-07) +
                        r4 * (2.087614600934229e-09 + r2 * -1.1382613352758907e-11));
    uint64_t quadrant = nestor_bits(shifted) + quarters;
    double value = nestor_select(0 - (quadrant & 1), 1 + (r4 * even - 0.5 * r2), r + r * r2 * odd);
    return nestor_from_bits(nestor_bits(value) ^ (quadrant >> 1 << 63));
}

#endif
