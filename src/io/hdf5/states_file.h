/* Writes the groups of a result that are indexed by time. docs/files.md gives their layout. All
 * functions are collective. */
#ifndef IO_HDF5_STATES_FILE_H
#define IO_HDF5_STATES_FILE_H

#include "io/hdf5/h5_write.h"
#include "smc/filter/bands.h"

/* From a FilterRun: the cumulative log likelihood and the ESS, as by_time[times][2], and the
 * standard errors of the means. Either array may be NULL. */
typedef struct {
    const double *by_row;
    bool has_errors;
    const double *mean_error;
} RowFigures;

/* Writes /states. */
void states_write(H5Writer *writer, const Run *run, const Bands *bands, RowFigures figures);

/* Writes /sample, from sample[times][1 + state fields][count]. The weights come first. */
void sample_write(H5Writer *writer, const Run *run, const double *sample, int count);

/* Writes /paths, from path[count][times][columns]. */
void paths_write(H5Writer *writer, const Run *run, const double *path, int count);

/* Writes /observed_data in ArviZ's layout, with a variable for each observed field. */
void observed_write(H5Writer *writer, const Run *run);

#endif
