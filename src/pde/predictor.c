#include "pde/predictor.h"

#include "base/doubles.h"

#include <stdio.h>

/* SDIRK4 of Hairer and Wanner, Solving Ordinary Differential Equations II, table IV.6.5. */
static const double SDIRK_GAMMA = 0.25;
static const double BUTCHER_C[PREDICTOR_STAGES] = {0.25, 0.75, 0.55, 0.5, 1};
static const double BUTCHER_A[PREDICTOR_STAGES][PREDICTOR_STAGES] = {
    {0},
    {0.5},
    {17 / 50.0, -1 / 25.0},
    {371 / 1360.0, -137 / 2720.0, 15 / 544.0},
    {25 / 24.0, -49 / 48.0, 125 / 16.0, -85 / 12.0}};
/* SDIRK4's weights, less those of the embedded method of order 3. */
static const double ERROR_WEIGHT[PREDICTOR_STAGES] = {-3 / 16.0, -27 / 32.0, 25 / 32.0, 0, 0.25};

static const double MIN_RANGE = 1e-30;

Predictor *predictor_create(Memory *memory, const Window *window, int max_steps) {
    const Mesh *mesh = window->mesh;
    Predictor *predictor = ARENA_NEW(memory->arena, Predictor, 1);
    *predictor = (Predictor){window,
                             window->jacobian->equation,
                             implicit_create(memory, window->jacobian, 1, 1e-3),
                             HOST_ARRAY(memory, double, max_steps + 1, 2 * mesh->fields),
                             HOST_ARRAY(memory, double, max_steps + 1, mesh->fields),
                             HOST_ARRAY(memory, double, 1, mesh->fields),
                             HOST_ARRAY(memory, double, 1, mesh->fields),
                             .magnitude = HOST_ARRAY(memory, double, max_steps + 1, mesh->fields),
                             .cross_bound = HOST_ARRAY(memory, double, 1, mesh->fields),
                             .scratch = HOST_ARRAY(memory, double, 1, mesh->fields),
                             .base = HOST_ARRAY(memory, double, 1, mesh->size),
                             .residual = HOST_ARRAY(memory, double, 1, mesh->size),
                             .delta = HOST_ARRAY(memory, double, 1, mesh->size),
                             .tangent = HOST_ARRAY(memory, double, 1, mesh->size)};
    for (int i = 0; i < PREDICTOR_STAGES; i++)
        predictor->stage_rate[i] = HOST_ARRAY(memory, double, 1, mesh->size);
    return predictor;
}

static double *extent_at(const Predictor *predictor, int step) {
    return NK_ROW(predictor->extent, step, 2 * predictor->window->mesh->fields);
}

static void find_magnitudes(const Predictor *predictor, int step, double *magnitude) {
    int fields = predictor->window->mesh->fields;
    for (int i = 0; i < fields; i++)
        magnitude[i] = fmax(extent_at(predictor, step)[i], extent_at(predictor, step)[fields + i]);
}

/* A field's range is its maximum less its minimum so far, with floors that keep it above rounding
 * error in that field and in the fields that drive it. */
void predictor_set_ranges(const Predictor *predictor, int step) {
    int fields = predictor->window->mesh->fields;
    const double *extent = extent_at(predictor, step);
    double *magnitude = predictor->scratch;
    find_magnitudes(predictor, step, magnitude);
    jacobian_cross_bound(predictor->window->jacobian, window_jacobian(predictor->window, step),
                         magnitude, predictor->cross_bound);
    for (int i = 0; i < fields; i++)
        predictor->range[i] =
            fmax(fmax(extent[i] + extent[fields + i], 1e-4 * magnitude[i]),
                 fmax(1e-6 * predictor->cross_bound[i],
                      predictor->min_range ? predictor->min_range[i] : MIN_RANGE));
}

double predictor_distance(const Predictor *predictor, const double *unknowns, const double *from) {
    double distance = 0;
    mesh_max_norms(predictor->window->mesh, unknowns, from, predictor->scratch);
    for (int i = 0; i < predictor->window->mesh->fields; i++)
        distance = fmax(distance, predictor->scratch[i] / predictor->range[i]);
    return distance;
}

double predictor_local_range(const Predictor *predictor, int field, int first, int last) {
    double largest = fmax(1e-9 * predictor->cross_bound[field], MIN_RANGE);
    for (int step = first > 0 ? first : 0; step <= last && step <= predictor->window->steps; step++)
        largest = fmax(largest, 3 * NK_ROW(predictor->magnitude, step,
                                           predictor->window->mesh->fields)[field]);
    return fmin(largest, predictor->range[field]);
}

