/* The inner sampler of nested SMC: a particle filter over the components, one after another. The
 * outer particles' samplers are pipelined, each `spacing` stages behind the previous one, so that
 * they share calls of the blocks. */
#ifndef NK_FILTER_CPU_ONLY_NESTED_CHAIN_H
#define NK_FILTER_CPU_ONLY_NESTED_CHAIN_H

#include "kernel/filter/cpu_only/components.h"

/* One sampler's arrays. Each is [NK_N][inner]. */
typedef struct {
    double *value;      /* by field; resampled up to the last stage that reads it */
    double *log_target; /* by stage */
    double *picked;     /* by stage: the ancestors, stored as ints */
} NkChainSlot;

typedef struct {
    NkComponents *work;
    int spacing, slots;
    int last_read[NK_N]; /* by stage: the last stage that reads its field */
    int oldest[NK_N];    /* by stage: the first stage whose field is read after it */
    double log_likelihood[NK_MAX_SLOTS];
} NkChain;

NESTOR_INLINE NkChainSlot nk_chain_slot(const NkChain *chain, int particle) {
    int inner = chain->work->inner;
    double *start = NK_ROW(chain->work->scratch, particle % chain->slots, 3 * NK_N * inner);
    NkChainSlot slot = {start, NK_ROW(start, NK_N, inner), NK_ROW(start, 2 * NK_N, inner)};
    return slot;
}

/* Returns whether no other stage of the same residue modulo `spacing` has read these fields.
 * claim[NK_N] holds 1 + the stage that last read each. Stages must come one residue at a time. */
NESTOR_INLINE bool nk_claim_links(int *claim, const NkDependencies *links, int stage, int spacing) {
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
NESTOR_INLINE bool nk_spacing_is_safe(const NkComponents *work, int spacing) {
    const NkFieldGraph *graph = &work->graph;
    int claim[3][NK_N] = {{0}};
    bool safe = true;
    for (int residue = 0; safe && residue < spacing; residue++) {
        for (int stage = residue; safe && stage < NK_N; stage += spacing) {
            safe =
                nk_claim_links(claim[0], &graph->previous[graph->order[stage]], stage, spacing) &&
                nk_claim_links(claim[1], &graph->parents[graph->order[stage]], stage, spacing);
            for (int k = work->due_start[stage]; safe && k < work->due_start[stage + 1]; k++)
                safe = nk_claim_links(claim[2], &graph->reads[work->due[k]], stage, spacing);
        }
    }
    return safe;
}

NESTOR_INLINE void nk_note_readers(NkChain *chain, const NkDependencies *links, int stage) {
    for (int k = 0; k < links->count; k++)
        chain->last_read[chain->work->graph.stage[links->field[k]]] = stage;
}

NK_STAGE void nk_plan_chain(NkChain *chain, NkComponents *work) {
    const NkFieldGraph *graph = &work->graph;
    nk_schedule_data(work, false);
    chain->work = work;
    chain->spacing = (NK_N + NK_MAX_SLOTS - 1) / NK_MAX_SLOTS;
    while (!nk_spacing_is_safe(work, chain->spacing))
        chain->spacing++;
    chain->slots = (NK_N + chain->spacing - 1) / chain->spacing;
    for (int stage = 0; stage < NK_N; stage++) {
        chain->last_read[stage] = stage;
        nk_note_readers(chain, &graph->parents[graph->order[stage]], stage);
        for (int k = work->due_start[stage]; k < work->due_start[stage + 1]; k++)
            nk_note_readers(chain, &graph->reads[work->due[k]], stage);
    }
    for (int stage = 0, oldest = 0; stage < NK_N; stage++) {
        while (oldest <= stage && chain->last_read[oldest] <= stage)
            oldest++;
        chain->oldest[stage] = oldest;
    }
}

/* Sets the distributions of the draws, which belong to consecutive outer particles from `first`. */
NK_STAGE void nk_list_draws(NkComponents *work, int first) {
    NkFieldGraph *graph = &work->graph;
    for (int index = 0; index < work->draws; index++)
        nk_copy_linked(graph->move_inputs.state,
                       &graph->previous[graph->order[work->draw[index].stage]],
                       graph->filter->set.state, graph->filter->set.size, first + index);
    for (int lane = 0; lane < work->inner; lane++) {
        for (int index = 0; index < work->draws; index++)
            nk_copy_linked(graph->next, &graph->parents[graph->order[work->draw[index].stage]],
                           work->draw[index].value, work->inner, lane);
        nk_list_move(graph);
        for (int index = 0; index < work->draws; index++) {
            int field = graph->order[work->draw[index].stage];
            NestorDistribution distribution = work->distribution[index * work->inner + lane] =
                nk_listed_distribution(&graph->listing, field);
            if (!nestor_distribution_valid(distribution))
                nk_record_listed_fault(work, false, field);
        }
    }
}

/* Picks one of the final inner particles, traces it back, and gives its state to the outer
 * particle. */
NK_STAGE void nk_finish_chain(const NkChain *chain, int particle) {
    NkComponents *work = chain->work;
    NkChainSlot slot = nk_chain_slot(chain, particle);
    int lane_at[NK_N];
    int lane = (int)(nk_next_uniform(work) * work->inner);
    double log_target = 0;
    for (int stage = NK_N - 1; stage >= 0; stage--) {
        int field = work->graph.order[stage];
        lane = lane_at[stage] = ((const int *)NK_ROW(slot.picked, stage, work->inner))[lane];
        log_target += NK_ROW(slot.log_target, stage, work->inner)[lane];
        work->graph.next[field] =
            NK_ROW(slot.value, field, work->inner)[lane_at[chain->last_read[stage]]];
    }
    nk_adopt_state(work, particle, chain->log_likelihood[particle % chain->slots], log_target);
}

NESTOR_INLINE void nk_end_stage(NkChain *chain, int index, int particle) {
    NkComponents *work = chain->work;
    NkChainSlot slot = nk_chain_slot(chain, particle);
    int stage = work->draw[index].stage;
    int *picked = (int *)NK_ROW(slot.picked, stage, work->inner);
    double *log_likelihood = &chain->log_likelihood[particle % chain->slots];
    *log_likelihood = (stage > 0 ? *log_likelihood : 0) +
                      nk_resample_inner(work, NK_ROW(work->log_weight, index, work->inner), picked);
    nk_copy(NK_ROW(slot.log_target, stage, work->inner),
            NK_ROW(work->log_target, index, work->inner), work->inner);
    for (int earlier = chain->oldest[stage]; earlier <= stage; earlier++)
        if (chain->last_read[earlier] > stage)
            nk_gather_inner(work, NK_ROW(slot.value, work->graph.order[earlier], work->inner),
                            picked);
    if (stage == NK_N - 1)
        nk_finish_chain(chain, particle);
}

NK_STAGE void nk_sample_in_chains(NkComponents *work) {
    int size = work->graph.filter->set.size;
    NkChain chain;
    nk_plan_chain(&chain, work);
    for (int tick = 0, first = 0; first < size && !work->faulty; tick++) {
        work->draws = 0;
        for (int particle = first; particle < size && particle * chain.spacing <= tick;
             particle++) {
            NkComponentDraw draw = {tick - particle * chain.spacing,
                                    nk_chain_slot(&chain, particle).value};
            work->draw[work->draws++] = draw;
        }
        nk_list_draws(work, first);
        if (!work->faulty)
            nk_draw_components(work);
        for (int draw = 0; draw < work->draws && !work->faulty; draw++)
            nk_end_stage(&chain, draw, first + draw);
        first += tick - first * chain.spacing == NK_N - 1;
    }
}

#endif
