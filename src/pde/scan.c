/* The scan solver: the host's side of the square-root smoother in kernel/pde/scan.h. Each rank has
 * a segment of the steps on its back end. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "kernel/linalg/algebra.h"
#include "pde/linear_solver.h"
#include "pde/scanner.h"

typedef struct {
    LinearSolver route;
    const Window *window;
    const Backend *backend;
    Scanner *scanner;
    NkStepArgs args;
    double *measured, *pull; /* on the device; `args` points to them when they are in use */
    /* A state's length; this rank's first step; the ranks that have steps. */
    int size, first, ranks;
    double *staging;
} ScanRoute;

static void upload(const ScanRoute *scan, double *device, const double *host, size_t count) {
    scan->backend->upload(scan->backend, device, host, count * sizeof *host);
}

static void download(const ScanRoute *scan, double *host, const double *device, size_t count) {
    scan->backend->download(scan->backend, host, device, count * sizeof *host);
}

/* Uploads small x I, the Kronecker product over the unknowns. If `scaled`, each unknown's rows are
 * multiplied by its prior's scale. */
static void upload_kronecker(const ScanRoute *scan, double *device, const Small *small,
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

static void dense_slope(const Window *window, int step, double *matrix) {
    const Jacobian *jacobian = window->jacobian;
    for (int i = 0; i < jacobian->entries; i++)
        NK_CELL(matrix, jacobian->row[i], window->mesh->size, jacobian->column[i]) =
            window_slope(window, step)[i];
}

/* A rank-one update of a lower triangular factor, by Givens rotations. The measurement rows'
 * precision is singular, so a Cholesky factorisation would lose half the digits. */
static void add_to_root(double *root, double *column, int size) {
    for (int j = 0; j < size; j++) {
        double norm = hypot(NK_ROW(root, j, size)[j], column[j]);
        if (column[j] == 0)
            continue;
        double cosine = NK_ROW(root, j, size)[j] / norm;
        double sine = column[j] / norm;
        for (int i = j; i < size; i++) {
            double *element = NK_ROW(root, i, size) + j;
            double turned = cosine * *element + sine * column[i];
            column[i] = cosine * column[i] - sine * *element;
            *element = turned;
        }
    }
}

static void measured_root(const Window *window, int step, double *matrix) {
    int unknowns = window->mesh->size;
    double *column = window->jacobian->equation->spare;
    for (int r = window_first_row(window, step); r < window_first_row(window, step + 1); r++) {
        Row row = window->row[r];
        clear_doubles(column, (size_t)unknowns);
        gauge_spread(row.gauge, sqrt(row.precision) * row.lever, column, 1);
        add_to_root(matrix, column, unknowns);
    }
}

static void upload_steps(const ScanRoute *scan, double *device,
                         void (*fill)(const Window *, int step, double *matrix)) {
    size_t length = (size_t)scan->args.unknowns * (size_t)scan->args.unknowns;
    clear_doubles(scan->staging, length * (size_t)scan->args.steps);
    for (int i = 0; i < scan->args.steps; i++)
        fill(scan->window, scan->first + i, NK_ROW(scan->staging, i, length));
    upload(scan, device, scan->staging, length * (size_t)scan->args.steps);
}

static void each_step(ScanRoute *scan, NkScanStage stage, int width) {
    scan->args.stage = stage;
    scanner_each_step(scan->scanner, &scan->args, width);
}

static void run_scan(const ScanRoute *scan, NkScanKind kind, NkScanItems items, int width,
                     bool reversed) {
    scanner_scan(scan->scanner,
                 (Scan){kind, items, scan->args.steps, width, scan->ranks, reversed});
}

/* All-gathers rows[steps + 1][length], except the first, from each rank's device. */
static void gather_steps(const ScanRoute *scan, double *rows, const double *device, size_t length) {
    size_t all = length * (size_t)scan->window->steps;
    clear_doubles(rows + length, all);
    download(scan, NK_ROW(rows, scan->first, length), device, length * (size_t)scan->args.steps);
    comm_allreduce_sum(rows + length, all);
}

static void deal_steps(ScanRoute *scan) {
    int64_t steps = scan->window->steps;
    int ranks = scan->ranks = (int)fmin(comm_size(), (double)steps);
    bool working = comm_rank() < ranks;
    scan->first = working ? 1 + (int)(steps * comm_rank() / ranks) : 1;
    scan->args.steps = working ? 1 + (int)(steps * (comm_rank() + 1) / ranks) - scan->first : 0;
    scan->args.ends_window = comm_rank() == ranks - 1;
}

static bool factor(LinearSolver *route) {
    ScanRoute *scan = (ScanRoute *)route;
    const Window *window = scan->window;
    NkStepArgs *args = &scan->args;
    deal_steps(scan);
    upload_kronecker(scan, args->transition, &window->process.transition, false);
    upload_kronecker(scan, args->noise_root, &window->process.noise_root, true);
    upload_steps(scan, args->slope, dense_slope);
    args->measured = window->rows > 0 ? scan->measured : NULL;
    if (args->measured)
        upload_steps(scan, args->measured, measured_root);
    each_step(scan, NK_MAKE_ELEMENTS, scan->size);
    run_scan(scan, NK_SCAN_FILTER, args->forward, scan->size, false);
    each_step(scan, NK_MAKE_GAINS, scan->size);
    download(scan, scan->staging, args->log_determinant, (size_t)args->steps);
    route->log_determinant = 0;
    for (int i = 0; i < args->steps; i++)
        route->log_determinant += scan->staging[i];
    comm_allreduce_sum(&route->log_determinant, 1);
    return isfinite(route->log_determinant);
}

static bool solve(LinearSolver *route, Load load) {
    ScanRoute *scan = (ScanRoute *)route;
    NkStepArgs *args = &scan->args;
    size_t length = (size_t)scan->size * (size_t)load.width;
    upload(scan, args->path, NK_ROW(load.defect, scan->first, length),
           length * (size_t)args->steps);
    args->pull = load.pull ? scan->pull : NULL;
    if (load.pull)
        upload(scan, args->pull, NK_ROW(load.pull, scan->first, length),
               length * (size_t)args->steps);
    each_step(scan, NK_MAKE_OFFSETS, load.width);
    run_scan(scan, NK_SCAN_MEANS, args->offsets, load.width, false);
    each_step(scan, NK_MAKE_RETURNS, load.width);
    run_scan(scan, NK_SCAN_MEANS, args->returns, load.width, true);
    each_step(scan, NK_MAKE_MEANS, load.width);
    gather_steps(scan, load.change, args->path, length);
    return true;
}

static const double *free_row(const ScanRoute *scan, const double *root, int index) {
    return NK_ROW(root, window_free_place(scan->window, index), scan->size);
}

static bool variances(LinearSolver *route, double *variance, double *last) {
    ScanRoute *scan = (ScanRoute *)route;
    NkStepArgs *args = &scan->args;
    run_scan(scan, NK_SCAN_ROOTS, args->backward, scan->size, true);
    each_step(scan, NK_MAKE_VARIANCES, scan->size);
    gather_steps(scan, variance, args->variance, (size_t)args->unknowns);
    if (!last)
        return true;
    size_t square = (size_t)scan->size * (size_t)scan->size;
    clear_doubles(scan->staging, square);
    if (args->ends_window)
        download(scan, scan->staging, NK_ROW(args->forward.value, args->steps - 1, square), square);
    comm_allreduce_sum(scan->staging, square);
    int free = scan->size - args->unknowns;
    for (int i = 0; i < free; i++)
        for (int j = 0; j < free; j++)
            NK_CELL(last, i, free, j) = nk_dot(free_row(scan, scan->staging, i),
                                               free_row(scan, scan->staging, j), scan->size);
    return true;
}

LinearSolver *scan_route_create(Memory *memory, LinearSolverPlan plan) {
    int unknowns = plan.window->mesh->size;
    int size = (int)window_state_length(plan.window);
    int steps = (plan.most_steps + comm_size() - 1) / comm_size();
    size_t square = (size_t)unknowns * (size_t)unknowns;
    size_t paths = (size_t)size * (size_t)plan.most_width;
    ScanRoute *scan = ARENA_NEW(memory->arena, ScanRoute, 1);
    *scan = (ScanRoute){
        .route = {.factor = factor, .solve = solve, .variances = variances},
        .window = plan.window,
        .backend = memory->backend,
        .scanner = scanner_create(memory, size, plan.most_width, steps),
        .args = {.unknowns = unknowns,
                 .transition = DEVICE_ARRAY(memory, double, size, size),
                 .noise_root = DEVICE_ARRAY(memory, double, size, size),
                 .slope = DEVICE_ARRAY(memory, double, steps, square),
                 .forward = scan_items_with_maps(memory, steps, size, size, true),
                 .backward = scan_items_with_maps(memory, steps, size, size, false),
                 .log_determinant = DEVICE_ARRAY(memory, double, steps, 1),
                 .path = DEVICE_ARRAY(memory, double, steps, paths),
                 .variance = DEVICE_ARRAY(memory, double, steps, unknowns)},
        .measured = DEVICE_ARRAY(memory, double, plan.most_rows > 0 ? steps : 0, square),
        .pull = DEVICE_ARRAY(memory, double, steps, paths),
        .size = size,
        .staging =
            HOST_ARRAY(memory, double, fmax(steps, PROCESS_MAX_PARTS * PROCESS_MAX_PARTS), square)};
    scan->args.offsets =
        scan_items_create(memory, steps, size, plan.most_width, scan->args.forward.map);
    scan->args.returns =
        scan_items_create(memory, steps, size, plan.most_width, scan->args.backward.map);
    return &scan->route;
}
