#include "cartpole-mdp/cartpole-mdp.c" // NOLINT(bugprone-suspicious-include)

#include "step.h"

Test(drift, cartpole_mdp) {
    expect_step(0.05, (const double[]){0.72, -1.1, 0.377562972, 2.93059081}, -19.3019552,
                -19.3019552 - 5 * M_PI * M_PI);
}
