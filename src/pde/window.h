/* A window of equal time steps, linearised: the least-squares problem of every linear solver.
 *
 * A state is [parts][size] (see process.h). A path is [steps + 1] states, of which the first is
 * given. `width` interleaved paths are [steps + 1][parts][size][width].
 *
 * The equation constrains part 1 of a state to be h times the rates at part 0, so a change in part
 * 1 is h J times the change in part 0. The `order` other parts are free. */
#ifndef PDE_WINDOW_H
#define PDE_WINDOW_H

#include "pde/jacobian.h"
#include "pde/observation_operator.h"
#include "pde/process.h"

/* A row of the observation matrix: `coefficient` times `op` applied to part 0 at `step`. */
typedef struct {
    const ObservationOperator *op;
    int step;
    double coefficient, precision;
} MeasurementRow;

typedef struct {
    const Mesh *mesh;
    const Jacobian *jacobian;
    Process process;
    int steps;
    double start, step;    /* the first time, and h */
    double *step_jacobian; /* [steps + 1][entries] h J */
    double *weight;        /* [size] 1 / the square of the prior's scale */
    int rows;              /* 0 unless it is conditioned on measurements */
    MeasurementRow *row;   /* [rows] sorted by step */
    int *row_start;        /* [steps + 2] each step's first row; unset if there are no rows */
} Window;

/* An iterative solver stops at either tolerance, in the norm of WindowRhs's quadratic form. */
typedef struct {
    double relative, absolute;
} Tolerance;

/* A request for the updates d of `width` paths, with d_0 = 0, that minimise
 *
 *     sum |defect_n + d_n - A d_n-1|^2 weight / Q  +  sum precision (row d)^2  -  2 forcing' d. */
typedef struct {
    int width;
    const double *defect, *forcing; /* paths; `forcing` may be NULL */
    double *delta;                  /* receives d; the first state is left alone */
    Tolerance tolerance;
} WindowRhs;

static inline size_t window_state_length(const Window *window) {
    return (size_t)window->process.parts * (size_t)window->mesh->size;
}

/* The values in a path, including its first state. */
static inline size_t window_path_length(const Window *window) {
    return window_state_length(window) * ((size_t)window->steps + 1);
}

/* The free values in a state. */
static inline int window_free_length(const Window *window) {
    return window->process.order * window->mesh->size;
}

static inline int window_free_part(int index) {
    return index + (index > 0);
}

/* The index in a state of a free value. The dense solvers order free values as [size][order], which
 * keeps their coupling near the diagonal. */
static inline int window_free_index(const Window *window, int index) {
    int order = window->process.order;
    return window_free_part(index % order) * window->mesh->size + index / order;
}

static inline double window_time(const Window *window, double steps) {
    return window->start + steps * window->step;
}

static inline double *window_jacobian(const Window *window, int step) {
    return NK_ROW(window->step_jacobian, step, window->jacobian->entries);
}

static inline int window_first_row(const Window *window, int step) {
    return window->rows > 0 ? window->row_start[step] : 0;
}

/* Sets part 1 of a state to h times the rates at part 0. */
void window_set_rates(const Window *window, int step, double *state);

/* Sets the defects of a path, x_n - A x_n-1. May be in place. */
void window_defects(const Window *window, const double *path, double *defect);

/* The squared norm of one path's defects under the prior's precision, over steps [first, last]. */
double window_defect_square(const Window *window, const double *defect, int first, int last);

/* Sets state[parts][size][width] to minus half the objective's gradient at d = 0, for one step. */
void window_assemble_rhs(const Window *window, const WindowRhs *rhs, int step, double *state);

/* window_expand maps updates of the free parts, [size][order][width], to those of a whole state.
 * window_contract is its transpose, and overwrites `state`. The mesh must not be split. */
void window_expand(const Window *window, int step, const double *free, double *state, int width);
void window_contract(const Window *window, int step, double *state, double *free, int width);

#endif
