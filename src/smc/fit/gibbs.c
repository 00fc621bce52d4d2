/* Particle Gibbs (Andrieu, Doucet and Holenstein, 2010), by default with ancestor sampling
 * (Lindsten, Jordan and Schön, 2014). A conditional particle filter draws a path given the
 * parameters. Given the path, each parameter then takes random-walk Metropolis steps, unless it has
 * a conjugate update. */
#include "smc/fit/conjugacy.h"

enum { PARAMETER_SWEEPS = 2, BACKWARD_MOVES = 4, START_PARTICLES = 256 };

typedef struct {
    Fit *fit;
    int size, chains;
    struct {
        double done, begun, accepted;
        double stored, thinning; /* paths stored for each chain, and the draws between them */
    } state;
    FilterBatch *filters;
    Conjugacy *conjugacy;         /* or NULL */
    double *unconstrained, *step; /* [chains][unknowns] */
    double *store;                /* [capacity][chains][times][columns] */
    int capacity;
    double *log_density, *proposed_log_density, *proposal; /* [chains] scratch */
} Gibbs;

static void set_parameters(const Gibbs *gibbs) {
    for (int i = 0; i < gibbs->chains; i++)
        filter_batch_set_parameters(gibbs->filters, i, 0,
                                    NK_ROW(gibbs->unconstrained, i, gibbs->size));
}

static Status begin(Gibbs *gibbs) {
    Inference *inference = gibbs->fit->inference;
    const Problem *problem = inference->problem;
    TRY(likelihood_starts(inference, START_PARTICLES, gibbs->chains, gibbs->chains,
                          gibbs->unconstrained));
    for (int i = 0; i < gibbs->chains * gibbs->size; i++)
        gibbs->step[i] = 0.1 * inference->typical_scale[i % gibbs->size];
    gibbs->state.begun = gibbs->state.thinning = 1;
    /* A GP's weights start at their prior mean: the best of a few random functions is still a bad
     * one, and a chain is slow to leave it. */
    for (int i = 0; gibbs->conjugacy && i < gibbs->chains * gibbs->size; i++) {
        int element = problem->unknown_index[i % gibbs->size];
        NestorDistribution prior = problem->prior[i % gibbs->size];
        if (model_is_gp_weight(problem->model, element) && prior.family == NESTOR_NORMAL &&
            isnan(problem->parameters[element]))
            gibbs->unconstrained[i] = prior.a;
    }
    set_parameters(gibbs);
    TRY(filter_batch_initial_paths(gibbs->filters));
    return gibbs->conjugacy ? conjugacy_find(gibbs->conjugacy, gibbs->unconstrained) : STATUS_OK;
}

/* One Metropolis step for one unknown, in every chain. The warm-up aims at 44% acceptance. */
static Status move_parameter(Gibbs *gibbs, int unknown, NestorStream *stream) {
    const Problem *problem = gibbs->fit->inference->problem;
    for (int i = 0; i < gibbs->chains; i++) {
        double unconstrained[PROBLEM_MAX_UNKNOWNS];
        copy_doubles(unconstrained, NK_ROW(gibbs->unconstrained, i, gibbs->size),
                     (size_t)gibbs->size);
        gibbs->proposal[i] = unconstrained[unknown] +=
            NK_ROW(gibbs->step, i, gibbs->size)[unknown] * nestor_random_normal(stream);
        filter_batch_set_parameters(gibbs->filters, i, 0, unconstrained);
    }
    TRY(filter_batch_score_paths(gibbs->filters, gibbs->proposed_log_density));
    bool in_warmup = gibbs->state.done < gibbs->fit->plan.warmup;
    for (int i = 0; i < gibbs->chains; i++) {
        double *unconstrained = NK_ROW(gibbs->unconstrained, i, gibbs->size);
        double previous = unconstrained[unknown];
        double log_ratio = gibbs->proposed_log_density[i] - gibbs->log_density[i] -
                           transform_log_prior(problem, unconstrained);
        unconstrained[unknown] = gibbs->proposal[i];
        bool accepted = log(nestor_random_uniform(stream)) <
                        log_ratio + transform_log_prior(problem, unconstrained);
        unconstrained[unknown] = accepted ? unconstrained[unknown] : previous;
        gibbs->log_density[i] = accepted ? gibbs->proposed_log_density[i] : gibbs->log_density[i];
        gibbs->state.accepted += accepted && !in_warmup;
        if (in_warmup)
            gibbs->step[i * gibbs->size + unknown] *=
                exp((accepted - 0.44) / sqrt(1 + gibbs->state.done / 10));
    }
    return STATUS_OK;
}

