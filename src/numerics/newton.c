#include "numerics/newton.h"

#include "base/lapack.h"
#include "kernel/linalg/algebra.h"

int climb_most_points(int size) {
    return stencil_points(size) > CLIMB_RUNGS ? stencil_points(size) : CLIMB_RUNGS;
}

Newton climb_create(Memory *memory, int size, const double *unit) {
    return (Newton){size,
                    unit,
                    HOST_ARRAY(memory, double, size, size),
                    CLIMB_FINE,
                    HOST_ARRAY(memory, double, 1, size),
                    HOST_ARRAY(memory, double, 1, size),
                    HOST_ARRAY(memory, double, climb_most_points(size), size),
                    HOST_ARRAY(memory, double, 1, climb_most_points(size)),
                    HOST_ARRAY(memory, double, size, size),
                    0,
                    0};
}

static double *axis_of(const Newton *climb, int index) {
    return NK_ROW(climb->axis, index, climb->size);
}

void climb_set_axes(const Newton *climb, const double *length) {
    for (int i = 0; i < climb->size * climb->size; i++)
        climb->axis[i] = i % (climb->size + 1) == 0 ? length[i % climb->size] : 0;
}

int climb_leader(const Newton *climb, int index) {
    const double *axis = axis_of(climb, index);
    int leader = 0;
    for (int i = 0; i < climb->size; i++)
        leader =
            fabs(axis[i]) / climb->unit[i] > fabs(axis[leader]) / climb->unit[leader] ? i : leader;
    return leader;
}

static double length_of(const Newton *climb, int index) {
    int leader = climb_leader(climb, index);
    return fabs(axis_of(climb, index)[leader]) / climb->unit[leader];
}

/* point = from + the sum of coefficient[k] x axis k. `from` may be NULL. */
static void go_along(const Newton *climb, const double *from, const double *along, double *point) {
    nk_fill(point, 0, climb->size);
    for (int k = 0; k < climb->size; k++)
        for (int i = 0; along[k] != 0 && i < climb->size; i++)
            point[i] += along[k] * axis_of(climb, k)[i];
    for (int i = 0; from && i < climb->size; i++)
        point[i] += from[i];
}

/* Takes gradient[size], and minus the Hessian in newton->matrix, both along the current axes. */
static void turn_to_principal_axes(const Newton *climb, const double *gradient) {
    int size = climb->size;
    symmetric_eigen(size, climb->square, climb->curvature);
    for (int k = 0; k < size; k++) {
        climb->slope[k] = nk_dot(NK_ROW(climb->square, k, size), gradient, size);
        go_along(climb, NULL, NK_ROW(climb->square, k, size), NK_ROW(climb->point, k, size));
    }
    copy_doubles(climb->axis, climb->point, (size_t)size * (size_t)size);
}

void climb_adopt(Newton *climb, double height, const double *derivatives) {
    climb->start = height;
    climb->gain = 0;
    copy_doubles(climb->square, derivatives + climb->size,
                 (size_t)climb->size * (size_t)climb->size);
    turn_to_principal_axes(climb, derivatives);
}

Status climb_measure(Newton *climb, NewtonObjective surface, const double *position) {
    int size = climb->size;
    double step[PROBLEM_MAX_UNKNOWNS];
    double along[PROBLEM_MAX_UNKNOWNS] = {0};
    for (int i = 0; i < size; i++)
        along[i] = 0.02 * climb->unit[i];
    if (length_of(climb, 0) == 0)
        climb_set_axes(climb, along);
    nk_fill(step, climb->reach, size);
    nk_fill(climb->slope, 0, size);
    for (int i = 0; i < stencil_points(size); i++) {
        stencil_point(size, climb->slope, step, i, along);
        go_along(climb, position, along, NK_ROW(climb->point, i, size));
    }
    TRY(surface.heights(surface.context, climb->point, stencil_points(size), climb->height));
    climb->start = climb->height[0];
    climb->gain = 0;
    for (int i = 0; i < stencil_points(size); i++)
        climb->gain = fabs(climb->height[i]) < 1e280 ? climb->gain : NAN;
    if (isnan(climb->gain))
        return STATUS_OK;
    stencil_slope(size, step, climb->height, 1, along);
    stencil_information(size, step, climb->height, climb->square);
    turn_to_principal_axes(climb, along);
    return STATUS_OK;
}

