#include "smc/decide/trainer.h"

#include <stdlib.h>
static double knob(const char *name, double otherwise) { const char *v = getenv(name); return v ? atof(v) : otherwise; }

enum { WARM_UP_ITERATIONS = 20 };

Trainer *trainer_create(Memory *memory, const Problem *problem, const TrainSettings *settings,
                        PolicyForm form, Objective objective) {
    Trainer *trainer = ARENA_NEW(memory->arena, Trainer, 1);
    Policy *policy = policy_create(memory, form);
    *trainer = (Trainer){.settings = settings,
                         .policy = policy,
                         .sweeper = sweeper_create(memory, problem, settings, policy, objective),
                         .adam = adam_create(memory, policy->weight_count),
                         .state = {.stage_reward = (int)settings->stage_reward}};
    for (int column = 0; column < CURVE_COLUMNS; column++)
        trainer->curve[column] = HOST_ARRAY(memory, double, 1, trainer_curve_length(settings->iterations));
    return trainer;
}

int trainer_curve_length(int iterations) {
    return (iterations + TRAINER_MEASURE_EVERY - 1) / TRAINER_MEASURE_EVERY;
}

double trainer_latest_reward(const Trainer *trainer) {
    return trainer->curve[CURVE_REWARD][trainer_curve_length(trainer->state.iteration) - 1];
}

static double progress(const Trainer *trainer) {
    return (double)trainer->state.iteration / trainer->settings->iterations;
}

static double cosine_fall(const Trainer *trainer, double from, double to) {
    return to + (from - to) * 0.5 * (1 + cos(M_PI * progress(trainer)));
}

/* The objective seeks risk, more so as tempering x the reward's sd grows. So that product is what
 * is scheduled: high at first to find good trajectories, and low at the end to serve the mean. */
static double tempering(const Trainer *trainer) {
    if (!isnan(trainer->settings->tempering))
        return trainer->settings->tempering;
    double sd = trainer->state.reward_sd;
    return cosine_fall(trainer, knob("C0",1), knob("C1",0.3)) / (sd > 1e-9 ? sd : 1e-9);
}

/* The Gaussian stage reward is an upper bound. Where it is far above the information that the
 * clouds really gain, a policy would learn to exploit the gap. */
static void watch_stage_reward(Trainer *trainer, const SweepResult *result) {
    TrainerState *state = &trainer->state;
    if (!trainer->settings->watch_stage_reward || state->stage_reward != NK_REWARD_GAUSSIAN)
        return;
    double rate = state->information > 0 ? 0.3 : 1;
    state->information += rate * (result->information - state->information);
    state->realised += rate * (result->realised - state->realised);
    if (getenv("WATCH")) __builtin_printf("%d %g %g sd %g\n", state->iteration, result->information, result->realised, result->reward_sd);
    double noise = 3 * sqrt(fmax(state->realised, 0) / result->trajectories);
    if (state->information > 1.2 * state->realised + noise)
        state->stage_reward = NK_REWARD_AVERAGED;
}

/* An untempered sweep gives the first scales of the inputs and of the reward. */
static Status begin(Trainer *trainer) {
    TrainerState *state = &trainer->state;
    policy_initialise(trainer->policy, trainer->settings->seed);
    for (int i = 0; i < trainer->policy->form.action_size; i++) trainer->policy->weights[policy_noise_offset(trainer->policy)+i] = (float)log(knob("S0",0.7));
    adam_reset(&trainer->adam, trainer->policy->weight_count);
    SweepResult result;
    SweepPlan plan = {NK_ACT_SAMPLED, 0, 0, (NkStageReward)state->stage_reward};
    TRY(sweeper_run(trainer->sweeper, plan, 0, &result));
    policy_track_inputs(trainer->policy, result.moments, 1);
    watch_stage_reward(trainer, &result);
    state->reward_sd = result.reward_sd;
    return STATUS_OK;
}

static void measure(Trainer *trainer, const SweepPlan *plan, const SweepResult *result) {
    TrainerState *state = &trainer->state;
    const Policy *policy = trainer->policy;
    state->reward_sd = state->reward_sd > 0 && result->reward_sd > 0
                           ? sqrt(state->reward_sd * result->reward_sd)
                           : fmax(state->reward_sd, result->reward_sd);
    watch_stage_reward(trainer, result);

    double log_noise = 0;
    for (size_t i = policy_noise_offset(policy); i < policy->weight_count; i++)
        log_noise += (double)policy->weights[i] / policy->form.action_size;
    int entry = state->iteration / TRAINER_MEASURE_EVERY;
    trainer->curve[CURVE_REWARD][entry] = result->reward;
    trainer->curve[CURVE_TEMPERING][entry] = plan->tempering;
    trainer->curve[CURVE_NOISE][entry] = exp(log_noise);
}

static void ascend(Trainer *trainer, const double *score) {
    TrainerState *state = &trainer->state;
    Policy *policy = trainer->policy;
    double squares = 0;
    NK_LANES_SUM(i, (int)policy->weight_count, squares) {
        squares += score[i] * score[i];
    }
    double norm = sqrt(squares);
    if (!nestor_above_zero(norm))
        return;
    double clipped = state->gradient_norm > 0 ? fmin(norm, 2 * state->gradient_norm) : norm;
    state->gradient_norm += (state->gradient_norm > 0 ? 0.05 : 1) * (clipped - state->gradient_norm);

    int number = state->iteration + 1;
    double schedule = fmin(1, (double)number / WARM_UP_ITERATIONS) * cosine_fall(trainer, 1, 0.05);
    size_t noises = policy_noise_offset(policy);
    AdamStep step = {number, schedule * trainer->settings->learning_rate, clipped / norm, 0, noises};
    adam_ascend(&trainer->adam, step, score, policy->weights);
    step = (AdamStep){number, schedule * knob("NR",0.01), clipped / norm, noises, policy->weight_count};
    adam_ascend(&trainer->adam, step, score, policy->weights);
    float ceiling = (float)cosine_fall(trainer, log(knob("CEIL0",1)), log(knob("CEIL1",1)));
    for (size_t i = noises; i < policy->weight_count; i++)
        policy->weights[i] = fminf(policy->weights[i], ceiling);
}

Status trainer_step(Trainer *trainer) {
    TrainerState *state = &trainer->state;
    if (state->iteration == 0)
        TRY(begin(trainer));
    bool measuring = state->iteration % TRAINER_MEASURE_EVERY == 0;
    SweepPlan plan = {NK_ACT_SAMPLED, tempering(trainer),
                      measuring ? 0 : trainer->settings->threshold,
                      (NkStageReward)state->stage_reward};
    SweepResult result;
    TRY(sweeper_run(trainer->sweeper, plan, (uint32_t)state->iteration + 1, &result));
    if (measuring)
        measure(trainer, &plan, &result);
    ascend(trainer, result.score);
    /* The inputs' scales settle halfway, so that the weights can converge on them. */
    if (progress(trainer) < 0.5)
        policy_track_inputs(trainer->policy, result.moments, 0.02);
    state->iteration++;
    return STATUS_OK;
}
