#include "smc/fit/optimum.h"

#include "smc/fit/noisy_newton.h"

/* A search may end this far below the maximum log likelihood, plus the noise of the comparison. */
static const double SLACK = 0.1;

/* The refinement's default budget, in particle steps, is the larger of a fixed number and a
 * multiple of the search's cost. The fixed number is smaller if the user has limited the search's
 * length. */
static const double DEFAULT_BUDGET = 5e10;
static const double LIMITED_BUDGET = 2e9;
static const double BUDGET_OVER_SEARCH = 10;

enum { MAX_EXACT_ITERATIONS = 400 };
enum { FIRST_PARTICLES = 256, FILTERS_FOR_A_VALUE = 64 };

typedef struct {
    double iterations, finished;
    double rounds; /* of random numbers, used beyond the search's */
    double idle;   /* see newton_iterate */
    double sds;    /* sds measured so far, on a noisy likelihood */
    double failed_starts;
    double higher_nearby;   /* 1 if the optimum is clearly above the search's end point */
    LogMean log_likelihood; /* at the estimate */
    NoisyNewtonState newton;
} RefinementTally;

typedef struct {
    Fit *fit;
    Resumable search;
    SearchEnds ends;
    RefinementTally tally;
    double *end, *optimum; /* [unknowns] the search's best end point, and Newton's iterate */
    double *sd, *unit;     /* [unknowns] in unconstrained coordinates */
    Newton climb;
} Refinement;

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

NewtonObjective summit_surface(Landscape *landscape) {
    return (NewtonObjective){heights, landscape};
}

static double noise_of(LogMean first, LogMean second) {
    return fmin(hypot(first.standard_error, second.standard_error), 10);
}

/* End points whose log likelihoods agree within Monte Carlo error may share one optimum. Their mean
 * is used, unless it scores clearly worse than the best. Sets refinement->end, and *particles to
 * the number that a filter needs there. */
static Status choose(Arena *arena, Refinement *refinement, int *particles) {
    const Fit *fit = refinement->fit;
    const double *end = refinement->ends(refinement->search.self);
    int count = fit->chains;
    Inference *inference = fit->inference;
    int size = inference->problem->unknowns;
    double *best = ARENA_NEW(arena, double, 2 * size);
    LogMean *height = ARENA_NEW(arena, LogMean, count + 1);
    TRY(likelihood_mean(
        inference,
        (Trials){end, count, fit->plan.particles > 0 ? 4 * fit->plan.particles : FIRST_PARTICLES, 8,
                 0},
        height));
    int top = 0;
    for (int i = 0; i < count; i++) {
        top = height[i].value > height[top].value ? i : top;
        refinement->tally.failed_starts += height[i].value == -INFINITY;
    }
    if (refinement->tally.failed_starts == count)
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
    /* The cap on the particles keeps the refinement from costing far more than a failed search. */
    *particles = FIRST_PARTICLES;
    TRY(likelihood_tune(inference, best, 0.5, fmax(2 * fit->plan.particles, 4096) / FIRST_PARTICLES,
                        particles));
    TRY(likelihood_mean(inference, (Trials){best, 2, *particles, FILTERS_FOR_A_VALUE, 0}, height));
    bool takes_mean = inference_is_noisy(inference) &&
                      height[1].value > height[0].value - 2 * noise_of(height[0], height[1]);
    copy_doubles(refinement->end, NK_ROW(best, takes_mean, size), (size_t)size);
    return STATUS_OK;
}

static bool is_finished(const Refinement *refinement) {
    return refinement->tally.finished > 0;
}

static NoisyNewton noisy_newton_of(Refinement *refinement) {
    return (NoisyNewton){refinement->fit->inference, &refinement->climb, &refinement->tally.newton,
                         refinement->optimum};
}

static Status begin(Arena *arena, Refinement *refinement) {
    const Fit *fit = refinement->fit;
    Inference *inference = fit->inference;
    int size = inference->problem->unknowns;
    int particles = 0;
    TRY(choose(arena, refinement, &particles));
    copy_doubles(refinement->optimum, refinement->end, (size_t)size);
    double width[PROBLEM_MAX_UNKNOWNS];
    TRY(likelihood_widths(inference, refinement->end, particles, width));
    climb_set_axes(&refinement->climb, width);
    /* A narrow prior must not make a wide likelihood look flat. */
    for (int i = 0; i < size; i++)
        refinement->unit[i] =
            nk_on_whole_line(inference->problem->prior[i])
                ? fmin(fmax(inference->unit[i], width[i]), 100 * inference->unit[i])
                : inference->unit[i];
    double search = (double)fit->plan.particles * fit->plan.chains * fit->plan.iterations *
                    time_series_moves(inference->record);
    double budget =
        fmax(fit->plan.goes_on ? DEFAULT_BUDGET : LIMITED_BUDGET, BUDGET_OVER_SEARCH * search);
    noisy_newton_start(noisy_newton_of(refinement), particles,
                       isnan(fit->plan.newton_budget) ? budget : fit->plan.newton_budget);
    return STATUS_OK;
}

