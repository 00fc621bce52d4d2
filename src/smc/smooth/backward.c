/* The particle smoothers of kernel/filter/backward.h, over a whole time series. */
#include "smc/smooth/smoothers.h"

const Smoother smoother_genealogy = {"genealogy", SMOOTHING_FIXED_INTERVAL,
                                     .kernel_groups = KERNELS_BACKWARD};

const Smoother smoother_backward = {"backward",
                                    SMOOTHING_FIXED_INTERVAL,
                                    KERNELS_BACKWARD,
                                    .needs = BACKWARD_SAMPLING_NEEDS,
                                    .single_transitions = true,
                                    .samples_backward = true};
