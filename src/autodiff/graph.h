/* A log likelihood as an expression graph, with one term for each time index. Common subexpressions
 * share a node, and whatever depends on no unknown is folded to a constant as the graph is
 * built. */
#ifndef AUTODIFF_GRAPH_H
#define AUTODIFF_GRAPH_H

#include "autodiff/operations.h"
#include "base/arena.h"

enum { NO_NODE = -1 };

typedef struct {
    AdOperation operation;
    int operand[AD_MAX_OPERANDS]; /* earlier nodes, or NO_NODE */
    double number;                /* a constant's value, a scale's factor, or a density's datum */
} GraphNode;

/* A node, or a number that depends on no unknown. */
typedef struct {
    int node; /* NO_NODE for a number */
    double number;
} Expression;

typedef struct {
    int unknowns; /* the unknowns are the first nodes */
    int nodes, capacity, times;
    GraphNode *node;
    int *table;    /* [2 * capacity] hash table with linear probing: 1 + a node, or 0 if free */
    int *node_end; /* [times] the number of nodes at the end of each time index */
    int *log_likelihood; /* [times] the node of each time index's term */
} Graph;

Graph *graph_create(Arena *arena, int unknowns, int max_times);

static inline Expression graph_number(double number) {
    return (Expression){NO_NODE, number};
}

Expression graph_unary(Graph *graph, AdOperation operation, Expression a);
Expression graph_binary(Graph *graph, AdOperation operation, Expression a, Expression b);
Expression graph_select(Graph *graph, Expression condition, Expression if_true,
                        Expression if_false);
Expression graph_log_density(Graph *graph, NestorFamily family,
                             const Expression argument[AD_MAX_OPERANDS], double datum);

/* Ends the current time index, whose term of the log likelihood is given. */
void graph_end_time(Graph *graph, Expression log_likelihood);

#endif
