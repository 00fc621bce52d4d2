/* The vector loop that runs RATE. model/kernels.c asks the compiler about the outermost loop in
 * this file. */
#ifndef NK_ODE_RATE_LANES_H
#define NK_ODE_RATE_LANES_H

#include "kernel/ode/system.h"

#if NK_HAS_RATE
NESTOR_RATE_SIGNATURE;
#endif

/* RATE has no context to tell a traced call from one in a vector loop. So the vector loop calls the
 * body that kernel/model/watched_blocks.h wraps, and nk_flow_alone makes a watched call. */
#if NK_ODE_WIDTH > 1
NESTOR_INLINE NESTOR_RATE_AS(nk_body_RATE);
#define NK_RATE_IN_LANES nk_body_RATE
#else
#define NK_RATE_IN_LANES nestor_rate
#endif

/* Sets `out` to the step's length times the rate at this state, a fraction of the way through the
 * step. */
NK_HOT void nk_rate_increment(const NkOde *ode, const NkOdeStep *step, double fraction,
                              const double *state, double *out) {
    const NkOde local = *ode;
    NK_RATE_LANES (lane) {
        double x[NK_ODE_SIZE];
        double rate[NK_ODE_SIZE] = {0};
        double parameters[NK_AT_LEAST_ONE(NK_PARAMS_SIZE)];
        double input[NK_AT_LEAST_ONE(NK_INPUT_SIZE)];
        double action[NK_AT_LEAST_ONE(NK_ACTION_SIZE)];
        double elapsed = step->elapsed[lane] + fraction * step->length[lane];
        double nan_flag = 0;
#pragma GCC unroll 64
        for (int i = 0; i < NK_ODE_SIZE; i++) {
            x[i] = NK_FIELD(state, i)[lane];
            nan_flag += NK_ODE_WIDTH == 1 ? 0 * x[i] : 0;
        }
#pragma GCC unroll 256
        for (int i = 0; i < NK_PARAMS_SIZE; i++)
            parameters[i] = NK_FIELD(local.parameters, i)[lane];
#pragma GCC unroll 64
        for (int i = 0; i < NK_INPUT_SIZE; i++)
            input[i] = local.input[i] + local.input_slope[i] * elapsed;
#pragma GCC unroll 64
        for (int i = 0; i < NK_ACTION_SIZE; i++)
            action[i] = local.action[i] + 0 * elapsed; /* see nk_make_lane_dependent */
#if NK_HAS_RATE
        /* A step that is too long may overflow. A NaN is not safe as an index, and a RATE that
         * indexes runs one particle at a time. */
        if (nan_flag == 0)
            NK_RATE_IN_LANES((struct nestor_STATE *)rate, NK_AS(STATE, x), NK_AS(ACTION, action),
                             NK_AS(PARAMS, parameters), NK_AS(INPUT, input), local.start + elapsed);
#endif
#pragma GCC unroll 64
        for (int i = 0; i < NK_ODE_SIZE; i++)
            NK_FIELD(out, i)[lane] = step->length[lane] * (nan_flag == 0 ? rate[i] : NAN);
    }
}

#endif
