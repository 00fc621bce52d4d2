/* Exports a result's /states as CSV. docs/files.md describes the columns. */
#ifndef IO_CSV_STATES_TABLE_H
#define IO_CSV_STATES_TABLE_H

#include "io/hdf5/h5_read.h"

#include <stdio.h>

typedef struct StatesTable StatesTable;

/* Damage to the file is left for h5_intact to report. If there is any, the table must not be
 * written. */
const StatesTable *states_table_read(Arena *arena, H5Reader *reader);

void states_table_write(FILE *file, const StatesTable *table);

#endif
