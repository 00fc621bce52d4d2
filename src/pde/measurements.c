/* Conditions a window on noisy measurements, linearly about the solution without them.
 *
 * The window's own error is conditioned by measurement rows in the linear solver. The misfit that
 * remains then conditions the error that the window inherits. The coherent grid error has one
 * unknown multiplier for the whole run, so only its sufficient statistics are kept here. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "kernel/linalg/algebra.h"
#include "pde/stages.h"

#include <cblas.h>

/* The rest of the grid error's envelope is generous, so that the error bars cover. At most about
 * this fraction of its square is real, and counts as extra noise. A fitted noise gets none: it
 * absorbs what is really there, and would shrink to offset any more. */
static const double REMAINDER_MET = 0.1;

static int first_measurement(const Solver *solver) {
    return (int)solver->tally.measured;
}

static int find_rows(const Solver *solver) {
    const Measurements *measurements = &solver->plan.measurements;
    Window *window = solver->window;
    int rows = 0;
    int step = 0;
    Placed placed;
    for (int i = first_measurement(solver);
         i < measurements->count && timeline_place(solver, measurements->spot[i].time, &placed);
         i++) {
        while (step <= placed.step)
            window->row_start[step++] = rows;
        /* The initial values have no error. */
        bool opening = solver->tally.at == 0 && placed.step == 1;
        window->row[rows++] =
            (Row){&solver->measurement_gauge[i], placed.step, opening ? placed.fraction : 1,
                  solver->tally.gain * solver->precision[i]};
    }
    while (rows > 0 && step <= window->steps + 1)
        window->row_start[step++] = rows;
    return rows;
}

void measurements_attach(const Solver *solver) {
    solver->window->rows = find_rows(solver);
}

static void pull_by_row(const Window *window, int index, double amount, double *pull, int width) {
    Row row = window->row[index];
    gauge_spread(row.gauge, row.lever * row.precision * amount,
                 NK_ROW(pull, row.step, window_state_length(window) * (size_t)width), width);
}

static double draw_noise(const Solver *solver, int sample, int row) {
    int index = first_measurement(solver) + row;
    NestorStream stream = spread_stream(solver, sample, 0, index);
    return nestor_random_normal(&stream) / sqrt(solver->precision[index]);
}

void measurements_perturb(const Solver *solver, int sample, double *pull, int width) {
    for (int i = 0; i < solver->window->rows; i++)
        pull_by_row(solver->window, i, draw_noise(solver, sample, i), pull, width);
}

static double read_row(const Window *window, int index, const double *path, int width) {
    Row row = window->row[index];
    return row.lever *
           gauge_read(row.gauge,
                      NK_ROW(path, row.step, window_state_length(window) * (size_t)width), width);
}

/* Sets observed[width][rows] to the rows applied to each path. */
static void read_rows(const Window *window, int rows, const double *path, int width,
                      double *reading) {
    for (int column = 0; column < width; column++)
        for (int i = 0; i < rows; i++)
            NK_ROW(reading, column, rows)[i] = read_row(window, i, path + column, width);
    mesh_sum(window->mesh, reading, width * rows);
}

static Status read_inherited(const Solver *solver, int rows, double *reading) {
    for (int first = 0; first < spread_inherited(solver); first += solver->most_width) {
        int width = (int)fmin(solver->most_width, spread_inherited(solver) - first);
        TRY(spread_carry(
            solver, NK_ROW(solver->edge_root, first, window_state_length(solver->window)), width));
        read_rows(solver->window, rows, solver->change, width, NK_ROW(reading, first, rows));
    }
    return STATUS_OK;
}

/* Sets the coherent grid error, the misfit and the precision of each row. A measurement's variance
 * is its own noise, plus the rest of the grid error, plus the prior's bridge variance within a
 * step. */