double predictor_local_distance(const Predictor *predictor, int step, const double *unknowns,
                                const double *from) {
    enum { NEARBY_STEPS = 4 }; /* so that passing through zero is not decay */
    double distance = 0;
    mesh_max_norms(predictor->window->mesh, unknowns, from, predictor->scratch);
    for (int i = 0; i < predictor->window->mesh->fields; i++)
        distance = fmax(distance, predictor->scratch[i] /
                                      predictor_local_range(predictor, i, step - NEARBY_STEPS,
                                                            step + NEARBY_STEPS));
    return distance;
}

static void widen_extent(const Predictor *predictor, int step, const double *unknowns) {
    const Mesh *mesh = predictor->window->mesh;
    double *extent = extent_at(predictor, step);
    const double *before = extent_at(predictor, step > 0 ? step - 1 : 0);
    for (int field = 0; field < mesh->fields; field++) {
        double low = -before[field];
        double high = before[mesh->fields + field];
        for (int i = field; i < mesh->size; i += mesh->fields) {
            low = unknowns[i] < low ? unknowns[i] : low;
            high = unknowns[i] > high ? unknowns[i] : high;
        }
        extent[field] = -low;
        extent[mesh->fields + field] = high;
    }
    mesh_max(mesh, extent, 2 * mesh->fields);
}

/* A field that has been zero so far takes the magnitude of its first increment, or else a fraction
 * of the other fields' magnitude. */
static void find_typical(const Predictor *predictor, int step, const double *first_increment) {
    int fields = predictor->window->mesh->fields;
    double max_typical = 0;
    find_magnitudes(predictor, step, predictor->typical);
    mesh_max_norms(predictor->window->mesh, first_increment, NULL, predictor->scratch);
    for (int i = 0; i < fields; i++) {
        predictor->typical[i] =
            predictor->typical[i] > 0 ? predictor->typical[i] : predictor->scratch[i];
        max_typical = fmax(max_typical, predictor->typical[i]);
    }
    for (int i = 0; i < fields; i++)
        predictor->typical[i] = predictor->typical[i] > 0
                                    ? predictor->typical[i]
                                    : 1e-3 * (max_typical > 0 ? max_typical : 1);
}

static void linearise(const Predictor *predictor, int step, const double *state) {
    const Window *window = predictor->window;
    widen_extent(predictor, step, state);
    mesh_max_norms(window->mesh, state, NULL,
                   NK_ROW(predictor->magnitude, step, window->mesh->fields));
    find_typical(predictor, step, state + window->mesh->size);
    jacobian_evaluate(window->jacobian, window_time(window, step), state, predictor->typical,
                      window->step, window_jacobian(window, step));
    predictor_set_ranges(predictor, step);
    implicit_set(predictor->implicit, 0, SDIRK_GAMMA, window_jacobian(window, step));
}

static bool record_fault(Predictor *predictor, double time, const double *unknowns) {
    if (equation_check_finite(predictor->equation, time, unknowns) != STATUS_OK)
        snprintf(predictor->fault, sizeof predictor->fault, "%s", error_message());
    return false;
}

/* Newton's method for stage = base + h rates(stage) / 4, with the Jacobian of the step's start. */
static bool solve_stage(Predictor *predictor, double time, const double *start, double *stage) {
    enum { MAX_ITERATIONS = 12 };
    const Mesh *mesh = predictor->window->mesh;
    double factor = SDIRK_GAMMA * predictor->window->step;
    double previous = INFINITY;
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        equation_rates(predictor->equation, time, stage, predictor->residual);
        double check = 0;
        NK_SIMD_SUM (i, mesh->size, check) {
            predictor->residual[i] =
                predictor->base[i] - stage[i] + factor * predictor->residual[i];
            check += predictor->residual[i];
        }
        if (mesh_any(mesh, !isfinite(check)))
            return record_fault(predictor, time, stage);
        if (!implicit_solve(predictor->implicit, 0, false, predictor->residual, predictor->delta))
            return false;
        add_doubles(stage, 1, predictor->delta, (size_t)mesh->size);
        if (iteration == 0)
            mesh_max_norms(mesh, stage, start, predictor->scratch);
        for (int i = 0; iteration == 0 && i < mesh->fields; i++)
            predictor->range[i] = fmax(predictor->range[i], predictor->scratch[i]);
        double step_norm = predictor_distance(predictor, predictor->delta, NULL);
        if (step_norm < 1e-9 || (iteration > 0 && step_norm * step_norm < 1e-9 * previous))
            return true;
        /* A field that was at rest may only start to move in the second iteration. */
        if (!(step_norm < (iteration > 2 ? previous : 1e100)))
            return step_norm < 1e-6;
        previous = step_norm;
    }
    return false;
}

