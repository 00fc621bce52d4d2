/* A run of equal steps, linearised: the least-squares problem that every route solves.
 *
 * A state is [parts][size] (see process.h). A path is [steps + 1] states, of which the first is
 * given. `width` paths side by side are [steps + 1][parts][size][width].
 *
 * The equation ties part 1 of a state to part 0: it is h times the rates, and a change in it is
 * h J times the other's. The `order` other parts are free. */
#ifndef PDE_WINDOW_H
#define PDE_WINDOW_H

#include "pde/jacobian.h"
#include "pde/observation_operator.h"
#include "pde/process.h"

/* A measurement: `lever` times the gauge's reading of part 0, at the end of its step. */
typedef struct {
    const Gauge *gauge;
    int step;
    double lever, precision;
} Row;

typedef struct {
    const Mesh *mesh;
    const Jacobian *jacobian;
    Process process;
    int steps;
    double start, step; /* its first time, and h */
    double *slope;      /* [steps + 1][entries] h J */
    double *weight;     /* [size] 1 / the square of the prior's scale */
    int rows;           /* 0 unless it is conditioned on measurements */
    Row *row;           /* by step */
    int *row_start;     /* [steps + 2] those of each step, if there are any rows */
} Window;

/* A route that iterates stops at either, in the norm of the sum below. */
typedef struct {
    double relative, absolute;
} Tolerance;

/* Asks for the changes d of `width` paths, with d_0 = 0, that minimise
 *
 *     sum |defect_n + d_n - A d_n-1|^2 weight / Q  +  sum precision (row d)^2  -  2 pull' d. */
typedef struct {
    int width;
    const double *defect, *pull; /* paths; the second may be NULL */
    double *change;              /* a path, whose first state is left alone */
    Tolerance tolerance;
} Load;

static inline size_t window_state_length(const Window *window) {
    return (size_t)window->process.parts * (size_t)window->mesh->size;
}

/* Of the states at all of its steps, the start included. */
static inline size_t window_path_length(const Window *window) {
    return window_state_length(window) * ((size_t)window->steps + 1);
}

static inline int window_free_part(int index) {
    return index + (index > 0);
}

/* Dense routes order the free parts by unknown, as [size][order], which keeps their ties near the
 * diagonal. This is where one of those is in a state. */
static inline int window_free_place(const Window *window, int index) {
    int order = window->process.order;
    return window_free_part(index % order) * window->mesh->size + index / order;
}

static inline double window_time(const Window *window, double steps) {
    return window->start + steps * window->step;
}

static inline double *window_slope(const Window *window, int step) {
    return NK_ROW(window->slope, step, window->jacobian->entries);
}

static inline int window_first_row(const Window *window, int step) {
    return window->rows > 0 ? window->row_start[step] : 0;
}

/* Sets part 1 of a state from part 0. */
void window_tie(const Window *window, int step, double *state);

/* Turns paths into their defects, x_n - A x_n-1, in place. */
void window_defects(const Window *window, double *path, int width);

/* The weighted sum of the squares of one path's defects, from the first step to the last. */
double window_roughness(const Window *window, const double *defect, int first, int last);

/* Sets state[parts][size][width] to minus half the gradient at d = 0, for one step. */
void window_pull(const Window *window, const Load *load, int step, double *state);

/* For a mesh that is not split. From changes in the free parts, [size][order][width], to those of
 * a whole state; and the transpose of that, which spoils the state. */
void window_expand(const Window *window, int step, const double *free, double *state, int width);
void window_contract(const Window *window, int step, double *state, double *free, int width);

#endif
