/* The inner sampler of divide-and-conquer SMC (Lindsten et al., 2017). Each component is first
 * drawn alone, from an approximation to its marginal. Neighbouring groups are then merged, level by
 * level, and reweighted by the distributions whose fields now lie in one group. One call of a block
 * serves a whole level. */
#ifndef NK_FILTER_CPU_ONLY_DIVIDE_CONQUER_H
#define NK_FILTER_CPU_ONLY_DIVIDE_CONQUER_H

#include "kernel/filter/cpu_only/components.h"

enum { NK_PROPOSAL_PILOTS = 4 };

/* The move's distributions are numbered first, and then the observation's. */
enum { NK_DISTRIBUTIONS = NK_N + NK_OBSERVED_SIZE };

typedef struct {
    NkComponents *work;
    /* The level at which a distribution's fields first share a group of 2^level stages; -1 if its
     * datum is missing. */
    int level[NK_DISTRIBUTIONS];
    int first[NK_DISTRIBUTIONS]; /* the first stage among a distribution's fields */
    NestorDistribution proposal[NK_N];
    double *value; /* [NK_N][inner] */
    int *picked;   /* [inner + 1] */
    double log_likelihood;
} NkTree;

NESTOR_INLINE void nk_plan_tree(NkTree *tree, NkComponents *work) {
    const NkFieldGraph *graph = &work->graph;
    nk_schedule_data(work, true);
    tree->work = work;
    tree->value = work->scratch;
    tree->picked = (int *)NK_ROW(work->scratch, NK_N, work->inner);
    for (int i = 0; i < NK_DISTRIBUTIONS; i++) {
        NkRange span = nk_stage_range(graph, &graph->parents[i], i < NK_N ? graph->stage[i] : -1);
        tree->first[i] = span.first;
        tree->level[i] = i < NK_N || nestor_finite(graph->data[i - NK_N]) ? 0 : -1;
        while (tree->level[i] >= 0 &&
               (span.first ^ (span.first + span.count - 1)) >> tree->level[i])
            tree->level[i]++;
    }
    for (work->draws = 0; work->draws < NK_N; work->draws++) {
        NkComponentDraw draw = {work->draws, tree->value};
        work->draw[work->draws] = draw;
    }
}

/* A component's proposal is its distribution when its parents have no noise, widened by how far
 * some pilot draws shift it. */
NK_STAGE void nk_choose_leaf_proposals(NkTree *tree) {
    NkComponents *work = tree->work;
    NkFieldGraph *graph = &work->graph;
    double noise[NK_MAX_DIM] = {0};
    double variance[NK_N] = {0};
    for (int pilot = 0; pilot <= NK_PROPOSAL_PILOTS; pilot++) {
        nk_list_from_noise(graph, noise);
        for (int i = 0; i < NK_N; i++) {
            NestorDistribution distribution = nk_listed_distribution(&graph->listing, i);
            if (!nestor_distribution_valid(distribution) || !nestor_is_normal(distribution))
                nk_record_listed_fault(work, false, i);
            tree->proposal[i] = pilot == 0 ? distribution : tree->proposal[i];
            double shift = distribution.a - tree->proposal[i].a;
            variance[i] +=
                pilot > 0 ? (shift * shift + distribution.b * distribution.b) / NK_PROPOSAL_PILOTS
                          : 0;
            noise[i] = nestor_normal_from_bits(nestor_splitmix(&work->sequence));
        }
    }
    for (int stage = 0; stage < NK_N; stage++) {
        NestorDistribution *distribution = &tree->proposal[graph->order[stage]];
        distribution->b = tree->level[graph->order[stage]] > 0 ? sqrt(variance[graph->order[stage]])
                                                               : distribution->b;
        for (int lane = 0; lane < work->inner; lane++)
            work->distribution[stage * work->inner + lane] = *distribution;
    }
}

/* A group's log weights and log targets are in the rows of its first stage. The shuffle lets groups
 * be paired lane by lane. */
NESTOR_INLINE void nk_resample_group(NkTree *tree, int first, int level) {
    NkComponents *work = tree->work;
    int *picked = tree->picked;
    tree->log_likelihood +=
        nk_resample_inner(work, NK_ROW(work->log_weight, first, work->inner), picked);
    for (int lane = 1; lane < work->inner; lane++) {
        int other = (int)(nk_next_uniform(work) * (lane + 1));
        int swapped = picked[lane];
        picked[lane] = picked[other];
        picked[other] = swapped;
    }
    nk_gather_inner(work, NK_ROW(work->log_target, first, work->inner), picked);
    for (int stage = first; stage < first + (1 << level) && stage < NK_N; stage++)
        nk_gather_inner(work, NK_ROW(tree->value, work->graph.order[stage], work->inner), picked);
}

/* Reweights the groups of a level by its distributions among [first, end), which belong to one
 * block. */
NK_STAGE void nk_reweight_groups(NkTree *tree, int level, int first, int end) {
    NkComponents *work = tree->work;
    NkFieldGraph *graph = &work->graph;
    bool observing = first == NK_N;
    int due[NK_MAX_DIM];
    int count = 0;
    for (int i = first; i < end; i++)
        if (tree->level[i] == level)
            due[count++] = i;
    for (int lane = 0; count > 0 && lane < work->inner; lane++) {
        for (int i = 0; i < NK_N; i++)
            graph->next[i] = graph->observe_inputs.state[i] =
                NK_ROW(tree->value, i, work->inner)[lane];
        nk_list_either(graph, observing);
        for (int k = 0; k < count; k++) {
            int field = due[k] - first;
            int at = (tree->first[due[k]] >> level << level) * work->inner + lane;
            double increment = observing
                                   ? nk_listed_density(work, true, field, graph->data[field])
                                   : nk_listed_density(work, false, field, graph->next[field]) -
                                         nk_fast_density(tree->proposal[field], graph->next[field]);
            work->log_weight[at] += increment;
            work->log_target[at] += increment;
        }
    }
}

NK_STAGE void nk_merge_level(NkTree *tree, int level) {
    NkComponents *work = tree->work;
    int half = 1 << (level - 1);
    for (int first = 0; first < NK_N; first += 2 * half) {
        double *log_target = NK_ROW(work->log_target, first, work->inner);
        nk_fill(NK_ROW(work->log_weight, first, work->inner), 0, work->inner);
        for (int lane = 0; first + half < NK_N && lane < work->inner; lane++)
            log_target[lane] += NK_ROW(log_target, half, work->inner)[lane];
    }
    nk_reweight_groups(tree, level, 0, NK_N);
    nk_reweight_groups(tree, level, NK_N, NK_DISTRIBUTIONS);
}

NK_STAGE void nk_sample_in_trees(NkComponents *work) {
    NkTree tree;
    nk_plan_tree(&tree, work);
    for (int particle = 0; particle < work->graph.filter->set.size && !work->faulty; particle++) {
        nk_load_particle(&work->graph, particle);
        nk_choose_leaf_proposals(&tree);
        tree.log_likelihood = 0;
        for (int level = 0; (level == 0 || 1 << (level - 1) < NK_N) && !work->faulty; level++) {
            if (level == 0)
                nk_draw_components(work);
            else
                nk_merge_level(&tree, level);
            for (int first = 0; first < NK_N && !work->faulty; first += 1 << level)
                nk_resample_group(&tree, first, level);
        }
        if (work->faulty)
            return;
        for (int i = 0; i < NK_N; i++)
            work->graph.next[i] = *NK_ROW(tree.value, i, work->inner);
        nk_adopt_state(work, particle, tree.log_likelihood, work->log_target[0]);
    }
}

#endif
