/* The stages of solving one window, in order. They are private to src/pde, and collective. */
#ifndef PDE_STAGES_H
#define PDE_STAGES_H

#include "pde/solver.h"

/* The fraction of the estimated grid error that is assumed to have the true error's shape. */
#define COHERENT_FRACTION 0.9

/* The posterior mean of the multiplier on the coherent grid error, with the measurements' variance
 * times `inflation`. It is clamped: a larger one would be a fault of the model or the data, and not
 * of the grid. */
static inline double solver_error_multiplier(const Solver *solver, double inflation) {
    const double limit = 2;
    return fmax(fmin(solver->state.misfit_error / (inflation + solver->state.error_square), limit),
                -limit);
}

/* An error of this fraction of a field's range is too large for the linearised equation. */
#define NONLINEAR_FRACTION 0.1

/* A step that is halved this many times is taken to have met a discontinuity. */
enum { DISCONTINUITY_HALVINGS = 12 };

/* Linear solver tolerances: for a Gauss-Newton step; for the grid error, inherited error and
 * probes; and for a window with measurements. */
#define STEP_TOLERANCE ((Tolerance){1e-2, 0})
#define FINE_TOLERANCE ((Tolerance){1e-3, 0})
#define MEASUREMENT_TOLERANCE ((Tolerance){1e-7, 0})

/* A field's range so far, with a floor that keeps it above rounding error. */
static inline double solver_range(const Solver *solver, int field) {
    double low = solver->start_extent[field];
    double high = solver->start_extent[solver->window->mesh->fields + field];
    return fmax(fmax(low + high, 1e-4 * fmax(low, high)), solver->min_range[field]);
}

/* timeline.c */

/* Sets the window's times and prior, from the solver's elapsed steps and halvings. */
void timeline_open(const Solver *solver, int steps);

/* The nominal steps elapsed at a step of the window; and the slot in which it is saved, or -1. */
double timeline_elapsed(const Solver *solver, int step);
int timeline_save_index(const Solver *solver, int step);

/* The nominal steps elapsed at a time; and the slot in which so many are saved, or -1. */
double plan_elapsed(const SolvePlan *plan, double time);
int plan_save_index(const SolvePlan *plan, double elapsed);

/* Finds the step that contains a time. False if the time is outside the window. */
bool timeline_locate(const Solver *solver, double time, StepLocation *location);

/* This rank's contribution to the value at a location, for one of `width` interleaved paths. */
double timeline_interpolate(const Solver *solver, const StepLocation *location,
                            const ObservationOperator *op, const double *path, int width);

/* Stores the mean, a variance of 0, the grid error and its envelope at a location. Call
 * grid_error_envelopes first. If grid_error_is_refined, `stored` must hold the error and the
 * envelope from the finer grids. */
void timeline_evaluate(const Solver *solver, const StepLocation *location,
                       const ObservationOperator *op, double *stored);

static inline double *solver_stored(const Solver *solver, int quantity, int slot) {
    return NK_ROW(solver->stored, (size_t)quantity * (size_t)solver->saved + (size_t)slot,
                  solver->window->mesh->size);
}

static inline double *solver_probe_stored(const Solver *solver, int probe) {
    return NK_ROW(solver->probe_stored, probe, STORED_SAMPLES + solver->plan.samples);
}

/* start.c */

/* Sets the derivatives in the mean's first state, from the initial values. */
void start_derivatives(const Solver *solver);

/* After the predictor: sets the mean's higher derivatives, and the prior's scale for each field. */
void start_prior(const Solver *solver);

/* gauss_newton.c */

typedef enum { GN_CONVERGED, GN_ITERATING, GN_DIVERGED, GN_SOLVE_FAILED } GaussNewtonStatus;

typedef struct {
    GaussNewtonStatus status;
    int iterations;
    double step_norm, drift; /* the last step's size; the mean's distance from linearised_at */
} GaussNewton;

/* Takes the first Gauss-Newton step, from the predictor's trajectory. */
GaussNewton gauss_newton_begin(Solver *solver);

/* Iterates to convergence. On success the mean, linearised_at and variance_factor are set, and the
 * linear solver is factored. */
void gauss_newton_finish(Solver *solver, GaussNewton *newton);

/* Sets the window's weights from the scales, evaluates its Jacobians at linearised_at unless
 * `have_jacobians`, and factors it. False if the factorisation fails. */
