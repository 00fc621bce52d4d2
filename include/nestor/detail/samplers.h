/* An exact sampler for each law. All take valid arguments. */
#ifndef NESTOR_DETAIL_SAMPLERS_H
#define NESTOR_DETAIL_SAMPLERS_H

#include "laws.h"
#include "random.h"

/* The log of a gamma(shape, 1) draw (Marsaglia and Tsang, 2000); the draw itself can underflow. */
NESTOR_OUTLINE double nestor_random_log_gamma(NestorStream *stream, double shape) {
    double boost = shape < 1 ? log(nestor_random_unit(stream)) / shape : 0;
    double d = (shape < 1 ? shape + 1 : shape) - 1 / 3.0;
    for (;;) {
        double z = nestor_random_normal(stream);
        double root = 1 + z / sqrt(9 * d);
        if (root <= 0)
            continue;
        double cube = root * root * root;
        if (log(nestor_random_unit(stream)) < 0.5 * z * z + d * (1 - cube + log(cube)))
            return log(d * cube) + boost;
    }
}

/* The logit of a beta(a, b) draw. */
NESTOR_INLINE double nestor_random_logit_beta(NestorStream *stream, double a, double b) {
    double first = nestor_random_log_gamma(stream, a);
    return first - nestor_random_log_gamma(stream, b);
}

/* Inverts the distribution of a count whose masses obey p(k) = p(k-1) (lead / k - slope).
 * The search stops where the masses vanish, so rounding cannot carry it past `most`. */
NESTOR_INLINE double nestor_invert_count(double unit, double mass, double lead, double slope,
                                         double most) {
    double k = 0;
    while (unit > mass && k < most && mass > 1e-18) {
        unit -= mass;
        k += 1;
        mass *= lead / k - slope;
    }
    return k;
}

/* The hat of Hormann's (1993) transformed rejection, which serves Poisson and binomial laws. */
typedef struct {
    double a, b, centre;
    double squeeze;    /* below this height, a central proposal needs no test */
    double log_height; /* the hat's scale, on the scale of the law's masses */
} NestorHat;

NESTOR_OUTLINE double nestor_reject_count(NestorStream *stream, NestorLaw law, NestorHat hat) {
    double most = law.family == NESTOR_BINOMIAL ? law.a : INFINITY;
    for (;;) {
        NestorRandomBlock block = nestor_next_block(stream);
        double across = nestor_unit(block.w0, block.w1) - 0.5;
        double height = nestor_unit(block.w2, block.w3);
        double edge = 0.5 - fabs(across);
        double k = floor((2 * hat.a / edge + hat.b) * across + hat.centre);
        if (k < 0 || k > most)
            continue;
        if (edge >= 0.07 && height <= hat.squeeze)
            return k;
        double log_mass = law.family == NESTOR_BINOMIAL ? nestor_log_binomial(law.a, law.b, k)
                                                        : nestor_log_poisson(law.a, k);
        if (log(height / (hat.a / (edge * edge) + hat.b)) + hat.log_height <= log_mass)
            return k;
    }
}

/* Past this mean the masses lose their digits, and the skew is under 1e-5. */
#define NESTOR_HUGE_COUNT 1e11

NESTOR_OUTLINE double nestor_random_poisson(NestorStream *stream, double mean) {
    if (mean < 10)
        return nestor_invert_count(nestor_random_unit(stream), exp(-mean), mean, 0, INFINITY);
    if (!(mean < NESTOR_HUGE_COUNT))
        return floor(mean + sqrt(mean) * nestor_random_normal(stream) + 0.5);
    NestorHat hat;
    hat.b = 0.931 + 2.53 * sqrt(mean);
    hat.a = -0.059 + 0.02483 * hat.b;
    hat.centre = mean + 0.43;
    hat.squeeze = 0.9277 - 3.6224 / (hat.b - 2);
    hat.log_height = log(1.1239 + 1.1328 / (hat.b - 3.4));
    return nestor_reject_count(stream, nestor_law_poisson(mean), hat);
}

