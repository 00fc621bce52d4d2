/* The trainer's estimate of the policy gradient (the centred score), on a toy model whose reward
 * couples each action to the previous one. */
#include "comm/comm.h"
#include "cpu/cpu.h"
#include "smc/decide/sweep.h"
#include "support.h"

enum { HORIZON = 6, WEIGHTS = HORIZON + 1 };
static const double TEMPERING = 4;

static double toy_reward(double previous, double action) {
    double residual = action + 0.8 * previous - 0.5;
    return -residual * residual;
}

static int steps_resampled, steps_taken;

static void start(void *self, NkBatch batch) {
    (void)self, (void)batch;
}

static void move(void *self, int step) {
    Trajectories *trajectories = self;
    actor_act(&trajectories->actor, &trajectories->model.paths, step);
}

static void reweight(void *self, int step) {
    Trajectories *trajectories = self;
    const NkPaths *paths = &trajectories->model.paths;
    int rows = trajectories->population.batch.rows;
    bool resampled = false;
    for (int row = 0; row < rows; row++) {
        double action = *nk_action(paths, row, step);
        double previous = *nk_observation(paths, row, step);
        *nk_observation(paths, row, step + 1) = action;
        double potential = trajectories->plan->tempering * toy_reward(previous, action);
        trajectories->population.log_weight[row] += potential;
        if (trajectories->rewards.log_potential)
            trajectories->rewards.log_potential[step * rows + row] = potential;
        resampled |= trajectories->population.ancestor[step * rows + row] != row;
    }
    steps_resampled += resampled;
    steps_taken++;
}

static FeynmanKac toy_objective(Memory *memory, Trajectories *trajectories, int max_rows) {
    (void)memory, (void)max_rows;
    return (FeynmanKac){trajectories, start, move, reweight};
}

static Arena arena;
static const NkActionRange range = {.low = -1, .high = 1, .scale = NK_LINEAR_SCALE};
static const ActionSpace actions = {.table = {.size = 1, .levels = 1, .range = &range}};
static const Model model = {
    .state = {.line = 1, .offset = (const int[]){0, 1}, .elements = {1, NULL}},
    .action = {.line = 1, .elements = {1, NULL}}};
static const Problem problem = {.model = &model, .actions.table.levels = 1, .horizon = HORIZON};

static void finish(void) {
    arena_release(&arena);
}

TestSuite(score, .fini = finish);

static Sweeper *sweeper_with(PolicyKind kind, TrainSettings given, Policy **policy) {
    TrainSettings *settings = (TrainSettings *)arena_copy(&arena, &given, sizeof given);
    Memory memory = {.arena = &arena, .backend = cpu_backend_create(&arena, 1)};
    *policy = policy_create(&memory, (PolicySpec){.kind = kind,
                                                  .shape.recurrent = {1, {2}},
                                                  .observation_size = 1,
                                                  .horizon = HORIZON,
                                                  .actions = actions});
    policy_initialise(*policy, 7);
    return sweeper_create(&memory, &problem, settings, *policy, toy_objective);
}

static Sweeper *toy_sweeper(PolicyKind kind, Interaction interaction, Policy **policy) {
    return sweeper_with(kind,
                        (TrainSettings){.trajectories = 2048,
                                        .island_size = interaction == INTERACTION_NONE ? 2048 : 8,
                                        .interaction = interaction,
                                        .seed = 6},
                        policy);
}

static Average *mean_score(Sweeper *sweeper, const Policy *policy, SweepPlan plan, int sweeps) {
    Average *score = ARENA_NEW(&arena, Average, policy->weight_count);
    for (int sweep = 0; sweep < sweeps; sweep++) {
        SweepResult result;
        cr_assert_eq(sweeper_run(sweeper, plan, (uint32_t)sweep, &result), STATUS_OK);
        for (size_t i = 0; i < policy->weight_count; i++)
            average_add(&score[i], result.score[i]);
    }
    return score;
}

