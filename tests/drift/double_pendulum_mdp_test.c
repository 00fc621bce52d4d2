#include "double-pendulum-mdp/double-pendulum-mdp.c" // NOLINT(bugprone-suspicious-include)

#include "step.h"

Test(drift, double_pendulum_mdp) {
    expect_step(0.05, (const double[]){0.72, -1.1, -0.113900679, 2.92768111}, -159.208963,
                -159.208963 - 15 * M_PI * M_PI);
}
