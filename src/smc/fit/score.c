#include "smc/fit/score.h"

#include "numerics/gaussian.h"
#include "smc/fit/noisy_newton.h"
#include "smc/fit/optimum.h"
#include "smc/fit/score_error.h"

enum { PILOT_PARTICLES = 2048, MAX_SHRINKS = 3 };

/* Unless the user has set them, the replicates may grow to this many times the default. */
enum { MAX_REPLICATE_GROWTH = 8 };

/* The difference step for a path's log density, as a fraction of a width. */
static const double PATH_STEP = 3e-3;

/* The largest relative error in the information that jumps in a path's density may cause. */
static const double MAX_ROUGHNESS = 0.05;

static void scaled_widths(const Score *score, double scale, double *step) {
    for (int i = 0; i < score->size; i++)
        step[i] = scale * score->width[i];
}

/* Fisher's identity for the score, and Louis's (1982) for the information. */
static void estimate_from_paths(Arena *arena, const Score *score, const double *step,
                                const double *log_density, int paths, double *estimate) {
    int size = score->size;
    double *value = ARENA_NEW(arena, double, stencil_points(size));
    double *gradient = ARENA_NEW(arena, double, (size_t)paths *(size_t)size);
    for (int i = 0; i < stencil_points(size); i++)
        for (int path = 0; path < paths; path++)
            value[i] += (NK_ROW(log_density, i, paths)[path] - log_density[path]) / paths;
    stencil_information(size, step, value, estimate + size);
    for (int path = 0; path < paths; path++)
        stencil_gradient(size, step, log_density + path, (size_t)paths,
                         NK_ROW(gradient, path, size));
    gaussian_add_scatter(size, gradient, (size_t)size, paths, -1.0 / paths, estimate,
                         estimate + size);
}

/* Fisher's and Louis's identities need a path's log density to be continuous in the parameters.
 * Every path's second difference is then of the order of the step squared. A jump gives a few paths
 * one of order 1, and the error in Louis's identity is then a quarter of their variance. */
static bool has_jumps(Arena *arena, int size, const double *log_density, int paths) {
    double *second_difference = ARENA_NEW(arena, double, paths);
    for (int i = 0; i < size && isfinite(log_density[0]); i++) {
        const double *above = NK_ROW(log_density, 1 + 2 * i, paths);
        for (int path = 0; path < paths; path++)
            second_difference[path] = above[path] + above[paths + path] - 2 * log_density[path];
        double sd = sample_mean_sd((Sample){second_difference, (size_t)paths, 1}).sd;
        if (!(pow(sd / (2 * PATH_STEP), 2) < MAX_ROUGHNESS))
            return true;
    }
    return false;
}

static Status by_fisher(Memory *memory, Score *score, NkRange batch) {
    int points = stencil_points(score->size);
    int paths = score->plan.particles;
    FilterBatch *filters =
        filter_batch_create(memory, score->inference,
                            (FilterBatchShape){.count = batch.count,
                                               .size = paths,
                                               .depth = score->inference->series->length,
                                               .paths = paths,
                                               .parameter_sets = points});
    double *log_density = HOST_ARRAY(memory, double, (size_t)batch.count *(size_t)points, paths);
    if (memory->counting)
        return STATUS_OK;
    double step[PROBLEM_MAX_UNKNOWNS];
    double point[PROBLEM_MAX_UNKNOWNS];
    scaled_widths(score, PATH_STEP, step);
    for (int i = 0; i < batch.count * points; i++) {
        stencil_point(score->size, score->point, step, i % points, point);
        filter_batch_set_parameters(filters, i / points, i % points, point);
    }
    filters->args.metropolis_steps = 3;
    filter_batch_set_keys(filters, 0, batch.first);
    TRY(filter_batch_draw_paths(filters, KERNEL_bootstrap_filter));
    TRY(filter_batch_score_paths(filters, log_density));
    for (int i = 0; i < batch.count; i++) {
        const double *replicate = NK_ROW(log_density, i * points, paths);
        estimate_from_paths(memory->arena, score, step, replicate, paths,
                            score_estimate(score, batch.first + i));
        score->has_jumps |= has_jumps(memory->arena, score->size, replicate, paths);
        score->replicate_log_likelihood[batch.first + i] = filters->status[i].log_likelihood;
    }
    return STATUS_OK;
}

