/* The kernel that chooses one trajectory's next control. It improves a plan by tempered importance
 * sampling, as in model predictive path integral control (Williams et al., 2017): perturbed plans
 * are simulated from the belief, and averaged under weights exp(tempering x return). A lane is a
 * plan. */
#ifndef NK_LOOKAHEAD_CONTROL_LOOKAHEAD_H
#define NK_LOOKAHEAD_CONTROL_LOOKAHEAD_H

#include "kernel/lookahead/feedback.h"
#include "kernel/particles/resample.h"

/* The sizes of the perturbations are spread on a log scale, from this up to 1. */
#define NK_MIN_PERTURBATION 0.005

/* The ESS of the plans' weights. Plans with feedback stay close together, and can be averaged.
 * Without it, any share of a second plan can ruin the best one. */
#define NK_OPEN_LOOP_ESS 1.0
#define NK_CLOSED_LOOP_ESS 3.0

/* Rounds in a row with feedback, which refine a plan, or without, which can find another. */
enum { NK_ROUNDS_IN_A_ROW = 4 };

/* Sets one action's levels in every plan. Lane 0 keeps the plan as it is. The others add
 * autoregressive noise, each with its own size and correlation. */
NESTOR_INLINE void nk_perturb_action(const NkRollouts *rollouts, const double *plan, int action,
                                     uint64_t seed) {
    const int plans = rollouts->plans & -NK_VECTOR;
    const NkActionRange range = rollouts->lookahead->space.range[action];
    const double limit = nk_level_limit(range);
    const double log_min = log(NK_MIN_PERTURBATION);
    double *size = rollouts->total;
    double *noise = rollouts->gain;
    double *correlation = rollouts->failed;
    double *innovation = rollouts->alive;
    NK_MODEL_LANES (lane, plans) {
        size[lane] = lane > 0 ? nestor_exp_weight(log_min * lane / plans) : 0;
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

/* Replaces the returns by weights whose ESS is about `ess`, and returns their total. */
NESTOR_INLINE double nk_weigh_plans(const NkRollouts *rollouts, double ess) {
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
        if (sum * sum < ess * squares)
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

/* Sets each plan's total return over the scenarios, whose normal noise comes in antithetic pairs.
 * Noise would swamp the differences among plans that lack the feedback to counter it. */
NESTOR_INLINE void nk_score_plans(const NkControlLookaheadArgs *args, const NkRollouts *rollouts,
                                  NestorStream *stream, uint64_t seed) {
    const NkLookahead *lookahead = &args->lookahead;
    int scenarios = args->feedback && !rollouts->feedback ? 1 : args->scenarios;
    int *source = NK_ROW(args->ancestor, nk_team_index(), args->scenarios + 1);
    nk_fill(rollouts->total, 0, rollouts->plans);
    if (lookahead->sets)
        nk_systematic_resample(nk_belief_of(lookahead, rollouts->row).weight, lookahead->particles,
                               nestor_random_uniform(stream), source, scenarios);
    for (int scenario = 0; scenario < scenarios; scenario++)
        nk_roll_out(rollouts, lookahead->sets ? source[scenario] : 0, scenario,
                    scenarios > 1 ? 1 - 2 * (scenario % 2) : 0, nk_splitmix_at(seed, scenario / 2));
}

/* Rounds with feedback all meet the noise of `step_seed`, so that they converge. */
NESTOR_INLINE void nk_improve_plan(const NkControlLookaheadArgs *args, const NkRollouts *rollouts,
                                   NestorStream *stream, uint64_t step_seed) {
    const NkLookahead *lookahead = &args->lookahead;
    double *plan = nk_kept_plan(lookahead, rollouts->row);
    for (int i = 0; i < NK_ACTION_SIZE; i++)
        nk_perturb_action(rollouts, plan, i, nestor_random_seed(stream));
    nk_score_plans(args, rollouts, stream,
                   rollouts->feedback ? step_seed : nestor_random_seed(stream));
    double total =
        nk_weigh_plans(rollouts, rollouts->feedback ? NK_CLOSED_LOOP_ESS : NK_OPEN_LOOP_ESS);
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
    NkRollouts rollouts = nk_rollouts(args, row, args->plans);
    NestorStream stream = nk_stream(&model->batch, NK_FOR_ACTION, model->step, row);
    nk_shift_plan(lookahead, row);
    uint64_t step_seed = nestor_random_seed(&stream);
    bool closed = args->feedback && model->step > 0;
    if (closed)
        nk_shift_feedback(args, row);
    int rounds = model->step == 0 ? args->first_rounds : args->rounds;
    for (int left = rounds; left >= 0; left--) {
        if (args->feedback && (left == rounds || left % NK_ROUNDS_IN_A_ROW == 0)) {
            nk_update_feedback(args, row, closed, nestor_random_seed(&stream));
            closed = (left - 1) / NK_ROUNDS_IN_A_ROW % 2 == 0;
            rollouts.feedback = closed ? nk_kept_feedback(args, row) : NULL;
        }
        if (left > 0)
            nk_improve_plan(args, &rollouts, &stream, step_seed);
    }
    nk_write_plan(lookahead, row, nk_kept_plan(lookahead, row), 1);
}

#endif
