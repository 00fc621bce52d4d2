/* The group /functions of a Bayesian fit: each of the model's GPs on a grid, with its bands. */
#ifndef DRIVER_FUNCTIONS_FILE_H
#define DRIVER_FUNCTIONS_FILE_H

#include "driver/h5_write.h"
#include "smc/infer/fit.h"

/* Collective. */
void functions_write(H5Writer *writer, const Job *job, const Fit *fit);

#endif
