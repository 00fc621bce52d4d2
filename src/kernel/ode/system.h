/* The differential equations of a model's RATE, for NK_ODE_WIDTH particles side by side. Each has
 * its own steps, so its result does not depend on its neighbours. For one member of a team. */
#ifndef NK_ODE_SYSTEM_H
#define NK_ODE_SYSTEM_H

#include "kernel/lanes.h"
#include "model_shape.h"

#include <nestor/model.h>

/* Where RATE does not vectorise, a call for one particle would pay for every lane. NK_SCALAR_RATE
 * is set by model/kernels.c. */
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name
#if defined(__CUDACC__) || !NK_HAS_RATE || defined(NK_SCALAR_RATE)
#define NK_ODE_WIDTH 1
#define NK_ODE_LANES(lane) NK_EACH (lane, 1)
#define NK_RATE_LANES NK_ODE_LANES
#define NK_ODE_ALIGNED
#else
#define NK_ODE_WIDTH 16 /* NK_VECTOR */
#define NK_ODE_LANES(lane) NK_SIMD (lane, NK_ODE_WIDTH)
#define NK_RATE_LANES(lane) NK_MODEL_LANES (lane, NK_ODE_WIDTH)
#define NK_ODE_ALIGNED __attribute__((aligned(64)))
#endif
// NOLINTEND(bugprone-macro-parentheses)

enum { NK_ODE_SIZE = NK_HAS_RATE ? NK_STATE_SIZE : 1 };

typedef double NkOdeLanes[NK_ODE_WIDTH];
typedef double NkOdeVector[NK_ODE_SIZE * NK_ODE_WIDTH]; /* field by field */
#define NK_FIELD(vector, field) ((vector) + (field) * (size_t)NK_ODE_WIDTH)

/* The equations over a span of time in which the inputs are linear. */
typedef struct {
    const double *parameters; /* [parameters][NK_ODE_WIDTH] */
    double action[NK_AT_LEAST_ONE(NK_ACTION_SIZE)];
    double start;
    double input[NK_AT_LEAST_ONE(NK_INPUT_SIZE)]; /* at the start */
    double input_slope[NK_AT_LEAST_ONE(NK_INPUT_SIZE)];
} NkOde;

/* One attempt at a step. A lane with a length of 0 is idle, and its results are ignored. */
typedef struct {
    NK_ODE_ALIGNED NkOdeVector state;
    NkOdeVector candidate;      /* for the state after the step */
    NkOdeLanes elapsed, length; /* the step starts at NkOde.start + elapsed */
    NkOdeLanes relative_tolerance, absolute_tolerance;
    NkOdeLanes error; /* the square of the estimated local error, in units of the tolerance */
} NkOdeStep;

/* out = base + the sum of weight[j] x stage[j]. `base` may be NULL for 0. The weights should be
 * constants, so that the terms with a weight of 0 drop out. */
NESTOR_INLINE void nk_combine_stages(double *out, const double *base, const double *weight,
                                     NkOdeVector *stage, int count) {
    NK_SIMD (i, NK_ODE_SIZE * NK_ODE_WIDTH) {
        double sum = base ? base[i] : -0.0;
#pragma GCC unroll 16
        for (int j = 0; j < count; j++)
            if (weight[j] != 0)
                sum += weight[j] * stage[j][i];
        out[i] = sum;
    }
}

/* Sets `sum` to the sum of the squares of the fields' errors, each in units of its tolerance. It is
 * NaN if the candidate is not finite. */
NESTOR_INLINE void nk_scaled_squares(const NkOdeStep *step, const double *error, double *sum) {
    NK_ODE_LANES (lane) {
        sum[lane] = 0;
    }
    for (int i = 0; i < NK_ODE_SIZE; i++) {
        NK_ODE_LANES (lane) {
            double before = fabs(NK_FIELD(step->state, i)[lane]);
            double after = fabs(NK_FIELD(step->candidate, i)[lane]);
            double scaled = NK_FIELD(error, i)[lane] /
                            (step->relative_tolerance[lane] * (before > after ? before : after) +
                             step->absolute_tolerance[lane]);
            sum[lane] += scaled * scaled + 0 * after;
        }
    }
}

NESTOR_INLINE bool nk_any_lane(const double *values) {
    uint64_t bits = 0;
    NK_EACH (lane, NK_ODE_WIDTH) {
        bits |= nestor_bits(values[lane]);
    }
    return bits << 1 != 0;
}

#endif
