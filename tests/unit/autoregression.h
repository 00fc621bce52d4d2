/* A linear-Gaussian model with one unknown, built with no run file and no session, and its exact
 * answers by a scalar Kalman smoother. */
#ifndef TESTS_AUTOREGRESSION_H
#define TESTS_AUTOREGRESSION_H

#include "smc/filter/methods.h"

enum { TIMES = 24 };

/* The offset of the readings has a standard normal prior, and this value for a filter. */
#define OFFSET 0.3

Inference *autoregression_inference(Arena *arena, const FilterMethod *method);

typedef struct {
    double log_likelihood;
    double filtered[TIMES], filtered_sd[TIMES], smoothed[TIMES];
} ExactStates;

ExactStates autoregression_states(double offset);

/* The log likelihood is height + slope x offset - information x offset^2 / 2. */
typedef struct {
    double height, slope, information;
} ExactLikelihood;

ExactLikelihood autoregression_likelihood(void);

/* Takes all of the steps. */
void run_to_end(const Resumable *resumable);

#endif
