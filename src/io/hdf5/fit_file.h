/* The result of `fit`. docs/files.md gives its layout. */
#ifndef IO_HDF5_FIT_FILE_H
#define IO_HDF5_FIT_FILE_H

#include "io/hdf5/estimates.h"
#include "smc/fit/fit.h"

Estimates fit_estimates(const Fit *fit);

/* Collective. */
void fit_write(H5Writer *writer, const Run *run, const Fit *fit);

#endif
