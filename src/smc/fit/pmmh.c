/* Particle marginal Metropolis-Hastings (Andrieu, Doucet and Holenstein, 2010), with several chains
 * and a random-walk or Langevin proposal. The warm-up tunes the proposal's covariance and the
 * number of particles, in windows that grow. */
#include "kernel/linalg/small_dense.h"
#include "numerics/differences.h"
#include "numerics/gaussian.h"
#include "smc/fit/fit.h"

enum { FIRST_PARTICLES = 128, FIRST_WINDOW = 20, GRADIENT_PATHS = 32 };

/* The current or the proposed state of every chain. */
typedef struct {
    double *unconstrained;  /* [chains][unknowns] */
    double *log_likelihood; /* [chains] */
    double *drift; /* [chains][unknowns] of a Langevin proposal, whitened by its covariance */
} ChainStates;

typedef struct {
    Fit *fit;
    int size, chains;
    struct {
        double done, particles, window_start, accepted; /* `accepted` is since window_start */
    } state;
    ChainStates current, proposed;
    double *covariance; /* [unknowns][unknowns] of the proposal */
    double *trace;      /* [warmup + iterations][chains][unknowns + 1] */
    double *cholesky;   /* [unknowns][unknowns] scratch, as are the next three arrays */
    double *point;      /* [chains][points] unconstrained parameters, by points_per_chain */
    double *values;     /* [chains][points][paths] */
    double *log_ratio;  /* [chains] */
    Arena *filter_arena;
    int particles; /* in each of the filters that filter_arena holds */
    Likelihood likelihood;
    FilterBatch *paths;
} Pmmh;

/* With a noisy likelihood, a Langevin proposal gets its gradient by Fisher's identity. */
static bool scores_paths(const FitPlan *plan, const Inference *inference) {
    return plan->langevin && inference_is_noisy(inference);
}

static int points_per_chain(const Pmmh *pmmh) {
    return pmmh->fit->plan.langevin ? 1 + 2 * pmmh->size : 1;
}

static void make_filters(Memory *memory, Pmmh *pmmh, int particles) {
    Inference *inference = pmmh->fit->inference;
    pmmh->particles = particles;
    if (!scores_paths(&pmmh->fit->plan, inference)) {
        pmmh->likelihood =
            likelihood_create(memory, inference, pmmh->chains * points_per_chain(pmmh), particles);
        return;
    }
    pmmh->paths = filter_batch_create(
        memory, inference,
        (FilterBatchShape){.count = pmmh->chains,
                           .size = particles,
                           .depth = inference->series->length,
                           .paths = particles < GRADIENT_PATHS ? particles : GRADIENT_PATHS,
                           .parameter_sets = points_per_chain(pmmh)});
    pmmh->paths->args.options.backward.metropolis_steps = 2;
}

/* Sets the states' log likelihoods, and fills pmmh->values[chains][points] with a function that has
 * the log likelihood's gradient. That is the log likelihood itself or, by Fisher's identity, the
 * mean log density of the filter's own paths. */
static Status evaluate_points(const Pmmh *pmmh, ChainStates states) {
    const FilterBatch *paths = pmmh->paths;
    int points = points_per_chain(pmmh);
    if (!paths) {
        likelihood_set_parameters(&pmmh->likelihood, pmmh->point);
        TRY(likelihood_run(&pmmh->likelihood, 0, pmmh->fit->inference->series->length));
        copy_doubles(pmmh->values, pmmh->likelihood.log_likelihood, (size_t)pmmh->likelihood.count);
        for (int i = 0; i < pmmh->chains; i++)
            states.log_likelihood[i] = *NK_ROW(pmmh->values, i, points);
        return STATUS_OK;
    }
    for (int i = 0; i < pmmh->chains * points; i++)
        filter_batch_set_parameters(paths, i / points, i % points,
                                    NK_ROW(pmmh->point, i, pmmh->size));
    filter_batch_set_keys(paths, inference_next_round(paths->inference), 0);
    TRY(filter_batch_draw_paths(paths, KERNEL_bootstrap_filter));
    TRY(filter_batch_score_paths(paths, pmmh->values));
    for (int i = 0; i < pmmh->chains * points; i++) {
        pmmh->values[i] = sample_mean_sd((Sample){NK_ROW(pmmh->values, i, paths->args.paths),
                                                  (size_t)paths->args.paths, 1})
                              .mean;
        states.log_likelihood[i / points] = paths->status[i / points].log_likelihood;
    }
    return STATUS_OK;
}

