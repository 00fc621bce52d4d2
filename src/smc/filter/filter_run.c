#include "smc/filter/filter_run.h"

#include "comm/comm.h"

/* The times in a block. Islands interact only between blocks. */
enum { SHORT_BLOCK = 8, LONG_BLOCK = 32 };

/* The iterated smoother has converged when no mean moves by this fraction of its sd. */
static const double TOLERANCE = 1e-5;

static bool is_kalman(const FilterRun *filter_run) {
    return filter_run->filters->args.size == 0;
}

static int series_length(const FilterRun *filter_run) {
    return filter_run->filters->args.series.length;
}

static size_t summary_length(const FilterRun *filter_run) {
    return nk_summary_length(filter_run->bands.columns, filter_run->filters->args.sample_size);
}

/* The context in which the root pools the step summaries of a block that starts at `first`. */
typedef struct {
    const FilterRun *filter_run;
    int first;
    unsigned parts;
} Collection;

/* Sets the normalised weights of one filter's islands, from their likelihoods so far if `forward`,
 * and otherwise from their latest. Returns the filter's log likelihood, and adds its ESS to
 * *ess. */
static double weigh_islands(const FilterRun *filter_run, StepSummaries summaries, int filter,
                            bool forward, double *weight, double *ess) {
    int islands = filter_run->plan.islands;
    double inverse_ess = 0;
    for (int i = filter * islands; i < (filter + 1) * islands; i++)
        weight[i] = forward
                        ? NK_ROW(summaries.summary, i, summaries.stride)[NK_SUMMARY_LOG_LIKELIHOOD]
                        : filter_run->filters->status[i].log_likelihood;
    double peak = -INFINITY;
    double total = 0;
    for (int i = filter * islands; i < (filter + 1) * islands; i++)
        peak = fmax(peak, weight[i]);
    for (int i = filter * islands; i < (filter + 1) * islands; i++)
        total += weight[i] = weight[i] > -INFINITY ? exp(weight[i] - peak) : 0;
    for (int i = filter * islands; total > 0 && i < (filter + 1) * islands; i++) {
        weight[i] /= total;
        inverse_ess +=
            weight[i] * weight[i] / NK_ROW(summaries.summary, i, summaries.stride)[NK_SUMMARY_ESS];
    }
    *ess += total > 0 ? filter_run->plan.size / inverse_ess : 0;
    return peak + log(total / islands);
}

static size_t sample_length(const FilterRun *filter_run) {
    return (size_t)(1 + filter_run->bands.state_fields) *
           (size_t)filter_run->filters->islands.total *
           (size_t)filter_run->filters->args.sample_size;
}

/* Each filter's weights in `summaries` must sum to one, unless its log likelihood is -inf. */
static Disagreement compare_filters(const FilterRun *filter_run, StepSummaries summaries,
                                    const double *log_likelihood) {
    Disagreement worst = {0, 0};
    for (int field = 0; field < filter_run->bands.state_fields; field++) {
        double count = 0;
        double mean = 0;
        double between = 0;
        double within = 0;
        for (int i = 0; i < filter_run->plan.replicates; i++) {
            if (log_likelihood[i] == -INFINITY)
                continue;
            StepSummaries filter = summaries;
            double band[BAND_QUANTILES];
            filter.count = filter_run->plan.islands;
            filter.summary = NK_ROW(summaries.summary, i * filter.count, summaries.stride);
            filter.weight = NK_ROW(summaries.weight, i, filter.count);
            bands_pool_moments(band, filter, field);
            double deviation = band[BAND_MEAN] - mean;
            mean += deviation / ++count;
            between += deviation * (band[BAND_MEAN] - mean);
            within += band[BAND_SD] * band[BAND_SD];
        }
        between /= count - 1;
        /* The means of a field that has no noise still differ by rounding. */
        double fraction = between / (between + within / count + pow(1e-10 * mean, 2));
        if (fraction > worst.between_fraction)
            worst = (Disagreement){field, fraction};
    }
    return worst;
}

