#include "smc/fit/fit.h"

#include "smc/fit/chains.h"
#include "smc/fit/taping.h"

/* Limits both the default number of paths and the history of each filter that draws one. */
static const double MAX_PATHS_BYTES = 256e6;
enum { DEFAULT_WARMUP = 1000, DEFAULT_PATHS = 256, PATH_PARTICLES = 1024 };

FitPlan fit_complete_plan(FitPlan plan, const Inference *inference) {
    const FitMethod *method = plan.method;
    double times = inference->series->length;
    bool is_smc = method->kind == FIT_SMC_SAMPLER;
    if (method->choose_sizes)
        method->choose_sizes(&plan, inference);
    plan.particles = plan.particles ? plan.particles : method->defaults.particles;
    plan.particles = is_smc ? plan.particles : round_up_to_vector(plan.particles);
    plan.inner_particles = round_up_to_vector(plan.inner_particles);
    plan.iterations = plan.iterations ? plan.iterations : method->defaults.iterations;
    if (plan.warmup < 0)
        plan.warmup = method->defaults.warmup ? method->defaults.warmup : DEFAULT_WARMUP;
    plan.chains = is_smc ? 1 : plan.chains ? plan.chains : method->defaults.chains;
    if (plan.paths < 0)
        plan.paths =
            (int)fmin(fmax(MAX_PATHS_BYTES / (times * problem_output_columns(inference->problem) *
                                              sizeof(double)),
                           1),
                      DEFAULT_PATHS);
    plan.paths = fit_is_bayesian(plan.method) ? plan.paths : 0;
    return plan;
}

Fit fit_empty(Arena *arena, Inference *inference, FitPlan plan) {
    int count = problem_estimands(inference->problem);
    double *summary = ARENA_NEW(arena, double, 4 * count);
    nk_fill(summary, NAN, 4 * count);
    return (Fit){.arena = arena,
                 .inference = inference,
                 .plan = plan,
                 .chains = plan.chains,
                 .estimate = summary,
                 .sd = summary + count,
                 .rhat = NK_ROW(summary, 2, count),
                 .ess = NK_ROW(summary, 3, count),
                 .log_likelihood = {NAN, NAN},
                 .log_evidence = {NAN, NAN},
                 .acceptance = NAN,
                 .divergences = NAN};
}

Fit *fit_create(Memory *memory, Inference *inference, FitPlan plan) {
    Fit *fit = ARENA_NEW(memory->arena, Fit, 1);
    *fit = fit_empty(memory->arena, inference, plan);
    if (!plan.method->samples_paths) {
        fit->path =
            HOST_ARRAY(memory, double, (size_t)plan.paths *(size_t)inference->series->length,
                       problem_output_columns(inference->problem));
        fit->path_draw = HOST_ARRAY(memory, double, 1, plan.paths);
    }
    bool extends = plan.until_converged && plan.method->kind == FIT_MCMC;
    fit->plan.iterations = extends ? chains_max_iterations(fit) : plan.iterations;
    plan.method->create(memory, fit);
    if (extends)
        chains_extend_until_converged(fit, plan.iterations);
    resumable_add_field(&fit->resumable, (CheckpointField){"round", inference->round, .count = 1});
    return fit;
}

static Status draw_path_batch(const Fit *fit, int particles, NkRange batch, uint32_t round) {
    SCOPED_ARENA(arena);
    Inference *inference = fit->inference;
    int times = inference->series->length;
    size_t length = inference_path_length(inference);
    FilterBatchShape shape = {
        .count = batch.count, .size = particles, .depth = times, .paths = 1, .keeps_path = true};
    bool uses_method = inference->method->draws_paths;
    FilterBatch *filters =
        filter_batch_create(&(Memory){.arena = &arena, .backend = inference->backend}, inference,
                            uses_method ? filter_method_shape(inference, shape) : shape);
    for (int i = 0; i < batch.count; i++) {
        int path = batch.first + i;
        /* The paths' parameters are spaced evenly along the trace, and cycle through the chains. */
        int draw = (int)((path + 0.5) / fit->paths * fit->draws);
        fit->path_draw[path] = (double)draw * fit->chains + path % fit->chains;
        filter_batch_set_parameters(filters, i, 0, fit_draw(fit, draw, path % fit->chains));
    }
    filter_batch_set_keys(filters, round, batch.first);
    TRY(filter_batch_draw_paths(filters,
                                uses_method ? inference->method->kernel : KERNEL_bootstrap_filter));
    double *path = NK_ROW(fit->path, batch.first, length);
    filter_batch_fetch(filters, filters->args.path, length, path);
    for (size_t i = 0; i < length * (size_t)batch.count; i++)
        path[i] = filters->status[i / length].log_likelihood > -INFINITY ? path[i] : NAN;
    return STATUS_OK;
}

