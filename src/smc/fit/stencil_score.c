/* The score and the information from a stencil of differences: of the log densities of a filter's
 * paths, or of the log likelihood itself. */
#include "numerics/gaussian.h"
#include "smc/fit/noisy_newton.h"
#include "smc/fit/score_error.h"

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
    filters->args.options.backward.metropolis_steps = 3;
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

const ScoreMethod score_fisher = {"fisher", by_fisher, .particles = 4096, .replicates = 32,
                                  .needs_path_density = true};

const ScoreMethod score_finite_differences = {"finite_differences", by_differences,
                                              .particles = 16384, .replicates = 32,
                                              .takes_exact_likelihood = true};
