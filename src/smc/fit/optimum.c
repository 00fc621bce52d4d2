#include "smc/fit/optimum.h"

#include "smc/fit/noisy_newton.h"

/* A search may end this far below the maximum log likelihood, plus the noise of the comparison. */
static const double LOG_LIKELIHOOD_TOLERANCE = 0.1;

/* The refinement's default budget, in particle steps, is the larger of a fixed number and a
 * multiple of the search's cost. The fixed number is smaller if the user has limited the search's
 * length. */
static const double DEFAULT_BUDGET = 5e10;
static const double LIMITED_BUDGET = 2e9;
static const double SEARCH_BUDGET_MULTIPLE = 10;

enum { MAX_EXACT_ITERATIONS = 400 };
enum { FIRST_PARTICLES = 256, COMPARISON_REPLICATES = 64 };

typedef struct {
    double iterations, finished;
    double rounds;   /* of random numbers, used beyond the search's */
    double stalled;  /* see newton_iterate */
    double sds_done; /* sds measured so far, on a noisy likelihood */
    double failed_starts;
    double higher_nearby;   /* 1 if the optimum is clearly above the search's end point */
    LogMean log_likelihood; /* at the estimate */
    NoisyNewtonState newton;
} RefinementState;

typedef struct {
    Fit *fit;
    Resumable search;
    SearchEndPoints end_points;
    RefinementState state;
    double *end, *optimum; /* [unknowns] the search's best end point, and Newton's iterate */
    double *sd, *scale;    /* [unknowns] in unconstrained coordinates */
    Newton newton;
} Refinement;

void optimum_average_trace(const Fit *fit, int chain, double fraction, double *unconstrained) {
    int size = fit->inference->problem->unknowns;
    int count = (int)ceil(fraction * fit->draws);
    for (int i = 0; i < size; i++)
        unconstrained[i] =
            sample_mean_sd((Sample){fit_draw(fit, fit->draws - count, chain) + i, (size_t)count,
                                    (size_t)fit->chains * (size_t)(size + 1)})
                .mean;
}

static double difference_error(LogMean first, LogMean second) {
    return fmin(hypot(first.standard_error, second.standard_error), 10);
}

/* End points whose log likelihoods agree within Monte Carlo error may share one optimum. Their mean
 * is used, unless it scores clearly worse than the best. Sets refinement->end, and *particles to
 * the number that a filter needs there. */
static Status choose_end_point(Refinement *refinement, int *particles) {
    SCOPED_ARENA(arena);
    const Fit *fit = refinement->fit;
    const double *end = refinement->end_points(refinement->search.self);
    int count = fit->chains;
    Inference *inference = fit->inference;
    int size = inference->problem->unknowns;
    double *best = ARENA_NEW(&arena, double, 2 * size);
    LogMean *estimate = ARENA_NEW(&arena, LogMean, count + 1);
    TRY(likelihood_mean(
        inference,
        (LikelihoodRequest){
            end, count, fit->plan.particles > 0 ? 4 * fit->plan.particles : FIRST_PARTICLES, 8, 0},
        estimate));
    int best_start = 0;
    for (int i = 0; i < count; i++) {
        best_start = estimate[i].value > estimate[best_start].value ? i : best_start;
        refinement->state.failed_starts += estimate[i].value == -INFINITY;
    }
    if (refinement->state.failed_starts == count)
        return inference_fail_zero_likelihood(inference, "where the search ended");
    int ties = 0;
    for (int i = 0; i < count; i++) {
        if (!(estimate[i].value > estimate[best_start].value - 0.5 -
                                      2 * difference_error(estimate[i], estimate[best_start])))
            continue;
        ties++;
        for (int j = 0; j < size; j++)
            best[size + j] += (NK_ROW(end, i, size)[j] - best[size + j]) / ties;
    }
    copy_doubles(best, NK_ROW(end, best_start, size), (size_t)size);
    /* The cap on the particles keeps the refinement from costing far more than a failed search. */
    *particles = FIRST_PARTICLES;
    TRY(likelihood_tune(inference, best, 0.5, fmax(2 * fit->plan.particles, 4096) / FIRST_PARTICLES,
                        particles));
    TRY(likelihood_mean(
        inference, (LikelihoodRequest){best, 2, *particles, COMPARISON_REPLICATES, 0}, estimate));
    bool takes_mean =
        inference_is_noisy(inference) &&
        estimate[1].value > estimate[0].value - 2 * difference_error(estimate[0], estimate[1]);
    copy_doubles(refinement->end, NK_ROW(best, takes_mean, size), (size_t)size);
    return STATUS_OK;
}

