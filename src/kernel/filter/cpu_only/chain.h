/* The inner sampler of nested SMC: a particle filter over the components, one after another. The
 * outer particles' samplers are pipelined, each `spacing` stages behind the previous one, so that
 * they share calls of the blocks. */
#ifndef NK_FILTER_CPU_ONLY_CHAIN_H
#define NK_FILTER_CPU_ONLY_CHAIN_H

#include "kernel/filter/cpu_only/components.h"

/* One sampler's arrays. Each is [NK_N][inner]. */
typedef struct {
    double *value;      /* by field; resampled up to the last stage that reads it */
    double *log_target; /* by stage */
    double *picked;     /* by stage: the ancestors, stored as ints */
} NkSlot;

typedef struct {
    NkComponents *all;
    int spacing, slots;
    int last_read[NK_N]; /* by stage: the last stage that reads its field */
    int oldest[NK_N];    /* by stage: the first stage whose field is read after it */
    double log_likelihood[NK_MAX_SLOTS];
} NkChain;

NESTOR_INLINE NkSlot nk_slot(const NkChain *chain, int particle) {
    int inner = chain->all->inner;
    double *start = NK_ROW(chain->all->room, particle % chain->slots, 3 * NK_N * inner);
    NkSlot slot = {start, NK_ROW(start, NK_N, inner), NK_ROW(start, 2 * NK_N, inner)};
    return slot;
}

/* Returns whether no other stage of the same residue modulo `spacing` has read these fields.
 * claim[NK_N] holds 1 + the stage that last read each. Stages must come one residue at a time. */
NESTOR_INLINE bool nk_claim_links(int *claim, const NkLinks *links, int stage, int spacing) {
    bool unshared = true;
    for (int k = 0; k < links->count; k++) {
        int other = claim[links->field[k]] - 1;
        unshared &= other < 0 || other == stage || (stage - other) % spacing != 0;
        claim[links->field[k]] = stage + 1;
    }
    return unshared;
}

/* Whether no two stages that are a multiple of `spacing` apart read the same field in the same
 * call. */
NESTOR_INLINE bool nk_keeps_apart(const NkComponents *all, int spacing) {
    const NkLattice *lattice = &all->lattice;
    int claim[3][NK_N] = {{0}};
    bool apart = true;
    for (int residue = 0; apart && residue < spacing; residue++) {
        for (int stage = residue; apart && stage < NK_N; stage += spacing) {
            apart =
                nk_claim_links(claim[0], &lattice->before[lattice->order[stage]], stage, spacing) &&
                nk_claim_links(claim[1], &lattice->parents[lattice->order[stage]], stage, spacing);
            for (int k = all->due_from[stage]; apart && k < all->due_from[stage + 1]; k++)
                apart = nk_claim_links(claim[2], &lattice->reads[all->due[k]], stage, spacing);
        }
    }
    return apart;
}

NESTOR_INLINE void nk_note_readers(NkChain *chain, const NkLinks *links, int stage) {
    for (int k = 0; k < links->count; k++)
        chain->last_read[chain->all->lattice.stage[links->field[k]]] = stage;
}

NK_STAGE void nk_plan_chain(NkChain *chain, NkComponents *all) {
    const NkLattice *lattice = &all->lattice;
    nk_list_dues(all, false);
    chain->all = all;
    chain->spacing = (NK_N + NK_MAX_SLOTS - 1) / NK_MAX_SLOTS;
    while (!nk_keeps_apart(all, chain->spacing))
        chain->spacing++;
    chain->slots = (NK_N + chain->spacing - 1) / chain->spacing;
    for (int stage = 0; stage < NK_N; stage++) {
        chain->last_read[stage] = stage;
        nk_note_readers(chain, &lattice->parents[lattice->order[stage]], stage);
        for (int k = all->due_from[stage]; k < all->due_from[stage + 1]; k++)
            nk_note_readers(chain, &lattice->reads[all->due[k]], stage);
    }
    for (int stage = 0, oldest = 0; stage < NK_N; stage++) {
        while (oldest <= stage && chain->last_read[oldest] <= stage)
            oldest++;
        chain->oldest[stage] = oldest;
    }
}