static bool take_step(Predictor *predictor, int step, const double *before, double *state) {
    const Window *window = predictor->window;
    size_t size = (size_t)window->mesh->size;
    for (int stage = 0; stage < PREDICTOR_STAGES; stage++) {
        copy_doubles(predictor->base, before, size);
        for (int i = 0; i < stage; i++)
            add_doubles(predictor->base, BUTCHER_A[stage][i], predictor->stage_rate[i], size);
        copy_doubles(state, predictor->base, size);
        add_doubles(state, SDIRK_GAMMA,
                    stage > 0 ? predictor->stage_rate[stage - 1] : before + size, size);
        if (!solve_stage(predictor, window_time(window, step - 1 + BUTCHER_C[stage]), before,
                         state))
            return false;
        for (size_t i = 0; i < size; i++)
            predictor->stage_rate[stage][i] = (state[i] - predictor->base[i]) / SDIRK_GAMMA;
    }
    window_set_rates(window, step, state);
    return isfinite(predictor_distance(predictor, state + size, NULL)) ||
           record_fault(predictor, window_time(window, step), state);
}

/* The stages' matrix filters the estimate, which would otherwise grow with the stiffness. */
bool predictor_step(Predictor *predictor, double *before, double *after, double *error) {
    size_t size = (size_t)predictor->window->mesh->size;
    window_set_rates(predictor->window, 0, before);
    linearise(predictor, 0, before);
    if (!take_step(predictor, 1, before, after))
        return false;
    clear_doubles(predictor->residual, size);
    for (int i = 0; i < PREDICTOR_STAGES; i++)
        add_doubles(predictor->residual, ERROR_WEIGHT[i], predictor->stage_rate[i], size);
    return implicit_solve(predictor->implicit, 0, false, predictor->residual, error);
}

/* Four backward Euler substeps of h / 4, so as to reuse the stages' matrix. */
static void propagate_tangent(const Predictor *predictor, int step, double *log_norm) {
    const Mesh *mesh = predictor->window->mesh;
    for (int half = 0; half < 2; half++) {
        implicit_solve(predictor->implicit, 0, false, predictor->tangent, predictor->delta);
        implicit_solve(predictor->implicit, 0, false, predictor->delta, predictor->tangent);
    }
    double norm = fmax(predictor_distance(predictor, predictor->tangent, NULL), DBL_MIN);
    for (int i = 0; i < mesh->fields; i++)
        NK_ROW(predictor->log_norm, step, mesh->fields)[i] = *log_norm + log(predictor->scratch[i]);
    scale_doubles(predictor->tangent, 1 / norm, (size_t)mesh->size);
    *log_norm += log(norm);
}

int predictor_run(Predictor *predictor, double *path) {
    const Window *window = predictor->window;
    const Mesh *mesh = window->mesh;
    size_t length = window_state_length(window);
    double log_norm = 0;
    predictor->fault[0] = '\0';
    linearise(predictor, 0, path);
    mesh_noise(mesh, predictor->tangent);
    for (int i = 0; i < mesh->size; i++)
        predictor->tangent[i] *= predictor->range[i % mesh->fields];
    for (int step = 1; step <= window->steps; step++) {
        double *state = NK_ROW(path, step, length);
        if (!take_step(predictor, step, state - length, state))
            return step - 1;
        linearise(predictor, step, state);
        propagate_tangent(predictor, step, &log_norm);
    }
    return window->steps;
}

/* The bias goes as the square of growth x (h lambda)^order. The first steps are left out, as the
 * perturbation is then still turning towards the dominant mode. */
int predictor_steps_before_growth(const Predictor *predictor, int steps) {
    enum { TRANSIENT_STEPS = 4 };
    int fields = predictor->window->mesh->fields;
    double min_log_norm = INFINITY;
    for (int step = TRANSIENT_STEPS, min_step = step; step <= steps; step++) {
        double log_norm = -INFINITY;
        for (int i = 0; i < fields; i++)
            log_norm = fmax(log_norm, NK_ROW(predictor->log_norm, step, fields)[i] -
                                          log(predictor->range[i]));
        min_step = log_norm <= min_log_norm ? step : min_step;
        min_log_norm = fmin(min_log_norm, log_norm);
        double growth = log_norm - min_log_norm;
        double allowed = 0.2 / pow(growth / (step - min_step), predictor->window->process.order);
        if (step > 2 * TRANSIENT_STEPS && growth > log(fmin(fmax(allowed, 3), 300)))
            return step - 1;
    }
    return steps;
}
