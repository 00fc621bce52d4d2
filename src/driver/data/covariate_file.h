/* A model's INPUT, from `inputs` or from the data's own columns. */
#ifndef DRIVER_DATA_COVARIATE_FILE_H
#define DRIVER_DATA_COVARIATE_FILE_H

#include "driver/data/source.h"

typedef struct {
    Job *job; /* its problem's covariates grow */
    Place header;
    Times times;
    double *value; /* [rows][input elements] */
    double *knot_time, *knot_value;
} Covariates;

/* Takes the inputs' columns of a table. */
Status covariates_open(Arena *arena, Job *job, Table *table, Times times, Covariates *covariates);

/* Makes knots of the table's rows row[count], whose times rise. A gap in a column is bridged. Rows
 * before its first value or after its last are left out. */
NkRun covariates_add(const Covariates *covariates, const int *row, int count);

/* Collective. Both of those, for the whole file of `key`. */
Status covariates_read(Arena *arena, Job *job, const char *key, Covariates *covariates);

/* Refuses knots that do not reach from one time to the other. */
Status covariates_require(const Covariates *covariates, NkRun knots, double from, double to);

/* Collective. Gives the problem of a job without data what its episodes need. */
Status covariates_for_episodes(Job *job);

#endif
