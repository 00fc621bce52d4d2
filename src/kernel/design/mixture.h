/* An importance proposal for an episode's posterior: a mixture of Student-t distributions that is
 * fitted to an inner particle set. One component covers the whole set, several cover neighbourhoods
 * (modes, or parts of a ridge), and a defensive one covers the prior, in case the set has missed
 * the posterior. */
#ifndef NK_DESIGN_MIXTURE_H
#define NK_DESIGN_MIXTURE_H

#include "kernel/particles/ellipsoid.h"
#include "kernel/particles/inner_set.h"
#include "kernel/particles/resample.h"

enum { NK_WHOLE_SHAPE = 0, NK_PRIOR_SHAPE = 1, NK_FIRST_LOCAL_SHAPE = 2 };

#define NK_MIXTURE_DOF 6.0

NESTOR_INLINE double nk_mixture_share(int shape) {
    if (shape == NK_WHOLE_SHAPE)
        return 0.66;
    return shape == NK_PRIOR_SHAPE ? 0.02 : 0.32 / NK_LOCAL_SHAPES;
}

/* Gives equal weight to the fifth of the set, roughly, that is nearest to particle `centre`.
 * Distance is measured by the prior's covariance, since separate modes look close under the set's
 * own. */
NESTOR_INLINE void nk_weigh_neighbours(const NkUpdate *update, int centre, double *weight) {
    NkInnerSet cloud = update->cloud;
    const NkScratch *scratch = update->scratch;
    double middle[NK_UNKNOWNS];
    for (int i = 0; i < NK_UNKNOWNS; i++)
        middle[i] = NK_ROW(cloud.position, i, cloud.size)[centre];
    NkShape around = nk_shape(scratch, NK_PRIOR_SHAPE);
    around.mean = middle;
    double *distance = scratch->log_ratio;
    nk_shape_distance(around, cloud.position, scratch->random, distance, cloud.size);

    double low = 0x1p-100;
    double radius = 0x1p28;
    double inside = cloud.size;
    for (int i = 0; i < 11; i++) {
        double trial = sqrt(low * radius);
        double count = 0;
        NK_LANES_SUM (lane, cloud.size, count) {
            count += distance[lane] <= trial ? 1.0 : 0.0;
        }
        if (count < 0.2 * cloud.size) {
            low = trial;
        } else {
            radius = trial;
            inside = count;
        }
    }
    double share = 1 / inside;
    NK_LANES (lane, cloud.size) {
        weight[lane] = distance[lane] <= radius ? share : 0;
    }
}

/* Fits the components to the set. The prior's ellipsoid must have been fitted already. */
NESTOR_INLINE void nk_fit_mixture(NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    const NkScratch *scratch = update->scratch;
    nk_fit_shape(nk_shape(scratch, NK_WHOLE_SHAPE), cloud.position, cloud.weight, cloud.size, 1);
    int *centre = scratch->ancestor;
    nk_resample(cloud.weight, cloud.size, nestor_random_unit(&update->stream), centre,
                NK_LOCAL_SHAPES);
    for (int i = 0; i < NK_LOCAL_SHAPES; i++) {
        nk_weigh_neighbours(update, centre[i], scratch->trial_weight);
        nk_fit_shape(nk_shape(scratch, NK_FIRST_LOCAL_SHAPE + i), cloud.position,
                     scratch->trial_weight, cloud.size, 1.3);
    }
}

/* Sets unconstrained[unknowns][count] to independent draws from the mixture. */
NESTOR_INLINE void nk_draw_mixture(const NkScratch *scratch, NestorStream *stream, double *position,
                                   int count) {
    double *noise = scratch->random;
    const double *choice = NK_ROW(noise, NK_UNKNOWNS, count);
    double *stretch = NK_ROW(noise, NK_UNKNOWNS + 1, count);
    nk_fill_uniform(stream, noise, (NK_UNKNOWNS + 4) * count);
    nk_uniform_to_normal(noise, NK_UNKNOWNS * count);
    /* Three exponentials sum to a chi-square with six degrees of freedom. */
    NK_LANES (lane, count) {
        double product = stretch[lane] * stretch[count + lane] * stretch[2 * count + lane];
        stretch[lane] = sqrt(NK_MIXTURE_DOF / (-2 * log(product)));
    }
    NK_SHARE (lane, count) {
        int index = 0;
        double reach = 0;
        for (int k = 0; k < NK_SHAPES - 1; k++) {
            reach += nk_mixture_share(k);
            index += choice[lane] > reach;
        }
        NkShape shape = nk_shape(scratch, index);
        for (int i = 0; i < NK_UNKNOWNS; i++) {
            double offset = 0;
            for (int j = 0; j <= i; j++)
                offset += NK_ROW(shape.root, i, NK_UNKNOWNS)[j] * NK_ROW(noise, j, count)[lane];
            NK_ROW(position, i, count)[lane] = shape.mean[i] + stretch[lane] * offset;
        }
    }
}

/* Sets log_density[count]. Overwrites scratch->random and scratch->log_ratio. */
NESTOR_OUTLINE void nk_mixture_density(const NkScratch *scratch, const double *position,
                                       double *log_density, int count) {
    const double half_power = 0.5 * (NK_MIXTURE_DOF + NK_UNKNOWNS);
    double constant = nestor_log_gamma(half_power) - nestor_log_gamma(0.5 * NK_MIXTURE_DOF) -
                      0.5 * NK_UNKNOWNS * log(NK_MIXTURE_DOF * M_PI);
    double *distance = scratch->log_ratio;
    /* The sum so far is total * exp(log_density). */
    double *total = NK_ROW(scratch->random, NK_UNKNOWNS, count);
    nk_fill(log_density, -DBL_MAX, count);
    nk_fill(total, 0, count);
    for (int index = 0; index < NK_SHAPES; index++) {
        NkShape shape = nk_shape(scratch, index);
        double height = constant + log(nk_mixture_share(index)) - *shape.log_det;
        nk_shape_distance(shape, position, scratch->random, distance, count);
        NK_LANES (lane, count) {
            double term = height - half_power * log(1 + distance[lane] * (1 / NK_MIXTURE_DOF));
            term = term > -DBL_MAX ? term : -INFINITY;
            double lead = term - log_density[lane];
            double smaller = nestor_exp_weight(-fabs(lead));
            total[lane] = lead > 0 ? total[lane] * smaller + 1 : total[lane] + smaller;
            log_density[lane] = lead > 0 ? term : log_density[lane];
        }
    }
    NK_LANES (lane, count) {
        log_density[lane] += log(total[lane]);
    }
}

#endif
