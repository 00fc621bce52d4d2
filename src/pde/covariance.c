/* A window's uncertainty from the time discretisation: variances and samples. Inherited error is
 * propagated through the window's equations and not conditioned on them again, since that would
 * suppress growth. */
#include "base/doubles.h"
#include "base/lapack.h"
#include "comm/comm.h"
#include "kernel/linalg/small_dense.h"
#include "pde/stages.h"

#include <cblas.h>

static bool is_last(const Solver *solver) {
    return timeline_elapsed(solver, solver->window->steps) == solver->plan.steps;
}

static bool is_needed(const Solver *solver) {
    return solver->plan.save_every > 0 || !is_last(solver);
}

/* A probe's exact variance takes a solve. Krylov uses its samples instead after the first window,
 * since they hold the inherited error too, or if they are fewer than the probes. */
static int probe_columns(const Solver *solver) {
    bool solved = solver->linear->variances ||
                  (solver->state.elapsed == 0 && solver->window_probes <= solver->samples);
    return solved ? solver->window_probes : 0;
}

int covariance_columns(const Solver *solver) {
    return is_needed(solver)
               ? perturbation_inherited_columns(solver) + solver->samples + probe_columns(solver)
               : 0;
}

static void evaluate_probes(const Solver *solver, int width) {
    for (int i = 0; i < solver->window_probes; i++)
        for (int column = 0; column < width; column++)
            NK_CELL(solver->probe_value, i, width, column) = timeline_interpolate(
                solver, &solver->probe[i], &solver->probe_operator[solver->probe[i].index],
                solver->delta + column, width);
    mesh_sum(solver->window->mesh, solver->probe_value, solver->window_probes * width);
}

/* Adds `weight` times the squares of the paths to the variances. */
static void add_squares(const Solver *solver, int width, double weight, bool at_probes) {
    const Window *window = solver->window;
    for (int step = 1; step <= window->steps; step++) {
        int slot = timeline_save_index(solver, step);
        const double *value =
            NK_ROW(solver->delta, step, window_state_length(window) * (size_t)width);
        for (int i = 0; slot >= 0 && i < window->mesh->size; i++, value += width)
            solver_stored(solver, STORED_VARIANCE, slot)[i] += weight * nk_dot(value, value, width);
    }
    for (int i = 0; at_probes && i < solver->window_probes; i++)
        solver_probe_stored(solver, solver->probe[i].index)[STORED_VARIANCE] +=
            weight * nk_dot(NK_ROW(solver->probe_value, i, width),
                            NK_ROW(solver->probe_value, i, width), width);
}

static Status propagate_inherited(const Solver *solver, int first, int width) {
    const Window *window = solver->window;
    size_t part_size = (size_t)window->mesh->size * (size_t)width;
    TRY(perturbation_propagate(
        solver, NK_ROW(solver->start_factor, first, window_state_length(window)), width));
    evaluate_probes(solver, width);
    add_squares(solver, width, 1, true);
    const double *end = NK_ROW(solver->delta, window->steps * window->process.parts, part_size);
    for (int i = 0; i < solver->factor_columns; i++)
        copy_doubles(NK_ROW(solver->defect, i, width),
                     NK_ROW(end, window_free_index(window, i), width), (size_t)width);
    cblas_dsyrk(CblasRowMajor, CblasUpper, CblasNoTrans, solver->factor_columns, width, 1,
                solver->defect, width, 1, solver->next_covariance, solver->factor_columns);
    return STATUS_OK;
}

static void add_noise(const Solver *solver, int sample, double *defect, int width) {
    const Window *window = solver->window;
    const Process *process = &window->process;
    const Mesh *mesh = window->mesh;
    for (int step = 1; step <= window->steps; step++) {
        for (int k = 0; k < mesh->size; k++) {
            NestorStream stream = perturbation_stream(solver, sample, step, mesh->natural[k]);
            double scale = sqrt(solver->state.variance_factor) * solver->scale[k % mesh->fields];
            double normal[PROCESS_MAX_PARTS];
            for (int i = 0; i < process->parts; i++) {
                normal[i] = nestor_random_normal(&stream);
                *NK_ROW(defect,
                        (size_t)(step * process->parts + i) * (size_t)mesh->size + (size_t)k,
                        width) += scale * nk_dot(process->noise_cholesky.at[i], normal, i + 1);
            }
        }
    }
}

