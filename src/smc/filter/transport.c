/* The optimal-transport filter of Al-Jarrah, Jin, Hosseini and Taghvaei. Each member is a point
 * made of its innovations and then its state. Whitening the points in that order removes from the
 * state what an ensemble Kalman update would, and a learnt map does the rest.
 *
 * Each rank that has a part of an ensemble trains the same map, on a sample from all its
 * islands. */
#include "kernel/linalg/algebra.h"
#include "numerics/ellipsoid.h"
#include "policy/transport_map.h"
#include "smc/filter/hooks.h"

/* The first update trains longer by FIRST_ITERATION_FACTOR, which then halves at each update down
 * to 1. */
enum { MAX_POINTS = 16384, FIRST_EFFORT = 16 };

typedef struct {
    TransportMap *map;
    double *mean, *root; /* [width] and [width][width]: the sample's mean and Cholesky factor */
    double *datum, *own; /* [width] each; `datum` is the real data's point, whitened */
    float *point;        /* [the larger of the sample and an island][width] */
    double *weights;
} Desk;

typedef struct {
    FilterRun *filter_run;
    int fields, seen, width;
    int share; /* the members that each island adds to the sample */
    int row;
    double lessons;  /* the times so far that had data */
    double *members; /* [this rank's islands][args.memory_length] */
    double *sample;  /* [all islands][sample_size][width] */
    double *weights; /* [this rank's islands][transport_map_size] on the device */
    Desk *desk;      /* [workers] */
} Transport;

static void read_member(const Transport *transport, int island, int lane, double *point) {
    const FilterBatch *filters = transport->filter_run->filters;
    const double *state =
        NK_ROW(transport->members, island - filters->islands.first, filters->args.length) +
        filters->args.size;
    for (int i = 0; i < transport->width; i++)
        point[i] =
            NK_ROW(state, (i + transport->fields) % transport->width, filters->args.size)[lane];
}

static void whiten(const Transport *transport, const Desk *desk, double *point) {
    add_doubles(point, -1, desk->mean, (size_t)transport->width);
    nk_whiten(desk->root, point, transport->width);
}

/* The fraction of the linear update to apply. If the data show a field's distance from its mean but
 * not its sign, that update would shift all modes one way, and the map would have to undo it
 * exactly. workspace->factor must still hold the covariance. */
static double linear_share(const Transport *transport, const Desk *desk, const double *sample,
                           int count) {
    int width = transport->width;
    double linear = 0;
    double quadratic = 0;
    for (int i = transport->seen; i < width; i++) {
        const double *covariance = NK_ROW(desk->root, i, width);
        double squares = 0;
        clear_doubles(desk->own, (size_t)transport->seen);
        for (int k = 0; covariance[i] > 0 && k < count; k++) {
            const double *point = NK_ROW(sample, k, width);
            double excess =
                (point[i] - desk->mean[i]) * (point[i] - desk->mean[i]) / covariance[i] - 1;
            squares += excess * excess;
            for (int j = 0; j < transport->seen; j++)
                desk->own[j] += excess * (point[j] - desk->mean[j]);
        }
        for (int j = 0; squares > 0 && j < transport->seen; j++) {
            double variance = desk->root[j * width + j];
            linear += variance > 0 ? covariance[j] * covariance[j] / (covariance[i] * variance) : 0;
            quadratic +=
                variance > 0 ? desk->own[j] * desk->own[j] / (squares * count * variance) : 0;
        }
    }
    /* Precise data need exactly the whole update. So a quadratic dependence is ignored if it is
     * small, or no more than chance gives. */
    double excess =
        3 * (quadratic - 4.0 * transport->fields * transport->seen / count) / linear - 0.5;
    return excess > 0 ? 1 / (1 + 2 * excess * excess) : 1;
}

