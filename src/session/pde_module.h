/* The commands on a PDE. They are a module of their own, nestor-pde.so, since loading PETSc takes
 * longer than many other commands do. All are collective, and take a job that has just been read.
 */
#ifndef SESSION_PDE_MODULE_H
#define SESSION_PDE_MODULE_H

#include "session/summary.h"

/* A few steps on a coarse grid, by scans. */
typedef struct {
    double per_second;
    size_t count;
    double *figure[2]; /* [count] the means and the sds at the end */
} Rehearsal;

typedef struct {
    Status (*solve)(Run *);
    Status (*fit)(Run *);
    Status (*check)(Run *, Summary *);

    /* This takes a job that has been placed. */
    Status (*rehearse)(const Run *, Rehearsal *);
} PdeModule;

#define PDE_MODULE_FILE "nestor-pde.so"

#endif
