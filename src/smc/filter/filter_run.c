#include "smc/filter/filter_run.h"

#include "comm/comm.h"
#include "smc/filter/hooks.h"

/* The times in a block. Islands interact only between blocks. */
enum { BETWEEN_MEETINGS = 8, LONGEST_STRETCH = 32 };

/* The iterated smoother has converged when no mean moves by this fraction of its sd. */
static const double SETTLED = 1e-5;

static bool is_kalman(const FilterRun *filter_run) {
    return filter_run->filters->args.size == 0;
}

static int rows_of(const FilterRun *filter_run) {
    return filter_run->filters->args.record.rows;
}

static size_t sketch_length(const FilterRun *filter_run) {
    return nk_sketch_length(filter_run->bands.columns, filter_run->filters->args.sample);
}

/* The context in which the root pools the step summaries of a block that starts at `first`. */
typedef struct {
    const FilterRun *filter_run;
    int first;
    unsigned parts;
} Digestion;

/* Sets the normalised weights of one filter's islands, from their likelihoods so far if `forward`,
 * and otherwise from their latest. Returns the filter's log likelihood, and adds its ESS to
 * *ess. */
static double share_out(const FilterRun *filter_run, Sketches sketches, int filter, bool forward,
                        double *share, double *ess) {
    int islands = filter_run->plan.islands;
    double load = 0;
    for (int i = filter * islands; i < (filter + 1) * islands; i++)
        share[i] = forward ? NK_ROW(sketches.sketch, i, sketches.stride)[NK_SKETCH_LOG_LIKELIHOOD]
                           : filter_run->filters->standing[i].log_likelihood;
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
    *ess += total > 0 ? filter_run->plan.size / load : 0;
    return peak + log(total / islands);
}

static size_t sample_length(const FilterRun *filter_run) {
    return (size_t)(1 + filter_run->bands.state_fields) *
           (size_t)filter_run->filters->islands.total * (size_t)filter_run->filters->args.sample;
}

