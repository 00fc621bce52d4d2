/* The result of `fit`. docs/files.md gives its layout. */
#ifndef IO_HDF5_FIT_FILE_H
#define IO_HDF5_FIT_FILE_H

#include "io/hdf5/h5_write.h"
#include "smc/fit/fit.h"

/* A column of the table of estimates, in the result and in the summary. */
typedef struct {
    const char *key, *heading;
    int width, digits;
    bool is_fixed_point; /* `digits` counts decimal places, not significant digits */
    const double *value; /* [unknowns] */
} EstimateColumn;

enum { ESTIMATE_COLUMNS = 6 };

/* Lists the columns that the fit's method gives, and returns their number. */
int fit_estimate_columns(const Fit *fit, EstimateColumn column[ESTIMATE_COLUMNS]);

/* Collective. */
void fit_write(H5Writer *writer, const Run *run, const Fit *fit);

#endif
