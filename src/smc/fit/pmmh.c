/* Particle marginal Metropolis-Hastings (Andrieu, Doucet and Holenstein, 2010), with several chains
 * and a random-walk or Langevin proposal. The warm-up tunes the proposal's covariance and the
 * number of particles, in windows that grow. */
#include "kernel/linalg/algebra.h"
#include "numerics/differences.h"
#include "numerics/ellipsoid.h"
#include "smc/fit/fit.h"

enum { FIRST_PARTICLES = 128, FIRST_WINDOW = 20, SLOPE_PATHS = 32 };

/* The current or the proposed state of every chain. */
typedef struct {
    double *position; /* [chains][unknowns] */
    double *height;   /* [chains] */
    double *drift;    /* [chains][unknowns] of a Langevin proposal, whitened by its covariance */
} Places;

typedef struct {
    Fit *fit;
    int size, chains;
    struct {
        double done, particles, window_start, accepted; /* `accepted` is since window_start */
    } tally;
    Places now, trial;
    double *covariance; /* [unknowns][unknowns] of the proposal */
    double *trace;      /* [warmup + iterations][chains][unknowns + 1] */
    double *root;       /* [unknowns][unknowns] scratch, as are the next three arrays */
    double *point;      /* [chains][points] unconstrained parameters, by points_per_chain */
    double *heights;    /* [chains][points][paths] */
    double *log_ratio;  /* [chains] */
    Arena *filters;
    int particles; /* in each of the filters that filter_arena holds */
    Likelihood likelihood;
    FilterBatch *paths;
} Chains;

static int probes_of(const Chains *chains) {
    return chains->fit->plan.langevin ? 1 + 2 * chains->size : 1;
}

static void make_filters(Memory *memory, Chains *chains, int particles) {
    Inference *inference = chains->fit->inference;
    chains->particles = particles;
    if (!fit_scores_paths(chains->fit->plan, inference)) {
        chains->likelihood =
            likelihood_create(memory, inference, chains->chains * probes_of(chains), particles);
        return;
    }
    chains->paths = filter_batch_create(
        memory, inference,
        (FilterBatchShape){.count = chains->chains,
                           .size = particles,
                           .depth = inference->record->rows,
                           .paths = particles < SLOPE_PATHS ? particles : SLOPE_PATHS,
                           .probes = probes_of(chains)});
    chains->paths->args.moves = 2;
}

/* Sets the states' log likelihoods, and fills pmmh->values[chains][points] with a function that has
 * the log likelihood's gradient. That is the log likelihood itself or, by Fisher's identity, the
 * mean log density of the filter's own paths. */
static Status probe(const Chains *chains, Places places) {
    const FilterBatch *paths = chains->paths;
    int probes = probes_of(chains);
    if (!paths) {
        likelihood_place(&chains->likelihood, chains->point);
        TRY(likelihood_run(&chains->likelihood, 0, chains->fit->inference->record->rows));
        copy_doubles(chains->heights, chains->likelihood.value, (size_t)chains->likelihood.count);
        for (int i = 0; i < chains->chains; i++)
            places.height[i] = *NK_ROW(chains->heights, i, probes);
        return STATUS_OK;
    }
    for (int i = 0; i < chains->chains * probes; i++)
        filter_batch_place(paths, i / probes, i % probes, NK_ROW(chains->point, i, chains->size));
    filter_batch_name(paths, inference_next_round(paths->inference), 0);
    TRY(filter_batch_draw_paths(paths, KERNEL_bootstrap_filter));
    TRY(filter_batch_score_paths(paths, chains->heights));
    for (int i = 0; i < chains->chains * probes; i++) {
        chains->heights[i] = sample_spread((Sample){NK_ROW(chains->heights, i, paths->args.paths),
                                                    (size_t)paths->args.paths, 1})
                                 .mean;
        places.height[i / probes] = paths->standing[i / probes].log_likelihood;
    }
    return STATUS_OK;
}

/* The whitened gradient of the log posterior. Its norm is clipped, or where it is steep no proposal
 * would be accepted. */
static void find_drift(const Chains *chains, int chain, const double *step, double *drift) {
    int size = chains->size;
    int probes = probes_of(chains);
    double *height = NK_ROW(chains->heights, chain, probes);
    double slope[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < probes; i++)
        height[i] += position_log_prior(chains->fit->inference->problem,
                                        NK_ROW(chains->point, chain * probes + i, size));
    stencil_slope(size, step, height, 1, slope);
    nk_fill(drift, 0, size);
    for (int i = 0; i < size; i++)
        for (int j = 0; j <= i; j++)
            drift[j] += NK_ROW(chains->root, i, size)[j] * slope[i];
    double length = sqrt(nk_dot(drift, drift, size));
    for (int i = 0; i < size; i++)
        drift[i] = isfinite(length) ? drift[i] * fmin((sqrt(size) + 2) / length, 1) : 0;
}

