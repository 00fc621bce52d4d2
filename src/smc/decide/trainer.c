#include "smc/decide/trainer.h"

#include "base/progress.h"

enum { WARM_UP_ITERATIONS = 20, ANNEAL_EVERY = 2 * TRAINER_MEASURE_EVERY };

/* Bounds on the sd of the action noise, where an action's range is [-1, 1]. At MAX_NOISE, most
 * draws are clipped to a bound. */
static const double MAX_NOISE = 2.5;
static const double MIN_NOISE = 1e-3;

/* The settings that differ between design and control. docs/training.md has the reasons. */
typedef struct {
    double initial_risk, final_risk; /* tempering x the reward's sd */
    int noises_tried;
    double noise_rate_factor;
    bool rate_follows_noise; /* the network's learning rate shrinks with the noise */
} Schedule;

static Schedule schedule_for(const TrainSettings *settings) {
    Schedule schedule = settings->goal == GOAL_REWARD ? (Schedule){1, 0.3, 3, 1, false}
                                                      : (Schedule){0.3, 0.1, 5, 4, true};
    /* These methods do not centre the score, so they need a high tempering to rise above the action
     * noise. */
    if (settings->conditional || settings->backward)
        schedule.initial_risk = schedule.final_risk = 3;
    schedule.rate_follows_noise &= settings->initial_noise == 0;
    return schedule;
}

int trainer_curve_length(int iterations) {
    return (iterations + TRAINER_MEASURE_EVERY - 1) / TRAINER_MEASURE_EVERY;
}

double trainer_latest_reward(const void *self) {
    const Trainer *trainer = self;
    return trainer->curve[CURVE_REWARD][trainer_curve_length(trainer->state.iteration) - 1];
}

static double progress(const void *self) {
    const Trainer *trainer = self;
    return (double)trainer->state.iteration / trainer->settings->iterations;
}

static double cosine_decay(const Trainer *trainer, double from, double to) {
    return to + (from - to) * 0.5 * (1 + cos(M_PI * progress(trainer)));
}

/* The objective is risk-seeking, more so as tempering x the reward's sd grows, so that product is
 * what is scheduled. It starts high to find good trajectories, and ends low to optimise the mean
 * reward. */
static double tempering(const Trainer *trainer) {
    if (!isnan(trainer->settings->tempering))
        return trainer->settings->tempering;
    Schedule schedule = schedule_for(trainer->settings);
    return cosine_decay(trainer, schedule.initial_risk, schedule.final_risk) /
           fmax(trainer->state.reward_sd, 1e-9);
}

/* A sweep without resampling or tempering, so that its rewards are an unbiased sample. */
static Status measuring_sweep(Trainer *trainer, NkActionMode mode, uint32_t round,
                              SweepResult *result) {
    SweepPlan plan = {mode, 0, 0, (NkStageReward)trainer->state.stage_reward};
    return sweeper_run(trainer->sweeper, plan, round, result);
}

static double standard_error(const SweepResult *first, const SweepResult *second) {
    return hypot(first->reward_sd, second->reward_sd) / sqrt(first->trajectories);
}

/* The Gaussian stage reward is an upper bound. If it is far above the information that the inner
 * filters really gain, a policy would learn to exploit the gap, so training changes to the averaged
 * reward. */
static void check_stage_reward(Trainer *trainer, const SweepResult *result) {
    TrainerState *state = &trainer->state;
    if (!trainer->settings->check_stage_reward || state->stage_reward != NK_REWARD_GAUSSIAN)
        return;
    double rate = state->information > 0 ? 0.3 : 1;
    state->information += rate * (result->information - state->information);
    state->realised += rate * (result->realised - state->realised);
    double margin = 3 * sqrt(fmax(state->realised, 0) / result->trajectories);
    if (state->information > 1.2 * state->realised + margin) {
        state->stage_reward = NK_REWARD_AVERAGED;
        progress_note("the posteriors are far from normal; switching to the averaged stage reward");
    }
}

/* Large noise smooths away local optima where the best actions are extreme, and drives a policy
 * into a corner where they are not. So the noise starts at its maximum, and is halved while that
 * raises the reward. */
