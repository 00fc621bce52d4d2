/* Data, as the methods take them: rows with the way from each to the next. */
#ifndef MODEL_TIME_SERIES_H
#define MODEL_TIME_SERIES_H

#include "base/text.h"
#include "kernel/filter/batch_args.h"

enum { MAX_TIME_POINTS = 50000000 };

typedef enum {
    ROW_DATA,
    ROW_FORECAST,
    ROW_HIDDEN /* the start of a series, a cut or a sub-step, which results leave out */
} RowKind;

typedef struct {
    RowKind kind;
    int line; /* in the file, for data */
    int series;
} RowOrigin;

typedef struct {
    const char *path;
    Names series;            /* none unless the rows are grouped */
    bool dated;              /* times are days since 1970-01-01 */
    const char *time_column; /* its name, or NULL if the rows are only counted */
    double step;             /* the longest that a transition may be; infinite for one in a gap */
    int ties;                /* rows of a model with a state that share the time of the last */
    int cuts;                /* rows that time_series_cut has added */
    int rows, seen_size, action_size;
    NkFieldRule *rule; /* [seen_size] all zeros until the model has been audited */
    NkTimePoint *row;  /* [rows] */
    RowOrigin *origin; /* [rows] */
    double *seen;      /* [rows][seen_size] */
    double *action;    /* [rows][action_size] */
} TimeSeries;

/* Gives `record` room for so many rows, and none yet. */
void time_series_allocate(Arena *arena, TimeSeries *record, int rows);

/* `seen` and `action` may be NULL, for missing values and zeros. */
void time_series_append(TimeSeries *record, NkTimePoint row, RowOrigin origin, const double *seen,
                        const double *action);

int time_series_data_rows(const TimeSeries *record);

double time_series_longest_step(const TimeSeries *record);

/* Calls of INITIAL and TRANSITION in all. */
double time_series_moves(const TimeSeries *record);

/* A copy with a row for each of those calls, which must not be too many. */
TimeSeries time_series_by_move(Arena *arena, const TimeSeries *record);

/* A copy in which each transition is two of half the length. */
TimeSeries time_series_halved(Arena *arena, const TimeSeries *record);

/* A copy in which each transition is three. If a gap has only one, their lengths differ from row to
 * row, so a forcing that repeats with the rows is met at many phases. Only the kernels can follow
 * such a record. */
TimeSeries time_series_split_unevenly(Arena *arena, const TimeSeries *record);

/* The knots between two times, or 0 if transitions of length `dt` end at all of them anyway. */
int covariates_cuts(const NkCovariates *inputs, double from, double to, double dt);

/* The sum of those over the gaps between rows. */
double time_series_count_cuts(const TimeSeries *record, const NkCovariates *inputs);

/* A copy with a hidden row at each such knot. */
TimeSeries time_series_cut(Arena *arena, const TimeSeries *record, const NkCovariates *inputs);

#endif