static Status weigh_rows(Solver *solver, int rows, double *bias, double *misfit) {
    const Window *window = solver->window;
    const Measurements *measurements = &solver->plan.measurements;
    double *precision = solver->precision + first_measurement(solver);
    for (int i = 0; i < rows; i++) {
        const Gauge *gauge = window->row[i].gauge;
        Noise noise = measurements->noise[gauge->spot.field];
        Placed placed;
        timeline_place(solver, gauge->spot.time, &placed);
        const double *error = NK_ROW(solver->measurement_error, first_measurement(solver) + i, 2);
        double known[KNOWN_SAMPLES] = {[KNOWN_BIAS] = error[0], [KNOWN_PEAK] = error[1]};
        timeline_know(solver, &placed, gauge, known);
        misfit[i] = measurements->value[first_measurement(solver) + i] - known[KNOWN_MEAN];
        bias[i] = COHERENT_SHARE * known[KNOWN_BIAS];
        double remainder =
            REMAINDER_MET * (known[KNOWN_PEAK] * known[KNOWN_PEAK] - bias[i] * bias[i]);
        solver->misfit[first_measurement(solver) + i] = (Misfit){misfit[i], bias[i], remainder};
        double sd = noise.parameter < 0 ? noise.sd : solver->equation->parameters[noise.parameter];
        if (!(sd > 0))
            return BAD_INPUT(NOWHERE, "the measurements' noise must be above 0, but '%s' is %g",
                             solver->equation->model->params.elements.name[noise.parameter], sd);
        double scale = solver->scale[gauge->spot.field];
        double freedom = placed.bridge.variance + 1e-8 * window->process.noise.at[0][0];
        precision[i] = 1 / (sd * sd + (noise.is_fitted ? 0 : remainder) +
                            solver->tally.gain * scale * scale * freedom);
        solver->tally.log_normaliser += log(2 * M_PI / precision[i]);
    }
    return STATUS_OK;
}

/* Sets `delta` to the posterior update for a misfit, and `residual` to the misfit that remains. */
static Status take_up(const Solver *solver, const double *misfit, double *left) {
    const Window *window = solver->window;
    size_t path = window_path_length(window);
    clear_doubles(solver->defect, path);
    clear_doubles(solver->pull, path);
    clear_doubles(solver->change, window_state_length(window));
    for (int i = 0; i < window->rows; i++)
        pull_by_row(window, i, misfit[i], solver->pull, 1);
    TRY(settle_solve(solver,
                     (Load){1, solver->defect, solver->pull, solver->change, MEASURED_TOLERANCE}));
    read_rows(window, window->rows, solver->change, 1, left);
    for (int i = 0; i < window->rows; i++)
        left[i] = misfit[i] - left[i];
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
static Status estimate_determinant(Solver *solver, double *noise, double *left) {
    int rows = solver->window->rows;
    for (int i = 0; i < rows; i++)
        noise[i] = draw_noise(solver, -1, i);
    TRY(take_up(solver, noise, left));
    solver->tally.log_normaliser -=
        rows *
        log(fmax(weighted_product(solver, noise, left) / weighted_product(solver, noise, noise),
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
        solver->tally.log_normaliser += i < inherited ? 2 * log(row[i]) : 0;
    }
    solver->tally.bias_bias += fmax(NK_ROW(gram, inherited, count)[inherited], 0);
    solver->tally.misfit_bias += NK_ROW(gram, inherited + 1, count)[inherited];
    solver->tally.misfit_misfit += NK_ROW(gram, inherited + 1, count)[inherited + 1];
    return gram;
}

/* Conditions the inherited covariance's factor, and updates the grid error and the mean along
 * it. */
static Status condition_inherited(Arena *arena, const Solver *solver, const double *gram,
                                  double *before) {
    const Window *window = solver->window;
    int count = spread_inherited(solver);
    int length = (int)window_state_length(window);
    double *state = ARENA_NEW(arena, double, length);
    cblas_dtrsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, count, length, 1,
                gram, count + 2, solver->edge_root, length);
    if (solver->samples > 0) {
        cblas_dtrsm(CblasRowMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, count,
                    window->rows, 1, gram, count + 2, before, window->rows);
        copy_doubles(solver->inherited_rows, before, (size_t)count * (size_t)window->rows);
    }
    for (int i = 0; i < 2; i++) {
        cblas_dgemv(CblasRowMajor, CblasTrans, count, length, 1, solver->edge_root, length,
                    NK_ROW(gram, count + i, count + 2), 1, 0, state, 1);
        TRY(spread_carry(solver, state, 1));
        add_doubles(i ? solver->mean : solver->bias, i ? 1 : -1 / COHERENT_SHARE, solver->change,
                    (size_t)length * ((size_t)window->steps + 1));
    }
    return STATUS_OK;
}

void measurements_correct(const Solver *solver, int sample, int column, int width, double *state) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    Arena arena = {0};
    double *left = ARENA_NEW(&arena, double, window->rows);
    for (int i = 0; i < window->rows; i++)
        left[i] =
            draw_noise(solver, sample, i) - read_row(window, i, solver->change + column, width);
    for (int k = 0; k < spread_inherited(solver); k++)
        add_doubles(state,
                    weighted_product(solver, NK_ROW(solver->inherited_rows, k, window->rows), left),
                    NK_ROW(solver->edge_root, k, length), length);
    arena_release(&arena);
}

