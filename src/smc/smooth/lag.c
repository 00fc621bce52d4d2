#include "smc/smooth/lag.h"

#include "smc/smooth/smoothers.h"

enum { PILOTS = 8, MIN_PARTICLES = 1024, MAX_PARTICLES = 8192, MAX_LAG = 320 };

/* The pilots are not checkpointed, so on a long series they take only the first times. */
enum { MAX_TIMES = 4096 };

/* Times are judged in windows, so that a shift in one part of the data is not averaged away. */
enum { BLOCK = 32, WINDOW = 4 * BLOCK };

/* The root mean square shift of a field's means that may remain, in its sds. */
static const double TOLERANCE = 0.05;

/* A round of random numbers that no method reaches. */
static const uint32_t PILOT_ROUND = 0xD0000000U;

typedef struct {
    FilterBatch *filters;
    int fields;
    size_t length;      /* of one step summary */
    double *summary[2]; /* [PILOTS][BLOCK][length] at the lag, and at twice the lag */
    /* [fields][PILOTS] each pilot's shift times the sum of the others', summed over the window. The
     * pilots are independent, so their noise adds nothing to this on average. */
    double *product;
    int times;
} Pilots;

static void add_time(Pilots *pilots, int offset) {
    for (int field = 0; field < pilots->fields; field++) {
        double shift[PILOTS];
        double total = 0;
        double variance = 0;
        for (int i = 0; i < PILOTS; i++) {
            size_t start = (size_t)(i * BLOCK + offset) * pilots->length + NK_SUMMARY_HEADER +
                           (size_t)field * NK_MOMENTS;
            const double *at_lag = pilots->summary[0] + start;
            total += shift[i] = pilots->summary[1][start + NK_MEAN] - at_lag[NK_MEAN];
            variance += (at_lag[NK_VARIANCE] + pow(1e-9 * at_lag[NK_MEAN], 2)) / PILOTS;
        }
        for (int i = 0; variance > 0 && i < PILOTS; i++)
            NK_CELL(pilots->product, field, PILOTS, i) += shift[i] * (total - shift[i]) / variance;
    }
    pilots->times++;
}

/* Whether some field's mean square shift exceeds both the tolerance and three jackknife standard
 * errors. Starts the next window. */
static bool close_window(Pilots *pilots) {
    bool shifted = false;
    for (int field = 0; field < pilots->fields; field++) {
        MeanSd spread = sample_mean_sd((Sample){NK_ROW(pilots->product, field, PILOTS), PILOTS, 1});
        double square = spread.mean / ((PILOTS - 1) * pilots->times);
        double error = 2 * spread.sd / (sqrt(PILOTS) * (PILOTS - 2) * pilots->times);
        shifted |= square > fmax(TOLERANCE * TOLERANCE, 3 * error);
    }
    nk_fill(pilots->product, 0, pilots->fields * PILOTS);
    pilots->times = 0;
    return shifted;
}

static Status try_doubling(Inference *inference, int particles, int lag, bool *shifted) {
    SCOPED_ARENA(arena);
    int total_times = inference->series->length;
    int times = (int)fmin(total_times, MAX_TIMES);
    Pilots pilots = {
        filter_batch_create(&(Memory){.arena = &arena, .backend = inference->backend}, inference,
                            (FilterBatchShape){.count = PILOTS,
                                               .size = particles,
                                               .block_length = BLOCK,
                                               .depth = (int)fmin(2 * lag + BLOCK, total_times),
                                               .paths = particles}),
        .fields = inference->problem->model->state.elements.count,
        .length = nk_summary_length(problem_output_columns(inference->problem), 0)};
    FilterBatch *filters = pilots.filters;
    for (int i = 0; i < 2; i++)
        pilots.summary[i] = ARENA_NEW(&arena, double, pilots.length *PILOTS *BLOCK);
    pilots.product = ARENA_NEW(&arena, double, pilots.fields *PILOTS);
    filter_run_prepare(filters, PILOT_ROUND + (uint32_t)lag);
    *shifted = false;
    for (int first = 0, filtered = 0; first < times && !*shifted; first += BLOCK) {
        int end = (int)fmin(first + BLOCK, times);
        while (filtered < fmin(end + 2 * lag, total_times)) {
            int start = filtered;
            filtered = (int)fmin(start + BLOCK, fmin(end + 2 * lag, total_times));
            filter_batch_run(filters, KERNEL_bootstrap_filter, start, filtered);
        }
        TRY(filter_batch_gather_status(filters));
        if (filter_batch_any_lost(filters))
            return STATUS_OK;
        for (int i = 0; i < 2; i++) {
            filters->args.options.backward.lag = lag << i;
            filter_batch_run(filters, KERNEL_backward_pass, first, end);
            filter_batch_fetch(filters, filters->args.summary, BLOCK * pilots.length,
                               pilots.summary[i]);
        }
        for (int time_index = first; time_index < end; time_index++)
            add_time(&pilots, time_index - first);
        *shifted = (pilots.times == WINDOW || end == times) && close_window(&pilots);
    }
    return STATUS_OK;
}

Status lag_choose(const Inference *inference, int particles, int *lag) {
    Inference pilot = *inference;
    pilot.base_args.strict = false;
    int size = round_up_to_vector(fmin(fmax(particles / 10.0, MIN_PARTICLES), MAX_PARTICLES));
    int times = inference->series->length;
    for (bool shifted = true; shifted && *lag < times && *lag <= MAX_LAG;) {
        TRY(try_doubling(&pilot, size, *lag, &shifted));
        /* A lag beyond half of the series would shift too few means to show. */
        *lag = !shifted ? *lag : 4 * *lag < times ? 2 * *lag : times;
    }
    *lag = *lag > MAX_LAG ? 0 : *lag;
    return STATUS_OK;
}

const Smoother smoother_fixed_lag = {"fixed_lag", SMOOTHING_FIXED_LAG,
                                     .kernel_groups = KERNELS_BACKWARD};
