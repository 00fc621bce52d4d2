/* The Rauch-Tung-Striebel smoother and its iterated form, in kernel/filter/kalman_smoother.h. */
#include "smc/smooth/smoothers.h"

const Smoother smoother_rts = {"rts", SMOOTHING_FIXED_INTERVAL, KERNELS_KALMAN,
                               .filter = &filter_kalman};

const Smoother smoother_ieks = {"ieks",
                                SMOOTHING_FIXED_INTERVAL,
                                KERNELS_KALMAN,
                                .filter = &filter_ekf,
                                .single_transitions = true,
                                .relinearises = true};
