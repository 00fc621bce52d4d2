/* Reports and writes what every fit gives, of a PDE or not: the table of parameter estimates, and
 * the draws. */
#ifndef IO_HDF5_ESTIMATES_H
#define IO_HDF5_ESTIMATES_H

#include "io/hdf5/h5_write.h"
#include "session/summary.h"

typedef struct {
    const Problem *problem;
    bool bayesian;
    const double *estimate, *sd; /* [unknowns] */
    const double *rhat, *ess;    /* [unknowns] or NULL, if the method has none */
    const double *low, *high;    /* [unknowns] a 95% interval, or NULL */
} Estimates;

void estimates_report(Summary *summary, Estimates estimates);

/* Adds to the summary the --set options that pass a maximiser's estimates to another command. */
void estimates_suggest_options(Summary *summary, Estimates estimates);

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
