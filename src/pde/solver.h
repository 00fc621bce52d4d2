/* Solves a PDE a window at a time, with its error bars. docs/solving.md describes the method. All
 * calls are collective. */
#ifndef PDE_SOLVER_H
#define PDE_SOLVER_H

#include "base/doubles.h"
#include "pde/linear_solver.h"
#include "pde/predictor.h"
#include "smc/resumable.h"

typedef enum { ROUTE_SCAN, ROUTE_DIRECT, ROUTE_KRYLOV, ROUTE_AUTO } LinearSolverKind;

/* The sd of a field's measurements. */
typedef struct {
    double sd;
    int parameter; /* which holds it instead, or -1 */
    bool is_fitted;
} Noise;

typedef struct {
    int count;
    const Spot *spot;    /* [count] by time */
    const double *value; /* [count] */
    const Noise *noise;  /* [fields] */
} Measurements;

typedef struct {
    NkGrid grid;
    double start, end;
    int steps;
    LinearSolverKind route;
    bool split_space; /* the Krylov route's mesh, or the direct route's blocks */
    bool alone;       /* each rank solves by itself, under comm_work_alone */
    int order;
    double length; /* of a Matérn prior; infinite for the Wiener one */
    double scale;  /* of the prior; NaN has it fitted */
    int window;    /* its steps; 0 has them chosen */
    int iterations, refinements;
    double tolerance;
    bool spatial_error;
    int samples, variance_samples;
    int save_every; /* 0 if only the likelihood is wanted */
    uint32_t seed;
    int probes;
    const Spot *probe; /* [probes] */
    Measurements measurements;
} SolvePlan;

/* What is known of a value: its mean, its variance from the steps, its estimated error from the
 * grid, the largest of that nearby, and then its samples' distances from the mean. */
enum { KNOWN_MEAN, KNOWN_VARIANCE, KNOWN_BIAS, KNOWN_PEAK, KNOWN_SAMPLES };

/* Why a comparison with finer grids does not bound the grid's error. */
typedef enum {
    GRID_SOUND,
    GRID_UNSETTLED, /* the finer grids disagree too much */
    GRID_JUMPS,     /* the finest does not resolve a front */
    GRID_UNSOLVED   /* they could not be integrated, so the defect's estimate is used after all */
} GridDoubt;

/* An error of this share of a field's range is as large as the solution. */
#define WIDE_SHARE 0.25

/* What the solution without it says of a measurement. */
typedef struct {
    double residual; /* from the mean */
    double bias;     /* the coherent part of the grid's error */
    double variance; /* that the rest of the grid's error is expected to add */
} Misfit;

/* A probe or a measurement, within the window. */
typedef struct {
    int index, step;
    double fraction; /* of that step */
    Bridge bridge;
} Placed;

