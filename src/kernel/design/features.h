/* The features of a particle: the quantities whose posterior variance a design seeks to shrink. */
#ifndef NK_DESIGN_FEATURES_H
#define NK_DESIGN_FEATURES_H

#include "kernel/particles/inner_set.h"

NESTOR_NOINLINE double nk_feature_value(NkFeature feature, const NkProblem *problem,
                                        NkParticleSet set, int lane) {
    double value = 0;
    if (NK_DERIVED_TARGETS && feature.source >= NK_UNKNOWNS) {
        double derived[NK_AT_LEAST_ONE(NK_DERIVED_SIZE)] = {0};
        NkParameters parameters = nk_inner_parameters(problem, set, lane);
        nk_call_derive(derived, parameters.value);
        value = derived[feature.source - NK_UNKNOWNS];
    } else {
        value = NK_CELL(feature.kind == NK_UNCONSTRAINED ? set.unconstrained : set.value,
                        feature.source, set.size, lane);
    }
    if (feature.kind == NK_INDICATOR)
        return value == feature.argument;
    value = feature.kind == NK_LOGARITHM ? log(value) : value;
    value = feature.kind == NK_VALUE ? value / feature.argument : value;
    return nestor_finite(value) ? value : 0;
}

/* The mean of the features' variances over the set. Overwrites scratch->log_ratio. */
NESTOR_NOINLINE double nk_mean_variance(const NkInnerUpdate *update, const NkFeature *feature,
                                        int features) {
    NkParticleSet set = update->set;
    double *value = update->scratch->log_ratio;
    double total = 0;
    nk_sync();
    for (int f = 0; f < features; f++) {
        NK_SCALAR_LANES (lane, set.size) {
            value[lane] = nk_feature_value(feature[f], &update->model->problem, set, lane);
        }
        double mean = nk_weighted_mean(value, set.weight, set.size);
        total += nk_weighted_covariance(value, mean, value, mean, set.weight, set.size);
    }
    return total / features;
}

#endif
