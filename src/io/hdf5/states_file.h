/* The groups of a result that go by time. docs/files.md gives their layout. All are collective. */
#ifndef IO_HDF5_STATES_FILE_H
#define IO_HDF5_STATES_FILE_H

#include "io/hdf5/h5_write.h"
#include "smc/filter/bands.h"

/* The arrays are as in Tracking, and may be NULL. */
typedef struct {
    const double *by_row;
    bool has_errors;
    const double *mean_error;
} RowFigures;

/* /states. */
void states_write(H5Writer *writer, const Run *run, const Bands *bands, RowFigures figures);

/* /sample, from sample[rows][1 + state fields][count]. */
void sample_write(H5Writer *writer, const Run *run, const double *sample, int count);

/* /paths, from path[count][rows][columns]. */
void paths_write(H5Writer *writer, const Run *run, const double *path, int count);

/* /observed_data, with a variable for each column, as ArviZ has it. */
void observed_write(H5Writer *writer, const Run *run);

#endif