/* When the store is full, every other path is dropped and the thinning doubles. So its contents do
 * not depend on the planned length of the run. */
static void store_paths(Gibbs *gibbs, int draw) {
    size_t length = (size_t)gibbs->chains * inference_path_length(gibbs->fit->inference);
    if (gibbs->capacity == 0 || draw % (int)gibbs->state.thinning != 0)
        return;
    if (gibbs->state.stored == gibbs->capacity) {
        for (int i = 1; i < gibbs->capacity / 2; i++)
            copy_doubles(NK_ROW(gibbs->store, i, length), NK_ROW(gibbs->store, 2 * i, length),
                         length);
        gibbs->state.stored /= 2;
        gibbs->state.thinning *= 2;
    }
    filter_batch_fetch(gibbs->filters, gibbs->filters->args.path,
                       inference_path_length(gibbs->fit->inference),
                       NK_ROW(gibbs->store, gibbs->state.stored++, length));
}

/* A GP can be learnt wrongly at the start, in a way that no later path contradicts. So halfway
 * through the warm-up, a chain whose log likelihood is far below the best becomes a copy of the
 * best. */
static void replace_stuck_chains(const Gibbs *gibbs) {
    enum { MAX_LOG_LIKELIHOOD_GAP = 50 };
    const FilterBatch *filters = gibbs->filters;
    size_t size = (size_t)gibbs->size;
    size_t length = inference_path_length(gibbs->fit->inference);
    int best = 0;
    for (int i = 0; i < gibbs->chains; i++)
        best = filters->status[i].log_likelihood > filters->status[best].log_likelihood ? i : best;
    SCOPED_ARENA(arena);
    double *path = ARENA_NEW(&arena, double, (size_t)gibbs->chains *length);
    filter_batch_fetch(filters, filters->args.path, length, path);
    for (int i = 0; i < gibbs->chains; i++) {
        if (filters->status[i].log_likelihood >
            filters->status[best].log_likelihood - MAX_LOG_LIKELIHOOD_GAP)
            continue;
        copy_doubles(NK_ROW(path, i, length), NK_ROW(path, best, length), length);
        copy_doubles(NK_ROW(gibbs->unconstrained, i, size),
                     NK_ROW(gibbs->unconstrained, best, size), size);
        copy_doubles(NK_ROW(gibbs->step, i, size), NK_ROW(gibbs->step, best, size), size);
    }
    filter_batch_put(filters, filters->args.path, length, path);
}

static bool uses_metropolis(const Gibbs *gibbs, int unknown) {
    return !gibbs->conjugacy || !conjugacy_covers(gibbs->conjugacy, unknown);
}

static Status step(void *self) {
    Gibbs *gibbs = self;
    Fit *fit = gibbs->fit;
    if (gibbs->state.begun == 0)
        return begin(gibbs);
    uint32_t round = inference_next_round(fit->inference);
    NestorStream stream = inference_stream(fit->inference, round, 0);
    set_parameters(gibbs);
    filter_batch_set_keys(gibbs->filters, round, 0);
    TRY(filter_batch_draw_paths(gibbs->filters, KERNEL_conditional_filter));
    if (filter_batch_any_lost(gibbs->filters))
        return inference_fail_zero_likelihood(
            fit->inference, "in a sweep that must give a path; raise fit.particles, or "
                            "give a better start under `parameters`");
    if (gibbs->conjugacy) {
        if (gibbs->state.done > 0 && (int)gibbs->state.done == fit->plan.warmup / 2)
            replace_stuck_chains(gibbs);
        TRY(conjugacy_draw(gibbs->conjugacy, (int)gibbs->state.done, gibbs->unconstrained));
        set_parameters(gibbs);
    }
    TRY(filter_batch_score_paths(gibbs->filters, gibbs->log_density));
    int draw = (int)gibbs->state.done - fit->plan.warmup;
    for (int i = 0; draw >= 0 && i < gibbs->chains; i++) {
        copy_doubles(fit_draw(fit, draw, i), NK_ROW(gibbs->unconstrained, i, gibbs->size),
                     (size_t)gibbs->size);
        fit_draw(fit, draw, i)[gibbs->size] = gibbs->log_density[i];
    }
    if (draw >= 0)
        store_paths(gibbs, draw);
    for (int i = 0; i < PARAMETER_SWEEPS * gibbs->size; i++)
        TRY(uses_metropolis(gibbs, i % gibbs->size)
                ? move_parameter(gibbs, i % gibbs->size, &stream)
                : STATUS_OK);
    gibbs->state.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const Gibbs *gibbs = self;
    return gibbs->state.done / ((double)gibbs->fit->plan.warmup + gibbs->fit->plan.iterations);
}

