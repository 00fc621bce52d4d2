/* Prefix scans of kernel/pde/scan.h's items, over a back end and over ranks.
 *
 * Items are joined in groups, and those in groups again. A CPU has one group for each thread. A GPU
 * has small groups, and so a span that grows as the logarithm of the items. */
#ifndef PDE_SCANNER_H
#define PDE_SCANNER_H

#include "base/memory.h"

enum { SCANNER_MAX_LEVELS = 32 };

typedef struct {
    const Backend *backend;
    int size, teams;
    size_t scratch_length; /* for a worker */
    double *scratch;
    NkScanItems level[SCANNER_MAX_LEVELS]; /* the groups */
    NkScanItems ranks, origin;             /* each rank's total, and what comes before all */
    double *totals;                        /* on the host */
} Scanner;

Scanner *scanner_create(Memory *memory, int size, int most_width, int most_items);

/* The first takes other items' maps, and the second has its own. */
NkScanItems scan_items_create(Memory *memory, int count, int size, int width, double *map);
NkScanItems scan_items_with_maps(Memory *memory, int count, int size, int width, bool weighted);

/* Does args->steps tasks. */
void scanner_each_step(const Scanner *scanner, const NkStepArgs *args, int width);

typedef struct {
    NkScanKind kind;
    NkScanItems items;
    int count, width; /* this rank's items; a rank past `ranks` has none */
    int ranks;
    bool reversed; /* the last rank's come first */
} Scan;

/* Collective. Sets each item's `before`, which is zero for the first of all. */
void scanner_scan(const Scanner *scanner, Scan scan);

#endif
