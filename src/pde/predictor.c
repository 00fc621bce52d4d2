#include "pde/predictor.h"

#include "base/doubles.h"

#include <stdio.h>

/* SDIRK4 of Hairer and Wanner, Solving Ordinary Differential Equations II, table IV.6.5. */
static const double DIAGONAL = 0.25;
static const double MOMENT[SWEEP_STAGES] = {0.25, 0.75, 0.55, 0.5, 1};
static const double BELOW[SWEEP_STAGES][SWEEP_STAGES] = {
    {0},
    {0.5},
    {17 / 50.0, -1 / 25.0},
    {371 / 1360.0, -137 / 2720.0, 15 / 544.0},
    {25 / 24.0, -49 / 48.0, 125 / 16.0, -85 / 12.0}};
/* SDIRK4's weights, less those of the embedded method of order 3. */
static const double ERROR_WEIGHT[SWEEP_STAGES] = {-3 / 16.0, -27 / 32.0, 25 / 32.0, 0, 0.25};

static const double MIN_SIZE = 1e-30;

Sweep *sweep_create(Memory *memory, const Window *window, int most_steps) {
    const Mesh *mesh = window->mesh;
    Sweep *sweep = ARENA_NEW(memory->arena, Sweep, 1);
    *sweep = (Sweep){window,
                     window->jacobian->equation,
                     implicit_create(memory, window->jacobian, 1, 1e-3),
                     HOST_ARRAY(memory, double, most_steps + 1, 2 * mesh->fields),
                     HOST_ARRAY(memory, double, most_steps + 1, mesh->fields),
                     HOST_ARRAY(memory, double, 1, mesh->fields),
                     HOST_ARRAY(memory, double, 1, mesh->fields),
                     .magnitude = HOST_ARRAY(memory, double, most_steps + 1, mesh->fields),
                     .driven = HOST_ARRAY(memory, double, 1, mesh->fields),
                     .by_field = HOST_ARRAY(memory, double, 1, mesh->fields),
                     .base = HOST_ARRAY(memory, double, 1, mesh->size),
                     .residual = HOST_ARRAY(memory, double, 1, mesh->size),
                     .change = HOST_ARRAY(memory, double, 1, mesh->size),
                     .tangent = HOST_ARRAY(memory, double, 1, mesh->size)};
    for (int i = 0; i < SWEEP_STAGES; i++)
        sweep->slope[i] = HOST_ARRAY(memory, double, 1, mesh->size);
    return sweep;
}

static double *extent_at(const Sweep *sweep, int step) {
    return NK_ROW(sweep->extent, step, 2 * sweep->window->mesh->fields);
}

static void find_magnitudes(const Sweep *sweep, int step, double *magnitude) {
    int fields = sweep->window->mesh->fields;
    for (int i = 0; i < fields; i++)
        magnitude[i] = fmax(extent_at(sweep, step)[i], extent_at(sweep, step)[fields + i]);
}

/* A field's range is its maximum less its minimum so far, with floors that keep it above rounding
 * error in that field and in the fields that drive it. */
void sweep_measure(const Sweep *sweep, int step) {
    int fields = sweep->window->mesh->fields;
    const double *extent = extent_at(sweep, step);
    double *magnitude = sweep->by_field;
    find_magnitudes(sweep, step, magnitude);
    jacobian_coupling(sweep->window->jacobian, window_slope(sweep->window, step), magnitude,
                      sweep->driven);
    for (int i = 0; i < fields; i++)
        sweep->size[i] = fmax(
            fmax(extent[i] + extent[fields + i], 1e-4 * magnitude[i]),
            fmax(1e-6 * sweep->driven[i], sweep->least_size ? sweep->least_size[i] : MIN_SIZE));
}

double sweep_distance(const Sweep *sweep, const double *unknowns, const double *from) {
    double distance = 0;
    mesh_largest(sweep->window->mesh, unknowns, from, sweep->by_field);
    for (int i = 0; i < sweep->window->mesh->fields; i++)
        distance = fmax(distance, sweep->by_field[i] / sweep->size[i]);
    return distance;
}

double sweep_local_size(const Sweep *sweep, int field, int first, int last) {
    double largest = fmax(1e-9 * sweep->driven[field], MIN_SIZE);
    for (int step = first > 0 ? first : 0; step <= last && step <= sweep->window->steps; step++)
        largest =
            fmax(largest, 3 * NK_ROW(sweep->magnitude, step, sweep->window->mesh->fields)[field]);
    return fmin(largest, sweep->size[field]);
}