/* For prob <= 1/2. */
NESTOR_OUTLINE double nestor_random_minority(NestorStream *stream, double n, double prob) {
    double odds = prob / (1 - prob);
    double sd = sqrt(n * prob * (1 - prob));
    if (n * prob < 10)
        return nestor_invert_count(nestor_random_unit(stream), exp(n * log1p(-prob)),
                                   (n + 1) * odds, odds, n);
    if (n > NESTOR_HUGE_COUNT)
        return prob < 1e-5 ? nestor_random_poisson(stream, n * prob)
                           : floor(n * prob + sd * nestor_random_normal(stream) + 0.5);
    NestorHat hat;
    hat.b = 1.15 + 2.53 * sd;
    hat.a = -0.0873 + 0.0248 * hat.b + 0.01 * prob;
    hat.centre = n * prob + 0.5;
    hat.squeeze = 0.92 - 4.2 / hat.b;
    hat.log_height =
        log((2.83 + 5.1 / hat.b) * sd) + nestor_log_binomial(n, prob, floor((n + 1) * prob));
    return nestor_reject_count(stream, nestor_law_binomial(n, prob), hat);
}

NESTOR_INLINE double nestor_random_binomial(NestorStream *stream, double n, double prob) {
    double minority = nestor_random_minority(stream, n, prob > 0.5 ? 1 - prob : prob);
    return prob > 0.5 ? n - minority : minority;
}

NESTOR_INLINE double nestor_random_student_t(NestorStream *stream, double dof) {
    double z = nestor_random_normal(stream);
    return z * sqrt(0.5 * dof) * exp(-0.5 * nestor_random_log_gamma(stream, 0.5 * dof));
}

NESTOR_INLINE double nestor_random_laplace(NestorStream *stream) {
    double across = nestor_random_unit(stream) - 0.5;
    return copysign(log(1 - 2 * fabs(across)), across);
}

/* The value of a normal or lognormal law at a given standard normal. */
NESTOR_INLINE double nestor_from_noise(NestorLaw law, double noise) {
    double value = law.a + law.b * noise;
    return law.family == NESTOR_LOGNORMAL ? exp(value) : value;
}

/* Gamma and beta draws stay off the ends of their support, where the density can be infinite. */
NESTOR_INLINE double nestor_random(NestorStream *stream, NestorLaw law) {
    double a = law.a;
    double b = law.b;
    switch (law.family) {
    case NESTOR_NORMAL:
    case NESTOR_LOGNORMAL:
        return nestor_from_noise(law, nestor_random_normal(stream));
    case NESTOR_UNIFORM:
        return nestor_min(a + (b - a) * nestor_random_unit(stream), b);
    case NESTOR_STUDENT_T:
        return b + law.c * nestor_random_student_t(stream, a);
    case NESTOR_LAPLACE:
        return a + b * nestor_random_laplace(stream);
    case NESTOR_EXPONENTIAL:
        return -log(nestor_random_unit(stream)) / a;
    case NESTOR_GAMMA:
        return a == 0 ? 0 : nestor_max(exp(nestor_random_log_gamma(stream, a)) / b, DBL_MIN);
    case NESTOR_BETA: {
        double share = 1 / (1 + exp(-nestor_random_logit_beta(stream, a, b)));
        return nestor_min(nestor_max(share, DBL_MIN), 1 - 0x1p-53);
    }
    case NESTOR_HALF_NORMAL:
        return a * fabs(nestor_random_normal(stream));
    case NESTOR_BERNOULLI:
        return nestor_random_unit(stream) < a ? 1 : 0;
    case NESTOR_BINOMIAL:
        return nestor_random_binomial(stream, a, b);
    case NESTOR_POISSON:
        return nestor_random_poisson(stream, a);
    case NESTOR_NEGATIVE_BINOMIAL:
        return nestor_random_poisson(stream, a / b * exp(nestor_random_log_gamma(stream, b)));
    case NESTOR_ROUNDED_NORMAL:
        return nestor_round_to_count(a + b * nestor_random_normal(stream));
    default:
        return NAN;
    }
}

#endif