/* Each sd is measured with two difference steps, and is NaN if they disagree, as they do at a kink
 * or a jump. */
static Status measure_exact_sds(Refinement *refinement, NewtonObjective surface) {
    Newton *climb = &refinement->climb;
    NoisyNewtonState *newton = &refinement->tally.newton;
    TRY(climb_settle(climb, surface, refinement->optimum, 12));
    newton->flat_unknown = climb_sds(climb, 1e-4, refinement->sd);
    newton->status = newton->flat_unknown >= 0 ? NEWTON_FLAT : NEWTON_CONVERGED;
    if (newton->status == NEWTON_FLAT)
        return STATUS_OK;
    double coarse[PROBLEM_MAX_UNKNOWNS];
    climb->reach = 4 * CLIMB_FINE;
    TRY(climb_measure(climb, surface, refinement->optimum));
    climb_sds(climb, 0, coarse);
    for (int i = 0; i < climb->size; i++)
        refinement->sd[i] *= fabs(coarse[i] / refinement->sd[i] - 1) < 0.05 ? 1 : NAN;
    return STATUS_OK;
}

static Status iterate_exactly(Refinement *refinement) {
    Landscape landscape = {refinement->fit->inference, 0, 1};
    refinement->climb.reach = CLIMB_FINE;
    TRY(climb_iterate(&refinement->climb, summit_surface(&landscape), refinement->optimum,
                      SUMMIT_NEGLIGIBLE_GAIN, &refinement->tally.idle));
    refinement->tally.newton.moved_far = refinement->climb.gain > SLACK;
    bool last = refinement->tally.iterations >= MAX_EXACT_ITERATIONS;
    /* On the way to a plateau the gains shrink, but never reach the tolerance. */
    if (refinement->tally.idle >= 2 || (last && refinement->climb.gain < 1e-4 * SLACK))
        return measure_exact_sds(refinement, summit_surface(&landscape));
    refinement->tally.newton.status = last ? NEWTON_UNFINISHED : NEWTON_RUNNING;
    return STATUS_OK;
}

/* Estimates the log likelihood with new filters: at the optimum if the fit runs until convergence,
 * and otherwise at both `end` and `optimum`, which are adjacent in memory. */
static Status compare_with_search(Refinement *refinement) {
    const NoisyNewtonState *newton = &refinement->tally.newton;
    bool goes_on = refinement->fit->plan.goes_on;
    LogMean height[2];
    TRY(likelihood_mean(refinement->fit->inference,
                        (Trials){goes_on ? refinement->optimum : refinement->end, goes_on ? 1 : 2,
                                 (int)newton->particles,
                                 (int)fmax(2 * FILTERS_FOR_A_VALUE, newton->replicates), 0},
                        height));
    refinement->tally.log_likelihood = height[0];
    refinement->tally.higher_nearby =
        !goes_on && height[1].value - height[0].value > SLACK + 3 * noise_of(height[0], height[1]);
    return STATUS_OK;
}

static Status iterate(Arena *arena, Refinement *refinement) {
    const Fit *fit = refinement->fit;
    const NoisyNewtonState *newton = &refinement->tally.newton;
    bool noisy = inference_is_noisy(fit->inference);
    if (refinement->tally.iterations++ == 0)
        TRY(begin(arena, refinement));
    TRY(noisy ? noisy_newton_iterate(noisy_newton_of(refinement)) : iterate_exactly(refinement));
    bool ended = newton->status != NEWTON_RUNNING;
    /* A search of fixed length that has stopped short of the maximum needs no standard errors. */
    if (ended || (newton->moved_far > 0 && !fit->plan.goes_on))
        TRY(compare_with_search(refinement));
    refinement->tally.finished = refinement->tally.higher_nearby > 0 ||
                                 (ended && !(noisy && newton->status == NEWTON_CONVERGED));
    return STATUS_OK;
}

static Status measure_next_sd(Refinement *refinement) {
    int unknown = (int)refinement->tally.sds++;
    refinement->tally.finished = refinement->tally.sds == refinement->climb.size;
    return noisy_newton_sd(noisy_newton_of(refinement), unknown, refinement->sd + unknown);
}

static Status step(void *self) {
    Refinement *refinement = self;
    const Resumable *search = &refinement->search;
    Inference *inference = refinement->fit->inference;
    if (search->progress(search->self) < 1) {
        /* If the search has been extended, the refinement in its checkpoint is out of date. */
        refinement->tally = (RefinementTally){0};
        return search->step(search->self);
    }
    /* The round is restored afterwards, so that an extended search gets the random numbers that it
     * would have had. So are the failures, since the refinement tries values that the search would
     * not. */
    double round = *inference->round;
    Setbacks setbacks = inference->setbacks;
    *inference->round += refinement->tally.rounds;
    Arena arena = {0};
    Status status = refinement->tally.newton.status == NEWTON_RUNNING ? iterate(&arena, refinement)
                                                                      : measure_next_sd(refinement);
    arena_release(&arena);
    refinement->tally.rounds = *inference->round - round;
    *inference->round = round;
    inference->setbacks = setbacks;
    return status;
}

