/* A table's cells as numbers or times, where there is no doubt what they mean. */
#ifndef IO_CSV_COLUMN_H
#define IO_CSV_COLUMN_H

#include "io/csv/table.h"

/* Fills every `stride`th of values, with NaN where a cell is missing. */
Status column_numbers(const Table *table, int column, double *values, size_t stride);

/* Numbers, or else all dates. None may be missing. */
Status column_times(const Table *table, int column, double *times, bool *dated);

#endif