/* A probe's variance given the states at the ends of its step. */
static double bridge_variance(const Solver *solver, const StepLocation *probe) {
    const ObservationOperator *op = &solver->probe_operator[probe->index];
    double scale = solver->scale[op->point.field];
    double weight = nk_dot(op->weight, op->weight, op->count);
    if (probe->bridge.variance > 0)
        mesh_sum(solver->window->mesh, &weight, 1);
    return solver->state.variance_factor * scale * scale * weight * probe->bridge.variance;
}

static void store_sample(const Solver *solver, int sample, int column, int width) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    for (size_t i = 0; i < length; i++)
        NK_CELL(solver->start_samples, sample, length, i) =
            NK_ROW(solver->delta, (size_t)window->steps * length + i, width)[column];
    for (int step = 1; sample < solver->plan.samples && step <= window->steps; step++) {
        int slot = timeline_save_index(solver, step);
        for (int i = 0; slot >= 0 && i < window->mesh->size; i++)
            solver_stored(solver, STORED_SAMPLES + sample, slot)[i] =
                NK_ROW(solver->delta, (size_t)step * length + (size_t)i, width)[column];
    }
    for (int i = 0; sample < solver->plan.samples && i < solver->window_probes; i++) {
        const StepLocation *probe = &solver->probe[i];
        NestorStream stream = perturbation_stream(solver, sample, -1, probe->index);
        solver_probe_stored(solver, probe->index)[STORED_SAMPLES + sample] =
            NK_ROW(solver->probe_value, i, width)[column] +
            sqrt(bridge_variance(solver, probe)) * nestor_random_normal(&stream);
    }
}

/* An error of a tenth of a sample's norm will do, unless inherited error or precise measurements
 * could be lost in it. */
static Tolerance sample_tolerance(const Solver *solver) {
    const Window *window = solver->window;
    double square =
        solver->state.variance_factor * solver->plan.order * window->mesh->total * window->steps;
    return window->rows > 0            ? MEASUREMENT_TOLERANCE
           : solver->state.elapsed > 0 ? FINE_TOLERANCE
                                       : (Tolerance){1e-6, 0.1 * sqrt(square)};
}

/* Randomise-then-optimise: with noise in the prior's steps and in the measurement rows, the
 * least-squares solution is a sample. */
static Status solve_samples(const Solver *solver, int first, int width) {
    bool has_rows = solver->window->rows > 0;
    perturbation_start(
        solver, NK_ROW(solver->start_samples, first, window_state_length(solver->window)), width);
    clear_doubles(solver->forcing,
                  has_rows ? window_path_length(solver->window) * (size_t)width : 0);
    for (int column = 0; column < width; column++) {
        add_noise(solver, first + column, solver->defect + column, width);
        measurements_perturb(solver, first + column, solver->forcing + column, width);
    }
    return gauss_newton_solve(solver,
                              (WindowRhs){width, solver->defect, has_rows ? solver->forcing : NULL,
                                          solver->delta, sample_tolerance(solver)});
}

static Status draw_samples(const Solver *solver, int first, int width) {
    TRY(solve_samples(solver, first, width));
    if (solver->window->rows > 0 && perturbation_inherited_columns(solver) > 0) {
        for (int column = 0; column < width; column++)
            measurements_correct(
                solver, first + column, column, width,
                NK_ROW(solver->start_samples, first + column, window_state_length(solver->window)));
        TRY(solve_samples(solver, first, width));
    }
    evaluate_probes(solver, width);
    if (!solver->linear->variances)
        add_squares(solver, width, 1.0 / solver->samples, probe_columns(solver) == 0);
    for (int column = 0; column < width; column++)
        store_sample(solver, first + column, column, width);
    return STATUS_OK;
}

