/* Simulates many plans side by side, from one draw of the belief and with the same random
 * numbers. */
#ifndef NK_LOOKAHEAD_ROLLOUTS_H
#define NK_LOOKAHEAD_ROLLOUTS_H

#include "kernel/lookahead/plan.h"

/* Each array holds one value for each plan, in rows of the stated shape. */
typedef struct {
    const NkLookahead *lookahead;
    int row, depth, plans;
    double *level;    /* [depth][actions] */
    double *action;   /* [1 + depth][actions] from the one last taken */
    double *state;    /* [state fields] */
    double *time;     /* if an action chooses it */
    double *alive;    /* 0 once DONE has held, and NaN once the state is not finite */
    double *failed;   /* NaN where a move must be made again */
    double *gain;     /* scratch */
    double *reward;   /* of the step before */
    double *total;    /* the return, summed over the scenarios */
    double *feedback; /* the same for all plans: see nk_feedback_at. NULL for open loop */
} NkRollouts;

NESTOR_INLINE NkRollouts nk_rollouts(const NkControlLookaheadArgs *args, int row, int plans) {
    const NkLookahead *lookahead = &args->lookahead;
    int length = lookahead->depth * NK_ACTION_SIZE;
    double *level = NK_ROW(
        args->workspace, nk_team_index(),
        nk_control_workspace_length(args->plans, lookahead->depth, NK_ACTION_SIZE, NK_STATE_SIZE));
    double *state = NK_ROW(level, 2 * length + NK_ACTION_SIZE, plans);
    double *rest = NK_ROW(state, NK_STATE_SIZE, plans);
    NkRollouts rollouts = {lookahead,
                           row,
                           nk_plan_depth(lookahead),
                           plans,
                           level,
                           NK_ROW(level, length, plans),
                           state,
                           rest,
                           NK_ROW(rest, 1, plans),
                           NK_ROW(rest, 2, plans),
                           NK_ROW(rest, 3, plans),
                           NK_ROW(rest, 4, plans),
                           NK_ROW(rest, 5, plans),
                           NULL};
    return rollouts;
}

/* A matrix [1 + actions][state fields] for step k of a plan. Its first row is the state that the
 * plan expects, and the others are each level's gains on the departure from it. */
NESTOR_INLINE double *nk_feedback_at(double *feedback, int k) {
    return NK_ROW(feedback, k, (1 + NK_ACTION_SIZE) * NK_STATE_SIZE);
}

/* Returns the levels of one action at step k, after any feedback. */
NESTOR_INLINE const double *nk_applied_levels(const NkRollouts *rollouts, int k, int action) {
    const int plans = rollouts->plans & -NK_VECTOR;
    const double *level = NK_ROW(rollouts->level, k * NK_ACTION_SIZE + action, plans);
    if (!rollouts->feedback)
        return level;
    const double *expected = nk_feedback_at(rollouts->feedback, k);
    const double *gain = NK_ROW(expected, 1 + action, NK_STATE_SIZE);
    const double limit = nk_level_limit(rollouts->lookahead->space.range[action]);
    const double *state = rollouts->state;
    double *applied = rollouts->gain;
    NK_LANES (lane, plans) {
        double sum = level[lane];
#pragma GCC unroll 32
        for (int i = 0; i < NK_STATE_SIZE; i++)
            sum += gain[i] * (NK_CELL(state, i, plans, lane) - expected[i]);
        applied[lane] = nestor_clamp(sum, -limit, limit);
    }
    return applied;
}

/* Sets the actions of step k from their levels. */
NESTOR_NOINLINE void nk_find_actions(const NkRollouts *rollouts, int k) {
    const NkLookahead *lookahead = rollouts->lookahead;
    const int plans = rollouts->plans & -NK_VECTOR;
    for (int i = 0; i < NK_ACTION_SIZE; i++) {
        const NkActionRange range = lookahead->space.range[i];
        const bool linear = range.kind == NK_CONTINUOUS && range.scale == NK_LINEAR_SCALE;
        const double *level = nk_applied_levels(rollouts, k, i);
        double *action = NK_ROW(rollouts->action, (k + 1) * NK_ACTION_SIZE + i, plans);
        NK_LANES (lane, linear ? plans : 0) {
            action[lane] =
                nestor_clamp(range.low + (0.5 + 0.5 * level[lane]) * (range.high - range.low),
                             range.low, range.high);
        }
        NK_SCALAR_LANES (lane, linear ? 0 : plans) {
            action[lane] = nk_action_at(&lookahead->space, i, level[lane]);
        }
    }
}

