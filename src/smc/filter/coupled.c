/* The host's part of coupled filters. Each filter has a partner at other parameters, for the
 * difference of their log likelihoods. */
#include "smc/filter/filter_run.h"

static Status advance(void *self, int first, int end) {
    const FilterBatch *filters = ((const FilterRun *)self)->filters;
    filter_batch_run(filters, KERNEL_coupled_filter, first, end);
    return filter_batch_gather_status(filters->partner);
}

/* The difference's standard error is the jackknife's. */
static Status finish(void *self) {
    FilterRun *filter_run = self;
    const FilterBatch *partner = filter_run->filters->partner;
    size_t count = (size_t)filter_run->plan.replicates;
    TRY(filter_batch_gather_status(partner));
    double base = filter_run->log_likelihood.value;
    double other = sample_log_mean_exp(filter_batch_log_likelihoods(partner)).value;
    for (size_t i = 0; i < count; i++)
        filter_run->differences[i] =
            log1p(-exp(partner->status[i].log_likelihood - other) / (double)count) -
            log1p(-exp(filter_run->log_likelihoods[i] - base) / (double)count);
    filter_run->difference =
        (LogMean){other - base, sample_mean_sd((Sample){filter_run->differences, count, 1}).sd *
                                    ((double)count - 1) / sqrt((double)count)};
    for (size_t i = 0; i < count; i++)
        filter_run->differences[i] =
            partner->status[i].log_likelihood - filter_run->log_likelihoods[i];
    return STATUS_OK;
}

static void attach(Memory *memory, FilterRun *filter_run) {
    FilterBatch *filters = filter_run->filters;
    size_t size = (size_t)filters->inference->problem->model->params.elements.count;
    FilterBatch *partner = filters->partner = filter_batch_create(
        memory, filters->inference,
        (FilterBatchShape){.count = filter_run->plan.replicates, .size = filter_run->plan.size});
    filter_batch_checkpoint(partner, &filter_run->resumable, "partners", partner->args.memory,
                            partner->args.memory_length);
    filter_batch_checkpoint(partner, &filter_run->resumable, "partner_standing",
                            partner->args.status, sizeof(NkFilterStatus) / sizeof(double));
    filter_run->differences = HOST_ARRAY(memory, double, 1, filter_run->plan.replicates);
    filter_run->hooks = (FilterHooks){filter_run, .advance = advance, .finish = finish};
    if (memory->counting)
        return;
    for (int i = 0; i < filter_run->plan.replicates; i++)
        copy_doubles(NK_ROW(partner->parameters, i, size), filter_run->plan.against, size);
    filter_batch_set_keys(partner, 1, 0);
    filter_batch_upload(partner);
}

const FilterMethod filter_coupled = {
    "coupled",        FILTER_PARTICLE,           KERNEL_coupled_filter,
    KERNELS_COUPLED,  .needs_against = true,     .defaults.particles = 10000,
    .attach = attach, .pilot = &filter_bootstrap};
