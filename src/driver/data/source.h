/* What `data` and `inputs` share: the key that names a file, and its column of times. */
#ifndef DRIVER_DATA_SOURCE_H
#define DRIVER_DATA_SOURCE_H

#include "driver/data/column.h"
#include "driver/job.h"

/* The column that splits the data into series, or NULL. */
const char *source_group(const Job *job);

/* Whether the covariates have a file of their own. */
bool source_has_inputs(const Job *job);

/* Collective. Reads the file of `key`. `fields` are the model's that it should have. */
Status source_read(Arena *arena, Job *job, const char *key, Names fields, Table *table);

typedef struct {
    int column; /* or -1 if there is none, and then no times */
    bool dated;
    double *time; /* [rows] */
} Times;

/* From time.column, or else from the first column that is not the group's. */
Status source_times(Arena *arena, const Job *job, Table *table, bool optional, Times *times);

/* Refuses times that do not rise over the table's rows row[count]. */
Status source_require_rising(const Table *table, Times times, const int *row, int count,
                             const char *advice);

/* Sets *values to [rows][elements] for a declaration of the model. */
Status source_fields(Arena *arena, Table *table, const Group *group, const char *role,
                     double **values);

#endif
