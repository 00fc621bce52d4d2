/* The vector loop in which every bootstrap filter, on data or inside a trajectory, simulates
 * INITIAL and TRANSITION. model/kernels.c asks the compiler about each outermost loop in this file.
 */
#ifndef NK_PARTICLES_MOVE_LANES_H
#define NK_PARTICLES_MOVE_LANES_H

#include "kernel/particles/stages.h"

/* GCC cannot vectorise some conditions that are the same in every lane, such as `t > 3 && t < 7`.
 * If it fails, the model is compiled again with NK_DISGUISED, so that its inputs seem to differ by
 * lane. `finite` is any finite value that does. */
NESTOR_INLINE void nk_make_lane_dependent(NkBlockInputs *inputs, double finite) {
#ifdef NK_DISGUISED
    inputs->time += 0 * finite;
#pragma GCC unroll 64
    for (int i = 0; i < NK_INPUT_SIZE; i++)
        inputs->input[i] += 0 * finite;
#pragma GCC unroll 64
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        inputs->action[i] += 0 * finite;
#else
    (void)inputs, (void)finite;
#endif
}

typedef struct {
    bool all_zero;   /* every log increment is 0 */
    bool try_failed; /* a single-try sampler failed, so nk_redo_nan_lanes must finish the move */
} NkMoveOutcome;

NESTOR_INLINE NkMoveOutcome nk_move_lanes(NkOperands operands, const NkBlockPass *pass,
                                          NkBlock block, const double *given) {
    const int size = operands.set.size & -NK_VECTOR;
    const NkParameters shared = *operands.parameters;
    NkBlockInputs common = pass->inputs;
    /* The caller skips a tied time that has no impulse, and a constant simplifies the loop. */
    common.tied = NK_HAS_IMPULSE ? common.tied : 0;
    const uint64_t seed = pass->seed;
    uint64_t nonzero = 0;
    uint64_t failed = 0;
    NK_MODEL_LANES (lane, size) {
        NkParameters parameters =
            nk_lane_parameters(&shared, operands.per_particle, operands.set.value, size, lane);
        NkBlockInputs inputs = nk_with_state(&common, operands.set.state, size, lane);
        nk_make_lane_dependent(&inputs, inputs.state[0]);
        NestorStream stream = nk_move_stream(operands, seed, lane);
        stream.single_try = NK_SIMD_WIDTH > 1;
        double next[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
        NestorContext context = nestor_context(given ? NESTOR_CONDITION : NESTOR_SIMULATE,
                                               NK_STATE_SIZE, next, given, NULL, &stream, NULL, 0);
        nk_call_block(block, &context, &inputs, &parameters);
        double log_density =
            nk_finalise_state(next, given, context.log_density + stream.try_failed);
        operands.log_increment[lane] = log_density;
        nonzero |= nestor_bits(log_density);
        failed |= nestor_bits(stream.try_failed);
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            NK_CELL(operands.set.state, i, size, lane) =
                log_density < INFINITY ? next[i] : inputs.state[i];
    }
    /* Single tries are made only on the CPU, so `failed` needs no sum over the team. */
    NkMoveOutcome outcome = {nk_team_sum(nonzero << 1 != 0) == 0, failed != 0};
    return outcome;
}

/* Moves every particle, and sets log_increment. A particle that meets a NaN, or whose single-try
 * sampler fails, gets a NaN there and keeps its old state. To condition the move on data, `given`
 * points to a local copy of them; otherwise it is NULL. */
NESTOR_INLINE NkMoveOutcome nk_move_particles(NkOperands operands, const NkBlockPass *pass,
                                              const double *given) {
    return pass->block == NK_INITIAL ? nk_move_lanes(operands, pass, NK_INITIAL, given)
                                     : nk_move_lanes(operands, pass, NK_TRANSITION, given);
}

#endif
