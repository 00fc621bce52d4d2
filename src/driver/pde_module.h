/* The commands on a PDE. They are a module of their own, nestor-pde.so, since loading PETSc takes
 * longer than many other commands do. All are collective, and take a job that has just been read.
 */
#ifndef DRIVER_PDE_MODULE_H
#define DRIVER_PDE_MODULE_H

#include "driver/summary.h"

typedef struct {
    Status (*solve)(Job *);
    Status (*fit)(Job *);
    Status (*check)(Job *, Summary *);

    /* Solves a few steps by scans, on a back end that the caller has, and sets their rate. */
    Status (*rehearse)(const Job *, const Backend *, double *per_second);
} PdeModule;

#define PDE_MODULE_FILE "nestor-pde.so"

#endif
