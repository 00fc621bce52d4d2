#include "pde/estimation.h"

#include "base/lapack.h"
#include "comm/comm.h"
#include "kernel/linalg/small_dense.h"

/* The likelihood jumps a little where the windows change, so differences span this many sds. */
static const double DIFFERENCE_STEP = 0.2;

/* An optimum counts if it is within this log density of the best: MODE_MARGIN for a posterior, and
 * MAXIMUM_MARGIN for maximum likelihood. The first few are polished. */
static const double MODE_MARGIN = 15;
static const double MAXIMUM_MARGIN = 5;
/* A normal log posterior falls by 2 at two sds. One that falls by more than this is tempered at
 * first. */
static const double MAX_FALL = 6;

/* Log-likelihoods this far under the log evidence hold at most e^-25 of the posterior. */
static const double NEGLIGIBLE_MARGIN = 25;

enum { MAX_POLISHED = 4, MAX_TEMPERED_OPTIMA = 8, DRAWS_PER_RANK = 16 };

static int unknowns_of(const Estimation *estimation) {
    return estimation->likelihood->problem->unknowns;
}

static MultistartPoint *optimum_of(const Estimation *estimation, int index) {
    return multistart_start(estimation->search, (int)estimation->optimum[index]);
}

static Status objectives(void *context, const double *unconstrained, int count, double *value) {
    const Estimation *estimation = context;
    TRY(pde_log_likelihoods(estimation->likelihood, unconstrained, count, value));
    const Problem *problem = estimation->likelihood->problem;
    for (int i = 0; i < count; i++) {
        const double *point = NK_ROW(unconstrained, i, problem->unknowns);
        value[i] += estimation->sampler ? transform_log_prior(problem, point)
                                        : -transform_share_penalty(problem, point);
    }
    return STATUS_OK;
}

static Status search(Estimation *estimation) {
    /* A checkpoint of an older version, with a single start, has only Newton's iterate. */
    estimation->search->hint = estimation->state.begun > 0 ? estimation->unconstrained : NULL;
    TRY(multistart_step(estimation->search));
    if (estimation->search->state.finished == 0)
        return STATUS_OK;
    estimation->polishing.optima =
        multistart_optima(estimation->search, estimation->sampler ? MODE_MARGIN : MAXIMUM_MARGIN,
                          estimation->optimum);
    estimation->state.begun = 0;
    return STATUS_OK;
}

/* Newton's differences start along the columns of a factor of the covariance that scoring found. */
static void set_axes(const Estimation *estimation, MultistartPoint *start) {
    int size = unknowns_of(estimation);
    double *axis = estimation->newton.axis;
    copy_doubles(axis, start_information(estimation->search, start), (size_t)size * (size_t)size);
    bool definite = invert_matrix(size, axis) && upper_cholesky(size, axis);
    for (int i = 0; i < size; i++)
        clear_doubles(NK_ROW(axis, i, size), (size_t)(definite ? i : size));
}

/* Minus the Hessian replaces the start's information, if it is positive definite. */
static void store_hessian(const Estimation *estimation, MultistartPoint *start) {
    size_t size = (size_t)unknowns_of(estimation);
    SCOPED_ARENA(arena);
    double *derivatives = ARENA_NEW(&arena, double, size *(size + 1));
    if (newton_sds(&estimation->newton, 0.1, derivatives) < 0) {
        newton_get_derivatives(&estimation->newton, derivatives);
        if (isfinite(derivatives[0]))
            copy_doubles(start_information(estimation->search, start), derivatives + size,
                         size * size);
    }
}

/* Where the data fix only a curved combination of the unknowns, the posterior falls away on both
 * sides of a principal axis of the linearised problem. Records the worst such fall, two sds out. */