/* The whitened gradient of the log posterior. Its norm is clipped, or where it is steep no proposal
 * would be accepted. */
static void find_drift(const Pmmh *pmmh, int chain, const double *step, double *drift) {
    int size = pmmh->size;
    int points = points_per_chain(pmmh);
    double *value = NK_ROW(pmmh->values, chain, points);
    double gradient[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < points; i++)
        value[i] += transform_log_prior(pmmh->fit->inference->problem,
                                        NK_ROW(pmmh->point, chain * points + i, size));
    stencil_gradient(size, step, value, 1, gradient);
    nk_fill(drift, 0, size);
    for (int i = 0; i < size; i++)
        for (int j = 0; j <= i; j++)
            drift[j] += NK_ROW(pmmh->cholesky, i, size)[j] * gradient[i];
    double length = sqrt(nk_dot(drift, drift, size));
    for (int i = 0; i < size; i++)
        drift[i] = isfinite(length) ? drift[i] * fmin((sqrt(size) + 2) / length, 1) : 0;
}

static Status evaluate(Pmmh *pmmh, ChainStates states) {
    int size = pmmh->size;
    int points = points_per_chain(pmmh);
    if (pmmh->particles != (int)pmmh->state.particles) {
        arena_release(pmmh->filter_arena);
        make_filters(
            &(Memory){.arena = pmmh->filter_arena, .backend = pmmh->fit->inference->backend}, pmmh,
            (int)pmmh->state.particles);
    }
    double step[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size; i++)
        step[i] = 1e-3 * sqrt(NK_ROW(pmmh->covariance, i, size)[i]);
    for (int i = 0; i < pmmh->chains * points; i++)
        stencil_point(size, NK_ROW(states.unconstrained, i / points, size), step, i % points,
                      NK_ROW(pmmh->point, i, size));
    TRY(evaluate_points(pmmh, states));
    for (int i = 0; pmmh->fit->plan.langevin && i < pmmh->chains; i++)
        find_drift(pmmh, i, step, NK_ROW(states.drift, i, size));
    return STATUS_OK;
}

static void factorise(const Pmmh *pmmh) {
    copy_doubles(pmmh->cholesky, pmmh->covariance, (size_t)pmmh->size * (size_t)pmmh->size);
    nk_cholesky(pmmh->cholesky, pmmh->size);
}

/* Tunes the number of particles at the best chain, and evaluates every chain again. */
static Status retune(Pmmh *pmmh) {
    const Fit *fit = pmmh->fit;
    int particles = (int)pmmh->state.particles;
    int best = 0;
    for (int i = 0; i < pmmh->chains; i++)
        best = pmmh->current.log_likelihood[i] > pmmh->current.log_likelihood[best] ? i : best;
    TRY(fit->plan.particles
            ? STATUS_OK
            : likelihood_tune(fit->inference, NK_ROW(pmmh->current.unconstrained, best, pmmh->size),
                              1, 4, &particles));
    pmmh->state.particles = particles;
    factorise(pmmh);
    return evaluate(pmmh, pmmh->current);
}

static Status begin(Pmmh *pmmh) {
    Fit *fit = pmmh->fit;
    pmmh->state.particles = fit->plan.particles ? fit->plan.particles : FIRST_PARTICLES;
    TRY(likelihood_starts(fit->inference, (int)pmmh->state.particles, pmmh->chains, pmmh->chains,
                          pmmh->current.unconstrained));
    double width[PROBLEM_MAX_UNKNOWNS];
    TRY(retune(pmmh));
    TRY(likelihood_widths(fit->inference, pmmh->current.unconstrained, (int)pmmh->state.particles,
                          width));
    for (int i = 0; i < pmmh->size; i++)
        NK_CELL(pmmh->covariance, i, pmmh->size, i) =
            pow(fmin(fmax(width[i], 1e-6 * fit->inference->typical_scale[i]),
                     fit->inference->typical_scale[i]),
                2);
    return retune(pmmh);
}