/* log E exp(tempering x total reward) by quadrature. The end nodes take the clipped tails. */
static double exact_objective(const double *weights) {
    enum { NODES = 401 };
    double width = 2.0 / (NODES - 1);
    double noise = exp(weights[HORIZON]);
    double mass[NODES] = {[NODES / 2] = 1};
    for (int step = 0; step < HORIZON; step++) {
        double next[NODES] = {0};
        for (int i = 0; i < NODES; i++) {
            double action = -1 + i * width;
            double low = i > 0 ? (action - width / 2 - weights[step]) / noise : -INFINITY;
            double high = i < NODES - 1 ? (action + width / 2 - weights[step]) / noise : INFINITY;
            for (int j = 0; j < NODES; j++)
                next[i] += mass[j] * exp(TEMPERING * toy_reward(-1 + j * width, action));
            next[i] *= 0.5 * (erf(high * M_SQRT1_2) - erf(low * M_SQRT1_2));
        }
        nk_copy(mass, next, NODES);
    }
    double total = 0;
    for (int i = 0; i < NODES; i++)
        total += mass[i];
    return log(total);
}

static const double STATIC_WEIGHTS[WEIGHTS] = {-0.5, 0.9, 0.25, -0.75, 1.25, 0, -0.25};

static void set_static_weights(Policy *policy) {
    for (int i = 0; i < WEIGHTS; i++)
        policy->weights[i] = (float)STATIC_WEIGHTS[i];
}

static double exact_score(int index) {
    double weights[WEIGHTS];
    nk_copy(weights, STATIC_WEIGHTS, WEIGHTS);
    weights[index] += 1e-6;
    return (exact_objective(weights) - exact_objective(STATIC_WEIGHTS)) / 1e-6;
}

static void check_against_exact(Interaction interaction) {
    Policy *policy = NULL;
    Sweeper *sweeper = toy_sweeper(POLICY_STATIC, interaction, &policy);
    set_static_weights(policy);
    const Average *score =
        mean_score(sweeper, policy, (SweepPlan){NK_ACT_SAMPLED, TEMPERING, 0.7, 0}, 300);
    cr_expect_gt(steps_resampled, (interaction == INTERACTION_NONE ? 0.8 : 0.5) * steps_taken);
    for (int i = 0; i < WEIGHTS; i++) {
        cr_expect_lt(average_error(score[i]), 0.015);
        EXPECT_MEAN(score[i], exact_score(i), 0);
    }
}

Test(score, matches_the_exact_one_with_resampling_at_most_steps) {
    check_against_exact(INTERACTION_NONE);
}

/* Islands of 8 that normalised their own weights would be far off. */
Test(score, matches_the_exact_one_when_particles_change_islands) {
    check_against_exact(INTERACTION_FOREST);
    check_against_exact(INTERACTION_GLOBAL);
    check_against_exact(INTERACTION_DOUBLE_BOOTSTRAP);
}

/* The score from conditional or plain sweeps of 4 particles, after a burn-in. Successive sweeps are
 * correlated, so the standard errors come from batch means. */
static Average *chain_score(Sweeper *sweeper, const Policy *policy, double tempering) {
    enum { RUNS = 16, SWEEPS = 40 };
    Average *score = ARENA_NEW(&arena, Average, policy->weight_count);
    for (int run = -4; run < RUNS; run++) {
        double *mean = ARENA_NEW(&arena, double, policy->weight_count);
        for (int sweep = 0; sweep < SWEEPS; sweep++) {
            SweepResult result;
            SweepPlan plan = {NK_ACT_SAMPLED, tempering, 0.7, 0};
            cr_assert_eq(
                sweeper_run(sweeper, plan, (uint32_t)((run + 4) * SWEEPS + sweep), &result),
                STATUS_OK);
            for (size_t i = 0; i < policy->weight_count; i++)
                mean[i] += result.score[i] / SWEEPS;
        }
        for (size_t i = 0; run >= 0 && i < policy->weight_count; i++)
            average_add(&score[i], mean[i]);
    }
    return score;
}

