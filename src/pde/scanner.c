#include "pde/scanner.h"

#include "base/doubles.h"
#include "comm/comm.h"

enum { SPAN_ON_A_GPU = 4 };

static int whole_parts(int count, int divisor) {
    return (count + divisor - 1) / divisor;
}

static int span_for(const Scanner *scanner, int level, int count) {
    if (scanner->backend->rows_per_batch > 0)
        return SPAN_ON_A_GPU;
    return level == 0 ? whole_parts(count, scanner->backend->workers) : count;
}

NkScanItems scan_items_create(Memory *memory, int count, int size, int width, double *map) {
    size_t rows = (size_t)count * (size_t)size;
    return (NkScanItems){map, DEVICE_ARRAY(memory, double, rows, width), map,
                         DEVICE_ARRAY(memory, double, rows, width)};
}

NkScanItems scan_items_with_maps(Memory *memory, int count, int size, int width, bool weighted) {
    size_t rows = (size_t)count * (size_t)size;
    NkScanItems items =
        scan_items_create(memory, count, size, width, DEVICE_ARRAY(memory, double, rows, size));
    items.weight = weighted ? DEVICE_ARRAY(memory, double, rows, size) : items.map;
    return items;
}

Scanner *scanner_create(Memory *memory, int size, int most_width, int most_items) {
    const Backend *backend = memory->backend;
    int width = most_width > size ? most_width : size;
    double room = backend->scratch_bytes / (double)(sizeof(double) * nk_scan_scratch(size, width));
    int teams = (int)fmax(1, fmin(room, most_items));
    Scanner *scanner = ARENA_NEW(memory->arena, Scanner, 1);
    *scanner = (Scanner){backend,
                         size,
                         teams,
                         (size_t)teams * nk_scan_scratch(size, width),
                         .ranks = scan_items_with_maps(memory, comm_size(), size, width, true),
                         .origin = scan_items_with_maps(memory, 1, size, width, false),
                         .totals = HOST_ARRAY(memory, double, comm_size() * size, width)};
    scanner->scratch = DEVICE_SCRATCH(memory, double, backend->workers, scanner->scratch_length);
    for (int level = 0, count = most_items; level == 0 || count > 1; level++) {
        count = backend->rows_per_batch > 0 ? whole_parts(count, SPAN_ON_A_GPU)
                : level == 0                ? (int)fmin(backend->workers, count)
                                            : 1;
        scanner->level[level] = scan_items_with_maps(memory, count, size, width, true);
    }
    return scanner;
}

/* A launch that is divided among the workers. One of `step` and `join` is NULL. */
typedef struct {
    const Scanner *scanner;
    const NkStepArgs *step;
    const NkJoinArgs *join;
    int tasks, width;
} Errand;

static void run_share(void *context, int worker, int batch) {
    const Errand *errand = context;
    const Scanner *scanner = errand->scanner;
    NkRange run =
        nk_piece(batch, whole_parts(errand->tasks, scanner->backend->workers), errand->tasks);
    NkScanTasks tasks = {run.first,      run.count,
                         scanner->size,  errand->width,
                         scanner->teams, NK_ROW(scanner->scratch, worker, scanner->scratch_length)};
    if (errand->step) {
        NkStepArgs args = *errand->step;
        args.tasks = tasks;
        launch_scan_step(scanner->backend, &args);
    } else {
        NkJoinArgs args = *errand->join;
        args.tasks = tasks;
        launch_scan_join(scanner->backend, &args);
    }
}

static void run_errand(Errand errand) {
    const Backend *backend = errand.scanner->backend;
    backend->run(backend, (int)fmin(backend->workers, errand.tasks), run_share, &errand);
}

void scanner_each_step(const Scanner *scanner, const NkStepArgs *args, int width) {
    run_errand((Errand){scanner, args, NULL, args->steps, width});
}

static void join(const Scanner *scanner, const Scan *scan, NkJoinArgs args, bool down) {
    args.kind = scan->kind;
    args.down = down;
    run_errand((Errand){scanner, NULL, &args, whole_parts(args.count, args.span), scan->width});
}

static void gather_totals(const Scanner *scanner, const Scan *scan, int place, const double *own,
                          double *all, int width) {
    const Backend *backend = scanner->backend;
    size_t length = (size_t)scanner->size * (size_t)width;
    clear_doubles(scanner->totals, length * (size_t)scan->ranks);
    if (scan->count > 0)
        backend->download(backend, NK_ROW(scanner->totals, place, length), own,
                          length * sizeof *own);
    comm_allreduce_sum(scanner->totals, length * (size_t)scan->ranks);
    backend->upload(backend, all, scanner->totals, length * (size_t)scan->ranks * sizeof *all);
}

/* Each rank joins the totals of the ranks before it. Returns that prefix, on the device. */
static double *scan_ranks(const Scanner *scanner, const Scan *scan, NkScanItems total) {
    int place = scan->reversed ? scan->ranks - 1 - comm_rank() : comm_rank();
    gather_totals(scanner, scan, place, total.map, scanner->ranks.map, scanner->size);
    gather_totals(scanner, scan, place, total.value, scanner->ranks.value, scan->width);
    if (scan->kind == NK_SCAN_FILTER)
        gather_totals(scanner, scan, place, total.weight, scanner->ranks.weight, scanner->size);
    if (scan->count == 0)
        return NULL;
    join(scanner, scan,
         (NkJoinArgs){.count = place + 1,
                      .span = place + 1,
                      .items = scanner->ranks,
                      .groups = scanner->origin},
         true);
    return NK_ROW(scanner->ranks.before, place, scanner->size * scan->width);
}

void scanner_scan(const Scanner *scanner, Scan scan) {
    NkJoinArgs rung[SCANNER_MAX_LEVELS];
    NkScanItems total = scan.items;
    int levels = 0;
    for (int count = scan.count; count > (levels > 0); levels++) {
        rung[levels] = (NkJoinArgs){.count = count,
                                    .span = span_for(scanner, levels, count),
                                    .items = total,
                                    .groups = scanner->level[levels]};
        total = scanner->level[levels];
        count = whole_parts(count, rung[levels].span);
        /* The grand total is needed only by other ranks. */
        if (count > 1 || scan.ranks > 1)
            join(scanner, &scan, rung[levels], false);
    }
    double *before = scan.ranks > 1 ? scan_ranks(scanner, &scan, total) : scanner->origin.before;
    if (levels > 0)
        rung[levels - 1].groups.before = before;
    while (levels-- > 0)
        join(scanner, &scan, rung[levels], true);
}