/* A probe's variance is h' C h, where C h is the solution for the forcing h. */
static Status solve_probe_variances(const Solver *solver, int first, int width) {
    const Window *window = solver->window;
    int parts = window->process.parts;
    size_t part_size = (size_t)window->mesh->size * (size_t)width;
    perturbation_clear(solver, width);
    for (int column = 0; column < width; column++) {
        const StepLocation *probe = &solver->probe[first + column];
        double *before = NK_ROW(solver->forcing, (probe->step - 1) * parts, part_size) + column;
        for (int i = 0; i < 2 * parts; i++)
            observation_add_adjoint(&solver->probe_operator[probe->index],
                                    i < parts ? probe->bridge.before[i]
                                              : probe->bridge.after[i - parts],
                                    NK_ROW(before, i, part_size), width);
    }
    TRY(gauss_newton_solve(solver,
                           (WindowRhs){width, solver->defect, solver->forcing, solver->delta,
                                       window->rows > 0 ? MEASUREMENT_TOLERANCE : FINE_TOLERANCE}));
    evaluate_probes(solver, width);
    for (int column = 0; column < width; column++)
        solver_probe_stored(solver, solver->probe[first + column].index)[STORED_VARIANCE] +=
            solver->state.variance_factor *
            fmax(NK_ROW(solver->probe_value, first + column, width)[column], 0);
    return STATUS_OK;
}

Status covariance_advance(Solver *solver) {
    static Status (*const work[])(const Solver *, int, int) = {propagate_inherited, draw_samples,
                                                               solve_probe_variances};
    const int count[] = {perturbation_inherited_columns(solver), solver->samples,
                         probe_columns(solver)};
    int first = (int)solver->state.columns_done;
    int kind = 0;
    for (; kind < 2 && first >= count[kind]; kind++)
        first -= count[kind];
    int width = (int)fmin(solver->max_width, count[kind] - first);
    solver->state.columns_done += width;
    return work[kind](solver, first, width);
}

static bool factor_next_covariance(const Solver *solver) {
    const Window *window = solver->window;
    int size = solver->factor_columns;
    double *covariance = solver->next_covariance;
    add_doubles(covariance, solver->state.variance_factor, solver->window_covariance,
                (size_t)size * (size_t)size);
    /* Jitter, since growth in one direction can take the others below rounding error. */
    for (int i = 0; i < size; i++)
        NK_ROW(covariance, i, size)[i] *= 1 + 1e-14 * size;
    bool definite = upper_cholesky(size, covariance);
    for (int i = 0; i < size; i++) {
        double *column = NK_ROW(covariance, i, size);
        clear_doubles(column, (size_t)i);
        window_expand(window, window->steps, column,
                      NK_ROW(solver->start_factor, i, window_state_length(window)), 1);
        clear_doubles(column, (size_t)size);
    }
    return definite;
}

Status covariance_finish(Solver *solver) {
    const Window *window = solver->window;
    size_t size = (size_t)window->mesh->size;
    for (int i = 0; i < solver->window_probes; i++)
        solver_probe_stored(solver, solver->probe[i].index)[STORED_VARIANCE] +=
            bridge_variance(solver, &solver->probe[i]);
    if (!solver->linear->variances || !is_needed(solver))
        return STATUS_OK;
    double *window_covariance = is_last(solver) ? NULL : solver->window_covariance;
    if (comm_any(
            !solver->linear->variances(solver->linear, solver->step_scratch, window_covariance) ||
            (window_covariance && !factor_next_covariance(solver))))
        return FAILED(
            NOWHERE,
            "the variances after t = %.6g are lost to rounding or overflow; lower time.step or "
            "time.end, or use solve.method scan",
            window->start);
    for (int step = 1; step <= window->steps; step++)
        if (timeline_save_index(solver, step) >= 0)
            add_doubles(solver_stored(solver, STORED_VARIANCE, timeline_save_index(solver, step)),
                        solver->state.variance_factor, NK_ROW(solver->step_scratch, step, size),
                        size);
    return STATUS_OK;
}
