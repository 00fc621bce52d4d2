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

/* A particle without weight is not integrated, since it may be one that has already failed. */
NESTOR_INLINE double nk_needs_flow(NkParticleSet set, int lane) {
    return !set.weight || set.weight[lane] != 0 ? 1 : 0;
}

/* Moves a range of the particles. `flow`, unless it is NULL, has integrated RATE for them. */
NESTOR_INLINE NkMoveOutcome nk_move_lanes(NkOperands operands, const NkBlockPass *pass,
                                          NkBlock block, const double *given, NkRange range,
                                          const NkFlow *flow) {
    const int size = operands.set.size & -NK_VECTOR;
    const NkParameters shared = *operands.parameters;
    NkBlockInputs common = pass->inputs;
    /* The caller skips a tied time that has no impulse, and a constant simplifies the loop. */
    common.tied = NK_HAS_IMPULSE ? common.tied : 0;
    const uint64_t seed = pass->seed;
    uint64_t nonzero = 0;
    uint64_t failed = 0;
    NK_MODEL_LANES (offset, range.count) {
        int lane = range.first + offset;
        NkParameters parameters =
            nk_lane_parameters(&shared, operands.per_particle, operands.set.value, size, lane);
        NkBlockInputs inputs = nk_with_state(&common, operands.set.state, size, lane);
        if (NK_FLOWS_IN_LANES && flow)
            nk_flow_take(flow, offset, &inputs);
        else if (NK_HAS_RATE)
            inputs.flowed = 1 - nk_needs_flow(operands.set, lane);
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
                log_density < INFINITY ? next[i]
                : flow                 ? NK_CELL(operands.set.state, i, size, lane)
                                       : inputs.state[i];
    }
    /* Single tries are made only on the CPU, so `failed` needs no sum over the team. */
    NkMoveOutcome outcome = {nk_team_sum(nonzero << 1 != 0) == 0, failed != 0};
    return outcome;
}

NESTOR_INLINE NkMoveOutcome nk_flow_and_move(NkOperands operands, const NkBlockPass *pass,
                                             const double *given) {
    const NkParticleSet set = operands.set;
    NkMoveOutcome all = {true, false};
    NkFlow flow;
    NkRange range = {0, NK_ODE_WIDTH};
    for (; range.first < set.size; range.first += range.count) {
        NK_MODEL_LANES (offset, NK_ODE_WIDTH) {
            NkParticleCall particle = nk_particle_call(operands, pass, range.first + offset);
            nk_flow_put(&flow, offset, &particle.inputs, &particle.parameters, 1);
        }
        for (int offset = 0; set.weight && offset < NK_ODE_WIDTH; offset++)
            flow.wanted[offset] = nk_needs_flow(set, range.first + offset);
        nk_flow_run(&flow, &pass->inputs);
        NkMoveOutcome outcome = nk_move_lanes(operands, pass, NK_TRANSITION, given, range, &flow);
        all.all_zero &= outcome.all_zero;
        all.try_failed |= outcome.try_failed;
    }
    return all;
}

/* Moves every particle, and sets log_increment. A particle that meets a NaN, or whose single-try
 * sampler fails, gets a NaN there and keeps its old state. To condition the move on data, `given`
 * points to a local copy of them; otherwise it is NULL. */
NESTOR_INLINE NkMoveOutcome nk_move_particles(NkOperands operands, const NkBlockPass *pass,
                                              const double *given) {
    NkRange all = {0, operands.set.size & -NK_VECTOR};
    if (pass->block == NK_INITIAL)
        return nk_move_lanes(operands, pass, NK_INITIAL, given, all, NULL);
    return NK_FLOWS_IN_LANES ? nk_flow_and_move(operands, pass, given)
                             : nk_move_lanes(operands, pass, NK_TRANSITION, given, all, NULL);
}

#endif
