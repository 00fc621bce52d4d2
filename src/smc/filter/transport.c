/* The optimal-transport filter of Al-Jarrah, Jin, Hosseini and Taghvaei. Each member is a point
 * made of its innovations and then its state. Whitening the points in that order removes from the
 * state what an ensemble Kalman update would, and a learnt map does the rest.
 *
 * Each rank that has a part of an ensemble trains the same map, on a sample from all its
 * islands. */
#include "kernel/linalg/small_dense.h"
#include "numerics/gaussian.h"
#include "policy/transport_map.h"
#include "smc/filter/shared_stages.h"

/* The first update trains longer by FIRST_ITERATION_FACTOR, which then halves at each update down
 * to 1. */
enum { MAX_POINTS = 16384, FIRST_ITERATION_FACTOR = 16 };

typedef struct {
    TransportMap *map;
    double *mean, *factor;   /* [width] and [width][width]: the sample's mean and Cholesky factor */
    double *datum, *scratch; /* [width] each; `datum` is the real data's point, whitened */
    float *point;            /* [the larger of the sample and an island][width] */
    double *weights;
} Workspace;

typedef struct {
    FilterRun *filter_run;
    int fields, observed, width;
    int sample_size; /* the members that each island adds to the sample */
    int time_index;
    double updates;       /* the times so far that had data */
    double *members;      /* [this rank's islands][args.memory_length] */
    double *sample;       /* [all islands][sample_size][width] */
    double *weights;      /* [this rank's islands][transport_map_weight_count] on the device */
    Workspace *workspace; /* [workers] */
} Transport;

static void read_member(const Transport *transport, int island, int lane, double *point) {
    const FilterBatch *filters = transport->filter_run->filters;
    const double *state =
        NK_ROW(transport->members, island - filters->islands.first, filters->args.memory_length) +
        filters->args.size;
    for (int i = 0; i < transport->width; i++)
        point[i] =
            NK_ROW(state, (i + transport->fields) % transport->width, filters->args.size)[lane];
}

static void whiten(const Transport *transport, const Workspace *workspace, double *point) {
    add_doubles(point, -1, workspace->mean, (size_t)transport->width);
    nk_whiten(workspace->factor, point, transport->width);
}

/* The fraction of the linear update to apply. If the data show a field's distance from its mean but
 * not its sign, that update would shift all modes one way, and the map would have to undo it
 * exactly. workspace->factor must still hold the covariance. */
static double linear_fraction(const Transport *transport, const Workspace *workspace,
                              const double *sample, int count) {
    int width = transport->width;
    double linear = 0;
    double quadratic = 0;
    for (int i = transport->observed; i < width; i++) {
        const double *covariance = NK_ROW(workspace->factor, i, width);
        double squares = 0;
        clear_doubles(workspace->scratch, (size_t)transport->observed);
        for (int k = 0; covariance[i] > 0 && k < count; k++) {
            const double *point = NK_ROW(sample, k, width);
            double excess =
                (point[i] - workspace->mean[i]) * (point[i] - workspace->mean[i]) / covariance[i] -
                1;
            squares += excess * excess;
            for (int j = 0; j < transport->observed; j++)
                workspace->scratch[j] += excess * (point[j] - workspace->mean[j]);
        }
        for (int j = 0; squares > 0 && j < transport->observed; j++) {
            double variance = workspace->factor[j * width + j];
            linear += variance > 0 ? covariance[j] * covariance[j] / (covariance[i] * variance) : 0;
            quadratic += variance > 0 ? workspace->scratch[j] * workspace->scratch[j] /
                                            (squares * count * variance)
                                      : 0;
        }
    }
    /* Precise data need exactly the whole update. So a quadratic dependence is ignored if it is
     * small, or no more than chance gives. */
    double excess =
        3 * (quadratic - 4.0 * transport->fields * transport->observed / count) / linear - 0.5;
    return excess > 0 ? 1 / (1 + 2 * excess * excess) : 1;
}

