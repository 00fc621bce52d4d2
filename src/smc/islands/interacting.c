#include "smc/islands/interacting.h"

InteractingIslands interacting_create(Memory *memory, const Islands *islands,
                                      Population *const *population, const FeynmanKac *model,
                                      Interaction interaction, NkResampling resampling, int steps) {
    size_t particle_bytes = islands->batches > 0
                                ? migration_bytes(population[0]->cargo, population[0]->cargo_count)
                                : 0;
    return (InteractingIslands){
        .backend = memory->backend,
        .islands = islands,
        .population = population,
        .model = model,
        .steps = steps,
        .forest = forest_create(memory, interaction, resampling, islands->total, islands->size),
        .migration = migration_create(memory, islands, population, particle_bytes),
        .journeys = arena_within(memory->arena),
        .itinerary = HOST_ARRAY(memory, Itinerary *, 1, steps)};
}

/* The context of the BatchWork functions for one step. */
typedef struct {
    const InteractingIslands *interacting;
    NkBatch base;
    int step;
} Turn;

static int first_island(const InteractingIslands *interacting, int batch) {
    return interacting->islands->first + batch * interacting->islands->per_batch;
}

static void report(const InteractingIslands *interacting, int batch) {
    smc_survey(interacting->population[batch],
               interacting->forest.survey + first_island(interacting, batch));
}

static void start(void *context, int worker, int batch) {
    const Turn *turn = context;
    const InteractingIslands *interacting = turn->interacting;
    (void)worker;
    smc_start(interacting->population[batch], &interacting->model[batch],
              islands_batch(interacting->islands, batch, turn->base));
    report(interacting, batch);
}

static void take_orders(void *context, int worker, int batch) {
    const InteractingIslands *interacting = ((const Turn *)context)->interacting;
    (void)worker;
    smc_take_orders(interacting->population[batch],
                    interacting->forest.order + first_island(interacting, batch));
}

static void resample(void *context, int worker, int batch) {
    const Turn *turn = context;
    take_orders(context, worker, batch);
    smc_resample(turn->interacting->population[batch], turn->step, 0);
}

static void advance(void *context, int worker, int batch) {
    const Turn *turn = context;
    (void)worker;
    smc_advance(&turn->interacting->model[batch], turn->step);
    report(turn->interacting, batch);
}

static void resample_and_advance(void *context, int worker, int batch) {
    resample(context, worker, batch);
    advance(context, worker, batch);
}

static void for_every_batch(const InteractingIslands *interacting, BatchWork work, void *context) {
    interacting->backend->run(interacting->backend, interacting->islands->batches, work, context);
}

/* Collective. This is a step's only communication, unless particles change islands. */
static void confer(InteractingIslands *interacting, NkBatch base, int step, double threshold) {
    islands_gather(interacting->islands, interacting->forest.survey, sizeof(NkWeightStatistics));
    forest_plan(&interacting->forest, base, step, threshold);
}

static Status take_step(InteractingIslands *interacting, Turn *turn) {
    interacting->itinerary[turn->step] = NULL;
    if (interacting->forest.flow_count == 0) {
        for_every_batch(interacting, resample_and_advance, turn);
        return STATUS_OK;
    }
    for_every_batch(interacting, resample, turn);
    interacting->itinerary[turn->step] = migration_plan(
        interacting->journeys, &interacting->migration, &interacting->forest, turn->step);
    TRY(migration_send(&interacting->migration, interacting->itinerary[turn->step]));
    for_every_batch(interacting, advance, turn);
    return STATUS_OK;
}

Status interacting_sweep(InteractingIslands *interacting, NkBatch base, double threshold) {
    Turn turn = {interacting, base, 0};
    arena_release(interacting->journeys);
    interacting->least_ess = 1;
    for_every_batch(interacting, start, &turn);
    for (; turn.step < interacting->steps; turn.step++) {
        confer(interacting, base, turn.step, threshold);
        interacting->least_ess = fmin(interacting->least_ess, interacting->forest.ess);
        TRY(take_step(interacting, &turn));
    }
    confer(interacting, base, turn.step, 0);
    for_every_batch(interacting, take_orders, &turn);
    return STATUS_OK;
}

typedef struct {
    Retrace retrace;
    int first, end;
} Stretch;

static void go_back(void *context, int worker, int batch) {
    const Stretch *stretch = context;
    (void)worker;
    stretch->retrace.go_back(stretch->retrace.context, batch, stretch->first, stretch->end);
}

Status interacting_retrace(const InteractingIslands *interacting, Retrace retrace) {
    Stretch stretch = {retrace, 0, interacting->steps};
    for (; stretch.end > 0; stretch.end = stretch.first) {
        stretch.first = stretch.end - 1;
        while (stretch.first > 0 && !interacting->itinerary[stretch.first])
            stretch.first--;
        for_every_batch(interacting, go_back, &stretch);
        if (stretch.first > 0 && retrace.count > 0)
            TRY(migration_return(&interacting->migration, interacting->itinerary[stretch.first],
                                 retrace.arrays, retrace.count, retrace.addition));
    }
    return STATUS_OK;
}

static void assign_credit(void *context, int batch, int first, int end) {
    smc_assign_credit(((const InteractingIslands *)context)->population[batch], first, end, true);
}

Status interacting_assign_credit(const InteractingIslands *interacting) {
    Arena arena = {0};
    int batches = interacting->islands->batches;
    ParticleField *lineage = ARENA_NEW(&arena, ParticleField, batches);
    const ParticleField **arrays = ARENA_NEW(&arena, const ParticleField *, batches);
    for (int batch = 0; batch < batches; batch++) {
        lineage[batch] = (ParticleField){interacting->population[batch]->lineage, sizeof(double)};
        arrays[batch] = &lineage[batch];
    }
    Status status = interacting_retrace(
        interacting, (Retrace){(void *)interacting, assign_credit, arrays, 1, NK_ADD_DOUBLES});
    arena_release(&arena);
    return status;
}
