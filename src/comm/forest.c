#include "comm/forest.h"

#include <stdlib.h>

/* Weights here are normalised to a mean of 1 over all particles. The "second moment" is the sum
 * over islands of their mean squared weight, so the relative ESS is islands / second moment. */

typedef struct ForestSortItem {
    double key;
    int index;
} SortItem;

Forest forest_create(Memory *memory, Interaction interaction, NkResampling resampling, int islands,
                     int size) {
    return (Forest){.interaction = interaction,
                    .resampling = resampling,
                    .islands = islands,
                    .size = size,
                    .statistics = HOST_ARRAY(memory, NkWeightStatistics, 1, islands),
                    .plan = HOST_ARRAY(memory, NkResamplingPlan, 1, islands),
                    .flow = HOST_ARRAY(memory, Flow, 1, islands),
                    .mean_weight = HOST_ARRAY(memory, double, 1, islands),
                    .block_weight = HOST_ARRAY(memory, double, 1, islands),
                    .block = HOST_ARRAY(memory, int, 1, islands),
                    .offspring = HOST_ARRAY(memory, int, 1, islands),
                    .sorted = HOST_ARRAY(memory, SortItem, 1, islands),
                    .subtrees = HOST_ARRAY(memory, SortItem, 1, islands)};
}

/* Normalises the islands' mean weights, and resets the plan to no resampling. Returns false if the
 * total weight is zero or not finite, as after a fault in the model. */
static bool normalise_island_weights(Forest *forest) {
    double max = -INFINITY;
    for (int i = 0; i < forest->islands; i++)
        max = fmax(max, forest->statistics[i].log_mean);
    double total = 0;
    for (int i = 0; i < forest->islands; i++)
        total += forest->mean_weight[i] = exp(forest->statistics[i].log_mean - max);
    bool valid = nestor_is_positive(total);
    forest->log_mean = valid ? max + log(total / forest->islands) : max;
    for (int i = 0; i < forest->islands; i++) {
        forest->mean_weight[i] = valid ? forest->mean_weight[i] * forest->islands / total : 1;
        forest->plan[i] = (NkResamplingPlan){NK_NO_RESAMPLING, forest->statistics[i].log_mean,
                                             forest->mean_weight[i]};
    }
    return valid;
}

/* The second moment once the plan so far is carried out. */
static double second_moment(const Forest *forest) {
    double total = 0;
    for (int i = 0; i < forest->islands; i++) {
        NkResamplingPlan plan = forest->plan[i];
        total += plan.relative_weight * plan.relative_weight /
                 (plan.draws == NK_NO_RESAMPLING ? forest->statistics[i].ess : 1);
    }
    return total;
}

static void resample_locally(const Forest *forest, double threshold) {
    for (int i = 0; i < forest->islands; i++)
        if (forest->statistics[i].ess < threshold && forest->statistics[i].log_mean > -INFINITY)
            forest->plan[i].draws = forest->size;
}

/* Divides `draws` among the islands block[count] by weight, into forest->offspring, and gives those
 * islands equal weights. Systematic resampling replaces Metropolis here, since that only avoids a
 * sum over particles, and the sums over islands are known. */
static void allocate_draws(const Forest *forest, int count, int draws, NestorStream stream) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += forest->mean_weight[forest->block[i]];
    for (int i = 0; i < count; i++) {
        forest->block_weight[i] = forest->mean_weight[forest->block[i]] / total;
        forest->plan[forest->block[i]].relative_weight = total / count;
        forest->plan[forest->block[i]].log_mean = forest->log_mean + log(total / count);
    }
    NkResampling resampling = forest->resampling;
    resampling.scheme = resampling.scheme == NK_METROPOLIS ? NK_SYSTEMATIC : resampling.scheme;
    nk_count_offspring(
        resampling, (NkOffspring){forest->block_weight, count, draws, forest->offspring}, stream);
}

/* Matches islands that have a surplus with those that have a shortfall, in index order, which keeps
 * moves short. Each flow balances one island, so there are fewer flows than islands. */
static void plan_flows(Forest *forest, int count) {
    int *held = forest->offspring;
    for (int from = 0, to = 0; from < count && to < count;) {
        int moved = (int)fmin(held[from] - forest->size, forest->size - held[to]);
        if (moved > 0) {
            forest->flow[forest->flow_count++] =
                (Flow){forest->block[from], forest->block[to], moved};
            held[from] -= moved;
            held[to] += moved;
        }
        from += held[from] <= forest->size;
        to += held[to] >= forest->size;
    }
}

static NestorStream block_stream(const Forest *forest, NkBatch base, int step) {
    return nk_stream(&base, NK_FOR_INTERACTION, step, forest->block[0]);
}

/* Resamples the islands block[count], which are in ascending order, as one population. */
static void merge(Forest *forest, int count, NkBatch base, int step) {
    allocate_draws(forest, count, count * forest->size, block_stream(forest, base, step));
    for (int i = 0; i < count; i++)
        forest->plan[forest->block[i]].draws = forest->offspring[i];
    plan_flows(forest, count);
}