/* Whitens the sample in place, copies it to workspace->point, and sets workspace->datum. */
static void whiten_sample(const Transport *transport, const Workspace *workspace, double *sample,
                          int count) {
    size_t width = (size_t)transport->width;
    clear_doubles(workspace->factor, width * width);
    gaussian_add_scatter(transport->width, sample, width, count, 1.0 / count, workspace->mean,
                         workspace->factor);
    for (size_t i = 0; i < width; i++) /* Zero a variance that is only the mean's rounding error. */
        workspace->factor[i * width + i] *=
            workspace->factor[i * width + i] > 1e-24 * workspace->mean[i] * workspace->mean[i];
    double fraction = linear_fraction(transport, workspace, sample, count);
    for (size_t i = (size_t)transport->observed; i < width; i++)
        scale_doubles(NK_ROW(workspace->factor, i, width), fraction, (size_t)transport->observed);
    nk_cholesky_semidefinite(workspace->factor, transport->width);
    for (int k = 0; k < count; k++)
        whiten(transport, workspace, NK_ROW(sample, k, width));
    for (size_t i = 0; i < (size_t)count * width; i++)
        workspace->point[i] = (float)sample[i];
    clear_doubles(workspace->datum, width);
    whiten(transport, workspace, workspace->datum);
}

/* The map knows nothing of data outside the simulated range, so the real data are clamped to it. */
static void transport_island(const Transport *transport, const Workspace *workspace, int island,
                             const double *sample, int count) {
    const FilterBatch *filters = transport->filter_run->filters;
    int size = filters->args.size;
    int width = transport->width;
    int observed = transport->observed;
    for (int i = 0; i < observed; i++) {
        double low = 0;
        double high = 0;
        for (int k = 0; k < count; k++) {
            low = nestor_min(low, NK_ROW(sample, k, width)[i]);
            high = nestor_max(high, NK_ROW(sample, k, width)[i]);
        }
        for (int lane = 0; lane < size; lane++)
            NK_CELL(workspace->point, lane, width, i) =
                (float)nestor_min(nestor_max(workspace->datum[i], low), high);
    }
    for (int lane = 0; lane < size; lane++) {
        read_member(transport, island, lane, workspace->scratch);
        whiten(transport, workspace, workspace->scratch);
        for (int i = observed; i < width; i++)
            NK_ROW(workspace->point, lane, width)[i] = (float)workspace->scratch[i];
    }
    transport_map_apply(workspace->map, workspace->point, size);
    double *state =
        NK_ROW(transport->members, island - filters->islands.first, filters->args.memory_length) +
        size;
    copy_doubles(workspace->scratch, workspace->datum, (size_t)observed);
    for (int lane = 0; lane < size; lane++) {
        for (int i = observed; i < width; i++) {
            workspace->scratch[i] = NK_ROW(workspace->point, lane, width)[i];
            state[(size_t)(i - observed) * (size_t)size + (size_t)lane] =
                workspace->mean[i] +
                nk_dot(NK_ROW(workspace->factor, i, width), workspace->scratch, i + 1);
        }
    }
}

static void update(void *context, int worker, int offset) {
    const Transport *transport = context;
    const FilterBatch *filters = transport->filter_run->filters;
    const Backend *backend = filters->inference->backend;
    const Workspace *workspace = &transport->workspace[worker];
    FilterRunPlan plan = transport->filter_run->plan;
    int replicate = filter_run_local_replicates(transport->filter_run).first + offset;
    int first = (int)fmax(replicate * plan.islands - filters->islands.first, 0);
    int end = (int)fmin((replicate + 1) * plan.islands - filters->islands.first,
                        filters->islands.local_count);
    int count = plan.islands * transport->sample_size;
    size_t size = transport_map_weight_count(workspace->map);
    double *sample = NK_ROW(transport->sample, (size_t)replicate * (size_t)count, transport->width);
    NestorStream stream =
        inference_stream(filters->inference, 1 + (uint32_t)transport->time_index, replicate);
    uint64_t seed = nestor_random_seed(&stream);
    if (transport->updates == 0)
        transport_map_initialise(workspace->map, stream, workspace->weights);
    else
        backend->download(backend, workspace->weights, NK_ROW(transport->weights, first, size),
                          size * sizeof(double));
    whiten_sample(transport, workspace, sample, count);
    int iteration_factor = (int)fmax(FIRST_ITERATION_FACTOR * exp2(-transport->updates), 1);
    transport_map_train(
        workspace->map,
        (TransportTraining){workspace->point, count, iteration_factor * plan.iterations, seed},
        workspace->weights);
    for (int local = first; local < end; local++) {
        transport_island(transport, workspace, filters->islands.first + local, sample, count);
        backend->upload(backend, NK_ROW(transport->weights, local, size), workspace->weights,
                        size * sizeof(double));
    }
}

