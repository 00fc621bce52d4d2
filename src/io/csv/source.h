/* Reads the CSV file that a run file names under `data` or `inputs`. The two sections share the
 * keys that say where the file is and how to read it. */
#ifndef IO_CSV_SOURCE_H
#define IO_CSV_SOURCE_H

#include "config/run.h"
#include "io/csv/column.h"

/* The name of the column that splits the data into series (data.group), or NULL. */
const char *source_group_column(const Run *run);

/* Whether the covariates have a file of their own. */
bool source_has_input_file(const Run *run);

/* Collective. Reads the file that `key`, "data" or "inputs", names. `fields` are the model's fields
 * that it should have columns for. */
Status source_read(Arena *arena, Run *run, const char *key, Names fields, Table *table);

/* Sets *values to the columns of one of the model's declarations, as [rows][elements]. `role`
 * describes the declaration in messages. */
Status source_read_fields(Arena *arena, const Table *table, const FieldGroup *group,
                          const char *role, double **values);

#endif