static Status initialise(Trainer *trainer) {
    Policy *policy = trainer->policy;
    policy_initialise(policy, trainer->settings->seed);
    adam_reset(&trainer->adam, policy->weight_count);
    SweepResult best = {0};
    bool scheduled = trainer->settings->initial_noise > 0;
    double max_log_noise = log(scheduled ? trainer->settings->initial_noise : MAX_NOISE);
    double best_log_noise = max_log_noise;
    for (int i = 0; i < (scheduled ? 1 : schedule_for(trainer->settings).noises_tried); i++) {
        SweepResult result;
        double log_noise = max_log_noise - i * M_LN2;
        policy_clamp_log_noise(policy, log_noise, log_noise);
        TRY(measuring_sweep(trainer, NK_ACT_SAMPLED, 0, &result));
        policy_update_scaling(policy, result.moments, 1);
        if (i > 0 && result.reward < best.reward + standard_error(&result, &best))
            break;
        best = result;
        best_log_noise = log_noise;
    }
    check_stage_reward(trainer, &best);
    policy_clamp_log_noise(policy, best_log_noise, best_log_noise);
    TRY(measuring_sweep(trainer, NK_ACT_SAMPLED, 0, &best));
    policy_update_scaling(policy, best.moments, 1);
    trainer->state.reward_sd = best.effective_sd;
    trainer->state.log_noise_ceiling = log(MAX_NOISE);
    return STATUS_OK;
}

static void record_measurement(Trainer *trainer, double tempering, const SweepResult *result) {
    TrainerState *state = &trainer->state;
    state->reward_sd = state->reward_sd > 0 && result->effective_sd > 0
                           ? sqrt(state->reward_sd * result->effective_sd)
                           : fmax(state->reward_sd, result->effective_sd);
    int entry = state->iteration / TRAINER_MEASURE_EVERY;
    trainer->curve[CURVE_REWARD][entry] = result->reward;
    trainer->curve[CURVE_TEMPERING][entry] = tempering;
    trainer->curve[CURVE_NOISE][entry] = exp(policy_log_noise_range(trainer->policy).high);
}

/* A trained policy is used without noise. If it does worse that way, it has come to rely on the
 * noise for exploration, so the noise's ceiling is lowered a little. */
static void anneal_noise(Trainer *trainer, const SweepResult *noiseless,
                         const SweepResult *sampled) {
    if (noiseless->reward < sampled->reward - 2 * standard_error(noiseless, sampled))
        trainer->state.log_noise_ceiling =
            fmax(policy_log_noise_range(trainer->policy).high -
                     fmin(5.0 * ANNEAL_EVERY / trainer->settings->iterations, M_LN2),
                 log(MIN_NOISE));
}

static void limit_noise(const Trainer *trainer) {
    const TrainSettings *settings = trainer->settings;
    if (settings->initial_noise == 0) {
        policy_clamp_log_noise(trainer->policy, log(MIN_NOISE), trainer->state.log_noise_ceiling);
        return;
    }
    double log_noise = log(settings->initial_noise) +
                       progress(trainer) * log(settings->final_noise / settings->initial_noise);
    policy_clamp_log_noise(trainer->policy, log_noise, log_noise);
}

/* Returns the factor that limits the score's norm to twice its running average, and updates that
 * average. Returns 0 if the norm is zero or not finite. */
static double clip_gradient(TrainerState *state, const double *score, size_t count) {
    double squares = 0;
    NK_LANES_SUM (i, (int)count, squares) {
        squares += score[i] * score[i];
    }
    double norm = sqrt(squares);
    if (!nestor_is_positive(norm))
        return 0;
    bool first = state->gradient_norm == 0;
    double clipped = first ? norm : fmin(norm, 2 * state->gradient_norm);
    state->gradient_norm += (first ? 1 : 0.05) * (clipped - state->gradient_norm);
    return clipped / norm;
}

