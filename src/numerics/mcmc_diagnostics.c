#include "numerics/mcmc_diagnostics.h"

#include "base/sorting.h"
#include "base/statistics.h"
#include "kernel/lanes.h"

/* A chain that is still correlated at this lag has too small an ESS for its exact value to
 * matter. */
enum { MAX_LAG = 20000 };

/* The first and the second half of each chain, as `count` chains. */
typedef struct {
    int count, length;
    double *value;         /* [count][length] centred on each half's own mean */
    double within, pooled; /* the variances W and var+ of R-hat */
} SplitChains;

static SplitChains split_chains(Arena *arena, const double *score, int draws, int chains) {
    SplitChains halves = {2 * chains, draws / 2,
                          ARENA_NEW(arena, double, (size_t)draws *(size_t)chains), 0, 0};
    double *mean = ARENA_NEW(arena, double, halves.count);
    for (int half = 0; half < halves.count; half++) {
        const double *first = NK_ROW(score, half % 2 * (draws - halves.length), chains) + half / 2;
        MeanSd mean_sd = sample_mean_sd((Sample){first, (size_t)halves.length, (size_t)chains});
        for (int i = 0; i < halves.length; i++)
            NK_ROW(halves.value, half, halves.length)[i] = *NK_ROW(first, i, chains) - mean_sd.mean;
        mean[half] = mean_sd.mean;
        halves.within += mean_sd.sd * mean_sd.sd / halves.count;
    }
    double between = sample_mean_sd((Sample){mean, (size_t)halves.count, 1}).sd;
    halves.pooled = halves.within * (halves.length - 1) / halves.length + between * between;
    return halves;
}

static double autocorrelation(SplitChains halves, int lag) {
    double sum = 0;
    for (int half = 0; half < halves.count; half++) {
        const double *chain = NK_ROW(halves.value, half, halves.length);
        NK_SIMD_SUM (i, halves.length - lag, sum) {
            sum += chain[i] * chain[i + lag];
        }
    }
    return lag == 0 ? 1 : 1 - (halves.within - sum / halves.count / halves.length) / halves.pooled;
}

/* The ESS, with the autocorrelations truncated by Geyer's (1992) initial monotone sequence. */
static double geyer_ess(SplitChains halves) {
    double total = (double)halves.count * halves.length;
    double autocorrelation_time = -1;
    double pair_sum = INFINITY;
    for (int lag = 0; lag + 1 < halves.length && lag < MAX_LAG; lag += 2) {
        pair_sum = fmin(pair_sum, autocorrelation(halves, lag) + autocorrelation(halves, lag + 1));
        if (!(pair_sum > 0))
            break;
        autocorrelation_time += 2 * pair_sum;
    }
    return total / fmax(autocorrelation_time, 1 / log10(total));
}

const double *mcmc_normal_scores(Arena *arena, size_t count) {
    double *score = ARENA_NEW(arena, double, count);
    for (size_t i = 0; i < count / 2; i++) {
        score[i] = normal_quantile(((double)i + 0.5) / (double)count);
        score[count - 1 - i] = -score[i];
    }
    return score;
}

/* Gives each draw the normal score of its rank. Tied draws get that of their middle rank. */
static void rank_normalise(const IndexedValue *sorted, size_t count, const double *normal_score,
                           double *score) {
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && sorted[end].value == sorted[first].value)
            end++;
        for (size_t i = first; i < end; i++)
            score[sorted[i].index] =
                0.5 * (normal_score[(first + end - 1) / 2] + normal_score[(first + end) / 2]);
    }
}

/* Sets folded[count] to the distances from the median, sorted by merging outwards from it. */
static void fold(const IndexedValue *sorted, size_t count, IndexedValue *folded) {
    double median = sorted[count / 2].value;
    for (size_t i = 0, below = count / 2, above = count / 2; i < count; i++) {
        bool down = above == count ||
                    (below > 0 && median - sorted[below - 1].value < sorted[above].value - median);
        IndexedValue next = down ? sorted[--below] : sorted[above++];
        folded[i] = (IndexedValue){fabs(next.value - median), next.index};
    }
}

McmcDiagnostics mcmc_diagnose(const double *value, int draws, int chains,
                              const double *normal_score) {
    if (draws < 4)
        return (McmcDiagnostics){NAN, NAN};
    SCOPED_ARENA(arena);
    size_t count = (size_t)draws * (size_t)chains;
    double *score = ARENA_NEW(&arena, double, count);
    IndexedValue *sorted = ARENA_NEW(&arena, IndexedValue, count);
    IndexedValue *folded = ARENA_NEW(&arena, IndexedValue, count);
    for (size_t i = 0; i < count; i++)
        sorted[i] = (IndexedValue){value[i], i};
    sort_indexed(sorted, count);
    rank_normalise(sorted, count, normal_score, score);
    SplitChains bulk = split_chains(&arena, score, draws, chains);
    fold(sorted, count, folded);
    rank_normalise(folded, count, normal_score, score);
    SplitChains tails = split_chains(&arena, score, draws, chains);
    McmcDiagnostics diagnostics = {
        sqrt(fmax(bulk.pooled / bulk.within, tails.pooled / tails.within)),
        bulk.pooled > 0 ? geyer_ess(bulk) : NAN};
    return diagnostics;
}

static int cluster_end(Clusters clusters, int first) {
    int end = first;
    while (end < clusters.count && clusters.label[end] == clusters.label[first])
        end++;
    return end;
}

double clusters_effective_count(Clusters clusters) {
    double squares = 0;
    for (int first = 0, end = 0; first < clusters.count; first = end) {
        end = cluster_end(clusters, first);
        squares += pow((double)(end - first) / clusters.count, 2);
    }
    return 1 / squares;
}

double clusters_ess(Clusters clusters, const double *value) {
    MeanSd mean_sd = sample_mean_sd((Sample){value, (size_t)clusters.count, 1});
    double squares = 0;
    for (int first = 0, end = 0; first < clusters.count; first = end) {
        end = cluster_end(clusters, first);
        double sum = 0;
        for (int i = first; i < end; i++)
            sum += value[i] - mean_sd.mean;
        squares += pow(sum / clusters.count, 2);
    }
    /* The last factor corrects `squares` for being about the sample mean and not the true mean. */
    return mean_sd.sd * mean_sd.sd * (1 - 1 / clusters_effective_count(clusters)) / squares;
}