static Status by_exact_differences(Memory *memory, const Score *score) {
    Newton newton =
        newton_create(memory, score->inference->problem->unknowns, score->inference->typical_scale);
    double scale[PROBLEM_MAX_UNKNOWNS];
    if (memory->counting)
        return STATUS_OK;
    for (int i = 0; i < score->size; i++)
        scale[i] = fmax(score->inference->typical_scale[i], score->width[i]);
    newton.scale = scale;
    newton_set_axes(&newton, score->width);
    LikelihoodObjective likelihood = {score->inference, 0, 1};
    TRY(newton_fit_axes(&newton, likelihood_objective(&likelihood), score->point, 12));
    newton_get_derivatives(&newton, score->estimate);
    /* Doubling the step changes almost nothing, unless there is a kink or a jump. */
    newton.difference_step *= 2;
    TRY(newton_differentiate(&newton, likelihood_objective(&likelihood), score->point));
    newton_get_derivatives(&newton, score->extrapolation);
    for (size_t i = 0; i < score_length(score); i++)
        score->extrapolation[i] = (score->estimate[i] - score->extrapolation[i]) / 3;
    return STATUS_OK;
}

/* A replicate has two stencils, with steps of half a width and of a whole one, which share their
 * centre. Sets the entries of `value` for one range of the batch's filters. */
static Status run_stencils(Memory *memory, const Score *score, int first_replicate, NkRange filters,
                           double *value) {
    int size = score->size;
    int points = stencil_points(size);
    Likelihood likelihood =
        likelihood_create(memory, score->inference, filters.count, score_plan(score).particles);
    double *point = HOST_ARRAY(memory, double, filters.count, size);
    if (memory->counting)
        return STATUS_OK;
    double step[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < filters.count; i++) {
        int index = (filters.first + i) % (2 * points - 1);
        scaled_widths(score, index < points ? 0.5 : 1, step);
        stencil_point(size, score->point, step, index < points ? index : index - points + 1,
                      NK_ROW(point, i, size));
    }
    likelihood_set_parameters(&likelihood, point);
    /* A replicate's filters use common random numbers, which cancels some of the noise. */
    for (int i = 0; i < filters.count; i++)
        likelihood.key[i] =
            (NkRandomKey){0, first_replicate + (filters.first + i) / (2 * points - 1)};
    TRY(likelihood_run(&likelihood, 0, score->inference->series->length));
    copy_doubles(value + filters.first, likelihood.log_likelihood, (size_t)filters.count);
    return STATUS_OK;
}

static Status by_differences(Memory *memory, Score *score, NkRange batch) {
    if (!inference_is_noisy(score->inference))
        return by_exact_differences(memory, score);
    int size = score->size;
    int points = stencil_points(size);
    int filters = batch.count * (2 * points - 1);
    int at_once = 8 * batch.count;
    double *value = HOST_ARRAY(memory, double, 1, filters);
    double *pair = HOST_ARRAY(memory, double, 2, score_length(score));
    if (memory->counting)
        return run_stencils(memory, score, 0, nk_subrange(0, at_once, filters), value);
    for (int piece = 0; piece * at_once < filters; piece++) {
        SCOPED_ARENA(arena);
        TRY(run_stencils(&(Memory){.arena = &arena, .backend = memory->backend}, score, batch.first,
                         nk_subrange(piece, at_once, filters), value));
    }
    double step[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < batch.count; i++) {
        double *inner = NK_ROW(value, i, 2 * points - 1);
        for (int outer = 0; outer < 2; outer++) {
            double *stencil_value = NK_ROW(inner, outer, points - 1);
            double *estimate = NK_ROW(pair, outer, score_length(score));
            stencil_value[0] = inner[0];
            scaled_widths(score, outer ? 1 : 0.5, step);
            stencil_gradient(size, step, stencil_value, 1, estimate);
            stencil_information(size, step, stencil_value, estimate + size);
        }
        score_extrapolate(score, batch.first + i, pair, inner[0]);
    }
    return STATUS_OK;
}

static Status (*const estimators[SCORE_METHODS])(Memory *, Score *, NkRange) = {
    [SCORE_FISHER] = by_fisher,
    [SCORE_ITERATED_FILTERING] = score_by_filtering,
    [SCORE_ITERATED_SMOOTHING] = score_by_smoothing,
    [SCORE_FINITE_DIFFERENCES] = by_differences};

