/* Systematic resampling, and the credit that the SMC loop assigns along the genealogy. */
#include "cpu/cpu.h"
#include "kernel/particles/resample.h"
#include "smc/islands/smc.h"
#include "support.h"

enum { COUNT = 48 };

/* Uneven weights, about a third of them zero. */
static void random_weights(NestorStream *stream, double *weight) {
    double total = 0;
    for (int i = 0; i < COUNT; i++) {
        bool live = i == COUNT / 2 || nestor_random_uniform(stream) < 0.7;
        total += weight[i] = live ? exp(2 * nestor_random_normal(stream)) : 0;
    }
    for (int i = 0; i < COUNT; i++)
        weight[i] /= total;
}

Test(resample, offspring_are_within_one_of_their_expectation) {
    NestorStream stream = {.key0 = 2};
    for (int trial = 0; trial < 2000; trial++) {
        double weight[COUNT];
        int picked[COUNT + 1];
        int offspring[COUNT] = {0};
        random_weights(&stream, weight);
        double uniforms[] = {0x1p-53, 1 - 0x1p-53, nestor_random_uniform(&stream)};
        nk_systematic_resample(weight, COUNT, uniforms[trial % 3], picked, COUNT);
        for (int i = 0; i < COUNT; i++)
            offspring[picked[i]]++;
        for (int i = 0; i < COUNT; i++)
            cr_assert(fabs(offspring[i] - COUNT * weight[i]) < 1 + 1e-9 &&
                      (weight[i] > 0 || offspring[i] == 0));
    }
}

Test(resample, systematic_and_single_draws_are_unbiased) {
    enum { GRID = 20000 };
    NestorStream stream = {.key0 = 3};
    double weight[COUNT];
    double systematic[COUNT] = {0};
    double single[COUNT] = {0};
    random_weights(&stream, weight);
    for (int point = 0; point < GRID; point++) {
        int picked[8];
        nk_systematic_resample(weight, COUNT, (point + 0.5) / GRID, picked, 7);
        for (int i = 0; i < 7; i++)
            systematic[picked[i]] += 1.0 / (7 * GRID);
        single[nk_draw_index(weight, COUNT, (point + 0.5) / GRID)] += 1.0 / GRID;
    }
    for (int i = 0; i < COUNT; i++) {
        EXPECT_NEAR(systematic[i], weight[i], weight[i] > 0 ? 1.0 / GRID : 0);
        EXPECT_NEAR(single[i], weight[i], weight[i] > 0 ? 1.0 / GRID : 0);
    }
}

enum { STEPS = 6, ROWS = 2 * COUNT };

/* Each particle carries the row that its ancestor had at each step. */
typedef struct {
    Population population;
    NestorStream stream;
    int lineage[ROWS][STEPS];
} Walk;

static void start(void *self, NkBatch batch) {
    (void)self, (void)batch;
}

static void move(void *self, int step) {
    Walk *walk = self;
    for (int row = 0; row < ROWS; row++)
        walk->lineage[row][step] = row;
}

static void reweight(void *self, int step) {
    Walk *walk = self;
    (void)step;
    for (int row = 0; row < ROWS; row++)
        walk->population.log_weight[row] += 0.7 * nestor_random_normal(&walk->stream);
}

Test(smc, credit_is_descendants_weight_less_own_in_each_island) {
    Arena arena = {0};
    Memory memory = {.arena = &arena, .backend = cpu_backend_create(&arena, 1)};
    Walk walk = {.population = population_create(&memory, ROWS, STEPS), .stream = {.key0 = 4}};
    Population *population = &walk.population;
    population_add_field(population, walk.lineage, sizeof walk.lineage[0]);
    smc_sweep(population, &(FeynmanKac){&walk, start, move, reweight},
              (NkBatch){.rows = ROWS, .island_size = COUNT}, 0.5);
    smc_assign_credit(population, 0, STEPS, true);

    double totals[2] = {0};
    double descendants[STEPS][ROWS] = {{0}};
    int moved = 0;
    for (int row = 0; row < ROWS; row++)
        totals[row / COUNT] += exp(population->log_weight[row]);
    for (int row = 0; row < ROWS; row++) {
        for (int step = 0; step < STEPS; step++) {
            int ancestor = walk.lineage[row][step];
            cr_assert_eq(ancestor / COUNT, row / COUNT);
            descendants[step][ancestor] += exp(population->log_weight[row]) / totals[row / COUNT];
            moved += ancestor != row;
        }
    }
    cr_expect_gt(moved, ROWS);
    for (int i = 0; i < STEPS * ROWS; i++)
        EXPECT_NEAR(population->credit[i], descendants[i / ROWS][i % ROWS] - population->weight[i],
                    1e-7);
    arena_release(&arena);
}
