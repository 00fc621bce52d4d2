#include "smc/decide/trainer.h"

#include <stdlib.h>
#define KNOB(n, d) (getenv(n) ? atof(getenv(n)) : (d))
enum { WARM_UP_ITERATIONS = 20, NOISES_TRIED = 5, WEAN_EVERY = 2 * TRAINER_MEASURE_EVERY };

/* On the scale where an action's range is [-1, 1]. At this noise nearly every draw is a bound. */
static const double LOUDEST_NOISE = 2.5;
static const double QUIETEST_NOISE = 1e-3;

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
        trainer->curve[column] =
            HOST_ARRAY(memory, double, 1, trainer_curve_length(settings->iterations));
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
 * is scheduled: higher at first to find good trajectories, and low at the end to serve the mean. */
static double tempering(const Trainer *trainer) {
    if (!isnan(trainer->settings->tempering))
        return trainer->settings->tempering;
    return cosine_fall(trainer, KNOB("C0", 0.3), KNOB("C1", 0.1)) /
           fmax(trainer->state.reward_sd, 1e-9);
}

/* A sweep that does not resample, so that its rewards are a fair sample. */
static Status survey(Trainer *trainer, NkActing acting, uint32_t round, SweepResult *result) {
    SweepPlan plan = {acting, 0, 0, (NkStageReward)trainer->state.stage_reward};
    return sweeper_run(trainer->sweeper, plan, round, result);
}

static double standard_error(const SweepResult *first, const SweepResult *second) {
    return hypot(first->reward_sd, second->reward_sd) / sqrt(first->trajectories);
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
    double chance = 3 * sqrt(fmax(state->realised, 0) / result->trajectories);
    if (state->information > 1.2 * state->realised + chance)
        state->stage_reward = NK_REWARD_AVERAGED;
}

/* Loud noise smooths away local optima where the best actions are extreme, and drives a policy
 * into a corner where they are not. So it starts loud, and is halved while that helps. */
static Status begin(Trainer *trainer) {
    Policy *policy = trainer->policy;
    policy_initialise(policy, trainer->settings->seed);
    adam_reset(&trainer->adam, policy->weight_count);
    SweepResult best = {0};
    double best_noise = log(LOUDEST_NOISE);
    for (int i = 0; i < NOISES_TRIED; i++) {
        SweepResult result;
        double log_noise = log(KNOB("N0", LOUDEST_NOISE)) - i * M_LN2;
        policy_bound_noise(policy, log_noise, log_noise);
        TRY(survey(trainer, NK_ACT_SAMPLED, 0, &result));
        policy_track_inputs(policy, result.moments, 1);
        if (i > 0 && result.reward < best.reward + standard_error(&result, &best))
            break;
        best = result;
        best_noise = log_noise;
    }
    watch_stage_reward(trainer, &best);
    policy_bound_noise(policy, best_noise, best_noise);
    TRY(survey(trainer, NK_ACT_SAMPLED, 0, &best));
    policy_track_inputs(policy, best.moments, 1);
    trainer->state.reward_sd = best.contrast_sd;
    trainer->state.log_noise_ceiling = log(LOUDEST_NOISE);
    return STATUS_OK;
}

static void record(Trainer *trainer, double tempering, double noise, const SweepResult *result) {
    TrainerState *state = &trainer->state;
    state->reward_sd = state->reward_sd > 0 && result->contrast_sd > 0
                           ? sqrt(state->reward_sd * result->contrast_sd)
                           : fmax(state->reward_sd, result->contrast_sd);
    int entry = state->iteration / TRAINER_MEASURE_EVERY;
    trainer->curve[CURVE_REWARD][entry] = result->reward;
    trainer->curve[CURVE_TEMPERING][entry] = tempering;
    trainer->curve[CURVE_NOISE][entry] = noise;
}

/* The policy is used without its noise. If it does worse that way, it has come to explore by means
 * of the noise, which is then taken from it little by little. */