static Status measure_fall(Estimation *estimation, MultistartPoint *start) {
    int size = unknowns_of(estimation);
    const double *scale = estimation->search->scale;
    SCOPED_ARENA(arena);
    double *axis = ARENA_NEW(&arena, double, size *size);
    double *point = ARENA_NEW(&arena, double, 2 * size * size);
    double *value = ARENA_NEW(&arena, double, 2 * size);
    for (int i = 0; i < size * size; i++)
        axis[i] =
            start_information(estimation->search, start)[i] * scale[i / size] * scale[i % size];
    symmetric_eigen(size, axis, value);
    for (int k = 0; k < 2 * size; k++)
        for (int i = 0; i < size; i++)
            NK_CELL(point, k, size, i) =
                start_unconstrained(start)[i] + (k % 2 ? 2 : -2) * scale[i] *
                                                    NK_CELL(axis, k / 2, size, i) /
                                                    sqrt(fmax(value[k / 2], 0.25));
    Status status = objectives(estimation, point, 2 * size, value);
    for (int k = 0; k < 2 * size; k += 2) {
        double higher = fmax(value[k], value[k + 1]);
        double fall = higher > -INFINITY ? start->objective - higher : 100;
        estimation->polishing.max_fall = fmax(estimation->polishing.max_fall, fmin(fall, 1e8));
    }
    return status;
}

/* A mode only centres a proposal, so it need not be as exact as a maximum. */
static Status polish(Estimation *estimation) {
    size_t size = (size_t)unknowns_of(estimation);
    MultistartPoint *start = optimum_of(estimation, (int)estimation->polishing.done);
    if (estimation->state.begun == 0) {
        copy_doubles(estimation->unconstrained, start_unconstrained(start), size);
        set_axes(estimation, start);
        TRY(estimation->sampler ? measure_fall(estimation, start) : STATUS_OK);
        estimation->state.begun = 1;
        estimation->state.iterations = estimation->state.idle = 0;
    }
    TRY(newton_iterate(&estimation->newton, (NewtonObjective){objectives, estimation},
                       estimation->unconstrained, estimation->sampler ? 0.05 : 1e-4,
                       &estimation->state.idle));
    copy_doubles(start_unconstrained(start), estimation->unconstrained, size);
    start->objective = newton_value(&estimation->newton);
    start_record(estimation->search, start);
    if (++estimation->state.iterations < estimation->search->plan.iterations &&
        estimation->state.idle < 1)
        return STATUS_OK;
    if (estimation->polishing.max_fall < MAX_FALL)
        store_hessian(estimation, start);
    start->unconverged = estimation->state.idle < 1;
    estimation->state.begun = 0;
    estimation->polishing.done++;
    return STATUS_OK;
}

/* Each optimum gives a mixture component, weighted by Laplace's approximation of its mass. */
static void propose_optima(Estimation *estimation) {
    int size = unknowns_of(estimation);
    size_t square = (size_t)size * (size_t)size;
    SCOPED_ARENA(arena);
    double *covariance = ARENA_NEW(&arena, double, 2 * square);
    const double *prior_scale = transform_scales(&arena, estimation->likelihood->problem);
    double fall = estimation->polishing.max_fall;
    double exponent = estimation->sampler->state.exponent = fall < MAX_FALL ? 1 : 1 / fall;
    double first = NAN;
    /* Starts end all along a ridge, and would use up the mixture's components. */
    double optima =
        fmin(estimation->polishing.optima, exponent < 1 ? MAX_TEMPERED_OPTIMA : INFINITY);
    for (int i = 0; i < optima; i++) {
        MultistartPoint *start = optimum_of(estimation, i);
        copy_doubles(covariance, start_information(estimation->search, start), square);
        copy_doubles(covariance + square, covariance, square);
        double log_mass = start->objective - nk_cholesky(covariance + square, size);
        for (size_t j = 0; j < square; j++)
            covariance[square + j] = exponent * covariance[j];
        for (int j = 0; j < size; j++)
            NK_CELL(covariance + square, j, size, j) +=
                (1 - exponent) / (2 * prior_scale[j] * prior_scale[j]);
        nk_cholesky(covariance + square, size);
        for (int j = 0; j < size; j++) {
            double *row = NK_ROW(covariance, j, size);
            clear_doubles(row, (size_t)size);
            row[j] = 1;
            nk_cholesky_solve(covariance + square, row, size);
        }
        first = i == 0 ? log_mass : first;
        mixture_add(importance_first_mixture(estimation->sampler),
                    exp(fmax(fmin(log_mass - first, 50), -50)), start_unconstrained(start),
                    covariance);
    }
    estimation->polishing.log_evidence = first;
}

static double log_likelihood_cutoff(const Estimation *estimation) {
    MultistartPoint *best = optimum_of(estimation, 0);
    double at_mode = best->objective - transform_log_prior(estimation->likelihood->problem,
                                                           start_unconstrained(best));
    return at_mode - (fmax(at_mode - estimation->polishing.log_evidence, 0) + NEGLIGIBLE_MARGIN) /
                         estimation->sampler->state.exponent;
}