static bool is_finished(const Refinement *refinement) {
    return refinement->state.finished > 0;
}

static NoisyNewton noisy_newton_of(Refinement *refinement) {
    return (NoisyNewton){refinement->fit->inference, &refinement->newton, &refinement->state.newton,
                         refinement->optimum};
}

static Status begin(Refinement *refinement) {
    const Fit *fit = refinement->fit;
    Inference *inference = fit->inference;
    int size = inference->problem->unknowns;
    int particles = 0;
    TRY(choose_end_point(refinement, &particles));
    copy_doubles(refinement->optimum, refinement->end, (size_t)size);
    double width[PROBLEM_MAX_UNKNOWNS];
    TRY(likelihood_widths(inference, refinement->end, particles, width));
    newton_set_axes(&refinement->newton, width);
    /* A narrow prior must not make a wide likelihood look flat. */
    for (int i = 0; i < size; i++)
        refinement->scale[i] = nk_has_real_support(inference->problem->prior[i])
                                   ? fmin(fmax(inference->typical_scale[i], width[i]),
                                          100 * inference->typical_scale[i])
                                   : inference->typical_scale[i];
    double search_cost = (double)fit->plan.particles * fit->plan.chains * fit->plan.iterations *
                         time_series_substeps(inference->series);
    double budget = fmax(fit->plan.until_converged ? DEFAULT_BUDGET : LIMITED_BUDGET,
                         SEARCH_BUDGET_MULTIPLE * search_cost);
    noisy_newton_start(noisy_newton_of(refinement), particles,
                       isnan(fit->plan.newton_budget) ? budget : fit->plan.newton_budget);
    return STATUS_OK;
}

/* Each sd is measured with two difference steps, and is NaN if they disagree, as they do at a kink
 * or a jump. */
static Status measure_exact_sds(Refinement *refinement, NewtonObjective objective) {
    Newton *newton = &refinement->newton;
    NoisyNewtonState *newton_state = &refinement->state.newton;
    TRY(newton_fit_axes(newton, objective, refinement->optimum, 12));
    newton_state->flat_unknown = newton_sds(newton, 1e-4, refinement->sd);
    newton_state->status = newton_state->flat_unknown >= 0 ? NEWTON_FLAT : NEWTON_CONVERGED;
    if (newton_state->status == NEWTON_FLAT)
        return STATUS_OK;
    double coarse[PROBLEM_MAX_UNKNOWNS];
    newton->difference_step = 4 * NEWTON_DIFFERENCE_STEP;
    TRY(newton_differentiate(newton, objective, refinement->optimum));
    newton_sds(newton, 0, coarse);
    newton_normalise_axes(newton);
    for (int i = 0; i < newton->size; i++)
        refinement->sd[i] *= fabs(coarse[i] / refinement->sd[i] - 1) < 0.05 ? 1 : NAN;
    return STATUS_OK;
}

static Status iterate_exactly(Refinement *refinement) {
    LikelihoodObjective likelihood = {refinement->fit->inference, 0, 1};
    refinement->newton.difference_step = NEWTON_DIFFERENCE_STEP;
    TRY(newton_iterate(&refinement->newton, likelihood_objective(&likelihood), refinement->optimum,
                       OPTIMUM_TOLERANCE, &refinement->state.stalled));
    refinement->state.newton.line_search_gained =
        refinement->newton.gain > LOG_LIKELIHOOD_TOLERANCE;
    bool last = refinement->state.iterations >= MAX_EXACT_ITERATIONS;
    /* On the way to a plateau the gains shrink, but never reach the tolerance. */
    if (refinement->state.stalled >= 2 ||
        (last && refinement->newton.gain < 1e-4 * LOG_LIKELIHOOD_TOLERANCE))
        return measure_exact_sds(refinement, likelihood_objective(&likelihood));
    refinement->state.newton.status = last ? NEWTON_UNFINISHED : NEWTON_RUNNING;
    return STATUS_OK;
}

