/* Simulates many plans side by side, from one draw of the belief and with the same random
 * numbers. */
#ifndef NK_LOOKAHEAD_ROLLOUTS_H
#define NK_LOOKAHEAD_ROLLOUTS_H

#include "kernel/lookahead/plan.h"

/* Each array holds one value for each plan, in rows of the stated shape. */
typedef struct {
    const NkLookahead *lookahead;
    int row, depth, plans;
    double *level;  /* [depth][actions] */
    double *action; /* [1 + depth][actions] from the one last taken */
    double *state;  /* [state fields] */
    double *time;   /* if an action chooses it */
    double *alive;  /* 0 once DONE has held, and NaN once the state is not finite */
    double *failed; /* NaN where a move must be made again */
    double *gain;   /* scratch */
    double *total;  /* the return, summed over the scenarios */
} NkRollouts;

NESTOR_INLINE NkRollouts nk_rollouts(const NkControlLookaheadArgs *args, int row) {
    const NkLookahead *lookahead = &args->lookahead;
    int plans = args->plans;
    int length = lookahead->depth * NK_ACTION_SIZE;
    double *level =
        NK_ROW(args->workspace, nk_team_index(),
               nk_control_workspace_length(plans, lookahead->depth, NK_ACTION_SIZE, NK_STATE_SIZE));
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
                           NK_ROW(rest, 4, plans)};
    return rollouts;
}

