#include "smc/filter/island_resampler.h"

#include "comm/comm.h"
#include "comm/meter.h"

/* Islands differ little, so keeping them this even costs few resamplings and moves few particles.
 */
static const double EVEN_ENOUGH = 0.9;

static size_t fields_of(const Swarms *swarms) {
    return (size_t)nk_carried_rows(swarms->args.length, swarms->args.size);
}

Mixer mixer_create(Memory *memory, const Swarms *swarms, int islands, Interaction interaction) {
    const Islands *dealt = &swarms->islands;
    size_t swarm_length = fields_of(swarms) * (size_t)swarms->args.size;
    size_t inbox = swarm_length * (size_t)dealt->owned;
    size_t outbox =
        comm_size() > 1 ? swarm_length * (size_t)(dealt->total / comm_size() / 2 + 1) : 0;
    return (Mixer){
        swarms,
        islands,
        forest_create(memory, interaction, swarms->args.resampling, islands, swarms->args.size),
        link_create(memory, outbox > 0 ? (inbox + outbox) * sizeof(double) : 0),
        inbox,
        outbox,
        DEVICE_ARRAY(memory, double, 1, inbox + outbox),
        DEVICE_SCRATCH(memory, NkTransfer, 2, dealt->total)};
}

double mixer_unevenness(const Mixer *mixer, int filter) {
    const NkStanding *standing = NK_ROW(mixer->swarms->standing, filter, mixer->islands);
    double peak = -INFINITY;
    double total = 0;
    double squares = 0;
    for (int i = 0; i < mixer->islands; i++)
        peak = fmax(peak, standing[i].log_likelihood);
    for (int i = 0; i < mixer->islands; i++) {
        double weight = exp(standing[i].log_likelihood - peak);
        total += weight;
        squares += weight * weight;
    }
    return (mixer->islands * squares / (total * total) - 1) / (mixer->islands - 1);
}

/* Every transfer of every rank, with swarms by their global index. */
typedef struct {
    int count;
    NkTransfer *transfer;
} Plan;

/* An island that resamples fills its first rows from itself, and the rest from others. */
static void plan_filter(Mixer *mixer, int filter, int row, Plan *plan) {
    Forest *forest = &mixer->forest;
    int first = filter * mixer->islands;
    NkStanding *standing = mixer->swarms->standing + first;
    for (int i = 0; i < mixer->islands; i++)
        forest->survey[i] = (NkSurvey){standing[i].log_likelihood, 1};
    NkBatch base = {.seed = mixer->swarms->args.model.batch.seed,
                    .activity = NK_INFERRING,
                    .round = (uint32_t)filter};
    forest_plan(forest, base, row, EVEN_ENOUGH);
    int *filled = forest->offspring;
    int planned = plan->count;
    for (int i = 0; i < mixer->islands; i++) {
        NkOrder order = forest->order[i];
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
        plan->transfer[i].cue = (NkCue){(uint32_t)filter + 1, i - planned};
}

typedef struct {
    const Mixer *mixer;
    Kernel kernel;
    int count, row;
} Errand;

static void run_part(void *context, int worker, int part) {
    const Errand *errand = context;
    const Swarms *swarms = errand->mixer->swarms;
    const NkSwarmArgs *all = &swarms->args;
    int first = (int)((int64_t)errand->count * part / swarms->islands.workers);
    int end = (int)((int64_t)errand->count * (part + 1) / swarms->islands.workers);
    NkTransferArgs args = {all->model,
                           end - first,
                           errand->mixer->transfer + first,
                           errand->mixer->buffer,
                           all->size,
                           errand->row,
                           all->length,
                           all->memory,
                           all->standing,
                           all->fault,
                           all->teams,
                           all->scratch_length,
                           NK_ROW(all->scratch, worker * all->teams, all->scratch_length)};
    swarms->inference->backend->launch(swarms->inference->backend, errand->kernel, &args);
}

static void run_all(const Mixer *mixer, Kernel kernel, Plan own, int row) {
    const Backend *backend = mixer->link.backend;
    backend->upload(backend, mixer->transfer, own.transfer, (size_t)own.count * sizeof(NkTransfer));
    backend->run(backend, own.count > 0 ? mixer->swarms->islands.workers : 0, run_part,
                 &(Errand){mixer, kernel, own.count, row});
}

/* One rank may have to send far more than it holds, so the transfers go in rounds, each of which
 * ends when some rank's outbox is full. This does one round, from plan.transfer[*next]. */
static Status send_round(Arena *arena, const Mixer *mixer, Plan plan, int row, int *next,
                         Plan *arrivals) {
    const Islands *islands = &mixer->swarms->islands;
    size_t fields = fields_of(mixer->swarms);
    size_t *booked = ARENA_NEW(arena, size_t, comm_size());
    Plan sends = {0, ARENA_NEW(arena, NkTransfer, plan.count)};
    Parcel *parcels = ARENA_NEW(arena, Parcel, plan.count);
    int parcel_count = 0;
    for (; *next < plan.count; ++*next) {
        NkTransfer own = plan.transfer[*next];
        int sender = islands_owner(islands, own.from);
        int receiver = islands_owner(islands, own.to);
        size_t length = fields * (size_t)own.count;
        if (sender != receiver && booked[sender] + length > mixer->outbox)
            break;
        own.from -= islands->first;
        own.to -= islands->first;
        own.place =
            receiver == comm_rank()
                ? fields * ((size_t)own.to * (size_t)mixer->swarms->args.size + (size_t)own.first)
                : mixer->inbox + booked[sender];
        booked[sender] += sender != receiver ? length : 0;
        if (sender == comm_rank())
            sends.transfer[sends.count++] = own;
        if (receiver == comm_rank())
            arrivals->transfer[arrivals->count++] = own;
        if ((sender == comm_rank()) != (receiver == comm_rank()))
            parcels[parcel_count++] =
                (Parcel){sender + receiver - comm_rank(), sender == comm_rank(),
                         mixer->buffer + own.place, length * sizeof(double)};
    }
    run_all(mixer, KERNEL_swarm_send, sends, row);
    return link_exchange(&mixer->link, parcels, parcel_count);
}

Status mixer_mix(Mixer *mixer, int row, double *variance) {
    int total = mixer->swarms->islands.total;
    Arena arena = {0};
    Plan plan = {0, NULL};
    Plan arrivals = {0, NULL};
    for (int filter = 0; filter < total / mixer->islands; filter++) {
        double before = mixer_unevenness(mixer, filter);
        if (!(before * (mixer->islands - 1) > 1 / EVEN_ENOUGH - 1) ||
            mixer->forest.interaction == INTERACTION_NONE)
            continue;
        plan.transfer = plan.transfer ? plan.transfer : ARENA_NEW(&arena, NkTransfer, 2 * total);
        plan_filter(mixer, filter, row, &plan);
        variance[filter] += before - mixer_unevenness(mixer, filter);
    }
    arrivals.transfer = ARENA_NEW(&arena, NkTransfer, plan.count);
    Status status = STATUS_OK;
    for (int next = 0; next < plan.count && status == STATUS_OK;) {
        Arena round = {0};
        status = send_round(&round, mixer, plan, row, &next, &arrivals);
        arena_release(&round);
    }
    run_all(mixer, KERNEL_swarm_receive, arrivals, row);
    meter_count(COUNT_MIGRATIONS, plan.count > 0 && comm_is_root());
    arena_release(&arena);
    return status;
}
