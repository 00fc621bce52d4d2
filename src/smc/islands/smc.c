#include "smc/islands/smc.h"

#include <assert.h>

Population population_create(Memory *memory, int most_rows, int steps) {
    int most_islands = (most_rows + 1) / 2;
    return (Population){.backend = memory->backend,
                        .steps = steps,
                        .log_weight = DEVICE_ARRAY(memory, double, 1, most_rows),
                        .weight = DEVICE_ARRAY(memory, double, steps, most_rows),
                        .ancestor = DEVICE_ARRAY(memory, int, steps, most_rows),
                        .credit = DEVICE_ARRAY(memory, float, steps, most_rows),
                        .emigrants = DEVICE_ARRAY(memory, int, 1, most_rows),
                        .survey = DEVICE_ARRAY(memory, NkWeightStatistics, 1, most_islands),
                        .order = DEVICE_ARRAY(memory, NkResamplingPlan, 1, most_islands),
                        .lineage = DEVICE_ARRAY(memory, double, 1, most_rows)};
}

void population_carry(Population *population, void *data, size_t bytes_per_row) {
    assert(population->cargo_count < POPULATION_MAX_CARGO);
    population->cargo[population->cargo_count++] = (ParticleField){data, bytes_per_row};
}

void smc_start(Population *population, const FeynmanKac *model, NkBatch batch) {
    const Backend *backend = population->backend;
    population->batch = batch;
    population->ordered = false;
    backend->zero(backend, population->log_weight, (size_t)batch.rows * sizeof(double));
    model->start(model->self, batch);
}

static size_t island_count(const Population *population) {
    return (size_t)(population->batch.rows / population->batch.island_size);
}

void smc_survey(const Population *population, NkWeightStatistics *survey) {
    const Backend *backend = population->backend;
    launch_weight_statistics(backend,
                             &(NkWeightStatisticsArgs){population->batch, population->log_weight,
                                                       population->lineage, population->survey});
    backend->download(backend, survey, population->survey,
                      island_count(population) * sizeof *survey);
}

void smc_take_orders(Population *population, const NkResamplingPlan *order) {
    const Backend *backend = population->backend;
    backend->upload(backend, population->order, order, island_count(population) * sizeof *order);
    population->ordered = true;
}

static const NkResamplingPlan *orders(const Population *population) {
    return population->ordered ? population->order : NULL;
}

void smc_resample(const Population *population, int step, double threshold) {
    int rows = population->batch.rows;
    int *ancestor = NK_ROW(population->ancestor, step, rows);
    launch_resample_island(
        population->backend,
        &(NkResampleArgs){population->batch, step, population->resampling, population->conditional,
                          threshold, orders(population), population->log_weight,
                          NK_ROW(population->weight, step, rows), ancestor, population->emigrants});
    for (int i = 0; i < population->cargo_count; i++) {
        ParticleField cargo = population->cargo[i];
        launch_copy_ancestors(population->backend,
                              &(NkCopyAncestorsArgs){rows, ancestor, cargo.data, cargo.bytes});
    }
}

void smc_advance(const FeynmanKac *model, int step) {
    model->move(model->self, step);
    model->weigh(model->self, step);
}

void smc_sweep(Population *population, const FeynmanKac *model, NkBatch batch, double threshold) {
    smc_start(population, model, batch);
    for (int step = 0; step < population->steps; step++) {
        smc_resample(population, step, threshold);
        smc_advance(model, step);
    }
}

void smc_assign_credit(const Population *population, int first, int end, bool centred) {
    launch_credit(population->backend,
                  &(NkCreditArgs){population->batch, population->steps, first, end, centred,
                                  orders(population), population->log_weight, population->weight,
                                  population->ancestor, population->lineage, population->credit});
}