/* Whitens the sample in place, copies it to workspace->point, and sets workspace->datum. */
static void take_sample(const Transport *transport, const Desk *desk, double *sample, int count) {
    size_t width = (size_t)transport->width;
    clear_doubles(desk->root, width * width);
    ellipsoid_add(transport->width, sample, width, count, 1.0 / count, desk->mean, desk->root);
    for (size_t i = 0; i < width; i++) /* Zero a variance that is only the mean's rounding error. */
        desk->root[i * width + i] *=
            desk->root[i * width + i] > 1e-24 * desk->mean[i] * desk->mean[i];
    double kept = linear_share(transport, desk, sample, count);
    for (size_t i = (size_t)transport->seen; i < width; i++)
        scale_doubles(NK_ROW(desk->root, i, width), kept, (size_t)transport->seen);
    nk_cholesky_of_singular(desk->root, transport->width);
    for (int k = 0; k < count; k++)
        whiten(transport, desk, NK_ROW(sample, k, width));
    for (size_t i = 0; i < (size_t)count * width; i++)
        desk->point[i] = (float)sample[i];
    clear_doubles(desk->datum, width);
    whiten(transport, desk, desk->datum);
}

/* The map knows nothing of data outside the simulated range, so the real data are clamped to it. */
static void move_island(const Transport *transport, const Desk *desk, int island,
                        const double *sample, int count) {
    const FilterBatch *filters = transport->filter_run->filters;
    int size = filters->args.size;
    int width = transport->width;
    int seen = transport->seen;
    for (int i = 0; i < seen; i++) {
        double low = 0;
        double high = 0;
        for (int k = 0; k < count; k++) {
            low = nestor_min(low, NK_ROW(sample, k, width)[i]);
            high = nestor_max(high, NK_ROW(sample, k, width)[i]);
        }
        for (int lane = 0; lane < size; lane++)
            NK_CELL(desk->point, lane, width, i) =
                (float)nestor_min(nestor_max(desk->datum[i], low), high);
    }
    for (int lane = 0; lane < size; lane++) {
        read_member(transport, island, lane, desk->own);
        whiten(transport, desk, desk->own);
        for (int i = seen; i < width; i++)
            NK_ROW(desk->point, lane, width)[i] = (float)desk->own[i];
    }
    transport_map_apply(desk->map, desk->point, size);
    double *state =
        NK_ROW(transport->members, island - filters->islands.first, filters->args.length) + size;
    copy_doubles(desk->own, desk->datum, (size_t)seen);
    for (int lane = 0; lane < size; lane++) {
        for (int i = seen; i < width; i++) {
            desk->own[i] = NK_ROW(desk->point, lane, width)[i];
            state[(size_t)(i - seen) * (size_t)size + (size_t)lane] =
                desk->mean[i] + nk_dot(NK_ROW(desk->root, i, width), desk->own, i + 1);
        }
    }
}

static void update(void *context, int worker, int offset) {
    const Transport *transport = context;
    const FilterBatch *filters = transport->filter_run->filters;
    const Backend *backend = filters->inference->backend;
    const Desk *desk = &transport->desk[worker];
    FilterRunPlan plan = transport->filter_run->plan;
    int replicate = filter_run_own_replicates(transport->filter_run).first + offset;
    int first = (int)fmax(replicate * plan.islands - filters->islands.first, 0);
    int end =
        (int)fmin((replicate + 1) * plan.islands - filters->islands.first, filters->islands.owned);
    int count = plan.islands * transport->share;
    size_t size = transport_map_size(desk->map);
    double *sample = NK_ROW(transport->sample, (size_t)replicate * (size_t)count, transport->width);
    NestorStream stream =
        inference_stream(filters->inference, 1 + (uint32_t)transport->row, replicate);
    uint64_t seed = nestor_random_seed(&stream);
    if (transport->lessons == 0)
        transport_map_start(desk->map, stream, desk->weights);
    else
        backend->download(backend, desk->weights, NK_ROW(transport->weights, first, size),
                          size * sizeof(double));
    take_sample(transport, desk, sample, count);
    int effort = (int)fmax(FIRST_EFFORT * exp2(-transport->lessons), 1);
    transport_map_train(desk->map, (Lesson){desk->point, count, effort * plan.iterations, seed},
                        desk->weights);
    for (int own = first; own < end; own++) {
        move_island(transport, desk, filters->islands.first + own, sample, count);
        backend->upload(backend, NK_ROW(transport->weights, own, size), desk->weights,
                        size * sizeof(double));
    }
}