static TrainSettings four_particles(bool conditional, bool backward) {
    return (TrainSettings){.trajectories = backward ? 384 : 2048,
                           .island_size = 4,
                           .resampling.scheme = NK_MULTINOMIAL,
                           .conditional = conditional,
                           .backward = backward,
                           .seed = 6};
}

/* The largest error of the score, in standard errors. The score is an expectation under the target,
 * so it is exact only if the sweep leaves the target invariant. */
static double max_z_at_four_particles(bool conditional, bool backward) {
    Policy *policy = NULL;
    Sweeper *sweeper = sweeper_with(POLICY_STATIC, four_particles(conditional, backward), &policy);
    set_static_weights(policy);
    const Average *score = chain_score(sweeper, policy, TEMPERING);
    double worst = 0;
    for (int i = 0; i < WEIGHTS; i++) {
        cr_expect_lt(average_error(score[i]), 0.03);
        worst =
            fmax(worst, fabs(average_mean(score[i]) - exact_score(i)) / average_error(score[i]));
    }
    return worst;
}

Test(score, the_conditional_sweep_is_invariant_at_four_particles_and_the_plain_one_is_not) {
    cr_expect_lt(max_z_at_four_particles(true, false), 4.5);
    cr_expect_lt(max_z_at_four_particles(true, true), 4.5);
    cr_expect_gt(max_z_at_four_particles(false, false), 20);
}

static void randomise(Policy *policy) {
    NestorStream stream = {.key0 = 8};
    for (size_t i = 0; i < policy_noise_offset(policy); i++)
        policy->weights[i] = (float)(0.5 * nestor_random_normal(&stream));
}

/* With a recurrent policy, changing the past changes the density of all later actions. */
Test(score, backward_sampling_is_invariant_under_a_recurrent_policy) {
    Policy *policy = NULL;
    Sweeper *sweeper = toy_sweeper(POLICY_RECURRENT, INTERACTION_NONE, &policy);
    randomise(policy);
    const Average *many = mean_score(sweeper, policy, (SweepPlan){NK_ACT_SAMPLED, 1, 0.5, 0}, 200);
    sweeper = sweeper_with(POLICY_RECURRENT, four_particles(true, true), &policy);
    randomise(policy);
    const Average *four = chain_score(sweeper, policy, 1);
    for (size_t i = 0; i < policy->weight_count; i++)
        EXPECT_NEAR(average_mean(four[i]), average_mean(many[i]),
                    4.5 * hypot(average_error(four[i]), average_error(many[i])));
}

/* Compares with plain importance sampling, which has no genealogy to get wrong. */
static void check_against_importance_sampling(Interaction interaction, double tempering) {
    Policy *policy = NULL;
    Sweeper *sweeper = toy_sweeper(POLICY_RECURRENT, interaction, &policy);
    randomise(policy);
    const Average *plain =
        mean_score(sweeper, policy, (SweepPlan){NK_ACT_SAMPLED, tempering, 0, 0}, 200);
    const Average *resampled =
        mean_score(sweeper, policy, (SweepPlan){NK_ACT_SAMPLED, tempering, 1, 0}, 200);
    int significant = 0;
    for (size_t i = 0; i < policy->weight_count; i++) {
        double error = hypot(average_error(plain[i]), average_error(resampled[i]));
        EXPECT_NEAR(average_mean(resampled[i]), average_mean(plain[i]), 4 * error);
        significant += fabs(average_mean(plain[i])) > 10 * error;
    }
    cr_expect_gt(significant, 20);
}

Test(score, of_a_recurrent_policy_is_the_same_with_and_without_resampling) {
    check_against_importance_sampling(INTERACTION_NONE, 0.2);
}

Test(score, of_a_recurrent_policy_follows_particles_between_islands) {
    check_against_importance_sampling(INTERACTION_GLOBAL, 0.2);
}
