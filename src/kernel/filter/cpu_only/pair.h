/* Two swarms that use the same random numbers, and that are resampled to stay alike (Jacob,
 * Lindsten and Schon, 2020). Each by itself has its usual law. */
#ifndef NK_FILTER_CPU_ONLY_PAIR_H
#define NK_FILTER_CPU_ONLY_PAIR_H

#include "kernel/filter/bootstrap.h"

/* Sets each swarm's spare and reach, which lie end to end, to the share of each weight that the two
 * have in common, and then the rest of its own. The same point picks the same particle from both as
 * often as can be. */
NESTOR_INLINE void nk_split_weights(const NkParticleSet *pair, const double *first,
                                    double first_scale, const double *second, double second_scale) {
    NK_LANES (lane, pair->size) {
        double own = first[lane] * first_scale;
        double other = second[lane] * second_scale;
        double common = own < other ? own : other;
        pair[0].spare[lane] = pair[1].spare[lane] = common;
        pair[0].reach[lane] = own - common;
        pair[1].reach[lane] = other - common;
    }
}

#endif
