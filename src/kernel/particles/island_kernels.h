/* The kernels of the SMC loop over trajectories: resampling within islands, and the weights of the
 * centred score-function gradient. */
#ifndef NK_PARTICLES_ISLAND_KERNELS_H
#define NK_PARTICLES_ISLAND_KERNELS_H

#include "kernel/particles/resampling_schemes.h"

/* The summary of an island's weights that other islands need. */
typedef struct {
    double log_mean; /* log of the mean weight */
    double ess;      /* as a fraction of the island's size; 1 if all weights are zero */
} NkWeightStatistics;

/* Sets weight[count] to the normalised weights, or to zeros if all weights are zero. */
NESTOR_INLINE NkWeightStatistics nk_normalise_weights(const double *log_weight, double *weight,
                                                      int count) {
    double max = -DBL_MAX;
    NK_LANES_MAX (i, count, max) {
        max = log_weight[i] > max ? log_weight[i] : max;
    }
    double total = 0;
    double squares = 0;
    NK_LANES_SUM (i, count, total, squares) {
        weight[i] = nestor_exp_weight(log_weight[i] - max);
        total += weight[i];
        squares += weight[i] * weight[i];
    }
    double divisor = total > 0 ? total : 1;
    NK_LANES (i, count) {
        weight[i] /= divisor;
    }
    NkWeightStatistics statistics = {max + log(total / count),
                                     total > 0 ? total * total / (squares * count) : 1};
    return statistics;
}

typedef struct {
    NkBatch batch;
    const double *log_weight;       /* [rows] */
    double *weight;                 /* [rows] scratch */
    NkWeightStatistics *statistics; /* [islands] out */
} NkWeightStatisticsArgs;

NESTOR_INLINE void nk_weight_statistics(const NkWeightStatisticsArgs *args, int island) {
    int size = args->batch.island_size;
    NkWeightStatistics statistics = nk_normalise_weights(NK_ROW(args->log_weight, island, size),
                                                         NK_ROW(args->weight, island, size), size);
    if (nk_is_leader())
        args->statistics[island] = statistics;
}

/* Sentinels: NK_NO_RESAMPLING for a number of draws, and NK_IMMIGRANT for an ancestor that is on
 * another island. */
enum { NK_NO_RESAMPLING = -1, NK_IMMIGRANT = -1 };

/* What one island must do at a resampling step. */
typedef struct {
    /* Offspring of its own particles; a surplus emigrates, and immigrants fill a deficit. */
    double draws;
    double log_mean;        /* log of its mean weight afterwards */
    double relative_weight; /* its fraction of all weight afterwards, times the number of islands */
} NkResamplingPlan;

typedef struct {
    NkBatch batch;
    int step;
    NkResampling resampling;
    /* Conditional SMC: each island's first row is a reference, which must survive. */
    bool conditional;
    double threshold; /* with no plan, an island resamples when its relative ESS is below this */
    const NkResamplingPlan *plan; /* [islands] or NULL */
    double *log_weight;           /* [rows] */
    double *weight; /* [rows] out: after any resampling; sums to relative_weight on each island */
    int *ancestor;  /* [rows] out: a row of the batch, or NK_IMMIGRANT */
    int *emigrants; /* [rows] out: the number of copies of each row that must leave the island */
} NkResampleArgs;

/* Turns numbers of offspring into ancestors. Survivors keep their rows, and their extra offspring
 * fill the rows of particles that have none. So only the extra offspring are copied, and no second
 * buffer is needed. Leaves in `offspring` the copies for which no row was free. */
NESTOR_INLINE void nk_assign_ancestors(int *offspring, int size, int first, int *ancestor) {
    for (int i = 0; i < size; i++) {
        ancestor[i] = offspring[i] > 0 ? first + i : NK_IMMIGRANT;
        offspring[i] -= offspring[i] > 0;
    }
    int parent = 0;
    for (int i = 0; i < size; i++) {
        while (parent < size && offspring[parent] == 0)
            parent++;
        if (parent < size && ancestor[i] == NK_IMMIGRANT) {
            ancestor[i] = first + parent;
            offspring[parent]--;
        }
    }
}