static void collect_time(void *context, int worker, int offset) {
    const Collection *collection = context;
    const FilterRun *filter_run = collection->filter_run;
    const NkFilterBatchArgs *args = &filter_run->filters->args;
    int count = filter_run->filters->islands.total;
    int replicates = filter_run->plan.replicates;
    int time_index = collection->first + offset;
    double *weight = NK_ROW(filter_run->filter_weight, worker, count + replicates);
    double *log_likelihood = weight + count;
    StepSummaries summaries = {count,
                               args->sample_size,
                               is_kalman(filter_run),
                               NK_ROW(filter_run->summary, offset, summary_length(filter_run)),
                               (size_t)args->block_length * summary_length(filter_run),
                               weight};
    double ess = 0;
    int alive = 0;
    for (int i = 0; i < replicates; i++) {
        log_likelihood[i] = weigh_islands(filter_run, summaries, i,
                                          collection->parts & COLLECT_LIKELIHOOD, weight, &ess);
        alive += log_likelihood[i] > -INFINITY;
    }
    if (collection->parts & COLLECT_LIKELIHOOD) {
        double *result = NK_ROW(filter_run->by_time, time_index, 2);
        result[0] = sample_log_mean_exp((Sample){log_likelihood, (size_t)replicates, 1}).value;
        result[1] = is_kalman(filter_run) ? NAN : ess / replicates;
    }
    if (!(collection->parts & COLLECT_STATES) ||
        filter_run->filters->inference->series->origin[time_index].kind == TIME_POINT_HIDDEN)
        return;
    if (alive > 1)
        filter_run->disagreement[time_index] =
            compare_filters(filter_run, summaries, log_likelihood);
    for (int i = 0; alive > 0 && i < count; i++)
        weight[i] /= alive;
    bands_pool(
        &filter_run->bands, time_index, summaries,
        NK_ROW(filter_run->pooled_sample, worker, (size_t)count * (size_t)args->sample_size + 1));
    if (filter_run->sample)
        bands_copy_sample(&filter_run->bands, summaries,
                          NK_ROW(filter_run->sample, time_index, sample_length(filter_run)));
}

Status filter_run_collect(const FilterRun *filter_run, int first, int end, unsigned parts) {
    const FilterBatch *filters = filter_run->filters;
    const Backend *backend = filters->inference->backend;
    size_t bytes = (size_t)filters->args.block_length * summary_length(filter_run) * sizeof(double);
    TRY(filter_batch_gather_status(filters));
    backend->download(backend, filter_run->summary, filters->args.summary,
                      (size_t)filters->islands.local_count * bytes);
    islands_gather_on_root(&filters->islands, filter_run->summary, bytes);
    backend->run(backend, comm_is_root() ? end - first : 0, collect_time,
                 &(Collection){filter_run, first, parts});
    return STATUS_OK;
}

static Status smooth_block(const FilterRun *filter_run, int first, int end) {
    filter_batch_run(filter_run->filters,
                     is_kalman(filter_run) ? KERNEL_kalman_smooth : KERNEL_backward_pass, first,
                     end);
    return filter_run_collect(filter_run, first, end, COLLECT_STATES);
}

static Status forward_step(FilterRun *filter_run) {
    int first = (int)filter_run->state.forward;
    int end = (int)fmin(first + filter_run->filters->args.block_length, series_length(filter_run));
    if (filter_run->hooks.advance)
        TRY(filter_run->hooks.advance(filter_run->hooks.self, first, end));
    else
        filter_batch_run(filter_run->filters, filter_run->filters->inference->method->kernel, first,
                         end);
    TRY(filter_run_collect(
        filter_run, first, end,
        COLLECT_LIKELIHOOD | (filter_run->plan.smoothing == SMOOTHING_NONE ? COLLECT_STATES : 0)));
    filter_run->state.forward = end;
    return filter_run->resampler.islands > 1 && end < series_length(filter_run)
               ? island_resampler_run(&filter_run->resampler, end, filter_run->variance)
               : STATUS_OK;
}

/* Smooths the times that are at least `lag` behind the filter, or all of them once it has
 * finished. */
static Status fixed_lag_step(FilterRun *filter_run) {
    int times = series_length(filter_run);
    int ready = filter_run->state.forward == times
                    ? times
                    : (int)filter_run->state.forward - filter_run->plan.lag;
    while (filter_run->state.backward < ready) {
        int end =
            (int)fmin(filter_run->state.backward + filter_run->filters->args.block_length, ready);
        TRY(smooth_block(filter_run, (int)filter_run->state.backward, end));
        filter_run->state.backward = end;
    }
    return STATUS_OK;
}

/* The iterated smoother is Gauss-Newton. Its damping rises whenever a pass has not shrunk the
 * change in the means. */
static void end_pass(FilterRun *filter_run) {
    double change = filter_run->filters->status[0].max_change;
    bool worse = filter_run->state.pass > 1 && change > 0.9 * filter_run->state.change;
    filter_run->state.damping =
        worse ? fmin(0.5 + 0.5 * filter_run->state.damping, 0.9) : filter_run->state.damping;
    filter_run->state.change = change;
    if (++filter_run->state.pass < filter_run->plan.max_passes && change > TOLERANCE)
        filter_run->state.forward = filter_run->state.backward = 0;
}

static Status backward_step(FilterRun *filter_run) {
    int end = series_length(filter_run) - (int)filter_run->state.backward;
    int first = (int)fmax(end - filter_run->filters->args.block_length, 0);
    TRY(smooth_block(filter_run, first, end));
    filter_run->state.backward += end - first;
    if (first == 0 && filter_run->plan.max_passes > 1)
        end_pass(filter_run);
    return STATUS_OK;
}