static void select_all_islands(const Forest *forest) {
    for (int i = 0; i < forest->islands; i++)
        forest->block[i] = i;
}

static void resample_whole_islands(Forest *forest, NkBatch base, int step) {
    select_all_islands(forest);
    allocate_draws(forest, forest->islands, forest->islands, block_stream(forest, base, step));
    for (int i = 0; i < forest->islands; i++) {
        forest->plan[i].draws = forest->offspring[i] > 0 ? forest->size : 0;
        forest->offspring[i] *= forest->size;
    }
    plan_flows(forest, forest->islands);
}

static int by_descending_key(const void *first, const void *second) {
    const SortItem *a = first;
    const SortItem *b = second;
    return a->key != b->key ? (a->key < b->key) - (a->key > b->key) : a->index - b->index;
}

static int by_index(const void *first, const void *second) {
    return *(const int *)first - *(const int *)second;
}

/* Sums over a block's islands: of 1, of their mean weights, and of those weights squared. */
typedef struct {
    double count, sum, squares;
} BlockSums;

static void block_add(BlockSums *block, double mean) {
    *block = (BlockSums){block->count + 1, block->sum + mean, block->squares + mean * mean};
}

/* The fall in the second moment if the block's islands resample together and not separately. */
static double merge_gain(BlockSums block) {
    return block.squares - block.sum * block.sum / block.count;
}

/* Lists the subtrees of `span` islands, each with the gain of merging all of it. Returns the total
 * gain. */
static double list_subtrees(const Forest *forest, int span) {
    double total = 0;
    for (int first = 0; first < forest->islands; first += span) {
        BlockSums block = {0};
        for (int i = first; i < first + span && i < forest->islands; i++)
            block_add(&block, forest->mean_weight[i]);
        forest->subtrees[first / span] = (SortItem){merge_gain(block), first};
        total += merge_gain(block);
    }
    return total;
}

/* Grows a block from a subtree's heaviest island. It adds the heaviest or the lightest remaining
 * island, whichever is further from the block's mean, until the gain reaches *wanted. Subtracts the
 * gain from *wanted, and returns the block's size. */
static int grow_block(const Forest *forest, int first, int count, double *wanted) {
    SortItem *sorted = forest->sorted;
    for (int i = 0; i < count; i++)
        sorted[i] = (SortItem){forest->mean_weight[first + i], first + i};
    qsort(sorted, (size_t)count, sizeof *sorted, by_descending_key);
    BlockSums block = {0};
    int members = 0;
    for (int heavy = 0, light = count - 1;
         heavy <= light && !(members > 0 && merge_gain(block) >= *wanted);) {
        bool take_heavy =
            members == 0 || sorted[heavy].key + sorted[light].key > 2 * block.sum / block.count;
        SortItem next = sorted[take_heavy ? heavy++ : light--];
        block_add(&block, next.key);
        forest->block[members++] = next.index;
    }
    qsort(forest->block, (size_t)members, sizeof *forest->block, by_index);
    *wanted -= merge_gain(block);
    return members;
}

/* Lowers the second moment by `excess`. Uses the lowest level of the tree that can do so, and at
 * that level as few islands as it takes. */
static void merge_in_tree(Forest *forest, double excess, NkBatch base, int step) {
    int span = 2;
    while (list_subtrees(forest, span) < excess && span < forest->islands)
        span *= 2;
    int subtrees = (forest->islands + span - 1) / span;
    qsort(forest->subtrees, (size_t)subtrees, sizeof *forest->subtrees, by_descending_key);
    for (int i = 0; i < subtrees && excess > 0 && forest->subtrees[i].key > 0; i++) {
        int first = forest->subtrees[i].index;
        int count = (int)fmin(span, forest->islands - first);
        merge(forest, grow_block(forest, first, count, &excess), base, step);
    }
}

static double second_moment_between_islands(const Forest *forest) {
    double total = 0;
    for (int i = 0; i < forest->islands; i++)
        total += forest->mean_weight[i] * forest->mean_weight[i];
    return total;
}

static void interact(Forest *forest, NkBatch base, int step, double threshold) {
    double max_second_moment = forest->islands / threshold;
    if (forest->interaction == INTERACTION_GLOBAL) {
        select_all_islands(forest);
        if (second_moment(forest) > max_second_moment)
            merge(forest, forest->islands, base, step);
        return;
    }
    resample_locally(forest, threshold);
    double excess = second_moment_between_islands(forest) - max_second_moment;
    if (forest->interaction == INTERACTION_DOUBLE_BOOTSTRAP && excess > 0)
        resample_whole_islands(forest, base, step);
    if (forest->interaction == INTERACTION_FOREST && second_moment(forest) > max_second_moment) {
        /* Local resampling moves no particles between islands, so it is tried first. */
        resample_locally(forest, INFINITY);
        if (excess > 0)
            merge_in_tree(forest, excess, base, step);
    }
}

void forest_plan(Forest *forest, NkBatch base, int step, double threshold) {
    base.first = 0;
    forest->flow_count = 0;
    if (normalise_island_weights(forest) && threshold > 0)
        interact(forest, base, step, threshold);
    forest->ess = forest->islands / second_moment(forest);
}