NESTOR_INLINE void nk_resample_island(const NkResampleArgs *args, int island) {
    int size = args->batch.island_size;
    int first = island * size;
    double *weight = args->weight + first;
    NkWeightStatistics statistics = nk_normalise_weights(args->log_weight + first, weight, size);
    NkResamplingPlan plan = {statistics.ess < args->threshold ? (double)size
                                                              : (double)NK_NO_RESAMPLING,
                             statistics.log_mean, 1};
    if (args->plan)
        plan = args->plan[island];
    if (plan.draws == NK_NO_RESAMPLING) {
        NK_LANES (i, size) {
            args->ancestor[first + i] = first + i;
            weight[i] *= plan.relative_weight;
        }
        return;
    }
    nk_sync();
    if (nk_is_leader()) {
        NkOffspring counts = {weight, size, (int)plan.draws, args->emigrants + first};
        /* Under multinomial resampling, the other ancestors are independent of the reference's. */
        counts.draws -= args->conditional;
        nk_count_offspring(args->resampling, counts,
                           nk_stream(&args->batch, NK_FOR_RESAMPLING, args->step, first));
        counts.offspring[0] += args->conditional;
        nk_assign_ancestors(counts.offspring, size, first, args->ancestor + first);
    }
    nk_sync();
    nk_fill(args->log_weight + first, plan.log_mean, size);
    nk_fill(weight, plan.relative_weight / size, size);
}

/* The arguments of copy_ancestors, which copies each resampled row of one array from its
 * ancestor. */
typedef struct {
    int rows;
    const int *ancestor; /* [rows] */
    void *data;          /* [rows][bytes] */
    size_t bytes;        /* a multiple of 4 */
} NkCopyAncestorsArgs;

NESTOR_INLINE void nk_copy_ancestors(const NkCopyAncestorsArgs *args, int row) {
    uint32_t *data = (uint32_t *)args->data;
    size_t words = args->bytes / sizeof *data;
    int ancestor = args->ancestor[row];
    if (ancestor != row && ancestor != NK_IMMIGRANT)
        nk_copy_words(NK_ROW(data, row, words), NK_ROW(data, ancestor, words), words);
}

/* The arguments of nk_credit, which goes backwards over the steps [first, end). */
typedef struct {
    NkBatch batch;
    int steps, first, end;
    bool centred;
    /* [islands] or NULL: the relative weights at the end of the sweep. */
    const NkResamplingPlan *plan;
    const double *log_weight; /* [rows] at the end of the sweep */
    const double *weight;     /* [steps][rows] */
    const int *ancestor;      /* [steps][rows] */
    /* [rows] the total final weight of each particle's descendants: for the particles at step `end`
     * on entry, and at step `first` on return. */
    double *descendant_weight;
    float *credit; /* [steps][rows] out */
} NkCreditArgs;

NESTOR_INLINE void nk_sum_into_ancestors(double *descendant_weight, const int *ancestor, int first,
                                         int size) {
    nk_sync();
    for (int i = first; nk_is_leader() && i < first + size; i++) {
        if (ancestor[i] == i)
            continue;
        if (ancestor[i] != NK_IMMIGRANT)
            descendant_weight[ancestor[i]] += descendant_weight[i];
        descendant_weight[i] = 0;
    }
    nk_sync();
}

/* A particle's credit at a step is the weight of its action's score in the gradient: the total
 * final weight of its descendants, minus (if `centred`) its own weight when it acted. This baseline
 * removes much of the variance. It leaves the mean unchanged only if every action was drawn from
 * the policy. */
NESTOR_INLINE void nk_credit(const NkCreditArgs *args, int island) {
    int size = args->batch.island_size;
    int first = island * size;
    double *descendant_weight = args->descendant_weight + first;
    if (args->end == args->steps) {
        nk_normalise_weights(args->log_weight + first, descendant_weight, size);
        double relative_weight = args->plan ? args->plan[island].relative_weight : 1;
        NK_LANES (i, size) {
            descendant_weight[i] *= relative_weight;
        }
    }
    for (int step = args->end - 1; step >= args->first; step--) {
        if (step + 1 < args->steps)
            nk_sum_into_ancestors(args->descendant_weight,
                                  NK_ROW(args->ancestor, step + 1, args->batch.rows), first, size);
        const double *weight = NK_ROW(args->weight, step, args->batch.rows) + first;
        float *credit = NK_ROW(args->credit, step, args->batch.rows) + first;
        NK_SCALAR_LANES (i, size) {
            double value = descendant_weight[i] - (args->centred ? weight[i] : 0);
            /* Subnormal floats would slow the whole backward pass. */
            credit[i] = fabs(value) > 1e-12 ? (float)value : 0;
        }
    }
}

#endif
