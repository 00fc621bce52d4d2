#include "smc/islands/interacting.h"

InteractingIslands interacting_create(Memory *memory, const Islands *islands,
                                      Population *const *population, const FeynmanKac *model,
                                      Interaction interaction, NkResampling resampling, int steps) {
    size_t particle_bytes =
        islands->batches > 0
            ? migration_packed_bytes(population[0]->field, population[0]->field_count)
            : 0;
    return (InteractingIslands){
        .backend = memory->backend,
        .islands = islands,
        .population = population,
        .model = model,
        .steps = steps,
        .forest = forest_create(memory, interaction, resampling, islands->total, islands->size),
        .migration = migration_create(memory, islands, population, particle_bytes),
        .exchange_arena = arena_create_child(memory->arena),
        .exchange = HOST_ARRAY(memory, MigrationPlan *, 1, steps)};
}

/* The context of the BatchWork functions for one step. */
typedef struct {
    const InteractingIslands *interacting;
    NkBatch base;
    int step;
} StepContext;

static int first_island(const InteractingIslands *interacting, int batch) {
    return interacting->islands->first + batch * interacting->islands->per_batch;
}

static void fetch_statistics(const InteractingIslands *interacting, int batch) {
    smc_weight_statistics(interacting->population[batch],
                          interacting->forest.statistics + first_island(interacting, batch));
}

static void start(void *context, int worker, int batch) {
    const StepContext *current = context;
    const InteractingIslands *interacting = current->interacting;
    (void)worker;
    smc_start(interacting->population[batch], &interacting->model[batch],
              islands_batch(interacting->islands, batch, current->base));
    fetch_statistics(interacting, batch);
}

static void set_plan(void *context, int worker, int batch) {
    const InteractingIslands *interacting = ((const StepContext *)context)->interacting;
    (void)worker;
    smc_set_plan(interacting->population[batch],
                 interacting->forest.plan + first_island(interacting, batch));
}

static void resample(void *context, int worker, int batch) {
    const StepContext *current = context;
    set_plan(context, worker, batch);
    smc_resample(current->interacting->population[batch], current->step, 0);
}

static void advance(void *context, int worker, int batch) {
    const StepContext *current = context;
    (void)worker;
    smc_advance(&current->interacting->model[batch], current->step);
    fetch_statistics(current->interacting, batch);
}

static void resample_and_advance(void *context, int worker, int batch) {
    resample(context, worker, batch);
    advance(context, worker, batch);
}

static void for_every_batch(const InteractingIslands *interacting, BatchWork work, void *context) {
    interacting->backend->run(interacting->backend, interacting->islands->batches, work, context);
}

/* Collective. This is a step's only communication, unless particles change islands. */
static void allgather_and_plan(InteractingIslands *interacting, NkBatch base, int step,
                               double threshold) {
    islands_allgather(interacting->islands, interacting->forest.statistics,
                      sizeof(NkWeightStatistics));
    forest_plan(&interacting->forest, base, step, threshold);
}

static Status run_step(InteractingIslands *interacting, StepContext *current) {
    interacting->exchange[current->step] = NULL;
    if (interacting->forest.flow_count == 0) {
        for_every_batch(interacting, resample_and_advance, current);
        return STATUS_OK;
    }
    for_every_batch(interacting, resample, current);
    interacting->exchange[current->step] = migration_plan(
        interacting->exchange_arena, &interacting->migration, &interacting->forest, current->step);
    TRY(migration_send(&interacting->migration, interacting->exchange[current->step]));
    for_every_batch(interacting, advance, current);
    return STATUS_OK;
}

Status interacting_sweep(InteractingIslands *interacting, NkBatch base, double threshold) {
    StepContext current = {interacting, base, 0};
    arena_release(interacting->exchange_arena);
    interacting->min_ess = 1;
    for_every_batch(interacting, start, &current);
    for (; current.step < interacting->steps; current.step++) {
        allgather_and_plan(interacting, base, current.step, threshold);
        interacting->min_ess = fmin(interacting->min_ess, interacting->forest.ess);
        TRY(run_step(interacting, &current));
    }
    allgather_and_plan(interacting, base, current.step, 0);
    for_every_batch(interacting, set_plan, &current);
    return STATUS_OK;
}

typedef struct {
    BackwardPass pass;
    int first, end;
} BackwardSpan;

static void backward_batch(void *context, int worker, int batch) {
    const BackwardSpan *span = context;
    (void)worker;
    span->pass.run(span->pass.context, batch, span->first, span->end);
}

Status interacting_backward(const InteractingIslands *interacting, BackwardPass pass) {
    BackwardSpan span = {pass, 0, interacting->steps};
    for (; span.end > 0; span.end = span.first) {
        span.first = span.end - 1;
        while (span.first > 0 && !interacting->exchange[span.first])
            span.first--;
        for_every_batch(interacting, backward_batch, &span);
        if (span.first > 0 && pass.count > 0)
            TRY(migration_return(&interacting->migration, interacting->exchange[span.first],
                                 pass.fields, pass.count, pass.addition));
    }
    return STATUS_OK;
}

static void assign_credit(void *context, int batch, int first, int end) {
    smc_assign_credit(((const InteractingIslands *)context)->population[batch], first, end, true);
}

Status interacting_assign_credit(const InteractingIslands *interacting) {
    SCOPED_ARENA(arena);
    int batches = interacting->islands->batches;
    ParticleField *descendant_weight = ARENA_NEW(&arena, ParticleField, batches);
    const ParticleField **fields = ARENA_NEW(&arena, const ParticleField *, batches);
    for (int batch = 0; batch < batches; batch++) {
        descendant_weight[batch] =
            (ParticleField){interacting->population[batch]->descendant_weight, sizeof(double)};
        fields[batch] = &descendant_weight[batch];
    }
    return interacting_backward(
        interacting, (BackwardPass){(void *)interacting, assign_credit, fields, 1, NK_ADD_DOUBLES});
}
