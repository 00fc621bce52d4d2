/* Turns a run file's `data` into a record. docs/data.md has the rules. */
#ifndef DRIVER_DATA_DATA_FILE_H
#define DRIVER_DATA_DATA_FILE_H

#include "driver/job.h"

/* Collective. Sets the problem's record and covariates, and the settings' time.step. Each series
 * gets so many rows of forecast. */
Status data_read(Job *job, int forecast);

#endif
