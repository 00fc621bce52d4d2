/* Turns a run into a PDE solver that is ready to run. All functions are collective. */
#ifndef SESSION_PDE_SETUP_H
#define SESSION_PDE_SETUP_H

#include "config/run.h"
#include "pde/solver.h"

/* Checks the run file, and fills in the default settings. With `fitting`, parameters with a prior
 * are unknown, and the solution is not saved. */
Status setup_plan(Run *run, bool fitting, SolvePlan *plan);

/* Starts PETSc, compiles the model, and chooses a back end unless the run has one. Refuses a
 * problem that does not fit in memory. Then creates the solver, unless `solver` is NULL. */
Status setup_solver(Run *run, const SolvePlan *plan, Solver **solver);

/* Call after the solve. Lists the PETSc options that had no effect. */
void setup_note_unused_options(const Run *run);

#endif
