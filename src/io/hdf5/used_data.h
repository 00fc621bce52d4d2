/* The observations that a posterior has been conditioned on. A Bayesian fit stores them, with those
 * behind its own prior, so that `priors_from` can refuse to count any of them twice. */
#ifndef IO_HDF5_USED_DATA_H
#define IO_HDF5_USED_DATA_H

#include "io/hdf5/h5_read.h"

/* The entry for a measurement of a PDE, which is identified by its time and position,
 * coordinates[count]. */
UsedValue used_data_measurement(const char *field, const double *coordinates, int count,
                                double value);

/* Appends an observation of a first fit, unless it is missing. `series` may be NULL. */
void used_data_add(UsedData *data, const char *field, const char *series, double time,
                   double value);

/* Collective. Writes /used_data in a fit's result. */
void used_data_write(H5Writer *writer, const Run *run);

UsedData used_data_read(H5Reader *reader);

/* Refuses a run whose data are, wholly or in part, those behind its priors_from. */
Status used_data_require_new(const Run *run);

#endif
