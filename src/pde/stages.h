/* The stages of a window, in their order, for solver.c and for each other. All are collective. */
#ifndef PDE_STAGES_H
#define PDE_STAGES_H

#include "pde/solver.h"

/* The share of the grid's estimated error that is taken to have the right shape. */
#define COHERENT_SHARE 0.9

/* The multiple of that which the measurements call for, if they count as so many times noisier. A
 * larger one would be a fault of the model or the data, and not of the grid. */
static inline double solver_multiple(const Solver *solver, double noisier) {
    const double most = 2;
    return fmax(fmin(solver->tally.misfit_bias / (noisier + solver->tally.bias_bias), most), -most);
}

/* An error of this share of a field's range is too large to trust to the linearised equation. */
#define NONLINEAR_SHARE 0.1

/* A step that is halved this often has met a discontinuity. */
enum { DEEP_LEVEL = 12 };

/* For a Gauss-Newton step; for the grid's error, inherited error and a probe; and with
 * measurements. */
#define STEP_TOLERANCE ((Tolerance){1e-2, 0})
#define FINE_TOLERANCE ((Tolerance){1e-3, 0})
#define MEASURED_TOLERANCE ((Tolerance){1e-7, 0})

/* How far a field has ranged so far, but never so little that rounding would count. */
static inline double solver_range(const Solver *solver, int field) {
    double low = solver->edge_extent[field];
    double high = solver->edge_extent[solver->window->mesh->fields + field];
    return fmax(fmax(low + high, 1e-4 * fmax(low, high)), solver->foreseen[field]);
}

/* timeline.c */

/* Sets the window's times and prior, for the tally's place and level. */
void timeline_open(const Solver *solver, int steps);

/* Where a step of the window is in the plan's steps, and the slot in which it is saved, or -1. */
double timeline_position(const Solver *solver, int step);
int timeline_slot(const Solver *solver, int step);

/* The plan's steps at a time, and the slot in which so many are saved, or -1. */
double plan_position(const SolvePlan *plan, double time);
int plan_slot(const SolvePlan *plan, double position);

/* False if the time is outside the window. */
bool timeline_place(const Solver *solver, double time, Placed *placed);

/* This rank's part of the value there, for one of `width` paths. */
double timeline_read(const Solver *solver, const Placed *placed, const Gauge *gauge,
                     const double *path, int width);

/* Sets known[KNOWN_SAMPLES] there, with a variance of 0. It needs the peaks. If the run has been
 * compared with finer grids, `known` must hold the bias and the peak that they gave. */
void timeline_know(const Solver *solver, const Placed *placed, const Gauge *gauge, double *known);

static inline double *solver_known(const Solver *solver, int what, int slot) {
    return NK_ROW(solver->known, (size_t)what * (size_t)solver->saved + (size_t)slot,
                  solver->window->mesh->size);
}

static inline double *solver_probe_known(const Solver *solver, const Placed *probe) {
    return NK_ROW(solver->probe_known, probe->index, KNOWN_SAMPLES + solver->plan.samples);
}

/* start.c */

/* Sets the mean's first state from the initial values. */
void start_derivatives(const Solver *solver);

/* After a sweep: the mean's higher parts, and the prior's scale for each field. */
void start_prior(const Solver *solver);

/* gauss_newton.c */

typedef enum { SETTLED, SETTLING, UNSETTLED, ROUTE_FAILED } Settling;

typedef struct {
    Settling state;
    int iterations;
    double moved, strayed; /* the last step, and the mean's distance from the anchor */
} Descent;

/* The first step of Gauss-Newton, from the sweep. */
Descent settle_begin(Solver *solver);

/* The rest. If it settles, the mean, the anchor and the gain are set, and the route is factored. */
void settle_finish(Solver *solver, Descent *descent);

/* Gives the window the scales, and unless `slopes_known` the anchor's slopes, and factors it. */
bool settle_factor(const Solver *solver, bool slopes_known);

/* Fails with advice if the route does. */
Status settle_solve(const Solver *solver, Load load);

/* step_control.c */

/* Finds a window, with a step, on which the mean settles and agrees with the sweep. */
Status pace_window(Solver *solver);

/* After it is closed: chooses the next one's step. */
void pace_onward(Solver *solver);

/* smoothness.c */

/* Whether the window's sweep, and the model, are smooth on the scale of a cell. */
bool smoothness_in_space(const Solver *solver);

/* Points in a cell at each time, for searches through all the steps of a run that has so many. */
int smoothness_points(const Solver *solver, const Mesh *mesh, double steps);

/* A pulse is a jump within a step that could move a field by NONLINEAR_SHARE of its size. */
typedef enum { TIME_SMOOTH, TIME_ROUGH, TIME_PULSED } TimeRoughness;

/* The worst that the model is within any of the window's steps. */
TimeRoughness smoothness_in_time(const Solver *solver);

/* Sets unseen[fields] to the most that jumps, kinks and pulses of the rates within a step add to an
 * unknown, if the solution is held at `unknowns`. */
void smoothness_between_steps(const Window *window, int step, const double *unknowns,
                              double *unseen);

/* refinement.c */

/* Sets `refined`, and from the window's start to the run's end, the `integrated` values. With
 * `in_space` it also sets the bias and the peak of every saved value, probe and measurement. */
Status refinement_compare(Solver *solver, bool in_space);

/* Once the window's variances are known: holds them to the steps' errors, if those were measured.
 */
void refinement_calibrate(Solver *solver);

/* spatial.c */

/* Sets the bias: the solution without the grid's error, less the mean. After a comparison with
 * finer grids, it holds only what measurements add to theirs. */
Status spatial_estimate(Solver *solver);

static inline bool spatial_is_compared(const Solver *solver) {
    return solver->refined.factor > 1 && solver->refined.doubt != GRID_UNSOLVED;
}

/* Adds that part to a comparison's bias, and keeps the peak's margin over it. */
static inline void spatial_correct(double *bias, double *peak, double correction) {
    *peak = *peak - fabs(*bias) + fabs(*bias + correction);
    *bias += correction;
}

/* Sets peak[size] to the largest magnitude among each node and its neighbours. It may be `error`.
 */
void spatial_peak(const Equation *equation, const double *error, double *peak);

/* Sets by_step to the largest bias among each node and its neighbours. */
void spatial_peaks(const Solver *solver);

/* measurements.c */

/* Conditions the mean, the bias and the route on the window's measurements, and adds to the
 * likelihood. It needs the peaks. */
Status measurements_take(Solver *solver);

/* Gives the window its rows, with the precisions that they were taken with. */
void measurements_attach(const Solver *solver);

/* Adds noise to the rows, as a pull on one of `width` paths. */
void measurements_perturb(const Solver *solver, int sample, double *pull, int width);

/* Corrects a sample's first state by what its path in `change` leaves of its rows' noise. */
void measurements_correct(const Solver *solver, int sample, int column, int width, double *state);

/* covariance.c */

/* A column is a path that inherited error, a sample or a probe needs. */
int spread_columns(const Solver *solver);

/* Does some more of them. */
Status spread_advance(Solver *solver);

/* Leaves in `change` what becomes of so many states at the window's start. */
Status spread_carry(const Solver *solver, const double *states, int width);

/* Adds the window's own variances, and passes the covariance on. */
Status spread_close(Solver *solver);

/* The columns of edge_root. */
int spread_inherited(const Solver *solver);

/* Normal numbers that depend on no layout. `item` is an unknown or a measurement. */
NestorStream spread_stream(const Solver *solver, int sample, int step, int item);

#endif
