/* Conditions a window on noisy measurements, linearly about the solution without them.
 *
 * The window's own error is conditioned by measurement rows in the linear solver. The misfit that
 * remains then conditions the error that the window inherits. The coherent grid error has one
 * unknown multiplier for the whole run, so only its sufficient statistics are kept here. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "kernel/linalg/small_dense.h"
#include "pde/stages.h"

#include <cblas.h>

/* The rest of the grid error's envelope is generous, so that the error bars cover. At most about
 * this fraction of its square is real, and counts as extra noise. A fitted noise gets none: it
 * absorbs what is really there, and would shrink to offset any more. */
static const double REMAINDER_FRACTION = 0.1;

static int first_measurement(const Solver *solver) {
    return (int)solver->state.assimilated;
}

static int find_rows(const Solver *solver) {
    const Measurements *measurements = &solver->plan.measurements;
    Window *window = solver->window;
    int rows = 0;
    int step = 0;
    StepLocation location;
    for (int i = first_measurement(solver);
         i < measurements->count && timeline_locate(solver, measurements->point[i].time, &location);
         i++) {
        while (step <= location.step)
            window->row_start[step++] = rows;
        /* The initial values have no error. */
        bool first_step = solver->state.elapsed == 0 && location.step == 1;
        window->row[rows++] = (MeasurementRow){
            &solver->measurement_operator[i], location.step, first_step ? location.fraction : 1,
            solver->state.variance_factor * solver->precision[i]};
    }
    while (rows > 0 && step <= window->steps + 1)
        window->row_start[step++] = rows;
    return rows;
}

void measurements_attach(const Solver *solver) {
    solver->window->rows = find_rows(solver);
}

static void add_row_forcing(const Window *window, int index, double amount, double *forcing,
                            int width) {
    MeasurementRow row = window->row[index];
    observation_add_adjoint(row.op, row.coefficient * row.precision * amount,
                            NK_ROW(forcing, row.step, window_state_length(window) * (size_t)width),
                            width);
}

static double draw_noise(const Solver *solver, int sample, int row) {
    int index = first_measurement(solver) + row;
    NestorStream stream = perturbation_stream(solver, sample, 0, index);
    return nestor_random_normal(&stream) / sqrt(solver->precision[index]);
}

void measurements_perturb(const Solver *solver, int sample, double *forcing, int width) {
    for (int i = 0; i < solver->window->rows; i++)
        add_row_forcing(solver->window, i, draw_noise(solver, sample, i), forcing, width);
}

static double apply_row(const Window *window, int index, const double *path, int width) {
    MeasurementRow row = window->row[index];
    return row.coefficient *
           observation_apply(
               row.op, NK_ROW(path, row.step, window_state_length(window) * (size_t)width), width);
}

/* Sets observed[width][rows] to the rows applied to each path. */
static void apply_rows(const Window *window, int rows, const double *path, int width,
                       double *observed) {
    for (int column = 0; column < width; column++)
        for (int i = 0; i < rows; i++)
            NK_ROW(observed, column, rows)[i] = apply_row(window, i, path + column, width);
    mesh_sum(window->mesh, observed, width * rows);
}

static Status observe_inherited(const Solver *solver, int rows, double *observed) {
    int columns = perturbation_inherited_columns(solver);
    for (int first = 0; first < columns; first += solver->max_width) {
        int width = (int)fmin(solver->max_width, columns - first);
        TRY(perturbation_propagate(
            solver, NK_ROW(solver->start_factor, first, window_state_length(solver->window)),
            width));
        apply_rows(solver->window, rows, solver->delta, width, NK_ROW(observed, first, rows));
    }
    return STATUS_OK;
}

/* Sets the coherent grid error, the misfit and the precision of each row. A measurement's variance
 * is its own noise, plus the rest of the grid error, plus the prior's bridge variance within a
 * step. */
