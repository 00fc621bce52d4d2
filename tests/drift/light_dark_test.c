#include "light-dark/light-dark.c" // NOLINT(bugprone-suspicious-include)

#include "step.h"

Test(drift, light_dark) {
    expect_step(0.1, (const double[]){0.74, -1, 0.55, 1.7}, -0.002305, -9.652305);
}
