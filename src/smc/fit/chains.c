#include "smc/fit/chains.h"

#include "kernel/model/unconstrained.h"
#include "numerics/mcmc_diagnostics.h"
#include "smc/fit/missed_modes.h"

/* The most draws for bridge sampling: if its evidence is reported, and if it only serves the search
 * for missed modes. */
enum { EVIDENCE_DRAWS = 8192, CHECKED_DRAWS = 1024 };

enum { MAX_DOUBLINGS = 4 };
static const double MAX_TRACE_BYTES = 512e6;

/* Sets the fit's R-hats and ESSs. Returns a warning if they fail, and otherwise NULL. */
static const char *diagnose(const Fit *fit) {
    const Problem *problem = fit->inference->problem;
    size_t count = (size_t)fit->draws * (size_t)fit->chains;
    SCOPED_ARENA(arena);
    const double *draws = transform_trace(&arena, problem, fit->trace, count);
    const double *normal_score = mcmc_normal_scores(&arena, count);
    const char *warning = NULL;
    for (int i = 0; i < problem_estimands(problem); i++) {
        const double *value = NK_ROW(draws, i, count);
        MeanSd mean_sd = sample_mean_sd((Sample){value, count, 1});
        if (i >= problem->unknowns && isnan(mean_sd.mean))
            continue;
        McmcDiagnostics diagnostics = mcmc_diagnose(value, fit->draws, fit->chains, normal_score);
        fit->rhat[i] = diagnostics.rhat;
        fit->ess[i] = diagnostics.ess;
        /* An integer parameter that is the same in every draw has no R-hat, and needs none. */
        if (warning || i >= problem->unknowns || (problem_is_count(problem, i) && mean_sd.sd == 0))
            continue;
        const char *name = problem->model->params.elements.name[problem->unknown_index[i]];
        if (fit->draws < 4)
            warning = "the chains are too short to judge; raise fit.iterations";
        else if (!(diagnostics.rhat < MAX_RHAT))
            warning =
                arena_printf(fit->arena,
                             "the chains disagree about %s (R-hat %.2f); raise fit.iterations, "
                             "or use smc2 if it may have several modes",
                             name, diagnostics.rhat);
        else if (diagnostics.ess < MIN_ESS)
            warning =
                arena_printf(fit->arena, "%s has only %.0f effective draws; raise fit.iterations",
                             name, diagnostics.ess);
    }
    return warning;
}

/* Fits a mixture to every `thinning`th of the first `iterations` of each chain. */
static StudentMixture fit_proposal(Memory *memory, const Fit *fit, int iterations, int thinning) {
    int size = fit->inference->problem->unknowns;
    int count = iterations / thinning * fit->chains;
    Lanes *point = HOST_ARRAY(memory, Lanes, lanes_groups(count), size);
    Lanes *weight = HOST_ARRAY(memory, Lanes, lanes_groups(count), 1);
    for (int i = 0; i < count; i++) {
        weight[i / NK_VECTOR].at[i % NK_VECTOR] = 1;
        for (int j = 0; j < size; j++)
            NK_CELL(point, i / NK_VECTOR, size, j).at[i % NK_VECTOR] =
                fit_draw(fit, i / fit->chains * thinning, i % fit->chains)[j];
    }
    StudentMixture proposal =
        student_mixture_create(memory, size, student_mixture_max_fitted(size));
    student_mixture_fit(proposal, (LaneSample){size, lanes_groups(count), point, weight});
    return proposal;
}

/* Every `thinning`th draw from iteration `first` on, chain by chain. A few chains are cut into
 * batches, so that there are enough clusters for a standard error. */
static BridgeSample later_draws(Arena *arena, const Fit *fit, int first, int thinning) {
    enum { MIN_CLUSTERS = 8 };
    double batches = ceil((double)MIN_CLUSTERS / fit->chains);
    size_t size = (size_t)fit->inference->problem->unknowns;
    int per_chain = (fit->draws - first) / thinning;
    int count = per_chain * fit->chains;
    double *unconstrained = ARENA_NEW(arena, double, (size_t)count *size);
    double *log_likelihood = ARENA_NEW(arena, double, count);
    double *cluster = ARENA_NEW(arena, double, count);
    for (int i = 0; i < count; i++) {
        const double *draw = fit_draw(fit, first + i % per_chain * thinning, i / per_chain);
        copy_doubles(NK_ROW(unconstrained, i, size), draw, size);
        log_likelihood[i] = draw[size];
        cluster[i] = floor(batches * i / per_chain);
    }
    return (BridgeSample){{unconstrained, size, count}, log_likelihood, .cluster = cluster};
}

