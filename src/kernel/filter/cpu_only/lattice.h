/* The dependency graph at one time: which fields each distribution reads. Each field of the state
 * is a component. Links are found by changing one field at a time in a few particles. A missed link
 * costs only precision, since nk_adopt_state corrects each weight by the whole blocks. */
#ifndef NK_FILTER_CPU_ONLY_LATTICE_H
#define NK_FILTER_CPU_ONLY_LATTICE_H

#include "kernel/filter/cpu_only_args.h"
#include "kernel/filter/listing.h"

enum { NK_PROBES = 6 };

typedef struct {
    uint16_t count, field[NK_N + 3];
} NkLinks;

typedef struct {
    const NkParticleSet *swarm;
    int row;
    NkBlock block;
    const double *data;
    /* Callers set the fields that they need, and the rest keep some particle's values. */
    NkBlockInputs moving, seeing;
    double next[NK_N];
    NkListing listing;

    NkLinks *before;  /* [NK_N] the fields of the previous state that each field reads */
    NkLinks *parents; /* [NK_N] the fields of the new state that each field reads */
    NkLinks *reads;   /* [observed fields] the state fields read; none if missing */
    int order[NK_N];  /* the field at each stage; parents come first */
    int stage[NK_N];  /* the inverse of `order` */
} NkLattice;

NESTOR_INLINE void nk_list_move_by(NkLattice *lattice, double *noise) {
    const NkParameters *parameters = &lattice->swarm->parameters;
    if (lattice->block == NK_INITIAL)
        nk_list(NK_INITIAL, &lattice->moving, parameters, lattice->next, noise, &lattice->listing);
    else
        nk_list(NK_TRANSITION, &lattice->moving, parameters, lattice->next, noise,
                &lattice->listing);
}

NK_HOT void nk_list_move(NkLattice *lattice) {
    nk_list_move_by(lattice, NULL);
}

NK_HOT void nk_list_driven(NkLattice *lattice, double *noise) {
    nk_list_move_by(lattice, noise);
}

NK_HOT void nk_list_seen(NkLattice *lattice) {
    nk_list(NK_OBSERVE, &lattice->seeing, &lattice->swarm->parameters, lattice->data, NULL,
            &lattice->listing);
}

NESTOR_INLINE void nk_start_from(NkLattice *lattice, int particle) {
    lattice->moving =
        nk_with_state(&lattice->moving, lattice->swarm->state, lattice->swarm->size, particle);
}

NESTOR_INLINE void nk_list_either(NkLattice *lattice, bool seeing) {
    if (seeing)
        nk_list_seen(lattice);
    else
        nk_list_move(lattice);
}

/* Links each distribution to the entries of values[NK_N] that affect it. Each entry in turn takes
 * its value in `other`, which the model can produce, or if that is equal is moved a quarter away
 * from zero. */
NK_STAGE void nk_find_links(NkLattice *lattice, bool seeing, double *values, const double *other,
                            NkLinks *links) {
    const int distributions = seeing ? NK_SEEN_SIZE : NK_N;
    NestorDistribution usual[NK_WIDEST];
    nk_list_either(lattice, seeing);
    for (int i = 0; i < distributions; i++)
        usual[i] = nk_listed_distribution(&lattice->listing, i);
    for (int field = 0; field < NK_N; field++) {
        double own = values[field];
        values[field] = other[field] != own ? other[field] : own + copysign(0.25, own);
        nk_list_either(lattice, seeing);
        values[field] = own;
        for (int i = 0; i < distributions; i++) {
            bool known =
                nk_same_distribution(usual[i], nk_listed_distribution(&lattice->listing, i)) ||
                (seeing && !nestor_finite(lattice->data[i]));
            for (int k = 0; !known && k < links[i].count; k++)
                known = links[i].field[k] == field;
            if (!known)
                links[i].field[links[i].count++] = (uint16_t)field;
        }
    }
}

