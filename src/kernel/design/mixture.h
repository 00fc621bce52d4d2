/* An importance proposal for an episode's posterior: a mixture of Student-t distributions that is
 * fitted to an inner particle set. One component covers the whole set, several cover neighbourhoods
 * (modes, or parts of a ridge), and a defensive one covers the prior, in case the set has missed
 * the posterior. */
#ifndef NK_DESIGN_MIXTURE_H
#define NK_DESIGN_MIXTURE_H

#include "kernel/particles/ellipsoid.h"
#include "kernel/particles/inner_set.h"
#include "kernel/particles/resample.h"

enum { NK_GLOBAL_ELLIPSOID = 0, NK_PRIOR_ELLIPSOID = 1, NK_FIRST_LOCAL_ELLIPSOID = 2 };

#define NK_MIXTURE_DOF 6.0

NESTOR_INLINE double nk_mixture_weight(int component) {
    if (component == NK_GLOBAL_ELLIPSOID)
        return 0.66;
    return component == NK_PRIOR_ELLIPSOID ? 0.02 : 0.32 / NK_LOCAL_ELLIPSOIDS;
}

NESTOR_INLINE double nk_count_within(const double *distance, double radius, int size) {
    double count = 0;
    NK_LANES_SUM (lane, size, count) {
        count += distance[lane] <= radius ? 1.0 : 0.0;
    }
    return count;
}

/* The least squared distance, roughly, that holds `count` particles. */
NESTOR_NOINLINE double nk_radius_for(const double *distance, double count, int size) {
    double low = 0x1p-100;
    double high = 0x1p28;
    for (int i = 0; i < 11; i++) {
        double trial = sqrt(low * high);
        if (nk_count_within(distance, trial, size & -NK_VECTOR) < count)
            low = trial;
        else
            high = trial;
    }
    return high;
}

/* Gives equal weight to the fifth of the set, roughly, that is nearest to particle `centre`, or to
 * fewer if those lie apart from the rest. Distance is measured by the prior's covariance, since
 * separate modes look close under the set's own. */
NESTOR_INLINE void nk_neighbour_weights(const NkInnerUpdate *update, int centre, double *weight) {
    NkParticleSet set = update->set;
    const NkScratch *scratch = update->scratch;
    double centre_point[NK_UNKNOWNS];
    for (int i = 0; i < NK_UNKNOWNS; i++)
        centre_point[i] = NK_ROW(set.unconstrained, i, set.size)[centre];
    NkEllipsoid metric = nk_ellipsoid(scratch, NK_PRIOR_ELLIPSOID);
    metric.mean = centre_point;
    double *distance = scratch->log_ratio;
    nk_mahalanobis(metric, set.unconstrained, scratch->random, distance, set.size);

    double core =
        nk_radius_for(distance, nestor_max(0.03 * set.size, 2 * NK_UNKNOWNS + 4), set.size);
    double radius = nestor_min(nk_radius_for(distance, 0.2 * set.size, set.size), 100 * core);
    double equal_weight = 1 / nk_count_within(distance, radius, set.size);
    NK_LANES (lane, set.size) {
        weight[lane] = distance[lane] <= radius ? equal_weight : 0;
    }
}

/* Fits the components to the set. The prior's ellipsoid must have been fitted already. */
NESTOR_INLINE void nk_fit_mixture(NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    const NkScratch *scratch = update->scratch;
    nk_fit_ellipsoid(nk_ellipsoid(scratch, NK_GLOBAL_ELLIPSOID), set.unconstrained, set.weight,
                     set.size, 1);
    /* Each centre is drawn mostly from the particles that no neighbourhood holds yet. */
    double *uncovered = scratch->log_increment;
    nk_copy(uncovered, set.weight, set.size);
    for (int i = 0; i < NK_LOCAL_ELLIPSOIDS; i++) {
        int centre = nk_draw_index(uncovered, set.size, nestor_random_uniform(&update->stream));
        nk_neighbour_weights(update, centre, scratch->new_weight);
        nk_fit_ellipsoid(nk_ellipsoid(scratch, NK_FIRST_LOCAL_ELLIPSOID + i), set.unconstrained,
                         scratch->new_weight, set.size, 1.3);
        double total = 0;
        NK_LANES_SUM (lane, set.size, total) {
            uncovered[lane] *= scratch->new_weight[lane] > 0 ? 0.01 : 1;
            total += uncovered[lane];
        }
        NK_LANES (lane, set.size) {
            uncovered[lane] /= total;
        }
    }
}

