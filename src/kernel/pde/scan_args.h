/* The arguments of the kernels in kernel/pde/scan.h. `size` is the length of a whole state. */
#ifndef NK_PDE_SCAN_ARGS_H
#define NK_PDE_SCAN_ARGS_H

#include "kernel/lanes.h"

/* The distribution that a scan element gives to the next state, given the previous state x. */
typedef enum {
    NK_SCAN_MEANS,   /* map x + value */
    NK_SCAN_FACTORS, /* map x + value z, for standard normal z */
    NK_SCAN_FILTER,  /* likewise, and x has the likelihood exp(-|information' x|^2 / 2) */
} NkScanKind;

/* map and information are [elements][size][size]; value and prefix are [elements][size][width].
 * Where a kind has no information factor, that pointer aliases `map`. */
typedef struct {
    double *map, *value, *information;
    double *prefix; /* the value of all earlier elements, joined */
} NkScanElements;

/* A launch covers tasks [first, first + count). */
typedef struct {
    int first, count;
    int size, width; /* the width is the size, except for means */
    int teams;
    double *scratch; /* [teams][nk_scan_scratch] */
} NkScanTasks;

NESTOR_INLINE size_t nk_scan_scratch(int size, int width) {
    return (size_t)size * (size_t)(14 * size + 2 * width);
}

/* A task is one group of group_size consecutive elements. The up-sweep joins them into the task's
 * element of `groups`. The down-sweep sets their prefixes from the group's prefix. */
typedef struct {
    NkScanTasks tasks;
    NkScanKind kind;
    bool down_sweep;
    int count, group_size;
    NkScanElements elements, groups;
} NkScanJoinArgs;

/* The work on each step that comes before, between and after the scans. */
typedef enum {
    NK_MAKE_ELEMENTS,         /* the filter's scan elements */
    NK_MAKE_GAINS,            /* gains and the smoother's elements, from the filtered factors */
    NK_MAKE_FILTER_OFFSETS,   /* offsets for the scan of filtered means */
    NK_MAKE_SMOOTHER_OFFSETS, /* offsets for the scan of the smoother's corrections */
    NK_MAKE_MEANS,            /* smoothed means */
    NK_MAKE_VARIANCES         /* variances, from the smoothed factors */
} NkScanStage;

/* A task is one of this rank's steps. `backward` and backward_means are in reverse order. */
typedef struct {
    NkScanTasks tasks;
    NkScanStage stage;
    int steps, unknowns;
    bool ends_window;
    double *transition, *noise_cholesky; /* [size][size] */
    double *step_jacobian;               /* [steps][unknowns][unknowns] h J */
    /* [steps][unknowns][unknowns] or NULL: a factor of the measurement rows' precision. */
    double *measurement_factor;
    /* After NK_MAKE_GAINS, an element of `forward` holds the map from one filtered mean to the
     * next, I - K H in `information`, and the filtered covariance's factor in `value`. */
    NkScanElements forward, backward, forward_means, backward_means;
    double *log_determinant; /* [steps] */
    double *path;     /* [steps][size][width] the defects on entry, and the updates on exit */
    double *forcing;  /* [steps][size][width], or NULL */
    double *variance; /* [steps][unknowns] */
} NkScanStepArgs;

#endif
