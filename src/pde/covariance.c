/* A window's uncertainty from the time discretisation: variances and samples. Inherited error is
 * propagated through the window's equations and not conditioned on them again, since that would
 * suppress growth. */
#include "base/doubles.h"
#include "base/lapack.h"
#include "comm/comm.h"
#include "kernel/linalg/algebra.h"
#include "pde/stages.h"

#include <cblas.h>

static int free_length(const Solver *solver) {
    return solver->plan.order * solver->window->mesh->size;
}

static bool is_last(const Solver *solver) {
    return timeline_position(solver, solver->window->steps) == solver->plan.steps;
}

static bool is_wanted(const Solver *solver) {
    return solver->plan.save_every > 0 || !is_last(solver);
}

int spread_inherited(const Solver *solver) {
    return solver->route->variances && solver->tally.at > 0 ? free_length(solver) : 0;
}

/* A probe's exact variance takes a solve. Krylov uses its samples instead after the first window,
 * since they hold the inherited error too, or if they are fewer than the probes. */
static int probe_columns(const Solver *solver) {
    bool solved = solver->route->variances ||
                  (solver->tally.at == 0 && solver->probes_placed <= solver->samples);
    return solved ? solver->probes_placed : 0;
}

int spread_columns(const Solver *solver) {
    return is_wanted(solver) ? spread_inherited(solver) + solver->samples + probe_columns(solver)
                             : 0;
}

NestorStream spread_stream(const Solver *solver, int sample, int step, int item) {
    NestorRandomBlock counter = {0, (uint32_t)item, (uint32_t)step, (uint32_t)sample};
    NestorStream stream =
        nestor_stream(solver->plan.seed, (uint32_t)solver->tally.windows, counter);
    stream.single = true;
    return stream;
}

static size_t paths_length(const Solver *solver, int width) {
    return window_path_length(solver->window) * (size_t)width;
}

/* Sets `defect` and `delta` so that the paths start from `states`, or from zero if that is NULL. */
static void start_paths(const Solver *solver, const double *states, int width) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    clear_doubles(solver->defect, paths_length(solver, width));
    for (size_t i = 0; i < length; i++)
        for (int column = 0; column < width; column++)
            NK_CELL(solver->change, i, width, column) =
                states ? NK_ROW(states, column, length)[i] : 0;
    process_mix(&window->process, -1, &window->process.transition, solver->change,
                NK_ROW(solver->defect, length, width), (size_t)window->mesh->size * (size_t)width);
}

Status spread_carry(const Solver *solver, const double *states, int width) {
    start_paths(solver, states, width);
    return settle_solve(solver,
                        (Load){width, solver->defect, NULL, solver->change, FINE_TOLERANCE});
}

static void read_probes(const Solver *solver, int width) {
    for (int i = 0; i < solver->probes_placed; i++)
        for (int column = 0; column < width; column++)
            NK_CELL(solver->reading, i, width, column) = timeline_read(
                solver, &solver->probe[i], &solver->probe_gauge[solver->probe[i].index],
                solver->change + column, width);
    mesh_sum(solver->window->mesh, solver->reading, solver->probes_placed * width);
}

/* Adds `weight` times the squares of the paths to the variances. */
static void add_squares(const Solver *solver, int width, double share, bool at_probes) {
    const Window *window = solver->window;
    for (int step = 1; step <= window->steps; step++) {
        int slot = timeline_slot(solver, step);
        const double *value =
            NK_ROW(solver->change, step, window_state_length(window) * (size_t)width);
        for (int i = 0; slot >= 0 && i < window->mesh->size; i++, value += width)
            solver_known(solver, KNOWN_VARIANCE, slot)[i] += share * nk_dot(value, value, width);
    }
    for (int i = 0; at_probes && i < solver->probes_placed; i++)
        solver_probe_known(solver, &solver->probe[i])[KNOWN_VARIANCE] +=
            share *
            nk_dot(NK_ROW(solver->reading, i, width), NK_ROW(solver->reading, i, width), width);
}

