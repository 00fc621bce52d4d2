/* Untempered sweeps of real models, against exact returns and information, and against episodes. */
#include "comm/comm.h"
#include "session/policy_session.h"
#include "session/run_reader.h"
#include "support.h"

static Arena arena;

static void finish(void) {
    arena_release(&arena);
}

TestSuite(nested, .fini = finish);

typedef struct {
    Run run;
    PolicySession session;
    Trainer *trainer;
} Fixture;

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

static Fixture *set_up(const char *run_file, const char *const *settings) {
    Fixture *fixture = ARENA_NEW(&arena, Fixture, 1);
    NestorOptions *options = ARENA_NEW(&arena, NestorOptions, 1);
    *options = (NestorOptions){.run_file = arena_printf(&arena, "%s/%s", TEST_MODELS, run_file),
                               .set = settings,
                               .device = NESTOR_DEVICE_CPU,
                               .threads = 1};
    bool ready = run_open(&arena, options, PREFER_PRIOR, &fixture->run) == STATUS_OK &&
                 policy_session_open(&fixture->run, &fixture->session) == STATUS_OK &&
                 placement_choose(&fixture->run, (ResourceRequest){0}) == STATUS_OK &&
                 policy_session_audit(&fixture->session) == STATUS_OK;
    cr_assert(ready, "%s", error_message());
    fixture->trainer = policy_session_trainer(
        &fixture->session, &(Memory){.arena = &arena, .backend = fixture->run.backend},
        (PolicyKind)fixture->run.settings.train.policy_kind);
    policy_initialise(fixture->trainer->policy, 1);
    return fixture;
}

static Average sweep_reward(const Fixture *fixture, NkActionMode mode, NkStageReward stage_reward,
                            int sweeps) {
    Average reward = {0};
    for (int sweep = 0; sweep < sweeps; sweep++) {
        SweepResult result;
        Status status =
            sweeper_run(fixture->trainer->sweeper, (SweepPlan){mode, 0, 0, stage_reward},
                        (uint32_t)sweep, &result);
        cr_assert_eq(status, STATUS_OK, "%s", error_message());
        average_add(&reward, result.reward);
    }
    return reward;
}

/* The expected return of the LQG example under push = -gain x reading, from the second moments of
 * position (p) and velocity (v). */
static double exact_return(double gain) {
    double pp = 1.01;
    double pv = 0;
    double vv = 0.01;
    double total = 0;
    for (int step = 0; step < 50; step++) {
        double push_variance = gain * gain * (pp + 0.001);
        double k = -0.1 * gain;
        double next_pp = pp + 0.2 * pv + 0.01 * vv + 1e-4;
        double next_pv = k * pp + (1 + 0.1 * k) * pv + 0.1 * vv;
        vv += 2 * k * pv + 0.01 * push_variance + 0.001;
        pp = next_pp;
        pv = next_pv;
        total -= 0.5 * (pp + 0.1 * vv + 0.001 * push_variance);
    }
    return total;
}

static const char *const belief_sizes[] = {"train.particles=1", "train.particles=16",
                                           "train.particles=128"};

Test(nested, the_mean_reward_is_the_exact_return_at_any_belief_size) {
    for (int i = 0; i < 3; i++) {
        Fixture *fixture = set_up(
            "../../examples/lqg/lqg.yaml",
            SETTINGS(belief_sizes[i], "train.policy.kind=linear", "train.common_noise=false"));
        Policy *policy = fixture->trainer->policy;
        for (size_t j = 0; j < policy->weight_count; j++)
            policy->weights[j] = j == 0 ? -0.25F : 0;
        Average reward = sweep_reward(fixture, NK_ACT_MEAN, NK_REWARD_REALISED, 24);
        cr_expect_lt(average_error(reward), 0.01 * fabs(exact_return(1.25)));
        EXPECT_MEAN(reward, exact_return(1.25), 0);
    }
}

