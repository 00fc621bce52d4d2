#include "smc/filter/island_resampler.h"

#include "comm/comm.h"
#include "comm/meter.h"

/* For the ESS between islands. They differ little, so this high threshold still causes few
 * resamplings and moves few particles. */
static const double ESS_THRESHOLD = 0.9;

static size_t particle_rows(const FilterBatch *filters) {
    return (size_t)nk_particle_rows(filters->args.memory_length, filters->args.size);
}

IslandResampler island_resampler_create(Memory *memory, const FilterBatch *filters, int islands,
                                        Interaction interaction) {
    const Islands *layout = &filters->islands;
    int size = filters->args.size;
    return (IslandResampler){
        filters, islands,
        forest_create(memory, interaction, filters->args.resampling, islands, size),
        exchange_create(memory, layout, size, particle_rows(filters) * sizeof(double)),
        DEVICE_SCRATCH(memory, NkTransfer, 2, layout->total)};
}

double island_resampler_variance(const IslandResampler *resampler, int filter) {
    const NkFilterStatus *status = NK_ROW(resampler->filters->status, filter, resampler->islands);
    double peak = -INFINITY;
    double total = 0;
    double squares = 0;
    for (int i = 0; i < resampler->islands; i++)
        peak = fmax(peak, status[i].log_likelihood);
    for (int i = 0; i < resampler->islands; i++) {
        double weight = exp(status[i].log_likelihood - peak);
        total += weight;
        squares += weight * weight;
    }
    return (resampler->islands * squares / (total * total) - 1) / (resampler->islands - 1);
}

/* The transfers of all ranks, in which islands have their global indices. */
typedef struct {
    int count;
    NkTransfer *transfer;
} Transfers;

/* An island that resamples draws its first particles from itself, and the rest from other
 * islands. */
static void plan_filter(IslandResampler *resampler, int filter, int time_index, Transfers *plan) {
    Forest *forest = &resampler->forest;
    int first = filter * resampler->islands;
    NkFilterStatus *status = resampler->filters->status + first;
    for (int i = 0; i < resampler->islands; i++)
        forest->statistics[i] = (NkWeightStatistics){status[i].log_likelihood, 1};
    NkBatch base = {.seed = resampler->filters->args.model.batch.seed,
                    .activity = NK_INFERRING,
                    .round = (uint32_t)filter};
    forest_plan(forest, base, time_index, ESS_THRESHOLD);
    int *filled = forest->offspring;
    int planned = plan->count;
    for (int i = 0; i < resampler->islands; i++) {
        NkResamplingPlan island_plan = forest->plan[i];
        filled[i] = (int)fmin(island_plan.draws, forest->size);
        status[i].log_likelihood = island_plan.log_mean;
        if (filled[i] > 0)
            plan->transfer[plan->count++] =
                (NkTransfer){first + i, first + i, 0, filled[i], {0, 0}, 0, island_plan.log_mean};
    }
    for (const Flow *flow = forest->flow; flow < forest->flow + forest->flow_count; flow++) {
        plan->transfer[plan->count++] = (NkTransfer){first + flow->from,
                                                     first + flow->to,
                                                     filled[flow->to],
                                                     flow->count,
                                                     {0, 0},
                                                     0,
                                                     forest->plan[flow->to].log_mean};
        filled[flow->to] += flow->count;
    }
    for (int i = planned; i < plan->count; i++)
        plan->transfer[i].key = (NkRandomKey){(uint32_t)filter + 1, i - planned};
}

typedef struct {
    const IslandResampler *resampler;
    Kernel kernel;
    int count, time_index;
} LaunchContext;

static void run_part(void *context, int worker, int part) {
    const LaunchContext *launch = context;
    const FilterBatch *filters = launch->resampler->filters;
    const NkFilterBatchArgs *all = &filters->args;
    int first = (int)((int64_t)launch->count * part / filters->islands.workers);
    int end = (int)((int64_t)launch->count * (part + 1) / filters->islands.workers);
    NkTransferArgs args = {all->model,
                           end - first,
                           launch->resampler->transfer + first,
                           (double *)launch->resampler->exchange.buffer,
                           all->size,
                           launch->time_index,
                           all->memory_length,
                           all->memory,
                           all->status,
                           all->fault,
                           all->teams,
                           all->scratch_length,
                           NK_ROW(all->scratch, worker * all->teams, all->scratch_length)};
    filters->inference->backend->launch(filters->inference->backend, launch->kernel, &args);
}

/* Packs what this rank sends in one round, or unpacks what it has received in all of them. */
static void run_transfers(const IslandResampler *resampler, Kernel kernel, Transfers all,
                          ExchangePlan plan, int round, int time_index) {
    const FilterBatch *filters = resampler->filters;
    const Backend *backend = filters->inference->backend;
    SCOPED_ARENA(arena);
    NkTransfer *local = ARENA_NEW(&arena, NkTransfer, plan.count);
    int count = 0;
    for (const Transfer *own = plan.transfer; own < plan.transfer + plan.count; own++) {
        local[count] = all.transfer[own->index];
        local[count].from -= filters->islands.first;
        local[count].to -= filters->islands.first;
        local[count].offset = particle_rows(filters) * (size_t)own->slot;
        count +=
            kernel == KERNEL_pack_particles ? own->from_here && own->round == round : own->to_here;
    }
    backend->upload(backend, resampler->transfer, local, (size_t)count * sizeof *local);
    backend->run(backend, count > 0 ? filters->islands.workers : 0, run_part,
                 &(LaunchContext){resampler, kernel, count, time_index});
}

/* An island that sends also redraws its own particles, so none is overwritten until all are sent.
 */
static Status move_particles(const IslandResampler *resampler, Transfers all, int time_index) {
    SCOPED_ARENA(arena);
    Flow *flow = ARENA_NEW(&arena, Flow, all.count);
    for (int i = 0; i < all.count; i++)
        flow[i] = (Flow){all.transfer[i].from, all.transfer[i].to, all.transfer[i].count};
    ExchangePlan plan = exchange_plan(&arena, &resampler->exchange, flow, all.count);
    for (int round = 0; round < plan.rounds; round++) {
        run_transfers(resampler, KERNEL_pack_particles, all, plan, round, time_index);
        TRY(exchange_round(&resampler->exchange, plan, round,
                           particle_rows(resampler->filters) * sizeof(double), false));
    }
    run_transfers(resampler, KERNEL_unpack_particles, all, plan, 0, time_index);
    meter_count(COUNT_MIGRATIONS, comm_is_root());
    return STATUS_OK;
}

Status island_resampler_run(IslandResampler *resampler, int time_index, double *variance) {
    int total = resampler->filters->islands.total;
    SCOPED_ARENA(arena);
    Transfers all = {0, NULL};
    for (int filter = 0; filter < total / resampler->islands; filter++) {
        double before = island_resampler_variance(resampler, filter);
        if (!(before * (resampler->islands - 1) > 1 / ESS_THRESHOLD - 1) ||
            resampler->forest.interaction == INTERACTION_NONE)
            continue;
        all.transfer = all.transfer ? all.transfer : ARENA_NEW(&arena, NkTransfer, 2 * total);
        plan_filter(resampler, filter, time_index, &all);
        variance[filter] += before - island_resampler_variance(resampler, filter);
    }
    return all.count > 0 ? move_particles(resampler, all, time_index) : STATUS_OK;
}