static double *trace_of(const Pmmh *pmmh, double iteration, int chain) {
    return NK_ROW(pmmh->trace, iteration * pmmh->chains + chain, pmmh->size + 1);
}

/* Updates the proposal's covariance. A random walk needs about size^2 accepted steps to explore
 * every direction, so the old covariance counts for about that many. It is first shrunk if its
 * proposals were seldom accepted. */
static Status end_window(Pmmh *pmmh) {
    int size = pmmh->size;
    int length = (int)(pmmh->state.done - pmmh->state.window_start);
    double data_weight = pmmh->state.accepted / (pmmh->state.accepted + 2 * size * size + 2);
    double acceptance = pmmh->state.accepted / length / pmmh->chains;
    double mean[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size * size; i++)
        pmmh->covariance[i] *= fmin(fmax(acceptance / 0.15, 0.25), 1) * (1 - data_weight);
    for (int i = 0; i < pmmh->chains; i++)
        gaussian_add_scatter(size, trace_of(pmmh, pmmh->state.window_start, i),
                             (size_t)pmmh->chains * (size_t)(size + 1), length,
                             data_weight / length / pmmh->chains, mean, pmmh->covariance);
    pmmh->state.window_start = pmmh->state.done;
    pmmh->state.accepted = 0;
    return retune(pmmh);
}

/* Some steps are short, in case the covariance is too wide where a chain is. */
static double step_size(const Pmmh *pmmh, NestorStream *stream) {
    double standard =
        pmmh->fit->plan.langevin ? 1.4 * pow(pmmh->size, -1 / 6.0) : 2.38 / sqrt(pmmh->size);
    return nestor_random_uniform(stream) < 0.85 ? standard : standard / 4;
}

static Status iterate(Pmmh *pmmh) {
    const Inference *inference = pmmh->fit->inference;
    int size = pmmh->size;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    double scale = step_size(pmmh, &stream);
    factorise(pmmh);
    for (int i = 0; i < pmmh->chains; i++) {
        double jump[PROBLEM_MAX_UNKNOWNS];
        pmmh->log_ratio[i] = 0;
        for (int j = 0; j < size; j++) {
            double noise = nestor_random_normal(&stream);
            jump[j] = scale * (noise + 0.5 * scale * NK_ROW(pmmh->current.drift, i, size)[j]);
            pmmh->log_ratio[i] += 0.5 * noise * noise;
        }
        copy_doubles(NK_ROW(pmmh->proposed.unconstrained, i, size),
                     NK_ROW(pmmh->current.unconstrained, i, size), (size_t)size);
        gaussian_add_noise(size, pmmh->cholesky, jump,
                           NK_ROW(pmmh->proposed.unconstrained, i, size));
    }
    TRY(evaluate(pmmh, pmmh->proposed));
    for (int i = 0; i < pmmh->chains; i++) {
        double *current = NK_ROW(pmmh->current.unconstrained, i, size);
        const double *proposed = NK_ROW(pmmh->proposed.unconstrained, i, size);
        double reverse_noise[PROBLEM_MAX_UNKNOWNS];
        for (int j = 0; j < size; j++)
            reverse_noise[j] = (current[j] - proposed[j]) / scale;
        nk_whiten(pmmh->cholesky, reverse_noise, size);
        for (int j = 0; j < size; j++)
            reverse_noise[j] -= 0.5 * scale * NK_ROW(pmmh->proposed.drift, i, size)[j];
        double log_ratio = pmmh->log_ratio[i] - 0.5 * nk_dot(reverse_noise, reverse_noise, size) +
                           pmmh->proposed.log_likelihood[i] - pmmh->current.log_likelihood[i] +
                           transform_log_prior(inference->problem, proposed) -
                           transform_log_prior(inference->problem, current);
        if (log(nestor_random_uniform(&stream)) < log_ratio) {
            copy_doubles(current, proposed, (size_t)size);
            copy_doubles(NK_ROW(pmmh->current.drift, i, size),
                         NK_ROW(pmmh->proposed.drift, i, size), (size_t)size);
            pmmh->current.log_likelihood[i] = pmmh->proposed.log_likelihood[i];
            pmmh->state.accepted++;
        }
        copy_doubles(trace_of(pmmh, pmmh->state.done, i), current, (size_t)size);
        trace_of(pmmh, pmmh->state.done, i)[size] = pmmh->current.log_likelihood[i];
    }
    return STATUS_OK;
}