double sweep_local_distance(const Sweep *sweep, int step, const double *unknowns,
                            const double *from) {
    enum { AROUND = 4 }; /* so that passing through zero is not decay */
    double distance = 0;
    mesh_largest(sweep->window->mesh, unknowns, from, sweep->by_field);
    for (int i = 0; i < sweep->window->mesh->fields; i++)
        distance = fmax(distance, sweep->by_field[i] /
                                      sweep_local_size(sweep, i, step - AROUND, step + AROUND));
    return distance;
}

static void widen_extent(const Sweep *sweep, int step, const double *unknowns) {
    const Mesh *mesh = sweep->window->mesh;
    double *extent = extent_at(sweep, step);
    const double *before = extent_at(sweep, step > 0 ? step - 1 : 0);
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
    mesh_greatest(mesh, extent, 2 * mesh->fields);
}

/* A field that has been zero so far takes the magnitude of its first increment, or else a fraction
 * of the other fields' magnitude. */
static void find_typical(const Sweep *sweep, int step, const double *move) {
    int fields = sweep->window->mesh->fields;
    double greatest = 0;
    find_magnitudes(sweep, step, sweep->typical);
    mesh_largest(sweep->window->mesh, move, NULL, sweep->by_field);
    for (int i = 0; i < fields; i++) {
        sweep->typical[i] = sweep->typical[i] > 0 ? sweep->typical[i] : sweep->by_field[i];
        greatest = fmax(greatest, sweep->typical[i]);
    }
    for (int i = 0; i < fields; i++)
        sweep->typical[i] =
            sweep->typical[i] > 0 ? sweep->typical[i] : 1e-3 * (greatest > 0 ? greatest : 1);
}

static void linearise(const Sweep *sweep, int step, const double *state) {
    const Window *window = sweep->window;
    widen_extent(sweep, step, state);
    mesh_largest(window->mesh, state, NULL, NK_ROW(sweep->magnitude, step, window->mesh->fields));
    find_typical(sweep, step, state + window->mesh->size);
    jacobian_evaluate(window->jacobian, window_time(window, step), state, sweep->typical,
                      window->step, window_slope(window, step));
    sweep_measure(sweep, step);
    implicit_set(sweep->implicit, 0, DIAGONAL, window_slope(window, step));
}

static bool note_fault(Sweep *sweep, double time, const double *unknowns) {
    if (equation_examine(sweep->equation, time, unknowns) != STATUS_OK)
        snprintf(sweep->fault, sizeof sweep->fault, "%s", error_message());
    return false;
}

/* Newton's method for stage = base + h rates(stage) / 4, with the Jacobian of the step's start. */
static bool solve_stage(Sweep *sweep, double time, const double *start, double *stage) {
    enum { MAX_ITERATIONS = 12 };
    const Mesh *mesh = sweep->window->mesh;
    double factor = DIAGONAL * sweep->window->step;
    double previous = INFINITY;
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        equation_rates(sweep->equation, time, stage, sweep->residual);
        double check = 0;
        NK_SIMD_SUM (i, mesh->size, check) {
            sweep->residual[i] = sweep->base[i] - stage[i] + factor * sweep->residual[i];
            check += sweep->residual[i];
        }
        if (!mesh_all(mesh, isfinite(check)))
            return note_fault(sweep, time, stage);
        if (!implicit_solve(sweep->implicit, 0, false, sweep->residual, sweep->change))
            return false;
        add_doubles(stage, 1, sweep->change, (size_t)mesh->size);
        if (iteration == 0)
            mesh_largest(mesh, stage, start, sweep->by_field);
        for (int i = 0; iteration == 0 && i < mesh->fields; i++)
            sweep->size[i] = fmax(sweep->size[i], sweep->by_field[i]);
        double moved = sweep_distance(sweep, sweep->change, NULL);
        if (moved < 1e-9 || (iteration > 0 && moved * moved < 1e-9 * previous))
            return true;
        /* A field that was at rest may only start to move in the second iteration. */
        if (!(moved < (iteration > 2 ? previous : 1e100)))
            return moved < 1e-6;
        previous = moved;
    }
    return false;
}

