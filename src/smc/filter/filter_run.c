#include "smc/filter/filter_run.h"

#include "comm/comm.h"
#include "smc/filter/hooks.h"

/* Islands run this many rows between one meeting and the next. */
enum { BETWEEN_MEETINGS = 8, LONGEST_STRETCH = 32 };

/* The iterated smoother has converged when no mean moves by this share of its sd. */
static const double SETTLED = 1e-5;

static bool is_kalman(const Tracking *tracking) {
    return tracking->swarms->args.size == 0;
}

static int rows_of(const Tracking *tracking) {
    return tracking->swarms->args.record.rows;
}

static size_t sketch_length(const Tracking *tracking) {
    return nk_sketch_length(tracking->bands.columns, tracking->swarms->args.sample);
}

/* What the root makes of the sketches of rows from `first`. */
typedef struct {
    const Tracking *tracking;
    int first;
    unsigned parts;
} Digestion;

/* Shares out one filter's weight among its islands. Returns its log likelihood, and adds its ESS.
 */
static double share_out(const Tracking *tracking, Sketches sketches, int filter, bool forward,
                        double *share, double *ess) {
    int islands = tracking->plan.islands;
    double load = 0;
    for (int i = filter * islands; i < (filter + 1) * islands; i++)
        share[i] = forward ? NK_ROW(sketches.sketch, i, sketches.stride)[NK_SKETCH_LOG_LIKELIHOOD]
                           : tracking->swarms->standing[i].log_likelihood;
    double peak = -INFINITY;
    double total = 0;
    for (int i = filter * islands; i < (filter + 1) * islands; i++)
        peak = fmax(peak, share[i]);
    for (int i = filter * islands; i < (filter + 1) * islands; i++)
        total += share[i] = share[i] > -INFINITY ? exp(share[i] - peak) : 0;
    for (int i = filter * islands; total > 0 && i < (filter + 1) * islands; i++) {
        share[i] /= total;
        load += share[i] * share[i] / NK_ROW(sketches.sketch, i, sketches.stride)[NK_SKETCH_ESS];
    }
    *ess += total > 0 ? tracking->plan.size / load : 0;
    return peak + log(total / islands);
}

static size_t sample_length(const Tracking *tracking) {
    return (size_t)(1 + tracking->bands.state_fields) * (size_t)tracking->swarms->islands.total *
           (size_t)tracking->swarms->args.sample;
}

/* Each filter's shares in `sketches` sum to one, unless its log likelihood is -inf. */
static Disagreement compare_filters(const Tracking *tracking, Sketches sketches,
                                    const double *log_likelihood) {
    Disagreement most = {0, 0};
    for (int field = 0; field < tracking->bands.state_fields; field++) {
        double count = 0;
        double mean = 0;
        double between = 0;
        double within = 0;
        for (int i = 0; i < tracking->plan.replicates; i++) {
            if (log_likelihood[i] == -INFINITY)
                continue;
            Sketches own = sketches;
            double band[BAND_QUANTILES];
            own.count = tracking->plan.islands;
            own.sketch = NK_ROW(sketches.sketch, i * own.count, sketches.stride);
            own.share = NK_ROW(sketches.share, i, own.count);
            bands_pool_moments(band, own, field);
            double deviation = band[BAND_MEAN] - mean;
            mean += deviation / ++count;
            between += deviation * (band[BAND_MEAN] - mean);
            within += band[BAND_SD] * band[BAND_SD];
        }
        between /= count - 1;
        /* The means of a field that has no noise still differ by rounding. */
        double share = between / (between + within / count + pow(1e-10 * mean, 2));
        if (share > most.between_share)
            most = (Disagreement){field, share};
    }
    return most;
}

