/* Checks the example that was included before this file against the benchmark's test vectors. */
#ifndef TESTS_DRIFT_H
#define TESTS_DRIFT_H

#include "support.h"

/* The second half of the state is the velocities of the first. */
static inline void expect_accelerations(struct nestor_PARAMS parameters, const double *expected) {
    enum { SIZE = sizeof(struct nestor_STATE) / sizeof(double) };
    static const double state[] = {0.3, -0.7, 1.1, -1.9};
    static const double action[] = {0.8, -0.4};
    static const double no_noise[4] = {0};
    double next[] = {state[0], state[1], state[2], state[3]};
    NestorContext context = {
        .mode = NESTOR_FROM_NOISE, .field_count = SIZE, .fields = next, .given = no_noise};
    nestor_transition(&context, (struct nestor_STATE *)next, (const struct nestor_STATE *)state,
                      (const struct nestor_ACTION *)action, &parameters, NULL, 0, 0.05);
    for (int i = 0; i < SIZE / 2; i++) {
        EXPECT_NEAR((next[i] - state[i]) / 0.05, state[SIZE / 2 + i], 1e-12);
        EXPECT_NEAR((next[SIZE / 2 + i] - state[SIZE / 2 + i]) / 0.05, expected[i], 1e-9);
    }
}

#endif
