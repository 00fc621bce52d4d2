/* Writes the groups of a result that are indexed by time. docs/files.md gives their layout. All
 * functions are collective. */
#ifndef IO_HDF5_STATES_FILE_H
#define IO_HDF5_STATES_FILE_H

#include "io/hdf5/h5_write.h"
#include "smc/filter/bands.h"

/* From a FilterRun: the cumulative log likelihood and the ESS, as by_time[times][2], and the
 * standard errors of the means. Either array may be NULL. */
typedef struct {
    const double *by_time;
    bool has_errors;
    const double *mean_error;
} FilterDiagnostics;

/* Writes /states. */
void states_write(H5Writer *writer, const Run *run, const Bands *bands,
                  FilterDiagnostics diagnostics);

/* Writes /sample, from sample[times][1 + state fields][count]. The weights come first. */
void states_write_sample(H5Writer *writer, const Run *run, const double *sample, int count);

/* Writes /paths, from path[count][times][columns]. */
void states_write_paths(H5Writer *writer, const Run *run, const double *path, int count);

/* Writes /observed_data in ArviZ's layout, with a variable for each observed field. */
void states_write_observed(H5Writer *writer, const Run *run);

#endif
