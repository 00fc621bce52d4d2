/* Writes the group /functions of a Bayesian fit: the posterior mean, sd and quantiles of each of
 * the model's Gaussian processes, on a grid. */
#ifndef IO_HDF5_FUNCTIONS_FILE_H
#define IO_HDF5_FUNCTIONS_FILE_H

#include "io/hdf5/h5_write.h"
#include "smc/fit/fit.h"

/* Collective. */
void functions_write(H5Writer *writer, const Run *run, const Fit *fit);

#endif
