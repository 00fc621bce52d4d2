#include "cartpole/cartpole.c" // NOLINT(bugprone-suspicious-include)

#include "drift.h"

Test(drift, cartpole) {
    expect_accelerations((struct nestor_PARAMS){exp(0.05), exp(-0.1), exp(0.15), 0.1, 0},
                         (const double[]){-3.760310184, 8.751986929});
}
