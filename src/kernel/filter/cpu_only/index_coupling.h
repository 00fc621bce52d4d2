/* Index-coupled resampling (Jacob, Lindsten and Schon, 2020), which keeps two particle sets alike
 * if they use the same random numbers. Each set by itself has its usual distribution. */
#ifndef NK_FILTER_CPU_ONLY_INDEX_COUPLING_H
#define NK_FILTER_CPU_ONLY_INDEX_COUPLING_H

#include "kernel/filter/bootstrap.h"

/* The maximal coupling of two sets of weights. Each set's `spare` gets the overlap of the two, and
 * its `cdf`, which follows in memory, gets the remainder. One uniform then picks the same particle
 * from both as often as possible. */
NESTOR_INLINE void nk_split_weights(const NkFilter *pair, const double *first, double first_scale,
                                    const double *second, double second_scale) {
    NK_LANES (lane, pair->set.size) {
        double first_weight = first[lane] * first_scale;
        double second_weight = second[lane] * second_scale;
        double common = first_weight < second_weight ? first_weight : second_weight;
        pair[0].spare[lane] = pair[1].spare[lane] = common;
        pair[0].cdf[lane] = first_weight - common;
        pair[1].cdf[lane] = second_weight - common;
    }
}

#endif