/* Narrows each width until the likelihood is positive at `sds` widths on both sides, so that
 * perturbations avoid values that the model cannot take. */
static Status narrow_to_support(const Score *score, double sds) {
    int size = score->size;
    for (int i = 0; i < size; i++) {
        LogMean estimate[2] = {{-INFINITY, 0}, {0, 0}};
        for (int tries = 0; tries < 30 && isinf(estimate[0].value + estimate[1].value); tries++) {
            double point[2 * PROBLEM_MAX_UNKNOWNS];
            score->width[i] *= tries > 0 ? 0.7 : 1;
            for (int j = 0; j < 2 * size; j++)
                point[j] = score->point[j % size] + (j == i          ? sds
                                                     : j == size + i ? -sds
                                                                     : 0) *
                                                        score->width[i];
            TRY(likelihood_mean(score->inference,
                                (LikelihoodRequest){point, 2, PILOT_PARTICLES, 1, 0}, estimate));
        }
    }
    return STATUS_OK;
}

static Status choose_widths(const Score *score) {
    ScoreMethod method = score_plan(score).method;
    /* The noise of the perturbation methods grows as sqrt(times) / width^2. So a short series,
     * whose log likelihood is furthest from quadratic, can afford narrow perturbations. */
    double perturbation = 0.22 * pow(score->inference->series->length, 0.25);
    double scale = method == SCORE_ITERATED_SMOOTHING   ? 1.3 * perturbation
                   : method == SCORE_ITERATED_FILTERING ? fmin(perturbation, 0.7)
                                                        : 1;
    for (int i = 0; i < score->size; i++)
        score->width[i] = scale * score->sd[i];
    return method == SCORE_FISHER || method == SCORE_FINITE_DIFFERENCES
               ? STATUS_OK
               : narrow_to_support(score, 4);
}

/* The first filters are strict: at the given values a NaN is an error, as it is in `filter`. */
static Status begin(Score *score) {
    Inference *inference = score->inference;
    score->state.begun = 1;
    inference->base_args.strict = true;
    Status status = likelihood_mean(
        inference, (LikelihoodRequest){score->point, 1, score->plan.particles, 8, 0},
        &score->log_likelihood);
    inference->base_args.strict = false;
    TRY(status);
    if (score->log_likelihood.value == -INFINITY)
        return inference_fail_zero_likelihood(inference, "there, so it has no gradient");
    TRY(likelihood_widths(inference, score->point, PILOT_PARTICLES, score->sd));
    return choose_widths(score);
}

static void restart(Score *score, const char *reason) {
    score->state.done = 0;
    score->revisions.extra_replicates = 0;
    score->resumable.restart_reason = reason;
    score->inference->failures = (FilterFailures){0};
    clear_doubles(score->estimate, (size_t)score->capacity * score_length(score));
}

static Status fall_back_from_fisher(Score *score) {
    if (!score->plan.auto_method)
        return BAD_INPUT(
            NOWHERE, "score.method fisher needs the density of a path to be continuous in the "
                     "parameters, and here it jumps, as when one is a threshold or the edge of a "
                     "distribution; use finite_differences, or leave score.method out");
    score->revisions.fell_back = 1;
    /* A jump often gives the likelihood features that are narrower than an sd. */
    scale_doubles(score->width, 0.7, (size_t)score->size);
    restart(score, "the density of a path jumps as the parameters change, so finite "
                   "differences take over from Fisher's identity");
    return STATUS_OK;
}

/* When the planned replicates are done: finishes, adds replicates, or restarts. */
static void review(Score *score) {
    ScorePlan plan = score_plan(score);
    ScoreErrors errors = score_errors(score);
    double max_replicates = plan.auto_replicates ? score->capacity : plan.replicates;
    bool attainable = errors.noise * sqrt(plan.replicates / max_replicates) < SCORE_MAX_ERROR;
    double needed =
        fmin(ceil(plan.replicates * pow(errors.noise / SCORE_TARGET_ERROR, 2)), max_replicates);
    bool improvable =
        !score_is_exact(plan, score->inference) && isfinite(errors.noise) && !errors.collapsed;
    if (improvable && errors.should_shrink && score->revisions.shrinks < MAX_SHRINKS) {
        score->revisions.shrinks++;
        score_shrink_widths(score, errors);
        restart(score, "the log likelihood is far from quadratic, so the score starts again "
                       "with smaller changes to the parameters");
    } else if (improvable && !attainable && plan.method == SCORE_FISHER && plan.auto_method) {
        score->revisions.fell_back = 1;
        restart(score, "Louis's identity is too noisy here, so finite differences take over");
    } else if (improvable && attainable && needed > 1.3 * plan.replicates) {
        score->revisions.extra_replicates += needed - plan.replicates;
    } else {
        score->revisions.finished = 1;
    }
}

