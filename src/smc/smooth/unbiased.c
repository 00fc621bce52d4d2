/* The unbiased smoother (Jacob, Lindsten and Schon, 2020). Each replicate is a pair of coupled
 * chains of paths, and gives an unbiased estimate however few its particles. */
#include "kernel/filter/cpu_only_args.h"
#include "smc/filter/hooks.h"

/* Chains that take this many times the planned iterations to meet would give no usable estimate. */
enum { PATIENCE = 20 };

typedef struct {
    FilterRun *filter_run;
    FilterBatch *chains; /* with their partners */
    struct {
        double done, finished;
    } tally;
    double *met;      /* [replicates] the iteration at which each pair met, or 0 */
    double *estimate; /* [replicates][nk_unbiased_workspace_length] */
} Debiasing;

static Status start_chains(const FilterBatch *chains, uint32_t round) {
    filter_run_place(chains, round);
    TRY(filter_batch_draw_paths(chains, KERNEL_bootstrap_filter));
    if (filter_batch_any_lost(chains))
        return inference_hopeless(chains->inference,
                                  "in a filter that must give a path; raise smooth.particles");
    return STATUS_OK;
}

static Status iterate(Debiasing *debiasing) {
    FilterBatch *chains = debiasing->chains;
    int last = debiasing->filter_run->plan.iterations;
    int number = (int)debiasing->tally.done;
    chains->args.iteration = (NkIteration){number, (last + 4) / 5, last};
    filter_run_place(chains, 4 + (uint32_t)number);
    filter_run_place(chains->partner, 4 + (uint32_t)number);
    filter_batch_run(chains, KERNEL_unbiased_smoother, 0, chains->args.record.rows);
    TRY(filter_batch_gather_status(chains));
    TRY(filter_batch_gather_status(chains->partner));
    filter_batch_fetch(chains->partner, chains->partner->args.memo, 1, debiasing->met);
    int apart = 0;
    for (int i = 0; i < chains->islands.total; i++)
        apart += debiasing->met[i] == 0;
    debiasing->tally.finished = apart == 0 && number >= last;
    if (apart > 0 && number >= PATIENCE * fmax(last, 50))
        return FAILED(NOWHERE,
                      "%d of the %d pairs of chains have not met in %d iterations; raise "
                      "smooth.particles, or use smooth.method backward",
                      apart, chains->islands.total, number);
    return STATUS_OK;
}

static Status sequel(void *self) {
    Debiasing *debiasing = self;
    if (debiasing->tally.done == 0) {
        TRY(start_chains(debiasing->chains, 2));
        TRY(start_chains(debiasing->chains->partner, 3));
    } else {
        TRY(iterate(debiasing));
    }
    debiasing->tally.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const Debiasing *debiasing = self;
    return debiasing->tally.finished > 0
               ? 1
               : fmin(debiasing->tally.done / (debiasing->filter_run->plan.iterations + 1), 0.99);
}

/* Pools the replicates for one time and column. Their means overwrite their centres, and it returns
 * the spread of those. */
static Spread pool_cell(double *first, size_t count, size_t stride, double *band) {
    for (double *own = first; own < first + count * stride; own += stride)
        own[NK_CENTRE] += own[NK_FIRST_MOMENT];
    Spread mean = sample_spread((Sample){first + NK_CENTRE, count, stride});
    double variance = 0;
    for (const double *own = first; own < first + count * stride; own += stride)
        variance += own[NK_SECOND_MOMENT] - pow(own[NK_FIRST_MOMENT], 2) +
                    pow(own[NK_CENTRE] - mean.mean, 2);
    band[BAND_MEAN] = mean.mean;
    band[BAND_SD] = sqrt(variance < 0 ? 0 : variance / (double)count);
    return mean;
}

static Status conclude(void *self) {
    const Debiasing *debiasing = self;
    FilterRun *filter_run = debiasing->filter_run;
    const FilterBatch *chains = debiasing->chains;
    const Bands *bands = &filter_run->bands;
    size_t count = (size_t)chains->islands.total;
    size_t length = chains->args.memo_length;
    filter_batch_fetch(chains, chains->args.memo, length, debiasing->estimate);
    filter_batch_fetch(chains->partner, chains->partner->args.memo, 1, debiasing->met);
    filter_run->meeting.mean = sample_spread((Sample){debiasing->met, count, 1}).mean;
    for (size_t i = 0; i < count; i++)
        filter_run->meeting.latest = fmax(filter_run->meeting.latest, debiasing->met[i]);
    for (size_t cell = 0; cell < (size_t)bands->rows * (size_t)bands->columns; cell++) {
        double *band = NK_ROW(bands->value, cell, BAND_QUANTILES + bands->levels.count);
        Spread mean =
            pool_cell(NK_ROW(debiasing->estimate, cell, NK_ESTIMATES), count, length, band);
        filter_run->mean_error[cell] = mean.sd / sqrt((double)count);
    }
    return STATUS_OK;
}

void unbiased_mount(Memory *memory, FilterRun *filter_run) {
    Inference *inference = filter_run->filters->inference;
    Resumable *resumable = &filter_run->resumable;
    int rows = inference->record->rows;
    size_t cells = inference_path_length(inference);
    FilterBatchShape shape = {.count = filter_run->plan.replicates,
                              .size = filter_run->plan.size,
                              .depth = rows,
                              .paths = 1,
                              .keeps_path = true,
                              .memo = nk_unbiased_memo_length(rows, filter_run->bands.columns)};
    Debiasing *debiasing = ARENA_NEW(memory->arena, Debiasing, 1);
    *debiasing = (Debiasing){filter_run, filter_batch_create(memory, inference, shape),
                             .met = HOST_ARRAY(memory, double, 1, shape.count),
                             .estimate = HOST_ARRAY(memory, double, shape.count, shape.memo)};
    FilterBatch *chains = debiasing->chains;
    shape.memo = 1;
    FilterBatch *partner = chains->partner = filter_batch_create(memory, inference, shape);
    chains->args.moves = partner->args.moves = filter_run->plan.moves;
    resumable_add_field(resumable,
                        (CheckpointField){"debiasing", &debiasing->tally.done, .count = 2});
    filter_batch_keep(chains, resumable, "chains", chains->args.path, cells);
    filter_batch_keep(partner, resumable, "partners", partner->args.path, cells);
    filter_batch_keep(chains, resumable, "estimates", chains->args.memo, chains->args.memo_length);
    filter_batch_keep(partner, resumable, "met", partner->args.memo, 1);
    filter_run->mean_error =
        HOST_ARRAY(memory, double, filter_run->bands.rows, filter_run->bands.columns);
    filter_run->hooks =
        (FilterHooks){debiasing, .sequel = sequel, .progress = progress, .conclude = conclude};
}
