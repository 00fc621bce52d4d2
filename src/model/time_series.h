/* Data as the methods take them: a list of time points, each with its observation, its action and
 * the transitions that lead to it. Several independent series lie one after another. */
#ifndef MODEL_TIME_SERIES_H
#define MODEL_TIME_SERIES_H

#include "base/text.h"
#include "kernel/filter/batch_args.h"

enum { MAX_TIME_POINTS = 50000000 };

typedef enum {
    TIME_POINT_DATA,
    TIME_POINT_FORECAST,
    TIME_POINT_HIDDEN /* the start of a series, a cut or a sub-step; left out of results */
} TimePointKind;

typedef struct {
    TimePointKind kind;
    int line; /* the line of the data file, for TIME_POINT_DATA */
    int series_index;
} TimePointOrigin;

typedef struct {
    const char *path;
    Names names;             /* of the series; empty unless the data are grouped */
    bool dated;              /* times are days since 1970-01-01 */
    const char *time_column; /* its name, or NULL if the file has no times */
    double max_step; /* the largest dt of a transition; infinite for one transition between times */
    int tied_times;  /* rows that repeat the previous time, if the model has a state */
    int cuts;        /* time points that time_series_cut has added */
    int length, observation_size, action_size;
    NkFieldRule *rule;       /* [observation_size] all zeros until the model has been audited */
    NkTimePoint *point;      /* [length] */
    TimePointOrigin *origin; /* [length] */
    double *observation;     /* [length][observation_size] */
    double *action;          /* [length][action_size] */
} TimeSeries;

/* Allocates the arrays for `capacity` time points, and sets the length to 0. */
void time_series_allocate(Arena *arena, TimeSeries *series, int capacity);

/* `values` is the observation, or NULL if all of it is missing. `action` may be NULL for zeros. */
void time_series_append(TimeSeries *series, NkTimePoint point, TimePointOrigin origin,
                        const double *values, const double *action);

int time_series_data_rows(const TimeSeries *series);

double time_series_max_dt(const TimeSeries *series);

/* The total number of calls of INITIAL and TRANSITION. */
double time_series_substeps(const TimeSeries *series);

/* A copy with a time point for each call of INITIAL or TRANSITION. The caller must check that
 * time_series_substeps is small enough. */
TimeSeries time_series_by_substep(Arena *arena, const TimeSeries *series);

/* A copy in which each transition is replaced by two of half the length. */
TimeSeries time_series_halve_steps(Arena *arena, const TimeSeries *series);

/* A copy in which each transition is split into three. Where one transition spans the interval
 * between two times, the split points vary with the time index, so that a forcing with the period
 * of the data is sampled at many phases. Only the kernels can follow such a series. */
TimeSeries time_series_split_unevenly(Arena *arena, const TimeSeries *series);

/* The number of the inputs' knots between two times, or 0 if transitions of length `dt` already end
 * at all of them. */
int covariates_count_cuts(const NkCovariates *inputs, double from, double to, double dt);

/* The sum of covariates_count_cuts over all intervals between time points. */
double time_series_count_cuts(const TimeSeries *series, const NkCovariates *inputs);

/* A copy with a hidden time point at each knot that time_series_count_cuts counts. */
TimeSeries time_series_cut(Arena *arena, const TimeSeries *series, const NkCovariates *inputs);

#endif
