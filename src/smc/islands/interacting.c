#include "smc/islands/interacting.h"

Archipelago archipelago_create(Memory *memory, const Islands *islands,
                               Population *const *population, const FeynmanKac *model,
                               Interaction interaction, NkResampling resampling, int steps) {
    size_t particle_bytes = islands->batches > 0
                                ? migration_bytes(population[0]->cargo, population[0]->cargo_count)
                                : 0;
    return (Archipelago){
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

/* What every batch is to do next. */
typedef struct {
    const Archipelago *archipelago;
    NkBatch base;
    int step;
} Turn;

static int first_island(const Archipelago *archipelago, int batch) {
    return archipelago->islands->first + batch * archipelago->islands->per_batch;
}

static void report(const Archipelago *archipelago, int batch) {
    smc_survey(archipelago->population[batch],
               archipelago->forest.survey + first_island(archipelago, batch));
}

static void start(void *context, int worker, int batch) {
    const Turn *turn = context;
    const Archipelago *archipelago = turn->archipelago;
    (void)worker;
    smc_start(archipelago->population[batch], &archipelago->model[batch],
              islands_batch(archipelago->islands, batch, turn->base));
    report(archipelago, batch);
}

static void take_orders(void *context, int worker, int batch) {
    const Archipelago *archipelago = ((const Turn *)context)->archipelago;
    (void)worker;
    smc_take_orders(archipelago->population[batch],
                    archipelago->forest.order + first_island(archipelago, batch));
}

static void resample(void *context, int worker, int batch) {
    const Turn *turn = context;
    take_orders(context, worker, batch);
    smc_resample(turn->archipelago->population[batch], turn->step, 0);
}

static void advance(void *context, int worker, int batch) {
    const Turn *turn = context;
    (void)worker;
    smc_advance(&turn->archipelago->model[batch], turn->step);
    report(turn->archipelago, batch);
}

static void resample_and_advance(void *context, int worker, int batch) {
    resample(context, worker, batch);
    advance(context, worker, batch);
}

static void for_every_batch(const Archipelago *archipelago, BatchWork work, void *context) {
    archipelago->backend->run(archipelago->backend, archipelago->islands->batches, work, context);
}

/* The one collective call of a step at which no particle changes islands. */
static void confer(Archipelago *archipelago, NkBatch base, int step, double threshold) {
    islands_gather(archipelago->islands, archipelago->forest.survey, sizeof(NkSurvey));
    forest_plan(&archipelago->forest, base, step, threshold);
}

static Status take_step(Archipelago *archipelago, Turn *turn) {
    archipelago->itinerary[turn->step] = NULL;
    if (archipelago->forest.flow_count == 0) {
        for_every_batch(archipelago, resample_and_advance, turn);
        return STATUS_OK;
    }
    for_every_batch(archipelago, resample, turn);
    archipelago->itinerary[turn->step] = migration_plan(
        archipelago->journeys, &archipelago->migration, &archipelago->forest, turn->step);
    TRY(migration_send(&archipelago->migration, archipelago->itinerary[turn->step]));
    for_every_batch(archipelago, advance, turn);
    return STATUS_OK;
}

Status archipelago_sweep(Archipelago *archipelago, NkBatch base, double threshold) {
    Turn turn = {archipelago, base, 0};
    arena_release(archipelago->journeys);
    archipelago->least_ess = 1;
    for_every_batch(archipelago, start, &turn);
    for (; turn.step < archipelago->steps; turn.step++) {
        confer(archipelago, base, turn.step, threshold);
        archipelago->least_ess = fmin(archipelago->least_ess, archipelago->forest.ess);
        TRY(take_step(archipelago, &turn));
    }
    confer(archipelago, base, turn.step, 0);
    for_every_batch(archipelago, take_orders, &turn);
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

Status archipelago_retrace(const Archipelago *archipelago, Retrace retrace) {
    Stretch stretch = {retrace, 0, archipelago->steps};
    for (; stretch.end > 0; stretch.end = stretch.first) {
        stretch.first = stretch.end - 1;
        while (stretch.first > 0 && !archipelago->itinerary[stretch.first])
            stretch.first--;
        for_every_batch(archipelago, go_back, &stretch);
        if (stretch.first > 0 && retrace.count > 0)
            TRY(migration_return(&archipelago->migration, archipelago->itinerary[stretch.first],
                                 retrace.arrays, retrace.count, retrace.addition));
    }
    return STATUS_OK;
}

static void assign_credit(void *context, int batch, int first, int end) {
    smc_assign_credit(((const Archipelago *)context)->population[batch], first, end, true);
}

Status archipelago_assign_credit(const Archipelago *archipelago) {
    Arena arena = {0};
    int batches = archipelago->islands->batches;
    Cargo *lineage = ARENA_NEW(&arena, Cargo, batches);
    const Cargo **arrays = ARENA_NEW(&arena, const Cargo *, batches);
    for (int batch = 0; batch < batches; batch++) {
        lineage[batch] = (Cargo){archipelago->population[batch]->lineage, sizeof(double)};
        arrays[batch] = &lineage[batch];
    }
    Status status = archipelago_retrace(
        archipelago, (Retrace){(void *)archipelago, assign_credit, arrays, 1, NK_ADD_DOUBLES});
    arena_release(&arena);
    return status;
}
