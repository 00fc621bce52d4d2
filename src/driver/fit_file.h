/* The result of `fit`. docs/files.md gives its layout. */
#ifndef DRIVER_FIT_FILE_H
#define DRIVER_FIT_FILE_H

#include "driver/estimates.h"
#include "smc/infer/fit.h"

Estimates fit_estimates(const Fit *fit);

/* Collective. */
void fit_write(H5Writer *writer, const Job *job, const Fit *fit);

#endif
