/* The unbiased smoother (Jacob, Lindsten and Schon, 2020). Each replicate is a pair of coupled
 * chains of paths, and gives an unbiased estimate however few its particles. */
#include "kernel/filter/cpu_only_args.h"
#include "smc/smooth/smoothers.h"

/* Chains that take this many times the planned iterations to meet would give no usable estimate. */
enum { MAX_ITERATION_FACTOR = 20 };

typedef struct {
    FilterRun *filter_run;
    FilterBatch *chains; /* with their partners */
    struct {
        double done, finished;
    } state;
    double *met;      /* [replicates] the iteration at which each pair met, or 0 */
    double *estimate; /* [replicates][nk_unbiased_workspace_length] */
} UnbiasedSmoother;

static Status start_chains(const FilterBatch *chains, uint32_t round) {
    filter_run_prepare(chains, round);
    TRY(filter_batch_draw_paths(chains, KERNEL_bootstrap_filter));
    if (filter_batch_any_lost(chains))
        return inference_fail_zero_likelihood(
            chains->inference, "in a filter that must give a path; raise smooth.particles");
    return STATUS_OK;
}

static Status iterate(UnbiasedSmoother *smoother) {
    FilterBatch *chains = smoother->chains;
    int last = smoother->filter_run->plan.iterations;
    int number = (int)smoother->state.done;
    chains->args.options.unbiased = (NkIteration){number, (last + 4) / 5, last};
    filter_run_prepare(chains, 4 + (uint32_t)number);
    filter_run_prepare(chains->partner, 4 + (uint32_t)number);
    filter_batch_run(chains, KERNEL_unbiased_smoother, 0, chains->args.series.length);
    TRY(filter_batch_gather_status(chains));
    TRY(filter_batch_gather_status(chains->partner));
    filter_batch_fetch(chains->partner, chains->partner->args.workspace, 1, smoother->met);
    int apart = 0;
    for (int i = 0; i < chains->islands.total; i++)
        apart += smoother->met[i] == 0;
    smoother->state.finished = apart == 0 && number >= last;
    if (apart > 0 && number >= MAX_ITERATION_FACTOR * fmax(last, 50))
        return FAILED(NOWHERE,
                      "%d of the %d pairs of chains have not met in %d iterations; raise "
                      "smooth.particles, or use smooth.method backward",
                      apart, chains->islands.total, number);
    return STATUS_OK;
}

static Status extra_step(void *self) {
    UnbiasedSmoother *smoother = self;
    if (smoother->state.done == 0) {
        TRY(start_chains(smoother->chains, 2));
        TRY(start_chains(smoother->chains->partner, 3));
    } else {
        TRY(iterate(smoother));
    }
    smoother->state.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const UnbiasedSmoother *smoother = self;
    return smoother->state.finished > 0
               ? 1
               : fmin(smoother->state.done / (smoother->filter_run->plan.iterations + 1), 0.99);
}

/* Pools the replicates for one time and column. Their means overwrite their centres, and it returns
 * the spread of those. */
static MeanSd pool_cell(double *first, size_t count, size_t stride, double *band) {
    for (double *estimate = first; estimate < first + count * stride; estimate += stride)
        estimate[NK_CENTRE] += estimate[NK_FIRST_MOMENT];
    MeanSd mean = sample_mean_sd((Sample){first + NK_CENTRE, count, stride});
    double variance = 0;
    for (const double *estimate = first; estimate < first + count * stride; estimate += stride)
        variance += estimate[NK_SECOND_MOMENT] - pow(estimate[NK_FIRST_MOMENT], 2) +
                    pow(estimate[NK_CENTRE] - mean.mean, 2);
    band[BAND_MEAN] = mean.mean;
    band[BAND_SD] = sqrt(variance < 0 ? 0 : variance / (double)count);
    return mean;
}

static Status finish(void *self) {
    const UnbiasedSmoother *smoother = self;
    FilterRun *filter_run = smoother->filter_run;
    const FilterBatch *chains = smoother->chains;
    const Bands *bands = &filter_run->bands;
    size_t count = (size_t)chains->islands.total;
    size_t length = chains->args.workspace_length;
    filter_batch_fetch(chains, chains->args.workspace, length, smoother->estimate);
    filter_batch_fetch(chains->partner, chains->partner->args.workspace, 1, smoother->met);
    filter_run->meeting.mean = sample_mean_sd((Sample){smoother->met, count, 1}).mean;
    for (size_t i = 0; i < count; i++)
        filter_run->meeting.latest = fmax(filter_run->meeting.latest, smoother->met[i]);
    for (size_t cell = 0; cell < (size_t)bands->times * (size_t)bands->columns; cell++) {
        double *band = NK_ROW(bands->value, cell, BAND_QUANTILES + bands->levels.count);
        MeanSd mean =
            pool_cell(NK_ROW(smoother->estimate, cell, NK_ESTIMATES), count, length, band);
        filter_run->mean_stderr[cell] = mean.sd / sqrt((double)count);
    }
    return STATUS_OK;
}

static void attach(Memory *memory, FilterRun *filter_run) {
    Inference *inference = filter_run->filters->inference;
    Resumable *resumable = &filter_run->resumable;
    int times = inference->series->length;
    size_t cells = inference_path_length(inference);
    FilterBatchShape shape = {.count = filter_run->plan.replicates,
                              .size = filter_run->plan.size,
                              .depth = times,
                              .paths = 1,
                              .keeps_path = true,
                              .workspace_length =
                                  nk_unbiased_workspace_length(times, filter_run->bands.columns)};
    UnbiasedSmoother *smoother = ARENA_NEW(memory->arena, UnbiasedSmoother, 1);
    *smoother = (UnbiasedSmoother){
        filter_run, filter_batch_create(memory, inference, shape),
        .met = HOST_ARRAY(memory, double, 1, shape.count),
        .estimate = HOST_ARRAY(memory, double, shape.count, shape.workspace_length)};
    FilterBatch *chains = smoother->chains;
    shape.workspace_length = 1;
    FilterBatch *partner = chains->partner = filter_batch_create(memory, inference, shape);
    chains->args.options.backward.metropolis_steps =
        partner->args.options.backward.metropolis_steps = filter_run->plan.metropolis_steps;
    resumable_add_field(resumable,
                        (CheckpointField){"debiasing", &smoother->state.done, .count = 2});
    filter_batch_checkpoint(chains, resumable, "chains", chains->args.path, cells);
    filter_batch_checkpoint(partner, resumable, "partners", partner->args.path, cells);
    filter_batch_checkpoint(chains, resumable, "estimates", chains->args.workspace,
                            chains->args.workspace_length);
    filter_batch_checkpoint(partner, resumable, "met", partner->args.workspace, 1);
    filter_run->mean_stderr =
        HOST_ARRAY(memory, double, filter_run->bands.times, filter_run->bands.columns);
    filter_run->hooks =
        (FilterHooks){smoother, .extra_step = extra_step, .progress = progress, .finish = finish};
}

const Smoother smoother_unbiased = {"unbiased",
                                    SMOOTHING_UNBIASED,
                                    KERNELS_BACKWARD | KERNELS_UNBIASED,
                                    .needs = BACKWARD_SAMPLING_NEEDS,
                                    .single_transitions = true,
                                    .samples_backward = true,
                                    .defaults = {.particles = 64, .replicates = 64},
                                    .attach = attach};