/* Far from the optimum the objective is large, and its rounding error calls for longer axes. */
bool climb_stretch(const Newton *climb, double most) {
    double wanted = 1 + 1e-10 * fabs(climb->start) / (climb->reach * climb->reach);
    bool needed = false;
    for (int k = 0; k < climb->size; k++) {
        double factor = isnan(climb->gain)
                            ? 0.1
                            : fmax(fmin(sqrt(wanted / fabs(climb->curvature[k])), most), 1e-4);
        factor = fmax(fmin(factor, 2 / length_of(climb, k)), 1e-14 / length_of(climb, k));
        needed |= factor > 2 || factor < 0.4;
        for (int i = 0; i < climb->size; i++)
            axis_of(climb, k)[i] *= factor;
        climb->slope[k] *= factor;
        climb->curvature[k] *= factor * factor;
    }
    return needed;
}

Status climb_settle(Newton *climb, NewtonObjective surface, const double *position, int rounds) {
    do
        TRY(climb_measure(climb, surface, position));
    while (climb_stretch(climb, climb->reach > CLIMB_FINE ? 3 : 30) && --rounds > 0);
    return STATUS_OK;
}

/* Each trial is a fraction of Newton's step, damped so that it goes no further along any axis than
 * `radius` times the coordinates' scales. A longer step could end on the plateau at the edge of a
 * prior's support. */
Status climb_step(Newton *climb, NewtonObjective surface, double *position) {
    static const struct {
        double share, units;
    } rungs[CLIMB_RUNGS] = {{1, 4}, {0.4, 4}, {1, 0.3}, {0.1, 0.3}, {0.3, 0.02}, {0.02, 1e-3}};
    if (isnan(climb->gain))
        return STATUS_OK;
    for (int rung = 0; rung < CLIMB_RUNGS; rung++) {
        double along[PROBLEM_MAX_UNKNOWNS];
        for (int k = 0; k < climb->size; k++)
            along[k] = rungs[rung].share * climb->slope[k] /
                       (hypot(climb->curvature[k],
                              climb->slope[k] * length_of(climb, k) / rungs[rung].units) +
                        DBL_MIN);
        go_along(climb, position, along, NK_ROW(climb->point, rung, climb->size));
    }
    TRY(surface.heights(surface.context, climb->point, CLIMB_RUNGS, climb->height));
    for (int rung = 0; rung < CLIMB_RUNGS; rung++) {
        if (!(climb->height[rung] - climb->start > climb->gain) || isinf(climb->height[rung]))
            continue;
        climb->gain = climb->height[rung] - climb->start;
        copy_doubles(position, NK_ROW(climb->point, rung, climb->size), (size_t)climb->size);
    }
    return STATUS_OK;
}

Status climb_iterate(Newton *climb, NewtonObjective surface, double *position, double negligible,
                     double *idle) {
    TRY(climb_measure(climb, surface, position));
    bool unsuited = climb_stretch(climb, 30);
    TRY(climb_step(climb, surface, position));
    *idle = climb->gain > negligible ? 0 : *idle + (unsuited ? 0.25 : 1);
    return STATUS_OK;
}

double climb_height(const Newton *climb) {
    return climb->start + fmax(climb->gain, 0);
}

/* Gains fall slowly at first and then quadratically: on average by about two digits an
 * iteration. */
double climb_iterations_left(double gain, double negligible) {
    return 1 + 0.6 * log10(fmax(fmin(gain, 1e6) / negligible, 1));
}

int climb_sds(const Newton *climb, double least, double *sd) {
    int flat = -1;
    nk_fill(sd, 0, climb->size);
    for (int k = 0; k < climb->size; k++) {
        flat = flat < 0 && (isnan(climb->gain) || climb->curvature[k] < least)
                   ? climb_leader(climb, k)
                   : flat;
        for (int i = 0; i < climb->size; i++)
            sd[i] += axis_of(climb, k)[i] * axis_of(climb, k)[i] / climb->curvature[k];
    }
    for (int i = 0; i < climb->size; i++)
        sd[i] = flat < 0 ? sqrt(sd[i]) : NAN;
    return flat;
}

void climb_derivatives(const Newton *climb, double *derivatives) {
    int size = climb->size;
    copy_doubles(climb->square, climb->axis, (size_t)size * (size_t)size);
    double unless = invert_matrix(size, climb->square) ? 0 * climb->gain : NAN;
    for (int i = 0; i < size; i++) {
        const double *dual = NK_ROW(climb->square, i, size);
        derivatives[i] = nk_dot(dual, climb->slope, size) + unless;
        for (int j = 0; j < size; j++) {
            double sum = unless;
            for (int k = 0; k < size; k++)
                sum += dual[k] * NK_ROW(climb->square, j, size)[k] * climb->curvature[k];
            NK_ROW(derivatives, 1 + i, size)[j] = sum;
        }
    }
}