static Status wean(Trainer *trainer, const SweepResult *sampled, uint32_t round) {
    SweepResult plain;
    TRY(survey(trainer, NK_ACT_MEAN, round, &plain));
    if (plain.reward < sampled->reward - 2 * standard_error(&plain, sampled))
        trainer->state.log_noise_ceiling =
            fmax(policy_log_noise(trainer->policy).high -
                     fmin(5.0 * WEAN_EVERY / trainer->settings->iterations, M_LN2),
                 log(QUIETEST_NOISE));
    return STATUS_OK;
}

/* Limits the score's length to twice the usual, and returns the factor that does it. */
static double clip(TrainerState *state, const double *score, size_t count) {
    double squares = 0;
    NK_LANES_SUM (i, (int)count, squares) {
        squares += score[i] * score[i];
    }
    double norm = sqrt(squares);
    if (!nestor_above_zero(norm))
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
                     .gradient_scale = clip(state, score, policy->weight_count)};
    if (step.gradient_scale == 0)
        return;
    double schedule =
        fmin(1, (double)step.number / WARM_UP_ITERATIONS) * cosine_fall(trainer, 1, 0.05);
    /* A step that is large against the noise lands where no sweep has looked. */
    double noise = exp(policy_log_noise(policy).low);
    /* The noise is slow to move at first, while the policy finds its shape. */
    double released = fmin(pow(progress(trainer) / KNOB("REL", 0.4), 2), 1);
    double rate = schedule * trainer->settings->learning_rate;
    /* A plan that outruns the network locks in a local optimum before feedback can find a better.
     */
    double plan_pace = policy->form.kind == POLICY_STATIC ? 10 : KNOB("PLAN", 4);
    const struct {
        size_t end;
        double rate;
    } parts[] = /* the network, the plan and the noise */ {
        {policy_plan_offset(policy), rate * pow(fmin(noise, 1), KNOB("NP", 0.5))},
        {policy_noise_offset(policy), plan_pace * rate * noise * sqrt(noise)},
        {policy->weight_count, KNOB("NR", 4) * rate * released}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        step.first = step.end;
        step.end = parts[i].end;
        step.rate = parts[i].rate;
        adam_ascend(&trainer->adam, step, score, policy->weights);
    }
    policy_bound_noise(
        policy, log(QUIETEST_NOISE),
        fmin(state->log_noise_ceiling,
             log(KNOB("N0", 2.5)) +
                 progress(trainer) * (log(KNOB("N1", KNOB("N0", 2.5))) - log(KNOB("N0", 2.5)))));
}

Status trainer_step(Trainer *trainer) {
    TrainerState *state = &trainer->state;
    if (state->iteration == 0)
        TRY(begin(trainer));
    bool measuring = state->iteration % TRAINER_MEASURE_EVERY == 0;
    uint32_t round = (uint32_t)state->iteration + 1;
    /* A sweep with a reference in it, or that replays its paths, is no fair sample. */
    bool fair = !trainer->settings->conditional && !trainer->settings->backward;
    SweepPlan plan = {NK_ACT_SAMPLED, tempering(trainer),
                      measuring && fair ? 0 : trainer->settings->threshold,
                      (NkStageReward)state->stage_reward};
    SweepResult result;
    TRY(sweeper_run(trainer->sweeper, plan, round, &result));
    double noise = exp(policy_log_noise(trainer->policy).high);
    ascend(trainer, result.score);
    if (measuring && !fair)
        TRY(survey(trainer, NK_ACT_SAMPLED, round, &result));
    if (measuring)
        record(trainer, plan.tempering, noise, &result);
    /* The inputs' scales settle halfway, so that the weights can converge on them. */
    if (progress(trainer) < 0.5)
        policy_track_inputs(trainer->policy, result.moments, 0.02);
    if (KNOB("KW", 1) && state->iteration > 0 && state->iteration % WEAN_EVERY == 0)
        TRY(wean(trainer, &result, round));
    if (measuring)
        watch_stage_reward(trainer, &result);
    state->iteration++;
    return STATUS_OK;
}
