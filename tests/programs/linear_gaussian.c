/* Usage: linear_gaussian REPLICATES, on any number of ranks.
 * Filters one AR(1) series under every island interaction and resampling scheme, and prints a line
 * of JSON for each: the ratio of the estimated likelihood to the Kalman filter's, the minimum ESS,
 * and a digest of every bit of the estimates. */
#include "comm/comm.h"
#include "comm/meter.h"
#include "cpu/cpu.h"
#include "session/call.h"
#include "smc/islands/interacting.h"

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 8, ISLANDS = 11, ISLAND_SIZE = 6 };
static const double AR_COEFFICIENT = 0.9, NOISE_SD = 0.7, ESS_THRESHOLD = 0.8;
static const double observation[STEPS] = {1.2, 2.3, 1.1, -0.4, 0.3, 1.9, 2.6, 1.4};

static double normal_log_density(double residual, double variance) {
    return -0.5 * (residual * residual / variance + log(2 * M_PI * variance));
}

/* The state starts at 0, and each step adds standard normal noise. */
static double kalman_log_likelihood(void) {
    double mean = 0;
    double variance = 0;
    double total = 0;
    for (int step = 0; step < STEPS; step++) {
        mean *= AR_COEFFICIENT;
        variance = AR_COEFFICIENT * AR_COEFFICIENT * variance + 1;
        total += normal_log_density(observation[step] - mean, variance + NOISE_SD * NOISE_SD);
        double gain = variance / (variance + NOISE_SD * NOISE_SD);
        mean += gain * (observation[step] - mean);
        variance *= 1 - gain;
    }
    return total;
}

typedef struct {
    Population population;
    double state[ISLAND_SIZE];
} Island;

static void initialise(void *self, NkBatch batch) {
    nk_fill(((Island *)self)->state, 0, batch.rows);
}

static void propagate(void *self, int step) {
    Island *island = self;
    for (int row = 0; row < ISLAND_SIZE; row++) {
        NestorStream stream = nk_stream(&island->population.batch, NK_FOR_OBSERVATION, step, row);
        island->state[row] = AR_COEFFICIENT * island->state[row] + nestor_random_normal(&stream);
    }
}

static void reweight(void *self, int step) {
    Island *island = self;
    for (int row = 0; row < ISLAND_SIZE; row++)
        island->population.log_weight[row] +=
            normal_log_density(observation[step] - island->state[row], NOISE_SD * NOISE_SD);
}

/* Islands that do not interact use smc_sweep, as they do in training. */
static void sweep_independently(InteractingIslands *all, NkBatch base) {
    const Islands *islands = all->islands;
    for (int i = 0; i < islands->local_count; i++) {
        smc_sweep(all->population[i], &all->model[i], islands_batch(islands, i, base),
                  ESS_THRESHOLD);
        smc_weight_statistics(all->population[i], all->forest.statistics + islands->first + i);
    }
    islands_allgather(islands, all->forest.statistics, sizeof(NkWeightStatistics));
    forest_plan(&all->forest, base, STEPS, 0);
}

static void run_case(Arena *arena, Interaction interaction, NkResampling resampling,
                     int replicates) {
    Memory memory = {.arena = arena, .backend = cpu_backend_create(arena, 1)};
    Islands islands = islands_distribute(ISLANDS * ISLAND_SIZE, ISLAND_SIZE, memory.backend);
    Population *population[ISLANDS];
    FeynmanKac model[ISLANDS];
    for (int i = 0; i < islands.local_count; i++) {
        Island *island = ARENA_NEW(arena, Island, 1);
        island->population = population_create(&memory, ISLAND_SIZE, STEPS);
        island->population.resampling = resampling;
        population_add_field(&island->population, island->state, sizeof(double));
        population[i] = &island->population;
        model[i] = (FeynmanKac){island, initialise, propagate, reweight};
    }
    InteractingIslands all =
        interacting_create(&memory, &islands, population, model, interaction, resampling, STEPS);
    double sum = 0;
    double squares = 0;
    double min_ess = 1;
    uint64_t digest = 0;
    double migrations = comm_meter_totals().count[COUNT_MIGRATIONS];
    for (int replicate = 0; replicate < replicates; replicate++) {
        NkBatch base = {.seed = 11, .round = (uint32_t)replicate};
        if (interaction == INTERACTION_NONE)
            sweep_independently(&all, base);
        else if (interacting_sweep(&all, base, ESS_THRESHOLD) != STATUS_OK)
            context_abandon();
        double ratio = exp(all.forest.log_mean - kalman_log_likelihood());
        sum += ratio;
        squares += ratio * ratio;
        min_ess = fmin(min_ess, all.min_ess);
        digest = 31 * digest + nestor_bits(all.forest.log_mean);
    }
    migrations = comm_meter_totals().count[COUNT_MIGRATIONS] - migrations;
    double mean = sum / replicates;
    if (comm_is_root())
        printf("{\"interaction\": %d, \"scheme\": %d, \"metropolis_steps\": %d, \"mean\": %.17g, "
               "\"stderr\": %g, \"least_ess\": %.17g, \"migrations\": %g, \"digest\": \"%lx\"}\n",
               interaction, resampling.scheme, resampling.metropolis_steps, mean,
               sqrt((squares / replicates - mean * mean) / replicates), min_ess,
               migrations / replicates, digest);
}

static void run_cases(void *replicates) {
    static const NkResampling resamplings[] = {
        {NK_SYSTEMATIC, 0}, {NK_STRATIFIED, 0}, {NK_RESIDUAL, 0},   {NK_MULTINOMIAL, 0},
        {NK_METROPOLIS, 1}, {NK_METROPOLIS, 4}, {NK_METROPOLIS, 32}};
    for (Interaction interaction = 0; interaction <= INTERACTION_DOUBLE_BOOTSTRAP; interaction++) {
        for (size_t i = 0; i < sizeof resamplings / sizeof *resamplings; i++) {
            Arena arena = {0};
            run_case(&arena, interaction, resamplings[i], (int)strtol(replicates, NULL, 10));
            arena_release(&arena);
        }
    }
}

int main(int argc, char **argv) {
    if (argc != 2)
        return STATUS_BAD_INPUT;
    Nestor *nestor = nestor_create(&(NestorSetup){.use_launcher = true});
    if (!context_run(&nestor->context, run_cases, argv[1]))
        nestor_abort(nestor);
    nestor_destroy(nestor);
    return STATUS_OK;
}
