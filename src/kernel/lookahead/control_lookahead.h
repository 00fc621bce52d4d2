/* The kernel that chooses one trajectory's next control. It improves a plan by tempered importance
 * sampling, as in model predictive path integral control (Williams et al., 2017): perturbed plans
 * are simulated from the belief, and averaged under weights exp(tempering x return). A lane is a
 * plan. */
#ifndef NK_LOOKAHEAD_CONTROL_LOOKAHEAD_H
#define NK_LOOKAHEAD_CONTROL_LOOKAHEAD_H

#include "kernel/lookahead/rollouts.h"
#include "kernel/particles/resample.h"

/* The sizes of the perturbations are spread on a log scale, from this up to 1. */
#define NK_LEAST_PERTURBATION 0.005
#define NK_PLAN_ESS 1.1

/* Sets one action's levels in every plan. Lane 0 keeps the plan as it is. The others add
 * autoregressive noise, each with its own size and correlation. */
NESTOR_INLINE void nk_perturb_action(const NkRollouts *rollouts, const double *plan, int action,
                                     uint64_t seed) {
    const int plans = rollouts->plans & -NK_VECTOR;
    const NkActionRange range = rollouts->lookahead->space.range[action];
    const double limit = nk_level_limit(range);
    const double log_least = log(NK_LEAST_PERTURBATION);
    double *size = rollouts->total;
    double *noise = rollouts->gain;
    double *correlation = rollouts->failed;
    double *innovation = rollouts->alive;
    NK_MODEL_LANES (lane, plans) {
        size[lane] = lane > 0 ? nestor_exp_weight(log_least * lane / plans) : 0;
        noise[lane] = nestor_normal_from_bits(nk_splitmix_at(seed, -1 - lane));
        correlation[lane] = 0.4 + 0.5 * nestor_uniform64(nk_splitmix_at(~seed, lane));
        innovation[lane] = sqrt(1 - correlation[lane] * correlation[lane]);
    }
    for (int k = 0; k < rollouts->depth; k++) {
        double *level = NK_ROW(rollouts->level, k * NK_ACTION_SIZE + action, plans);
        double centre = NK_CELL(plan, k, NK_ACTION_SIZE, action);
        NK_SCALAR_LANES (lane, range.kind == NK_CHOICES ? plans : 0) {
            uint64_t word = nk_splitmix_at(seed, k * plans + lane);
            double uniform = nestor_uniform32((uint32_t)word);
            bool changes = nestor_uniform32((uint32_t)(word >> 32)) < size[lane] * size[lane] ||
                           (lane > 0 && lane % rollouts->depth == k);
            level[lane] = changes ? 2 * uniform - 1 : centre;
        }
        NK_MODEL_LANES (lane, range.kind == NK_CHOICES ? 0 : plans) {
            double normal = nestor_normal_from_bits(nk_splitmix_at(seed, k * plans + lane));
            noise[lane] = correlation[lane] * noise[lane] + innovation[lane] * normal;
            level[lane] = nestor_clamp(centre + size[lane] * noise[lane], -limit, limit);
        }
    }
}

/* Replaces the returns by weights whose ESS is about NK_PLAN_ESS, and returns their total. */
NESTOR_INLINE double nk_weigh_plans(const NkRollouts *rollouts) {
    const int plans = rollouts->plans & -NK_VECTOR;
    const double *total = rollouts->total;
    double *weight = rollouts->gain;
    double best = -DBL_MAX;
    NK_LANES_MAX (lane, plans, best) {
        best = total[lane] > best ? total[lane] : best;
    }
    double low = 0x1p-20 / (fabs(best) + 1e-100);
    double high = low * 0x1p64;
    double sum = 0;
    for (int i = 0; i < 9; i++) {
        double tempering = sqrt(low * high);
        double squares = 0;
        sum = 0;
        NK_LANES_SUM (lane, plans, sum, squares) {
            weight[lane] = nestor_exp_weight_float((float)(tempering * (total[lane] - best)));
            sum += weight[lane];
            squares += weight[lane] * weight[lane];
        }
        if (sum * sum < NK_PLAN_ESS * squares)
            high = tempering;
        else
            low = tempering;
    }
    return sum;
}

/* The level in the first lane of the largest weight. */
NESTOR_INLINE double nk_best_level(const double *level, const double *weight, int plans) {
    double best = -plans;
    NK_LANES_MAX (lane, plans, best) {
        double rank = weight[lane] >= 1 ? -lane : -plans;
        best = rank > best ? rank : best;
    }
    nk_sync();
    return level[(int)-best % plans];
}

NESTOR_INLINE void nk_improve_plan(const NkControlLookaheadArgs *args, const NkRollouts *rollouts,
                                   NestorStream *stream) {
    const NkLookahead *lookahead = &args->lookahead;
    double *plan = nk_kept_plan(lookahead, rollouts->row);
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        nk_perturb_action(rollouts, plan, i, nestor_random_seed(stream));
    nk_find_actions(rollouts);
    nk_fill(rollouts->total, 0, rollouts->plans);
    int *source = NK_ROW(args->ancestor, nk_team_index(), args->scenarios + 1);
    if (lookahead->sets)
        nk_systematic_resample(nk_belief_of(lookahead, rollouts->row).weight, lookahead->particles,
                               nestor_random_uniform(stream), source, args->scenarios);
    for (int scenario = 0; scenario < args->scenarios; scenario++)
        nk_roll_out(rollouts, lookahead->sets ? source[scenario] : 0, scenario, args->scenarios > 1,
                    nestor_random_seed(stream));
    double total = nk_weigh_plans(rollouts);
    nk_sync();
    for (int i = 0; total > 0 && i < rollouts->depth * NK_ACTION_SIZE; i++) {
        const double *level = NK_ROW(rollouts->level, i, rollouts->plans);
        double mean =
            lookahead->space.range[i % NK_ACTION_SIZE].options > 0
                ? nk_best_level(level, rollouts->gain, rollouts->plans)
                : nk_weighted_mean(level, rollouts->gain, rollouts->plans & -NK_VECTOR) / total;
        if (nk_is_leader())
            plan[i] = mean;
    }
    nk_sync();
}

NESTOR_INLINE void nk_control_lookahead(const NkControlLookaheadArgs *args, int row) {
    const NkLookahead *lookahead = &args->lookahead;
    const NkModelArgs *model = &lookahead->model;
    if (!nk_needs_action(lookahead, row))
        return;
    NkRollouts rollouts = nk_rollouts(args, row);
    NestorStream stream = nk_stream(&model->batch, NK_FOR_ACTION, model->step, row);
    nk_shift_plan(lookahead, row);
    for (int round = 0; round < (model->step == 0 ? args->first_rounds : args->rounds); round++)
        nk_improve_plan(args, &rollouts, &stream);
    nk_write_plan(lookahead, row, nk_kept_plan(lookahead, row), 1);
}

#endif