static Status weigh(Chains *chains, Places places) {
    int size = chains->size;
    int probes = probes_of(chains);
    if (chains->particles != (int)chains->tally.particles) {
        arena_release(chains->filters);
        make_filters(
            &(Memory){.arena = chains->filters, .backend = chains->fit->inference->backend}, chains,
            (int)chains->tally.particles);
    }
    double step[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size; i++)
        step[i] = 1e-3 * sqrt(NK_ROW(chains->covariance, i, size)[i]);
    for (int i = 0; i < chains->chains * probes; i++)
        stencil_point(size, NK_ROW(places.position, i / probes, size), step, i % probes,
                      NK_ROW(chains->point, i, size));
    TRY(probe(chains, places));
    for (int i = 0; chains->fit->plan.langevin && i < chains->chains; i++)
        find_drift(chains, i, step, NK_ROW(places.drift, i, size));
    return STATUS_OK;
}

static void factorise(const Chains *chains) {
    copy_doubles(chains->root, chains->covariance, (size_t)chains->size * (size_t)chains->size);
    nk_cholesky(chains->root, chains->size);
}

/* Tunes the number of particles at the best chain, and evaluates every chain again. */
static Status retune(Chains *chains) {
    const Fit *fit = chains->fit;
    int particles = (int)chains->tally.particles;
    int best = 0;
    for (int i = 0; i < chains->chains; i++)
        best = chains->now.height[i] > chains->now.height[best] ? i : best;
    TRY(fit->plan.particles
            ? STATUS_OK
            : likelihood_tune(fit->inference, NK_ROW(chains->now.position, best, chains->size), 1,
                              4, &particles));
    chains->tally.particles = particles;
    factorise(chains);
    return weigh(chains, chains->now);
}

static Status begin(Chains *chains) {
    Fit *fit = chains->fit;
    chains->tally.particles = fit->plan.particles ? fit->plan.particles : FIRST_PARTICLES;
    TRY(likelihood_starts(fit->inference, (int)chains->tally.particles, chains->chains,
                          chains->chains, chains->now.position));
    double width[PROBLEM_MAX_UNKNOWNS];
    TRY(retune(chains));
    TRY(likelihood_widths(fit->inference, chains->now.position, (int)chains->tally.particles,
                          width));
    for (int i = 0; i < chains->size; i++)
        NK_CELL(chains->covariance, i, chains->size, i) =
            pow(fmin(fmax(width[i], 1e-6 * fit->inference->unit[i]), fit->inference->unit[i]), 2);
    return retune(chains);
}

static double *trace_of(const Chains *chains, double iteration, int chain) {
    return NK_ROW(chains->trace, iteration * chains->chains + chain, chains->size + 1);
}

/* Updates the proposal's covariance. A random walk needs about size^2 accepted steps to explore
 * every direction, so the old covariance counts for about that many. It is first shrunk if its
 * proposals were seldom accepted. */
static Status end_window(Chains *chains) {
    int size = chains->size;
    int length = (int)(chains->tally.done - chains->tally.window_start);
    double trust = chains->tally.accepted / (chains->tally.accepted + 2 * size * size + 2);
    double acceptance = chains->tally.accepted / length / chains->chains;
    double mean[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size * size; i++)
        chains->covariance[i] *= fmin(fmax(acceptance / 0.15, 0.25), 1) * (1 - trust);
    for (int i = 0; i < chains->chains; i++)
        ellipsoid_add(size, trace_of(chains, chains->tally.window_start, i),
                      (size_t)chains->chains * (size_t)(size + 1), length,
                      trust / length / chains->chains, mean, chains->covariance);
    chains->tally.window_start = chains->tally.done;
    chains->tally.accepted = 0;
    return retune(chains);
}

/* Some steps are short, in case the covariance is too wide where a chain is. */
static double step_size(const Chains *chains, NestorStream *stream) {
    double usual =
        chains->fit->plan.langevin ? 1.4 * pow(chains->size, -1 / 6.0) : 2.38 / sqrt(chains->size);
    return nestor_random_unit(stream) < 0.85 ? usual : usual / 4;
}

