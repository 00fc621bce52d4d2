#include "smc/filter/methods.h"

#include "kernel/filter/cpu_only_args.h"
#include "kernel/filter/ensemble_args.h"

const FilterTraits filter_traits[FILTER_METHODS] = {
    [FILTER_BOOTSTRAP] = {KERNEL_bootstrap_filter, 0, 10000, 2048, false},
    [FILTER_KALMAN] = {KERNEL_kalman_filter, KERNELS_KALMAN, 1024, 0, false},
    [FILTER_EKF] = {KERNEL_kalman_filter, KERNELS_KALMAN, 1024, 0, false},
    /* The particles are all equal, and serve only to simulate observations. */
    [FILTER_EXACT] = {KERNEL_bootstrap_filter, 0, 1024, 2048, false},
    [FILTER_GUIDED] = {KERNEL_guided_filter, KERNELS_GUIDED, 4096, 2048, true},
    [FILTER_AUXILIARY] = {KERNEL_guided_filter, KERNELS_GUIDED, 4096, 2048, true},
    [FILTER_ADAPTED] = {KERNEL_guided_filter, KERNELS_GUIDED, 4096, 2048, true},
    [FILTER_TWISTED] = {KERNEL_guided_filter, KERNELS_GUIDED | KERNELS_TWISTED, 1024, 0, true},
    [FILTER_RAO_BLACKWELL] = {KERNEL_rao_blackwell_filter, KERNELS_RAO_BLACKWELL, 10000, 2048,
                              true},
    [FILTER_NESTED] = {KERNEL_nested_filter, KERNELS_NESTED, 256, 512, true},
    [FILTER_DIVIDE_CONQUER] = {KERNEL_divide_conquer_filter, KERNELS_NESTED, 256, 512, true},
    [FILTER_COUPLED] = {KERNEL_coupled_filter, KERNELS_COUPLED, 10000, 0, false},
    [FILTER_ENKF] = {KERNEL_ensemble_forecast, KERNELS_ENSEMBLE, 1024, 256, false},
    [FILTER_TRANSPORT] = {KERNEL_ensemble_forecast, KERNELS_ENSEMBLE, 1024, 256, false},
};

bool filter_method_is_kalman(FilterMethod method) {
    return filter_traits[method].kernel_groups & KERNELS_KALMAN;
}

bool filter_method_is_ensemble(FilterMethod method) {
    return filter_traits[method].kernel_groups & KERNELS_ENSEMBLE;
}

FilterBatchShape filter_method_shape(const Inference *inference, FilterBatchShape shape) {
    const Problem *problem = inference->problem;
    unsigned groups = filter_traits[inference->method].kernel_groups;
    int fields = problem->model->state.elements.count;
    int observed = inference->series->observation_size;
    shape.kalman = filter_method_is_kalman(inference->method);
    shape.extra_rows = groups & KERNELS_GUIDED ? NK_NOISE_ROWS + fields
                       : groups & KERNELS_RAO_BLACKWELL
                           ? problem->linear_size * problem->linear_size
                       : groups & KERNELS_ENSEMBLE ? 2 * observed
                                                   : 0;
    if (groups & KERNELS_NESTED)
        shape.extra_scratch =
            nk_nested_scratch_length(fields, observed, inference->base_args.inner_particles);
    if (inference->method == FILTER_ENKF)
        shape.workspace_length = nk_ensemble_moments_length(fields, observed);
    return shape;
}
