/* Parallel prefix scans of the elements of kernel/pde/scan.h, over a back end and over ranks.
 *
 * Elements are joined in groups, and the groups in turn, by an up-sweep and a down-sweep. A CPU has
 * one group for each thread. A GPU has small groups, so its span is logarithmic in the elements. */
#ifndef PDE_SCANNER_H
#define PDE_SCANNER_H

#include "base/memory.h"

enum { SCANNER_MAX_LEVELS = 32 };

typedef struct {
    const Backend *backend;
    int size, teams;
    size_t scratch_length; /* for a worker */
    double *scratch;
    NkScanElements level[SCANNER_MAX_LEVELS]; /* the groups' totals at each level */
    /* Each rank's total; and the zero prefix of the whole scan. */
    NkScanElements rank_totals, origin;
    double *staging; /* on the host, for the exchange of totals */
} Scanner;

Scanner *scanner_create(Memory *memory, int size, int max_width, int max_elements);

/* scanner_elements borrows the maps of other elements. scanner_elements_with_maps allocates
 * them. */
NkScanElements scanner_elements(Memory *memory, int count, int size, int width, double *map);
NkScanElements scanner_elements_with_maps(Memory *memory, int count, int size, int width,
                                          bool has_information);

/* Runs one stage on each of this rank's steps. */
void scanner_each_step(const Scanner *scanner, NkScanStepArgs args, NkScanStage stage, int width);

typedef struct {
    NkScanKind kind;
    NkScanElements elements;
    int count, width; /* `count` is this rank's elements, and 0 from rank `ranks` on */
    int ranks;
    bool reversed; /* the last rank's elements come first */
} Scan;

/* Collective. An exclusive scan: sets each element's `prefix`, which is zero for the first of
 * all. */
void scanner_scan(const Scanner *scanner, Scan scan);

#endif
