/* Maximum likelihood by Newton's method, from several starts, for a likelihood without noise. */
#include "smc/fit/noisy_newton.h"
#include "smc/fit/optimum.h"

typedef struct {
    Fit *fit;
    int size;
    struct {
        double done, begun, active; /* `active` counts the starts that are still improving */
    } state;
    Newton newton;
    double *unconstrained; /* [starts][unknowns] */
    double *axis;          /* [starts][unknowns][unknowns] */
    double *stalled;       /* [starts] see newton_iterate */
} Multistart;

static Status iterate_start(Multistart *search, int start) {
    const Fit *fit = search->fit;
    int size = search->size;
    double *unconstrained = NK_ROW(search->unconstrained, start, size);
    double *draw = fit_draw(fit, (int)search->state.done, start);
    if (search->stalled[start] >= 3) {
        copy_doubles(draw, fit_draw(fit, (int)search->state.done - 1, start), (size_t)size + 1);
        return STATUS_OK;
    }
    LikelihoodObjective likelihood = {fit->inference, 0, 1};
    search->newton.axis = NK_ROW(search->axis, start, size * size);
    TRY(newton_iterate(&search->newton, likelihood_objective(&likelihood), unconstrained,
                       OPTIMUM_TOLERANCE, &search->stalled[start]));
    copy_doubles(draw, unconstrained, (size_t)size);
    draw[size] = newton_value(&search->newton);
    search->state.active += search->stalled[start] < 3;
    return STATUS_OK;
}

static Status step(void *self) {
    Multistart *search = self;
    const Fit *fit = search->fit;
    if (search->state.begun == 0) {
        search->state.begun = search->state.active = 1;
        return likelihood_starts(fit->inference, 0, 1, fit->chains, search->unconstrained);
    }
    search->state.active = 0;
    for (int i = 0; i < fit->chains; i++)
        TRY(iterate_start(search, i));
    search->state.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const Multistart *search = self;
    const Fit *fit = search->fit;
    int done = (int)search->state.done;
    if (search->state.begun > 0 && search->state.active == 0)
        return 1;
    double gain = NAN;
    for (int i = 0; done > 1 && i < fit->chains; i++)
        gain = fmax(gain, fit_draw(fit, done - 1, i)[search->size] -
                              fit_draw(fit, done - 2, i)[search->size]);
    return done /
           fmin(done + 2 + newton_iterations_left(gain, OPTIMUM_TOLERANCE), fit->plan.iterations);
}

/* Whether just one start has reached the best maximum, and that start was random, not the run
 * file's values. */
static bool found_by_chance(const Multistart *search) {
    const Fit *fit = search->fit;
    double top_two[2] = {-INFINITY, -INFINITY};
    int best = 0;
    for (int i = 0; i < fit->chains; i++) {
        double value = fit_draw(fit, fit->draws - 1, i)[search->size];
        best = value > top_two[0] ? i : best;
        top_two[1] = fmax(top_two[1], fmin(value, top_two[0]));
        top_two[0] = fmax(top_two[0], value);
    }
    double given[PROBLEM_MAX_UNKNOWNS];
    return fit->chains > 2 && search->state.active == 0 && top_two[0] > top_two[1] + 0.5 &&
           (best > 0 || transform_given_values(fit->inference->problem, given) == 0);
}

static const double *end_points(void *self) {
    const Multistart *search = self;
    Fit *fit = search->fit;
    fit->draws = (int)search->state.done;
    if (!fit->plan.until_converged && search->state.active == fit->chains)
        fit->warning = "the likelihood was still rising from every start; raise fit.iterations or "
                       "leave it out";
    else if (found_by_chance(search))
        fit->warning = "only one start reached this maximum, so there may be a higher one; raise "
                       "fit.starts, or use smc2";
    return search->unconstrained;
}

static void create(Memory *memory, Fit *fit) {
    Multistart *search = ARENA_NEW(memory->arena, Multistart, 1);
    *search = (Multistart){fit, fit->inference->problem->unknowns,
                           .newton = newton_create(memory, fit->inference->problem->unknowns,
                                                   fit->inference->typical_scale)};
    size_t values = (size_t)fit->chains * (size_t)search->size;
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = search, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &search->state);
    search->unconstrained = resumable_array(resumable, memory, "position", values);
    search->axis = resumable_array(resumable, memory, "axes", values * (size_t)search->size);
    search->stalled = resumable_array(resumable, memory, "idle", (size_t)fit->chains);
    fit->trace = resumable_trace(resumable, memory,
                                 (size_t)fit->plan.iterations * (values + (size_t)fit->chains));
    optimum_append_refinement(memory, fit, end_points);
}

const FitMethod fit_direct = {"direct",
                              FIT_MAXIMISER,
                              create,
                              FIT_NEEDS_EXACT_LIKELIHOOD | FIT_NEEDS_CONTINUOUS_UNKNOWNS,
                              .defaults = {.iterations = 200, .chains = 8},
                              .fits_pdes = true};