static Status conclude(void *self) {
    const Gibbs *gibbs = self;
    Fit *fit = gibbs->fit;
    int metropolis_unknowns = 0;
    for (int i = 0; i < gibbs->size; i++)
        metropolis_unknowns += uses_metropolis(gibbs, i);
    fit->acceptance = gibbs->state.accepted / fit->draws / fit->chains /
                      (PARAMETER_SWEEPS * (double)metropolis_unknowns);
    fit->state_particles = fit->plan.particles;
    fit->paths = (int)gibbs->state.stored * fit->chains;
    for (int i = 0; i < fit->paths; i++)
        fit->path_draw[i] = (i - i % fit->chains) * gibbs->state.thinning + i % fit->chains;
    return STATUS_OK;
}

static void create(Memory *memory, Fit *fit) {
    Gibbs *gibbs = ARENA_NEW(memory->arena, Gibbs, 1);
    FitPlan plan = fit->plan;
    *gibbs = (Gibbs){fit, fit->inference->problem->unknowns, fit->chains,
                     .capacity = 2 * ((plan.paths + fit->chains - 1) / fit->chains)};
    size_t count = (size_t)fit->chains;
    FilterBatch *filters = gibbs->filters =
        filter_batch_create(memory, fit->inference,
                            (FilterBatchShape){.count = fit->chains,
                                               .size = plan.particles,
                                               .depth = fit->inference->series->length,
                                               .paths = 1,
                                               .parameter_sets = 1,
                                               .keeps_path = true});
    filters->args.options.conditional.ancestor_sampling = plan.sweep == SWEEP_ANCESTOR;
    filters->args.options.backward.metropolis_steps =
        plan.sweep == SWEEP_BACKWARD ? BACKWARD_MOVES : 0;
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = gibbs, .step = step, .progress = progress};
    fit->conclude = conclude;
    RESUMABLE_STATE(resumable, &gibbs->state);
    gibbs->unconstrained =
        resumable_array(resumable, memory, "position", count * (size_t)gibbs->size);
    gibbs->step = resumable_array(resumable, memory, "step", count * (size_t)gibbs->size);
    fit->path = gibbs->store = resumable_array(resumable, memory, "store",
                                               (size_t)gibbs->capacity * count *
                                                   inference_path_length(gibbs->fit->inference));
    fit->trace = resumable_trace(resumable, memory,
                                 (size_t)plan.iterations * count * (size_t)(gibbs->size + 1));
    filter_batch_checkpoint(filters, resumable, "path", filters->args.path,
                            inference_path_length(gibbs->fit->inference));
    gibbs->log_density = HOST_ARRAY(memory, double, count, 1);
    gibbs->proposed_log_density = HOST_ARRAY(memory, double, count, 1);
    gibbs->proposal = HOST_ARRAY(memory, double, count, 1);
    fit->path_draw = HOST_ARRAY(memory, double, gibbs->capacity, count);
    fit->draws = plan.iterations;
    if (plan.method == &fit_conjugate)
        gibbs->conjugacy = conjugacy_create(memory, fit, filters);
}

/* Without ancestor or backward sampling, the start of the path mixes only with many particles. */
static void choose_sizes(FitPlan *plan, const Inference *inference) {
    if (plan->particles == 0 && plan->sweep == SWEEP_PLAIN)
        plan->particles = (int)fmin(fmax(2.0 * inference->series->length, 128), 4096);
}

const FitMethod fit_pgas = {"pgas",
                            FIT_MCMC,
                            create,
                            FIT_NEEDS_PATH_DENSITY,
                            .defaults = {.particles = 32, .iterations = 10000, .chains = 4},
                            .samples_paths = true,
                            .choose_sizes = choose_sizes};

const FitMethod fit_conjugate = {"conjugate",
                                 FIT_MCMC,
                                 create,
                                 FIT_NEEDS_PATH_DENSITY,
                                 .defaults = {.particles = 32, .iterations = 2000, .chains = 4},
                                 .kernel_groups = KERNELS_BACKWARD | KERNELS_RESIDUAL,
                                 .samples_paths = true,
                                 .filter = &filter_bootstrap,
                                 .require = conjugacy_require_candidate,
                                 .suits = conjugacy_suits_gp,
                                 .choose_sizes = choose_sizes};