/* Sets unconstrained[unknowns][count] to independent draws from the mixture. */
NESTOR_INLINE void nk_draw_mixture(const NkScratch *scratch, NestorStream *stream,
                                   double *unconstrained, int count) {
    double *noise = scratch->random;
    const double *choice = NK_ROW(noise, NK_UNKNOWNS, count);
    double *scale = NK_ROW(noise, NK_UNKNOWNS + 1, count);
    nk_fill_uniform(stream, noise, (NK_UNKNOWNS + 4) * count);
    nk_uniform_to_normal(noise, NK_UNKNOWNS * count);
    /* Three exponentials sum to a chi-square with six degrees of freedom. */
    NK_LANES (lane, count) {
        double product = scale[lane] * scale[count + lane] * scale[2 * count + lane];
        scale[lane] = sqrt(NK_MIXTURE_DOF / (-2 * log(product)));
    }
    NK_SCALAR_LANES (lane, count) {
        int index = 0;
        double cdf = 0;
        for (int k = 0; k < NK_ELLIPSOIDS - 1; k++) {
            cdf += nk_mixture_weight(k);
            index += choice[lane] > cdf;
        }
        NkEllipsoid ellipsoid = nk_ellipsoid(scratch, index);
        for (int i = 0; i < NK_UNKNOWNS; i++) {
            double offset = 0;
            for (int j = 0; j <= i; j++)
                offset +=
                    NK_ROW(ellipsoid.cholesky, i, NK_UNKNOWNS)[j] * NK_ROW(noise, j, count)[lane];
            NK_ROW(unconstrained, i, count)[lane] = ellipsoid.mean[i] + scale[lane] * offset;
        }
    }
}

/* Sets log_density[count]. Overwrites scratch->random and scratch->log_ratio. */
NESTOR_NOINLINE void nk_mixture_log_density(const NkScratch *scratch, const double *unconstrained,
                                            double *log_density, int count) {
    const double exponent = 0.5 * (NK_MIXTURE_DOF + NK_UNKNOWNS);
    double constant = nestor_log_gamma(exponent) - nestor_log_gamma(0.5 * NK_MIXTURE_DOF) -
                      0.5 * NK_UNKNOWNS * log(NK_MIXTURE_DOF * M_PI);
    double *distance = scratch->log_ratio;
    /* The sum so far is total * exp(log_density). */
    double *total = NK_ROW(scratch->random, NK_UNKNOWNS, count);
    nk_fill(log_density, -DBL_MAX, count);
    nk_fill(total, 0, count);
    for (int index = 0; index < NK_ELLIPSOIDS; index++) {
        NkEllipsoid ellipsoid = nk_ellipsoid(scratch, index);
        double log_normaliser = constant + log(nk_mixture_weight(index)) - *ellipsoid.log_det;
        nk_mahalanobis(ellipsoid, unconstrained, scratch->random, distance, count);
        NK_LANES (lane, count) {
            double term =
                log_normaliser - exponent * log(1 + distance[lane] * (1 / NK_MIXTURE_DOF));
            term = term > -DBL_MAX ? term : -INFINITY;
            double excess = term - log_density[lane];
            double ratio = nestor_exp_weight(-fabs(excess));
            total[lane] = excess > 0 ? total[lane] * ratio + 1 : total[lane] + ratio;
            log_density[lane] = excess > 0 ? term : log_density[lane];
        }
    }
    NK_LANES (lane, count) {
        log_density[lane] += log(total[lane]);
    }
}

#endif
