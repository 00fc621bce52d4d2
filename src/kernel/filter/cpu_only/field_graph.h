/* The dependency graph at one time: which fields each distribution reads. Each field of the state
 * is a component. Links are found by changing one field at a time in a few particles. A missed link
 * costs only precision, since nk_adopt_state corrects each weight by the whole blocks. */
#ifndef NK_FILTER_CPU_ONLY_FIELD_GRAPH_H
#define NK_FILTER_CPU_ONLY_FIELD_GRAPH_H

#include "kernel/filter/cpu_only_args.h"
#include "kernel/filter/listing.h"

enum { NK_GRAPH_PROBES = 6 };

typedef struct {
    uint16_t count, field[NK_N + 3];
} NkDependencies;

typedef struct {
    const NkFilter *filter;
    int time_index;
    NkBlock block;
    const double *data;
    /* Callers set the fields that they need, and the rest keep some particle's values. */
    NkBlockInputs move_inputs, observe_inputs;
    double next[NK_N];
    NkListing listing;

    NkDependencies *previous; /* [NK_N] the fields of the previous state that each field reads */
    NkDependencies *parents;  /* [NK_N] the fields of the new state that each field reads */
    NkDependencies *reads;    /* [observed fields] the state fields read; none if missing */
    int order[NK_N];          /* the field at each stage; parents come first */
    int stage[NK_N];          /* the inverse of `order` */
} NkFieldGraph;

NESTOR_INLINE void nk_list_move_with(NkFieldGraph *graph, double *noise) {
    const NkParameters *parameters = &graph->filter->parameters;
    if (graph->block == NK_INITIAL)
        nk_list(NK_INITIAL, &graph->move_inputs, parameters, graph->next, noise, &graph->listing);
    else
        nk_list(NK_TRANSITION, &graph->move_inputs, parameters, graph->next, noise,
                &graph->listing);
}

NK_HOT void nk_list_move(NkFieldGraph *graph) {
    nk_list_move_with(graph, NULL);
}

NK_HOT void nk_list_from_noise(NkFieldGraph *graph, double *noise) {
    nk_list_move_with(graph, noise);
}

NK_HOT void nk_list_observe(NkFieldGraph *graph) {
    nk_list(NK_OBSERVE, &graph->observe_inputs, &graph->filter->parameters, graph->data, NULL,
            &graph->listing);
}

NESTOR_INLINE void nk_load_particle(NkFieldGraph *graph, int particle) {
    graph->move_inputs = nk_with_state(&graph->move_inputs, graph->filter->set.state,
                                       graph->filter->set.size, particle);
}

NESTOR_INLINE void nk_list_either(NkFieldGraph *graph, bool observing) {
    if (observing)
        nk_list_observe(graph);
    else
        nk_list_move(graph);
}

/* Links each distribution to the entries of values[NK_N] that affect it. Each entry in turn takes
 * its value in `other`, which the model can produce, or if that is equal is moved a quarter away
 * from zero. */
NK_STAGE void nk_find_links(NkFieldGraph *graph, bool observing, double *values,
                            const double *other, NkDependencies *links) {
    const int distributions = observing ? NK_OBSERVED_SIZE : NK_N;
    NestorDistribution baseline[NK_MAX_DIM];
    nk_list_either(graph, observing);
    for (int i = 0; i < distributions; i++)
        baseline[i] = nk_listed_distribution(&graph->listing, i);
    for (int field = 0; field < NK_N; field++) {
        double original = values[field];
        values[field] =
            other[field] != original ? other[field] : original + copysign(0.25, original);
        nk_list_either(graph, observing);
        values[field] = original;
        for (int i = 0; i < distributions; i++) {
            bool known =
                nk_same_distribution(baseline[i], nk_listed_distribution(&graph->listing, i)) ||
                (observing && !nestor_finite(graph->data[i]));
            for (int k = 0; !known && k < links[i].count; k++)
                known = links[i].field[k] == field;
            if (!known)
                links[i].field[links[i].count++] = (uint16_t)field;
        }
    }
}

