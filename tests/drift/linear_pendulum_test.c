#include "linear-pendulum/linear-pendulum.c" // NOLINT(bugprone-suspicious-include)

#include "drift.h"

Test(drift, linear_pendulum) {
    expect_accelerations((struct nestor_PARAMS){14.7 + 0.5 * sqrt(0.1), -0.1, 3 + 1.5 * sqrt(0.1)},
                         (const double[]){-1.681399566});
}