static void digest_row(void *context, int worker, int offset) {
    const Digestion *digestion = context;
    const Tracking *tracking = digestion->tracking;
    const NkSwarmArgs *args = &tracking->swarms->args;
    int count = tracking->swarms->islands.total;
    int replicates = tracking->plan.replicates;
    int row = digestion->first + offset;
    double *share = NK_ROW(tracking->share, worker, count + replicates);
    double *replicate = share + count;
    Sketches sketches = {count,
                         args->sample,
                         is_kalman(tracking),
                         NK_ROW(tracking->sketch, offset, sketch_length(tracking)),
                         (size_t)args->stretch * sketch_length(tracking),
                         share};
    double ess = 0;
    int alive = 0;
    for (int i = 0; i < replicates; i++) {
        replicate[i] =
            share_out(tracking, sketches, i, digestion->parts & DIGEST_LIKELIHOOD, share, &ess);
        alive += replicate[i] > -INFINITY;
    }
    if (digestion->parts & DIGEST_LIKELIHOOD) {
        double *figures = NK_ROW(tracking->by_row, row, 2);
        figures[0] = sample_log_mean((Sample){replicate, (size_t)replicates, 1}).value;
        figures[1] = is_kalman(tracking) ? NAN : ess / replicates;
    }
    if (!(digestion->parts & DIGEST_STATES) ||
        tracking->swarms->inference->record->origin[row].kind == ROW_HIDDEN)
        return;
    if (alive > 1)
        tracking->disagreement[row] = compare_filters(tracking, sketches, replicate);
    for (int i = 0; alive > 0 && i < count; i++)
        share[i] /= alive;
    bands_pool(&tracking->bands, row, sketches,
               NK_ROW(tracking->room, worker, (size_t)count * (size_t)args->sample + 1));
    if (tracking->sample)
        bands_copy_sample(&tracking->bands, sketches,
                          NK_ROW(tracking->sample, row, sample_length(tracking)));
}

Status tracking_digest(const Tracking *tracking, int first, int end, unsigned parts) {
    const Swarms *swarms = tracking->swarms;
    const Backend *backend = swarms->inference->backend;
    size_t bytes = (size_t)swarms->args.stretch * sketch_length(tracking) * sizeof(double);
    TRY(swarms_confer(swarms));
    backend->download(backend, tracking->sketch, swarms->args.sketch,
                      (size_t)swarms->islands.owned * bytes);
    islands_gather_on_root(&swarms->islands, tracking->sketch, bytes);
    backend->run(backend, comm_is_root() ? end - first : 0, digest_row,
                 &(Digestion){tracking, first, parts});
    return STATUS_OK;
}

static Status look_back(const Tracking *tracking, int first, int end) {
    swarms_run(tracking->swarms, is_kalman(tracking) ? KERNEL_kalman_smooth : KERNEL_swarm_retrace,
               first, end);
    return tracking_digest(tracking, first, end, DIGEST_STATES);
}

static Status go_forward(Tracking *tracking) {
    int first = (int)tracking->tally.forward;
    int end = (int)fmin(first + tracking->swarms->args.stretch, rows_of(tracking));
    if (tracking->rider.advance)
        TRY(tracking->rider.advance(tracking->rider.self, first, end));
    else
        swarms_run(tracking->swarms, engine_traits[tracking->swarms->inference->engine].kernel,
                   first, end);
    TRY(tracking_digest(tracking, first, end,
                        DIGEST_LIKELIHOOD |
                            (tracking->plan.look == LOOK_FILTERED ? DIGEST_STATES : 0)));
    tracking->tally.forward = end;
    return tracking->mixer.islands > 1 && end < rows_of(tracking)
               ? mixer_mix(&tracking->mixer, end, tracking->variance)
               : STATUS_OK;
}

/* The rows that the filter has left far enough behind. */
static Status follow_behind(Tracking *tracking) {
    int rows = rows_of(tracking);
    int ripe =
        tracking->tally.forward == rows ? rows : (int)tracking->tally.forward - tracking->plan.lag;
    while (tracking->tally.backward < ripe) {
        int end = (int)fmin(tracking->tally.backward + tracking->swarms->args.stretch, ripe);
        TRY(look_back(tracking, (int)tracking->tally.backward, end));
        tracking->tally.backward = end;
    }
    return STATUS_OK;
}

/* Gauss-Newton, with shorter steps whenever a pass has not brought the means closer. */
static void end_pass(Tracking *tracking) {
    double change = tracking->swarms->standing[0].scale;
    bool worse = tracking->tally.pass > 1 && change > 0.9 * tracking->tally.change;
    tracking->tally.damping =
        worse ? fmin(0.5 + 0.5 * tracking->tally.damping, 0.9) : tracking->tally.damping;
    tracking->tally.change = change;
    if (++tracking->tally.pass < tracking->plan.passes && change > SETTLED)
        tracking->tally.forward = tracking->tally.backward = 0;
}

static Status go_back(Tracking *tracking) {
    int end = rows_of(tracking) - (int)tracking->tally.backward;
    int first = (int)fmax(end - tracking->swarms->args.stretch, 0);
    TRY(look_back(tracking, first, end));
    tracking->tally.backward += end - first;
    if (first == 0 && tracking->plan.passes > 1)
        end_pass(tracking);
    return STATUS_OK;
}