bool gauss_newton_factor(const Solver *solver, bool have_jacobians);

/* Solves the factored window. A failure comes with advice for the user. */
Status gauss_newton_solve(const Solver *solver, WindowRhs rhs);

/* step_control.c */

/* Finds a window length and a step for which Gauss-Newton converges near the predictor. */
Status step_control_find_window(Solver *solver);

/* After a window is finished: chooses the next window's step. */
void step_control_next(Solver *solver);

/* smoothness.c */

/* Whether the predicted solution and the model are smooth on the scale of a cell. */
bool smoothness_in_space(const Solver *solver);

/* The points per cell and time for searches between the steps, in a run of `steps` steps. */
int smoothness_points(const Solver *solver, const Mesh *mesh, double steps);

/* A pulse is a jump within a step that could move a field by NONLINEAR_FRACTION of its range. */
typedef enum { TIME_SMOOTH, TIME_ROUGH, TIME_PULSED } TimeRoughness;

/* The model's worst roughness within any step of the window. */
TimeRoughness smoothness_in_time(const Solver *solver);

/* Sets unresolved[fields] to the most that jumps, kinks and pulses of the rates within a step add
 * to any unknown, with the solution held at `unknowns`. */
void smoothness_between_steps(const Window *window, int step, const double *unknowns,
                              double *unresolved);

/* refinement.c */

/* Integrates the whole run again with adaptive steps, and sets `refined` and the reference values.
 * With `in_space` it uses finer grids too, and sets the grid error and its envelope for every saved
 * value, probe and measurement. */
Status refinement_compare(Solver *solver, bool in_space);

/* Adjusts the window's finished variances to the measured time-stepping error, if there is one. */
void refinement_calibrate(Solver *solver);

/* grid_error.c */

/* Sets grid_error, the estimated exact solution less the mean. If grid_error_is_refined, it holds
 * only the measurements' correction to the error that the finer grids gave. */
Status grid_error_estimate(Solver *solver);

/* Whether the grid error comes from a comparison with finer grids. */
static inline bool grid_error_is_refined(const Solver *solver) {
    return solver->refined.factor > 1 && solver->refined.warning != GRID_FAILED;
}

/* Corrects an error from the finer grids, and keeps the envelope's margin over it. */
static inline void grid_error_correct(double *error, double *envelope, double correction) {
    *envelope = *envelope - fabs(*error) + fabs(*error + correction);
    *error += correction;
}

/* Sets step_scratch to the envelope of grid_error at every step. */
void grid_error_envelopes(const Solver *solver);

/* perturbation.c */

/* The columns of start_factor. It is 0 in the first window, and for Krylov. */
int perturbation_inherited_columns(const Solver *solver);

/* A random stream that does not depend on the ranks. `item` is an unknown, a measurement or a
 * probe. */
NestorStream perturbation_stream(const Solver *solver, int sample, int step, int item);

/* Sets `defect`, `forcing` and the first state of `delta` to zero. */
void perturbation_clear(const Solver *solver, int width);

/* Sets `defect` and `delta` so that the paths start from `states`. */
void perturbation_start(const Solver *solver, const double *states, int width);

/* Propagates `width` states from the window's start through its equations, into `delta`. */
Status perturbation_propagate(const Solver *solver, const double *states, int width);

/* measurements.c */

/* Conditions the mean, the grid error and the linear solver on the window's measurements, and adds
 * to the likelihood. Call grid_error_envelopes first. */
Status measurements_assimilate(Solver *solver);

/* Sets the window's measurement rows, from the stored precisions. */
void measurements_attach(const Solver *solver);

/* Adds a sample's measurement noise to the forcing of one of `width` paths. */
void measurements_perturb(const Solver *solver, int sample, double *forcing, int width);

/* Conditions a sample's first state on the measurement noise that its path in `delta` leaves
 * unexplained. */
void measurements_correct(const Solver *solver, int sample, int column, int width, double *state);

/* covariance.c */

/* How many paths the window must solve for: inherited errors, samples and probes. */
int covariance_columns(const Solver *solver);

/* Solves the next batch of columns. */
Status covariance_advance(Solver *solver);

/* Adds the window's own variances, and passes its final covariance on to the next window. */
Status covariance_finish(Solver *solver);

#endif
