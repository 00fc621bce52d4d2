/* An exact sampler for each law. All take valid arguments. */
#ifndef NESTOR_DETAIL_SAMPLERS_H
#define NESTOR_DETAIL_SAMPLERS_H

#include "laws.h"
#include "random.h"

/* A gamma(shape, 1) draw for a shape of at least 1 (Marsaglia and Tsang, 2000). */
NESTOR_OUTLINE double nestor_gamma_from(uint64_t seed, double shape) {
    double d = shape - 1 / 3.0;
    double c = 1 / sqrt(9 * d);
    for (;;) {
        uint64_t word = nestor_splitmix(&seed);
        double z = nestor_normal_pair((uint32_t)(word >> 32), (uint32_t)word).first;
        double height = nestor_long_unit(nestor_splitmix(&seed));
        double root = 1 + c * z;
        double cube = root * root * root;
        if (root > 0 && (height < 1 - 0.0331 * z * z * z * z ||
                         log(height) < 0.5 * z * z + d * (1 - cube + log(cube))))
            return d * cube;
    }
}

/* A gamma(shape, 1) draw is value x exp(log_factor), which can underflow. */
typedef struct {
    double value, log_factor;
} NestorGamma;

NESTOR_INLINE NestorGamma nestor_random_gamma(NestorStream *stream, double shape) {
    double unit = nestor_random_unit(stream);
    NestorGamma parts = {
        nestor_gamma_from(nestor_random_seed(stream), shape < 1 ? shape + 1 : shape),
        shape < 1 ? log(unit) / shape : 0};
    return parts;
}

NESTOR_INLINE double nestor_random_log_gamma(NestorStream *stream, double shape) {
    NestorGamma parts = nestor_random_gamma(stream, shape);
    return log(parts.value) + parts.log_factor;
}

NESTOR_INLINE double nestor_random_unit_gamma(NestorStream *stream, double shape) {
    NestorGamma parts = nestor_random_gamma(stream, shape);
    return parts.value * exp(parts.log_factor);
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

/* A proposal of Hormann's (1993) transformed rejection, which serves Poisson and binomial laws. */
typedef struct {
    double count;
    double height; /* uniform */
    double edge;   /* near 0 in the hat's tails */
} NestorProposal;

NESTOR_INLINE NestorProposal nestor_propose_count(uint64_t *seed, double a, double b,
                                                  double centre) {
    double across = nestor_long_unit(nestor_splitmix(seed)) - 0.5;
    double edge = 0.5 - fabs(across);
    NestorProposal proposal = {floor((2 * a / edge + b) * across + centre),
                               nestor_long_unit(nestor_splitmix(seed)), edge};
    return proposal;
}

/* Past this mean the masses lose their digits, and the skew is under 1e-5. */
#define NESTOR_HUGE_COUNT 1e11

NESTOR_OUTLINE double nestor_huge_count_from(uint64_t seed, double mean, double sd) {
    double radius = sqrt(-2 * log(nestor_long_unit(nestor_splitmix(&seed))));
    return floor(mean + sd * radius * cos(2 * M_PI * nestor_long_unit(nestor_splitmix(&seed))) +
                 0.5);
}

NESTOR_OUTLINE double nestor_poisson_from(uint64_t seed, double mean) {
    if (mean < 10) {
        double unit = nestor_long_unit(seed);
        return unit < 1 - mean ? 0 : nestor_invert_count(unit, exp(-mean), mean, 0, INFINITY);
    }
    if (!(mean < NESTOR_HUGE_COUNT))
        return nestor_huge_count_from(seed, mean, sqrt(mean));
    double b = 0.931 + 2.53 * sqrt(mean);
    double a = -0.059 + 0.02483 * b;
    for (;;) {
        NestorProposal trial = nestor_propose_count(&seed, a, b, mean + 0.43);
        if ((trial.edge >= 0.07) & (trial.height <= 0.9277 - 3.6224 / (b - 2)))
            return trial.count;
        double height =
            trial.height * (1.1239 + 1.1328 / (b - 3.4)) / (a / (trial.edge * trial.edge) + b);
        if (trial.count >= 0 && log(height) <= nestor_log_poisson(mean, trial.count))
            return trial.count;
    }
}

/* Whether `height` is below the mass of k over that of the mode. Near the mode that is a short
 * product, and further out the normal law nearly always decides (Kachitvichyanukul and Schmeiser,
 * 1988). */
NESTOR_OUTLINE bool nestor_under_binomial(double n, double prob, double k, double height) {
    double mode = floor((n + 1) * prob);
    double distance = fabs(k - mode);
    double variance = n * prob * (1 - prob);
    if (distance <= 15) {
        double rise = 1;
        double fall = 1;
        for (int i = 1; i <= (int)distance; i++) {
            double count = nestor_min(k, mode) + i;
            rise *= (n + 1 - count) * prob;
            fall *= count * (1 - prob);
        }
        return k > mode ? height * fall <= rise : height * rise <= fall;
    }
    double log_height = log(height);
    double normal = -distance * distance / (2 * variance);
    double error =
        distance / variance * (((distance / 3 + 0.625) * distance + 1 / 6.0) / variance + 0.5);
    if (distance < variance / 2 - 1 && fabs(log_height - normal) > error)
        return log_height < normal;
    return log_height <= nestor_log_binomial(n, prob, k) - nestor_log_binomial(n, prob, mode);
}

/* For prob <= 1/2. */
NESTOR_OUTLINE double nestor_minority_from(uint64_t seed, double n, double prob) {
    double mean = n * prob;
    if (mean < 10) {
        double unit = nestor_long_unit(seed);
        double odds = prob / (1 - prob);
        return unit < 1 - mean
                   ? 0
                   : nestor_invert_count(unit, exp(n * log1p(-prob)), (n + 1) * odds, odds, n);
    }
    double sd = sqrt(mean * (1 - prob));
    if (n > NESTOR_HUGE_COUNT)
        return prob < 1e-5 ? nestor_poisson_from(seed, mean)
                           : nestor_huge_count_from(seed, mean, sd);
    double b = 1.15 + 2.53 * sd;
    double a = -0.0873 + 0.0248 * b + 0.01 * prob;
    for (;;) {
        NestorProposal trial = nestor_propose_count(&seed, a, b, mean + 0.5);
        if ((trial.count < 0) | (trial.count > n))
            continue;
        if ((trial.edge >= 0.07) & (trial.height * b <= 0.92 * b - 4.2))
            return trial.count;
        double height = trial.height * (2.83 + 5.1 / b) * sd / (a / (trial.edge * trial.edge) + b);
        if (nestor_under_binomial(n, prob, trial.count, height))
            return trial.count;
    }
}

NESTOR_INLINE double nestor_random_binomial(NestorStream *stream, double n, double prob) {
    double minority =
        nestor_minority_from(nestor_random_seed(stream), n, prob > 0.5 ? 1 - prob : prob);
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
        return a == 0 ? 0 : nestor_max(nestor_random_unit_gamma(stream, a) / b, DBL_MIN);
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
        return nestor_poisson_from(nestor_random_seed(stream), a);
    case NESTOR_NEGATIVE_BINOMIAL: {
        double mean = a / b * nestor_random_unit_gamma(stream, b);
        return nestor_poisson_from(nestor_random_seed(stream), mean);
    }
    case NESTOR_ROUNDED_NORMAL:
        return nestor_round_to_count(a + b * nestor_random_normal(stream));
    default:
        return NAN;
    }
}

#endif