static Status iterate(Chains *chains) {
    const Inference *inference = chains->fit->inference;
    int size = chains->size;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    double scale = step_size(chains, &stream);
    factorise(chains);
    for (int i = 0; i < chains->chains; i++) {
        double jump[PROBLEM_MAX_UNKNOWNS];
        chains->log_ratio[i] = 0;
        for (int j = 0; j < size; j++) {
            double noise = nestor_random_normal(&stream);
            jump[j] = scale * (noise + 0.5 * scale * NK_ROW(chains->now.drift, i, size)[j]);
            chains->log_ratio[i] += 0.5 * noise * noise;
        }
        copy_doubles(NK_ROW(chains->trial.position, i, size), NK_ROW(chains->now.position, i, size),
                     (size_t)size);
        ellipsoid_shift(size, chains->root, jump, NK_ROW(chains->trial.position, i, size));
    }
    TRY(weigh(chains, chains->trial));
    for (int i = 0; i < chains->chains; i++) {
        double *now = NK_ROW(chains->now.position, i, size);
        const double *trial = NK_ROW(chains->trial.position, i, size);
        double back[PROBLEM_MAX_UNKNOWNS];
        for (int j = 0; j < size; j++)
            back[j] = (now[j] - trial[j]) / scale;
        nk_whiten(chains->root, back, size);
        for (int j = 0; j < size; j++)
            back[j] -= 0.5 * scale * NK_ROW(chains->trial.drift, i, size)[j];
        double ratio = chains->log_ratio[i] - 0.5 * nk_dot(back, back, size) +
                       chains->trial.height[i] - chains->now.height[i] +
                       position_log_prior(inference->problem, trial) -
                       position_log_prior(inference->problem, now);
        if (log(nestor_random_unit(&stream)) < ratio) {
            copy_doubles(now, trial, (size_t)size);
            copy_doubles(NK_ROW(chains->now.drift, i, size), NK_ROW(chains->trial.drift, i, size),
                         (size_t)size);
            chains->now.height[i] = chains->trial.height[i];
            chains->tally.accepted++;
        }
        copy_doubles(trace_of(chains, chains->tally.done, i), now, (size_t)size);
        trace_of(chains, chains->tally.done, i)[size] = chains->now.height[i];
    }
    return STATUS_OK;
}

static Status step(void *self) {
    Chains *chains = self;
    if (chains->tally.particles == 0)
        return begin(chains);
    TRY(iterate(chains));
    double done = ++chains->tally.done;
    double warmup = chains->fit->plan.warmup;
    bool due = done >= FIRST_WINDOW + 1.3 * chains->tally.window_start && 1.6 * done < warmup;
    return due || done == warmup ? end_window(chains) : STATUS_OK;
}

static double progress(const void *self) {
    const Chains *chains = self;
    return chains->tally.done / ((double)chains->fit->plan.warmup + chains->fit->plan.iterations);
}

static Status conclude(void *self) {
    const Chains *chains = self;
    Fit *fit = chains->fit;
    fit->acceptance = chains->tally.accepted / fit->draws / fit->chains;
    fit->state_particles = inference_is_noisy(fit->inference) ? (int)chains->tally.particles : 0;
    return STATUS_OK;
}

void pmmh_create(Memory *memory, Fit *fit) {
    Chains *chains = ARENA_NEW(memory->arena, Chains, 1);
    *chains = (Chains){fit, fit->inference->problem->unknowns, fit->chains,
                       .filters = arena_within(memory->arena)};
    size_t size = (size_t)chains->size;
    size_t count = (size_t)fit->chains;
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = chains, .step = step, .progress = progress};
    fit->conclude = conclude;
    RESUMABLE_STATE(resumable, &chains->tally);
    chains->now.position = resumable_array(resumable, memory, "position", count * size);
    chains->now.height = resumable_array(resumable, memory, "height", count);
    chains->now.drift = resumable_array(resumable, memory, "drift", count * size);
    chains->covariance = resumable_array(resumable, memory, "covariance", size * size);
    chains->trace = resumable_trace(resumable, memory,
                                    ((size_t)fit->plan.warmup + (size_t)fit->plan.iterations) *
                                        count * (size + 1));
    chains->trial =
        (Places){HOST_ARRAY(memory, double, count, size), HOST_ARRAY(memory, double, count, 1),
                 HOST_ARRAY(memory, double, count, size)};
    chains->root = HOST_ARRAY(memory, double, size, size);
    chains->point = HOST_ARRAY(memory, double, count *(size_t)probes_of(chains), size);
    chains->heights = HOST_ARRAY(memory, double, count *(size_t)probes_of(chains), SLOPE_PATHS);
    chains->log_ratio = HOST_ARRAY(memory, double, count, 1);
    fit->draws = fit->plan.iterations;
    fit->trace = memory->counting ? NULL : trace_of(chains, fit->plan.warmup, 0);
    if (memory->counting)
        make_filters(memory, chains, fit->plan.particles ? fit->plan.particles : FIRST_PARTICLES);
}