/* Sets the actions from the levels. */
NESTOR_INLINE void nk_find_actions(const NkRollouts *rollouts) {
    const NkLookahead *lookahead = rollouts->lookahead;
    const int plans = rollouts->plans & -NK_VECTOR;
    const int step = lookahead->model.step;
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        nk_fill(NK_ROW(rollouts->action, i, plans),
                step > 0 ? nk_action(&lookahead->model.paths, rollouts->row, step - 1)[i] : 0,
                plans);
    for (int i = 0; i < rollouts->depth * NK_ACTION_SIZE; i++) {
        const NkActionRange range = lookahead->space.range[i % NK_ACTION_SIZE];
        const bool linear = range.kind == NK_CONTINUOUS && range.scale == NK_LINEAR_SCALE;
        const double *level = NK_ROW(rollouts->level, i, plans);
        double *action = NK_ROW(rollouts->action, NK_ACTION_SIZE + i, plans);
        NK_LANES (lane, linear ? plans : 0) {
            action[lane] =
                nestor_clamp(range.low + (0.5 + 0.5 * level[lane]) * (range.high - range.low),
                             range.low, range.high);
        }
        NK_SCALAR_LANES (lane, linear ? 0 : plans) {
            action[lane] = nk_action_at(&lookahead->space, i % NK_ACTION_SIZE, level[lane]);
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

NK_HOT void nk_reward_plans(const NkRollouts *original, const NkRolloutPass *shared,
                            double discount, bool last) {
    const NkRollouts rollouts = *original;
    const NkRolloutPass pass = *shared;
    NK_MODEL_LANES (lane, rollouts.plans & -NK_VECTOR) {
        NkBlockInputs inputs = nk_plan_inputs(&rollouts, &pass, lane);
        double alive = rollouts.alive[lane];
        double reward = nk_call_reward(&inputs, &pass.parameters, last);
        rollouts.total[lane] += alive == 0 ? 0 : alive * discount * reward;
        if (NK_HAS_DONE)
            rollouts.alive[lane] = nk_call_done(&inputs, &pass.parameters, last) ? 0 : alive;
        if (NK_VARIABLE_INTERVAL)
            rollouts.time[lane] = inputs.time;
    }
}

/* As nk_slew. */
NESTOR_INLINE void nk_charge_slew(const NkRollouts *rollouts, int k, double price) {
    const NkLookahead *lookahead = rollouts->lookahead;
    for (int i = 0; i < NK_ACTION_SIZE; i++) {
        const double *before = NK_ROW(rollouts->action, k * NK_ACTION_SIZE + i, rollouts->plans);
        const double *after = NK_ROW(before, NK_ACTION_SIZE, rollouts->plans);
        NK_SCALAR_LANES (lane, rollouts->plans) {
            rollouts->total[lane] -= rollouts->alive[lane] * price *
                                     nk_squared_change(lookahead->space.range[i], before[lane],
                                                       after[lane], lookahead->model.step + k == 0);
        }
    }
}

/* Starts every plan from particle `source` of the belief. Returns its parameters. */
NESTOR_INLINE NkParameters nk_start_rollouts(const NkRollouts *rollouts, int source, int scenario) {
    const NkLookahead *lookahead = rollouts->lookahead;
    const NkModelArgs *model = &lookahead->model;
    const double *state = nk_observation(&model->paths, rollouts->row, model->step);
    int stride = 1;
    NkParameters parameters = nk_known_parameters(&model->problem);
    if (lookahead->sets) {
        NkParticleSet belief = nk_belief_of(lookahead, rollouts->row);
        parameters = nk_inner_parameters(&model->problem, belief, source);
        int replica = scenario % lookahead->replicas;
        state = NK_HAS_OBSERVE
                    ? &NK_CELL(belief.state, replica * NK_HIDDEN_SIZE, belief.size, source)
                    : state;
        stride = NK_HAS_OBSERVE ? belief.size : 1;
    }
    for (int i = 0; i < NK_STATE_SIZE; i++)
        nk_fill(NK_ROW(rollouts->state, i, rollouts->plans), *NK_ROW(state, i, stride),
                rollouts->plans);
    nk_fill(rollouts->alive, 1, rollouts->plans);
    nk_fill(rollouts->time, nk_time(model, rollouts->row, model->step), rollouts->plans);
    return parameters;
}

/* Adds each plan's return to rollouts->total, which becomes NaN for one that has failed. Unless
 * `noisy`, the first normal draws of each transition are 0. */
NESTOR_NOINLINE void nk_roll_out(const NkRollouts *rollouts, int source, int scenario, bool noisy,
                                 uint64_t sequence) {
    const NkModelArgs *model = &rollouts->lookahead->model;
    const NkProblem *problem = &model->problem;
    NkRolloutPass pass = NK_ZEROED;
    pass.inputs.integration = problem->integration;
    pass.parameters = nk_start_rollouts(rollouts, source, scenario);
    pass.share = 1.0 / problem->substeps;
    pass.inputs.dt = problem->interval * pass.share;
    double discount = 1;
    for (int k = 0; k < rollouts->depth; k++, discount *= problem->discount) {
        int step = model->step + k;
        pass.action = NK_ROW(rollouts->action, (k + 1) * NK_ACTION_SIZE, rollouts->plans);
        for (int i = 0; i < NK_STATE_SIZE; i++)
            nk_fill(NK_ROW(rollouts->state, i, rollouts->plans), 0,
                    problem->carry_over[i] == 0 ? rollouts->plans : 0);
        for (int substep = 0; substep <= problem->substeps; substep++) {
            pass.fraction = substep * pass.share;
            pass.inputs.impulse = NK_HAS_IMPULSE && substep == 0;
            if (!NK_VARIABLE_INTERVAL)
                nk_set_time(&pass.inputs, &problem->covariates,
                            problem->start + (step + pass.fraction) * problem->interval);
            if (substep == problem->substeps || NK_STATE_SIZE == 0)
                continue;
            pass.seed = nestor_splitmix(&sequence);
            for (int i = 0; noisy && i < NK_STATE_SIZE; i++)
                pass.normals[i] = (float)nestor_normal_from_bits(nestor_splitmix(&sequence));
            if (nk_move_plans(rollouts, &pass))
                nk_redo_failed_plans(rollouts, &pass);
        }
        if (rollouts->lookahead->slew_penalty > 0)
            nk_charge_slew(rollouts, k, discount * rollouts->lookahead->slew_penalty);
        nk_reward_plans(rollouts, &pass, discount, step + 1 == model->paths.horizon);
    }
}

#endif
