/* Iterated filtering, IF2 (Ionides, Nguyen, Atchade, Stoev and King, 2015), from several starts.
 *
 * If the parameters' random walk has an sd of s over a pass, their sd across the particles tends to
 * about sqrt(s x standard error). So setting s to c times that sd brings s to c^2 standard errors,
 * whatever the units, and only c needs cooling. */
#include "smc/fit/optimum.h"

enum { START_PARTICLES = 256 };

typedef struct {
    Fit *fit;
    int size;
    struct {
        double done, begun;
    } state;
    FilterBatch *filters;
    double *centre, *pass_sd; /* [starts][unknowns] the mean, and the walk's sd over a pass */
    double *step_sd;          /* [starts][unknowns] the walk's sd at one time; scratch */
    double *moments;          /* [starts][unknowns + 1][unknowns] scratch */
} If2;

static Status begin(If2 *search) {
    Inference *inference = search->fit->inference;
    for (int i = 0; i < search->fit->chains * search->size; i++)
        search->pass_sd[i] = 0.3 * inference->typical_scale[i % search->size];
    search->state.begun = 1;
    return likelihood_starts(inference, START_PARTICLES, 1, search->fit->chains, search->centre);
}

/* Updates one start's centre and walk. While the centre is still moving, the particles are narrowly
 * spread only because of selection, so the distance moved counts as their width if it is larger. */
static void cool(const If2 *search, int start) {
    int size = search->size;
    const double *mean = NK_ROW(search->moments, start, size * (size + 1));
    double *centre = NK_ROW(search->centre, start, size);
    double *pass_sd = NK_ROW(search->pass_sd, start, size);
    double cooling = 1.3 * pow(1 + search->state.done / 25, -0.65);
    for (int i = 0; i < size; i++) {
        double width = fmax(sqrt(NK_ROW(mean, 1 + i, size)[i]), fabs(mean[i] - centre[i]));
        pass_sd[i] =
            fmax(fmin(cooling * width, 0.5 * cooling * search->fit->inference->typical_scale[i]),
                 0.6 * pass_sd[i]);
        centre[i] = mean[i];
    }
}

static Status step(void *self) {
    If2 *search = self;
    const Fit *fit = search->fit;
    FilterBatch *filters = search->filters;
    int times = fit->inference->series->length;
    if (search->state.begun == 0)
        return begin(search);
    /* Half of the walk's variance is added at the first time, since that is the only perturbation
     * that INITIAL's parameters see. */
    for (int i = 0; i < fit->chains * search->size; i++)
        search->step_sd[i] = search->pass_sd[i] / sqrt(2.0 * times);
    filters->args.options.walk.warm_start = search->state.done > 0;
    for (int i = 0; i < fit->chains; i++)
        filter_batch_set_parameters(filters, i, 0, NK_ROW(search->centre, i, search->size));
    filter_batch_set_keys(filters, inference_next_round(fit->inference), 0);
    filter_batch_upload(filters);
    filter_batch_put(filters, filters->args.options.walk.centre, (size_t)search->size,
                     search->centre);
    filter_batch_put(filters, filters->args.options.walk.sd, (size_t)search->size, search->step_sd);
    filter_batch_run(filters, KERNEL_perturbed_filter, 0, times);
    TRY(filter_batch_gather_status(filters));
    filter_batch_moments(filters, 0, search->size, search->moments);
    for (int i = 0; i < fit->chains; i++) {
        double *draw = fit_draw(fit, (int)search->state.done, i);
        draw[search->size] = filters->status[i].log_likelihood;
        if (draw[search->size] > -INFINITY)
            cool(search, i);
        copy_doubles(draw, NK_ROW(search->centre, i, search->size), (size_t)search->size);
    }
    search->state.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const If2 *search = self;
    return search->state.done / search->fit->draws;
}

static const double *end_points(void *self) {
    const If2 *search = self;
    for (int i = 0; i < search->fit->chains; i++)
        optimum_average_trace(search->fit, i, 0.3, NK_ROW(search->step_sd, i, search->size));
    return search->step_sd;
}

static void create(Memory *memory, Fit *fit) {
    If2 *search = ARENA_NEW(memory->arena, If2, 1);
    int size = fit->inference->problem->unknowns;
    size_t values = (size_t)fit->chains * (size_t)size;
    FilterBatch *filters = filter_batch_create(memory, fit->inference,
                                               (FilterBatchShape){.count = fit->chains,
                                                                  .size = fit->plan.particles,
                                                                  .extra_rows = size,
                                                                  .random_walk = true});
    filters->args.options.walk.persistence = 1;
    filters->args.options.walk.initial_scale = sqrt(fit->inference->series->length + 1);
    *search = (If2){fit, size, .filters = filters, .step_sd = HOST_ARRAY(memory, double, 1, values),
                    .moments = HOST_ARRAY(memory, double, values, size + 1)};
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = search, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &search->state);
    search->centre = resumable_array(resumable, memory, "centre", values);
    search->pass_sd = resumable_array(resumable, memory, "wander", values);
    filter_batch_checkpoint(filters, resumable, "swarms", filters->args.memory,
                            filters->args.memory_length);
    fit->draws = fit->plan.iterations;
    fit->trace =
        resumable_trace(resumable, memory, (size_t)fit->draws * (values + (size_t)fit->chains));
    optimum_append_refinement(memory, fit, end_points);
}

const FitMethod fit_if2 = {"if2", FIT_MAXIMISER, create, FIT_NEEDS_CONTINUOUS_UNKNOWNS,
                           .defaults = {.particles = 2000, .iterations = 100, .chains = 8}};
