/* The end of an episode by DONE. Whether it has ended is seen at each step, so it is drawn and
 * scored as a part of that step's observation. */
#ifndef NK_DESIGN_ENDING_H
#define NK_DESIGN_ENDING_H

#include "kernel/model/blocks.h"

/* Parameter particles, stored field by field. */
typedef struct {
    const double *value; /* [unknowns][stride] */
    int stride, count;
} NkParameterParticles;

/* The inputs of REWARD and DONE, apart from a hidden state. */
NESTOR_INLINE NkBlockInputs nk_reward_inputs(const NkModelArgs *model, int row, int step) {
    NkBlockInputs inputs = nk_block_inputs(model, row, step, NK_REWARD, NULL);
    for (int i = 0; !NK_HAS_OBSERVE && i < NK_STATE_SIZE; i++)
        inputs.state[i] = nk_observation(&model->paths, row, step)[i];
    return inputs;
}

/* Whether the episode ended before the current step. */
NESTOR_INLINE bool nk_has_ended(const NkModelArgs *model, int row) {
    return NK_HAS_DONE && model->step > 0 && model->step > nk_last_step(&model->paths, row);
}

/* Records whether DONE holds. One member of the team calls it, once the observation is drawn.
 * `hidden` is the state behind that, whose fields are `stride` apart. */
NESTOR_INLINE void nk_draw_ending(const NkModelArgs *model, int row, const double *hidden,
                                  int stride, const NkParameters *parameters) {
    if (!NK_HAS_DONE || model->step == 0)
        return;
    NkBlockInputs inputs = nk_reward_inputs(model, row, model->step);
    for (int i = 0; i < NK_HIDDEN_SIZE; i++)
        inputs.state[i] = *NK_ROW(hidden, i, stride);
    if (nk_call_done(&inputs, parameters, model->step == model->paths.horizon))
        model->paths.ended_at[row] = model->step;
}

/* Rules out the particles that disagree with whether the episode ended at `step`. `hidden` is
 * [hidden fields][particles.stride]. */
NESTOR_NOINLINE void nk_score_ending(const NkModelArgs *model, int row, int step,
                                     const double *hidden, NkParameterParticles particles,
                                     double *log_density) {
    const NkParameters known = nk_known_parameters(&model->problem);
    const NkBlockInputs shared = nk_reward_inputs(model, row, step);
    const bool last = step == model->paths.horizon;
    const double if_done = model->paths.ended_at[row] == step ? 0 : -INFINITY;
    const double if_not_done = if_done == 0 ? -INFINITY : 0;
    NK_MODEL_LANES (lane, particles.count & -NK_VECTOR) {
        NkParameters parameters = nk_with_unknowns(&known, particles.value, particles.stride, lane);
        NkBlockInputs inputs = shared;
#pragma GCC unroll 64
        for (int i = 0; i < NK_HIDDEN_SIZE; i++)
            inputs.state[i] = NK_CELL(hidden, i, particles.stride, lane);
        log_density[lane] += nk_call_done(&inputs, &parameters, last) ? if_done : if_not_done;
    }
}

#endif
