/* Data, as the methods take them: rows with the way from each to the next. */
#ifndef MODEL_RECORD_H
#define MODEL_RECORD_H

#include "base/text.h"
#include "kernel/swarm_args.h"

enum { RECORD_MOST_ROWS = 50000000 };

typedef enum {
    ROW_DATA,
    ROW_FORECAST,
    ROW_HIDDEN /* the start of a series, or a sub-step, which results leave out */
} RowKind;

typedef struct {
    RowKind kind;
    int line; /* in the file, for data */
    int series;
} RowOrigin;

typedef struct {
    const char *path;
    Names series; /* none unless the rows are grouped */
    bool dated;   /* times are days since 1970-01-01 */
    int rows, seen_size, action_size;
    NkRow *row;        /* [rows] */
    RowOrigin *origin; /* [rows] */
    double *seen;      /* [rows][seen_size] */
    double *action;    /* [rows][action_size] */
} Record;

/* Gives `record` room for so many rows, and none yet. */
void record_allocate(Arena *arena, Record *record, int rows);

/* `seen` and `action` may be NULL, for missing values and zeros. */
void record_append(Record *record, NkRow row, RowOrigin origin, const double *seen,
                   const double *action);

int record_data_rows(const Record *record);

/* Calls of INITIAL and TRANSITION in all. */
double record_moves(const Record *record);

/* The same, with a row for each of those, which must not be too many. */
Record record_by_move(Arena *arena, const Record *record);

#endif