static void take_row(Transport *transport) {
    const FilterBatch *filters = transport->filter_run->filters;
    const Islands *islands = &filters->islands;
    const Backend *backend = filters->inference->backend;
    size_t bytes = (size_t)islands->owned * filters->args.length * sizeof(double);
    size_t length = (size_t)transport->share * (size_t)transport->width;
    backend->download(backend, transport->members, filters->args.memory, bytes);
    for (int island = islands->first; island < islands->first + islands->owned; island++)
        for (int lane = 0; lane < transport->share; lane++)
            read_member(transport, island, lane,
                        NK_ROW(NK_ROW(transport->sample, island, length), lane, transport->width));
    islands_gather(islands, transport->sample, length * sizeof(double));
    backend->run(backend, filter_run_own_replicates(transport->filter_run).count, update,
                 transport);
    backend->upload(backend, filters->args.memory, transport->members, bytes);
    transport->lessons++;
}

static Status advance(void *self, int row, int end) {
    Transport *transport = self;
    const FilterBatch *filters = transport->filter_run->filters;
    transport->row = row;
    (void)end;
    TRY(ensemble_forecast(filters, row));
    if (!filters->inference->record->row[row].blank)
        take_row(transport);
    filter_batch_run(filters, KERNEL_ensemble_shift, row, row);
    return STATUS_OK;
}

/* The transport filter gives no likelihood. */
static Status conclude(void *self) {
    FilterRun *filter_run = ((Transport *)self)->filter_run;
    filter_run->log_likelihood = (LogMean){NAN, NAN};
    nk_fill(filter_run->replicate, NAN, filter_run->plan.replicates);
    for (int row = 0; row < filter_run->bands.rows; row++)
        *NK_ROW(filter_run->by_row, row, 2) = NAN;
    return STATUS_OK;
}

void transport_mount(Memory *memory, FilterRun *filter_run) {
    const FilterBatch *filters = filter_run->filters;
    FilterRunPlan plan = filter_run->plan;
    int fields = filter_run->bands.state_fields;
    int width = filter_run->bands.columns;
    int share = (int)fmin(plan.size, ceil((double)MAX_POINTS / plan.islands));
    int workers =
        (int)fmax(fmin(memory->backend->workers, filter_run_own_replicates(filter_run).count), 1);
    Transport *transport = ARENA_NEW(memory->arena, Transport, 1);
    *transport = (Transport){
        filter_run,
        fields,
        width - fields,
        width,
        share,
        .members = HOST_ARRAY(memory, double, filters->islands.owned, filters->args.length),
        .sample = HOST_ARRAY(memory, double, filters->islands.total, (size_t)share *(size_t)width),
        .desk = ARENA_NEW(memory->arena, Desk, workers)};
    for (Desk *desk = transport->desk; desk < transport->desk + workers; desk++) {
        TransportMap *map =
            transport_map_create(memory, transport->seen, fields, share * plan.islands);
        *desk = (Desk){map,
                       HOST_ARRAY(memory, double, 1, width),
                       HOST_ARRAY(memory, double, width, width),
                       HOST_ARRAY(memory, double, 1, width),
                       HOST_ARRAY(memory, double, 1, width),
                       HOST_ARRAY(memory, float, fmax(share * plan.islands, plan.size), width),
                       HOST_ARRAY(memory, double, 1, transport_map_size(map))};
    }
    size_t size = transport_map_size(transport->desk->map);
    transport->weights = DEVICE_ARRAY(memory, double, filters->islands.owned, size);
    filter_batch_keep(filters, &filter_run->resumable, "maps", transport->weights, size);
    resumable_add_field(&filter_run->resumable,
                        (CheckpointField){"lessons", &transport->lessons, .count = 1});
    filter_run->hooks = (FilterHooks){transport, .advance = advance, .conclude = conclude};
}