static Status run_batch(Score *score) {
    ScorePlan plan = score_plan(score);
    int done = (int)score->state.done;
    NkRange batch = {done,
                     (int)fmin(inference_concurrency(score->inference), plan.replicates - done)};
    SCOPED_ARENA(arena);
    score->has_jumps = false;
    Status status = estimators[plan.method](
        &(Memory){.arena = &arena, .backend = score->inference->backend}, score, batch);
    score->state.done += batch.count;
    return status == STATUS_OK && score->has_jumps ? fall_back_from_fisher(score) : status;
}

static Status step(void *self) {
    Score *score = self;
    score->resumable.restart_reason = NULL;
    if (score->state.begun == 0) {
        TRY(begin(score));
        /* The search for widths tries bad values on purpose, so its failures are not reported. */
        score->inference->failures = (FilterFailures){0};
        return STATUS_OK;
    }
    TRY(score->state.done < score_plan(score).replicates ? run_batch(score) : STATUS_OK);
    if (score->state.done == score_plan(score).replicates)
        review(score);
    return STATUS_OK;
}

static double progress(const void *self) {
    const Score *score = self;
    return score->revisions.finished > 0
               ? 1
               : fmin(score->state.done / score_plan(score).replicates, 0.999);
}

Status score_conclude(Arena *arena, Score *score) {
    ScoreErrors errors = score_errors(score);
    for (size_t i = 0; i < score_length(score); i++)
        if (!isfinite(score->mean[i]))
            return FAILED(NOWHERE,
                          "the likelihood is 0 at values near these, or some filter lost all of "
                          "its particles; raise score.particles, or give priors to just the "
                          "parameters that the score is wanted for");
    score->warning = score_warning(arena, score, errors);
    return STATUS_OK;
}

static double *optional_array(Score *score, Memory *memory, const char *name, size_t count) {
    double *values = HOST_ARRAY(memory, double, 1, count);
    resumable_add_field(&score->resumable, (CheckpointField){name, values, .count = count,
                                                             .grows = true, .optional = true});
    return values;
}

Score *score_create(Memory *memory, Inference *inference, ScorePlan plan) {
    Score *score = ARENA_NEW(memory->arena, Score, 1);
    int size = inference->problem->unknowns;
    int capacity = score_is_exact(plan, inference)
                       ? 1
                       : (int)fmax(MAX_REPLICATE_GROWTH * score_default_replicates(plan.method),
                                   plan.replicates);
    *score = (Score){{.self = score, .step = step, .progress = progress},
                     inference,
                     plan,
                     size,
                     capacity,
                     .point = ARENA_NEW(memory->arena, double, size),
                     .mean = HOST_ARRAY(memory, double, size + 1, size),
                     .error = HOST_ARRAY(memory, double, size + 1, size)};
    transform_given_values(inference->problem, score->point);
    Resumable *resumable = &score->resumable;
    size_t values = (size_t)capacity * score_length(score);
    RESUMABLE_STATE(resumable, &score->state);
    resumable_add_field(
        resumable, (CheckpointField){"log_likelihood", &score->log_likelihood.value, .count = 2});
    resumable_add_field(resumable,
                        (CheckpointField){"revisions", (double *)&score->revisions,
                                          .count = sizeof score->revisions / sizeof(double),
                                          .optional = true});
    score->width = resumable_array(resumable, memory, "width", (size_t)size);
    score->sd = optional_array(score, memory, "sd", (size_t)size);
    score->estimate = optional_array(score, memory, "estimate", values);
    score->extrapolation = optional_array(score, memory, "extrapolation", values);
    score->replicate_log_likelihood = optional_array(score, memory, "replicates", (size_t)capacity);
    if (memory->counting)
        estimators[plan.method](
            memory, score,
            (NkRange){0, (int)fmin(inference_concurrency(inference), plan.replicates)});
    return score;
}
