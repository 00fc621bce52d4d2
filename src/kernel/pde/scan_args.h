/* The arguments of the kernels in kernel/pde/scan.h. `size` is the length of a whole state. */
#ifndef NK_PDE_SCAN_ARGS_H
#define NK_PDE_SCAN_ARGS_H

#include "kernel/lanes.h"

/* What an item says of the state after it, given the state x before it. */
typedef enum {
    NK_SCAN_MEANS,  /* it is map x + value */
    NK_SCAN_ROOTS,  /* it is map x + value noise */
    NK_SCAN_FILTER, /* the same, and the observations weigh x by exp(-|weight' x|^2 / 2) */
} NkScanKind;

/* map and weight are [items][size][size]; value and before are [items][size][width]. A kind that
 * has no weight leaves that pointing at the map. */
typedef struct {
    double *map, *value, *weight;
    double *before; /* the value of all earlier items, joined */
} NkScanItems;

/* Launches cover tasks [first, first + count). */
typedef struct {
    int first, count;
    int size, width; /* the width is the size, except for means */
    int teams;
    double *scratch; /* [teams][nk_scan_scratch] */
} NkScanTasks;

NESTOR_INLINE size_t nk_scan_scratch(int size, int width) {
    return (size_t)size * (size_t)(14 * size + 2 * width);
}

/* A task is `span` consecutive items, and one of `groups`. Going up, it joins them into that. Going
 * down, it sets their `before` from the group's. */
typedef struct {
    NkScanTasks tasks;
    NkScanKind kind;
    bool down;
    int count, span;
    NkScanItems items, groups;
} NkJoinArgs;

/* The work on each step that comes before, between and after the scans. */
typedef enum {
    NK_MAKE_ELEMENTS, /* for the filter */
    NK_MAKE_GAINS,    /* from it */
    NK_MAKE_OFFSETS,  /* for the filtered means */
    NK_MAKE_RETURNS,  /* from those, for the smoother's corrections */
    NK_MAKE_MEANS,    /* from those */
    NK_MAKE_VARIANCES /* from the smoother's roots */
} NkScanStage;

/* A task is one of this rank's steps. Items of `backward` and `returns` are in reverse order. */
typedef struct {
    NkScanTasks tasks;
    NkScanStage stage;
    int steps, unknowns;
    bool ends_window;
    double *transition, *noise_root; /* [size][size] */
    double *slope;                   /* [steps][unknowns][unknowns] h J */
    double *measured;                /* the same, or NULL: the root of the rows' precision */
    /* After the gains, a map of `forward` takes one filtered mean to the next, its weight is what
     * observing does to a prediction, and its value is the filtered root. */
    NkScanItems forward, backward, offsets, returns;
    double *log_determinant; /* [steps] */
    double *path;            /* [steps][size][width] the defects, and at last the changes */
    double *pull;            /* the same, or NULL */
    double *variance;        /* [steps][unknowns] */
} NkStepArgs;

#endif