static bool is_polished(const Estimation *estimation) {
    return estimation->search->state.finished > 0 &&
           estimation->polishing.done >= fmin(estimation->polishing.optima, MAX_POLISHED);
}

static Status advance(Estimation *estimation) {
    if (estimation->search->state.finished == 0)
        return search(estimation);
    if (!is_polished(estimation))
        return polish(estimation);
    if (estimation->sampler->state.count == 0)
        propose_optima(estimation);
    estimation->likelihood->cutoff = log_likelihood_cutoff(estimation);
    return importance_step(
        estimation->sampler, (NewtonObjective){pde_log_likelihoods, estimation->likelihood},
        DRAWS_PER_RANK * (estimation->likelihood->solver->plan.alone ? comm_size() : 1));
}

static Status step(void *self) {
    Estimation *estimation = self;
    estimation->likelihood->counts.solves = estimation->state.solves;
    estimation->likelihood->counts.failures = estimation->polishing.failures;
    Status status = advance(estimation);
    estimation->state.solves = estimation->likelihood->counts.solves;
    estimation->polishing.failures = estimation->likelihood->counts.failures;
    return status;
}

static double progress(const void *self) {
    const Estimation *estimation = self;
    const Importance *sampler = estimation->sampler;
    int size = unknowns_of(estimation);
    if (sampler ? sampler->state.finished > 0 : is_polished(estimation))
        return 1;
    double remaining =
        (estimation->search->state.finished > 0 ? 0 : 80.0 * (size + 2)) +
        (is_polished(estimation) ? 0 : 4.0 * stencil_points(size)) +
        (sampler ? fmax(sampler->state.expected_draws - sampler->state.count, 1) : 0);
    return estimation->state.solves / (estimation->state.solves + remaining);
}

/* Long differences are biased by a curved ridge, and short ones by the likelihood's small jumps. So
 * an sd is given only where two neighbouring step lengths agree. */
static Status check_sds(Estimation *estimation, double *sd) {
    enum { STEPS = 4 };
    static const double step[STEPS] = {1, 1 / 3.0, 3, 1 / 9.0};
    static const int neighbour[STEPS] = {0, 0, 0, 1};
    int size = unknowns_of(estimation);
    double sd_by_step[STEPS][PROBLEM_MAX_UNKNOWNS];
    copy_doubles(sd_by_step[0], sd, (size_t)size);
    nk_fill(sd, NAN, size);
    for (int k = 1, agreed = 0; k < STEPS && agreed < size; k++) {
        estimation->newton.difference_step = DIFFERENCE_STEP * step[k];
        TRY(newton_differentiate(&estimation->newton, (NewtonObjective){objectives, estimation},
                                 estimation->unconstrained));
        newton_sds(&estimation->newton, 1e-2, sd_by_step[k]);
        for (int i = 0; i < size; i++) {
            double other = sd_by_step[neighbour[k]][i];
            if (!isnan(sd[i]) || !(fabs(sd_by_step[k][i] - other) < 0.04 * other))
                continue;
            sd[i] = step[k] < 1 ? sd_by_step[k][i] : other;
            agreed++;
        }
    }
    return STATUS_OK;
}

/* Each start is stored as a chain. One that ended early repeats its last iterate. */
static void gather_iterates(Estimation *estimation) {
    Fit *fit = &estimation->fit;
    const Multistart *search = estimation->search;
    size_t size = (size_t)unknowns_of(estimation);
    fit->chains = (int)search->state.count;
    for (int i = 0; i < fit->chains; i++) {
        MultistartPoint *start = multistart_start(search, i);
        if (start->recorded == 0)
            start_record(search, start);
        fit->draws = (int)fmax(fit->draws, start->recorded);
        fit->failed_starts += start->objective == -INFINITY;
    }
    fit->trace = ARENA_NEW(fit->arena, double, (size_t)fit->chains *(size_t)fit->draws *(size + 1));
    for (int i = 0; i < fit->chains; i++) {
        MultistartPoint *start = multistart_start(search, i);
        for (int draw = 0; draw < fit->draws; draw++)
            copy_doubles(
                fit_draw(fit, draw, i),
                NK_ROW(start_iterates(search, start), fmin(draw, start->recorded - 1), size + 1),
                size + 1);
    }
}

