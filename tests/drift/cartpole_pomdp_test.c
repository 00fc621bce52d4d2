#include "cartpole-pomdp/cartpole-pomdp.c" // NOLINT(bugprone-suspicious-include)

#include "step.h"

Test(drift, cartpole_pomdp) {
    expect_step(0.05, (const double[]){0.72, -1.1, 0.445188375, 2.88158163}, -1.93023602,
                -1.93023602);
}