static Status inherit(const Solver *solver, int first, int width) {
    const Window *window = solver->window;
    size_t part = (size_t)window->mesh->size * (size_t)width;
    TRY(spread_carry(solver, NK_ROW(solver->edge_root, first, window_state_length(window)), width));
    read_probes(solver, width);
    add_squares(solver, width, 1, true);
    const double *end = NK_ROW(solver->change, window->steps * window->process.parts, part);
    for (int i = 0; i < free_length(solver); i++)
        copy_doubles(NK_ROW(solver->defect, i, width),
                     NK_ROW(end, window_free_place(window, i), width), (size_t)width);
    cblas_dsyrk(CblasRowMajor, CblasUpper, CblasNoTrans, free_length(solver), width, 1,
                solver->defect, width, 1, solver->next_covariance, free_length(solver));
    return STATUS_OK;
}

static void add_noise(const Solver *solver, int sample, double *defect, int width) {
    const Window *window = solver->window;
    const Process *process = &window->process;
    const Mesh *mesh = window->mesh;
    for (int step = 1; step <= window->steps; step++) {
        for (int k = 0; k < mesh->size; k++) {
            NestorStream stream = spread_stream(solver, sample, step, mesh->natural[k]);
            double scale = sqrt(solver->tally.gain) * solver->scale[k % mesh->fields];
            double normal[PROCESS_MAX_PARTS];
            for (int i = 0; i < process->parts; i++) {
                normal[i] = nestor_random_normal(&stream);
                *NK_ROW(defect,
                        (size_t)(step * process->parts + i) * (size_t)mesh->size + (size_t)k,
                        width) += scale * nk_dot(process->noise_root.at[i], normal, i + 1);
            }
        }
    }
}

/* A probe's variance given the states at the ends of its step. */
static double bridge_variance(const Solver *solver, const Placed *probe) {
    const Gauge *gauge = &solver->probe_gauge[probe->index];
    double scale = solver->scale[gauge->spot.field];
    double weight = nk_dot(gauge->weight, gauge->weight, gauge->count);
    if (probe->bridge.variance > 0)
        mesh_sum(solver->window->mesh, &weight, 1);
    return solver->tally.gain * scale * scale * weight * probe->bridge.variance;
}

static void keep_sample(const Solver *solver, int sample, int column, int width) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    for (size_t i = 0; i < length; i++)
        NK_CELL(solver->edge_samples, sample, length, i) =
            NK_ROW(solver->change, (size_t)window->steps * length + i, width)[column];
    for (int step = 1; sample < solver->plan.samples && step <= window->steps; step++) {
        int slot = timeline_slot(solver, step);
        for (int i = 0; slot >= 0 && i < window->mesh->size; i++)
            solver_known(solver, KNOWN_SAMPLES + sample, slot)[i] =
                NK_ROW(solver->change, (size_t)step * length + (size_t)i, width)[column];
    }
    for (int i = 0; sample < solver->plan.samples && i < solver->probes_placed; i++) {
        const Placed *probe = &solver->probe[i];
        NestorStream stream = spread_stream(solver, sample, -1, probe->index);
        solver_probe_known(solver, probe)[KNOWN_SAMPLES + sample] =
            NK_ROW(solver->reading, i, width)[column] +
            sqrt(bridge_variance(solver, probe)) * nestor_random_normal(&stream);
    }
}

/* An error of a tenth of a sample's norm will do, unless inherited error or precise measurements
 * could be lost in it. */
static Tolerance sample_tolerance(const Solver *solver) {
    const Window *window = solver->window;
    double square = solver->tally.gain * solver->plan.order * window->mesh->total * window->steps;
    return window->rows > 0       ? MEASURED_TOLERANCE
           : solver->tally.at > 0 ? FINE_TOLERANCE
                                  : (Tolerance){1e-6, 0.1 * sqrt(square)};
}

/* Randomise-then-optimise: with noise in the prior's steps and in the measurement rows, the
 * least-squares solution is a sample. */
static Status solve_samples(const Solver *solver, int first, int width) {
    bool measured = solver->window->rows > 0;
    start_paths(solver, NK_ROW(solver->edge_samples, first, window_state_length(solver->window)),
                width);
    clear_doubles(solver->pull, measured ? paths_length(solver, width) : 0);
    for (int column = 0; column < width; column++) {
        add_noise(solver, first + column, solver->defect + column, width);
        measurements_perturb(solver, first + column, solver->pull + column, width);
    }
    return settle_solve(solver, (Load){width, solver->defect, measured ? solver->pull : NULL,
                                       solver->change, sample_tolerance(solver)});
}

