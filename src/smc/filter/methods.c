#include "smc/filter/methods.h"

#include "kernel/filter/cpu_only_args.h"
#include "kernel/filter/ensemble_args.h"

const EngineTraits engine_traits[ENGINES] = {
    [ENGINE_BOOTSTRAP] = {KERNEL_swarm_filter, 0, 10000, 2048, false},
    [ENGINE_KALMAN] = {KERNEL_kalman_filter, KERNELS_KALMAN, 1024, 0, false},
    [ENGINE_EKF] = {KERNEL_kalman_filter, KERNELS_KALMAN, 1024, 0, false},
    /* The particles are all alike, and serve only to draw outcomes. */
    [ENGINE_EXACT] = {KERNEL_swarm_filter, 0, 1024, 2048, false},
    [ENGINE_GUIDED] = {KERNEL_solo_guided, KERNELS_GUIDED, 4096, 2048, true},
    [ENGINE_AUXILIARY] = {KERNEL_solo_guided, KERNELS_GUIDED, 4096, 2048, true},
    [ENGINE_ADAPTED] = {KERNEL_solo_guided, KERNELS_GUIDED, 4096, 2048, true},
    [ENGINE_TWISTED] = {KERNEL_solo_guided, KERNELS_GUIDED | KERNELS_TWISTED, 1024, 0, true},
    [ENGINE_MARGINAL] = {KERNEL_solo_marginal, KERNELS_MARGINAL, 10000, 2048, true},
    [ENGINE_NESTED] = {KERNEL_solo_nested, KERNELS_NESTED, 256, 512, true},
    [ENGINE_DIVIDED] = {KERNEL_solo_divided, KERNELS_NESTED, 256, 512, true},
    [ENGINE_COUPLED] = {KERNEL_solo_coupled, KERNELS_COUPLED, 10000, 0, false},
    [ENGINE_ENKF] = {KERNEL_ensemble_forecast, KERNELS_ENSEMBLE, 1024, 256, false},
    [ENGINE_TRANSPORT] = {KERNEL_ensemble_forecast, KERNELS_ENSEMBLE, 1024, 256, false},
};

bool engine_is_kalman(Engine engine) {
    return engine_traits[engine].kernels & KERNELS_KALMAN;
}

bool engine_is_ensemble(Engine engine) {
    return engine_traits[engine].kernels & KERNELS_ENSEMBLE;
}

SwarmShape engine_shape(const Inference *inference, SwarmShape shape) {
    const Problem *problem = inference->problem;
    unsigned kernels = engine_traits[inference->engine].kernels;
    int fields = problem->model->state.elements.count;
    int seen = inference->record->seen_size;
    shape.kalman = engine_is_kalman(inference->engine);
    shape.more_rows = kernels & KERNELS_GUIDED     ? NK_AIM + fields
                      : kernels & KERNELS_MARGINAL ? problem->marginals * problem->marginals
                      : kernels & KERNELS_ENSEMBLE ? 2 * seen
                                                   : 0;
    if (kernels & KERNELS_NESTED)
        shape.more_scratch = nk_nested_scratch_length(fields, seen, inference->common.inner);
    if (inference->engine == ENGINE_ENKF)
        shape.memo = nk_digest_length(fields, seen);
    return shape;
}
