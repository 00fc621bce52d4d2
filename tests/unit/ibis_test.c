/* The inner particle sets of real sweeps, against the conjugate posterior given each trajectory's
 * observations. */
#include "comm/comm.h"
#include "session/placement.h"
#include "session/run_reader.h"
#include "smc/decide/objective.h"
#include "support.h"

enum { ROWS = 200, PARTICLES = 1024 };

typedef struct {
    double mean, variance;
} Moments;

/* The exact posterior moments of the first unknown, for one trajectory. */
typedef Moments (*Posterior)(const NkPaths *paths, int row);

static Arena arena;

static void finish(void) {
    arena_release(&arena);
}

TestSuite(ibis, .fini = finish);

typedef struct {
    Average mean, second_moment, information, realised;
} Comparison;

static Comparison compare(const char *run_file, Posterior posterior, NkStageReward stage_reward) {
    const char *path = arena_printf(&arena, "%s/%s", TEST_MODELS, run_file);
    NestorOptions options = {.run_file = path, .device = NESTOR_DEVICE_CPU};
    Run run;
    cr_assert_eq(run_open(&arena, &options, PREFER_PRIOR, &run), STATUS_OK, "%s", error_message());
    cr_assert_eq(placement_choose(&run, (ResourceRequest){0}), STATUS_OK, "%s", error_message());
    Memory memory = {.arena = &arena, .backend = run.backend};
    TrainSettings settings = {.particles = PARTICLES, .moves = run.settings.train.moves};
    SweepPlan plan = {.mode = NK_ACT_RANDOM, .stage_reward = stage_reward};
    Trajectories trajectories = {
        &run.problem,
        &settings,
        &plan,
        population_create(&memory, ROWS, run.problem.horizon),
        problem_kernel_args(&run.problem, &memory, ROWS),
        actor_create(&memory, device_policy_create(&memory, NULL, run.problem.actions.table), ROWS,
                     false),
        NULL,
        {.totals = DEVICE_ARRAY(&memory, NkRewardTotals, 1, ROWS)}};
    FeynmanKac design = nested_objective(&memory, &trajectories, ROWS);
    NkBatch batch = {.rows = ROWS, .island_size = ROWS, .seed = 9};
    actor_start(&trajectories.actor, batch, NK_ACT_RANDOM);
    smc_sweep(&trajectories.population, &design, batch, 0);
    cr_assert_eq(trajectories.model.fault->kind, NK_NO_FAULT);

    Comparison result = {0};
    int unknowns = run.problem.unknowns;
    for (int row = 0; row < ROWS; row++) {
        const double *set = NK_ROW((double *)trajectories.population.field[0].data, row,
                                   nk_inner_set_length(0, unknowns, PARTICLES));
        const double *value = NK_ROW(set, unknowns, PARTICLES);
        const double *weight = NK_ROW(set, 2 * unknowns + 1, PARTICLES);
        Moments exact = posterior(&trajectories.model.paths, row);
        double mean = 0;
        double second_moment = 0;
        for (int i = 0; i < PARTICLES; i++) {
            double z = (value[i] - exact.mean) / sqrt(exact.variance);
            mean += weight[i] * z;
            second_moment += weight[i] * z * z;
        }
        cr_expect_lt(fabs(mean), 0.3);
        average_add(&result.mean, mean);
        average_add(&result.second_moment, second_moment);
        average_add(&result.information, trajectories.rewards.totals[row].information);
        average_add(&result.realised, trajectories.rewards.totals[row].realised);
    }
    /* An inner filter's bias is of order 1 / particles. */
    EXPECT_MEAN(result.mean, 0, 5.0 / PARTICLES);
    EXPECT_MEAN(result.second_moment, 1, 10.0 / PARTICLES);
    return result;
}

/* The priors are standard normal, and the noise's sd is 1e-4. */
static Moments line_posterior(const NkPaths *paths, int row, double *information) {
    double precision[3] = {1, 0, 1};
    double rhs[2] = {0};
    for (int step = 0; step < paths->horizon; step++) {
        double x = *nk_action(paths, row, step);
        double y = *nk_observation(paths, row, step + 1);
        precision[0] += 1e8;
        precision[1] += 1e8 * x;
        precision[2] += 1e8 * x * x;
        rhs[0] += 1e8 * y;
        rhs[1] += 1e8 * x * y;
    }
    double determinant = precision[0] * precision[2] - precision[1] * precision[1];
    *information = 0.5 * log(determinant);
    return (Moments){(precision[2] * rhs[0] - precision[1] * rhs[1]) / determinant,
                     precision[2] / determinant};
}

static Average line_information;

static Moments precise_line_posterior(const NkPaths *paths, int row) {
    double information = 0;
    Moments moments = line_posterior(paths, row, &information);
    average_add(&line_information, information);
    return moments;
}

/* Each of the first two steps carries about 9 nats, more than one importance step can resolve. */
Test(ibis, precise_normal_observations_and_every_stage_reward) {
    for (NkStageReward reward = NK_REWARD_GAUSSIAN; reward <= NK_REWARD_REALISED; reward++) {
        line_information = (Average){0};
        Comparison result = compare("line.yaml", precise_line_posterior, reward);
        cr_expect_gt(average_mean(line_information), 19);
        EXPECT_MEAN(result.information, average_mean(line_information), 0);
        EXPECT_MEAN(result.realised, average_mean(line_information), 0);
    }
}

static Moments poisson_posterior(const NkPaths *paths, int row) {
    double shape = 2;
    double rate = 1;
    for (int step = 0; step < paths->horizon; step++) {
        shape += *nk_observation(paths, row, step + 1);
        rate += *nk_action(paths, row, step);
    }
    return (Moments){shape / rate, shape / (rate * rate)};
}

/* Without the Jacobian, the shape would be off by one. */
Test(ibis, gamma_prior_with_poisson_counts) {
    Comparison result = compare("counts.yaml", poisson_posterior, NK_REWARD_AVERAGED);
    EXPECT_MEAN(result.realised, average_mean(result.information), 0);
    cr_expect_lt(average_error(result.information), 0.7 * average_error(result.realised));
}

static Moments coin_posterior(const NkPaths *paths, int row) {
    double heads = 0.5;
    for (int step = 0; step < paths->horizon; step++)
        heads += *nk_observation(paths, row, step + 1);
    double total = 2.5 + paths->horizon;
    return (Moments){heads / total, heads * (total - heads) / (total * total * (total + 1))};
}

Test(ibis, beta_prior_with_coin_tosses) {
    compare("coin.yaml", coin_posterior, NK_REWARD_AVERAGED);
}

/* Each of poisson(30) animals is found with probability 0.9, so the number missed is poisson(3). */
static Moments survey_posterior(const NkPaths *paths, int row) {
    return (Moments){*nk_observation(paths, row, 1) + 3, 3};
}

Test(ibis, a_count_as_the_unknown) {
    compare("survey.yaml", survey_posterior, NK_REWARD_AVERAGED);
}