/* Estimates the log likelihood with new filters: at the optimum if the fit runs until convergence,
 * and otherwise at both `end` and `optimum`, which are adjacent in memory. */
static Status compare_with_search(Refinement *refinement) {
    const NoisyNewtonState *newton_state = &refinement->state.newton;
    bool until_converged = refinement->fit->plan.until_converged;
    LogMean estimate[2];
    TRY(likelihood_mean(
        refinement->fit->inference,
        (LikelihoodRequest){until_converged ? refinement->optimum : refinement->end,
                            until_converged ? 1 : 2, (int)newton_state->particles,
                            (int)fmax(2 * COMPARISON_REPLICATES, newton_state->replicates), 0},
        estimate));
    refinement->state.log_likelihood = estimate[0];
    refinement->state.higher_nearby =
        !until_converged &&
        estimate[1].value - estimate[0].value >
            LOG_LIKELIHOOD_TOLERANCE + 3 * difference_error(estimate[0], estimate[1]);
    return STATUS_OK;
}

static Status iterate(Refinement *refinement) {
    const Fit *fit = refinement->fit;
    const NoisyNewtonState *newton_state = &refinement->state.newton;
    bool noisy = inference_is_noisy(fit->inference);
    if (refinement->state.iterations++ == 0)
        TRY(begin(refinement));
    TRY(noisy ? noisy_newton_iterate(noisy_newton_of(refinement)) : iterate_exactly(refinement));
    bool ended = newton_state->status != NEWTON_RUNNING;
    /* A search of fixed length that has stopped short of the maximum needs no standard errors. */
    if (ended || (newton_state->line_search_gained > 0 && !fit->plan.until_converged))
        TRY(compare_with_search(refinement));
    refinement->state.finished = refinement->state.higher_nearby > 0 ||
                                 (ended && !(noisy && newton_state->status == NEWTON_CONVERGED));
    return STATUS_OK;
}

static Status measure_next_sd(Refinement *refinement) {
    int unknown = (int)refinement->state.sds_done++;
    refinement->state.finished = refinement->state.sds_done == refinement->newton.size;
    return noisy_newton_sd(noisy_newton_of(refinement), unknown, refinement->sd + unknown);
}

static Status step(void *self) {
    Refinement *refinement = self;
    const Resumable *search = &refinement->search;
    Inference *inference = refinement->fit->inference;
    if (search->progress(search->self) < 1) {
        /* If the search has been extended, the refinement in its checkpoint is out of date. */
        refinement->state = (RefinementState){0};
        return search->step(search->self);
    }
    /* The round is restored afterwards, so that an extended search gets the random numbers that it
     * would have had. So are the failures, since the refinement tries values that the search would
     * not. */
    double round = *inference->round;
    FilterFailures failures = inference->failures;
    *inference->round += refinement->state.rounds;
    Status status = refinement->state.newton.status == NEWTON_RUNNING ? iterate(refinement)
                                                                      : measure_next_sd(refinement);
    refinement->state.rounds = *inference->round - round;
    *inference->round = round;
    inference->failures = failures;
    return status;
}

static double progress(const void *self) {
    const Refinement *refinement = self;
    double searched = refinement->search.progress(refinement->search.self);
    double fraction = inference_is_noisy(refinement->fit->inference) ? 0.6 : 0.9;
    double done = refinement->state.iterations / (refinement->state.iterations + 2) +
                  refinement->state.sds_done / refinement->newton.size;
    return searched < 1              ? fraction * searched
           : is_finished(refinement) ? 1
                                     : fraction + (1 - fraction) * done / 2;
}

