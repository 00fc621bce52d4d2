/* Finds the column that holds a table's times. docs/data.md has the rules. */
#ifndef IO_CSV_TIME_COLUMN_H
#define IO_CSV_TIME_COLUMN_H

#include "io/csv/column.h"
#include "session/run.h"

/* A table's rows, series by series. */
typedef struct {
    int count;
    int *first; /* [count + 1] within `row` */
    int *row;   /* [rows] */
} Series;

typedef struct {
    int column; /* or -1 if there is none, and then no times */
    bool dated;
    double *time; /* [rows] */
} Times;

/* All rows, in the file's order. */
Series series_of_all(Arena *arena, const Table *table);

/* Reads time.column, or else the only column that can be the time. If times are `optional`, a
 * table may have none. */
Status times_read(Arena *arena, const Run *run, const Table *table, Series series, bool optional,
                  Times *times);

/* Refuses times that fall within a series, or with `strictly` that repeat. */
Status times_require_rising(const Table *table, Times times, Series series, bool strictly,
                            const char *advice);

#endif
