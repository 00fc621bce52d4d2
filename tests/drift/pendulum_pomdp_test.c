#include "pendulum-pomdp/pendulum-pomdp.c" // NOLINT(bugprone-suspicious-include)

#include "step.h"

Test(drift, pendulum_pomdp) {
    expect_step(0.05, (const double[]){0.64, -1.58380316}, -2.98793234, -2.98793234);
}
