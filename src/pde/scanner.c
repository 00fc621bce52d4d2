#include "pde/scanner.h"

#include "base/doubles.h"
#include "comm/comm.h"

enum { GPU_GROUP_SIZE = 4 };

static int divide_up(int count, int divisor) {
    return (count + divisor - 1) / divisor;
}

static int group_size_for(const Scanner *scanner, int level, int count) {
    if (scanner->backend->rows_per_batch > 0)
        return GPU_GROUP_SIZE;
    return level == 0 ? divide_up(count, scanner->backend->workers) : count;
}

NkScanElements scanner_elements(Memory *memory, int count, int size, int width, double *map) {
    size_t rows = (size_t)count * (size_t)size;
    return (NkScanElements){map, DEVICE_ARRAY(memory, double, rows, width), map,
                            DEVICE_ARRAY(memory, double, rows, width)};
}

NkScanElements scanner_elements_with_maps(Memory *memory, int count, int size, int width,
                                          bool has_information) {
    size_t rows = (size_t)count * (size_t)size;
    NkScanElements elements =
        scanner_elements(memory, count, size, width, DEVICE_ARRAY(memory, double, rows, size));
    elements.information =
        has_information ? DEVICE_ARRAY(memory, double, rows, size) : elements.map;
    return elements;
}

Scanner *scanner_create(Memory *memory, int size, int max_width, int max_elements) {
    const Backend *backend = memory->backend;
    int width = max_width > size ? max_width : size;
    double max_teams =
        backend->scratch_bytes / (double)(sizeof(double) * nk_scan_scratch(size, width));
    int teams = (int)fmax(1, fmin(max_teams, max_elements));
    Scanner *scanner = ARENA_NEW(memory->arena, Scanner, 1);
    *scanner =
        (Scanner){backend,
                  size,
                  teams,
                  (size_t)teams * nk_scan_scratch(size, width),
                  .rank_totals = scanner_elements_with_maps(memory, comm_size(), size, width, true),
                  .origin = scanner_elements_with_maps(memory, 1, size, width, false),
                  .staging = HOST_ARRAY(memory, double, comm_size() * size, width)};
    scanner->scratch = DEVICE_SCRATCH(memory, double, backend->workers, scanner->scratch_length);
    for (int level = 0, count = max_elements; level == 0 || count > 1; level++) {
        count = backend->rows_per_batch > 0 ? divide_up(count, GPU_GROUP_SIZE)
                : level == 0                ? (int)fmin(backend->workers, count)
                                            : 1;
        scanner->level[level] = scanner_elements_with_maps(memory, count, size, width, true);
    }
    return scanner;
}

/* A launch that is divided among the workers. One of `step` and `join` is NULL. */
typedef struct {
    const Scanner *scanner;
    const NkScanStepArgs *step;
    const NkScanJoinArgs *join;
    int tasks, width;
} LaunchContext;

static void launch_batch(void *context, int worker, int batch) {
    const LaunchContext *launch = context;
    const Scanner *scanner = launch->scanner;
    NkRange range =
        nk_subrange(batch, divide_up(launch->tasks, scanner->backend->workers), launch->tasks);
    NkScanTasks tasks = {range.first,    range.count,
                         scanner->size,  launch->width,
                         scanner->teams, NK_ROW(scanner->scratch, worker, scanner->scratch_length)};
    if (launch->step) {
        NkScanStepArgs args = *launch->step;
        args.tasks = tasks;
        launch_scan_step(scanner->backend, &args);
    } else {
        NkScanJoinArgs args = *launch->join;
        args.tasks = tasks;
        launch_scan_join(scanner->backend, &args);
    }
}

static void launch_on_workers(LaunchContext launch) {
    const Backend *backend = launch.scanner->backend;
    backend->run(backend, (int)fmin(backend->workers, launch.tasks), launch_batch, &launch);
}

void scanner_each_step(const Scanner *scanner, NkScanStepArgs args, NkScanStage stage, int width) {
    args.stage = stage;
    launch_on_workers((LaunchContext){scanner, &args, NULL, args.steps, width});
}

static void join(const Scanner *scanner, const Scan *scan, NkScanJoinArgs args, bool down_sweep) {
    args.kind = scan->kind;
    args.down_sweep = down_sweep;
    launch_on_workers(
        (LaunchContext){scanner, NULL, &args, divide_up(args.count, args.group_size), scan->width});
}

static void gather_totals(const Scanner *scanner, const Scan *scan, int order, const double *local,
                          double *all, int width) {
    const Backend *backend = scanner->backend;
    size_t length = (size_t)scanner->size * (size_t)width;
    clear_doubles(scanner->staging, length * (size_t)scan->ranks);
    if (scan->count > 0)
        backend->download(backend, NK_ROW(scanner->staging, order, length), local,
                          length * sizeof *local);
    comm_allreduce_sum(scanner->staging, length * (size_t)scan->ranks);
    backend->upload(backend, all, scanner->staging, length * (size_t)scan->ranks * sizeof *all);
}

/* Each rank joins the totals of the ranks before it. Returns that prefix, on the device. */
static double *scan_ranks(const Scanner *scanner, const Scan *scan, NkScanElements total) {
    int order = scan->reversed ? scan->ranks - 1 - comm_rank() : comm_rank();
    gather_totals(scanner, scan, order, total.map, scanner->rank_totals.map, scanner->size);
    gather_totals(scanner, scan, order, total.value, scanner->rank_totals.value, scan->width);
    if (scan->kind == NK_SCAN_FILTER)
        gather_totals(scanner, scan, order, total.information, scanner->rank_totals.information,
                      scanner->size);
    if (scan->count == 0)
        return NULL;
    join(scanner, scan,
         (NkScanJoinArgs){.count = order + 1,
                          .group_size = order + 1,
                          .elements = scanner->rank_totals,
                          .groups = scanner->origin},
         true);
    return NK_ROW(scanner->rank_totals.prefix, order, scanner->size * scan->width);
}

void scanner_scan(const Scanner *scanner, Scan scan) {
    NkScanJoinArgs level_args[SCANNER_MAX_LEVELS];
    NkScanElements total = scan.elements;
    int levels = 0;
    for (int count = scan.count; count > (levels > 0); levels++) {
        level_args[levels] = (NkScanJoinArgs){.count = count,
                                              .group_size = group_size_for(scanner, levels, count),
                                              .elements = total,
                                              .groups = scanner->level[levels]};
        total = scanner->level[levels];
        count = divide_up(count, level_args[levels].group_size);
        /* The grand total is needed only by other ranks. */
        if (count > 1 || scan.ranks > 1)
            join(scanner, &scan, level_args[levels], false);
    }
    double *prefix = scan.ranks > 1 ? scan_ranks(scanner, &scan, total) : scanner->origin.prefix;
    if (levels > 0)
        level_args[levels - 1].groups.prefix = prefix;
    while (levels-- > 0)
        join(scanner, &scan, level_args[levels], true);
}
