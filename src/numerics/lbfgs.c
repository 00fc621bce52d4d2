#include "numerics/lbfgs.h"

#include "base/doubles.h"
#include "kernel/linalg/small_dense.h"

enum { HISTORY = 8 };

static const double ARMIJO_FRACTION = 1e-4, BACKTRACK = 0.25, MIN_STEP_LENGTH = 1e-6;

Lbfgs lbfgs_create(Arena *arena, int size, const double *scale, const double *max_step) {
    return (Lbfgs){size,
                   scale,
                   max_step,
                   .trial = ARENA_NEW(arena, double, size),
                   .point = ARENA_NEW(arena, double, size),
                   .value = -INFINITY,
                   .gradient = ARENA_NEW(arena, double, size),
                   .direction = ARENA_NEW(arena, double, size),
                   .step_history = ARENA_NEW(arena, double, HISTORY *size),
                   .gradient_history = ARENA_NEW(arena, double, HISTORY *size),
                   .inverse_hessian_multiple = 1};
}

/* Where the function is not concave, the history is dropped and the steps lengthen. */
static void record_pair(Lbfgs *search, const double *gradient) {
    int size = search->size;
    double *step = NK_ROW(search->step_history, search->pairs % HISTORY, size);
    double *change = NK_ROW(search->gradient_history, search->pairs % HISTORY, size);
    double squared_change = 0;
    for (int i = 0; i < size; i++) {
        step[i] = search->trial[i] - search->point[i];
        change[i] = search->gradient[i] - gradient[i];
        squared_change += pow(change[i] * search->scale[i], 2);
    }
    double multiple = nk_dot(step, change, size) / squared_change;
    bool concave = multiple > 0 && isfinite(multiple);
    search->pairs = concave ? search->pairs + 1 : 0;
    search->inverse_hessian_multiple = concave ? multiple : 4 * search->inverse_hessian_multiple;
}

/* The two-loop recursion. */
static void find_direction(const Lbfgs *search) {
    int size = search->size;
    int oldest = search->pairs > HISTORY ? search->pairs - HISTORY : 0;
    double *direction = search->direction;
    double alpha[HISTORY];
    copy_doubles(direction, search->gradient, (size_t)size);
    for (int k = search->pairs - 1; k >= oldest; k--) {
        const double *step = NK_ROW(search->step_history, k % HISTORY, size);
        const double *change = NK_ROW(search->gradient_history, k % HISTORY, size);
        alpha[k % HISTORY] = nk_dot(step, direction, size) / nk_dot(step, change, size);
        add_doubles(direction, -alpha[k % HISTORY], change, (size_t)size);
    }
    for (int i = 0; i < size; i++)
        direction[i] *= search->inverse_hessian_multiple * search->scale[i] * search->scale[i];
    for (int k = oldest; k < search->pairs; k++) {
        const double *step = NK_ROW(search->step_history, k % HISTORY, size);
        const double *change = NK_ROW(search->gradient_history, k % HISTORY, size);
        double beta = nk_dot(change, direction, size) / nk_dot(step, change, size);
        add_doubles(direction, alpha[k % HISTORY] - beta, step, (size_t)size);
    }
}

void lbfgs_update(Lbfgs *search, double value, const double *gradient, double tolerance) {
    size_t size = (size_t)search->size;
    double slope = nk_dot(search->gradient, search->direction, search->size);
    if (value > search->value + ARMIJO_FRACTION * search->step_length * slope) {
        double gain = value - search->value;
        if (search->value > -INFINITY)
            record_pair(search, gradient);
        search->value = value;
        copy_doubles(search->point, search->trial, size);
        copy_doubles(search->gradient, gradient, size);
        find_direction(search);
        slope = nk_dot(gradient, search->direction, search->size);
        search->finished = !isfinite(slope) || fmax(slope, gain) < tolerance;
        double excess = 1;
        for (size_t i = 0; i < size; i++)
            excess = fmax(excess, fabs(search->direction[i]) / search->max_step[i]);
        scale_doubles(search->direction, 1 / excess, size);
        search->step_length = 1;
    } else {
        search->step_length *= BACKTRACK;
        search->finished =
            search->step_length < MIN_STEP_LENGTH || search->step_length * slope < 0.01 * tolerance;
    }
    copy_doubles(search->trial, search->point, size);
    add_doubles(search->trial, search->step_length, search->direction, size);
}
