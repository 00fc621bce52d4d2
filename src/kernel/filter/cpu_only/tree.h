/* The inner sampler of divide-and-conquer SMC (Lindsten et al., 2017). Each component is first
 * drawn alone, from an approximation to its marginal. Neighbouring groups are then merged, level by
 * level, and reweighted by the distributions whose fields now lie in one group. One call of a block
 * serves a whole level. */
#ifndef NK_FILTER_CPU_ONLY_TREE_H
#define NK_FILTER_CPU_ONLY_TREE_H

#include "kernel/filter/cpu_only/components.h"

enum { NK_PILOTS = 4 };

/* The move's distributions are numbered first, and then the observation's. */
enum { NK_DISTRIBUTIONS = NK_N + NK_SEEN_SIZE };

typedef struct {
    NkComponents *all;
    /* The level at which a distribution's fields first share a group of 2^level stages; -1 if its
     * datum is missing. */
    int level[NK_DISTRIBUTIONS];
    int first[NK_DISTRIBUTIONS]; /* the first stage among a distribution's fields */
    NestorDistribution stand_in[NK_N];
    double *value; /* [NK_N][inner] */
    int *picked;   /* [inner + 1] */
    double log_likelihood;
} NkTree;

NESTOR_INLINE void nk_plan_tree(NkTree *tree, NkComponents *all) {
    const NkLattice *lattice = &all->lattice;
    nk_list_dues(all, true);
    tree->all = all;
    tree->value = all->room;
    tree->picked = (int *)NK_ROW(all->room, NK_N, all->inner);
    for (int i = 0; i < NK_DISTRIBUTIONS; i++) {
        NkRange span = nk_span(lattice, &lattice->parents[i], i < NK_N ? lattice->stage[i] : -1);
        tree->first[i] = span.first;
        tree->level[i] = i < NK_N || nestor_finite(lattice->data[i - NK_N]) ? 0 : -1;
        while (tree->level[i] >= 0 &&
               (span.first ^ (span.first + span.count - 1)) >> tree->level[i])
            tree->level[i]++;
    }
    for (all->jobs = 0; all->jobs < NK_N; all->jobs++) {
        NkJob job = {all->jobs, tree->value};
        all->job[all->jobs] = job;
    }
}

/* A component's proposal is its distribution when its parents have no noise, widened by how far
 * some pilot draws shift it. */
NK_STAGE void nk_choose_stand_ins(NkTree *tree) {
    NkComponents *all = tree->all;
    NkLattice *lattice = &all->lattice;
    double noise[NK_WIDEST] = {0};
    double variance[NK_N] = {0};
    for (int pilot = 0; pilot <= NK_PILOTS; pilot++) {
        nk_list_driven(lattice, noise);
        for (int i = 0; i < NK_N; i++) {
            NestorDistribution distribution = nk_listed_distribution(&lattice->listing, i);
            if (!nestor_distribution_valid(distribution) || !nestor_is_normal(distribution))
                nk_blame_distribution(all, false, i);
            tree->stand_in[i] = pilot == 0 ? distribution : tree->stand_in[i];
            double shift = distribution.a - tree->stand_in[i].a;
            variance[i] +=
                pilot > 0 ? (shift * shift + distribution.b * distribution.b) / NK_PILOTS : 0;
            noise[i] = nestor_normal_from(nestor_splitmix(&all->sequence));
        }
    }
    for (int stage = 0; stage < NK_N; stage++) {
        NestorDistribution *distribution = &tree->stand_in[lattice->order[stage]];
        distribution->b = tree->level[lattice->order[stage]] > 0
                              ? sqrt(variance[lattice->order[stage]])
                              : distribution->b;
        for (int lane = 0; lane < all->inner; lane++)
            all->distribution[stage * all->inner + lane] = *distribution;
    }
}

/* A group's log weights and log targets are in the rows of its first stage. The shuffle lets groups
 * be paired lane by lane. */
NESTOR_INLINE void nk_resample_group(NkTree *tree, int first, int level) {
    NkComponents *all = tree->all;
    int *picked = tree->picked;
    tree->log_likelihood +=
        nk_resample_inner(all, NK_ROW(all->log_weight, first, all->inner), picked);
    for (int lane = 1; lane < all->inner; lane++) {
        int other = (int)(nk_next_unit(all) * (lane + 1));
        int own = picked[lane];
        picked[lane] = picked[other];
        picked[other] = own;
    }
    nk_inherit_inner(all, NK_ROW(all->log_target, first, all->inner), picked);
    for (int stage = first; stage < first + (1 << level) && stage < NK_N; stage++)
        nk_inherit_inner(all, NK_ROW(tree->value, all->lattice.order[stage], all->inner), picked);
}

/* Reweights the groups of a level by its distributions among [first, end), which belong to one
 * block. */
NK_STAGE void nk_weigh_groups(NkTree *tree, int level, int first, int end) {
    NkComponents *all = tree->all;
    NkLattice *lattice = &all->lattice;
    bool seeing = first == NK_N;
    int due[NK_WIDEST];
    int count = 0;
    for (int i = first; i < end; i++)
        if (tree->level[i] == level)
            due[count++] = i;
    for (int lane = 0; count > 0 && lane < all->inner; lane++) {
        for (int i = 0; i < NK_N; i++)
            lattice->next[i] = lattice->seeing.state[i] = NK_ROW(tree->value, i, all->inner)[lane];
        nk_list_either(lattice, seeing);
        for (int k = 0; k < count; k++) {
            int field = due[k] - first;
            int at = (tree->first[due[k]] >> level << level) * all->inner + lane;
            double gain = seeing
                              ? nk_listed_density(all, true, field, lattice->data[field])
                              : nk_listed_density(all, false, field, lattice->next[field]) -
                                    nk_quick_density(tree->stand_in[field], lattice->next[field]);
            all->log_weight[at] += gain;
            all->log_target[at] += gain;
        }
    }
}

NK_STAGE void nk_merge_level(NkTree *tree, int level) {
    NkComponents *all = tree->all;
    int half = 1 << (level - 1);
    for (int first = 0; first < NK_N; first += 2 * half) {
        double *log_target = NK_ROW(all->log_target, first, all->inner);
        nk_fill(NK_ROW(all->log_weight, first, all->inner), 0, all->inner);
        for (int lane = 0; first + half < NK_N && lane < all->inner; lane++)
            log_target[lane] += NK_ROW(log_target, half, all->inner)[lane];
    }
    nk_weigh_groups(tree, level, 0, NK_N);
    nk_weigh_groups(tree, level, NK_N, NK_DISTRIBUTIONS);
}

NK_STAGE void nk_sample_in_trees(NkComponents *all) {
    NkTree tree;
    nk_plan_tree(&tree, all);
    for (int particle = 0; particle < all->lattice.swarm->size && !all->faulty; particle++) {
        nk_start_from(&all->lattice, particle);
        nk_choose_stand_ins(&tree);
        tree.log_likelihood = 0;
        for (int level = 0; (level == 0 || 1 << (level - 1) < NK_N) && !all->faulty; level++) {
            if (level == 0)
                nk_draw_components(all);
            else
                nk_merge_level(&tree, level);
            for (int first = 0; first < NK_N && !all->faulty; first += 1 << level)
                nk_resample_group(&tree, first, level);
        }
        if (all->faulty)
            return;
        for (int i = 0; i < NK_N; i++)
            all->lattice.next[i] = *NK_ROW(tree.value, i, all->inner);
        nk_adopt_state(all, particle, tree.log_likelihood, all->log_target[0]);
    }
}

#endif
