/* Turns a run file's `data` into a record. docs/data.md has the rules. */
#ifndef IO_CSV_DATA_FILE_H
#define IO_CSV_DATA_FILE_H

#include "session/run.h"

/* Collective. Sets the problem's record and covariates, and the settings' time.step. Each series
 * gets so many rows of forecast. */
Status data_read(Run *run, int forecast);

#endif
