/* The scan solver: the host's side of the square-root smoother in kernel/pde/scan.h. Each rank has
 * a segment of the steps on its back end. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "kernel/linalg/small_dense.h"
#include "pde/linear_solver.h"
#include "pde/scanner.h"

typedef struct {
    LinearSolver linear;
    const Window *window;
    const Backend *backend;
    Scanner *scanner;
    NkScanStepArgs args;
    /* On the device; `args` points to them when they are in use. */
    double *measurement_factor, *forcing;
    /* A state's length; this rank's first step; the ranks that have steps. */
    int size, first, ranks;
    double *staging;
} ScanSolver;

static void upload(const ScanSolver *scan, double *device, const double *host, size_t count) {
    scan->backend->upload(scan->backend, device, host, count * sizeof *host);
}

static void download(const ScanSolver *scan, double *host, const double *device, size_t count) {
    scan->backend->download(scan->backend, host, device, count * sizeof *host);
}

/* Uploads small x I, the Kronecker product over the unknowns. If `scaled`, each unknown's rows are
 * multiplied by its prior's scale. */
static void upload_kronecker(const ScanSolver *scan, double *device, const SmallMatrix *small,
                             bool scaled) {
    const Window *window = scan->window;
    int unknowns = window->mesh->size;
    clear_doubles(scan->staging, (size_t)scan->size * (size_t)scan->size);
    for (int row = 0; row < scan->size; row++)
        for (int part = 0; part < window->process.parts; part++)
            NK_CELL(scan->staging, row, scan->size, part * unknowns + row % unknowns) =
                small->at[row / unknowns][part] /
                (scaled ? sqrt(window->weight[row % unknowns]) : 1);
    upload(scan, device, scan->staging, (size_t)scan->size * (size_t)scan->size);
}

static void dense_jacobian(const Window *window, int step, double *matrix) {
    const Jacobian *jacobian = window->jacobian;
    for (int i = 0; i < jacobian->entries; i++)
        NK_CELL(matrix, jacobian->row[i], window->mesh->size, jacobian->column[i]) =
            window_jacobian(window, step)[i];
}

/* A rank-one update of a lower triangular factor, by Givens rotations. The measurement rows'
 * precision is singular, so a Cholesky factorisation would lose half the digits. */
static void givens_update(double *lower, double *column, int size) {
    for (int j = 0; j < size; j++) {
        double norm = hypot(NK_ROW(lower, j, size)[j], column[j]);
        if (column[j] == 0)
            continue;
        double cosine = NK_ROW(lower, j, size)[j] / norm;
        double sine = column[j] / norm;
        for (int i = j; i < size; i++) {
            double *element = NK_ROW(lower, i, size) + j;
            double rotated = cosine * *element + sine * column[i];
            column[i] = cosine * column[i] - sine * *element;
            *element = rotated;
        }
    }
}

static void fill_measurement_factor(const Window *window, int step, double *matrix) {
    int unknowns = window->mesh->size;
    double *column = window->jacobian->equation->scratch;
    for (int r = window_first_row(window, step); r < window_first_row(window, step + 1); r++) {
        MeasurementRow row = window->row[r];
        clear_doubles(column, (size_t)unknowns);
        observation_add_adjoint(row.op, sqrt(row.precision) * row.coefficient, column, 1);
        givens_update(matrix, column, unknowns);
    }
}

static void upload_steps(const ScanSolver *scan, double *device,
                         void (*fill)(const Window *, int step, double *matrix)) {
    size_t length = (size_t)scan->args.unknowns * (size_t)scan->args.unknowns;
    clear_doubles(scan->staging, length * (size_t)scan->args.steps);
    for (int i = 0; i < scan->args.steps; i++)
        fill(scan->window, scan->first + i, NK_ROW(scan->staging, i, length));
    upload(scan, device, scan->staging, length * (size_t)scan->args.steps);
}

static void run_scan(const ScanSolver *scan, NkScanKind kind, NkScanElements elements, int width,
                     bool reversed) {
    scanner_scan(scan->scanner,
                 (Scan){kind, elements, scan->args.steps, width, scan->ranks, reversed});
}

/* All-gathers rows[steps + 1][length], except the first, from each rank's device. */
static void gather_steps(const ScanSolver *scan, double *rows, const double *device,
                         size_t length) {
    size_t all = length * (size_t)scan->window->steps;
    clear_doubles(rows + length, all);
    download(scan, NK_ROW(rows, scan->first, length), device, length * (size_t)scan->args.steps);
    comm_allreduce_sum(rows + length, all);
}

static void partition_steps(ScanSolver *scan) {
    int64_t steps = scan->window->steps;
    int ranks = scan->ranks = (int)fmin(comm_size(), (double)steps);
    bool working = comm_rank() < ranks;
    scan->first = working ? 1 + (int)(steps * comm_rank() / ranks) : 1;
    scan->args.steps = working ? 1 + (int)(steps * (comm_rank() + 1) / ranks) - scan->first : 0;
    scan->args.ends_window = comm_rank() == ranks - 1;
}

