/* A PDE's `data`: a CSV with a time, a position, and a column for each field that is measured. */
#ifndef DRIVER_PDE_MEASUREMENT_FILE_H
#define DRIVER_PDE_MEASUREMENT_FILE_H

#include "driver/job.h"
#include "pde/solver.h"

/* Collective. Sets the measurements of a plan that has its grid and its times, and describes the
 * file in the job. */
Status measurement_file_read(Job *job, SolvePlan *plan);

#endif
