#include "autodiff/graph.h"

#include <stdlib.h>
#include <string.h>

enum { INITIAL_CAPACITY = 1 << 10 };

static bool is_same(const GraphNode *first, const GraphNode *second) {
    return first->operation == second->operation &&
           memcmp(first->operand, second->operand, sizeof first->operand) == 0 &&
           nestor_bits(first->number) == nestor_bits(second->number);
}

static int *find_entry(const Graph *graph, const GraphNode *node) {
    uint64_t hash = nestor_bits(node->number) + node->operation;
    for (int i = 0; i < AD_MAX_OPERANDS; i++) {
        uint64_t sequence = hash + (uint32_t)node->operand[i];
        hash = nestor_splitmix(&sequence);
    }
    for (;; hash++) {
        int *entry = &graph->table[hash & (2 * (uint64_t)graph->capacity - 1)];
        if (*entry == 0 || is_same(&graph->node[*entry - 1], node))
            return entry;
    }
}

static void grow(Graph *graph) {
    graph->capacity = graph->capacity ? 2 * graph->capacity : INITIAL_CAPACITY;
    graph->node =
        check_allocation(realloc(graph->node, (size_t)graph->capacity * sizeof *graph->node));
    free(graph->table);
    graph->table = check_allocation(calloc(2 * (size_t)graph->capacity, sizeof *graph->table));
    for (int i = 0; i < graph->nodes; i++)
        *find_entry(graph, &graph->node[i]) = i + 1;
}

static Expression intern(Graph *graph, GraphNode node) {
    if (graph->nodes == graph->capacity)
        grow(graph);
    int *entry = find_entry(graph, &node);
    if (*entry == 0) {
        graph->node[graph->nodes++] = node;
        *entry = graph->nodes;
    }
    return (Expression){*entry - 1, 0};
}

static int node_of(Graph *graph, Expression expression) {
    GraphNode constant = {AD_constant, {NO_NODE, NO_NODE, NO_NODE}, expression.number};
    return expression.node != NO_NODE ? expression.node : intern(graph, constant).node;
}

static void release(void *self) {
    const Graph *graph = self;
    free(graph->node);
    free(graph->table);
}

Graph *graph_create(Arena *arena, int unknowns, int max_times) {
    Graph *graph = ARENA_NEW(arena, Graph, 1);
    *graph = (Graph){.unknowns = unknowns,
                     .node_end = ARENA_NEW(arena, int, max_times),
                     .log_likelihood = ARENA_NEW(arena, int, max_times)};
    arena_defer(arena, release, graph);
    for (int i = 0; i < unknowns; i++)
        intern(graph, (GraphNode){AD_unknown, {NO_NODE, NO_NODE, NO_NODE}, i});
    return graph;
}

static double evaluate(AdOperation operation, const Expression *operand, int count, double datum) {
    double a = operand[0].number;
    double b = count > 1 ? operand[1].number : 0;
    double c = count > 2 ? operand[2].number : 0;
    switch (operation) {
    case AD_add:
        return a + b;
#define RETURN_VALUE(name, value, ...)                                                             \
    case AD_##name:                                                                                \
        return value;
        AD_UNARY_OPERATIONS(RETURN_VALUE)
        AD_BINARY_OPERATIONS(RETURN_VALUE)
    default:
        return nestor_log_density(
            nestor_distribution((NestorFamily)(operation - AD_log_density), a, b, c), datum);
    }
}

static Expression apply(Graph *graph, AdOperation operation, const Expression *operand, int count,
                        double number) {
    bool varies = false;
    for (int i = 0; i < count; i++)
        varies |= operand[i].node != NO_NODE;
    if (!varies)
        return graph_number(evaluate(operation, operand, count, number));
    GraphNode node = {operation, {NO_NODE, NO_NODE, NO_NODE}, number};
    for (int i = 0; i < count; i++)
        node.operand[i] = node_of(graph, operand[i]);
    return intern(graph, node);
}

static bool is_number(Expression expression, double number) {
    return expression.node == NO_NODE && expression.number == number;
}

Expression graph_unary(Graph *graph, AdOperation operation, Expression a) {
    return apply(graph, operation, &a, 1, 0);
}

Expression graph_binary(Graph *graph, AdOperation operation, Expression a, Expression b) {
    bool swaps = (operation == AD_add || operation == AD_multiply) && a.node < b.node;
    const Expression operand[] = {swaps ? b : a, swaps ? a : b};
    if (is_number(operand[1], operation == AD_add ? 0 : 1) &&
        (operation == AD_add || operation == AD_multiply || operation == AD_pow))
        return operand[0];
    if (operation == AD_pow && is_number(b, 2))
        return apply(graph, AD_multiply, (Expression[]){a, a}, 2, 0);
    if (operation == AD_pow && is_number(b, 0.5))
        return graph_unary(graph, AD_sqrt, a);
    if (operation != AD_multiply || operand[0].node == NO_NODE || operand[1].node != NO_NODE)
        return apply(graph, operation, operand, 2, 0);
    /* A factor of 0 drops its term, so that indicator columns cost nothing. */
    return is_number(operand[1], 0) ? operand[1]
                                    : apply(graph, AD_scale, operand, 1, operand[1].number);
}

Expression graph_select(Graph *graph, Expression condition, Expression if_true,
                        Expression if_false) {
    if (if_true.node == if_false.node &&
        nestor_bits(if_true.number) == nestor_bits(if_false.number))
        return if_true;
    return apply(graph, AD_select, (Expression[]){if_true, if_false, condition}, 3, 0);
}

/* A normal density is expanded into elementary operations, so that all times share the logarithm
 * and the reciprocal of an sd, and its linear parts merge with the model's. */
Expression graph_log_density(Graph *graph, NestorFamily family,
                             const Expression argument[AD_MAX_OPERANDS], double datum) {
    bool lognormal = family == NESTOR_LOGNORMAL && datum > 0;
    if ((family != NESTOR_NORMAL && !lognormal) || is_number(argument[1], 0))
        return apply(graph, (AdOperation)(AD_log_density + family), argument, 3, datum);
    double value = lognormal ? log(datum) : datum;
    Expression z = graph_binary(graph, AD_multiply,
                                graph_binary(graph, AD_add, argument[0], graph_number(-value)),
                                graph_unary(graph, AD_reciprocal, argument[1]));
    Expression half_square =
        graph_binary(graph, AD_multiply, graph_binary(graph, AD_multiply, z, z), graph_number(0.5));
    Expression log_normaliser =
        graph_binary(graph, AD_add, graph_unary(graph, AD_log, argument[1]),
                     graph_number(NESTOR_LOG_ROOT_TWO_PI + (lognormal ? value : 0)));
    return graph_binary(graph, AD_multiply,
                        graph_binary(graph, AD_add, half_square, log_normaliser), graph_number(-1));
}

void graph_end_time(Graph *graph, Expression log_likelihood) {
    graph->log_likelihood[graph->times] = node_of(graph, log_likelihood);
    graph->node_end[graph->times++] = graph->nodes;
}
