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

typedef enum { LINEAR_SCAN, LINEAR_DIRECT, LINEAR_KRYLOV, LINEAR_AUTO } LinearSolverKind;

/* The sd of one field's measurement noise. */
typedef struct {
    double sd;
    int parameter; /* the parameter that gives the sd instead, or -1 */
    bool is_fitted;
} MeasurementNoise;

typedef struct {
    int count;
    const FieldPoint *point;       /* [count] sorted by time */
    const double *value;           /* [count] */
    const MeasurementNoise *noise; /* [fields] */
} Measurements;

typedef struct {
    NkGrid grid;
    double start, end;
    int steps;
    LinearSolverKind method;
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
    const FieldPoint *probe; /* [probes] */
    Measurements measurements;
} SolvePlan;

/* What is stored for each value: its mean, its variance from the time discretisation, its grid
 * error, that error's envelope, and then each sample's deviation from the mean. */
enum { STORED_MEAN, STORED_VARIANCE, STORED_GRID_ERROR, STORED_ENVELOPE, STORED_SAMPLES };

/* Why a comparison with finer grids does not bound the grid error. */
typedef enum {
    GRID_OK,
    GRID_UNCONVERGED, /* the finer grids disagree too much */
    GRID_THIN_FRONT,  /* the finest grid does not resolve a front */
    GRID_FAILED       /* the integration failed, so defect correction is used after all */
} GridWarning;

/* An error of this fraction of a field's range counts as being as large as the solution. */
#define WIDE_FRACTION 0.25

/* A measurement, compared with the solution before it is conditioned on that measurement's
 * window. */
typedef struct {
    double residual;   /* the measurement less the mean */
    double grid_error; /* the coherent part of the grid error */
    double variance;   /* expected from the rest of the grid error */
} Misfit;

/* Where a probe or a measurement falls within the window. */
typedef struct {
    int index, step;
    double fraction; /* of that step */
    Bridge bridge;
} StepLocation;

typedef struct {
    Resumable resumable;
    SolvePlan plan;
    Equation *equation;
    Window *window;
    Predictor *predictor;
    LinearSolver *linear;
    int max_steps, max_width;
    int factor_columns; /* of start_factor: the free values in a state, or 0 for Krylov */
    int samples;        /* how many are drawn, including any for Krylov's variances */

    struct {
        double elapsed;       /* the window's start, in nominal steps */
        double halvings;      /* of the nominal step, in this window */
        double next_steps;    /* the window length to try next */
        double pending_steps; /* of a window whose mean is found but not its covariance; else 0 */
        /* The pending window's covariance columns that are solved, and the fitted factor on its
         * variances. */
        double columns_done, variance_factor;
        double discrepancy;    /* between the window's mean and its predictor */
        double ignore_decay;   /* 1 once a decayed field is judged by its whole range only */
        double assimilated;    /* measurements in earlier windows */
        double reference_rate; /* the largest rate when the step was last nominal */
        double windows, iterations, steps_taken, max_halvings, max_discrepancy, krylov_iterations;
        /* Inner products over the measurements so far, weighted by precision: of the misfit with
         * itself, of the misfit with the grid error, and of the grid error with itself. */
        double misfit_square, misfit_error, error_square, log_normaliser;
    } state;
    /* All 0 until the run is found to be rough, or is integrated again (see refinement.c). */
    struct {
        double factor;  /* the finest grid's cells per cell of the user's grid */
        double warning; /* a GridWarning */
        /* The mean's largest distance from `reference`, relative to its field's range. */
        double step_error;
        double pulsed; /* 1 once a step contains a pulse, which the mean may have missed */
    } refined;
    double *measurement_grid_error; /* [measurements][2] the error and envelope from finer grids */
    double *reference, *probe_reference; /* [saved][size] and [probes] by adaptive time steps */
    bool factored;                       /* `linear` holds the pending window's factors */

    /* States at the window's start. The mean and the grid error advance to the next window's start
     * as soon as this window's mean is found. */
    double *start_mean, *start_grid_error;
    double *start_samples;     /* [samples] states */
    double *start_factor;      /* [free parts] states: a factor of the covariance; not for Krylov */
    double *next_covariance;   /* [free parts][free parts] at the window's end */
    double *window_covariance; /* the part of next_covariance that is not inherited */
    double *min_range;         /* [fields] 1% of the ranges when the step was last nominal */
    double *start_extent;      /* [2][fields] as in Predictor.extent */

    double *mean, *grid_error; /* paths, as in window.h */
    /* [steps + 1][size] part 0: of the predictor's path; where the Jacobians were evaluated. */
    double *predicted, *linearised_at;
    double *step_scratch;             /* [steps + 1][size] for the envelopes or the variances */
    double *scale, *typical;          /* [fields] the prior's scales; the predictor's magnitudes */
    double *defect, *forcing, *delta; /* max_width paths each, for a WindowRhs */

    ObservationOperator *probe_operator, *measurement_operator;
    StepLocation *probe; /* [window_probes] the probes that fall in this window */
    int window_probes;
    double *probe_value; /* [probes][max_width] */
    double *precision;   /* [measurements] */
    Misfit *misfit;      /* [measurements] */
    /* [free parts][rows] each column of start_factor, carried through the window to the measurement
     * rows. */
    double *inherited_rows;

    int saved;
    double *stored;       /* [STORED_SAMPLES + plan.samples][saved][size] */
    double *probe_stored; /* [probes][STORED_SAMPLES + plan.samples] */
} Solver;