static void expect_return_of_episodes(const char *run_file, const char *size, const char *kind) {
    Fixture *fixture = set_up(run_file, SETTINGS(size, kind));
    Policy *policy = fixture->trainer->policy;
    NestorStream stream = {.key0 = 3};
    for (size_t i = 0; i < policy_plan_offset(policy); i++)
        policy->weights[i] = (float)(0.4 * nestor_random_normal(&stream));
    PolicyEvaluation episodes;
    Evaluator *evaluator = policy_session_evaluator(
        &fixture->session, &(Memory){.arena = &arena, .backend = fixture->run.backend},
        (ActionRule){NK_ACT_MEAN, .policy = policy}, (EvaluationRequest){.episodes = 20000});
    cr_assert_eq(evaluator_run(evaluator, NULL, NULL, &episodes), STATUS_OK, "%s", error_message());
    Average reward = sweep_reward(fixture, NK_ACT_MEAN, NK_REWARD_REALISED, 400);
    double error = hypot(average_error(reward), episodes.value.standard_error);
    cr_expect_lt(error, 0.03 * fabs(episodes.value.mean));
    EXPECT_NEAR(average_mean(reward), episodes.value.mean, 4 * error);
}

Test(nested, the_mean_reward_is_that_of_episodes_whatever_the_observations_are) {
    expect_return_of_episodes("rover.yaml", belief_sizes[0], "train.policy.kind=linear");
    expect_return_of_episodes("rover.yaml", belief_sizes[1], "train.policy.kind=linear");
    expect_return_of_episodes("lever.yaml", belief_sizes[1], "train.policy.kind=linear");
}

/* A policy that read the inner set which generated the observations would see the truth. */
Test(nested, a_policy_that_reads_a_belief_gains_nothing_in_training) {
    expect_return_of_episodes(
        "lever.yaml", belief_sizes[1],
        "train.policy={kind: attention, attention: {width: 4, particles: 16}}");
}

/* The references are E[1/2 log det(I + prior covariance x Fisher information)], good to 0.001. */
Test(nested, each_inner_filter_finds_the_information_of_the_linear_pendulum) {
    const char *pendulum = "../../examples/linear-pendulum/linear-pendulum.yaml";
    Average exact = sweep_reward(set_up(pendulum, SETTINGS("train.method=exact")), NK_ACT_PRBS,
                                 NK_REWARD_GAUSSIAN, 40);
    EXPECT_MEAN(exact, 2.2814, 0.002);
    Average jittered =
        sweep_reward(set_up(pendulum, SETTINGS("train.method=npf", "train.particles=512")),
                     NK_ACT_PRBS, NK_REWARD_GAUSSIAN, 8);
    EXPECT_MEAN(jittered, 2.2814, 0.03);
}

/* Eight observations at place = 1 give 1/2 log(1 + 8 / (1 + 8)) nats about the slope, which is
 * confounded with the intercept, and 1/2 log(1 + 16) about both. */
Test(nested, only_the_targets_count) {
    const char *methods[] = {"train.method=exact", "train.method=smc2", "train.method=npf"};
    for (int i = 0; i < 3; i++) {
        Fixture *fixture =
            set_up("line.yaml", SETTINGS(methods[i], "train.targets=slope", "train.particles=256",
                                         "parameters.noise=1", "actions.place=[1, 1]"));
        EXPECT_MEAN(sweep_reward(fixture, NK_ACT_PRBS, NK_REWARD_GAUSSIAN, 8), 0.5 * log(17 / 9.0),
                    i ? 0.02 : 1e-9);
    }
}

/* The sensitivity to the nuisance parameter varies, and must cancel within each trajectory. */
Test(nested, the_fisher_method_linearises_both_filters_at_the_same_parameters) {
    Fixture *fixture = set_up("apart.yaml", SETTINGS("train.method=fisher"));
    EXPECT_NEAR(average_mean(sweep_reward(fixture, NK_ACT_RANDOM, NK_REWARD_GAUSSIAN, 1)),
                0.5 * log(4), 1e-6);
}

/* The references come from the joint normal distribution of the six observations, at inflow = 1. */
Test(nested, a_hidden_state_is_no_target) {
    const char *targets[] = {"train.targets=all", "train.targets=gain"};
    const double exact[] = {2.46146, 1.41287};
    for (int i = 0; i < 4; i++) {
        Fixture *fixture = set_up(
            "tank.yaml", SETTINGS(targets[i % 2], "train.particles=1024", "actions.inflow=[1, 1]"));
        EXPECT_MEAN(
            sweep_reward(fixture, NK_ACT_PRBS, i < 2 ? NK_REWARD_GAUSSIAN : NK_REWARD_REALISED, 6),
            exact[i % 2], 0.08);
    }
}