typedef struct {
    Resumable resumable;
    SolvePlan plan;
    Equation *equation;
    Window *window;
    Sweep *sweep;
    LinearSolver *route;
    int most_steps, most_width;
    int samples; /* that are drawn */

    struct {
        double at;            /* the window's start, in the plan's steps */
        double level;         /* how many times those are halved */
        double length;        /* the steps to try next */
        double steps;         /* of a window whose mean is known, and its spread not yet; else 0 */
        double columns, gain; /* of that window: those done, and its variances' fitted factor */
        double gap;           /* from its sweep */
        double lenient;   /* a sunken field could not be followed, so only its size counts now */
        double measured;  /* how many measurements came before it */
        double calm_rate; /* the largest rate when the step was last whole */
        double windows, iterations, steps_taken, deepest, worst_gap, krylov_iterations;
        /* The measurements' weighted products of their misfit and of the grid's error. */
        double misfit_misfit, misfit_bias, bias_bias, log_normaliser;
    } tally;
    /* All 0 until the run has proved rough, and has been compared with finer grids. */
    struct {
        double factor; /* the finest grid's cells to one of the user's */
        double doubt;  /* a GridDoubt */
        /* The mean's greatest distance from `integrated`, over its field's range. */
        double step_error;
        double pulsed; /* 1 once a step has held a pulse, which the mean may have missed */
    } refined;
    double *measurement_error; /* [measurements][2] the comparison's bias and peak at each */
    double *integrated, *integrated_probe; /* [saved][size] and [probes], with accurate steps */
    bool factored;                         /* the route holds that window */

    /* States at the window's start. The first two move on as soon as its mean is known. */
    double *edge_mean, *edge_bias;
    double *edge_samples;    /* [samples] */
    double *edge_root;       /* [free parts] of the covariance, for a route with variances */
    double *next_covariance; /* [free parts][free parts] at the window's end */
    double *own_covariance;  /* the part of that which is not inherited */
    double *foreseen;    /* [fields] a small share of the sizes that the last whole steps came to */
    double *edge_extent; /* [2][fields], as a sweep has it */

    double *mean, *bias;     /* paths */
    double *swept, *anchor;  /* [steps + 1][size] the sweep; and where the slopes are taken */
    double *by_step;         /* the same, for the peaks or the variances */
    double *scale, *typical; /* [fields] the prior's; and the sweep's magnitudes */
    double *defect, *pull, *change; /* `most_width` paths */

    Gauge *probe_gauge, *measurement_gauge;
    Placed *probe; /* [probes_placed] */
    int probes_placed;
    double *reading;        /* [probes][most_width] */
    double *precision;      /* [measurements] */
    Misfit *misfit;         /* [measurements] */
    double *inherited_rows; /* [free parts][rows] what edge_root alone does to the window's rows */

    int saved;
    double *known;       /* [KNOWN_SAMPLES + plan.samples][saved][size] */
    double *probe_known; /* [probes][KNOWN_SAMPLES + plan.samples] */
} Solver;

/* The steps of a window that is not shortened further. A restart disturbs stiff modes, which must
 * have time to die away. */
static inline int plan_short_window(const SolvePlan *plan) {
    return plan->order > 2 ? 8 * (plan->order - 1) : 8;
}

/* The most steps that a window has. It depends on neither the route nor the ranks. */
int solver_most_steps(const SolvePlan *plan, int fields);

Solver *solver_create(Memory *memory, Equation *equation, const Jacobian *jacobian, SolvePlan plan);

/* Reads PETSc's options. */
Status solver_open(Solver *solver);

/* For a solver that saves nothing: its course starts again, with the equation's parameters as they
 * now are. */
void solver_restart(Solver *solver);

/* Of the measurements, once the course is over. */
double solver_log_likelihood(const Solver *solver);

/* The mean square of their misfit, in sds. It is near 1 if the model and the noise are right. */
double solver_misfit(const Solver *solver);

/* The largest sd so far, relative to its field's range. A checked run gives at most 1. */
double solver_widest_band(const Solver *solver);

/* Why the result or its error bars cannot be trusted, with what to do about it; or NULL. */
const char *solver_doubt(const Solver *solver);

/* The plan's steps at a saved time, and the time after so many. */
static inline int solver_saved_step(const Solver *solver, int slot) {
    return (int)fmin((double)slot * solver->plan.save_every, solver->plan.steps);
}

static inline double plan_time(const SolvePlan *plan, double steps) {
    return steps == plan->steps ? plan->end
                                : plan->start + (plan->end - plan->start) * steps / plan->steps;
}

enum { FIGURE_MEAN, FIGURE_SD, FIGURE_SD_TIME, FIGURE_SD_SPACE, FIGURE_SAMPLES };

/* A figure of a probe, or with FIGURE_SAMPLES + i a joint sample. Not collective. */
double solver_probe_figure(const Solver *solver, int figure, int probe);

/* The same for a saved time, as mesh_box has it with walls. */
void solver_figures(const Solver *solver, int figure, int slot, double *with_walls);

#endif