static Status set_precisions(Solver *solver, int rows, double *coherent, double *misfit) {
    const Window *window = solver->window;
    const Measurements *measurements = &solver->plan.measurements;
    for (int i = 0; i < rows; i++) {
        int index = first_measurement(solver) + i;
        const ObservationOperator *op = window->row[i].op;
        MeasurementNoise noise = measurements->noise[op->point.field];
        StepLocation location;
        timeline_locate(solver, op->point.time, &location);
        const double *error = NK_ROW(solver->measurement_grid_error, index, 2);
        double stored[STORED_SAMPLES] = {
            [STORED_GRID_ERROR] = error[0], [STORED_ENVELOPE] = error[1]};
        timeline_evaluate(solver, &location, op, stored);
        misfit[i] = measurements->value[index] - stored[STORED_MEAN];
        coherent[i] = COHERENT_FRACTION * stored[STORED_GRID_ERROR];
        double remainder = REMAINDER_FRACTION * (stored[STORED_ENVELOPE] * stored[STORED_ENVELOPE] -
                                                 coherent[i] * coherent[i]);
        solver->misfit[index] = (Misfit){misfit[i], coherent[i], remainder};
        double sd = solver_noise_sd(solver, op->point.field);
        if (!(sd > 0))
            return BAD_INPUT(NOWHERE, "the measurements' noise must be above 0, but '%s' is %g",
                             solver->equation->model->params.elements.name[noise.parameter], sd);
        double scale = solver->scale[op->point.field];
        double bridge_variance = location.bridge.variance + 1e-8 * window->process.noise.at[0][0];
        solver->precision[index] =
            1 / (sd * sd + (noise.is_fitted ? 0 : remainder) +
                 solver->state.variance_factor * scale * scale * bridge_variance);
        solver->state.log_normaliser += log(2 * M_PI / solver->precision[index]);
    }
    return STATUS_OK;
}

/* Sets `delta` to the posterior update for a misfit, and `residual` to the misfit that remains. */
static Status fit_misfit(const Solver *solver, const double *misfit, double *residual) {
    const Window *window = solver->window;
    perturbation_clear(solver, 1);
    for (int i = 0; i < window->rows; i++)
        add_row_forcing(window, i, misfit[i], solver->forcing, 1);
    TRY(gauss_newton_solve(solver, (WindowRhs){1, solver->defect, solver->forcing, solver->delta,
                                               MEASUREMENT_TOLERANCE}));
    apply_rows(window, window->rows, solver->delta, 1, residual);
    for (int i = 0; i < window->rows; i++)
        residual[i] = misfit[i] - residual[i];
    return STATUS_OK;
}

static double weighted_product(const Solver *solver, const double *first, const double *second) {
    double sum = 0;
    for (int i = 0; i < solver->window->rows; i++)
        sum += first[i] * solver->precision[first_measurement(solver) + i] * second[i];
    return sum;
}

/* Estimates the log determinant for a solver that has none, from the fraction of one random vector
 * that remains as residual. It takes all eigenvalues as equal, which is right to first order. */
static Status estimate_determinant(Solver *solver, double *noise, double *residual) {
    int rows = solver->window->rows;
    for (int i = 0; i < rows; i++)
        noise[i] = draw_noise(solver, -1, i);
    TRY(fit_misfit(solver, noise, residual));
    solver->state.log_normaliser -=
        rows *
        log(fmax(weighted_product(solver, noise, residual) / weighted_product(solver, noise, noise),
                 1e-12));
    return STATUS_OK;
}

/* `before` and `after` are [count][rows]: each source's effect on the rows, before and after the
 * window's own error is fitted to it. The sources are the inherited columns, the grid error and the
 * misfit. Returns their weighted Gram matrix [count][count], with the inherited sources eliminated:
 * a lower Cholesky factor for those, and the last two rows under it. */
static double *add_to_likelihood(Arena *arena, Solver *solver, int count, const double *before,
                                 const double *after) {
    int rows = solver->window->rows;
    int inherited = count - 2;
    double *gram = ARENA_NEW(arena, double, (size_t)count *(size_t)count);
    for (int i = 0; i < count; i++) {
        double *row = NK_ROW(gram, i, count);
        for (int j = 0; j <= i; j++) {
            row[j] = weighted_product(solver, NK_ROW(before, i, rows), NK_ROW(after, j, rows)) -
                     nk_dot(row, NK_ROW(gram, j, count), j < inherited ? j : inherited);
            if (j < inherited)
                row[j] = j < i ? row[j] / NK_ROW(gram, j, count)[j] : sqrt(1 + fmax(row[j], 0));
        }
        solver->state.log_normaliser += i < inherited ? 2 * log(row[i]) : 0;
    }
    solver->state.error_square += fmax(NK_ROW(gram, inherited, count)[inherited], 0);
    solver->state.misfit_error += NK_ROW(gram, inherited + 1, count)[inherited];
    solver->state.misfit_square += NK_ROW(gram, inherited + 1, count)[inherited + 1];
    return gram;
}

/* Conditions the inherited covariance's factor, and updates the grid error and the mean along
 * it. */
