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
    } tally;
    FilterBatch *filters;
    double *centre, *wander; /* [starts][unknowns] the mean, and the walk's sd over a pass */
    double *row_sd;          /* [starts][unknowns] the walk's sd at one time; scratch */
    double *moments;         /* [starts][unknowns + 1][unknowns] scratch */
} Search;

static Status begin(Search *search) {
    Inference *inference = search->fit->inference;
    for (int i = 0; i < search->fit->chains * search->size; i++)
        search->wander[i] = 0.3 * inference->unit[i % search->size];
    search->tally.begun = 1;
    return likelihood_starts(inference, START_PARTICLES, 1, search->fit->chains, search->centre);
}

/* Updates one start's centre and walk. While the centre is still moving, the particles are narrowly
 * spread only because of selection, so the distance moved counts as their width if it is larger. */
static void cool(const Search *search, int start) {
    int size = search->size;
    const double *mean = NK_ROW(search->moments, start, size * (size + 1));
    double *centre = NK_ROW(search->centre, start, size);
    double *wander = NK_ROW(search->wander, start, size);
    double cooling = 1.3 * pow(1 + search->tally.done / 25, -0.65);
    for (int i = 0; i < size; i++) {
        double spread = fmax(sqrt(NK_ROW(mean, 1 + i, size)[i]), fabs(mean[i] - centre[i]));
        wander[i] = fmax(fmin(cooling * spread, 0.5 * cooling * search->fit->inference->unit[i]),
                         0.6 * wander[i]);
        centre[i] = mean[i];
    }
}

static Status step(void *self) {
    Search *search = self;
    const Fit *fit = search->fit;
    FilterBatch *filters = search->filters;
    int rows = fit->inference->record->rows;
    if (search->tally.begun == 0)
        return begin(search);
    /* Half of the walk's variance is added at the first time, since that is the only perturbation
     * that INITIAL's parameters see. */
    for (int i = 0; i < fit->chains * search->size; i++)
        search->row_sd[i] = search->wander[i] / sqrt(2.0 * rows);
    filters->args.walk.carried = search->tally.done > 0;
    for (int i = 0; i < fit->chains; i++)
        filter_batch_place(filters, i, 0, NK_ROW(search->centre, i, search->size));
    filter_batch_name(filters, inference_next_round(fit->inference), 0);
    filter_batch_upload(filters);
    filter_batch_put(filters, filters->args.walk.centre, (size_t)search->size, search->centre);
    filter_batch_put(filters, filters->args.walk.sd, (size_t)search->size, search->row_sd);
    filter_batch_run(filters, KERNEL_perturbed_filter, 0, rows);
    TRY(filter_batch_gather_status(filters));
    filter_batch_moments(filters, 0, search->size, search->moments);
    for (int i = 0; i < fit->chains; i++) {
        double *draw = fit_draw(fit, (int)search->tally.done, i);
        draw[search->size] = filters->standing[i].log_likelihood;
        if (draw[search->size] > -INFINITY)
            cool(search, i);
        copy_doubles(draw, NK_ROW(search->centre, i, search->size), (size_t)search->size);
    }
    search->tally.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const Search *search = self;
    return search->tally.done / search->fit->draws;
}

static const double *ends(void *self) {
    const Search *search = self;
    for (int i = 0; i < search->fit->chains; i++)
        summit_average(search->fit, i, 0.3, NK_ROW(search->row_sd, i, search->size));
    return search->row_sd;
}

void if2_create(Memory *memory, Fit *fit) {
    Search *search = ARENA_NEW(memory->arena, Search, 1);
    int size = fit->inference->problem->unknowns;
    size_t values = (size_t)fit->chains * (size_t)size;
    FilterBatch *filters = filter_batch_create(
        memory, fit->inference,
        (FilterBatchShape){
            .count = fit->chains, .size = fit->plan.particles, .more_rows = size, .walks = true});
    filters->args.walk.kept = 1;
    filters->args.walk.opening = sqrt(fit->inference->record->rows + 1);
    *search =
        (Search){fit, size, .filters = filters, .row_sd = HOST_ARRAY(memory, double, 1, values),
                 .moments = HOST_ARRAY(memory, double, values, size + 1)};
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = search, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &search->tally);
    search->centre = resumable_array(resumable, memory, "centre", values);
    search->wander = resumable_array(resumable, memory, "wander", values);
    filter_batch_keep(filters, resumable, "swarms", filters->args.memory, filters->args.length);
    fit->draws = fit->plan.iterations;
    fit->trace =
        resumable_trace(resumable, memory, (size_t)fit->draws * (values + (size_t)fit->chains));
    summit_append(memory, fit, ends);
}
