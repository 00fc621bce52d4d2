/* Maximum likelihood by Newton's method, from several starts, for a likelihood without noise. */
#include "smc/fit/optimum.h"

typedef struct {
    Fit *fit;
    int size;
    struct {
        double done, begun, climbing; /* `active` counts the starts that are still improving */
    } tally;
    Newton climb;
    double *position; /* [starts][unknowns] */
    double *axis;     /* [starts][unknowns][unknowns] */
    double *idle;     /* [starts] see newton_iterate */
} Climbers;

static Status climb_one(Climbers *climbers, int start) {
    const Fit *fit = climbers->fit;
    int size = climbers->size;
    double *position = NK_ROW(climbers->position, start, size);
    double *draw = fit_draw(fit, (int)climbers->tally.done, start);
    if (climbers->idle[start] >= 3) {
        copy_doubles(draw, fit_draw(fit, (int)climbers->tally.done - 1, start), (size_t)size + 1);
        return STATUS_OK;
    }
    Landscape landscape = {fit->inference, 0, 1};
    climbers->climb.axis = NK_ROW(climbers->axis, start, size * size);
    TRY(climb_iterate(&climbers->climb, summit_surface(&landscape), position,
                      SUMMIT_NEGLIGIBLE_GAIN, &climbers->idle[start]));
    copy_doubles(draw, position, (size_t)size);
    draw[size] = climb_height(&climbers->climb);
    climbers->tally.climbing += climbers->idle[start] < 3;
    return STATUS_OK;
}

static Status step(void *self) {
    Climbers *climbers = self;
    const Fit *fit = climbers->fit;
    if (climbers->tally.begun == 0) {
        climbers->tally.begun = climbers->tally.climbing = 1;
        return likelihood_starts(fit->inference, 0, 1, fit->chains, climbers->position);
    }
    climbers->tally.climbing = 0;
    for (int i = 0; i < fit->chains; i++)
        TRY(climb_one(climbers, i));
    climbers->tally.done++;
    return STATUS_OK;
}

static double progress(const void *self) {
    const Climbers *climbers = self;
    const Fit *fit = climbers->fit;
    int done = (int)climbers->tally.done;
    if (climbers->tally.begun > 0 && climbers->tally.climbing == 0)
        return 1;
    double gain = NAN;
    for (int i = 0; done > 1 && i < fit->chains; i++)
        gain = fmax(gain, fit_draw(fit, done - 1, i)[climbers->size] -
                              fit_draw(fit, done - 2, i)[climbers->size]);
    return done / fmin(done + 2 + climb_iterations_left(gain, SUMMIT_NEGLIGIBLE_GAIN),
                       fit->plan.iterations);
}

/* Whether just one start has reached the best maximum, and that start was random, not the run
 * file's values. */
static bool found_by_chance(const Climbers *climbers) {
    const Fit *fit = climbers->fit;
    double height[2] = {-INFINITY, -INFINITY};
    int best = 0;
    for (int i = 0; i < fit->chains; i++) {
        double own = fit_draw(fit, fit->draws - 1, i)[climbers->size];
        best = own > height[0] ? i : best;
        height[1] = fmax(height[1], fmin(own, height[0]));
        height[0] = fmax(height[0], own);
    }
    double given[PROBLEM_MAX_UNKNOWNS];
    return fit->chains > 2 && climbers->tally.climbing == 0 && height[0] > height[1] + 0.5 &&
           (best > 0 || position_take_values(fit->inference->problem, given) == 0);
}

static const double *ends(void *self) {
    const Climbers *climbers = self;
    Fit *fit = climbers->fit;
    fit->draws = (int)climbers->tally.done;
    if (!fit->plan.goes_on && climbers->tally.climbing == fit->chains)
        fit->doubt = "every start was still climbing; raise fit.iterations or leave it out";
    else if (found_by_chance(climbers))
        fit->doubt = "only one start reached this maximum, so there may be a higher one; raise "
                     "fit.starts, or use smc2";
    return climbers->position;
}

void direct_create(Memory *memory, Fit *fit) {
    Climbers *climbers = ARENA_NEW(memory->arena, Climbers, 1);
    *climbers = (Climbers){
        fit, fit->inference->problem->unknowns,
        .climb = climb_create(memory, fit->inference->problem->unknowns, fit->inference->unit)};
    size_t values = (size_t)fit->chains * (size_t)climbers->size;
    Resumable *resumable = &fit->resumable;
    *resumable = (Resumable){.self = climbers, .step = step, .progress = progress};
    RESUMABLE_STATE(resumable, &climbers->tally);
    climbers->position = resumable_array(resumable, memory, "position", values);
    climbers->axis = resumable_array(resumable, memory, "axes", values * (size_t)climbers->size);
    climbers->idle = resumable_array(resumable, memory, "idle", (size_t)fit->chains);
    fit->trace = resumable_trace(resumable, memory,
                                 (size_t)fit->plan.iterations * (values + (size_t)fit->chains));
    summit_append(memory, fit, ends);
}