static Status draw_samples(const Solver *solver, int first, int width) {
    TRY(solve_samples(solver, first, width));
    if (solver->window->rows > 0 && spread_inherited(solver) > 0) {
        for (int column = 0; column < width; column++)
            measurements_correct(
                solver, first + column, column, width,
                NK_ROW(solver->edge_samples, first + column, window_state_length(solver->window)));
        TRY(solve_samples(solver, first, width));
    }
    read_probes(solver, width);
    if (!solver->route->variances)
        add_squares(solver, width, 1.0 / solver->samples, probe_columns(solver) == 0);
    for (int column = 0; column < width; column++)
        keep_sample(solver, first + column, column, width);
    return STATUS_OK;
}

/* A probe's variance is h' C h, where C h is the solution for the forcing h. */
static Status pull_probes(const Solver *solver, int first, int width) {
    const Window *window = solver->window;
    int parts = window->process.parts;
    size_t part = (size_t)window->mesh->size * (size_t)width;
    start_paths(solver, NULL, width);
    clear_doubles(solver->pull, paths_length(solver, width));
    for (int column = 0; column < width; column++) {
        const Placed *probe = &solver->probe[first + column];
        double *before = NK_ROW(solver->pull, (probe->step - 1) * parts, part) + column;
        for (int i = 0; i < 2 * parts; i++)
            gauge_spread(&solver->probe_gauge[probe->index],
                         i < parts ? probe->bridge.before[i] : probe->bridge.after[i - parts],
                         NK_ROW(before, i, part), width);
    }
    TRY(settle_solve(solver, (Load){width, solver->defect, solver->pull, solver->change,
                                    window->rows > 0 ? MEASURED_TOLERANCE : FINE_TOLERANCE}));
    read_probes(solver, width);
    for (int column = 0; column < width; column++)
        solver_probe_known(solver, &solver->probe[first + column])[KNOWN_VARIANCE] +=
            solver->tally.gain * fmax(NK_ROW(solver->reading, first + column, width)[column], 0);
    return STATUS_OK;
}

Status spread_advance(Solver *solver) {
    static Status (*const work[])(const Solver *, int, int) = {inherit, draw_samples, pull_probes};
    const int count[] = {spread_inherited(solver), solver->samples, probe_columns(solver)};
    int first = (int)solver->tally.columns;
    int kind = 0;
    for (; kind < 2 && first >= count[kind]; kind++)
        first -= count[kind];
    int width = (int)fmin(solver->most_width, count[kind] - first);
    solver->tally.columns += width;
    return work[kind](solver, first, width);
}

static bool pass_on(const Solver *solver, const double *own) {
    const Window *window = solver->window;
    int size = free_length(solver);
    double *covariance = solver->next_covariance;
    add_doubles(covariance, solver->tally.gain, own, (size_t)size * (size_t)size);
    /* Jitter, since growth in one direction can take the others below rounding error. */
    for (int i = 0; i < size; i++)
        NK_ROW(covariance, i, size)[i] *= 1 + 1e-14 * size;
    bool definite = upper_cholesky(size, covariance);
    for (int i = 0; i < size; i++) {
        double *column = NK_ROW(covariance, i, size);
        clear_doubles(column, (size_t)i);
        window_expand(window, window->steps, column,
                      NK_ROW(solver->edge_root, i, window_state_length(window)), 1);
        clear_doubles(column, (size_t)size);
    }
    return definite;
}

Status spread_close(Solver *solver) {
    const Window *window = solver->window;
    size_t size = (size_t)window->mesh->size;
    for (int i = 0; i < solver->probes_placed; i++)
        solver_probe_known(solver, &solver->probe[i])[KNOWN_VARIANCE] +=
            bridge_variance(solver, &solver->probe[i]);
    if (!solver->route->variances || !is_wanted(solver))
        return STATUS_OK;
    double *own = is_last(solver) ? NULL : solver->own_covariance;
    if (comm_any(!solver->route->variances(solver->route, solver->by_step, own) ||
                 (own && !pass_on(solver, own))))
        return FAILED(
            NOWHERE,
            "the variances after t = %.6g are lost to rounding or overflow; lower time.step or "
            "time.end, or use solve.method scan",
            window->start);
    for (int step = 1; step <= window->steps; step++)
        if (timeline_slot(solver, step) >= 0)
            add_doubles(solver_known(solver, KNOWN_VARIANCE, timeline_slot(solver, step)),
                        solver->tally.gain, NK_ROW(solver->by_step, step, size), size);
    return STATUS_OK;
}
