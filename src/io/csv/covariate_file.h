/* Reads the covariates, a model's INPUT, from the `inputs` file or from the data's own columns, and
 * stores them in the problem as knots to interpolate between. */
#ifndef IO_CSV_COVARIATE_FILE_H
#define IO_CSV_COVARIATE_FILE_H

#include "io/csv/source.h"
#include "io/csv/time_column.h"

typedef struct {
    Run *run; /* knots are appended to run->problem.covariates */
    Location header;
    TimeColumn times;
    double *value; /* [rows][input elements] */
    double *knot_time, *knot_value;
    int *knot_of_row; /* [rows] -1 for a row that gave no knot */
} CovariateReader;

/* Reads the inputs' columns from a table. Refuses a blank in a column of only 0 and 1, unless its
 * neighbours agree or the user has chosen how to interpolate. */
Status covariates_open(Arena *arena, Run *run, const Table *table, RowGroups groups,
                       TimeColumn times, CovariateReader *reader);

/* Appends a knot for each of the table's rows row[count], whose times must not decrease, and
 * returns the range of the new knots. Missing values are interpolated. Rows before any column's
 * first value or after its last are left out. */
NkRange covariates_add_knots(const CovariateReader *reader, const int *row, int count);

/* Collective. Reads the file that `key` names, and makes knots of all its rows. */
Status covariates_read(Arena *arena, Run *run, const char *key, CovariateReader *reader);

/* Refuses knots that do not cover the times [from, to]. */
Status covariates_require_range(const CovariateReader *reader, NkRange knots, double from,
                                double to);

/* Whether a step that contains a knot is to be cut there. */
bool covariates_may_cut(const Run *run);

/* Returns the error for steps that must be cut and cannot be. `reason` follows a "but". */
Status covariates_refuse_cuts(const Run *run, const char *reason);

/* Collective. Reads the inputs of a run that simulates episodes, and sets problem.cuts_steps. */
Status covariates_read_for_episodes(Run *run);

#endif