static Status step(void *self) {
    FilterRun *filter_run = self;
    filter_run->filters->args.options.kalman.relinearises = filter_run->state.pass > 0;
    filter_run->filters->args.options.kalman.damping = filter_run->state.damping;
    if (filter_run->state.forward == series_length(filter_run))
        return filter_run->hooks.extra_step ? filter_run->hooks.extra_step(filter_run->hooks.self)
                                            : backward_step(filter_run);
    TRY(forward_step(filter_run));
    return filter_run->plan.smoothing == SMOOTHING_FIXED_LAG ? fixed_lag_step(filter_run)
                                                             : STATUS_OK;
}

static double progress(const void *self) {
    const FilterRun *filter_run = self;
    if (filter_run->hooks.extra_step)
        return 0.25 * filter_run->state.forward / series_length(filter_run) +
               0.75 * filter_run->hooks.progress(filter_run->hooks.self);
    double done = filter_run->plan.smoothing == SMOOTHING_NONE
                      ? filter_run->state.forward
                      : 0.5 * (filter_run->state.forward + filter_run->state.backward);
    return done / series_length(filter_run);
}

Status filter_run_finish(FilterRun *filter_run) {
    const FilterBatch *filters = filter_run->filters;
    FilterRunPlan plan = filter_run->plan;
    TRY(filter_batch_gather_status(filters));
    for (int i = 0; i < plan.replicates; i++) {
        Sample islands = {&NK_ROW(filters->status, i, plan.islands)->log_likelihood,
                          (size_t)plan.islands, sizeof(NkFilterStatus) / sizeof(double)};
        filter_run->log_likelihoods[i] = sample_log_mean_exp(islands).value;
    }
    filter_run->log_likelihood =
        sample_log_mean_exp((Sample){filter_run->log_likelihoods, (size_t)plan.replicates, 1});
    if (!inference_is_noisy(filters->inference))
        filter_run->log_likelihood.standard_error = 0;
    else if (plan.replicates == 1 && filter_run->resampler.islands > 1)
        filter_run->log_likelihood.standard_error =
            sqrt(filter_run->variance[0] + island_resampler_variance(&filter_run->resampler, 0));
    filter_run->converged = plan.max_passes <= 1 || filter_run->state.change <= TOLERANCE;
    TRY(filter_run->hooks.finish ? filter_run->hooks.finish(filter_run->hooks.self) : STATUS_OK);
    if (!filter_run->path)
        return STATUS_OK;
    size_t length = inference_path_length(filters->inference);
    for (int first = 0; first < plan.paths; first += plan.replicates) {
        double *path = NK_ROW(filter_run->path, first, length);
        if (is_kalman(filter_run)) {
            filter_run_prepare(filters, 1 + (uint32_t)first);
            filter_batch_run(filters, KERNEL_kalman_draw, 0, series_length(filter_run));
        }
        filter_batch_fetch(filters, filters->args.path, length, path);
        for (size_t i = 0; i < length * (size_t)plan.replicates; i++)
            path[i] = filter_run->log_likelihoods[i / length] > -INFINITY ? path[i] : NAN;
    }
    return STATUS_OK;
}

/* The quantiles come from a sample of the particles; this returns each filter's part of it. The
 * root alone pools it, so for a filter that is large enough to be spread over ranks it is a small
 * fraction. */
static int summary_sample_size(int filters, int size) {
    double all = (double)filters * size;
    double each = fmax(fmin(fmax(all / 32, 1024), 3072), fmin(all / 512, 32768)) / filters;
    return each < NK_VECTOR ? (int)ceil(each) : (int)fmin(round_up_to_vector(each - 4), size);
}

static FilterBatchShape shape_for(const Inference *inference, FilterRunPlan plan) {
    bool kalman = inference->method->kind == FILTER_KALMAN;
    int count = plan.replicates * plan.islands;
    int block_length = inference->method->kind == FILTER_ENSEMBLE ? 1
                       : plan.islands > 1 || problem_output_columns(inference->problem) > 16
                           ? SHORT_BLOCK
                           : LONG_BLOCK;
    int times = inference->series->length;
    int depth = plan.smoothing == SMOOTHING_FIXED_INTERVAL ? times
                : plan.smoothing == SMOOTHING_FIXED_LAG
                    ? (int)fmin((double)plan.lag + block_length, times)
                    : 0;
    bool sampled = !kalman && (plan.levels.count > 0 || plan.keeps_sample);
    return filter_method_shape(
        inference,
        (FilterBatchShape){.count = count,
                           .size = plan.size,
                           .block_length = block_length,
                           .sample_size = sampled ? summary_sample_size(count, plan.size) : 0,
                           .depth = depth,
                           .paths = plan.size,
                           .keeps_path = plan.smoothing == SMOOTHING_FIXED_INTERVAL});
}