static Status step(void *self) {
    Tracking *tracking = self;
    tracking->swarms->args.relinearises = tracking->tally.pass > 0;
    tracking->swarms->args.damping = tracking->tally.damping;
    if (tracking->tally.forward == rows_of(tracking))
        return tracking->rider.sequel ? tracking->rider.sequel(tracking->rider.self)
                                      : go_back(tracking);
    TRY(go_forward(tracking));
    return tracking->plan.look == LOOK_LAGGED ? follow_behind(tracking) : STATUS_OK;
}

static double progress(const void *self) {
    const Tracking *tracking = self;
    if (tracking->rider.sequel)
        return 0.25 * tracking->tally.forward / rows_of(tracking) +
               0.75 * tracking->rider.progress(tracking->rider.self);
    double done = tracking->plan.look == LOOK_FILTERED
                      ? tracking->tally.forward
                      : 0.5 * (tracking->tally.forward + tracking->tally.backward);
    return done / rows_of(tracking);
}

Status tracking_conclude(Tracking *tracking) {
    const Swarms *swarms = tracking->swarms;
    TrackingPlan plan = tracking->plan;
    TRY(swarms_confer(swarms));
    for (int i = 0; i < plan.replicates; i++) {
        Sample islands = {&NK_ROW(swarms->standing, i, plan.islands)->log_likelihood,
                          (size_t)plan.islands, sizeof(NkStanding) / sizeof(double)};
        tracking->replicate[i] = sample_log_mean(islands).value;
    }
    tracking->log_likelihood =
        sample_log_mean((Sample){tracking->replicate, (size_t)plan.replicates, 1});
    if (!inference_is_noisy(swarms->inference))
        tracking->log_likelihood.standard_error = 0;
    else if (plan.replicates == 1 && tracking->mixer.islands > 1)
        tracking->log_likelihood.standard_error =
            sqrt(tracking->variance[0] + mixer_unevenness(&tracking->mixer, 0));
    tracking->converged = plan.passes <= 1 || tracking->tally.change <= SETTLED;
    TRY(tracking->rider.conclude ? tracking->rider.conclude(tracking->rider.self) : STATUS_OK);
    if (!tracking->path)
        return STATUS_OK;
    size_t length = inference_path_length(swarms->inference);
    for (int first = 0; first < plan.paths; first += plan.replicates) {
        double *path = NK_ROW(tracking->path, first, length);
        if (is_kalman(tracking)) {
            tracking_place(swarms, 1 + (uint32_t)first);
            swarms_run(swarms, KERNEL_kalman_draw, 0, rows_of(tracking));
        }
        swarms_fetch(swarms, swarms->args.path, length, path);
        for (size_t i = 0; i < length * (size_t)plan.replicates; i++)
            path[i] = tracking->replicate[i / length] > -INFINITY ? path[i] : NAN;
    }
    return STATUS_OK;
}

/* A share of the particles give the quantiles. The root alone pools them, so for a filter that is
 * large enough to be spread over ranks the share is small. */
static int sample_of_a_swarm(int swarms, int size) {
    double all = (double)swarms * size;
    double each = fmax(fmin(fmax(all / 32, 1024), 3072), fmin(all / 512, 32768)) / swarms;
    return each < NK_VECTOR ? (int)ceil(each) : (int)fmin(whole_vectors(each - 4), size);
}

static SwarmShape shape_for(const Inference *inference, TrackingPlan plan) {
    bool kalman = engine_is_kalman(inference->engine);
    int count = plan.replicates * plan.islands;
    int stretch = engine_is_ensemble(inference->engine)                          ? 1
                  : plan.islands > 1 || problem_columns(inference->problem) > 16 ? BETWEEN_MEETINGS
                                                                                 : LONGEST_STRETCH;
    int rows = inference->record->rows;
    int depth = plan.look == LOOK_WHOLE    ? rows
                : plan.look == LOOK_LAGGED ? (int)fmin((double)plan.lag + stretch, rows)
                                           : 0;
    bool sampled = !kalman && (plan.levels.count > 0 || plan.keeps_sample);
    return engine_shape(inference,
                        (SwarmShape){.count = count,
                                     .size = plan.size,
                                     .stretch = stretch,
                                     .sample = sampled ? sample_of_a_swarm(count, plan.size) : 0,
                                     .depth = depth,
                                     .paths = plan.size,
                                     .keeps_path = plan.look == LOOK_WHOLE});
}