/* Adds the links that one particle reveals. Returns false after a fault. */
NK_STAGE bool nk_probe_links(NkLattice *lattice, int probe) {
    const NkParticleSet *swarm = lattice->swarm;
    NestorStream stream = nk_swarm_stream(swarm, NK_FOR_MOVES, lattice->row, probe);
    NkCall call = {lattice->block, lattice->row, &lattice->moving, &swarm->parameters};
    double other[NK_N];
    nk_start_from(lattice, probe * swarm->size / NK_PROBES);
    if (!nk_simulate(&call, &stream, true, lattice->next, swarm->fault) ||
        !nk_simulate(&call, &stream, true, other, swarm->fault))
        return false;
    nk_copy(lattice->seeing.state, lattice->next, NK_N);
    nk_find_links(lattice, false, lattice->moving.state, other, lattice->before);
    nk_find_links(lattice, false, lattice->next, other, lattice->parents);
    nk_find_links(lattice, true, lattice->seeing.state, other, lattice->reads);
    return true;
}

/* Gives a field the next stage, after any of its ancestors in the graph that have none. A stage of
 * -1 means unvisited, and -2 means on the stack. */
NESTOR_INLINE void nk_stage_field(NkLattice *lattice, int field, int *staged) {
    int waiting[NK_N];
    int depth = 0;
    waiting[0] = field;
    while (depth >= 0 && lattice->stage[field] < 0) {
        const NkLinks *parents = &lattice->parents[waiting[depth]];
        int k = 0;
        while (k < parents->count && lattice->stage[parents->field[k]] != -1)
            k++;
        lattice->stage[waiting[depth]] = k < parents->count ? -2 : *staged;
        if (k < parents->count)
            waiting[++depth] = parents->field[k];
        else
            lattice->order[(*staged)++] = waiting[depth--];
    }
}

/* Finds the links, which it keeps in `scratch`, and orders the fields so that each datum can be
 * scored early. Returns false after a fault. */
NK_STAGE bool nk_survey_lattice(NkLattice *lattice, const NkParticleSet *swarm, int row,
                                double *room) {
    lattice->swarm = swarm;
    lattice->row = row;
    lattice->block = nk_moving_block(&swarm->args->record, row);
    lattice->data = nk_data(&swarm->args->record, row);
    lattice->moving = nk_row_scene(swarm->args, row, 0);
    lattice->seeing = nk_observing_scene(swarm->args, row);
    lattice->before = (NkLinks *)room;
    lattice->parents = lattice->before + NK_N;
    lattice->reads = lattice->parents + NK_N;
    for (int i = 0; i < 2 * NK_N + NK_SEEN_SIZE; i++)
        lattice->before[i].count = 0;
    for (int probe = 0; probe < NK_PROBES; probe++)
        if (!nk_probe_links(lattice, probe))
            return false;
    int staged = 0;
    for (int i = 0; i < NK_N; i++)
        lattice->stage[i] = -1;
    for (int i = 0; i < NK_SEEN_SIZE; i++)
        for (int k = 0; k < lattice->reads[i].count; k++)
            nk_stage_field(lattice, lattice->reads[i].field[k], &staged);
    for (int i = 0; i < NK_N; i++)
        nk_stage_field(lattice, i, &staged);
    return true;
}

/* The range of stages that covers the links, and `stage` too unless that is negative. With neither,
 * it is stage 0. */
NESTOR_INLINE NkRange nk_span(const NkLattice *lattice, const NkLinks *links, int stage) {
    int first = stage >= 0 ? stage : links->count > 0 ? lattice->stage[links->field[0]] : 0;
    int last = first;
    for (int k = 0; k < links->count; k++) {
        int own = lattice->stage[links->field[k]];
        first = own < first ? own : first;
        last = own > last ? own : last;
    }
    NkRange span = {first, last - first + 1};
    return span;
}

#endif
