#include "smc/fit/chains.h"

#include "kernel/model/unconstrained.h"
#include "numerics/mcmc_diagnostics.h"

enum { MAX_DOUBLINGS = 4 };
static const double MAX_TRACE_BYTES = 512e6;

const char *chains_judge(const Fit *fit) {
    const Problem *problem = fit->inference->problem;
    size_t count = (size_t)fit->draws * (size_t)fit->chains;
    Arena arena = {0};
    double *value = ARENA_NEW(&arena, double, count);
    const double *by_rank = normal_scores(&arena, count);
    const char *doubt = NULL;
    for (int i = 0; i < problem->unknowns; i++) {
        const char *name = problem->model->params.elements.name[problem->unknown_place[i]];
        for (size_t j = 0; j < count; j++)
            value[j] = position_value(problem, NK_ROW(fit->trace, j, problem->unknowns + 1), i);
        Mixing mixing = chains_mixing(value, fit->draws, fit->chains, by_rank);
        fit->rhat[i] = mixing.rhat;
        fit->ess[i] = mixing.ess;
        /* An integer parameter that is the same in every draw has no R-hat, and needs none. */
        if (doubt ||
            (nk_is_count(problem->prior[i]) && sample_spread((Sample){value, count, 1}).sd == 0))
            continue;
        if (!(mixing.rhat < MAX_RHAT))
            doubt = arena_print(fit->arena,
                                "the chains disagree about %s (R-hat %.2f); raise fit.iterations, "
                                "or use smc2 if it may have several modes",
                                name, mixing.rhat);
        else if (mixing.ess < FEWEST_EFFECTIVE)
            doubt =
                arena_print(fit->arena, "%s has only %.0f effective draws; raise fit.iterations",
                            name, mixing.ess);
    }
    arena_release(&arena);
    return doubt;
}

static size_t iteration_length(const Fit *fit) {
    return (size_t)fit->chains * (size_t)(fit->inference->problem->unknowns + 1);
}

int chains_budget(const Fit *fit) {
    int budget = fit->plan.iterations;
    for (int i = 0; i < MAX_DOUBLINGS; i++)
        if (2.0 * budget * (double)(iteration_length(fit) * sizeof(double)) <= MAX_TRACE_BYTES)
            budget *= 2;
    return budget;
}

/* A Resumable that wraps an MCMC method's own. */
typedef struct {
    Fit *fit;
    Resumable method;
    Status (*conclude)(void *self);
    int budget;
    CheckpointField *trace;
    size_t warmup_length; /* the part of the trace that does not grow */
    struct {
        double iterations, finished;
    } state;
} Lengthening;

/* Gives the fit the current number of iterations. The trace is allocated for the maximum, but a
 * checkpoint stores only the current length. */
static void follow_state(const Lengthening *own) {
    Fit *fit = own->fit;
    fit->draws = fit->plan.iterations = (int)own->state.iterations;
    own->trace->count = own->warmup_length + (size_t)fit->draws * iteration_length(fit);
}

static Status step(void *self) {
    Lengthening *own = self;
    Fit *fit = own->fit;
    follow_state(own);
    fit->resumable.restarted = NULL;
    if (own->method.progress(own->method.self) < 1)
        return own->method.step(own->method.self);
    own->state.finished = fit->draws == own->budget || !chains_judge(fit);
    if (own->state.finished > 0)
        return STATUS_OK;
    own->state.iterations *= 2;
    follow_state(own);
    fit->resumable.restarted = arena_print(
        fit->arena, "the chains have not converged, so they go on to %d iterations", fit->draws);
    return STATUS_OK;
}

static double progress(const void *self) {
    const Lengthening *own = self;
    return own->state.finished > 0 ? 1 : 0.999 * fmin(own->method.progress(own->method.self), 1);
}

static Status conclude(void *self) {
    const Lengthening *own = self;
    follow_state(own);
    return own->conclude(own->method.self);
}

void chains_go_on(Fit *fit, int iterations) {
    Resumable *resumable = &fit->resumable;
    Lengthening *own = ARENA_NEW(fit->arena, Lengthening, 1);
    *own = (Lengthening){fit, *resumable,     fit->conclude, fit->draws, resumable->kept,
                         0,   {iterations, 0}};
    while (!own->trace->grows)
        own->trace++;
    own->warmup_length = own->trace->count - (size_t)own->budget * iteration_length(fit);
    fit->draws = fit->plan.iterations = iterations;
    fit->conclude = conclude;
    resumable->self = own;
    resumable->step = step;
    resumable->progress = progress;
    resumable_add_field(resumable, (CheckpointField){"length", &own->state.iterations, .count = 2,
                                                     .optional = true});
}
