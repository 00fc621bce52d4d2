#include "pendulum/pendulum.c" // NOLINT(bugprone-suspicious-include)

#include "drift.h"

Test(drift, pendulum) {
    expect_accelerations((struct nestor_PARAMS){exp(0.05), exp(-0.1)},
                         (const double[]){-1.773536602});
}
