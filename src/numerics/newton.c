#include "numerics/newton.h"

#include "base/lapack.h"
#include "kernel/linalg/small_dense.h"

int newton_max_points(int size) {
    return stencil_points(size) > NEWTON_TRIAL_STEPS ? stencil_points(size) : NEWTON_TRIAL_STEPS;
}

Newton newton_create(Memory *memory, int size, const double *scale) {
    return (Newton){size,
                    scale,
                    HOST_ARRAY(memory, double, size, size),
                    NEWTON_DIFFERENCE_STEP,
                    HOST_ARRAY(memory, double, 1, size),
                    HOST_ARRAY(memory, double, 1, size),
                    HOST_ARRAY(memory, double, newton_max_points(size), size),
                    HOST_ARRAY(memory, double, 1, newton_max_points(size)),
                    HOST_ARRAY(memory, double, size, size),
                    0,
                    0};
}

static double *axis_of(const Newton *newton, int index) {
    return NK_ROW(newton->axis, index, newton->size);
}

void newton_set_axes(const Newton *newton, const double *length) {
    for (int i = 0; i < newton->size * newton->size; i++)
        newton->axis[i] = i % (newton->size + 1) == 0 ? length[i % newton->size] : 0;
}

int newton_dominant_coordinate(const Newton *newton, int index) {
    const double *axis = axis_of(newton, index);
    int dominant = 0;
    for (int i = 0; i < newton->size; i++)
        dominant = fabs(axis[i]) / newton->scale[i] > fabs(axis[dominant]) / newton->scale[dominant]
                       ? i
                       : dominant;
    return dominant;
}

static double scaled_length(const Newton *newton, int index) {
    int dominant = newton_dominant_coordinate(newton, index);
    return fabs(axis_of(newton, index)[dominant]) / newton->scale[dominant];
}

/* point = from + the sum of coefficient[k] x axis k. `from` may be NULL. */
static void combine_axes(const Newton *newton, const double *from, const double *coefficient,
                         double *point) {
    nk_fill(point, 0, newton->size);
    for (int k = 0; k < newton->size; k++)
        for (int i = 0; coefficient[k] != 0 && i < newton->size; i++)
            point[i] += coefficient[k] * axis_of(newton, k)[i];
    for (int i = 0; from && i < newton->size; i++)
        point[i] += from[i];
}

/* Takes gradient[size], and minus the Hessian in newton->matrix, both along the current axes. */
static void rotate_to_principal_axes(const Newton *newton, const double *gradient) {
    int size = newton->size;
    symmetric_eigen(size, newton->matrix, newton->eigenvalue);
    for (int k = 0; k < size; k++) {
        newton->gradient[k] = nk_dot(NK_ROW(newton->matrix, k, size), gradient, size);
        combine_axes(newton, NULL, NK_ROW(newton->matrix, k, size),
                     NK_ROW(newton->points, k, size));
    }
    copy_doubles(newton->axis, newton->points, (size_t)size * (size_t)size);
}

void newton_set_derivatives(Newton *newton, double value, const double *derivatives) {
    newton->start_value = value;
    newton->gain = 0;
    copy_doubles(newton->matrix, derivatives + newton->size,
                 (size_t)newton->size * (size_t)newton->size);
    rotate_to_principal_axes(newton, derivatives);
}

Status newton_differentiate(Newton *newton, NewtonObjective objective, const double *point) {
    int size = newton->size;
    double step[PROBLEM_MAX_UNKNOWNS];
    double coefficient[PROBLEM_MAX_UNKNOWNS] = {0};
    for (int i = 0; i < size; i++)
        coefficient[i] = 0.02 * newton->scale[i];
    if (scaled_length(newton, 0) == 0)
        newton_set_axes(newton, coefficient);
    nk_fill(step, newton->difference_step, size);
    nk_fill(newton->gradient, 0, size);
    for (int i = 0; i < stencil_points(size); i++) {
        stencil_point(size, newton->gradient, step, i, coefficient);
        combine_axes(newton, point, coefficient, NK_ROW(newton->points, i, size));
    }
    TRY(objective.evaluate(objective.context, newton->points, stencil_points(size),
                           newton->values));
    newton->start_value = newton->values[0];
    newton->gain = 0;
    for (int i = 0; i < stencil_points(size); i++)
        newton->gain = fabs(newton->values[i]) < 1e280 ? newton->gain : NAN;
    if (isnan(newton->gain))
        return STATUS_OK;
    stencil_gradient(size, step, newton->values, 1, coefficient);
    stencil_information(size, step, newton->values, newton->matrix);
    rotate_to_principal_axes(newton, coefficient);
    return STATUS_OK;
}

/* Far from the optimum the objective is large, and its rounding error calls for longer axes. */
bool newton_rescale_axes(const Newton *newton, double max_growth) {
    double target =
        1 + 1e-10 * fabs(newton->start_value) / (newton->difference_step * newton->difference_step);
    bool changed = false;
    for (int k = 0; k < newton->size; k++) {
        double factor =
            isnan(newton->gain)
                ? 0.1
                : fmax(fmin(sqrt(target / fabs(newton->eigenvalue[k])), max_growth), 1e-4);
        factor = fmax(fmin(factor, 2 / scaled_length(newton, k)), 1e-14 / scaled_length(newton, k));
        changed |= factor > 2 || factor < 0.4;
        for (int i = 0; i < newton->size; i++)
            axis_of(newton, k)[i] *= factor;
        newton->gradient[k] *= factor;
        newton->eigenvalue[k] *= factor * factor;
    }
    return changed;
}