static double progress(const void *self) {
    const Refinement *refinement = self;
    double searched = refinement->search.progress(refinement->search.self);
    double share = inference_is_noisy(refinement->fit->inference) ? 0.6 : 0.9;
    double done = refinement->tally.iterations / (refinement->tally.iterations + 2) +
                  refinement->tally.sds / refinement->climb.size;
    return searched < 1              ? share * searched
           : is_finished(refinement) ? 1
                                     : share + (1 - share) * done / 2;
}

static const char *find_doubt(const Refinement *refinement) {
    const Fit *fit = refinement->fit;
    const NoisyNewtonState *newton = &refinement->tally.newton;
    if (refinement->tally.higher_nearby > 0)
        return "the likelihood is higher nearby; raise fit.iterations or leave it out, or try "
               "other starts or another method";
    if (newton->status == NEWTON_FLAT)
        return arena_print(
            fit->arena,
            "the likelihood has no maximum in %s here. It may be on a plateau, at the edge of its "
            "prior, or not fixed by the data; give a start under `parameters`, raise "
            "fit.iterations, or use smc2",
            problem_unknown_names(fit->arena, fit->inference->problem)
                .name[(int)newton->flat_unknown]);
    if (newton->status == NEWTON_UNFINISHED)
        return arena_print(fit->arena,
                           "the likelihood was still rising after %.0f Newton iterations; start "
                           "again from these estimates, raise fit.iterations, or use smc2",
                           refinement->tally.iterations);
    if (newton->status == NEWTON_TOO_NOISY || !(fit->log_likelihood.standard_error < 1))
        return arena_print(fit->arena,
                           "the likelihood is too noisy, or too flat, to find its maximum in %.2g "
                           "particle steps; raise fit.newton_budget. The model may also fit some "
                           "row badly",
                           newton->budget);
    return NULL;
}

static const char *explain_missing_sds(const Refinement *refinement) {
    const Fit *fit = refinement->fit;
    const NoisyNewtonState *newton = &refinement->tally.newton;
    bool missing = false;
    for (int i = 0; i < refinement->climb.size; i++)
        missing |= isnan(refinement->sd[i]) != 0;
    if (!missing)
        return NULL;
    if (!inference_is_noisy(fit->inference))
        return "the log likelihood is not smooth at its maximum, so it has no Hessian; smc2 gives "
               "a posterior sd";
    return arena_print(
        fit->arena,
        "the log likelihood is too %s to measure its Hessian to 10%% in %.2g particle "
        "steps; raise fit.newton_budget, or use smc2",
        newton->far_from_quadratic > 0 ? "far from quadratic" : "noisy", newton->budget);
}

static Status conclude(void *self) {
    const Refinement *refinement = self;
    Fit *fit = refinement->fit;
    const Inference *inference = fit->inference;
    int size = inference->problem->unknowns;
    refinement->ends(refinement->search.self);
    fit->failed_starts = (int)refinement->tally.failed_starts;
    fit->log_likelihood = refinement->tally.log_likelihood;
    fit->state_particles = fit->plan.particles;
    fit->optimum = fit->plan.goes_on ? refinement->optimum : refinement->end;
    fit->axis = refinement->climb.axis;
    const char *doubt = find_doubt(refinement);
    fit->doubt = doubt ? doubt : fit->doubt;
    fit->sd_doubt = fit->doubt ? NULL : explain_missing_sds(refinement);
    for (int i = 0; i < size; i++)
        fit->sd[i] = fit->doubt ? NAN : refinement->sd[i];
    position_estimates(inference->problem, refinement->optimum, inference->unit, fit->estimate,
                       fit->sd);
    for (int i = 0; i < size; i++)
        fit->estimate[i] = position_value(inference->problem, fit->optimum, i);
    return STATUS_OK;
}

void summit_append(Memory *memory, Fit *fit, SearchEnds ends) {
    enum { VECTORS = 4 };
    int size = fit->inference->problem->unknowns;
    Refinement *refinement = ARENA_NEW(memory->arena, Refinement, 1);
    double *kept = ARENA_NEW(memory->arena, double, (VECTORS + size) * size);
    *refinement = (Refinement){fit,
                               fit->resumable,
                               ends,
                               .end = kept,
                               .optimum = NK_ROW(kept, 1, size),
                               .sd = NK_ROW(kept, 2, size),
                               .unit = NK_ROW(kept, 3, size)};
    refinement->climb = climb_create(memory, size, refinement->unit);
    refinement->climb.axis = NK_ROW(kept, VECTORS, size);
    Resumable *resumable = &fit->resumable;
    resumable->self = refinement;
    resumable->step = step;
    resumable->progress = progress;
    resumable_add_field(resumable,
                        (CheckpointField){"refinement", (double *)&refinement->tally,
                                          .count = sizeof refinement->tally / sizeof(double),
                                          .optional = true});
    resumable_add_field(resumable,
                        (CheckpointField){"optimum", kept,
                                          .count = (size_t)(VECTORS + size) * (size_t)size,
                                          .optional = true});
    fit->conclude = conclude;
}
