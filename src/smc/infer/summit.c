#include "smc/infer/summit.h"

/* A maximum may be missed by this much log likelihood, beyond the noise of the check. */
static const double SLACK = 0.1;

enum { FIRST_PARTICLES = 256, FILTERS_FOR_A_VALUE = 64, PARTICLES_FOR_A_STENCIL = 1 << 20 };

void summit_average(const Fit *fit, int chain, double share, double *position) {
    int size = fit->inference->problem->unknowns;
    int count = (int)ceil(share * fit->draws);
    for (int i = 0; i < size; i++)
        position[i] =
            sample_spread((Sample){fit_draw(fit, fit->draws - count, chain) + i, (size_t)count,
                                   (size_t)fit->chains * (size_t)(size + 1)})
                .mean;
}

static Status heights(void *context, const double *position, int count, double *height) {
    const Landscape *landscape = context;
    Arena arena = {0};
    LogMean *mean = ARENA_NEW(&arena, LogMean, count);
    Status status = likelihood_mean(
        landscape->inference,
        (Trials){position, count, landscape->particles, landscape->replicates, 0}, mean);
    for (int i = 0; i < count; i++)
        height[i] = mean[i].value;
    arena_release(&arena);
    return status;
}

Surface summit_surface(Landscape *landscape) {
    return (Surface){heights, landscape};
}

static double noise_of(LogMean first, LogMean second) {
    return fmin(hypot(first.standard_error, second.standard_error), 10);
}

/* Ends that tie are scattered by noise about one summit, or lie on several. Their mean is taken
 * unless it is lower. `best` is [2][unknowns], of which the first gets the choice. */
static Status choose(Arena *arena, Fit *fit, const double *end, int count, double *best) {
    Inference *inference = fit->inference;
    int size = inference->problem->unknowns;
    LogMean *height = ARENA_NEW(arena, LogMean, count + 1);
    TRY(likelihood_mean(
        inference,
        (Trials){end, count, fit->plan.particles > 0 ? 4 * fit->plan.particles : FIRST_PARTICLES, 8,
                 0},
        height));
    int top = 0;
    for (int i = 0; i < count; i++) {
        top = height[i].value > height[top].value ? i : top;
        fit->failed_starts += height[i].value == -INFINITY;
    }
    if (fit->failed_starts == count)
        return inference_hopeless(inference, "where the search ended");
    int ties = 0;
    for (int i = 0; i < count; i++) {
        if (!(height[i].value > height[top].value - 0.5 - 2 * noise_of(height[i], height[top])))
            continue;
        ties++;
        for (int j = 0; j < size; j++)
            best[size + j] += (NK_ROW(end, i, size)[j] - best[size + j]) / ties;
    }
    copy_doubles(best, NK_ROW(end, top, size), (size_t)size);
    /* The limit keeps the check from costing far more than the search, where that has ended badly.
     */
    fit->state_particles = FIRST_PARTICLES;
    TRY(likelihood_tune(inference, best, 0.5, fmax(2 * fit->plan.particles, 4096) / FIRST_PARTICLES,
                        &fit->state_particles));
    TRY(likelihood_mean(inference, (Trials){best, 2, fit->state_particles, FILTERS_FOR_A_VALUE, 0},
                        height));
    if (inference_is_noisy(inference) &&
        height[1].value > height[0].value - 2 * noise_of(height[0], height[1]))
        copy_doubles(best, best + size, (size_t)size);
    return STATUS_OK;
}

/* A Newton step on the likelihood itself, whose gain is then measured afresh. */
static Status check(Arena *arena, Fit *fit, double *best) {
    Inference *inference = fit->inference;
    int size = inference->problem->unknowns;
    bool noisy = inference_is_noisy(inference);
    double width[PROBLEM_MOST_UNKNOWNS];
    TRY(likelihood_widths(inference, best, fit->state_particles, width));
    Climb climb =
        climb_create(&(Memory){.arena = arena}, inference->problem->unknowns, inference->unit);
    climb_set_axes(&climb, width);
    climb.reach = noisy ? 1.3 : CLIMB_FINE;
    Landscape landscape = {inference, fit->state_particles,
                           (int)fmax(fmin((double)PARTICLES_FOR_A_STENCIL / fit->state_particles /
                                              stencil_points(size),
                                          128),
                                     4)};
    copy_doubles(best + size, best, (size_t)size);
    TRY(climb_settle(&climb, summit_surface(&landscape), best, noisy ? 3 : 12));
    int flat = climb_sds(&climb, noisy ? 0.02 : 1e-4, fit->sd);
    fit->optimum = (double *)arena_copy(fit->arena, best, (size_t)size * sizeof *best);
    fit->axis =
        (double *)arena_copy(fit->arena, climb.axis, (size_t)size * (size_t)size * sizeof *best);
    TRY(climb_step(&climb, summit_surface(&landscape), best + size));
    LogMean height[2];
    TRY(likelihood_mean(
        inference, (Trials){best, 2, fit->state_particles, 2 * FILTERS_FOR_A_VALUE, 0}, height));
    position_estimates(inference->problem, best, inference->unit, fit->estimate, fit->sd);
    fit->log_likelihood = height[0];
    if (height[1].value - height[0].value > SLACK + 3 * noise_of(height[0], height[1]))
        fit->doubt = "the likelihood is higher nearby; raise fit.iterations, or try other starts "
                     "or another method";
    else if (flat >= 0)
        fit->doubt =
            arena_print(fit->arena,
                        "the likelihood has no summit in %s here. It may be on a plateau, at the "
                        "edge of its prior, or not fixed by the data; "
                        "give a start under `parameters`, raise fit.iterations, or use smc2",
                        problem_unknown_names(arena, inference->problem).name[flat]);
    else if (!(height[0].standard_error < 1))
        fit->doubt =
            "the likelihood is too noisy to check the maximum; the model may fit some row badly";
    return STATUS_OK;
}

Status summit_conclude(Fit *fit, const double *end, int count) {
    Arena arena = {0};
    double *best = ARENA_NEW(&arena, double, 2 * fit->inference->problem->unknowns);
    Status status = choose(&arena, fit, end, count, best);
    /* The check tries values that the fit has no reason to. */
    Setbacks setbacks = fit->inference->setbacks;
    status = status == STATUS_OK ? check(&arena, fit, best) : status;
    fit->inference->setbacks = setbacks;
    fit->state_particles = fit->plan.particles;
    arena_release(&arena);
    return status;
}