static Status conclude_maximum(Estimation *estimation) {
    Fit *fit = &estimation->fit;
    Newton *newton = &estimation->newton;
    MultistartPoint *best = optimum_of(estimation, 0);
    for (int i = 1; i < estimation->polishing.done; i++)
        best = optimum_of(estimation, i)->objective > best->objective ? optimum_of(estimation, i)
                                                                      : best;
    copy_doubles(estimation->unconstrained, start_unconstrained(best),
                 (size_t)unknowns_of(estimation));
    set_axes(estimation, best);
    TRY(newton_fit_axes(newton, (NewtonObjective){objectives, estimation},
                        estimation->unconstrained, 3));
    fit->log_likelihood = (LogMean){newton->start_value, 0};
    TRY(newton_sds(newton, 1e-2, fit->sd) < 0 ? check_sds(estimation, fit->sd) : STATUS_OK);
    for (int i = 0; i < unknowns_of(estimation); i++)
        if (isnan(fit->sd[i]))
            fit->warning = "the likelihood has no clear maximum here; the measurements may not "
                           "determine every unknown. Leave fit.method out for the posterior";
    if (best->unconverged > 0)
        fit->warning = "the likelihood was still rising; raise fit.iterations";
    newton_normalise_axes(newton);
    transform_sds(estimation->likelihood->problem, estimation->unconstrained, newton->axis,
                  fit->sd);
    transform_estimands(estimation->likelihood->problem, estimation->unconstrained, fit->estimate);
    gather_iterates(estimation);
    return STATUS_OK;
}

Status estimation_conclude(Estimation *estimation) {
    Fit *fit = &estimation->fit;
    estimation->likelihood->counts.solves = estimation->state.solves;
    estimation->likelihood->counts.failures = estimation->polishing.failures;
    TRY(estimation->sampler ? importance_conclude(estimation->sampler, fit, &estimation->report)
                            : conclude_maximum(estimation));
    const double *mode = estimation->sampler ? start_unconstrained(optimum_of(estimation, 0))
                                             : estimation->unconstrained;
    const char *warning = pde_warning_at(estimation->likelihood, mode);
    fit->warning = fit->warning ? fit->warning
                   : warning    ? warning
                                : multistart_warning(estimation->search);
    return STATUS_OK;
}

Estimation *estimation_create(Memory *memory, Solver *solver, const Problem *problem,
                              EstimationPlan plan) {
    Arena *arena = memory->arena;
    size_t size = (size_t)problem->unknowns;
    bool bayesian = fit_is_bayesian(plan.method);
    Inference *inference = ARENA_NEW(arena, Inference, 1);
    Estimation *estimation = ARENA_NEW(arena, Estimation, 1);
    inference->problem = problem;
    *estimation = (Estimation){fit_empty(arena, inference, (FitPlan){.method = plan.method}),
                               .likelihood = pde_likelihood_create(arena, solver, problem),
                               .optimum = HOST_ARRAY(memory, double, 1, plan.starts)};
    Resumable *resumable = &estimation->fit.resumable;
    *resumable = (Resumable){.self = estimation, .step = step, .progress = progress};
    estimation->search = multistart_create(memory, resumable, estimation->likelihood,
                                           (SearchPlan){plan.starts, plan.iterations, bayesian});
    if (bayesian)
        estimation->sampler = importance_create(
            memory, resumable,
            (ImportancePlan){problem, solver->plan.seed, plan.effective, plan.budget});
    estimation->newton = newton_create(memory, problem->unknowns, estimation->search->scale);
    estimation->newton.difference_step = DIFFERENCE_STEP;
    RESUMABLE_STATE(resumable, &estimation->state);
    resumable_add_field(resumable,
                        (CheckpointField){"axes", estimation->newton.axis, .count = size * size});
    estimation->unconstrained = resumable_array(resumable, memory, "position", size);
    resumable_add_field(resumable,
                        (CheckpointField){"polishing", (double *)&estimation->polishing,
                                          .count = sizeof estimation->polishing / sizeof(double),
                                          .optional = true});
    resumable_add_field(resumable,
                        (CheckpointField){"optima", estimation->optimum,
                                          .count = (size_t)plan.starts, .optional = true});
    return estimation;
}