/* The fewest steps to which a window is shortened. A restart disturbs stiff modes, which need time
 * to die away. */
static inline int plan_min_window(const SolvePlan *plan) {
    return plan->order > 2 ? 8 * (plan->order - 1) : 8;
}

/* The most steps in a window. It depends on neither the linear solver nor the ranks. */
int solver_max_steps(const SolvePlan *plan, int fields);

Solver *solver_create(Memory *memory, Equation *equation, const Jacobian *jacobian, SolvePlan plan);

/* Reads PETSc's options. */
Status solver_open(Solver *solver);

/* Starts again with the equation's current parameters. The solver must save nothing. */
void solver_restart(Solver *solver);

/* The sd of a field's measurement noise, at the equation's current parameters. */
static inline double solver_noise_sd(const Solver *solver, int field) {
    MeasurementNoise noise = solver->plan.measurements.noise[field];
    return noise.parameter < 0 ? noise.sd : solver->equation->parameters[noise.parameter];
}

/* The log-likelihood of the measurements assimilated so far. */
double solver_log_likelihood(const Solver *solver);

/* The mean square of the measurements' standardised misfit. It is near 1 if the model and the noise
 * are right. */
double solver_misfit(const Solver *solver);

/* The largest sd so far, relative to its field's range. It is capped at 1 if the run has been
 * integrated again. */
double solver_max_relative_sd(const Solver *solver);

/* Why the result or its error bars cannot be trusted, with what to do about it; or NULL. */
const char *solver_warning(const Solver *solver);

/* The nominal steps that have elapsed at a saved time. */
static inline int solver_saved_step(const Solver *solver, int slot) {
    return (int)fmin((double)slot * solver->plan.save_every, solver->plan.steps);
}

/* The time after so many nominal steps. */
static inline double plan_time(const SolvePlan *plan, double steps) {
    return steps == plan->steps ? plan->end
                                : plan->start + (plan->end - plan->start) * steps / plan->steps;
}

enum { OUTPUT_MEAN, OUTPUT_SD, OUTPUT_SD_TIME, OUTPUT_SD_SPACE, OUTPUT_SAMPLES };

/* One output at a probe. OUTPUT_SAMPLES + i selects joint sample i. Not collective. */
double solver_probe_output(const Solver *solver, int output, int probe);

/* One output at every node, for a saved time. The layout is mesh_box's with the boundary. */
void solver_grid_output(const Solver *solver, int output, int slot, double *with_boundary);

#endif
