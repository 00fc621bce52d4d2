#include "smc/fit/parameter_distribution.h"

ParameterDistribution parameter_distribution_of_fit(const Fit *fit) {
    if (!fit_is_bayesian(fit->plan.method))
        return (ParameterDistribution){.centre = fit->optimum, .axis = fit->axis};
    return (ParameterDistribution){.sample = fit->trace,
                                   .count = (size_t)fit->draws * (size_t)fit->chains,
                                   .stride = (size_t)fit->inference->problem->unknowns + 1};
}

void parameter_distribution_draw(const Inference *inference, ParameterDistribution distribution,
                                 int count, double *unconstrained) {
    int unknowns = inference->problem->unknowns;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    for (int i = 0; i < count; i++, unconstrained += unknowns) {
        size_t picked = (size_t)(nestor_random_uniform(&stream) * (double)distribution.count);
        copy_doubles(unconstrained,
                     distribution.count ? NK_ROW(distribution.sample, picked, distribution.stride)
                                        : distribution.centre,
                     (size_t)unknowns);
        for (int k = 0; !distribution.count && k < unknowns; k++) {
            double normal = nestor_random_normal(&stream);
            for (int j = 0; j < unknowns; j++)
                unconstrained[j] += normal * NK_ROW(distribution.axis, k, unknowns)[j];
        }
    }
}
