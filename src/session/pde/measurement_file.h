/* A PDE's `data`: a CSV with a time, a position, and a column for each field that is measured. */
#ifndef SESSION_PDE_MEASUREMENT_FILE_H
#define SESSION_PDE_MEASUREMENT_FILE_H

#include "pde/solver.h"
#include "session/run.h"

/* Collective. Sets the measurements of a plan that has its grid and its times, and describes the
 * file in the job. */
Status measurement_file_read(Run *run, SolvePlan *plan);

#endif
