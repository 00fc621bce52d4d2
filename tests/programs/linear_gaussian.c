/* Usage: linear_gaussian REPLICATES, on any number of ranks.
 * Filters one AR(1) series under every island interaction and resampling scheme, and prints a line
 * of JSON for each: the ratio of the estimated likelihood to the Kalman filter's, the minimum ESS,
 * and a digest of every bit of the estimates. */
#include "comm/comm.h"
#include "comm/meter.h"
#include "cpu/cpu.h"
#include "smc/islands/interacting.h"

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 8, ISLANDS = 11, ISLAND_SIZE = 6 };
static const double PERSISTENCE = 0.9, NOISE = 0.7, THRESHOLD = 0.8;
static const double seen[STEPS] = {1.2, 2.3, 1.1, -0.4, 0.3, 1.9, 2.6, 1.4};

static double log_normal(double miss, double variance) {
    return -0.5 * (miss * miss / variance + log(2 * M_PI * variance));
}

/* The state starts at 0, and each step adds standard normal noise. */
static double kalman_log_likelihood(void) {
    double mean = 0;
    double variance = 0;
    double total = 0;
    for (int step = 0; step < STEPS; step++) {
        mean *= PERSISTENCE;
        variance = PERSISTENCE * PERSISTENCE * variance + 1;
        total += log_normal(seen[step] - mean, variance + NOISE * NOISE);
        double gain = variance / (variance + NOISE * NOISE);
        mean += gain * (seen[step] - mean);
        variance *= 1 - gain;
    }
    return total;
}

typedef struct {
    Population population;
    double state[ISLAND_SIZE];
} InnerFilter;

static void start(void *self, NkBatch batch) {
    nk_fill(((InnerFilter *)self)->state, 0, batch.rows);
}

static void move(void *self, int step) {
    InnerFilter *filter = self;
    for (int row = 0; row < ISLAND_SIZE; row++) {
        NestorStream stream = nk_stream(&filter->population.batch, NK_FOR_OUTCOME, step, row);
        filter->state[row] = PERSISTENCE * filter->state[row] + nestor_random_normal(&stream);
    }
}

static void weigh(void *self, int step) {
    InnerFilter *filter = self;
    for (int row = 0; row < ISLAND_SIZE; row++)
        filter->population.log_weight[row] +=
            log_normal(seen[step] - filter->state[row], NOISE * NOISE);
}

/* Islands that do not interact use smc_sweep, as they do in training. */
static void sweep_apart(InteractingIslands *all, NkBatch base) {
    const Islands *islands = all->islands;
    for (int i = 0; i < islands->owned; i++) {
        smc_sweep(all->population[i], &all->model[i], islands_batch(islands, i, base), THRESHOLD);
        smc_survey(all->population[i], all->forest.survey + islands->first + i);
    }
    islands_gather(islands, all->forest.survey, sizeof(NkWeightStatistics));
    forest_plan(&all->forest, base, STEPS, 0);
}

static void try_out(Arena *arena, Interaction interaction, NkResampling resampling,
                    int replicates) {
    Memory memory = {.arena = arena, .backend = cpu_backend_create(arena, 1)};
    Islands islands = islands_deal(ISLANDS * ISLAND_SIZE, ISLAND_SIZE, memory.backend);
    Population *population[ISLANDS];
    FeynmanKac model[ISLANDS];
    for (int i = 0; i < islands.owned; i++) {
        InnerFilter *filter = ARENA_NEW(arena, InnerFilter, 1);
        filter->population = population_create(&memory, ISLAND_SIZE, STEPS);
        filter->population.resampling = resampling;
        population_carry(&filter->population, filter->state, sizeof(double));
        population[i] = &filter->population;
        model[i] = (FeynmanKac){filter, start, move, weigh};
    }
    InteractingIslands all =
        interacting_create(&memory, &islands, population, model, interaction, resampling, STEPS);
    double sum = 0;
    double squares = 0;
    double least_ess = 1;
    uint64_t digest = 0;
    double migrations = meter_read().count[COUNT_MIGRATIONS];
    for (int round = 0; round < replicates; round++) {
        NkBatch base = {.seed = 11, .round = (uint32_t)round};
        if (interaction == INTERACTION_NONE)
            sweep_apart(&all, base);
        else if (interacting_sweep(&all, base, THRESHOLD) != STATUS_OK)
            comm_abort(STATUS_FAILED);
        double ratio = exp(all.forest.log_mean - kalman_log_likelihood());
        sum += ratio;
        squares += ratio * ratio;
        least_ess = fmin(least_ess, all.least_ess);
        digest = 31 * digest + nestor_bits(all.forest.log_mean);
    }
    migrations = meter_read().count[COUNT_MIGRATIONS] - migrations;
    double mean = sum / replicates;
    if (comm_is_root())
        printf("{\"interaction\": %d, \"scheme\": %d, \"metropolis_steps\": %d, \"mean\": %.17g, "
               "\"stderr\": %g, \"least_ess\": %.17g, \"migrations\": %g, \"digest\": \"%lx\"}\n",
               interaction, resampling.scheme, resampling.metropolis_steps, mean,
               sqrt((squares / replicates - mean * mean) / replicates), least_ess,
               migrations / replicates, digest);
}

int main(int argc, char **argv) {
    static const NkResampling resamplings[] = {
        {NK_SYSTEMATIC, 0}, {NK_STRATIFIED, 0}, {NK_RESIDUAL, 0},   {NK_MULTINOMIAL, 0},
        {NK_METROPOLIS, 1}, {NK_METROPOLIS, 4}, {NK_METROPOLIS, 32}};
    if (argc != 2)
        return STATUS_BAD_INPUT;
    comm_start();
    for (Interaction interaction = 0; interaction <= INTERACTION_DOUBLE_BOOTSTRAP; interaction++) {
        for (size_t i = 0; i < sizeof resamplings / sizeof *resamplings; i++) {
            Arena arena = {0};
            try_out(&arena, interaction, resamplings[i], (int)strtol(argv[1], NULL, 10));
            arena_release(&arena);
        }
    }
    comm_finish();
    return STATUS_OK;
}
