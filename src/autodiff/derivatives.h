/* The derivatives of the log densities with respect to their arguments. They only guide proposals,
 * which a Metropolis step corrects, so they need not keep every digit at extreme arguments. */
#ifndef AUTODIFF_DERIVATIVES_H
#define AUTODIFF_DERIVATIVES_H

#include <nestor/detail/distributions.h>

/* For x > 0: the asymptotic series at x + 6, less the six terms of the recurrence. */
NESTOR_INLINE double digamma(double x) {
    double pair = x * (x + 5);
    double recurrence =
        (2 * x + 5) * (3 * pair * pair + 20 * pair + 24) / (pair * (pair + 4) * (pair + 6));
    double inverse = 1 / (x + 6);
    double square = inverse * inverse;
    return nestor_log(x + 6) - 0.5 * inverse -
           square * (1 / 12.0 - square * (1 / 120.0 - square * (1 / 252.0))) -
           (x < 1e30 ? recurrence : 0);
}

/* x / y, where 0 / 0 is 0. */
NESTOR_INLINE double x_over_y(double x, double y) {
    return x / (x == 0 ? 1 : y);
}

typedef struct {
    double a, b, c;
} ArgumentDerivatives;

NESTOR_INLINE ArgumentDerivatives student_derivatives(NestorDistribution distribution, double x) {
    double z = (x - distribution.b) / distribution.c;
    double weight = (distribution.a + 1) / (distribution.a + z * z);
    double d_dof = digamma(0.5 * (distribution.a + 1)) - digamma(0.5 * distribution.a) -
                   log1p(z * z / distribution.a) + (weight * z * z - 1) / distribution.a;
    return (ArgumentDerivatives){0.5 * d_dof, weight * z / distribution.c,
                                 (weight * z * z - 1) / distribution.c};
}

NESTOR_INLINE ArgumentDerivatives rounded_normal_derivatives(NestorDistribution distribution,
                                                             double x, double log_density) {
    double low = (x - 0.5 - distribution.a) / distribution.b;
    double high = (x + 0.5 - distribution.a) / distribution.b;
    double log_scale = log_density + NESTOR_LOG_ROOT_TWO_PI;
    double pdf_low = nestor_exp(-0.5 * low * low - log_scale - (x == 0 ? INFINITY : 0));
    double pdf_high = nestor_exp(-0.5 * high * high - log_scale);
    return (ArgumentDerivatives){(pdf_low - pdf_high) / distribution.b,
                                 (low * pdf_low - high * pdf_high) / distribution.b, 0};
}

/* `log_density` is the distribution's log density at x, and must be finite. */
NESTOR_INLINE ArgumentDerivatives log_density_derivatives(NestorDistribution distribution, double x,
                                                          double log_density) {
    double a = distribution.a;
    double b = distribution.b;
    switch (distribution.family) {
    case NESTOR_NORMAL:
    case NESTOR_LOGNORMAL: {
        double z = nestor_standardise(distribution, x);
        return (ArgumentDerivatives){z / b, (z * z - 1) / b, 0};
    }
    case NESTOR_UNIFORM:
        return (ArgumentDerivatives){1 / (b - a), -1 / (b - a), 0};
    case NESTOR_STUDENT_T:
        return student_derivatives(distribution, x);
    case NESTOR_LAPLACE:
        return (ArgumentDerivatives){(x < a ? -1 : 1) / b, (fabs(x - a) / b - 1) / b, 0};
    case NESTOR_EXPONENTIAL:
        return (ArgumentDerivatives){1 / a - x, 0, 0};
    case NESTOR_GAMMA:
        return (ArgumentDerivatives){nestor_log(b * x) - digamma(a), a / b - x, 0};
    case NESTOR_BETA:
        return (ArgumentDerivatives){nestor_log(x) - digamma(a) + digamma(a + b),
                                     log1p(-x) - digamma(b) + digamma(a + b), 0};
    case NESTOR_HALF_NORMAL:
        return (ArgumentDerivatives){(x * x / (a * a) - 1) / a, 0, 0};
    case NESTOR_BERNOULLI:
        return (ArgumentDerivatives){1 / (a + (x - 1)), 0, 0};
    case NESTOR_BINOMIAL:
        return (ArgumentDerivatives){0, x_over_y(x, b) - x_over_y(a - x, 1 - b), 0};
    case NESTOR_POISSON:
        return (ArgumentDerivatives){x_over_y(x, a) - 1, 0, 0};
    case NESTOR_NEGATIVE_BINOMIAL:
        return (ArgumentDerivatives){x_over_y(x, a) - (x + b) / (a + b),
                                     digamma(x + b) - digamma(b) - log1p(a / b) + (a - x) / (a + b),
                                     0};
    case NESTOR_ROUNDED_NORMAL:
        return rounded_normal_derivatives(distribution, x, log_density);
    default:
        return (ArgumentDerivatives){NAN, NAN, NAN};
    }
}

#endif