static void analyse(Transport *transport) {
    const FilterBatch *filters = transport->filter_run->filters;
    const Islands *islands = &filters->islands;
    const Backend *backend = filters->inference->backend;
    size_t bytes = (size_t)islands->local_count * filters->args.memory_length * sizeof(double);
    size_t length = (size_t)transport->sample_size * (size_t)transport->width;
    backend->download(backend, transport->members, filters->args.memory, bytes);
    for (int island = islands->first; island < islands->first + islands->local_count; island++)
        for (int lane = 0; lane < transport->sample_size; lane++)
            read_member(transport, island, lane,
                        NK_ROW(NK_ROW(transport->sample, island, length), lane, transport->width));
    islands_allgather(islands, transport->sample, length * sizeof(double));
    backend->run(backend, filter_run_local_replicates(transport->filter_run).count, update,
                 transport);
    backend->upload(backend, filters->args.memory, transport->members, bytes);
    transport->updates++;
}

static Status advance(void *self, int time_index, int end) {
    Transport *transport = self;
    const FilterBatch *filters = transport->filter_run->filters;
    transport->time_index = time_index;
    (void)end;
    TRY(ensemble_forecast(filters, time_index));
    if (!filters->inference->series->point[time_index].unobserved)
        analyse(transport);
    filter_batch_run(filters, KERNEL_ensemble_analysis, time_index, time_index);
    return STATUS_OK;
}

/* The transport filter gives no likelihood. */
static Status finish(void *self) {
    FilterRun *filter_run = ((Transport *)self)->filter_run;
    filter_run->log_likelihood = (LogMean){NAN, NAN};
    nk_fill(filter_run->log_likelihoods, NAN, filter_run->plan.replicates);
    for (int time_index = 0; time_index < filter_run->bands.times; time_index++)
        *NK_ROW(filter_run->by_time, time_index, 2) = NAN;
    return STATUS_OK;
}

static void attach(Memory *memory, FilterRun *filter_run) {
    const FilterBatch *filters = filter_run->filters;
    FilterRunPlan plan = filter_run->plan;
    int fields = filter_run->bands.state_fields;
    int width = filter_run->bands.columns;
    int sample_size = (int)fmin(plan.size, ceil((double)MAX_POINTS / plan.islands));
    int workers =
        (int)fmax(fmin(memory->backend->workers, filter_run_local_replicates(filter_run).count), 1);
    Transport *transport = ARENA_NEW(memory->arena, Transport, 1);
    *transport = (Transport){filter_run,
                             fields,
                             width - fields,
                             width,
                             sample_size,
                             .members = HOST_ARRAY(memory, double, filters->islands.local_count,
                                                   filters->args.memory_length),
                             .sample = HOST_ARRAY(memory, double, filters->islands.total,
                                                  (size_t)sample_size *(size_t)width),
                             .workspace = ARENA_NEW(memory->arena, Workspace, workers)};
    for (Workspace *workspace = transport->workspace; workspace < transport->workspace + workers;
         workspace++) {
        TransportMap *map =
            transport_map_create(memory, transport->observed, fields, sample_size * plan.islands);
        *workspace = (Workspace){
            map,
            HOST_ARRAY(memory, double, 1, width),
            HOST_ARRAY(memory, double, width, width),
            HOST_ARRAY(memory, double, 1, width),
            HOST_ARRAY(memory, double, 1, width),
            HOST_ARRAY(memory, float, fmax(sample_size * plan.islands, plan.size), width),
            HOST_ARRAY(memory, double, 1, transport_map_weight_count(map))};
    }
    size_t size = transport_map_weight_count(transport->workspace->map);
    transport->weights = DEVICE_ARRAY(memory, double, filters->islands.local_count, size);
    filter_batch_checkpoint(filters, &filter_run->resumable, "maps", transport->weights, size);
    resumable_add_field(&filter_run->resumable,
                        (CheckpointField){"lessons", &transport->updates, .count = 1});
    filter_run->hooks = (FilterHooks){transport, .advance = advance, .finish = finish};
}

static void extend_shape(const Inference *inference, FilterBatchShape *shape) {
    shape->extra_rows = 2 * inference->series->observation_size;
}

const FilterMethod filter_transport = {
    "transport",
    FILTER_ENSEMBLE,
    KERNEL_ensemble_forecast,
    KERNELS_ENSEMBLE,
    LIKELIHOOD_ABSENT,
    .needs = ENSEMBLE_NEEDS,
    .needs_hidden_state = true,
    .defaults = {.particles = 1024, .island_size = 256, .iterations = 64},
    .extend_shape = extend_shape,
    .attach = attach};