NkRun tracking_own_replicates(const Tracking *tracking) {
    const Islands *dealt = &tracking->swarms->islands;
    int first = dealt->first / tracking->plan.islands;
    int last = (dealt->first + dealt->owned - 1) / tracking->plan.islands;
    return (NkRun){first, dealt->owned > 0 ? last - first + 1 : 0};
}

void tracking_place(const Swarms *swarms, uint32_t round) {
    double position[PROBLEM_MOST_UNKNOWNS] = {0};
    position_take_values(swarms->inference->problem, position);
    for (int i = 0; i < swarms->islands.total; i++)
        swarms_place(swarms, i, 0, position);
    swarms_name(swarms, round, 0);
    swarms_upload(swarms);
}

static void mount_rider(Memory *memory, Tracking *tracking) {
    static void (*const mount[ENGINES])(Memory *,
                                        Tracking *) = {[ENGINE_TWISTED] = twisted_mount,
                                                       [ENGINE_COUPLED] = coupled_mount,
                                                       [ENGINE_ENKF] = enkf_mount,
                                                       [ENGINE_TRANSPORT] = transport_mount};
    if (tracking->plan.look == LOOK_UNBIASED)
        unbiased_mount(memory, tracking);
    else if (mount[tracking->swarms->inference->engine])
        mount[tracking->swarms->inference->engine](memory, tracking);
}

static void keep_state(Tracking *tracking, Memory *memory) {
    Course *course = &tracking->course;
    const Swarms *swarms = tracking->swarms;
    const NkSwarmArgs *args = &swarms->args;
    COURSE_TALLY(course, &tracking->tally);
    tracking->variance =
        course_array(course, memory, "variance", (size_t)tracking->plan.replicates);
    tracking->by_row = course_array(course, memory, "by_row", 2 * (size_t)tracking->bands.rows);
    tracking->disagreement = HOST_ARRAY(memory, Disagreement, 1, tracking->bands.rows);
    course_keep(course, (Kept){"disagreement", (double *)tracking->disagreement,
                               .count = 2 * (size_t)tracking->bands.rows, .optional = true});
    course_keep(course,
                (Kept){"bands", tracking->bands.value, .count = bands_length(&tracking->bands)});
    swarms_keep(swarms, course, is_kalman(tracking) ? "factor" : "swarms", args->memory,
                args->length);
    swarms_keep(swarms, course, "standing", args->standing, sizeof(NkStanding) / sizeof(double));
    swarms_keep(swarms, course, "history", args->history, (size_t)args->depth * args->frame);
    swarms_keep(swarms, course, "path", args->path,
                args->path ? inference_path_length(swarms->inference) : 0);
}

Tracking *tracking_create(Memory *memory, Inference *inference, TrackingPlan plan) {
    SwarmShape shape = shape_for(inference, plan);
    plan.paths = shape.kalman ? plan.paths : plan.replicates;
    Swarms *swarms = swarms_create(memory, inference, shape);
    swarms->args.lag = plan.look == LOOK_LAGGED ? plan.lag : 0;
    swarms->args.moves = plan.moves;
    Tracking *tracking = ARENA_NEW(memory->arena, Tracking, 1);
    *tracking = (Tracking){.course = {.self = tracking, .step = step, .progress = progress},
                           .plan = plan,
                           .swarms = swarms,
                           .bands = bands_create(memory, inference->problem, plan.levels),
                           .replicate = HOST_ARRAY(memory, double, 1, plan.replicates)};
    if (plan.islands > 1 && !engine_is_ensemble(inference->engine))
        tracking->mixer = mixer_create(memory, swarms, plan.islands, plan.interaction);
    int workers = comm_is_root() ? memory->backend->workers : 0;
    tracking->sketch =
        HOST_ARRAY(memory, double, comm_is_root() ? shape.count : swarms->islands.owned,
                   (size_t)shape.stretch *sketch_length(tracking));
    tracking->share = HOST_ARRAY(memory, double, workers, shape.count + plan.replicates);
    tracking->room =
        HOST_ARRAY(memory, Weighted, workers, (size_t)shape.count * (size_t)shape.sample + 1);
    if (shape.keeps_path)
        tracking->path =
            HOST_ARRAY(memory, double, (size_t)plan.paths *(size_t)inference->record->rows,
                       tracking->bands.columns);
    keep_state(tracking, memory);
    if (plan.keeps_sample && shape.sample > 0)
        tracking->sample = course_array(&tracking->course, memory, "sample",
                                        (size_t)tracking->bands.rows * sample_length(tracking));
    mount_rider(memory, tracking);
    if (!memory->counting)
        tracking_place(swarms, 1);
    return tracking;
}