/* Sets the distributions of the draws, which belong to consecutive outer particles from `first`. */
NK_STAGE void nk_list_jobs(NkComponents *all, int first) {
    NkLattice *lattice = &all->lattice;
    for (int job = 0; job < all->jobs; job++)
        nk_take_links(lattice->moving.state, &lattice->before[lattice->order[all->job[job].stage]],
                      lattice->swarm->state, lattice->swarm->size, first + job);
    for (int lane = 0; lane < all->inner; lane++) {
        for (int job = 0; job < all->jobs; job++)
            nk_take_links(lattice->next, &lattice->parents[lattice->order[all->job[job].stage]],
                          all->job[job].value, all->inner, lane);
        nk_list_move(lattice);
        for (int job = 0; job < all->jobs; job++) {
            int field = lattice->order[all->job[job].stage];
            NestorDistribution distribution = all->distribution[job * all->inner + lane] =
                nk_listed_distribution(&lattice->listing, field);
            if (!nestor_distribution_valid(distribution))
                nk_blame_distribution(all, false, field);
        }
    }
}

/* Picks one of the final inner particles, traces it back, and gives its state to the outer
 * particle. */
NK_STAGE void nk_finish_chain(const NkChain *chain, int particle) {
    NkComponents *all = chain->all;
    NkSlot slot = nk_slot(chain, particle);
    int lane_at[NK_N];
    int lane = (int)(nk_next_unit(all) * all->inner);
    double log_target = 0;
    for (int stage = NK_N - 1; stage >= 0; stage--) {
        int field = all->lattice.order[stage];
        lane = lane_at[stage] = ((const int *)NK_ROW(slot.picked, stage, all->inner))[lane];
        log_target += NK_ROW(slot.log_target, stage, all->inner)[lane];
        all->lattice.next[field] =
            NK_ROW(slot.value, field, all->inner)[lane_at[chain->last_read[stage]]];
    }
    nk_adopt_state(all, particle, chain->log_likelihood[particle % chain->slots], log_target);
}

NESTOR_INLINE void nk_end_stage(NkChain *chain, int job, int particle) {
    NkComponents *all = chain->all;
    NkSlot slot = nk_slot(chain, particle);
    int stage = all->job[job].stage;
    int *picked = (int *)NK_ROW(slot.picked, stage, all->inner);
    double *log_likelihood = &chain->log_likelihood[particle % chain->slots];
    *log_likelihood = (stage > 0 ? *log_likelihood : 0) +
                      nk_resample_inner(all, NK_ROW(all->log_weight, job, all->inner), picked);
    nk_copy(NK_ROW(slot.log_target, stage, all->inner), NK_ROW(all->log_target, job, all->inner),
            all->inner);
    for (int earlier = chain->oldest[stage]; earlier <= stage; earlier++)
        if (chain->last_read[earlier] > stage)
            nk_inherit_inner(all, NK_ROW(slot.value, all->lattice.order[earlier], all->inner),
                             picked);
    if (stage == NK_N - 1)
        nk_finish_chain(chain, particle);
}

NK_STAGE void nk_sample_in_chains(NkComponents *all) {
    int size = all->lattice.swarm->size;
    NkChain chain;
    nk_plan_chain(&chain, all);
    for (int tick = 0, first = 0; first < size && !all->faulty; tick++) {
        all->jobs = 0;
        for (int particle = first; particle < size && particle * chain.spacing <= tick;
             particle++) {
            NkJob job = {tick - particle * chain.spacing, nk_slot(&chain, particle).value};
            all->job[all->jobs++] = job;
        }
        nk_list_jobs(all, first);
        if (!all->faulty)
            nk_draw_components(all);
        for (int job = 0; job < all->jobs && !all->faulty; job++)
            nk_end_stage(&chain, job, first + job);
        first += tick - first * chain.spacing == NK_N - 1;
    }
}

#endif
