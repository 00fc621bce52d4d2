#include "double-pendulum/double-pendulum.c" // NOLINT(bugprone-suspicious-include)

#include "drift.h"

Test(drift, double_pendulum) {
    expect_accelerations((struct nestor_PARAMS){{exp(0.05), exp(-0.1)}, {exp(0.15), exp(-0.05)}},
                         (const double[]){-5.038797908, 14.457596432});
}
