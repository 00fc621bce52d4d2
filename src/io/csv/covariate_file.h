/* A model's INPUT, from `inputs` or from the data's own columns. */
#ifndef IO_CSV_COVARIATE_FILE_H
#define IO_CSV_COVARIATE_FILE_H

#include "io/csv/source.h"
#include "io/csv/time_column.h"

typedef struct {
    Run *run; /* its problem's covariates grow */
    Place header;
    Times times;
    double *value; /* [rows][input elements] */
    double *knot_time, *knot_value;
    int *knot_of_row; /* [rows] or -1 */
} Covariates;

/* Takes the inputs' columns of a table. Refuses a blank in a flag, unless its neighbours agree or
 * the user has chosen how to interpolate. */
Status covariates_open(Arena *arena, Run *run, const Table *table, Series series, Times times,
                       Covariates *covariates);

/* Makes knots of the table's rows row[count], whose times never fall. A gap in a column is bridged.
 * Rows before its first value or after its last are left out. */
NkRange covariates_add(const Covariates *covariates, const int *row, int count);

/* Collective. Both of those, for the whole file of `key`. */
Status covariates_read(Arena *arena, Run *run, const char *key, Covariates *covariates);

/* Refuses knots that do not reach from one time to the other. */
Status covariates_require(const Covariates *covariates, NkRange knots, double from, double to);

/* Whether steps are to end at any times of the inputs that fall inside them. */
bool covariates_may_cut(const Run *run);

/* For steps that must be cut and cannot be. `why` follows a "but". */
Status covariates_refuse_cuts(const Run *run, const char *why);

/* Collective. Gives the problem of a job without data its inputs, and sets its cuts_steps. */
Status covariates_for_episodes(Run *run);

#endif
