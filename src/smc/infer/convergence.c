#include "smc/infer/convergence.h"

#include "base/arena.h"
#include "base/statistics.h"
#include "kernel/lanes.h"

/* A chain that remembers further back has too few effective draws for the figure to matter. */
enum { LONGEST_LAG = 20000 };

typedef struct {
    int count, length;
    double *value;         /* [count][length] each less its mean */
    double within, pooled; /* variances */
} Halves;

static Halves split(Arena *arena, const double *score, int draws, int chains) {
    Halves halves = {2 * chains, draws / 2, ARENA_NEW(arena, double, (size_t)draws *(size_t)chains),
                     0, 0};
    double *mean = ARENA_NEW(arena, double, halves.count);
    for (int half = 0; half < halves.count; half++) {
        const double *first = NK_ROW(score, half % 2 * (draws - halves.length), chains) + half / 2;
        Spread spread = sample_spread((Sample){first, (size_t)halves.length, (size_t)chains});
        for (int i = 0; i < halves.length; i++)
            NK_ROW(halves.value, half, halves.length)[i] = *NK_ROW(first, i, chains) - spread.mean;
        mean[half] = spread.mean;
        halves.within += spread.sd * spread.sd / halves.count;
    }
    double between = sample_spread((Sample){mean, (size_t)halves.count, 1}).sd;
    halves.pooled = halves.within * (halves.length - 1) / halves.length + between * between;
    return halves;
}

static double correlation(Halves halves, int lag) {
    double sum = 0;
    for (int half = 0; half < halves.count; half++) {
        const double *own = NK_ROW(halves.value, half, halves.length);
        NK_SIMD_SUM (i, halves.length - lag, sum) {
            sum += own[i] * own[i + lag];
        }
    }
    return lag == 0 ? 1 : 1 - (halves.within - sum / halves.count / halves.length) / halves.pooled;
}

/* Geyer's initial monotone sequence. */
static double effective_size(Halves halves) {
    double total = (double)halves.count * halves.length;
    double time = -1;
    double pair = INFINITY;
    for (int lag = 0; lag + 1 < halves.length && lag < LONGEST_LAG; lag += 2) {
        pair = fmin(pair, correlation(halves, lag) + correlation(halves, lag + 1));
        if (!(pair > 0))
            break;
        time += 2 * pair;
    }
    return total / fmax(time, 1 / log10(total));
}

Mixing chains_mixing(const double *value, int draws, int chains) {
    if (draws < 4)
        return (Mixing){NAN, NAN};
    Arena arena = {0};
    size_t count = (size_t)draws * (size_t)chains;
    double *score = ARENA_NEW(&arena, double, count);
    double *distance = ARENA_NEW(&arena, double, count);
    sample_normal_scores((Sample){value, count, 1}, score);
    Halves bulk = split(&arena, score, draws, chains);
    size_t middle = 0;
    for (size_t i = 0; i < count; i++)
        middle = fabs(score[i]) < fabs(score[middle]) ? i : middle;
    for (size_t i = 0; i < count; i++)
        distance[i] = fabs(value[i] - value[middle]);
    sample_normal_scores((Sample){distance, count, 1}, score);
    Halves tails = split(&arena, score, draws, chains);
    Mixing mixing = {sqrt(fmax(bulk.pooled / bulk.within, tails.pooled / tails.within)),
                     bulk.pooled > 0 ? effective_size(bulk) : NAN};
    arena_release(&arena);
    return mixing;
}