/* Each filter's weights in `summaries` must sum to one, unless its log likelihood is -inf. */
static Disagreement compare_filters(const FilterRun *filter_run, Sketches sketches,
                                    const double *log_likelihood) {
    Disagreement most = {0, 0};
    for (int field = 0; field < filter_run->bands.state_fields; field++) {
        double count = 0;
        double mean = 0;
        double between = 0;
        double within = 0;
        for (int i = 0; i < filter_run->plan.replicates; i++) {
            if (log_likelihood[i] == -INFINITY)
                continue;
            Sketches own = sketches;
            double band[BAND_QUANTILES];
            own.count = filter_run->plan.islands;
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
    const FilterRun *filter_run = digestion->filter_run;
    const NkFilterBatchArgs *args = &filter_run->filters->args;
    int count = filter_run->filters->islands.total;
    int replicates = filter_run->plan.replicates;
    int row = digestion->first + offset;
    double *share = NK_ROW(filter_run->share, worker, count + replicates);
    double *replicate = share + count;
    Sketches sketches = {count,
                         args->sample,
                         is_kalman(filter_run),
                         NK_ROW(filter_run->sketch, offset, sketch_length(filter_run)),
                         (size_t)args->stretch * sketch_length(filter_run),
                         share};
    double ess = 0;
    int alive = 0;
    for (int i = 0; i < replicates; i++) {
        replicate[i] =
            share_out(filter_run, sketches, i, digestion->parts & DIGEST_LIKELIHOOD, share, &ess);
        alive += replicate[i] > -INFINITY;
    }
    if (digestion->parts & DIGEST_LIKELIHOOD) {
        double *figures = NK_ROW(filter_run->by_row, row, 2);
        figures[0] = sample_log_mean((Sample){replicate, (size_t)replicates, 1}).value;
        figures[1] = is_kalman(filter_run) ? NAN : ess / replicates;
    }
    if (!(digestion->parts & DIGEST_STATES) ||
        filter_run->filters->inference->record->origin[row].kind == ROW_HIDDEN)
        return;
    if (alive > 1)
        filter_run->disagreement[row] = compare_filters(filter_run, sketches, replicate);
    for (int i = 0; alive > 0 && i < count; i++)
        share[i] /= alive;
    bands_pool(&filter_run->bands, row, sketches,
               NK_ROW(filter_run->room, worker, (size_t)count * (size_t)args->sample + 1));
    if (filter_run->sample)
        bands_copy_sample(&filter_run->bands, sketches,
                          NK_ROW(filter_run->sample, row, sample_length(filter_run)));
}

Status filter_run_digest(const FilterRun *filter_run, int first, int end, unsigned parts) {
    const FilterBatch *filters = filter_run->filters;
    const Backend *backend = filters->inference->backend;
    size_t bytes = (size_t)filters->args.stretch * sketch_length(filter_run) * sizeof(double);
    TRY(filter_batch_gather_status(filters));
    backend->download(backend, filter_run->sketch, filters->args.sketch,
                      (size_t)filters->islands.owned * bytes);
    islands_gather_on_root(&filters->islands, filter_run->sketch, bytes);
    backend->run(backend, comm_is_root() ? end - first : 0, digest_row,
                 &(Digestion){filter_run, first, parts});
    return STATUS_OK;
}

static Status look_back(const FilterRun *filter_run, int first, int end) {
    filter_batch_run(filter_run->filters,
                     is_kalman(filter_run) ? KERNEL_kalman_smooth : KERNEL_backward_pass, first,
                     end);
    return filter_run_digest(filter_run, first, end, DIGEST_STATES);
}

static Status go_forward(FilterRun *filter_run) {
    int first = (int)filter_run->tally.forward;
    int end = (int)fmin(first + filter_run->filters->args.stretch, rows_of(filter_run));
    if (filter_run->hooks.advance)
        TRY(filter_run->hooks.advance(filter_run->hooks.self, first, end));
    else
        filter_batch_run(filter_run->filters,
                         filter_traits[filter_run->filters->inference->method].kernel, first, end);
    TRY(filter_run_digest(filter_run, first, end,
                          DIGEST_LIKELIHOOD |
                              (filter_run->plan.look == SMOOTHING_NONE ? DIGEST_STATES : 0)));
    filter_run->tally.forward = end;
    return filter_run->resampler.islands > 1 && end < rows_of(filter_run)
               ? island_resampler_mix(&filter_run->resampler, end, filter_run->variance)
               : STATUS_OK;
}

/* Smooths the times that are at least `lag` behind the filter, or all of them once it has
 * finished. */
static Status follow_behind(FilterRun *filter_run) {
    int rows = rows_of(filter_run);
    int ripe = filter_run->tally.forward == rows
                   ? rows
                   : (int)filter_run->tally.forward - filter_run->plan.lag;
    while (filter_run->tally.backward < ripe) {
        int end = (int)fmin(filter_run->tally.backward + filter_run->filters->args.stretch, ripe);
        TRY(look_back(filter_run, (int)filter_run->tally.backward, end));
        filter_run->tally.backward = end;
    }
    return STATUS_OK;
}

/* The iterated smoother is Gauss-Newton. Its damping rises whenever a pass has not shrunk the
 * change in the means. */
static void end_pass(FilterRun *filter_run) {
    double change = filter_run->filters->standing[0].scale;
    bool worse = filter_run->tally.pass > 1 && change > 0.9 * filter_run->tally.change;
    filter_run->tally.damping =
        worse ? fmin(0.5 + 0.5 * filter_run->tally.damping, 0.9) : filter_run->tally.damping;
    filter_run->tally.change = change;
    if (++filter_run->tally.pass < filter_run->plan.passes && change > SETTLED)
        filter_run->tally.forward = filter_run->tally.backward = 0;
}

static Status go_back(FilterRun *filter_run) {
    int end = rows_of(filter_run) - (int)filter_run->tally.backward;
    int first = (int)fmax(end - filter_run->filters->args.stretch, 0);
    TRY(look_back(filter_run, first, end));
    filter_run->tally.backward += end - first;
    if (first == 0 && filter_run->plan.passes > 1)
        end_pass(filter_run);
    return STATUS_OK;
}

static Status step(void *self) {
    FilterRun *filter_run = self;
    filter_run->filters->args.relinearises = filter_run->tally.pass > 0;
    filter_run->filters->args.damping = filter_run->tally.damping;
    if (filter_run->tally.forward == rows_of(filter_run))
        return filter_run->hooks.sequel ? filter_run->hooks.sequel(filter_run->hooks.self)
                                        : go_back(filter_run);
    TRY(go_forward(filter_run));
    return filter_run->plan.look == SMOOTHING_FIXED_LAG ? follow_behind(filter_run) : STATUS_OK;
}

static double progress(const void *self) {
    const FilterRun *filter_run = self;
    if (filter_run->hooks.sequel)
        return 0.25 * filter_run->tally.forward / rows_of(filter_run) +
               0.75 * filter_run->hooks.progress(filter_run->hooks.self);
    double done = filter_run->plan.look == SMOOTHING_NONE
                      ? filter_run->tally.forward
                      : 0.5 * (filter_run->tally.forward + filter_run->tally.backward);
    return done / rows_of(filter_run);
}

Status filter_run_conclude(FilterRun *filter_run) {
    const FilterBatch *filters = filter_run->filters;
    FilterRunPlan plan = filter_run->plan;
    TRY(filter_batch_gather_status(filters));
    for (int i = 0; i < plan.replicates; i++) {
        Sample islands = {&NK_ROW(filters->standing, i, plan.islands)->log_likelihood,
                          (size_t)plan.islands, sizeof(NkFilterStatus) / sizeof(double)};
        filter_run->replicate[i] = sample_log_mean(islands).value;
    }
    filter_run->log_likelihood =
        sample_log_mean((Sample){filter_run->replicate, (size_t)plan.replicates, 1});
    if (!inference_is_noisy(filters->inference))
        filter_run->log_likelihood.standard_error = 0;
    else if (plan.replicates == 1 && filter_run->resampler.islands > 1)
        filter_run->log_likelihood.standard_error =
            sqrt(filter_run->variance[0] + island_resampler_unevenness(&filter_run->resampler, 0));
    filter_run->converged = plan.passes <= 1 || filter_run->tally.change <= SETTLED;
    TRY(filter_run->hooks.conclude ? filter_run->hooks.conclude(filter_run->hooks.self)
                                   : STATUS_OK);
    if (!filter_run->path)
        return STATUS_OK;
    size_t length = inference_path_length(filters->inference);
    for (int first = 0; first < plan.paths; first += plan.replicates) {
        double *path = NK_ROW(filter_run->path, first, length);
        if (is_kalman(filter_run)) {
            filter_run_place(filters, 1 + (uint32_t)first);
            filter_batch_run(filters, KERNEL_kalman_draw, 0, rows_of(filter_run));
        }
        filter_batch_fetch(filters, filters->args.path, length, path);
        for (size_t i = 0; i < length * (size_t)plan.replicates; i++)
            path[i] = filter_run->replicate[i / length] > -INFINITY ? path[i] : NAN;
    }
    return STATUS_OK;
}

/* The quantiles come from a sample of the particles; this returns each filter's part of it. The
 * root alone pools it, so for a filter that is large enough to be spread over ranks it is a small
 * fraction. */
static int sample_of_a_swarm(int filters, int size) {
    double all = (double)filters * size;
    double each = fmax(fmin(fmax(all / 32, 1024), 3072), fmin(all / 512, 32768)) / filters;
    return each < NK_VECTOR ? (int)ceil(each) : (int)fmin(whole_vectors(each - 4), size);
}

static FilterBatchShape shape_for(const Inference *inference, FilterRunPlan plan) {
    bool kalman = filter_method_is_kalman(inference->method);
    int count = plan.replicates * plan.islands;
    int stretch = filter_method_is_ensemble(inference->method)                   ? 1
                  : plan.islands > 1 || problem_columns(inference->problem) > 16 ? BETWEEN_MEETINGS
                                                                                 : LONGEST_STRETCH;
    int rows = inference->record->rows;
    int depth = plan.look == SMOOTHING_FIXED_INTERVAL ? rows
                : plan.look == SMOOTHING_FIXED_LAG    ? (int)fmin((double)plan.lag + stretch, rows)
                                                      : 0;
    bool sampled = !kalman && (plan.levels.count > 0 || plan.keeps_sample);
    return filter_method_shape(
        inference, (FilterBatchShape){.count = count,
                                      .size = plan.size,
                                      .stretch = stretch,
                                      .sample = sampled ? sample_of_a_swarm(count, plan.size) : 0,
                                      .depth = depth,
                                      .paths = plan.size,
                                      .keeps_path = plan.look == SMOOTHING_FIXED_INTERVAL});
}

NkRange filter_run_own_replicates(const FilterRun *filter_run) {
    const Islands *dealt = &filter_run->filters->islands;
    int first = dealt->first / filter_run->plan.islands;
    int last = (dealt->first + dealt->owned - 1) / filter_run->plan.islands;
    return (NkRange){first, dealt->owned > 0 ? last - first + 1 : 0};
}

void filter_run_place(const FilterBatch *filters, uint32_t round) {
    double position[PROBLEM_MAX_UNKNOWNS] = {0};
    position_take_values(filters->inference->problem, position);
    for (int i = 0; i < filters->islands.total; i++)
        filter_batch_place(filters, i, 0, position);
    filter_batch_name(filters, round, 0);
    filter_batch_upload(filters);
}

static void mount_rider(Memory *memory, FilterRun *filter_run) {
    static void (*const mount[FILTER_METHODS])(Memory *, FilterRun *) = {
        [FILTER_TWISTED] = twisted_mount,
        [FILTER_COUPLED] = coupled_mount,
        [FILTER_ENKF] = enkf_mount,
        [FILTER_TRANSPORT] = transport_mount};
    if (filter_run->plan.look == SMOOTHING_UNBIASED)
        unbiased_mount(memory, filter_run);
    else if (mount[filter_run->filters->inference->method])
        mount[filter_run->filters->inference->method](memory, filter_run);
}

static void keep_state(FilterRun *filter_run, Memory *memory) {
    Resumable *resumable = &filter_run->resumable;
    const FilterBatch *filters = filter_run->filters;
    const NkFilterBatchArgs *args = &filters->args;
    RESUMABLE_STATE(resumable, &filter_run->tally);
    filter_run->variance =
        resumable_array(resumable, memory, "variance", (size_t)filter_run->plan.replicates);
    filter_run->by_row =
        resumable_array(resumable, memory, "by_row", 2 * (size_t)filter_run->bands.rows);
    filter_run->disagreement = HOST_ARRAY(memory, Disagreement, 1, filter_run->bands.rows);
    resumable_add_field(resumable,
                        (CheckpointField){"disagreement", (double *)filter_run->disagreement,
                                          .count = 2 * (size_t)filter_run->bands.rows,
                                          .optional = true});
    resumable_add_field(resumable, (CheckpointField){"bands", filter_run->bands.value,
                                                     .count = bands_length(&filter_run->bands)});
    filter_batch_keep(filters, resumable, is_kalman(filter_run) ? "factor" : "swarms", args->memory,
                      args->length);
    filter_batch_keep(filters, resumable, "standing", args->standing,
                      sizeof(NkFilterStatus) / sizeof(double));
    filter_batch_keep(filters, resumable, "history", args->history,
                      (size_t)args->depth * args->frame);
    filter_batch_keep(filters, resumable, "path", args->path,
                      args->path ? inference_path_length(filters->inference) : 0);
}

FilterRun *filter_run_create(Memory *memory, Inference *inference, FilterRunPlan plan) {
    FilterBatchShape shape = shape_for(inference, plan);
    plan.paths = shape.kalman ? plan.paths : plan.replicates;
    FilterBatch *filters = filter_batch_create(memory, inference, shape);
    filters->args.lag = plan.look == SMOOTHING_FIXED_LAG ? plan.lag : 0;
    filters->args.moves = plan.moves;
    FilterRun *filter_run = ARENA_NEW(memory->arena, FilterRun, 1);
    *filter_run = (FilterRun){.resumable = {.self = filter_run, .step = step, .progress = progress},
                              .plan = plan,
                              .filters = filters,
                              .bands = bands_create(memory, inference->problem, plan.levels),
                              .replicate = HOST_ARRAY(memory, double, 1, plan.replicates)};
    if (plan.islands > 1 && !filter_method_is_ensemble(inference->method))
        filter_run->resampler =
            island_resampler_create(memory, filters, plan.islands, plan.interaction);
    int workers = comm_is_root() ? memory->backend->workers : 0;
    filter_run->sketch =
        HOST_ARRAY(memory, double, comm_is_root() ? shape.count : filters->islands.owned,
                   (size_t)shape.stretch *sketch_length(filter_run));
    filter_run->share = HOST_ARRAY(memory, double, workers, shape.count + plan.replicates);
    filter_run->room =
        HOST_ARRAY(memory, Weighted, workers, (size_t)shape.count * (size_t)shape.sample + 1);
    if (shape.keeps_path)
        filter_run->path =
            HOST_ARRAY(memory, double, (size_t)plan.paths *(size_t)inference->record->rows,
                       filter_run->bands.columns);
    keep_state(filter_run, memory);
    if (plan.keeps_sample && shape.sample > 0)
        filter_run->sample =
            resumable_array(&filter_run->resumable, memory, "sample",
                            (size_t)filter_run->bands.rows * sample_length(filter_run));
    mount_rider(memory, filter_run);
    if (!memory->counting)
        filter_run_place(filters, 1);
    return filter_run;
}
