#include "smc/islands/smc.h"

#include <assert.h>

Population population_create(Memory *memory, int max_rows, int steps) {
    int max_islands = (max_rows + 1) / 2;
    return (Population){.backend = memory->backend,
                        .steps = steps,
                        .log_weight = DEVICE_ARRAY(memory, double, 1, max_rows),
                        .weight = DEVICE_ARRAY(memory, double, steps, max_rows),
                        .ancestor = DEVICE_ARRAY(memory, int, steps, max_rows),
                        .credit = DEVICE_ARRAY(memory, float, steps, max_rows),
                        .emigrants = DEVICE_ARRAY(memory, int, 1, max_rows),
                        .statistics = DEVICE_ARRAY(memory, NkWeightStatistics, 1, max_islands),
                        .plan = DEVICE_ARRAY(memory, NkResamplingPlan, 1, max_islands),
                        .descendant_weight = DEVICE_ARRAY(memory, double, 1, max_rows)};
}

void population_add_field(Population *population, void *data, size_t bytes_per_row) {
    assert(population->field_count < POPULATION_MAX_FIELDS);
    population->field[population->field_count++] = (ParticleField){data, bytes_per_row};
}

void smc_start(Population *population, const FeynmanKac *model, NkBatch batch) {
    const Backend *backend = population->backend;
    population->batch = batch;
    population->has_plan = false;
    backend->zero(backend, population->log_weight, (size_t)batch.rows * sizeof(double));
    model->start(model->self, batch);
}

static size_t island_count(const Population *population) {
    return (size_t)(population->batch.rows / population->batch.island_size);
}

void smc_weight_statistics(const Population *population, NkWeightStatistics *statistics) {
    const Backend *backend = population->backend;
    launch_weight_statistics(
        backend, &(NkWeightStatisticsArgs){population->batch, population->log_weight,
                                           population->descendant_weight, population->statistics});
    backend->download(backend, statistics, population->statistics,
                      island_count(population) * sizeof *statistics);
}

void smc_set_plan(Population *population, const NkResamplingPlan *plan) {
    const Backend *backend = population->backend;
    backend->upload(backend, population->plan, plan, island_count(population) * sizeof *plan);
    population->has_plan = true;
}

static const NkResamplingPlan *plan_or_null(const Population *population) {
    return population->has_plan ? population->plan : NULL;
}

void smc_resample(const Population *population, int step, double threshold) {
    int rows = population->batch.rows;
    int *ancestor = NK_ROW(population->ancestor, step, rows);
    launch_resample_island(
        population->backend,
        &(NkResampleArgs){population->batch, step, population->resampling, population->conditional,
                          threshold, plan_or_null(population), population->log_weight,
                          NK_ROW(population->weight, step, rows), ancestor, population->emigrants});
    for (int i = 0; i < population->field_count; i++) {
        ParticleField field = population->field[i];
        launch_copy_ancestors(population->backend,
                              &(NkCopyAncestorsArgs){rows, ancestor, field.data, field.bytes});
    }
}

void smc_advance(const FeynmanKac *model, int step) {
    model->propagate(model->self, step);
    model->reweight(model->self, step);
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
                                  plan_or_null(population), population->log_weight,
                                  population->weight, population->ancestor,
                                  population->descendant_weight, population->credit});
}