static bool take_step(Sweep *sweep, int step, const double *before, double *state) {
    const Window *window = sweep->window;
    size_t size = (size_t)window->mesh->size;
    for (int stage = 0; stage < SWEEP_STAGES; stage++) {
        copy_doubles(sweep->base, before, size);
        for (int i = 0; i < stage; i++)
            add_doubles(sweep->base, BELOW[stage][i], sweep->slope[i], size);
        copy_doubles(state, sweep->base, size);
        add_doubles(state, DIAGONAL, stage > 0 ? sweep->slope[stage - 1] : before + size, size);
        if (!solve_stage(sweep, window_time(window, step - 1 + MOMENT[stage]), before, state))
            return false;
        for (size_t i = 0; i < size; i++)
            sweep->slope[stage][i] = (state[i] - sweep->base[i]) / DIAGONAL;
    }
    window_tie(window, step, state);
    return isfinite(sweep_distance(sweep, state + size, NULL)) ||
           note_fault(sweep, window_time(window, step), state);
}

/* The stages' matrix filters the estimate, which would otherwise grow with the stiffness. */
bool sweep_step(Sweep *sweep, double *before, double *after, double *error) {
    size_t size = (size_t)sweep->window->mesh->size;
    window_tie(sweep->window, 0, before);
    linearise(sweep, 0, before);
    if (!take_step(sweep, 1, before, after))
        return false;
    clear_doubles(sweep->residual, size);
    for (int i = 0; i < SWEEP_STAGES; i++)
        add_doubles(sweep->residual, ERROR_WEIGHT[i], sweep->slope[i], size);
    return implicit_solve(sweep->implicit, 0, false, sweep->residual, error);
}

/* Four backward Euler substeps of h / 4, so as to reuse the stages' matrix. */
static void follow_tangent(const Sweep *sweep, int step, double *log_norm) {
    const Mesh *mesh = sweep->window->mesh;
    for (int part = 0; part < 2; part++) {
        implicit_solve(sweep->implicit, 0, false, sweep->tangent, sweep->change);
        implicit_solve(sweep->implicit, 0, false, sweep->change, sweep->tangent);
    }
    double norm = fmax(sweep_distance(sweep, sweep->tangent, NULL), DBL_MIN);
    for (int i = 0; i < mesh->fields; i++)
        NK_ROW(sweep->log_tangent, step, mesh->fields)[i] = *log_norm + log(sweep->by_field[i]);
    scale_doubles(sweep->tangent, 1 / norm, (size_t)mesh->size);
    *log_norm += log(norm);
}

int sweep_run(Sweep *sweep, double *path) {
    const Window *window = sweep->window;
    const Mesh *mesh = window->mesh;
    size_t length = window_state_length(window);
    double log_norm = 0;
    sweep->fault[0] = '\0';
    linearise(sweep, 0, path);
    mesh_noise(mesh, sweep->tangent);
    for (int i = 0; i < mesh->size; i++)
        sweep->tangent[i] *= sweep->size[i % mesh->fields];
    for (int step = 1; step <= window->steps; step++) {
        double *state = NK_ROW(path, step, length);
        if (!take_step(sweep, step, state - length, state))
            return step - 1;
        linearise(sweep, step, state);
        follow_tangent(sweep, step, &log_norm);
    }
    return window->steps;
}

/* The bias goes as the square of growth x (h lambda)^order. The first steps are left out, as the
 * perturbation is then still turning towards the dominant mode. */
int sweep_steps_before_growth(const Sweep *sweep, int steps) {
    enum { SETTLING = 4 };
    int fields = sweep->window->mesh->fields;
    double least = INFINITY;
    for (int step = SETTLING, since = step; step <= steps; step++) {
        double log_norm = -INFINITY;
        for (int i = 0; i < fields; i++)
            log_norm =
                fmax(log_norm, NK_ROW(sweep->log_tangent, step, fields)[i] - log(sweep->size[i]));
        since = log_norm <= least ? step : since;
        least = fmin(least, log_norm);
        double growth = log_norm - least;
        double allowed = 0.2 / pow(growth / (step - since), sweep->window->process.order);
        if (step > 2 * SETTLING && growth > log(fmin(fmax(allowed, 3), 300)))
            return step - 1;
    }
    return steps;
}
