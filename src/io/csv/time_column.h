/* Finds the column that holds a table's times. docs/data.md has the rules. */
#ifndef IO_CSV_TIME_COLUMN_H
#define IO_CSV_TIME_COLUMN_H

#include "config/run.h"
#include "io/csv/column.h"

/* A table's rows, grouped by series. Group g has row[first[g]] to row[first[g + 1] - 1]. */
typedef struct {
    int count;
    int *first; /* [count + 1] */
    int *row;   /* [rows] */
} RowGroups;

typedef struct {
    int column; /* -1 if the table has no column of times */
    bool dated;
    double *time; /* [rows] */
} TimeColumn;

/* One group of all the rows, in the file's order. */
RowGroups row_groups_single(Arena *arena, const Table *table);

/* Reads the column that time.column names, or else the only one that can be the time. If times are
 * `optional`, a table may have none. */
Status time_column_read(Arena *arena, const Run *run, const Table *table, RowGroups groups,
                        bool optional, TimeColumn *times);

/* Refuses times that decrease within a group, or with `strictly` that repeat. `advice` is appended
 * to the message. */
Status time_column_require_sorted(const Table *table, TimeColumn times, RowGroups groups,
                                  bool strictly, const char *advice);

#endif
