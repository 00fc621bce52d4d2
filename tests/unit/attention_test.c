/* An attention policy on a particle set: what its action may depend on, and its gradient. */
#include "cpu/cpu.h"
#include "model/problem.h"
#include "policy/actor.h"
#include "support.h"

enum { ROWS = 3, STEPS = 2, PARTICLES = 16, FIELDS = 2, LENGTH = (FIELDS + 1) * PARTICLES };

static Arena arena;
static const NkActionRange range = {.low = -1, .high = 1, .scale = NK_UNBOUNDED};
static const ActionSpace actions = {.table = {.size = 1, .levels = 1, .range = &range}};
static double sets[STEPS][ROWS][FIELDS + 1][PARTICLES];
static Policy *policy;
static Actor actor;
static NkPaths paths;

static void set_up(void) {
    Memory memory = {.arena = &arena, .backend = cpu_backend_create(&arena, 1)};
    policy = policy_create(&memory, (PolicySpec){.kind = POLICY_ATTENTION,
                                                 .observation_size = 1,
                                                 .horizon = STEPS,
                                                 .actions = actions,
                                                 .attention = {PARTICLES, FIELDS, 6, 2}});
    policy_initialise(policy, 1);
    NestorStream stream = {.key0 = 4};
    for (size_t i = 0; i < policy_noise_offset(policy); i++)
        policy->weights[i] = (float)(0.7 * nestor_random_normal(&stream));
    policy->weights[2] = 0; /* the previous action's weight, since no gradient flows through it */
    double *value = (double *)sets;
    for (int i = 0; i < STEPS * ROWS * LENGTH; i++)
        value[i] = i % LENGTH < FIELDS * PARTICLES ? nestor_random_normal(&stream)
                                                   : nestor_random_uniform(&stream) / 8;
    actor = actor_create(&memory, device_policy_create(&memory, policy, actions.table), ROWS, true);
    paths = problem_create_paths(
        &memory, (NkPaths){.horizon = STEPS, .observation_size = 1, .action_size = 1}, false, ROWS);
}

static void tear_down(void) {
    arena_release(&arena);
}

TestSuite(attention, .init = set_up, .fini = tear_down);

static double sum_of_actions(void) {
    device_policy_upload(actor.device);
    actor_start(&actor, (NkBatch){.rows = ROWS, .island_size = ROWS}, NK_ACT_MEAN);
    double total = 0;
    for (int step = 0; step < STEPS; step++) {
        actor.attention.sets = (NkInnerSetsView){(const double *)sets[step], PARTICLES, LENGTH};
        actor_act(&actor, &paths, step);
        for (int row = 0; row < ROWS; row++)
            total += *nk_action(&paths, row, step);
    }
    return total;
}

Test(attention, depends_only_on_the_weighted_empirical_measure) {
    double(*set)[PARTICLES] = sets[0][1];
    set[FIELDS][9] = 0;
    double before = sum_of_actions();
    for (int field = 0; field < FIELDS; field++)
        set[field][9] = set[field][2];
    EXPECT_NEAR(sum_of_actions(), before, 1e-5);
    set[FIELDS][9] = set[FIELDS][2] /= 2;
    EXPECT_NEAR(sum_of_actions(), before, 1e-5);
    set[FIELDS][9] = 1;
    cr_expect_gt(fabs(sum_of_actions() - before), 1e-2);
}

Test(attention, has_the_gradient_of_finite_differences) {
    float credit[STEPS * ROWS];
    sum_of_actions();
    for (int i = 0; i < STEPS * ROWS; i++)
        credit[i] = actor.mean_score[i] = 1;
    actor_backward(&actor, credit, NULL, 0, STEPS);
    int significant = 0;
    for (size_t i = policy->network.weight_count; i < policy_plan_offset(policy); i++) {
        float weight = policy->weights[i];
        policy->weights[i] = weight + 1e-3F;
        double above = sum_of_actions();
        policy->weights[i] = weight - 1e-3F;
        double derivative = (above - sum_of_actions()) / 2e-3;
        policy->weights[i] = weight;
        EXPECT_NEAR(actor.gradient[i], derivative, 0.01 + 0.02 * fabs(derivative));
        significant += fabs(derivative) > 0.1;
    }
    cr_expect_gt(significant, 40);
}