static void ascend(Trainer *trainer, const double *score) {
    TrainerState *state = &trainer->state;
    Policy *policy = trainer->policy;
    AdamStep step = {.number = state->iteration + 1,
                     .gradient_scale = clip_gradient(state, score, policy->weight_count)};
    if (step.gradient_scale == 0)
        return;
    Schedule schedule = schedule_for(trainer->settings);
    double rate_factor =
        fmin(1, (double)step.number / WARM_UP_ITERATIONS) * cosine_decay(trainer, 1, 0.05);
    /* A step that is large relative to the noise leaves the region that the sweeps have
     * explored. */
    double noise = exp(policy_log_noise_range(policy).low);
    /* The noise is learnt slowly at first, while the policy's mean takes shape. */
    double noise_ramp = fmin(pow(progress(trainer) / 0.4, 2), 1);
    double rate = rate_factor * trainer->settings->learning_rate;
    /* If the open-loop plan learns too fast, it locks in a local optimum before feedback can find a
     * better one. */
    double plan_rate_factor = policy->spec.kind == POLICY_STATIC ? 10 : 4;
    const struct {
        size_t end;
        double rate;
    } parts[] = /* the network, the plan and the noise */ {
        {policy_plan_offset(policy),
         schedule.rate_follows_noise ? rate * sqrt(fmin(noise, 1)) : rate},
        {policy_noise_offset(policy), plan_rate_factor * rate * noise * sqrt(noise)},
        {policy->weight_count, schedule.noise_rate_factor * rate * noise_ramp}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        step.first = step.end;
        step.end = parts[i].end;
        step.rate = parts[i].rate;
        adam_ascend(&trainer->adam, step, score, policy->weights);
    }
}

static Status iterate(void *self) {
    Trainer *trainer = self;
    TrainerState *state = &trainer->state;
    if (state->iteration == 0)
        TRY(initialise(trainer));
    bool measuring = state->iteration % TRAINER_MEASURE_EVERY == 0;
    uint32_t round = (uint32_t)state->iteration + 1;
    /* A conditional or backward-sampled sweep gives biased rewards, so a separate sweep measures
     * them. */
    bool unbiased = !trainer->settings->conditional && !trainer->settings->backward;
    SweepPlan plan = {NK_ACT_SAMPLED, tempering(trainer),
                      measuring && unbiased ? 0 : trainer->settings->threshold,
                      (NkStageReward)state->stage_reward};
    bool annealing = state->iteration > 0 && state->iteration % ANNEAL_EVERY == 0 &&
                     trainer->settings->initial_noise == 0;
    SweepResult noiseless = {0};
    SweepResult result = {0};
    TRY(annealing ? measuring_sweep(trainer, NK_ACT_MEAN, round, &noiseless) : STATUS_OK);
    TRY(measuring && !unbiased ? measuring_sweep(trainer, NK_ACT_SAMPLED, round, &result)
                               : STATUS_OK);
    SweepResult measured = result;
    TRY(sweeper_run(trainer->sweeper, plan, round, &result));
    measured = unbiased ? result : measured;
    if (measuring)
        record_measurement(trainer, plan.tempering, &measured);
    if (annealing)
        anneal_noise(trainer, &noiseless, &measured);
    ascend(trainer, result.score);
    limit_noise(trainer);
    /* The inputs' standardisation is frozen halfway, so that the weights can converge. */
    if (progress(trainer) < 0.5)
        policy_update_scaling(trainer->policy, result.moments, 0.02);
    if (measuring)
        check_stage_reward(trainer, &measured);
    state->iteration++;
    return STATUS_OK;
}

Trainer *trainer_create(Memory *memory, const Problem *problem, const TrainSettings *settings,
                        PolicySpec spec, Objective objective) {
    Trainer *trainer = ARENA_NEW(memory->arena, Trainer, 1);
    Policy *policy = policy_create(memory, spec);
    *trainer = (Trainer){.settings = settings,
                         .policy = policy,
                         .sweeper = sweeper_create(memory, problem, settings, policy, objective),
                         .adam = adam_create(memory, policy->weight_count),
                         .state = {.stage_reward = (int)settings->stage_reward}};
    trainer->resumable = (Resumable){trainer,
                                     iterate,
                                     progress,
                                     .iterations = settings->iterations,
                                     .metric_name = "reward",
                                     .metric = trainer_latest_reward};
    for (int column = 0; column < CURVE_COLUMNS; column++)
        trainer->curve[column] =
            HOST_ARRAY(memory, double, 1, trainer_curve_length(settings->iterations));
    return trainer;
}