static Status condition(Arena *arena, Solver *solver, int rows) {
    const Window *window = solver->window;
    size_t length = window_state_length(window);
    int inherited = spread_inherited(solver);
    double *before = arena_take(arena, (size_t)inherited + 3, (size_t)rows * sizeof(double));
    double *after = arena_take(arena, (size_t)inherited + 3, (size_t)rows * sizeof(double));
    double *bias = NK_ROW(before, inherited, rows);
    double *misfit = bias + rows;
    TRY(weigh_rows(solver, rows, bias, misfit));
    TRY(read_inherited(solver, rows, before));
    double log_determinant = solver->route->log_determinant;
    measurements_attach(solver);
    if (!settle_factor(solver, true))
        return FAILED(NOWHERE,
                      "the measurements after t = %.6g are too sharp to take in; raise "
                      "data.noise, or use solve.method scan",
                      window->start);
    solver->tally.log_normaliser += solver->route->log_determinant - log_determinant;
    if (!solver->route->variances)
        TRY(estimate_determinant(solver, misfit + rows, after));
    TRY(read_inherited(solver, rows, after));
    TRY(take_up(solver, bias, NK_ROW(after, inherited, rows)));
    add_doubles(solver->bias, -1 / COHERENT_SHARE, solver->change,
                length * ((size_t)window->steps + 1));
    TRY(take_up(solver, misfit, NK_ROW(after, inherited + 1, rows)));
    add_doubles(solver->mean, 1, solver->change, length * ((size_t)window->steps + 1));
    const double *gram = add_to_likelihood(arena, solver, inherited + 2, before, after);
    if (comm_any(!isfinite(solver->tally.misfit_misfit)))
        return FAILED(NOWHERE,
                      "a measurement after t = %.6g is too far from the solution to have a "
                      "likelihood; check the data",
                      window->start);
    TRY(inherited > 0 ? condition_inherited(arena, solver, gram, before) : STATUS_OK);
    window_tie(window, window->steps, NK_ROW(solver->mean, window->steps, length));
    return STATUS_OK;
}

Status measurements_take(Solver *solver) {
    int rows = find_rows(solver);
    Arena arena = {0};
    Status status = rows > 0 ? condition(&arena, solver, rows) : STATUS_OK;
    arena_release(&arena);
    return status;
}

double solver_misfit(const Solver *solver) {
    double multiple = solver_multiple(solver, 1);
    return (solver->tally.misfit_misfit -
            multiple * (2 * solver->tally.misfit_bias - multiple * solver->tally.bias_bias)) /
           fmax(solver->plan.measurements.count, 1);
}

double solver_log_likelihood(const Solver *solver) {
    double precision = 1 + solver->tally.bias_bias;
    return -0.5 * (solver->tally.misfit_misfit -
                   solver->tally.misfit_bias * solver->tally.misfit_bias / precision +
                   log(precision) + solver->tally.log_normaliser);
}
