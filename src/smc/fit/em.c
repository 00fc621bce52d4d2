/* Maximum likelihood by expectation-maximisation. The E step draws paths by backward simulation,
 * and the M step is one Newton step. `em` draws the paths from independent bootstrap filters.
 * `saem` is stochastic approximation EM with conditional particle filters, which have no bias at
 * any number of particles (Lindsten, 2013), and with step sizes that decrease. */
#include "smc/fit/optimum.h"

/* EM is slow where a path holds much more information than the data, so early steps have
 * momentum. */
enum { START_PARTICLES = 256, HURRIED = 120 };
static const double MOMENTUM = 0.85;

typedef struct {
    Fit *fit;
    int size;
    struct {
        double done, begun;
    } tally;
    FilterBatch *filters;
    Newton climb;
    double *position, *velocity; /* [unknowns] */
    double *end;                 /* [unknowns] the mean of the last iterates */
    double *density;             /* [filters][parameter sets][paths] scratch */
} Ascent;

static bool is_stochastic(const Ascent *ascent) {
    return ascent->fit->plan.method == FIT_SAEM;
}

static void place(const Ascent *ascent, const double *position, int count) {
    FilterBatch *filters = ascent->filters;
    filters->args.probes = count;
    for (int i = 0; i < filters->islands.total * count; i++)
        filter_batch_place(filters, i / count, i % count,
                           NK_ROW(position, i % count, ascent->size));
}

/* EM's objective Q: the mean of log p(path, data) over the paths. */
static Status expect(void *context, const double *position, int count, double *height) {
    const Ascent *ascent = context;
    const FilterBatch *filters = ascent->filters;
    size_t paths = (size_t)filters->args.paths;
    place(ascent, position, count);
    TRY(filter_batch_score_paths(filters, ascent->density));
    nk_fill(height, 0, count);
    int alive = 0;
    for (int swarm = 0; swarm < filters->islands.total; swarm++) {
        if (filters->standing[swarm].log_likelihood == -INFINITY)
            continue;
        alive++;
        for (size_t i = 0; i < (size_t)count * paths; i++)
            height[i / paths] += NK_ROW(ascent->density, swarm, (size_t)count * paths)[i];
    }
    for (int i = 0; i < count; i++)
        height[i] /= alive * (double)paths;
    return STATUS_OK;
}

static Status begin(Ascent *ascent) {
    ascent->tally.begun = 1;
    TRY(likelihood_starts(ascent->fit->inference, START_PARTICLES, 1, 1, ascent->position));
    place(ascent, ascent->position, 1);
    return is_stochastic(ascent) ? filter_batch_first_paths(ascent->filters) : STATUS_OK;
}

/* Moves towards the M step's result. Momentum is dropped when the step opposes the velocity. */
static void advance(const Ascent *ascent, const double *target) {
    double done = ascent->tally.done;
    double share = is_stochastic(ascent) ? fmin(pow(done / (2 * HURRIED), -0.6), 1) : 1;
    double along = 0;
    for (int i = 0; i < ascent->size; i++)
        along +=
            (target[i] - ascent->position[i]) * ascent->velocity[i] / pow(ascent->climb.unit[i], 2);
    double momentum = done > 5 && done < HURRIED && along > 0 ? MOMENTUM : 0;
    for (int i = 0; i < ascent->size; i++) {
        ascent->velocity[i] =
            momentum * ascent->velocity[i] + share * (target[i] - ascent->position[i]);
        ascent->position[i] += ascent->velocity[i];
    }
}

static Status step(void *self) {
    Ascent *ascent = self;
    const Fit *fit = ascent->fit;
    const FilterBatch *filters = ascent->filters;
    if (ascent->tally.begun == 0)
        return begin(ascent);
    place(ascent, ascent->position, 1);
    filter_batch_name(filters, inference_next_round(fit->inference), 0);
    TRY(filter_batch_draw_paths(filters, is_stochastic(ascent) ? KERNEL_conditional_filter
                                                               : KERNEL_bootstrap_filter));
    double target[PROBLEM_MAX_UNKNOWNS];
    copy_doubles(target, ascent->position, (size_t)ascent->size);
    TRY(climb_measure(&ascent->climb, (NewtonObjective){expect, ascent}, target));
    climb_stretch(&ascent->climb, 30);
    TRY(climb_step(&ascent->climb, (NewtonObjective){expect, ascent}, target));
    double *draw = fit_draw(fit, (int)ascent->tally.done, 0);
    copy_doubles(draw, ascent->position, (size_t)ascent->size);
    draw[ascent->size] = is_stochastic(ascent)
                             ? ascent->climb.start
                             : sample_log_mean(filter_batch_log_likelihoods(filters)).value;
    advance(ascent, target);
    ascent->tally.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const Ascent *ascent = self;
    return ascent->tally.done / ascent->fit->draws;
}

static const double *ends(void *self) {
    const Ascent *ascent = self;
    summit_average(ascent->fit, 0, 0.6, ascent->end);
    return ascent->end;
}

void em_create(Memory *memory, Fit *fit) {
    Ascent *ascent = ARENA_NEW(memory->arena, Ascent, 1);
    int size = fit->inference->problem->unknowns;
    int rows = fit->inference->record->rows;
    /* There are fewer paths than particles, since a path's density at every stencil point costs
     * more than a particle does, and the paths share ancestors anyway. */
    FilterBatchShape shape = {.count = fit->plan.chains,
                              .size = fit->plan.particles,
                              .depth = rows,
                              .paths = whole_vectors(fit->plan.particles / 4.0),
                              .probes = climb_most_points(size),
                              .keeps_path = fit->plan.method == FIT_SAEM};
    *ascent = (Ascent){
        fit,
        size,
        .filters = filter_batch_create(memory, fit->inference, shape),
        .climb = climb_create(memory, fit->inference->problem->unknowns, fit->inference->unit),
        .end = HOST_ARRAY(memory, double, 1, size),
        .density =
            HOST_ARRAY(memory, double, (size_t)shape.count *(size_t)shape.probes, shape.paths)};
    ascent->filters->args.moves = 3;
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = ascent, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &ascent->tally);
    ascent->position = resumable_array(resumable, memory, "position", (size_t)size);
    ascent->velocity = resumable_array(resumable, memory, "velocity", (size_t)size);
    ascent->climb.axis = resumable_array(resumable, memory, "axes", (size_t)size * (size_t)size);
    if (shape.keeps_path)
        filter_batch_keep(ascent->filters, resumable, "path", ascent->filters->args.path,
                          inference_path_length(fit->inference));
    fit->chains = 1;
    fit->draws = fit->plan.iterations;
    fit->trace = resumable_trace(resumable, memory, (size_t)fit->draws * (size_t)(size + 1));
    summit_append(memory, fit, ends);
}
