/* Each filter has a partner at other parameters, for the difference of their log likelihoods. */
#include "smc/filter/hooks.h"

static Status advance(void *self, int first, int end) {
    const Swarms *swarms = ((const Tracking *)self)->swarms;
    swarms_run(swarms, KERNEL_solo_coupled, first, end);
    return swarms_confer(swarms->partner);
}

/* The error is the jackknife's. */
static Status conclude(void *self) {
    Tracking *tracking = self;
    const Swarms *partner = tracking->swarms->partner;
    size_t count = (size_t)tracking->plan.replicates;
    TRY(swarms_confer(partner));
    double own = tracking->log_likelihood.value;
    double other = sample_log_mean(swarms_log_likelihoods(partner)).value;
    for (size_t i = 0; i < count; i++)
        tracking->differences[i] =
            log1p(-exp(partner->standing[i].log_likelihood - other) / (double)count) -
            log1p(-exp(tracking->replicate[i] - own) / (double)count);
    tracking->difference =
        (LogMean){other - own, sample_spread((Sample){tracking->differences, count, 1}).sd *
                                   ((double)count - 1) / sqrt((double)count)};
    for (size_t i = 0; i < count; i++)
        tracking->differences[i] = partner->standing[i].log_likelihood - tracking->replicate[i];
    return STATUS_OK;
}

void coupled_mount(Memory *memory, Tracking *tracking) {
    Swarms *swarms = tracking->swarms;
    size_t size = (size_t)swarms->inference->problem->model->params.elements.count;
    Swarms *partner = swarms->partner = swarms_create(
        memory, swarms->inference,
        (SwarmShape){.count = tracking->plan.replicates, .size = tracking->plan.size});
    swarms_keep(partner, &tracking->course, "partners", partner->args.memory, partner->args.length);
    swarms_keep(partner, &tracking->course, "partner_standing", partner->args.standing,
                sizeof(NkStanding) / sizeof(double));
    tracking->differences = HOST_ARRAY(memory, double, 1, tracking->plan.replicates);
    tracking->rider = (Rider){tracking, .advance = advance, .conclude = conclude};
    if (memory->counting)
        return;
    for (int i = 0; i < tracking->plan.replicates; i++)
        copy_doubles(NK_ROW(partner->parameters, i, size), tracking->plan.against, size);
    swarms_name(partner, 1, 0);
    swarms_upload(partner);
}
