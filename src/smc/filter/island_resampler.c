#include "smc/filter/island_resampler.h"

#include "comm/comm.h"
#include "comm/meter.h"

/* For the ESS between islands. They differ little, so this high threshold still causes few
 * resamplings and moves few particles. */
static const double EVEN_ENOUGH = 0.9;

static size_t fields_of(const FilterBatch *filters) {
    return (size_t)nk_carried_rows(filters->args.length, filters->args.size);
}

IslandResampler island_resampler_create(Memory *memory, const FilterBatch *filters, int islands,
                                        Interaction interaction) {
    const Islands *dealt = &filters->islands;
    size_t swarm_length = fields_of(filters) * (size_t)filters->args.size;
    size_t inbox = swarm_length * (size_t)dealt->owned;
    size_t outbox =
        comm_size() > 1 ? swarm_length * (size_t)(dealt->total / comm_size() / 2 + 1) : 0;
    return (IslandResampler){
        filters,
        islands,
        forest_create(memory, interaction, filters->args.resampling, islands, filters->args.size),
        link_create(memory, outbox > 0 ? (inbox + outbox) * sizeof(double) : 0),
        inbox,
        outbox,
        DEVICE_ARRAY(memory, double, 1, inbox + outbox),
        DEVICE_SCRATCH(memory, NkTransfer, 2, dealt->total)};
}

