/* Reads the table that the run file's `data` names. docs/data.md has the rules. */
#ifndef IO_CSV_DATA_FILE_H
#define IO_CSV_DATA_FILE_H

#include "config/run.h"

/* Collective. Sets run->problem's series and covariates, and resolves time.step, to NaN if there is
 * one transition for each gap. Appends `forecast` unobserved times to each group of rows. */
Status data_file_read(Run *run, int forecast);

#endif
