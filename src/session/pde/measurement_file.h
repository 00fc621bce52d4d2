/* Reads a PDE's `data`: a table with a time, a position, and a column for each measured field. */
#ifndef SESSION_PDE_MEASUREMENT_FILE_H
#define SESSION_PDE_MEASUREMENT_FILE_H

#include "config/run.h"
#include "pde/solver.h"

/* Collective. Sets plan->measurements and run->measurement_file. The plan must have its grid and
 * its times. */
Status measurement_file_read(Run *run, SolvePlan *plan);

#endif