/* Each path comes from a filter of its own, so the paths share no ancestors. */
static Status draw_paths(Fit *fit) {
    Inference *inference = fit->inference;
    double particle_bytes = inference->series->length *
                            (inference->problem->model->state.elements.count + 2.0) *
                            sizeof(double);
    double affordable =
        fmax(fmin(MAX_PATHS_BYTES / particle_bytes, fmax(PATH_PARTICLES, 2 * fit->state_particles)),
             NK_VECTOR);
    int particles =
        inference->method->kind == FILTER_NOISELESS ? NK_VECTOR : round_up_to_vector(affordable);
    int batch_size = inference_concurrency(inference);
    uint32_t round = inference_next_round(inference);
    fit->paths = fit->plan.paths;
    for (int batch = 0; batch * batch_size < fit->paths; batch++) {
        TRY(draw_path_batch(fit, particles, nk_subrange(batch, batch_size, fit->paths), round));
    }
    return STATUS_OK;
}

/* The tape was checked at draws from the prior, and the posterior may lie elsewhere. */
static Status check_tape(Arena *arena, Fit *fit) {
    int size = fit->inference->problem->unknowns;
    int count = (int)fmin(fit->draws, TAPING_CHECKED_DRAWS);
    double *unconstrained = ARENA_NEW(arena, double, count *size);
    for (int i = 0; i < count; i++)
        copy_doubles(NK_ROW(unconstrained, i, size),
                     fit_draw(fit, fit->draws - 1 - i, i % fit->chains), (size_t)size);
    bool agrees = true;
    TRY(taping_check(fit->inference, unconstrained, count, &agrees));
    if (!agrees)
        fit->warning =
            "the likelihood changes when its arithmetic is rounded differently, so it is "
            "mostly rounding error; rescale the model, or shorten time.step";
    return STATUS_OK;
}

void fit_summarise_draws(Fit *fit) {
    SCOPED_ARENA(arena);
    int estimands = problem_estimands(fit->inference->problem);
    size_t count = (size_t)fit->draws * (size_t)fit->chains;
    const double *draws = transform_trace(&arena, fit->inference->problem, fit->trace, count);
    WeightedValue *sample = ARENA_NEW(&arena, WeightedValue, count);
    fit->low = ARENA_NEW(fit->arena, double, estimands);
    fit->high = ARENA_NEW(fit->arena, double, estimands);
    for (int i = 0; i < estimands; i++) {
        const double *value = NK_ROW(draws, i, count);
        bool has_nan = false;
        for (size_t j = 0; j < count; j++) {
            sample[j] = (WeightedValue){fmin(fmax(value[j], -DBL_MAX / 2), DBL_MAX / 2), 1};
            has_nan |= isnan(value[j]) != 0;
        }
        MeanSd mean_sd = sample_mean_sd((Sample){value, count, 1});
        double interval[2] = {NAN, NAN};
        if (!has_nan)
            weighted_quantiles(sample, (int)count, (double[]){0.025, 0.975}, 2, interval);
        fit->estimate[i] = mean_sd.mean;
        fit->sd[i] = mean_sd.sd;
        fit->low[i] = interval[0];
        fit->high[i] = interval[1];
    }
}

static Status summarise_posterior(Fit *fit) {
    fit_summarise_draws(fit);
    TRY(fit->plan.method->kind == FIT_MCMC ? chains_conclude(fit) : STATUS_OK);
    TRY(fit->inference->tape ? check_tape(fit->arena, fit) : STATUS_OK);
    return fit->plan.method->samples_paths ? STATUS_OK : draw_paths(fit);
}

Status fit_conclude(Fit *fit) {
    /* The round is restored, so that a run that is later extended from its checkpoint gets the same
     * random numbers as one that never stopped. */
    double round = *fit->inference->round;
    TRY(fit->conclude(fit->resumable.self));
    TRY(fit_is_bayesian(fit->plan.method) ? summarise_posterior(fit) : STATUS_OK);
    *fit->inference->round = round;
    return STATUS_OK;
}
