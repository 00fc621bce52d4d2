#include "pde/estimation.h"

#include "comm/comm.h"

#include <stdio.h>

/* Draws from the priors, for each unknown that has no value to start from. */
enum { DRAWS = 12, MOST_DRAWS = 96 };

/* The likelihood jumps a little where the windows change, so differences span this much of an sd.
 */
static const double REACH = 0.2;
static const double NEGLIGIBLE_GAIN = 1e-4;

/* Where the PDE cannot be solved, the likelihood is 0. */
static Status heights(void *context, const double *position, int count, double *height) {
    Estimation *estimation = context;
    for (int i = 0; i < count; i++) {
        position_parameters(estimation->problem, NK_ROW(position, i, estimation->problem->unknowns),
                            estimation->parameters);
        bool solved = solver_run_again(estimation->solver) == STATUS_OK;
        if (!solved && !estimation->failure[0])
            snprintf(estimation->failure, sizeof estimation->failure, "%s", error_reason());
        height[i] = solved ? fmax(solver_log_likelihood(estimation->solver), -INFINITY) : -INFINITY;
    }
    estimation->tally.solves += count;
    comm_share(height, (size_t)count * sizeof *height);
    return STATUS_OK;
}

static Status choose_start(Estimation *estimation) {
    const Problem *problem = estimation->problem;
    double position[PROBLEM_MOST_UNKNOWNS];
    double best = -INFINITY;
    int free = problem->unknowns - position_take_values(problem, position);
    for (int i = 0; i < (free > 0 ? fmin(DRAWS * free, MOST_DRAWS) : 1); i++) {
        NestorStream stream = nestor_stream(estimation->solver->plan.seed, UINT32_MAX - 1,
                                            (NestorRandomBlock){0, (uint32_t)i, 0, 0});
        double height = 0;
        position_draw(problem, &stream, position);
        /* Under a vague prior, every draw may be absurd. */
        for (int j = 0; i == 0 && j < problem->unknowns; j++)
            position[j] = problem->prior[j].family == NESTOR_NORMAL ||
                                  problem->prior[j].family == NESTOR_LOGNORMAL
                              ? problem->prior[j].a
                              : position[j];
        position_take_values(problem, position);
        TRY(heights(estimation, position, 1, &height));
        if (height > best)
            copy_doubles(estimation->position, position, (size_t)problem->unknowns);
        best = fmax(best, height);
    }
    estimation->tally.begun = 1;
    return best > -INFINITY ? STATUS_OK
                            : FAILED(NOWHERE,
                                     "the fit has nowhere to start; give the unknowns values under "
                                     "`parameters`, within "
                                     "their priors, at which the PDE can be solved. Here: %s",
                                     estimation->failure);
}

static Status step(void *self) {
    Estimation *estimation = self;
    Climb *climb = &estimation->climb;
    if (estimation->tally.begun == 0)
        return choose_start(estimation);
    TRY(climb_iterate(climb, (Surface){heights, estimation}, estimation->position, NEGLIGIBLE_GAIN,
                      &estimation->tally.idle));
    double *row = NK_ROW(estimation->trace, estimation->tally.done++, climb->size + 1);
    for (int i = 0; i < climb->size; i++)
        row[i] = position_value(estimation->problem, estimation->position, i);
    row[climb->size] = climb_height(climb);
    return STATUS_OK;
}

static double progress(const void *self) {
    const Estimation *estimation = self;
    int size = estimation->climb.size;
    int done = (int)estimation->tally.done;
    if (estimation->tally.idle >= 1 || done >= estimation->iterations)
        return 1;
    double gain = done > 1 ? NK_ROW(estimation->trace, done - 1, size + 1)[size] -
                                 NK_ROW(estimation->trace, done - 2, size + 1)[size]
                           : NAN;
    /* The conclusion costs about one more. */
    double left =
        1 + fmin(climb_iterations_left(gain, NEGLIGIBLE_GAIN), estimation->iterations - done);
    return estimation->tally.solves /
           (estimation->tally.solves + left * (stencil_points(size) + CLIMB_RUNGS));
}

Status estimation_conclude(Estimation *estimation) {
    const Problem *problem = estimation->problem;
    double *position = estimation->position;
    TRY(climb_settle(&estimation->climb, (Surface){heights, estimation}, position, 3));
    estimation->log_likelihood = estimation->climb.start;
    if (climb_sds(&estimation->climb, 1e-2, estimation->sd) >= 0)
        estimation->doubt = "the likelihood has no clear maximum here; the measurements may not "
                            "determine every unknown, or the start was too far away";
    if (estimation->tally.idle < 1)
        estimation->doubt = "it was still climbing; raise fit.iterations";
    position_estimates(problem, position, estimation->climb.unit, estimation->estimate,
                       estimation->sd);
    return STATUS_OK;
}

Estimation *estimation_create(Memory *memory, Solver *solver, const Problem *problem,
                              int iterations) {
    Arena *arena = memory->arena;
    size_t size = (size_t)problem->unknowns;
    Estimation *estimation = ARENA_NEW(arena, Estimation, 1);
    *estimation =
        (Estimation){{.self = estimation, .step = step, .progress = progress},
                     solver,
                     problem,
                     iterations,
                     climb_create(memory, problem->unknowns, position_units(arena, problem)),
                     .parameters = ARENA_NEW(arena, double, problem->model->params.elements.count),
                     .estimate = ARENA_NEW(arena, double, size),
                     .sd = ARENA_NEW(arena, double, size)};
    Course *course = &estimation->course;
    solver->equation->parameters = estimation->parameters;
    estimation->climb.reach = REACH;
    COURSE_TALLY(course, &estimation->tally);
    course_keep(course, (Kept){"axes", estimation->climb.axis, .count = size * size});
    estimation->position = course_array(course, memory, "position", size);
    estimation->trace = course_array(course, memory, "trace", (size_t)iterations * (size + 1));
    return estimation;
}
