#include "pendulum-mdp/pendulum-mdp.c" // NOLINT(bugprone-suspicious-include)

#include "step.h"

Test(drift, pendulum_mdp) {
    expect_step(0.05, (const double[]){0.64, -1.50092878}, -29.8789184,
                -29.8789184 - 5 * M_PI * M_PI);
}