static Status step(void *self) {
    Pmmh *pmmh = self;
    if (pmmh->state.particles == 0)
        return begin(pmmh);
    TRY(iterate(pmmh));
    double done = ++pmmh->state.done;
    double warmup = pmmh->fit->plan.warmup;
    bool due = done >= FIRST_WINDOW + 1.3 * pmmh->state.window_start && 1.6 * done < warmup;
    return due || done == warmup ? end_window(pmmh) : STATUS_OK;
}

static double progress(const void *self) {
    const Pmmh *pmmh = self;
    return pmmh->state.done / ((double)pmmh->fit->plan.warmup + pmmh->fit->plan.iterations);
}

static Status conclude(void *self) {
    const Pmmh *pmmh = self;
    Fit *fit = pmmh->fit;
    fit->acceptance = pmmh->state.accepted / fit->draws / fit->chains;
    fit->state_particles = inference_is_noisy(fit->inference) ? (int)pmmh->state.particles : 0;
    return STATUS_OK;
}

static void create(Memory *memory, Fit *fit) {
    Pmmh *pmmh = ARENA_NEW(memory->arena, Pmmh, 1);
    *pmmh = (Pmmh){fit, fit->inference->problem->unknowns, fit->chains,
                   .filter_arena = arena_create_child(memory->arena)};
    size_t size = (size_t)pmmh->size;
    size_t count = (size_t)fit->chains;
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = pmmh, .step = step, .progress = progress};
    fit->conclude = conclude;
    RESUMABLE_STATE(resumable, &pmmh->state);
    pmmh->current.unconstrained = resumable_array(resumable, memory, "position", count * size);
    pmmh->current.log_likelihood = resumable_array(resumable, memory, "height", count);
    pmmh->current.drift = resumable_array(resumable, memory, "drift", count * size);
    pmmh->covariance = resumable_array(resumable, memory, "covariance", size * size);
    pmmh->trace = resumable_trace(resumable, memory,
                                  ((size_t)fit->plan.warmup + (size_t)fit->plan.iterations) *
                                      count * (size + 1));
    pmmh->proposed =
        (ChainStates){HOST_ARRAY(memory, double, count, size), HOST_ARRAY(memory, double, count, 1),
                      HOST_ARRAY(memory, double, count, size)};
    pmmh->cholesky = HOST_ARRAY(memory, double, size, size);
    pmmh->point = HOST_ARRAY(memory, double, count *(size_t)points_per_chain(pmmh), size);
    pmmh->values =
        HOST_ARRAY(memory, double, count *(size_t)points_per_chain(pmmh), GRADIENT_PATHS);
    pmmh->log_ratio = HOST_ARRAY(memory, double, count, 1);
    fit->draws = fit->plan.iterations;
    fit->trace = memory->counting ? NULL : trace_of(pmmh, fit->plan.warmup, 0);
    if (memory->counting)
        make_filters(memory, pmmh, fit->plan.particles ? fit->plan.particles : FIRST_PARTICLES);
}

const FitMethod fit_pmmh = {"pmmh", FIT_MCMC, create, .defaults = {.iterations = 3000, .chains = 4},
                            .scores_paths = scores_paths};
