/* From a job to a solver that is ready to run. All calls are collective. */
#ifndef SESSION_PDE_SETUP_H
#define SESSION_PDE_SETUP_H

#include "pde/solver.h"
#include "session/run.h"

/* Checks the run file, and completes the job's settings. With `fitting`, parameters with a prior
 * are unknown, and nothing is saved. */
Status setup_plan(Run *run, bool fitting, SolvePlan *plan);

/* Starts PETSc, compiles the model, and unless the job has a back end, chooses one. Refuses what
 * cannot fit. If `solver` is NULL, it stops there. */
Status setup_solver(Run *run, const SolvePlan *plan, Solver **solver);

/* After the run: points out PETSc's options that had no effect. */
void setup_note_ignored(const Run *run);

#endif
