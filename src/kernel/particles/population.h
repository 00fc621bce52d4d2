/* The kernels of the SMC loop over trajectories: resampling within islands, and the weights of the
 * centred score-function gradient. */
#ifndef NK_PARTICLES_POPULATION_H
#define NK_PARTICLES_POPULATION_H

#include "kernel/particles/offspring.h"

/* The summary of an island's weights that other islands need. */
typedef struct {
    double log_mean; /* log of the mean weight */
    double ess;      /* as a fraction of the island's size; 1 if all weights are zero */
} NkWeightStatistics;

/* Sets weight[count] to the normalised weights, or to zeros if all weights are zero. */
NESTOR_INLINE NkWeightStatistics nk_normalise(const double *log_weight, double *weight, int count) {
    double peak = -DBL_MAX;
    NK_LANES_MAX (i, count, peak) {
        peak = log_weight[i] > peak ? log_weight[i] : peak;
    }
    double total = 0;
    double squares = 0;
    NK_LANES_SUM (i, count, total, squares) {
        weight[i] = nestor_exp_weight(log_weight[i] - peak);
        total += weight[i];
        squares += weight[i] * weight[i];
    }
    double divisor = total > 0 ? total : 1;
    NK_LANES (i, count) {
        weight[i] /= divisor;
    }
    NkWeightStatistics survey = {peak + log(total / count),
                                 total > 0 ? total * total / (squares * count) : 1};
    return survey;
}

typedef struct {
    NkBatch batch;
    const double *log_weight;   /* [rows] */
    double *weight;             /* [rows] scratch */
    NkWeightStatistics *survey; /* [islands] out */
} NkWeightStatisticsArgs;

NESTOR_INLINE void nk_weight_statistics(const NkWeightStatisticsArgs *args, int island) {
    int size = args->batch.island_size;
    NkWeightStatistics survey = nk_normalise(NK_ROW(args->log_weight, island, size),
                                             NK_ROW(args->weight, island, size), size);
    if (nk_leads())
        args->survey[island] = survey;
}

/* Sentinels: NK_NO_RESAMPLING for a number of draws, and NK_IMMIGRANT for an ancestor that is on
 * another island. */
enum { NK_NO_RESAMPLING = -1, NK_IMMIGRANT = -1 };

/* What one island must do at a resampling step. */
typedef struct {
    /* Offspring of its own particles; a surplus emigrates, and immigrants fill a deficit. */
    double draws;
    double log_mean; /* log of its mean weight afterwards */
    double share;    /* its fraction of all weight afterwards, times the number of islands */
} NkResamplingPlan;

typedef struct {
    NkBatch batch;
    int step;
    NkResampling resampling;
    /* Conditional SMC: each island's first row is a reference, which must survive. */
    bool conditional;
    double threshold; /* with no plan, an island resamples when its relative ESS is below this */
    const NkResamplingPlan *order; /* [islands] or NULL */
    double *log_weight;            /* [rows] */
    double *weight; /* [rows] out: after any resampling; sums to relative_weight on each island */
    int *ancestor;  /* [rows] out: a row of the batch, or NK_IMMIGRANT */
    int *emigrants; /* [rows] out: the number of copies of each row that must leave the island */
} NkResampleArgs;

/* Turns numbers of offspring into ancestors. Survivors keep their rows, and their extra offspring
 * fill the rows of particles that have none. So only the extra offspring are copied, and no second
 * buffer is needed. Leaves in `offspring` the copies for which no row was free. */
NESTOR_INLINE void nk_place_offspring(int *offspring, int size, int first, int *ancestor) {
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
    NkWeightStatistics survey = nk_normalise(args->log_weight + first, weight, size);
    NkResamplingPlan order = {
        survey.ess < args->threshold ? (double)size : (double)NK_NO_RESAMPLING, survey.log_mean, 1};
    if (args->order)
        order = args->order[island];
    if (order.draws == NK_NO_RESAMPLING) {
        NK_LANES (i, size) {
            args->ancestor[first + i] = first + i;
            weight[i] *= order.share;
        }
        return;
    }
    nk_sync();
    if (nk_leads()) {
        NkDraw draw = {weight, size, (int)order.draws, args->emigrants + first};
        /* Under multinomial resampling, the other ancestors are independent of the reference's. */
        draw.draws -= args->conditional;
        nk_count_offspring(args->resampling, draw,
                           nk_stream(&args->batch, NK_FOR_RESAMPLING, args->step, first));
        draw.offspring[0] += args->conditional;
        nk_place_offspring(draw.offspring, size, first, args->ancestor + first);
    }
    nk_sync();
    nk_fill(args->log_weight + first, order.log_mean, size);
    nk_fill(weight, order.share / size, size);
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
    const NkResamplingPlan *order;
    const double *log_weight; /* [rows] at the end of the sweep */
    const double *weight;     /* [steps][rows] */
    const int *ancestor;      /* [steps][rows] */
    /* [rows] the total final weight of each particle's descendants: for the particles at step `end`
     * on entry, and at step `first` on return. */
    double *lineage;
    float *credit; /* [steps][rows] out */
} NkCreditArgs;

NESTOR_INLINE void nk_fold_lineage(double *lineage, const int *ancestor, int first, int size) {
    nk_sync();
    for (int i = first; nk_leads() && i < first + size; i++) {
        if (ancestor[i] == i)
            continue;
        if (ancestor[i] != NK_IMMIGRANT)
            lineage[ancestor[i]] += lineage[i];
        lineage[i] = 0;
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
    double *lineage = args->lineage + first;
    if (args->end == args->steps) {
        nk_normalise(args->log_weight + first, lineage, size);
        double share = args->order ? args->order[island].share : 1;
        NK_LANES (i, size) {
            lineage[i] *= share;
        }
    }
    for (int step = args->end - 1; step >= args->first; step--) {
        if (step + 1 < args->steps)
            nk_fold_lineage(args->lineage, NK_ROW(args->ancestor, step + 1, args->batch.rows),
                            first, size);
        const double *weight = NK_ROW(args->weight, step, args->batch.rows) + first;
        float *credit = NK_ROW(args->credit, step, args->batch.rows) + first;
        NK_SHARE (i, size) {
            double own = lineage[i] - (args->centred ? weight[i] : 0);
            /* Subnormal floats would slow the whole backward pass. */
            credit[i] = fabs(own) > 1e-12 ? (float)own : 0;
        }
    }
}

#endif