/* One call of TRANSITION, or of REWARD and DONE, for every plan. */
typedef struct {
    NkBlockInputs inputs; /* what the plans have in common */
    NkParameters parameters;
    const double *action; /* [actions][plans] */
    double fraction;      /* of a chosen interval: the part that has passed */
    double share;         /* of a chosen interval: the part that one transition takes */
    double discount;
    double persistence; /* at a plan's last step: the discounted steps that its reward lasts for */
    uint64_t seed;
    float normals[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
} NkRolloutPass;

NESTOR_INLINE NkBlockInputs nk_plan_inputs(const NkRollouts *rollouts, const NkRolloutPass *pass,
                                           int lane) {
    const int plans = rollouts->plans & -NK_VECTOR;
    NkBlockInputs inputs = nk_with_state(&pass->inputs, rollouts->state, plans, lane);
#pragma GCC unroll 64
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        inputs.action[i] = NK_CELL(pass->action, i, plans, lane);
    if (NK_VARIABLE_INTERVAL) {
        const NkModelArgs *model = &rollouts->lookahead->model;
        double interval = NK_CELL(pass->action, model->paths.interval_action, plans, lane);
        inputs.dt = pass->share * interval;
        nk_set_time(&inputs, &model->problem.covariates,
                    rollouts->time[lane] + pass->fraction * interval);
    }
    /* See nk_make_lane_dependent. */
    inputs.time += 0 * inputs.action[0];
    return inputs;
}

NESTOR_INLINE NestorStream nk_rollout_stream(const NkRolloutPass *pass) {
    NestorStream stream = nk_splitmix_stream(pass->seed, 0);
    stream.normals = pass->normals;
    stream.normals_left = NK_STATE_SIZE;
    stream.normals_stride = 1;
    return stream;
}

/* Returns whether any plan has failed, and has kept its state. */
NK_HOT bool nk_move_plans(const NkRollouts *original, const NkRolloutPass *shared) {
    const NkRollouts rollouts = *original;
    const NkRolloutPass pass = *shared;
    const int plans = rollouts.plans & -NK_VECTOR;
    uint64_t any_failed = 0;
    NK_MODEL_LANES (lane, plans) {
        NkBlockInputs inputs = nk_plan_inputs(&rollouts, &pass, lane);
        NestorStream stream = nk_rollout_stream(&pass);
        stream.single_try = NK_SIMD_WIDTH > 1;
        double next[NK_AT_LEAST_ONE(NK_STATE_SIZE)];
        NestorContext context =
            nestor_context(NESTOR_SIMULATE, NK_STATE_SIZE, next, NULL, NULL, &stream, NULL, 0);
        nk_call_block(NK_TRANSITION, &context, &inputs, &pass.parameters);
        double failed = nk_finalise_state(next, NULL, context.log_density + stream.try_failed);
        rollouts.failed[lane] = failed;
        any_failed |= nestor_bits(failed);
        double moves = rollouts.alive[lane] + failed;
#pragma GCC unroll 64
        for (int i = 0; i < NK_STATE_SIZE; i++)
            NK_CELL(rollouts.state, i, plans, lane) = moves > 0 ? next[i] : inputs.state[i];
    }
    return any_failed << 1 != 0;
}

/* Repeats the failed moves with the full samplers. */
NESTOR_NOINLINE void nk_redo_failed_plans(const NkRollouts *rollouts, const NkRolloutPass *pass) {
    NK_SCALAR_LANES (lane, rollouts->plans) {
        if (rollouts->failed[lane] == 0 || !(rollouts->alive[lane] > 0))
            continue;
        NkBlockInputs inputs = nk_plan_inputs(rollouts, pass, lane);
        NestorStream stream = nk_rollout_stream(pass);
        NkCall call = {NK_TRANSITION, 0, &inputs, &pass->parameters};
        NkTrace trace;
        nk_trace(&call, &stream, NULL, &trace);
        rollouts->alive[lane] += nk_finalise_state(trace.fields, NULL, trace.log_density);
        for (int i = 0; rollouts->alive[lane] > 0 && i < NK_STATE_SIZE; i++)
            NK_CELL(rollouts->state, i, rollouts->plans, lane) = trace.fields[i];
    }
}

NK_HOT void nk_reward_plans(const NkRollouts *original, const NkRolloutPass *shared, bool last) {
    const NkRollouts rollouts = *original;
    const NkRolloutPass pass = *shared;
    NK_MODEL_LANES (lane, rollouts.plans & -NK_VECTOR) {
        NkBlockInputs inputs = nk_plan_inputs(&rollouts, &pass, lane);
        double alive = rollouts.alive[lane];
        double reward = nk_call_reward(&inputs, &pass.parameters, last);
        rollouts.total[lane] += alive == 0 ? 0 : alive * pass.discount * reward;
        if (NK_HAS_DONE)
            rollouts.alive[lane] = alive =
                nk_call_done(&inputs, &pass.parameters, last) ? 0 : alive;
        /* A reward that is earned only once must not count, or every plan would put it off. */
        double lasting = reward < rollouts.reward[lane] ? reward : rollouts.reward[lane];
        rollouts.total[lane] += alive == 0 ? 0 : pass.discount * pass.persistence * lasting;
        rollouts.reward[lane] = reward;
        if (NK_VARIABLE_INTERVAL)
            rollouts.time[lane] = inputs.time;
    }
}

/* Takes the slew penalty of step k from each plan's return. */
NESTOR_INLINE void nk_charge_slew(const NkRollouts *rollouts, int k, double price) {
    const NkLookahead *lookahead = rollouts->lookahead;
    for (int i = 0; i < NK_ACTION_SIZE; i++) {
        const double *before = NK_ROW(rollouts->action, k * NK_ACTION_SIZE + i, rollouts->plans);
        const double *after = NK_ROW(before, NK_ACTION_SIZE, rollouts->plans);
        NK_SCALAR_LANES (lane, rollouts->plans) {
            rollouts->total[lane] -=
                rollouts->alive[lane] * price *
                nk_squared_change(lookahead->space.range[i], before[lane], after[lane]);
        }
    }
}

/* Starts every plan from particle `source` of the belief. */
NESTOR_NOINLINE void nk_start_rollouts(const NkRollouts *rollouts, int source, int scenario,
                                       NkRolloutPass *pass) {
    const NkLookahead *lookahead = rollouts->lookahead;
    const NkModelArgs *model = &lookahead->model;
    const double *state = nk_observation(&model->paths, rollouts->row, model->step);
    int stride = 1;
    pass->parameters = nk_known_parameters(&model->problem);
    pass->inputs.integration = model->problem.integration;
    pass->share = 1.0 / model->problem.substeps;
    pass->inputs.dt = model->problem.interval * pass->share;
    pass->discount = 1;
    if (lookahead->sets) {
        NkParticleSet belief = nk_belief_of(lookahead, rollouts->row);
        pass->parameters = nk_inner_parameters(&model->problem, belief, source);
        int replica = scenario % lookahead->replicas;
        state = NK_HAS_OBSERVE
                    ? &NK_CELL(belief.state, replica * NK_HIDDEN_SIZE, belief.size, source)
                    : state;
        stride = NK_HAS_OBSERVE ? belief.size : 1;
    }
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_fill(NK_ROW(rollouts->state, i, rollouts->plans), *NK_ROW(state, i, stride),
                rollouts->plans);
    for (int i = 0; model->step > 0 && i < NK_ACTION_SIZE; i++)
        nk_fill(NK_ROW(rollouts->action, i, rollouts->plans),
                nk_action(&model->paths, rollouts->row, model->step - 1)[i], rollouts->plans);
    nk_fill(rollouts->alive, 1, rollouts->plans);
    nk_fill(rollouts->reward, 0, rollouts->plans);
    nk_fill(rollouts->time, nk_time(model, rollouts->row, model->step), rollouts->plans);
}

/* Takes step k, whose actions are set, and adds its reward to rollouts->total. That becomes NaN for
 * a plan that has failed. The first normal draws of each transition are multiplied by `noise`,
 * which is -1, 0 or 1. */
NESTOR_NOINLINE void nk_advance_plans(const NkRollouts *rollouts, NkRolloutPass *pass, int k,
                                      double noise, uint64_t *sequence) {
    const NkModelArgs *model = &rollouts->lookahead->model;
    const NkProblem *problem = &model->problem;
    int step = model->step + k;
    pass->action = NK_ROW(rollouts->action, (k + 1) * NK_ACTION_SIZE, rollouts->plans);
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_fill(NK_ROW(rollouts->state, i, rollouts->plans), 0,
                problem->carry_over[i] == 0 ? rollouts->plans : 0);
    for (int substep = 0; substep <= problem->substeps; substep++) {
        pass->fraction = substep * pass->share;
        pass->inputs.impulse = NK_HAS_IMPULSE && substep == 0;
        if (!NK_VARIABLE_INTERVAL)
            nk_set_time(&pass->inputs, &problem->covariates,
                        problem->start + (step + pass->fraction) * problem->interval);
        if (substep == problem->substeps || NK_STATE_SIZE == 0)
            continue;
        pass->seed = nk_splitmix_at(nestor_splitmix(sequence), noise < 0);
        for (int i = 0; noise != 0 && i < NK_STATE_SIZE; i++)
            pass->normals[i] = (float)(noise * nestor_normal_from_bits(nestor_splitmix(sequence)));
        if (nk_move_plans(rollouts, pass))
            nk_redo_failed_plans(rollouts, pass);
    }
    if (rollouts->lookahead->slew_penalty > 0 && step > 0)
        nk_charge_slew(rollouts, k, pass->discount * rollouts->lookahead->slew_penalty);
    /* It matters where a plan ends, so its last reward is taken to last for a while. */
    int beyond = k + 1 < rollouts->depth ? 0 : model->paths.horizon - step - 1;
    for (int i = 0; i < beyond && i < rollouts->depth / 4; i++)
        pass->persistence = problem->discount * (1 + pass->persistence);
    nk_reward_plans(rollouts, pass, step + 1 == model->paths.horizon);
    pass->discount *= problem->discount;
}

/* Adds each plan's return in one scenario to rollouts->total. */
NESTOR_INLINE void nk_roll_out(const NkRollouts *rollouts, int source, int scenario, double noise,
                               uint64_t sequence) {
    NkRolloutPass pass = NK_ZEROED;
    nk_start_rollouts(rollouts, source, scenario, &pass);
    for (int k = 0; k < rollouts->depth; k++) {
        if (scenario == 0 || rollouts->feedback)
            nk_find_actions(rollouts, k);
        nk_advance_plans(rollouts, &pass, k, noise, &sequence);
    }
}

#endif
