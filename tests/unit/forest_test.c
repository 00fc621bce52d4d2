/* Properties of the resampling schemes and of the forest's plans, on random weights. */
#include "comm/forest.h"
#include "support.h"

enum { COUNT = 7 };

Test(offspring, add_up_and_are_unbiased_and_skip_zero_weights) {
    static const double weight[COUNT] = {0, 0.05, 0.4, 0, 0.3, 0.25, 0};
    for (NkResamplingScheme scheme = 0; scheme <= NK_METROPOLIS; scheme++) {
        for (int draws = 0; draws < 100; draws = 3 * draws + 1) {
            Average mean[COUNT] = {0};
            for (uint32_t trial = 0; trial < 3000; trial++) {
                int offspring[COUNT];
                int total = 0;
                nk_count_offspring((NkResampling){scheme, 40},
                                   (NkOffspring){weight, COUNT, draws, offspring},
                                   (NestorStream){.key0 = 12, .counter.w1 = trial});
                for (int i = 0; i < COUNT; i++) {
                    double deviation = offspring[i] - draws * weight[i];
                    cr_assert(offspring[i] >= 0 && (weight[i] > 0 || offspring[i] == 0));
                    cr_assert(scheme != NK_SYSTEMATIC || fabs(deviation) < 1);
                    cr_assert(scheme != NK_STRATIFIED || fabs(deviation) < 2);
                    cr_assert(scheme != NK_RESIDUAL || deviation > -1);
                    total += offspring[i];
                    average_add(&mean[i], offspring[i]);
                }
                cr_assert_eq(total, draws);
            }
            for (int i = 0; i < COUNT; i++)
                EXPECT_MEAN(mean[i], draws * weight[i], 1e-12);
            double spread = 3000 * pow(average_error(mean[2]), 2);
            if (scheme == NK_MULTINOMIAL)
                EXPECT_NEAR(spread, draws * 0.4 * 0.6, draws * 0.24 * 4 * sqrt(2.0 / 3000));
        }
    }
}

enum { SIZE = 32, MAX_ISLANDS = 70 };

static Forest planned_forest(Arena *arena, Interaction interaction,
                             const NkWeightStatistics *statistics, int islands, double threshold) {
    Forest forest =
        forest_create(&(Memory){.arena = arena}, interaction, (NkResampling){0}, islands, SIZE);
    for (int i = 0; i < islands; i++)
        forest.statistics[i] = statistics[i];
    forest_plan(&forest, (NkBatch){.seed = 13}, 0, threshold);
    return forest;
}

/* Checks that the flows leave every island full and conserve the total weight. Returns the number
 * of particles moved. */
static int checked_traffic(const Forest *forest) {
    double net_inflow[MAX_ISLANDS] = {0};
    double weight = 0;
    int moved = 0;
    for (const Flow *flow = forest->flow; flow < forest->flow + forest->flow_count; flow++) {
        cr_assert(flow->count > 0 && flow->count <= SIZE);
        cr_assert(forest->plan[flow->from].draws > SIZE && forest->plan[flow->to].draws < SIZE);
        net_inflow[flow->from] -= flow->count;
        net_inflow[flow->to] += flow->count;
        moved += flow->count;
    }
    for (int i = 0; i < forest->islands; i++) {
        NkResamplingPlan plan = forest->plan[i];
        cr_assert_eq(net_inflow[i], plan.draws == NK_NO_RESAMPLING ? 0 : SIZE - plan.draws);
        weight += exp(plan.log_mean - forest->log_mean);
    }
    EXPECT_NEAR(weight, forest->islands, 1e-9);
    return moved;
}

Test(forest, keeps_the_ess_and_moves_only_surplus_and_less_than_global_resampling) {
    NestorStream stream = {.key0 = 14};
    double traffic[2] = {0};
    for (int trial = 0; trial < 3000; trial++) {
        Arena arena = {0};
        int islands = 1 + trial % MAX_ISLANDS;
        double spread = trial % 7 == 0 ? 400 : 2 * nestor_random_uniform(&stream);
        double threshold = trial % 11 == 0 ? 1 : nestor_random_uniform(&stream);
        NkWeightStatistics statistics[MAX_ISLANDS];
        for (int i = 0; i < islands; i++)
            statistics[i] =
                i % 9 == 8 ? (NkWeightStatistics){-INFINITY, 1}
                           : (NkWeightStatistics){spread * nestor_random_normal(&stream) - 5000,
                                                  0.05 + 0.95 * nestor_random_uniform(&stream)};
        for (int global = 0; global < 2; global++) {
            Forest forest =
                planned_forest(&arena, INTERACTION_FOREST + global, statistics, islands, threshold);
            cr_assert_geq(forest.ess, threshold - 1e-9);
            traffic[global] += checked_traffic(&forest);
        }
        arena_release(&arena);
    }
    cr_expect_lt(traffic[0], 0.7 * traffic[1]);
}

Test(forest, corrects_a_local_imbalance_locally) {
    Arena arena = {0};
    NkWeightStatistics statistics[16];
    for (int i = 0; i < 16; i++)
        statistics[i] = (NkWeightStatistics){i == 5 ? log(6) : 0, 1};
    /* The relative ESS is 21^2 / (16 x 51) = 0.54, and 0.72 once islands 4 and 5 are balanced. */
    Forest forest = planned_forest(&arena, INTERACTION_FOREST, statistics, 16, 0.7);
    cr_expect(forest.flow_count == 1 && forest.flow[0].from == 5 && forest.flow[0].to == 4);
    EXPECT_NEAR(forest.ess, 21.0 * 21 / (16 * 38.5), 1e-12);
    cr_expect_eq(planned_forest(&arena, INTERACTION_FOREST, statistics, 16, 0.5).flow_count, 0);
    arena_release(&arena);
}