NkRange filter_run_local_replicates(const FilterRun *filter_run) {
    const Islands *layout = &filter_run->filters->islands;
    int first = layout->first / filter_run->plan.islands;
    int last = (layout->first + layout->local_count - 1) / filter_run->plan.islands;
    return (NkRange){first, layout->local_count > 0 ? last - first + 1 : 0};
}

void filter_run_prepare(const FilterBatch *filters, uint32_t round) {
    double unconstrained[PROBLEM_MAX_UNKNOWNS] = {0};
    transform_given_values(filters->inference->problem, unconstrained);
    for (int i = 0; i < filters->islands.total; i++)
        filter_batch_set_parameters(filters, i, 0, unconstrained);
    filter_batch_set_keys(filters, round, 0);
    filter_batch_upload(filters);
}

static void add_checkpoint_fields(FilterRun *filter_run, Memory *memory) {
    Resumable *resumable = &filter_run->resumable;
    const FilterBatch *filters = filter_run->filters;
    const NkFilterBatchArgs *args = &filters->args;
    RESUMABLE_STATE(resumable, &filter_run->state);
    filter_run->variance =
        resumable_array(resumable, memory, "variance", (size_t)filter_run->plan.replicates);
    filter_run->by_time =
        resumable_array(resumable, memory, "by_row", 2 * (size_t)filter_run->bands.times);
    filter_run->disagreement = HOST_ARRAY(memory, Disagreement, 1, filter_run->bands.times);
    resumable_add_field(resumable,
                        (CheckpointField){"disagreement", (double *)filter_run->disagreement,
                                          .count = 2 * (size_t)filter_run->bands.times,
                                          .optional = true});
    resumable_add_field(resumable, (CheckpointField){"bands", filter_run->bands.value,
                                                     .count = bands_length(&filter_run->bands)});
    filter_batch_checkpoint(filters, resumable, is_kalman(filter_run) ? "factor" : "swarms",
                            args->memory, args->memory_length);
    filter_batch_checkpoint(filters, resumable, "standing", args->status,
                            sizeof(NkFilterStatus) / sizeof(double));
    filter_batch_checkpoint(filters, resumable, "history", args->history,
                            (size_t)args->depth * args->frame_length);
    filter_batch_checkpoint(filters, resumable, "path", args->path,
                            args->path ? inference_path_length(filters->inference) : 0);
}

FilterRun *filter_run_create(Memory *memory, Inference *inference, FilterRunPlan plan) {
    FilterBatchShape shape = shape_for(inference, plan);
    plan.paths = shape.kalman ? plan.paths : plan.replicates;
    FilterBatch *filters = filter_batch_create(memory, inference, shape);
    filters->args.options.backward.lag = plan.smoothing == SMOOTHING_FIXED_LAG ? plan.lag : 0;
    filters->args.options.backward.metropolis_steps = plan.metropolis_steps;
    FilterRun *filter_run = ARENA_NEW(memory->arena, FilterRun, 1);
    *filter_run = (FilterRun){.resumable = {.self = filter_run, .step = step, .progress = progress},
                              .plan = plan,
                              .filters = filters,
                              .bands = bands_create(memory, inference->problem, plan.levels),
                              .log_likelihoods = HOST_ARRAY(memory, double, 1, plan.replicates)};
    if (plan.islands > 1 && inference->method->kind != FILTER_ENSEMBLE)
        filter_run->resampler =
            island_resampler_create(memory, filters, plan.islands, plan.interaction);
    int workers = comm_is_root() ? memory->backend->workers : 0;
    filter_run->summary =
        HOST_ARRAY(memory, double, comm_is_root() ? shape.count : filters->islands.local_count,
                   (size_t)shape.block_length *summary_length(filter_run));
    filter_run->filter_weight = HOST_ARRAY(memory, double, workers, shape.count + plan.replicates);
    filter_run->pooled_sample = HOST_ARRAY(memory, WeightedValue, workers,
                                           (size_t)shape.count * (size_t)shape.sample_size + 1);
    if (shape.keeps_path)
        filter_run->path =
            HOST_ARRAY(memory, double, (size_t)plan.paths *(size_t)inference->series->length,
                       filter_run->bands.columns);
    add_checkpoint_fields(filter_run, memory);
    if (plan.keeps_sample && shape.sample_size > 0)
        filter_run->sample =
            resumable_array(&filter_run->resumable, memory, "sample",
                            (size_t)filter_run->bands.times * sample_length(filter_run));
    if (inference->method->attach)
        inference->method->attach(memory, filter_run);
    if (plan.attach)
        plan.attach(memory, filter_run);
    if (!memory->counting)
        filter_run_prepare(filters, 1);
    return filter_run;
}
