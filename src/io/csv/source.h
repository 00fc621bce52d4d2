/* Reads the CSV file that a run file names under `data` or `inputs`. The two sections share the
 * keys that say where the file is and how to read it. */
#ifndef IO_CSV_SOURCE_H
#define IO_CSV_SOURCE_H

#include "config/run.h"
#include "io/csv/column.h"

/* Collective. Reads the file that `key`, "data" or "inputs", names. `fields` are the model's fields
 * that it should have columns for. */
Status source_read(Arena *arena, Run *run, const char *key, Names fields, Table *table);

/* Sets *values to the columns of one of the model's declarations, as [rows][elements]. `role`
 * describes the declaration in messages. `actions` is NULL unless it is the ACTION. */
Status source_read_fields(Arena *arena, const Table *table, const FieldGroup *group,
                          const ActionSpace *actions, const char *role, double **values);

#endif
