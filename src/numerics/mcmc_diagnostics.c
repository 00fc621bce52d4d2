#include "numerics/mcmc_diagnostics.h"

#include "base/sorting.h"
#include "base/statistics.h"
#include "kernel/lanes.h"

/* A chain that is still correlated at this lag has too small an ESS for its exact value to
 * matter. */
enum { LONGEST_LAG = 20000 };

/* The first and the second half of each chain, as `count` chains. */
typedef struct {
    int count, length;
    double *value;         /* [count][length] centred on each half's own mean */
    double within, pooled; /* the variances W and var+ of R-hat */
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

/* The ESS, with the autocorrelations truncated by Geyer's (1992) initial monotone sequence. */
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

const double *normal_scores(Arena *arena, size_t count) {
    double *score = ARENA_NEW(arena, double, count);
    for (size_t i = 0; i < count / 2; i++) {
        score[i] = normal_quantile(((double)i + 0.5) / (double)count);
        score[count - 1 - i] = -score[i];
    }
    return score;
}

/* Gives each draw the normal score of its rank. Tied draws get that of their middle rank. */
static void normalise(const Ranked *sorted, size_t count, const double *by_rank, double *score) {
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && sorted[end].value == sorted[first].value)
            end++;
        for (size_t i = first; i < end; i++)
            score[sorted[i].index] =
                0.5 * (by_rank[(first + end - 1) / 2] + by_rank[(first + end) / 2]);
    }
}

/* Sets folded[count] to the distances from the median, sorted by merging outwards from it. */
static void fold(const Ranked *sorted, size_t count, Ranked *folded) {
    double median = sorted[count / 2].value;
    for (size_t i = 0, below = count / 2, above = count / 2; i < count; i++) {
        bool down = above == count ||
                    (below > 0 && median - sorted[below - 1].value < sorted[above].value - median);
        Ranked next = down ? sorted[--below] : sorted[above++];
        folded[i] = (Ranked){fabs(next.value - median), next.index};
    }
}

Mixing chains_mixing(const double *value, int draws, int chains, const double *by_rank) {
    if (draws < 4)
        return (Mixing){NAN, NAN};
    Arena arena = {0};
    size_t count = (size_t)draws * (size_t)chains;
    double *score = ARENA_NEW(&arena, double, count);
    Ranked *sorted = ARENA_NEW(&arena, Ranked, count);
    Ranked *folded = ARENA_NEW(&arena, Ranked, count);
    for (size_t i = 0; i < count; i++)
        sorted[i] = (Ranked){value[i], i};
    sort_ranked(sorted, count);
    normalise(sorted, count, by_rank, score);
    Halves bulk = split(&arena, score, draws, chains);
    fold(sorted, count, folded);
    normalise(folded, count, by_rank, score);
    Halves tails = split(&arena, score, draws, chains);
    Mixing mixing = {sqrt(fmax(bulk.pooled / bulk.within, tails.pooled / tails.within)),
                     bulk.pooled > 0 ? effective_size(bulk) : NAN};
    arena_release(&arena);
    return mixing;
}

static int cluster_end(Clusters clusters, int first) {
    int end = first;
    while (end < clusters.count && clusters.label[end] == clusters.label[first])
        end++;
    return end;
}

double clusters_effective(Clusters clusters) {
    double squares = 0;
    for (int first = 0, end = 0; first < clusters.count; first = end) {
        end = cluster_end(clusters, first);
        squares += pow((double)(end - first) / clusters.count, 2);
    }
    return 1 / squares;
}

double clusters_effective_size(Clusters clusters, const double *value) {
    Spread spread = sample_spread((Sample){value, (size_t)clusters.count, 1});
    double squares = 0;
    for (int first = 0, end = 0; first < clusters.count; first = end) {
        end = cluster_end(clusters, first);
        double sum = 0;
        for (int i = first; i < end; i++)
            sum += value[i] - spread.mean;
        squares += pow(sum / clusters.count, 2);
    }
    /* The last factor corrects `squares` for being about the sample mean and not the true mean. */
    return spread.sd * spread.sd * (1 - 1 / clusters_effective(clusters)) / squares;
}