static const char *find_warning(const Refinement *refinement) {
    const Fit *fit = refinement->fit;
    const NoisyNewtonState *newton_state = &refinement->state.newton;
    if (refinement->state.higher_nearby > 0)
        return "the likelihood is higher nearby; raise fit.iterations or leave it out, or try "
               "other starts or another method";
    if (newton_state->status == NEWTON_FLAT)
        return arena_printf(
            fit->arena,
            "the likelihood has no maximum in %s here. It may be on a plateau, at the edge of its "
            "prior, or not fixed by the data; give a start under `parameters`, raise "
            "fit.iterations, or use smc2",
            problem_unknown_names(fit->arena, fit->inference->problem)
                .name[(int)newton_state->flat_unknown]);
    if (newton_state->status == NEWTON_UNFINISHED)
        return arena_printf(fit->arena,
                            "the likelihood was still rising after %.0f Newton iterations; start "
                            "again from these estimates, raise fit.iterations, or use smc2",
                            refinement->state.iterations);
    if (newton_state->status == NEWTON_TOO_NOISY || !(fit->log_likelihood.standard_error < 1))
        return arena_printf(fit->arena,
                            "the likelihood is too noisy, or too flat, to find its maximum in %.2g "
                            "particle steps; raise fit.newton_budget. The model may also fit some "
                            "row badly",
                            newton_state->budget);
    return NULL;
}

static const char *explain_missing_sds(const Refinement *refinement) {
    const Fit *fit = refinement->fit;
    const NoisyNewtonState *newton_state = &refinement->state.newton;
    bool missing = false;
    for (int i = 0; i < refinement->newton.size; i++)
        missing |= isnan(refinement->sd[i]) != 0;
    if (!missing)
        return NULL;
    if (!inference_is_noisy(fit->inference))
        return "the log likelihood is not smooth at its maximum, so it has no Hessian; smc2 gives "
               "a posterior sd";
    return arena_printf(
        fit->arena,
        "the log likelihood is too %s to measure its Hessian to 10%% in %.2g particle "
        "steps; raise fit.newton_budget, or use smc2",
        newton_state->far_from_quadratic > 0 ? "far from quadratic" : "noisy",
        newton_state->budget);
}

static Status conclude(void *self) {
    const Refinement *refinement = self;
    Fit *fit = refinement->fit;
    const Inference *inference = fit->inference;
    int size = inference->problem->unknowns;
    refinement->end_points(refinement->search.self);
    fit->failed_starts = (int)refinement->state.failed_starts;
    fit->log_likelihood = refinement->state.log_likelihood;
    fit->state_particles = fit->plan.particles;
    fit->optimum = fit->plan.until_converged ? refinement->optimum : refinement->end;
    fit->axis = refinement->newton.axis;
    const char *warning = find_warning(refinement);
    fit->warning = warning ? warning : fit->warning;
    fit->sd_warning = fit->warning ? NULL : explain_missing_sds(refinement);
    for (int i = 0; i < size; i++)
        fit->sd[i] = fit->warning ? NAN : refinement->sd[i];
    transform_sds(inference->problem, refinement->optimum, fit->axis, fit->sd);
    transform_estimands(inference->problem, fit->optimum, fit->estimate);
    return STATUS_OK;
}

void optimum_append_refinement(Memory *memory, Fit *fit, SearchEndPoints end_points) {
    enum { VECTORS = 4 };
    int size = fit->inference->problem->unknowns;
    Refinement *refinement = ARENA_NEW(memory->arena, Refinement, 1);
    double *vectors = ARENA_NEW(memory->arena, double, (VECTORS + size) * size);
    *refinement = (Refinement){fit,
                               fit->resumable,
                               end_points,
                               .end = vectors,
                               .optimum = NK_ROW(vectors, 1, size),
                               .sd = NK_ROW(vectors, 2, size),
                               .scale = NK_ROW(vectors, 3, size)};
    refinement->newton = newton_create(memory, size, refinement->scale);
    refinement->newton.axis = NK_ROW(vectors, VECTORS, size);
    Resumable *resumable = &fit->resumable;
    resumable->self = refinement;
    resumable->step = step;
    resumable->progress = progress;
    resumable_add_field(resumable,
                        (CheckpointField){"refinement", (double *)&refinement->state,
                                          .count = sizeof refinement->state / sizeof(double),
                                          .optional = true});
    resumable_add_field(resumable,
                        (CheckpointField){"optimum", vectors,
                                          .count = (size_t)(VECTORS + size) * (size_t)size,
                                          .optional = true});
    fit->conclude = conclude;
}
