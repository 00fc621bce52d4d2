/* The groups of a result that go by time. docs/files.md gives their layout. All are collective. */
#ifndef DRIVER_STATES_FILE_H
#define DRIVER_STATES_FILE_H

#include "driver/h5_write.h"
#include "smc/infer/bands.h"

/* /states. `by_row` is as in Tracking, or NULL. */
void states_write(H5Writer *writer, const Job *job, const Bands *bands, const double *by_row);

/* /paths, from path[count][rows][columns]. */
void paths_write(H5Writer *writer, const Job *job, const double *path, int count);

/* /observed_data, with a variable for each column, as ArviZ has it. */
void observed_write(H5Writer *writer, const Job *job);

#endif
