#include "smc/fit/parameter_spread.h"

ParameterSpread parameter_spread_of_fit(const Fit *fit) {
    if (!fit_is_bayesian(fit->plan.method))
        return (ParameterSpread){.centre = fit->optimum, .axis = fit->axis};
    return (ParameterSpread){.sample = fit->trace,
                             .count = (size_t)fit->draws * (size_t)fit->chains,
                             .stride = (size_t)fit->inference->problem->unknowns + 1};
}

void parameter_spread_draw(const Inference *inference, ParameterSpread spread, int count,
                           double *position) {
    int unknowns = inference->problem->unknowns;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    for (int i = 0; i < count; i++, position += unknowns) {
        size_t picked = (size_t)(nestor_random_unit(&stream) * (double)spread.count);
        copy_doubles(position,
                     spread.count ? NK_ROW(spread.sample, picked, spread.stride) : spread.centre,
                     (size_t)unknowns);
        for (int k = 0; !spread.count && k < unknowns; k++) {
            double length = nestor_random_normal(&stream);
            for (int j = 0; j < unknowns; j++)
                position[j] += length * NK_ROW(spread.axis, k, unknowns)[j];
        }
    }
}
