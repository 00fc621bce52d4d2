/* The probabilistic PDE solver: the MAP trajectory and its covariance under a Gauss-Markov prior in
 * time, by the iterated extended Kalman smoother (Tronarp, Särkkä and Hennig 2021; Iqbal et al.
 * 2024). It solves one window of steps at a time. docs/solving.md describes the method. Calls are
 * collective unless noted.
 *
 * A "nominal step" is the plan's step, before any halving. The "grid error" is an estimate of the
 * spatial discretisation error, and its "envelope" is its largest magnitude near a node. */
#ifndef PDE_SOLVER_H
#define PDE_SOLVER_H

#include "base/doubles.h"
#include "pde/linear_solver.h"
#include "pde/predictor.h"
#include "smc/resumable.h"

typedef enum { ROUTE_SCAN, ROUTE_DIRECT, ROUTE_KRYLOV, ROUTE_AUTO } LinearSolverKind;

/* The sd of one field's measurement noise. */
typedef struct {
    double sd;
    int parameter; /* the parameter that gives the sd instead, or -1 */
    bool is_fitted;
} Noise;

typedef struct {
    int count;
    const Spot *spot;    /* [count] sorted by time */
    const double *value; /* [count] */
    const Noise *noise;  /* [fields] */
} Measurements;

typedef struct {
    NkGrid grid;
    double start, end;
    int steps;
    LinearSolverKind route;
    bool split_space; /* ranks share the mesh (Krylov), or each dense block (direct) */
    bool alone;       /* each rank solves by itself, under comm_work_alone */
    int order;
    double length; /* the Matérn prior's length scale; infinite for the Wiener prior */
    double scale;  /* the prior's scale, or NaN to fit it */
    int window;    /* steps in a window, or 0 to choose them */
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

/* What is stored for each value: its mean, its variance from the time discretisation, its grid
 * error, that error's envelope, and then each sample's deviation from the mean. */
enum { KNOWN_MEAN, KNOWN_VARIANCE, KNOWN_BIAS, KNOWN_PEAK, KNOWN_SAMPLES };

/* Why a comparison with finer grids does not bound the grid error. */
typedef enum {
    GRID_SOUND,
    GRID_UNSETTLED, /* the finer grids disagree too much */
    GRID_JUMPS,     /* the finest grid does not resolve a front */
    GRID_UNSOLVED   /* the integration failed, so defect correction is used after all */
} GridDoubt;

/* An error of this fraction of a field's range counts as being as large as the solution. */
#define WIDE_SHARE 0.25

/* A measurement, compared with the solution before it is conditioned on that measurement's
 * window. */
typedef struct {
    double residual; /* the measurement less the mean */
    double bias;     /* the coherent part of the grid error */
    double variance; /* expected from the rest of the grid error */
} Misfit;

/* Where a probe or a measurement falls within the window. */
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
    int samples; /* how many are drawn, including any for Krylov's variances */

    struct {
        double at;     /* the window's start, in nominal steps */
        double level;  /* of the nominal step, in this window */
        double length; /* the window length to try next */
        double steps;  /* of a window whose mean is found but not its covariance; else 0 */
        /* The pending window's covariance columns that are solved, and the fitted factor on its
         * variances. */
        double columns, gain;
        double gap;       /* between the window's mean and its predictor */
        double lenient;   /* 1 once a decayed field is judged by its whole range only */
        double measured;  /* measurements in earlier windows */
        double calm_rate; /* the largest rate when the step was last nominal */
        double windows, iterations, steps_taken, deepest, worst_gap, krylov_iterations;
        /* Inner products over the measurements so far, weighted by precision: of the misfit with
         * itself, of the misfit with the grid error, and of the grid error with itself. */
        double misfit_misfit, misfit_bias, bias_bias, log_normaliser;
    } tally;
    /* All 0 until the run is found to be rough, or is integrated again (see refinement.c). */
    struct {
        double factor; /* the finest grid's cells per cell of the user's grid */
        double doubt;  /* a GridWarning */
        /* The mean's largest distance from `reference`, relative to its field's range. */
        double step_error;
        double pulsed; /* 1 once a step contains a pulse, which the mean may have missed */
    } refined;
    double *measurement_error; /* [measurements][2] the error and envelope from finer grids */
    double *integrated, *integrated_probe; /* [saved][size] and [probes] by adaptive time steps */
    bool factored;                         /* `linear` holds the pending window's factors */

    /* States at the window's start. The mean and the grid error advance to the next window's start
     * as soon as this window's mean is found. */
    double *edge_mean, *edge_bias;
    double *edge_samples;    /* [samples] states */
    double *edge_root;       /* [free parts] states: a factor of the covariance; not for Krylov */
    double *next_covariance; /* [free parts][free parts] at the window's end */
    double *own_covariance;  /* the part of next_covariance that is not inherited */
    double *foreseen;        /* [fields] 1% of the ranges when the step was last nominal */
    double *edge_extent;     /* [2][fields] as in Predictor.extent */

    double *mean, *bias; /* paths, as in window.h */
    /* [steps + 1][size] part 0: of the predictor's path; where the Jacobians were evaluated. */
    double *swept, *anchor;
    double *by_step;                /* [steps + 1][size] for the envelopes or the variances */
    double *scale, *typical;        /* [fields] the prior's scales; the predictor's magnitudes */
    double *defect, *pull, *change; /* max_width paths each, for a WindowRhs */

    Gauge *probe_gauge, *measurement_gauge;
    Placed *probe; /* [window_probes] the probes that fall in this window */
    int probes_placed;
    double *reading;   /* [probes][max_width] */
    double *precision; /* [measurements] */
    Misfit *misfit;    /* [measurements] */
    /* [free parts][rows] each column of start_factor, carried through the window to the measurement
     * rows. */
    double *inherited_rows;

    int saved;
    double *known;       /* [KNOWN_SAMPLES + plan.samples][saved][size] */
    double *probe_known; /* [probes][KNOWN_SAMPLES + plan.samples] */
} Solver;

