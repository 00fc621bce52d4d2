/* Reads the run file's `data` into a time series. docs/data.md has the rules. */
#ifndef IO_CSV_DATA_FILE_H
#define IO_CSV_DATA_FILE_H

#include "config/run.h"

/* Collective. Sets the problem's time series and covariates, and the settings' time.step. Appends
 * `forecast` times without data to each series. */
Status data_file_read(Run *run, int forecast);

#endif