static Status condition_inherited(Arena *arena, const Solver *solver, const double *gram,
                                  double *before) {
    const Window *window = solver->window;
    int count = perturbation_inherited_columns(solver);
    int length = (int)window_state_length(window);
    double *state = ARENA_NEW(arena, double, length);
    cblas_dtrsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, count, length, 1,
                gram, count + 2, solver->start_factor, length);
    if (solver->samples > 0) {
        cblas_dtrsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, count,
                    window->rows, 1, gram, count + 2, before, window->rows);
        copy_doubles(solver->inherited_rows, before, (size_t)count * (size_t)window->rows);
    }
    for (int i = 0; i < 2; i++) {
        cblas_dgemv(CblasRowMajor, CblasTrans, count, length, 1, solver->start_factor, length,
                    NK_ROW(gram, count + i, count + 2), 1, 0, state, 1);
        TRY(perturbation_propagate(solver, state, 1));
        add_doubles(i ? solver->mean : solver->grid_error, i ? 1 : -1 / COHERENT_FRACTION,
                    solver->delta, window_path_length(window));
    }
    return STATUS_OK;
}

void measurements_correct(const Solver *solver, int sample, int column, int width, double *state) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    SCOPED_ARENA(arena);
    double *residual = ARENA_NEW(&arena, double, window->rows);
    for (int i = 0; i < window->rows; i++)
        residual[i] =
            draw_noise(solver, sample, i) - apply_row(window, i, solver->delta + column, width);
    for (int k = 0; k < perturbation_inherited_columns(solver); k++)
        add_doubles(
            state,
            weighted_product(solver, NK_ROW(solver->inherited_rows, k, window->rows), residual),
            NK_ROW(solver->start_factor, k, length), length);
}

static Status condition(Arena *arena, Solver *solver, int rows) {
    const Window *window = solver->window;
    int inherited = perturbation_inherited_columns(solver);
    double *before = arena_alloc(arena, (size_t)inherited + 3, (size_t)rows * sizeof(double));
    double *after = arena_alloc(arena, (size_t)inherited + 3, (size_t)rows * sizeof(double));
    double *coherent = NK_ROW(before, inherited, rows);
    double *misfit = coherent + rows;
    TRY(set_precisions(solver, rows, coherent, misfit));
    TRY(observe_inherited(solver, rows, before));
    double log_determinant = solver->linear->log_determinant;
    measurements_attach(solver);
    if (!gauss_newton_factor(solver, true))
        return FAILED(NOWHERE,
                      "the measurements after t = %.6g are too sharp to take in; raise "
                      "data.noise, or use solve.method scan",
                      window->start);
    solver->state.log_normaliser += solver->linear->log_determinant - log_determinant;
    if (!solver->linear->variances)
        TRY(estimate_determinant(solver, misfit + rows, after));
    TRY(observe_inherited(solver, rows, after));
    TRY(fit_misfit(solver, coherent, NK_ROW(after, inherited, rows)));
    add_doubles(solver->grid_error, -1 / COHERENT_FRACTION, solver->delta,
                window_path_length(window));
    TRY(fit_misfit(solver, misfit, NK_ROW(after, inherited + 1, rows)));
    add_doubles(solver->mean, 1, solver->delta, window_path_length(window));
    const double *gram = add_to_likelihood(arena, solver, inherited + 2, before, after);
    if (comm_any(!isfinite(solver->state.misfit_square)))
        return FAILED(NOWHERE,
                      "a measurement after t = %.6g is too far from the solution to have a "
                      "likelihood; check the data",
                      window->start);
    TRY(inherited > 0 ? condition_inherited(arena, solver, gram, before) : STATUS_OK);
    window_set_rates(window, window->steps,
                     NK_ROW(solver->mean, window->steps, window_state_length(window)));
    return STATUS_OK;
}

Status measurements_assimilate(Solver *solver) {
    int rows = find_rows(solver);
    SCOPED_ARENA(arena);
    return rows > 0 ? condition(&arena, solver, rows) : STATUS_OK;
}

double solver_misfit(const Solver *solver) {
    double multiplier = solver_error_multiplier(solver, 1);
    return (solver->state.misfit_square - multiplier * (2 * solver->state.misfit_error -
                                                        multiplier * solver->state.error_square)) /
           fmax(solver->plan.measurements.count, 1);
}

double solver_log_likelihood(const Solver *solver) {
    double precision = 1 + solver->state.error_square;
    return -0.5 * (solver->state.misfit_square -
                   solver->state.misfit_error * solver->state.misfit_error / precision +
                   log(precision) + solver->state.log_normaliser);
}
