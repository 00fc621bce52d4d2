/* The Kalman filter (Kalman, 1960) and the extended Kalman filter, in kernel/filter/kalman.h. */
#include "smc/filter/methods.h"

const FilterMethod filter_kalman = {"kalman",
                                    FILTER_KALMAN,
                                    KERNEL_kalman_filter,
                                    KERNELS_KALMAN,
                                    .draws_paths = true,
                                    .needs = {{NK_CANNOT_LINEARISE, ADVISE_BOOTSTRAP}},
                                    .needs_linear_model = true};

const FilterMethod filter_ekf = {
    "ekf",          FILTER_KALMAN,         KERNEL_kalman_filter,
    KERNELS_KALMAN, LIKELIHOOD_LINEARISED, .needs = {{NK_CANNOT_LINEARISE, ADVISE_BOOTSTRAP}}};
