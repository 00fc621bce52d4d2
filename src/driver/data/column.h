/* A table's cells as numbers or times, where there is no doubt what they mean. */
#ifndef DRIVER_DATA_COLUMN_H
#define DRIVER_DATA_COLUMN_H

#include "driver/data/table.h"

/* Fills every `stride`th of values, with NaN where a cell is missing. */
Status column_numbers(const Table *table, int column, double *values, size_t stride);

/* Numbers, or else all dates. None may be missing. */
Status column_times(const Table *table, int column, double *times, bool *dated);

#endif