/* The first third of each chain fits the bridge sampler's proposal, and the rest are its draws. */
static Status check_modes(Fit *fit) {
    SCOPED_ARENA(arena);
    Memory *memory = &(Memory){.arena = &arena, .backend = fit->inference->backend};
    int max_draws = fit->plan.method->bridges_chains ? EVIDENCE_DRAWS : CHECKED_DRAWS;
    int size = fit->inference->problem->unknowns;
    int early = fit->draws / 3;
    int thinning = (int)ceil((double)(fit->draws - early) * fit->chains / max_draws);
    /* Chains this short have too few effective draws to converge anyway. */
    if (early / thinning * fit->chains < MIN_ESS / 4)
        return STATUS_OK;
    StudentMixture proposal = fit_proposal(memory, fit, early, thinning);
    BridgeSample sample = later_draws(memory->arena, fit, early, thinning);
    sample.proposal = (StudentMixture[]){proposal, proposal};
    LogPosterior posterior =
        log_posterior_create(memory, fit->inference, lanes_groups(sample.draws.count));
    posterior.particles = fit->state_particles;
    LogMean evidence;
    TRY(evidence_by_bridge(&posterior, log_posterior_points(memory, &posterior), sample,
                           &evidence));
    if (fit->plan.method->bridges_chains && evidence.standard_error < MAX_EVIDENCE_ERROR)
        fit->log_evidence = evidence;
    if (fit->warning || !isfinite(evidence.standard_error))
        return STATUS_OK;
    double ess = sample.draws.count;
    for (int i = 0; i < size; i++)
        ess = fmin(ess, fit->ess[i]);
    bool missed = false;
    TRY(missed_modes_find(fit->inference,
                          (CheckedDraws){sample, ess, evidence, fit->state_particles},
                          student_mixture_create(memory, size, 0), &missed));
    if (missed)
        fit->warning = "a search found part of the posterior that the chains have missed; use smc2";
    return STATUS_OK;
}

Status chains_conclude(Fit *fit) {
    const char *warning = diagnose(fit);
    fit->warning = fit->warning ? fit->warning : warning;
    return fit->plan.method->samples_paths ? STATUS_OK : check_modes(fit);
}

static size_t iteration_length(const Fit *fit) {
    return (size_t)fit->chains * (size_t)(fit->inference->problem->unknowns + 1);
}

int chains_max_iterations(const Fit *fit) {
    int max_iterations = fit->plan.iterations;
    for (int i = 0; i < MAX_DOUBLINGS; i++)
        if (2.0 * max_iterations * (double)(iteration_length(fit) * sizeof(double)) <=
            MAX_TRACE_BYTES)
            max_iterations *= 2;
    return max_iterations;
}

/* A Resumable that wraps an MCMC method's own. */
typedef struct {
    Fit *fit;
    Resumable method;
    Status (*conclude)(void *self);
    int max_iterations;
    CheckpointField *trace;
    size_t warmup_length; /* the part of the trace that does not grow */
    struct {
        double iterations, finished;
    } state;
} Extension;

/* Gives the fit the current number of iterations. The trace is allocated for the maximum, but a
 * checkpoint stores only the current length. */
static void sync_length(const Extension *extension) {
    Fit *fit = extension->fit;
    fit->draws = fit->plan.iterations = (int)extension->state.iterations;
    extension->trace->count = extension->warmup_length + (size_t)fit->draws * iteration_length(fit);
}

static Status step(void *self) {
    Extension *extension = self;
    Fit *fit = extension->fit;
    sync_length(extension);
    fit->resumable.restart_reason = NULL;
    if (extension->method.progress(extension->method.self) < 1)
        return extension->method.step(extension->method.self);
    extension->state.finished = fit->draws == extension->max_iterations || !diagnose(fit);
    if (extension->state.finished > 0)
        return STATUS_OK;
    extension->state.iterations *= 2;
    sync_length(extension);
    fit->resumable.restart_reason = arena_printf(
        fit->arena, "the chains have not converged, so they go on to %d iterations", fit->draws);
    return STATUS_OK;
}

static double progress(const void *self) {
    const Extension *extension = self;
    return extension->state.finished > 0
               ? 1
               : 0.999 * fmin(extension->method.progress(extension->method.self), 1);
}

static Status conclude(void *self) {
    const Extension *extension = self;
    sync_length(extension);
    return extension->conclude(extension->method.self);
}

void chains_extend_until_converged(Fit *fit, int iterations) {
    Resumable *resumable = &fit->resumable;
    Extension *extension = ARENA_NEW(fit->arena, Extension, 1);
    *extension = (Extension){fit, *resumable,     fit->conclude, fit->draws, resumable->field,
                             0,   {iterations, 0}};
    while (!extension->trace->grows)
        extension->trace++;
    extension->warmup_length =
        extension->trace->count - (size_t)extension->max_iterations * iteration_length(fit);
    fit->draws = fit->plan.iterations = iterations;
    fit->conclude = conclude;
    resumable->self = extension;
    resumable->step = step;
    resumable->progress = progress;
    resumable_add_field(resumable, (CheckpointField){"length", &extension->state.iterations,
                                                     .count = 2, .optional = true});
}
