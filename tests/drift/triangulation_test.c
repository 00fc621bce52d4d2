#include "triangulation/triangulation.c" // NOLINT(bugprone-suspicious-include)

#include "step.h"

Test(drift, triangulation) {
    expect_step(1, (const double[]){-0.5, -1.32566371, 2.4, 1.92460178}, -0.00018, -0.06518);
}
