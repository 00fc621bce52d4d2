/* The inner particle sets of real sweeps, against the conjugate posterior given each trajectory's
 * observations. */
#include "comm/comm.h"
#include "session/placement.h"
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
    comm_finish();
}

TestSuite(ibis, .init = comm_start, .fini = finish);

typedef struct {
    Average shift, spread, information, realised;
} Comparison;

static Comparison compare(const char *run_file, Posterior posterior, NkStageReward stage_reward) {
    const char *path = arena_print(&arena, "%s/%s", TEST_MODELS, run_file);
    Options options = {.command = "train", .operands = {1, &path}, .device = DEVICE_CPU};
    Run job;
    cr_assert_eq(run_open(&arena, &options, PREFER_PRIOR, &job), STATUS_OK, "%s", error_message());
    cr_assert_eq(placement_choose(&job, (Demand){0}), STATUS_OK, "%s", error_message());
    Memory memory = {.arena = &arena, .backend = job.backend};
    TrainSettings settings = {.particles = PARTICLES, .moves = job.settings.train.moves};
    SweepPlan plan = {.acting = NK_ACT_RANDOM, .stage_reward = stage_reward};
    Trajectories own = {&job.problem,
                        &settings,
                        &plan,
                        population_create(&memory, ROWS, job.problem.horizon),
                        problem_kernel_args(&job.problem, &memory, ROWS),
                        actor_create(&memory,
                                     device_policy_create(&memory, NULL, job.problem.range, 1),
                                     ROWS, false),
                        NULL,
                        {.tally = DEVICE_ARRAY(&memory, NkRewardTotals, 1, ROWS)}};
    FeynmanKac design = nested_objective(&memory, &own, ROWS);
    NkBatch batch = {.rows = ROWS, .island_size = ROWS, .seed = 9};
    actor_start(&own.actor, batch, NK_ACT_RANDOM);
    smc_sweep(&own.population, &design, batch, 0);
    cr_assert_eq(own.model.fault->kind, NK_NO_FAULT);

    Comparison result = {0};
    int unknowns = job.problem.unknowns;
    for (int row = 0; row < ROWS; row++) {
        const double *cloud = NK_ROW((double *)own.population.cargo[0].data, row,
                                     nk_inner_set_length(0, unknowns, PARTICLES));
        const double *value = NK_ROW(cloud, unknowns, PARTICLES);
        const double *weight = NK_ROW(cloud, 2 * unknowns + 1, PARTICLES);
        Moments exact = posterior(&own.model.paths, row);
        double shift = 0;
        double spread = 0;
        for (int i = 0; i < PARTICLES; i++) {
            double standard = (value[i] - exact.mean) / sqrt(exact.variance);
            shift += weight[i] * standard;
            spread += weight[i] * standard * standard;
        }
        cr_expect_lt(fabs(shift), 0.3);
        average_add(&result.shift, shift);
        average_add(&result.spread, spread);
        average_add(&result.information, own.ledger.tally[row].information);
        average_add(&result.realised, own.ledger.tally[row].realised);
    }
    /* An inner filter's bias is of order 1 / particles. */
    EXPECT_MEAN(result.shift, 0, 5.0 / PARTICLES);
    EXPECT_MEAN(result.spread, 1, 10.0 / PARTICLES);
    return result;
}

/* The priors are standard normal, and the noise's sd is 1e-4. */
static Moments line_posterior(const NkPaths *paths, int row, double *information) {
    double precision[3] = {1, 0, 1};
    double pull[2] = {0};
    for (int step = 0; step < paths->horizon; step++) {
        double x = *nk_action(paths, row, step);
        double y = *nk_seen(paths, row, step + 1);
        precision[0] += 1e8;
        precision[1] += 1e8 * x;
        precision[2] += 1e8 * x * x;
        pull[0] += 1e8 * y;
        pull[1] += 1e8 * x * y;
    }
    double determinant = precision[0] * precision[2] - precision[1] * precision[1];
    *information = 0.5 * log(determinant);
    return (Moments){(precision[2] * pull[0] - precision[1] * pull[1]) / determinant,
                     precision[2] / determinant};
}

static Average line_information;

static Moments sharp_line(const NkPaths *paths, int row) {
    double information = 0;
    Moments moments = line_posterior(paths, row, &information);
    average_add(&line_information, information);
    return moments;
}

/* Each of the first two steps carries about 9 nats, more than one importance step can resolve. */
Test(ibis, sharp_normal_outcomes_and_every_stage_reward) {
    for (NkStageReward reward = NK_REWARD_GAUSSIAN; reward <= NK_REWARD_REALISED; reward++) {
        line_information = (Average){0};
        Comparison result = compare("line.yaml", sharp_line, reward);
        cr_expect_gt(average_mean(line_information), 19);
        EXPECT_MEAN(result.information, average_mean(line_information), 0);
        EXPECT_MEAN(result.realised, average_mean(line_information), 0);
    }
}

static Moments poisson_rate(const NkPaths *paths, int row) {
    double shape = 2;
    double rate = 1;
    for (int step = 0; step < paths->horizon; step++) {
        shape += *nk_seen(paths, row, step + 1);
        rate += *nk_action(paths, row, step);
    }
    return (Moments){shape / rate, shape / (rate * rate)};
}

/* Without the Jacobian, the shape would be off by one. */
Test(ibis, gamma_prior_with_poisson_counts) {
    Comparison result = compare("counts.yaml", poisson_rate, NK_REWARD_AVERAGED);
    EXPECT_MEAN(result.realised, average_mean(result.information), 0);
    cr_expect_lt(average_error(result.information), 0.7 * average_error(result.realised));
}

static Moments coin_chance(const NkPaths *paths, int row) {
    double heads = 0.5;
    for (int step = 0; step < paths->horizon; step++)
        heads += *nk_seen(paths, row, step + 1);
    double total = 2.5 + paths->horizon;
    return (Moments){heads / total, heads * (total - heads) / (total * total * (total + 1))};
}

Test(ibis, beta_prior_with_coin_tosses) {
    compare("coin.yaml", coin_chance, NK_REWARD_AVERAGED);
}

/* Each of poisson(30) animals is found with probability 0.9, so the number missed is poisson(3). */
static Moments animals(const NkPaths *paths, int row) {
    return (Moments){*nk_seen(paths, row, 1) + 3, 3};
}

Test(ibis, a_count_as_the_unknown) {
    compare("survey.yaml", animals, NK_REWARD_AVERAGED);
}
