#include "lqg/lqg.c" // NOLINT(bugprone-suspicious-include)

#include "step.h"

Test(drift, lqg) {
    expect_step(0.1, (const double[]){0.58, -1.17}, -0.317045, -0.317045);
}