/* Adds the links that one particle reveals. Returns false after a fault. */
NK_STAGE bool nk_probe_links(NkFieldGraph *graph, int probe) {
    const NkFilter *filter = graph->filter;
    NestorStream stream = nk_filter_stream(filter, NK_FOR_MOVES, graph->time_index, probe);
    NkCall call = {graph->block, graph->time_index, &graph->move_inputs, &filter->parameters};
    double other[NK_N];
    nk_load_particle(graph, probe * filter->set.size / NK_GRAPH_PROBES);
    if (!nk_simulate(&call, &stream, true, graph->next, filter->fault) ||
        !nk_simulate(&call, &stream, true, other, filter->fault))
        return false;
    nk_copy(graph->observe_inputs.state, graph->next, NK_N);
    nk_find_links(graph, false, graph->move_inputs.state, other, graph->previous);
    nk_find_links(graph, false, graph->next, other, graph->parents);
    nk_find_links(graph, true, graph->observe_inputs.state, other, graph->reads);
    return true;
}

/* Gives a field the next stage, after any of its ancestors in the graph that have none. A stage of
 * -1 means unvisited, and -2 means on the stack. */
NESTOR_INLINE void nk_stage_field(NkFieldGraph *graph, int field, int *staged) {
    int stack[NK_N];
    int depth = 0;
    stack[0] = field;
    while (depth >= 0 && graph->stage[field] < 0) {
        const NkDependencies *parents = &graph->parents[stack[depth]];
        int k = 0;
        while (k < parents->count && graph->stage[parents->field[k]] != -1)
            k++;
        graph->stage[stack[depth]] = k < parents->count ? -2 : *staged;
        if (k < parents->count)
            stack[++depth] = parents->field[k];
        else
            graph->order[(*staged)++] = stack[depth--];
    }
}

/* Finds the links, which it keeps in `scratch`, and orders the fields so that each datum can be
 * scored early. Returns false after a fault. */
NK_STAGE bool nk_find_graph(NkFieldGraph *graph, const NkFilter *filter, int time_index,
                            double *scratch) {
    graph->filter = filter;
    graph->time_index = time_index;
    graph->block = nk_move_block(&filter->args->series, time_index);
    graph->data = nk_data(&filter->args->series, time_index);
    graph->move_inputs = nk_move_inputs(filter->args, time_index, 0);
    graph->observe_inputs = nk_observe_inputs(filter->args, time_index);
    graph->previous = (NkDependencies *)scratch;
    graph->parents = graph->previous + NK_N;
    graph->reads = graph->parents + NK_N;
    for (int i = 0; i < 2 * NK_N + NK_OBSERVED_SIZE; i++)
        graph->previous[i].count = 0;
    for (int probe = 0; probe < NK_GRAPH_PROBES; probe++)
        if (!nk_probe_links(graph, probe))
            return false;
    int staged = 0;
    for (int i = 0; i < NK_N; i++)
        graph->stage[i] = -1;
    for (int i = 0; i < NK_OBSERVED_SIZE; i++)
        for (int k = 0; k < graph->reads[i].count; k++)
            nk_stage_field(graph, graph->reads[i].field[k], &staged);
    for (int i = 0; i < NK_N; i++)
        nk_stage_field(graph, i, &staged);
    return true;
}

/* The range of stages that covers the links, and `stage` too unless that is negative. With neither,
 * it is stage 0. */
NESTOR_INLINE NkRange nk_stage_range(const NkFieldGraph *graph, const NkDependencies *links,
                                     int stage) {
    int first = stage >= 0 ? stage : links->count > 0 ? graph->stage[links->field[0]] : 0;
    int last = first;
    for (int k = 0; k < links->count; k++) {
        int linked = graph->stage[links->field[k]];
        first = linked < first ? linked : first;
        last = linked > last ? linked : last;
    }
    NkRange span = {first, last - first + 1};
    return span;
}

#endif
