#include "smc/fit/chains.h"

#include "kernel/model/unconstrained.h"
#include "numerics/mcmc_diagnostics.h"

enum { MAX_DOUBLINGS = 4 };
static const double MAX_TRACE_BYTES = 512e6;

const char *chains_diagnose(const Fit *fit) {
    const Problem *problem = fit->inference->problem;
    size_t count = (size_t)fit->draws * (size_t)fit->chains;
    Arena arena = {0};
    double *value = ARENA_NEW(&arena, double, count);
    const double *normal_score = mcmc_normal_scores(&arena, count);
    const char *warning = NULL;
    for (int i = 0; i < problem->unknowns; i++) {
        const char *name = problem->model->params.elements.name[problem->unknown_index[i]];
        for (size_t j = 0; j < count; j++)
            value[j] = transform_value(problem, NK_ROW(fit->trace, j, problem->unknowns + 1), i);
        McmcDiagnostics diagnostics = mcmc_diagnose(value, fit->draws, fit->chains, normal_score);
        fit->rhat[i] = diagnostics.rhat;
        fit->ess[i] = diagnostics.ess;
        /* An integer parameter that is the same in every draw has no R-hat, and needs none. */
        if (warning ||
            (nk_is_count(problem->prior[i]) && sample_mean_sd((Sample){value, count, 1}).sd == 0))
            continue;
        if (!(diagnostics.rhat < MAX_RHAT))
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
    arena_release(&arena);
    return warning;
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
    extension->state.finished = fit->draws == extension->max_iterations || !chains_diagnose(fit);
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
