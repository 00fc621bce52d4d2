/* Parses a table's column as numbers or times, and refuses cells that are ambiguous. */
#ifndef IO_CSV_COLUMN_H
#define IO_CSV_COLUMN_H

#include "io/csv/table.h"

/* Writes values[row * stride] for each row, with NaN where a cell is missing. */
Status column_numbers(const Table *table, int column, double *values, size_t stride);

/* As column_numbers, for cells that each hold one of these names, in any letter case. The value is
 * its index. */
Status column_choices(const Table *table, int column, Names choices, double *values, size_t stride);

/* Fills times[rows]. The cells must be all numbers or all dates, and none may be missing. */
Status column_times(const Table *table, int column, double *times, bool *dated);

#endif