Status newton_fit_axes(Newton *newton, NewtonObjective objective, const double *point,
                       int max_rounds) {
    do
        TRY(newton_differentiate(newton, objective, point));
    while (newton_rescale_axes(newton, newton->difference_step > NEWTON_DIFFERENCE_STEP ? 3 : 30) &&
           --max_rounds > 0);
    return STATUS_OK;
}

/* Each trial is a fraction of Newton's step, damped so that it goes no further along any axis than
 * `radius` times the coordinates' scales. A longer step could end on the plateau at the edge of a
 * prior's support. */
Status newton_line_search(Newton *newton, NewtonObjective objective, double *point) {
    static const struct {
        double fraction, radius;
    } trials[NEWTON_TRIAL_STEPS] = {{1, 4},     {0.4, 4},    {1, 0.3},
                                    {0.1, 0.3}, {0.3, 0.02}, {0.02, 1e-3}};
    if (isnan(newton->gain))
        return STATUS_OK;
    for (int trial = 0; trial < NEWTON_TRIAL_STEPS; trial++) {
        double coefficient[PROBLEM_MAX_UNKNOWNS];
        for (int k = 0; k < newton->size; k++)
            coefficient[k] =
                trials[trial].fraction * newton->gradient[k] /
                (hypot(newton->eigenvalue[k],
                       newton->gradient[k] * scaled_length(newton, k) / trials[trial].radius) +
                 DBL_MIN);
        combine_axes(newton, point, coefficient, NK_ROW(newton->points, trial, newton->size));
    }
    TRY(objective.evaluate(objective.context, newton->points, NEWTON_TRIAL_STEPS, newton->values));
    for (int trial = 0; trial < NEWTON_TRIAL_STEPS; trial++) {
        if (!(newton->values[trial] - newton->start_value > newton->gain) ||
            isinf(newton->values[trial]))
            continue;
        newton->gain = newton->values[trial] - newton->start_value;
        copy_doubles(point, NK_ROW(newton->points, trial, newton->size), (size_t)newton->size);
    }
    return STATUS_OK;
}

Status newton_iterate(Newton *newton, NewtonObjective objective, double *point, double tolerance,
                      double *stalled) {
    TRY(newton_differentiate(newton, objective, point));
    bool rescaled = newton_rescale_axes(newton, 30);
    TRY(newton_line_search(newton, objective, point));
    *stalled = newton->gain > tolerance ? 0 : *stalled + (rescaled ? 0.25 : 1);
    return STATUS_OK;
}

double newton_value(const Newton *newton) {
    return newton->start_value + fmax(newton->gain, 0);
}

/* Gains fall slowly at first and then quadratically: on average by about two digits an
 * iteration. */
double newton_iterations_left(double gain, double tolerance) {
    return 1 + 0.6 * log10(fmax(fmin(gain, 1e6) / tolerance, 1));
}

int newton_sds(const Newton *newton, double min_eigenvalue, double *sd) {
    int flat = -1;
    nk_fill(sd, 0, newton->size);
    for (int k = 0; k < newton->size; k++) {
        flat = flat < 0 && (isnan(newton->gain) || newton->eigenvalue[k] < min_eigenvalue)
                   ? newton_dominant_coordinate(newton, k)
                   : flat;
        for (int i = 0; i < newton->size; i++)
            sd[i] += axis_of(newton, k)[i] * axis_of(newton, k)[i] / newton->eigenvalue[k];
    }
    for (int i = 0; i < newton->size; i++)
        sd[i] = flat < 0 ? sqrt(sd[i]) : NAN;
    return flat;
}

void newton_normalise_axes(const Newton *newton) {
    for (int k = 0; k < newton->size; k++) {
        if (!(newton->eigenvalue[k] > 0))
            continue;
        double factor = 1 / sqrt(newton->eigenvalue[k]);
        scale_doubles(axis_of(newton, k), factor, (size_t)newton->size);
        newton->gradient[k] *= factor;
        newton->eigenvalue[k] = 1;
    }
}

void newton_get_derivatives(const Newton *newton, double *derivatives) {
    int size = newton->size;
    copy_doubles(newton->matrix, newton->axis, (size_t)size * (size_t)size);
    double nan_if_failed = invert_matrix(size, newton->matrix) ? 0 * newton->gain : NAN;
    for (int i = 0; i < size; i++) {
        const double *inverse_row = NK_ROW(newton->matrix, i, size);
        derivatives[i] = nk_dot(inverse_row, newton->gradient, size) + nan_if_failed;
        for (int j = 0; j < size; j++) {
            double sum = nan_if_failed;
            for (int k = 0; k < size; k++)
                sum += inverse_row[k] * NK_ROW(newton->matrix, j, size)[k] * newton->eigenvalue[k];
            NK_ROW(derivatives, 1 + i, size)[j] = sum;
        }
    }
}