double island_resampler_unevenness(const IslandResampler *resampler, int filter) {
    const NkFilterStatus *standing =
        NK_ROW(resampler->filters->standing, filter, resampler->islands);
    double peak = -INFINITY;
    double total = 0;
    double squares = 0;
    for (int i = 0; i < resampler->islands; i++)
        peak = fmax(peak, standing[i].log_likelihood);
    for (int i = 0; i < resampler->islands; i++) {
        double weight = exp(standing[i].log_likelihood - peak);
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
} Plan;

/* An island that resamples draws its first particles from itself, and the rest from other
 * islands. */
static void plan_filter(IslandResampler *resampler, int filter, int row, Plan *plan) {
    Forest *forest = &resampler->forest;
    int first = filter * resampler->islands;
    NkFilterStatus *standing = resampler->filters->standing + first;
    for (int i = 0; i < resampler->islands; i++)
        forest->survey[i] = (NkWeightStatistics){standing[i].log_likelihood, 1};
    NkBatch base = {.seed = resampler->filters->args.model.batch.seed,
                    .activity = NK_INFERRING,
                    .round = (uint32_t)filter};
    forest_plan(forest, base, row, EVEN_ENOUGH);
    int *filled = forest->offspring;
    int planned = plan->count;
    for (int i = 0; i < resampler->islands; i++) {
        NkResamplingPlan order = forest->order[i];
        filled[i] = (int)fmin(order.draws, forest->size);
        standing[i].log_likelihood = order.log_mean;
        if (filled[i] > 0)
            plan->transfer[plan->count++] =
                (NkTransfer){first + i, first + i, 0, filled[i], {0, 0}, 0, order.log_mean};
    }
    for (const Flow *flow = forest->flow; flow < forest->flow + forest->flow_count; flow++) {
        plan->transfer[plan->count++] = (NkTransfer){first + flow->from,
                                                     first + flow->to,
                                                     filled[flow->to],
                                                     flow->count,
                                                     {0, 0},
                                                     0,
                                                     forest->order[flow->to].log_mean};
        filled[flow->to] += flow->count;
    }
    for (int i = planned; i < plan->count; i++)
        plan->transfer[i].cue = (NkRandomKey){(uint32_t)filter + 1, i - planned};
}

typedef struct {
    const IslandResampler *resampler;
    Kernel kernel;
    int count, row;
} Errand;

static void run_part(void *context, int worker, int part) {
    const Errand *errand = context;
    const FilterBatch *filters = errand->resampler->filters;
    const NkFilterBatchArgs *all = &filters->args;
    int first = (int)((int64_t)errand->count * part / filters->islands.workers);
    int end = (int)((int64_t)errand->count * (part + 1) / filters->islands.workers);
    NkTransferArgs args = {all->model,
                           end - first,
                           errand->resampler->transfer + first,
                           errand->resampler->buffer,
                           all->size,
                           errand->row,
                           all->length,
                           all->memory,
                           all->standing,
                           all->fault,
                           all->teams,
                           all->scratch_length,
                           NK_ROW(all->scratch, worker * all->teams, all->scratch_length)};
    filters->inference->backend->launch(filters->inference->backend, errand->kernel, &args);
}

static void run_all(const IslandResampler *resampler, Kernel kernel, Plan own, int row) {
    const Backend *backend = resampler->link.backend;
    backend->upload(backend, resampler->transfer, own.transfer,
                    (size_t)own.count * sizeof(NkTransfer));
    backend->run(backend, own.count > 0 ? resampler->filters->islands.workers : 0, run_part,
                 &(Errand){resampler, kernel, own.count, row});
}

/* One rank may have to send far more than it holds, so the transfers go in rounds, each of which
 * ends when some rank's outbox is full. This does one round, from plan.transfer[*next]. */
static Status send_round(Arena *arena, const IslandResampler *resampler, Plan plan, int row,
                         int *next, Plan *arrivals) {
    const Islands *islands = &resampler->filters->islands;
    size_t fields = fields_of(resampler->filters);
    size_t *booked = ARENA_NEW(arena, size_t, comm_size());
    Plan sends = {0, ARENA_NEW(arena, NkTransfer, plan.count)};
    Message *parcels = ARENA_NEW(arena, Message, plan.count);
    int parcel_count = 0;
    for (; *next < plan.count; ++*next) {
        NkTransfer own = plan.transfer[*next];
        int sender = islands_owner(islands, own.from);
        int receiver = islands_owner(islands, own.to);
        size_t length = fields * (size_t)own.count;
        if (sender != receiver && booked[sender] + length > resampler->outbox)
            break;
        own.from -= islands->first;
        own.to -= islands->first;
        own.place = receiver == comm_rank()
                        ? fields * ((size_t)own.to * (size_t)resampler->filters->args.size +
                                    (size_t)own.first)
                        : resampler->inbox + booked[sender];
        booked[sender] += sender != receiver ? length : 0;
        if (sender == comm_rank())
            sends.transfer[sends.count++] = own;
        if (receiver == comm_rank())
            arrivals->transfer[arrivals->count++] = own;
        if ((sender == comm_rank()) != (receiver == comm_rank()))
            parcels[parcel_count++] =
                (Message){sender + receiver - comm_rank(), sender == comm_rank(),
                          resampler->buffer + own.place, length * sizeof(double)};
    }
    run_all(resampler, KERNEL_pack_particles, sends, row);
    return link_exchange(&resampler->link, parcels, parcel_count);
}

Status island_resampler_mix(IslandResampler *resampler, int row, double *variance) {
    int total = resampler->filters->islands.total;
    Arena arena = {0};
    Plan plan = {0, NULL};
    Plan arrivals = {0, NULL};
    for (int filter = 0; filter < total / resampler->islands; filter++) {
        double before = island_resampler_unevenness(resampler, filter);
        if (!(before * (resampler->islands - 1) > 1 / EVEN_ENOUGH - 1) ||
            resampler->forest.interaction == INTERACTION_NONE)
            continue;
        plan.transfer = plan.transfer ? plan.transfer : ARENA_NEW(&arena, NkTransfer, 2 * total);
        plan_filter(resampler, filter, row, &plan);
        variance[filter] += before - island_resampler_unevenness(resampler, filter);
    }
    arrivals.transfer = ARENA_NEW(&arena, NkTransfer, plan.count);
    Status status = STATUS_OK;
    for (int next = 0; next < plan.count && status == STATUS_OK;) {
        Arena round = {0};
        status = send_round(&round, resampler, plan, row, &next, &arrivals);
        arena_release(&round);
    }
    run_all(resampler, KERNEL_unpack_particles, arrivals, row);
    meter_count(COUNT_MIGRATIONS, plan.count > 0 && comm_is_root());
    arena_release(&arena);
    return status;
}
