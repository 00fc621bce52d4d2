/* What `data` and `inputs` share: the keys that name a file, and say how to read it. */
#ifndef IO_CSV_SOURCE_H
#define IO_CSV_SOURCE_H

#include "io/csv/column.h"
#include "session/run.h"

/* The column that splits the data into series, or NULL. */
const char *source_group(const Run *run);

/* Whether the covariates have a file of their own. */
bool source_has_inputs(const Run *run);

/* Collective. Reads the file of `key`. `fields` are the model's that it should have. */
Status source_read(Arena *arena, Run *run, const char *key, Names fields, Table *table);

/* Sets *values to [rows][elements] for a declaration of the model. */
Status source_fields(Arena *arena, const Table *table, const Group *group, const char *role,
                     double **values);

#endif