/* The fewest steps to which a window is shortened. A restart disturbs stiff modes, which need time
 * to die away. */
static inline int plan_short_window(const SolvePlan *plan) {
    return plan->order > 2 ? 8 * (plan->order - 1) : 8;
}

/* The most steps in a window. It depends on neither the linear solver nor the ranks. */
int solver_most_steps(const SolvePlan *plan, int fields);

Solver *solver_create(Memory *memory, Equation *equation, const Jacobian *jacobian, SolvePlan plan);

/* Reads PETSc's options. */
Status solver_open(Solver *solver);

/* Starts again with the equation's current parameters. The solver must save nothing. */
void solver_restart(Solver *solver);

/* The log-likelihood of the measurements assimilated so far. */
double solver_log_likelihood(const Solver *solver);

/* The mean square of the measurements' standardised misfit. It is near 1 if the model and the noise
 * are right. */
double solver_misfit(const Solver *solver);

/* The largest sd so far, relative to its field's range. It is capped at 1 if the run has been
 * integrated again. */
double solver_widest_band(const Solver *solver);

/* Why the result or its error bars cannot be trusted, with what to do about it; or NULL. */
const char *solver_doubt(const Solver *solver);

/* The nominal steps that have elapsed at a saved time. */
static inline int solver_saved_step(const Solver *solver, int slot) {
    return (int)fmin((double)slot * solver->plan.save_every, solver->plan.steps);
}

/* The time after so many nominal steps. */
static inline double plan_time(const SolvePlan *plan, double steps) {
    return steps == plan->steps ? plan->end
                                : plan->start + (plan->end - plan->start) * steps / plan->steps;
}

enum { FIGURE_MEAN, FIGURE_SD, FIGURE_SD_TIME, FIGURE_SD_SPACE, FIGURE_SAMPLES };

/* One output at a probe. OUTPUT_SAMPLES + i selects joint sample i. Not collective. */
double solver_probe_figure(const Solver *solver, int figure, int probe);

/* One output at every node, for a saved time. The layout is mesh_box's with the boundary. */
void solver_figures(const Solver *solver, int figure, int slot, double *with_walls);

#endif
