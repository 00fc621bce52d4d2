/* The commands on a PDE. They live in a module, nestor-pde.so, because loading PETSc takes longer
 * than many other commands do. All are collective, and take a run straight from run_read. */
#ifndef SESSION_PDE_MODULE_H
#define SESSION_PDE_MODULE_H

#include "session/summary.h"

/* A few steps on a coarse grid by the scan solver, which `doctor` times and compares across
 * devices. */
typedef struct {
    double solves_per_second;
    size_t count;
    double *values[2]; /* [count] the means, and the sds, at the final time */
} TrialSolve;

typedef struct {
    Status (*solve)(Run *, Summary *);
    Status (*fit)(Run *, Summary *);
    Status (*check)(Run *, Summary *);

    /* Unlike the others, this needs a run that already has its back end. */
    Status (*trial_solve)(const Run *, TrialSolve *);
} PdeModule;

#define PDE_MODULE_FILE "nestor-pde.so"

#endif
