/* Maximum likelihood by expectation-maximisation. The E step draws paths by backward simulation,
 * and the M step is one Newton step. `em` draws the paths from independent bootstrap filters.
 * `saem` is stochastic approximation EM with conditional particle filters, which have no bias at
 * any number of particles (Lindsten, 2013), and with step sizes that decrease. */
#include "smc/fit/optimum.h"

/* EM is slow where a path holds much more information than the data, so early steps have
 * momentum. */
enum { START_PARTICLES = 256, MOMENTUM_ITERATIONS = 120 };
static const double MOMENTUM = 0.85;

typedef struct {
    Fit *fit;
    int size;
    struct {
        double done, begun;
    } state;
    FilterBatch *filters;
    Newton newton;
    double *unconstrained, *velocity; /* [unknowns] */
    double *end;                      /* [unknowns] the mean of the last iterates */
    double *log_density;              /* [filters][parameter sets][paths] scratch */
} Em;

static bool is_stochastic(const Em *em) {
    return em->fit->plan.method == &fit_saem;
}

static void set_parameters(const Em *em, const double *unconstrained, int count) {
    FilterBatch *filters = em->filters;
    filters->args.parameter_sets = count;
    for (int i = 0; i < filters->islands.total * count; i++)
        filter_batch_set_parameters(filters, i / count, i % count,
                                    NK_ROW(unconstrained, i % count, em->size));
}

/* EM's objective Q: the mean of log p(path, data) over the paths. */
static Status expected_log_density(void *context, const double *unconstrained, int count,
                                   double *value) {
    const Em *em = context;
    const FilterBatch *filters = em->filters;
    size_t paths = (size_t)filters->args.paths;
    set_parameters(em, unconstrained, count);
    TRY(filter_batch_score_paths(filters, em->log_density));
    nk_fill(value, 0, count);
    int alive = 0;
    for (int filter = 0; filter < filters->islands.total; filter++) {
        if (filters->status[filter].log_likelihood == -INFINITY)
            continue;
        alive++;
        for (size_t i = 0; i < (size_t)count * paths; i++)
            value[i / paths] += NK_ROW(em->log_density, filter, (size_t)count * paths)[i];
    }
    for (int i = 0; i < count; i++)
        value[i] /= alive * (double)paths;
    return STATUS_OK;
}

static Status begin(Em *em) {
    em->state.begun = 1;
    TRY(likelihood_starts(em->fit->inference, START_PARTICLES, 1, 1, em->unconstrained));
    set_parameters(em, em->unconstrained, 1);
    return is_stochastic(em) ? filter_batch_initial_paths(em->filters) : STATUS_OK;
}

/* Moves towards the M step's result. Momentum is dropped when the step opposes the velocity. */
static void update_parameters(const Em *em, const double *target) {
    double done = em->state.done;
    double step_size = is_stochastic(em) ? fmin(pow(done / (2 * MOMENTUM_ITERATIONS), -0.6), 1) : 1;
    double alignment = 0;
    for (int i = 0; i < em->size; i++)
        alignment +=
            (target[i] - em->unconstrained[i]) * em->velocity[i] / pow(em->newton.scale[i], 2);
    double momentum = done > 5 && done < MOMENTUM_ITERATIONS && alignment > 0 ? MOMENTUM : 0;
    for (int i = 0; i < em->size; i++) {
        em->velocity[i] =
            momentum * em->velocity[i] + step_size * (target[i] - em->unconstrained[i]);
        em->unconstrained[i] += em->velocity[i];
    }
}

static Status step(void *self) {
    Em *em = self;
    const Fit *fit = em->fit;
    const FilterBatch *filters = em->filters;
    if (em->state.begun == 0)
        return begin(em);
    set_parameters(em, em->unconstrained, 1);
    filter_batch_set_keys(filters, inference_next_round(fit->inference), 0);
    TRY(filter_batch_draw_paths(filters, is_stochastic(em) ? KERNEL_conditional_filter
                                                           : KERNEL_bootstrap_filter));
    double target[PROBLEM_MAX_UNKNOWNS];
    copy_doubles(target, em->unconstrained, (size_t)em->size);
    TRY(newton_differentiate(&em->newton, (NewtonObjective){expected_log_density, em}, target));
    newton_rescale_axes(&em->newton, 30);
    TRY(newton_line_search(&em->newton, (NewtonObjective){expected_log_density, em}, target));
    double *draw = fit_draw(fit, (int)em->state.done, 0);
    copy_doubles(draw, em->unconstrained, (size_t)em->size);
    draw[em->size] = is_stochastic(em)
                         ? em->newton.start_value
                         : sample_log_mean_exp(filter_batch_log_likelihoods(filters)).value;
    update_parameters(em, target);
    em->state.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const Em *em = self;
    return em->state.done / em->fit->draws;
}

static const double *end_points(void *self) {
    const Em *em = self;
    optimum_average_trace(em->fit, 0, 0.6, em->end);
    return em->end;
}

static void create(Memory *memory, Fit *fit) {
    Em *em = ARENA_NEW(memory->arena, Em, 1);
    int size = fit->inference->problem->unknowns;
    int times = fit->inference->series->length;
    /* There are fewer paths than particles, since a path's density at every stencil point costs
     * more than a particle does, and the paths share ancestors anyway. */
    FilterBatchShape shape = {.count = fit->plan.chains,
                              .size = fit->plan.particles,
                              .depth = times,
                              .paths = round_up_to_vector(fit->plan.particles / 4.0),
                              .parameter_sets = newton_max_points(size),
                              .keeps_path = fit->plan.method == &fit_saem};
    *em = (Em){fit,
               size,
               .filters = filter_batch_create(memory, fit->inference, shape),
               .newton = newton_create(memory, fit->inference->problem->unknowns,
                                       fit->inference->typical_scale),
               .end = HOST_ARRAY(memory, double, 1, size),
               .log_density = HOST_ARRAY(
                   memory, double, (size_t)shape.count *(size_t)shape.parameter_sets, shape.paths)};
    em->filters->args.options.backward.metropolis_steps = 3;
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = em, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &em->state);
    em->unconstrained = resumable_array(resumable, memory, "position", (size_t)size);
    em->velocity = resumable_array(resumable, memory, "velocity", (size_t)size);
    em->newton.axis = resumable_array(resumable, memory, "axes", (size_t)size * (size_t)size);
    if (shape.keeps_path)
        filter_batch_checkpoint(em->filters, resumable, "path", em->filters->args.path,
                                inference_path_length(fit->inference));
    fit->chains = 1;
    fit->draws = fit->plan.iterations;
    fit->trace = resumable_trace(resumable, memory, (size_t)fit->draws * (size_t)(size + 1));
    optimum_append_refinement(memory, fit, end_points);
}

const FitMethod fit_em = {"em",
                          FIT_MAXIMISER,
                          create,
                          FIT_NEEDS_CONTINUOUS_UNKNOWNS | FIT_NEEDS_PATH_DENSITY,
                          .defaults = {.particles = 512, .iterations = 400, .chains = 4},
                          .pools_replicates = true};

const FitMethod fit_saem = {"saem",
                            FIT_MAXIMISER,
                            create,
                            FIT_NEEDS_CONTINUOUS_UNKNOWNS | FIT_NEEDS_PATH_DENSITY,
                            .defaults = {.particles = 64, .iterations = 1000, .chains = 8},
                            .pools_replicates = true};
