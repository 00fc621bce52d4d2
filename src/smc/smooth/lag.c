#include "smc/smooth/lag.h"

#include "smc/filter/filter_run.h"

enum { PILOTS = 8, MIN_PARTICLES = 1024, MAX_PARTICLES = 8192, MAX_LAG = 320 };

/* The pilots are not checkpointed, so on a long series they take only the first times. */
enum { MAX_ROWS = 4096 };

/* Times are judged in windows, so that a shift in one part of the data is not averaged away. */
enum { STRETCH = 32, BLOCK = 4 * STRETCH };

/* The root mean square shift of a field's means that may remain, in its sds. */
static const double TOLERANCE = 0.05;

/* A round of random numbers that no method reaches. */
static const uint32_t PILOT_ROUND = 0xD0000000U;

typedef struct {
    FilterBatch *filters;
    int fields;
    size_t length;     /* of one step summary */
    double *sketch[2]; /* [PILOTS][BLOCK][length] at the lag, and at twice the lag */
    /* [fields][PILOTS] each pilot's shift times the sum of the others', summed over the window. The
     * pilots are independent, so their noise adds nothing to this on average. */
    double *product;
    int rows;
} Pilots;

static void add_row(Pilots *pilots, int offset) {
    for (int field = 0; field < pilots->fields; field++) {
        double shift[PILOTS];
        double total = 0;
        double variance = 0;
        for (int i = 0; i < PILOTS; i++) {
            size_t place = (size_t)(i * STRETCH + offset) * pilots->length + NK_SKETCH_HEAD +
                           (size_t)field * NK_MOMENTS;
            const double *near = pilots->sketch[0] + place;
            total += shift[i] = pilots->sketch[1][place + NK_MEAN] - near[NK_MEAN];
            variance += (near[NK_VARIANCE] + pow(1e-9 * near[NK_MEAN], 2)) / PILOTS;
        }
        for (int i = 0; variance > 0 && i < PILOTS; i++)
            NK_CELL(pilots->product, field, PILOTS, i) += shift[i] * (total - shift[i]) / variance;
    }
    pilots->rows++;
}

/* Whether some field's mean square shift exceeds both the tolerance and three jackknife standard
 * errors. Starts the next window. */
static bool close_block(Pilots *pilots) {
    bool moved = false;
    for (int field = 0; field < pilots->fields; field++) {
        Spread spread = sample_spread((Sample){NK_ROW(pilots->product, field, PILOTS), PILOTS, 1});
        double square = spread.mean / ((PILOTS - 1) * pilots->rows);
        double error = 2 * spread.sd / (sqrt(PILOTS) * (PILOTS - 2) * pilots->rows);
        moved |= square > fmax(TOLERANCE * TOLERANCE, 3 * error);
    }
    nk_fill(pilots->product, 0, pilots->fields * PILOTS);
    pilots->rows = 0;
    return moved;
}

static Status try_doubling(Arena *arena, Inference *inference, int particles, int lag,
                           bool *moved) {
    int all = inference->record->rows;
    int rows = (int)fmin(all, MAX_ROWS);
    Pilots pilots = {
        filter_batch_create(&(Memory){.arena = arena, .backend = inference->backend}, inference,
                            (FilterBatchShape){.count = PILOTS,
                                               .size = particles,
                                               .stretch = STRETCH,
                                               .depth = (int)fmin(2 * lag + STRETCH, all),
                                               .paths = particles}),
        .fields = inference->problem->model->state.elements.count,
        .length = nk_sketch_length(problem_columns(inference->problem), 0)};
    FilterBatch *filters = pilots.filters;
    for (int i = 0; i < 2; i++)
        pilots.sketch[i] = ARENA_NEW(arena, double, pilots.length *PILOTS *STRETCH);
    pilots.product = ARENA_NEW(arena, double, pilots.fields *PILOTS);
    filter_run_place(filters, PILOT_ROUND + (uint32_t)lag);
    *moved = false;
    for (int first = 0, filtered = 0; first < rows && !*moved; first += STRETCH) {
        int end = (int)fmin(first + STRETCH, rows);
        while (filtered < fmin(end + 2 * lag, all)) {
            int start = filtered;
            filtered = (int)fmin(start + STRETCH, fmin(end + 2 * lag, all));
            filter_batch_run(filters, KERNEL_bootstrap_filter, start, filtered);
        }
        TRY(filter_batch_gather_status(filters));
        if (filter_batch_any_lost(filters))
            return STATUS_OK;
        for (int i = 0; i < 2; i++) {
            filters->args.lag = lag << i;
            filter_batch_run(filters, KERNEL_backward_pass, first, end);
            filter_batch_fetch(filters, filters->args.sketch, STRETCH * pilots.length,
                               pilots.sketch[i]);
        }
        for (int row = first; row < end; row++)
            add_row(&pilots, row - first);
        *moved = (pilots.rows == BLOCK || end == rows) && close_block(&pilots);
    }
    return STATUS_OK;
}

Status lag_choose(const Inference *inference, int particles, int *lag) {
    Inference pilot = *inference;
    pilot.common.strict = false;
    int size = whole_vectors(fmin(fmax(particles / 10.0, MIN_PARTICLES), MAX_PARTICLES));
    int rows = inference->record->rows;
    for (bool moved = true; moved && *lag < rows && *lag <= MAX_LAG;) {
        Arena arena = {0};
        Status status = try_doubling(&arena, &pilot, size, *lag, &moved);
        arena_release(&arena);
        TRY(status);
        /* A lag beyond half of the series would shift too few means to show. */
        *lag = !moved ? *lag : 4 * *lag < rows ? 2 * *lag : rows;
    }
    *lag = *lag > MAX_LAG ? 0 : *lag;
    return STATUS_OK;
}
