/* What every fit gives, of a PDE or not: its table of parameters, and its draws. */
#ifndef IO_HDF5_ESTIMATES_H
#define IO_HDF5_ESTIMATES_H

#include "io/hdf5/h5_write.h"
#include "session/summary.h"

typedef struct {
    const Problem *problem;
    bool bayesian;
    const double *estimate, *sd; /* [unknowns] */
    const double *rhat, *ess;    /* the same for chains, and otherwise NULL */
    const double *low, *high;    /* the same for a 95% interval, or NULL */
} Estimates;

void estimates_report(Summary *summary, Estimates estimates);

/* For a maximiser: the options that give another command these values. */
void estimates_offer(Summary *summary, Estimates estimates);

/* Collective. /estimates. */
void estimates_write(H5Writer *writer, Arena *arena, Estimates estimates);

typedef struct {
    int chains, length;
    double *value;       /* [chains][length][unknowns] */
    double *log_density; /* [chains][length] */
} Draws;

Draws draws_create(Arena *arena, const Problem *problem, int chains, int length);

/* Collective. /draws, but for the priors. */
void draws_write(H5Writer *writer, Arena *arena, const Problem *problem, Draws draws);

#endif