static bool factor(LinearSolver *linear) {
    ScanSolver *scan = (ScanSolver *)linear;
    const Window *window = scan->window;
    NkScanStepArgs *args = &scan->args;
    partition_steps(scan);
    upload_kronecker(scan, args->transition, &window->process.transition, false);
    upload_kronecker(scan, args->noise_cholesky, &window->process.noise_cholesky, true);
    upload_steps(scan, args->step_jacobian, dense_jacobian);
    args->measurement_factor = window->rows > 0 ? scan->measurement_factor : NULL;
    if (args->measurement_factor)
        upload_steps(scan, args->measurement_factor, fill_measurement_factor);
    scanner_each_step(scan->scanner, *args, NK_MAKE_ELEMENTS, scan->size);
    run_scan(scan, NK_SCAN_FILTER, args->forward, scan->size, false);
    scanner_each_step(scan->scanner, *args, NK_MAKE_GAINS, scan->size);
    download(scan, scan->staging, args->log_determinant, (size_t)args->steps);
    linear->log_determinant = 0;
    for (int i = 0; i < args->steps; i++)
        linear->log_determinant += scan->staging[i];
    comm_allreduce_sum(&linear->log_determinant, 1);
    return isfinite(linear->log_determinant);
}

static bool solve(LinearSolver *linear, WindowRhs rhs) {
    ScanSolver *scan = (ScanSolver *)linear;
    NkScanStepArgs *args = &scan->args;
    size_t length = (size_t)scan->size * (size_t)rhs.width;
    upload(scan, args->path, NK_ROW(rhs.defect, scan->first, length), length * (size_t)args->steps);
    args->forcing = rhs.forcing ? scan->forcing : NULL;
    if (rhs.forcing)
        upload(scan, args->forcing, NK_ROW(rhs.forcing, scan->first, length),
               length * (size_t)args->steps);
    scanner_each_step(scan->scanner, *args, NK_MAKE_FILTER_OFFSETS, rhs.width);
    run_scan(scan, NK_SCAN_MEANS, args->forward_means, rhs.width, false);
    scanner_each_step(scan->scanner, *args, NK_MAKE_SMOOTHER_OFFSETS, rhs.width);
    run_scan(scan, NK_SCAN_MEANS, args->backward_means, rhs.width, true);
    scanner_each_step(scan->scanner, *args, NK_MAKE_MEANS, rhs.width);
    gather_steps(scan, rhs.delta, args->path, length);
    return true;
}

static const double *free_row(const ScanSolver *scan, const double *lower, int index) {
    return NK_ROW(lower, window_free_index(scan->window, index), scan->size);
}

static bool variances(LinearSolver *linear, double *variance, double *last) {
    ScanSolver *scan = (ScanSolver *)linear;
    NkScanStepArgs *args = &scan->args;
    run_scan(scan, NK_SCAN_FACTORS, args->backward, scan->size, true);
    scanner_each_step(scan->scanner, *args, NK_MAKE_VARIANCES, scan->size);
    gather_steps(scan, variance, args->variance, (size_t)args->unknowns);
    if (!last)
        return true;
    size_t square = (size_t)scan->size * (size_t)scan->size;
    clear_doubles(scan->staging, square);
    if (args->ends_window)
        download(scan, scan->staging, NK_ROW(args->forward.value, args->steps - 1, square), square);
    comm_allreduce_sum(scan->staging, square);
    int free_size = scan->size - args->unknowns;
    for (int i = 0; i < free_size; i++)
        for (int j = 0; j < free_size; j++)
            NK_CELL(last, i, free_size, j) = nk_dot(free_row(scan, scan->staging, i),
                                                    free_row(scan, scan->staging, j), scan->size);
    return true;
}

LinearSolver *scan_solver_create(Memory *memory, LinearSolverPlan plan) {
    int unknowns = plan.window->mesh->size;
    int size = (int)window_state_length(plan.window);
    int steps = (plan.max_steps + comm_size() - 1) / comm_size();
    size_t square = (size_t)unknowns * (size_t)unknowns;
    size_t paths = (size_t)size * (size_t)plan.max_width;
    ScanSolver *scan = ARENA_NEW(memory->arena, ScanSolver, 1);
    *scan = (ScanSolver){
        .linear = {.factor = factor, .solve = solve, .variances = variances},
        .window = plan.window,
        .backend = memory->backend,
        .scanner = scanner_create(memory, size, plan.max_width, steps),
        .args = {.unknowns = unknowns,
                 .transition = DEVICE_ARRAY(memory, double, size, size),
                 .noise_cholesky = DEVICE_ARRAY(memory, double, size, size),
                 .step_jacobian = DEVICE_ARRAY(memory, double, steps, square),
                 .forward = scanner_elements_with_maps(memory, steps, size, size, true),
                 .backward = scanner_elements_with_maps(memory, steps, size, size, false),
                 .log_determinant = DEVICE_ARRAY(memory, double, steps, 1),
                 .path = DEVICE_ARRAY(memory, double, steps, paths),
                 .variance = DEVICE_ARRAY(memory, double, steps, unknowns)},
        .measurement_factor = DEVICE_ARRAY(memory, double, plan.max_rows > 0 ? steps : 0, square),
        .forcing = DEVICE_ARRAY(memory, double, steps, paths),
        .size = size,
        .staging =
            HOST_ARRAY(memory, double, fmax(steps, PROCESS_MAX_PARTS * PROCESS_MAX_PARTS), square)};
    scan->args.forward_means =
        scanner_elements(memory, steps, size, plan.max_width, scan->args.forward.map);
    scan->args.backward_means =
        scanner_elements(memory, steps, size, plan.max_width, scan->args.backward.map);
    return &scan->linear;
}
