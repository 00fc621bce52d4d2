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
    size_t island_length = particle_rows(filters) * (size_t)filters->args.size;
    size_t inbox_length = island_length * (size_t)layout->local_count;
    size_t outbox_length =
        comm_size() > 1 ? island_length * (size_t)(layout->total / comm_size() / 2 + 1) : 0;
    return (IslandResampler){
        filters,
        islands,
        forest_create(memory, interaction, filters->args.resampling, islands, filters->args.size),
        link_create(memory,
                    outbox_length > 0 ? (inbox_length + outbox_length) * sizeof(double) : 0),
        inbox_length,
        outbox_length,
        DEVICE_ARRAY(memory, double, 1, inbox_length + outbox_length),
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

/* A list of transfers. In the full plan, which covers all ranks, islands have their global
 * indices. */
typedef struct {
    int count;
    NkTransfer *transfer;
} ExchangePlan;

/* An island that resamples draws its first particles from itself, and the rest from other
 * islands. */
static void plan_filter(IslandResampler *resampler, int filter, int time_index,
                        ExchangePlan *plan) {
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
                           launch->resampler->buffer,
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

static void run_all(const IslandResampler *resampler, Kernel kernel, ExchangePlan local,
                    int time_index) {
    const Backend *backend = resampler->link.backend;
    backend->upload(backend, resampler->transfer, local.transfer,
                    (size_t)local.count * sizeof(NkTransfer));
    backend->run(backend, local.count > 0 ? resampler->filters->islands.workers : 0, run_part,
                 &(LaunchContext){resampler, kernel, local.count, time_index});
}

/* One rank may have to send far more than it holds, so the transfers go in rounds, each of which
 * ends when some rank's outbox is full. This does one round, from plan.transfer[*next]. */
static Status send_round(Arena *arena, const IslandResampler *resampler, ExchangePlan plan,
                         int time_index, int *next, ExchangePlan *arrivals) {
    const Islands *islands = &resampler->filters->islands;
    size_t rows = particle_rows(resampler->filters);
    size_t *outbox_used = ARENA_NEW(arena, size_t, comm_size());
    ExchangePlan sends = {0, ARENA_NEW(arena, NkTransfer, plan.count)};
    Message *messages = ARENA_NEW(arena, Message, plan.count);
    int message_count = 0;
    for (; *next < plan.count; ++*next) {
        NkTransfer transfer = plan.transfer[*next];
        int sender = islands_owner(islands, transfer.from);
        int receiver = islands_owner(islands, transfer.to);
        size_t length = rows * (size_t)transfer.count;
        if (sender != receiver && outbox_used[sender] + length > resampler->outbox_length)
            break;
        transfer.from -= islands->first;
        transfer.to -= islands->first;
        transfer.offset =
            receiver == comm_rank()
                ? rows * ((size_t)transfer.to * (size_t)resampler->filters->args.size +
                          (size_t)transfer.first)
                : resampler->inbox_length + outbox_used[sender];
        outbox_used[sender] += sender != receiver ? length : 0;
        if (sender == comm_rank())
            sends.transfer[sends.count++] = transfer;
        if (receiver == comm_rank())
            arrivals->transfer[arrivals->count++] = transfer;
        if ((sender == comm_rank()) != (receiver == comm_rank()))
            messages[message_count++] =
                (Message){sender + receiver - comm_rank(), sender == comm_rank(),
                          resampler->buffer + transfer.offset, length * sizeof(double)};
    }
    run_all(resampler, KERNEL_pack_particles, sends, time_index);
    return link_exchange(&resampler->link, messages, message_count);
}

Status island_resampler_run(IslandResampler *resampler, int time_index, double *variance) {
    int total = resampler->filters->islands.total;
    Arena arena = {0};
    ExchangePlan plan = {0, NULL};
    ExchangePlan arrivals = {0, NULL};
    for (int filter = 0; filter < total / resampler->islands; filter++) {
        double before = island_resampler_variance(resampler, filter);
        if (!(before * (resampler->islands - 1) > 1 / ESS_THRESHOLD - 1) ||
            resampler->forest.interaction == INTERACTION_NONE)
            continue;
        plan.transfer = plan.transfer ? plan.transfer : ARENA_NEW(&arena, NkTransfer, 2 * total);
        plan_filter(resampler, filter, time_index, &plan);
        variance[filter] += before - island_resampler_variance(resampler, filter);
    }
    arrivals.transfer = ARENA_NEW(&arena, NkTransfer, plan.count);
    Status status = STATUS_OK;
    for (int next = 0; next < plan.count && status == STATUS_OK;) {
        Arena round = {0};
        status = send_round(&round, resampler, plan, time_index, &next, &arrivals);
        arena_release(&round);
    }
    run_all(resampler, KERNEL_unpack_particles, arrivals, time_index);
    meter_count(COUNT_MIGRATIONS, plan.count > 0 && comm_is_root());
    arena_release(&arena);
    return status;
}
