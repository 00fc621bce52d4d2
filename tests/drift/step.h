/* Checks the control example that was included before this file against its benchmark's vectors. */
#ifndef TESTS_STEP_H
#define TESTS_STEP_H

#include "support.h"

/* The reward is that of the state before the step. */
static inline void expect_step(double dt, const double *successor, double reward,
                               double last_reward) {
    enum { SIZE = sizeof(struct nestor_STATE) / sizeof(double) };
    static const double state[] = {0.7, -1.2, 0.4, 2.0};
    static const double action[] = {0.3, -0.6};
    static const double no_noise[4] = {0};
    const struct nestor_STATE *x = (const struct nestor_STATE *)state;
    const struct nestor_ACTION *u = (const struct nestor_ACTION *)action;
    double next[4] = {0};
    NestorContext context = {
        .mode = NESTOR_FROM_NOISE, .field_count = SIZE, .fields = next, .given = no_noise};
    nestor_transition(&context, (struct nestor_STATE *)next, x, u, NULL, NULL, 1, dt);
    for (int i = 0; i < SIZE; i++)
        EXPECT_NEAR(next[i], successor[i], 1e-8);
    EXPECT_NEAR(nestor_reward(x, u, NULL, NULL, 1, false), reward, 1e-8 * (1 + fabs(reward)));
    EXPECT_NEAR(nestor_reward(x, u, NULL, NULL, 1, true), last_reward,
                1e-8 * (1 + fabs(last_reward)));
}

#endif
