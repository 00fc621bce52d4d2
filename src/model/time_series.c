#include "model/time_series.h"

void time_series_allocate(Arena *arena, TimeSeries *record, int rows) {
    record->rows = 0;
    record->row = ARENA_NEW(arena, NkTimePoint, rows);
    record->origin = ARENA_NEW(arena, RowOrigin, rows);
    record->seen = ARENA_NEW(arena, double, (size_t)rows *(size_t)record->seen_size);
    record->action = ARENA_NEW(arena, double, (size_t)rows *(size_t)record->action_size);
}

void time_series_append(TimeSeries *record, NkTimePoint row, RowOrigin origin, const double *seen,
                        const double *action) {
    int index = record->rows++;
    row.blank |= !seen;
    for (int i = 0; i < record->seen_size; i++)
        NK_ROW(record->seen, index, record->seen_size)[i] = seen ? seen[i] : NAN;
    for (int i = 0; action && i < record->action_size; i++)
        NK_ROW(record->action, index, record->action_size)[i] = action[i];
    record->row[index] = row;
    record->origin[index] = origin;
}

int time_series_data_rows(const TimeSeries *record) {
    int rows = 0;
    for (int i = 0; i < record->rows; i++)
        rows += record->origin[i].kind == ROW_DATA;
    return rows;
}

double time_series_longest_step(const TimeSeries *record) {
    double longest = 0;
    for (int i = 0; i < record->rows; i++)
        longest = fmax(longest, record->row[i].dt);
    return longest;
}

double time_series_moves(const TimeSeries *record) {
    double moves = 0;
    for (int i = 0; i < record->rows; i++)
        moves += fmax(record->row[i].substeps, 1);
    return moves;
}

TimeSeries time_series_by_move(Arena *arena, const TimeSeries *record) {
    TimeSeries fine = *record;
    time_series_allocate(arena, &fine, (int)time_series_moves(record));
    for (int i = 0; i < record->rows; i++) {
        const double *action = NK_ROW(record->action, i, record->action_size);
        NkTimePoint row = record->row[i];
        row.substeps = row.substeps > 0;
        for (int substep = 1; substep < record->row[i].substeps; substep++) {
            row.time = record->row[i - 1].time + substep * row.dt;
            time_series_append(&fine, row, (RowOrigin){ROW_HIDDEN, 0, record->origin[i].series},
                               NULL, action);
            row.restarts = false;
        }
        row.time = record->row[i].time;
        time_series_append(&fine, row, record->origin[i],
                           NK_ROW(record->seen, i, record->seen_size), action);
    }
    return fine;
}

TimeSeries time_series_halved(Arena *arena, const TimeSeries *record) {
    TimeSeries fine = *record;
    fine.row = ARENA_NEW(arena, NkTimePoint, record->rows);
    for (int i = 0; i < record->rows; i++) {
        fine.row[i] = record->row[i];
        fine.row[i].substeps *= fine.row[i].dt > 0 ? 2 : 1;
        fine.row[i].dt /= 2;
    }
    return fine;
}

/* The split points follow the golden-ratio sequence. No piece is twice as long as those before it
 * together, so an event at the start of a step that is written `fabs(t - t0) < dt / 2` still
 * happens once. An interval of several steps gets equal thirds, so that such an event may come at
 * any time in it. */
TimeSeries time_series_split_unevenly(Arena *arena, const TimeSeries *record) {
    TimeSeries fine = *record;
    fine.row =
        (NkTimePoint *)arena_copy(arena, record->row, (size_t)record->rows * sizeof *record->row);
    for (int i = 0; i < record->rows; i++) {
        if (fine.row[i].dt == 0)
            continue;
        double phase = fmod(i * (sqrt(5) - 1) / 2, 1);
        fine.row[i].substeps *= 3;
        if (record->row[i].substeps > 1) {
            fine.row[i].dt /= 3;
            continue;
        }
        fine.row[i].split[0] = (float)(0.15 + 0.35 * phase);
        fine.row[i].split[1] = (float)(0.4 + 0.55 * phase);
    }
    return fine;
}

int covariates_cuts(const NkCovariates *inputs, double from, double to, double dt) {
    int knots = 0;
    bool inside = false;
    for (double knot = from; (knot = nk_next_knot(inputs, knot, to)) < to; knots++) {
        double nearest = from + dt * round((knot - from) / dt);
        double before = inputs->time[nk_knot_before(inputs, knot - NK_TIME_SLACK * dt)];
        inside |= !(fabs(knot - nearest) < NK_TIME_SLACK * fmin(knot - before, dt));
    }
    return inside ? knots : 0;
}

static int cuts_before(const TimeSeries *record, const NkCovariates *inputs, int index) {
    NkTimePoint row = record->row[index];
    return row.dt > 0 ? covariates_cuts(inputs, record->row[index - 1].time, row.time, row.dt) : 0;
}

double time_series_count_cuts(const TimeSeries *record, const NkCovariates *inputs) {
    double cuts = 0;
    for (int i = 0; i < record->rows; i++)
        cuts += cuts_before(record, inputs, i);
    return cuts;
}

TimeSeries time_series_cut(Arena *arena, const TimeSeries *record, const NkCovariates *inputs) {
    TimeSeries fine = *record;
    fine.cuts = (int)time_series_count_cuts(record, inputs);
    time_series_allocate(arena, &fine, record->rows + fine.cuts);
    for (int i = 0; i < record->rows; i++) {
        const double *action = NK_ROW(record->action, i, record->action_size);
        NkTimePoint row = record->row[i];
        int cuts = cuts_before(record, inputs, i);
        for (int piece = 0; cuts > 0 && piece <= cuts; piece++) {
            double start = fine.row[fine.rows - 1].time;
            row.time = nk_next_knot(inputs, start, record->row[i].time);
            row.substeps = (int)nk_transitions_in(row.time - start, record->step);
            row.dt = (row.time - start) / row.substeps;
            row.restarts = piece == 0;
            if (piece < cuts)
                time_series_append(&fine, row, (RowOrigin){ROW_HIDDEN, 0, record->origin[i].series},
                                   NULL, action);
        }
        time_series_append(&fine, row, record->origin[i],
                           NK_ROW(record->seen, i, record->seen_size), action);
    }
    return fine;
}
