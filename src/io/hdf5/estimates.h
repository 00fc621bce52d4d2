/* Writes what every fit gives, of a PDE or not: the table of parameter estimates, and
 * the draws. */
#ifndef IO_HDF5_ESTIMATES_H
#define IO_HDF5_ESTIMATES_H

#include "io/hdf5/h5_write.h"

typedef struct {
    const Problem *problem;
    bool bayesian;
    const double *estimate, *sd; /* [unknowns] */
    const double *rhat, *ess;    /* [unknowns] or NULL, if the method has none */
    const double *low, *high;    /* [unknowns] a 95% interval, or NULL */
} Estimates;

/* A column of the table. */
typedef struct {
    const char *key, *heading;
    int width, digits;
    bool is_fixed_point; /* `digits` counts decimal places, not significant digits */
    const double *value;
} EstimateColumn;

enum { ESTIMATE_COLUMNS = 6 };

/* Lists the columns that have values, and returns their number. */
int estimates_columns(Estimates estimates, EstimateColumn *column);

/* Collective. Writes /estimates. */
void estimates_write(H5Writer *writer, Arena *arena, Estimates estimates);

typedef struct {
    int chains, length;
    double *value;       /* [chains][length][unknowns] */
    double *log_density; /* [chains][length] */
} StoredDraws;

StoredDraws draws_create(Arena *arena, const Problem *problem, int chains, int length);

/* Collective. Writes /draws, except for the priors in /draws/support. */
void draws_write(H5Writer *writer, Arena *arena, const Problem *problem, StoredDraws draws);

#endif
