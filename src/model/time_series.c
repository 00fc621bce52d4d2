#include "model/time_series.h"

void time_series_allocate(Arena *arena, TimeSeries *series, int capacity) {
    series->length = 0;
    series->point = ARENA_NEW(arena, NkTimePoint, capacity);
    series->origin = ARENA_NEW(arena, TimePointOrigin, capacity);
    series->observation =
        ARENA_NEW(arena, double, (size_t)capacity *(size_t)series->observation_size);
    series->action = ARENA_NEW(arena, double, (size_t)capacity *(size_t)series->action_size);
}

void time_series_append(TimeSeries *series, NkTimePoint point, TimePointOrigin origin,
                        const double *values, const double *action) {
    int index = series->length++;
    point.unobserved |= !values;
    for (int i = 0; i < series->observation_size; i++)
        NK_ROW(series->observation, index, series->observation_size)[i] = values ? values[i] : NAN;
    for (int i = 0; action && i < series->action_size; i++)
        NK_ROW(series->action, index, series->action_size)[i] = action[i];
    series->point[index] = point;
    series->origin[index] = origin;
}

int time_series_data_rows(const TimeSeries *series) {
    int rows = 0;
    for (int i = 0; i < series->length; i++)
        rows += series->origin[i].kind == TIME_POINT_DATA;
    return rows;
}

double time_series_max_dt(const TimeSeries *series) {
    double max_dt = 0;
    for (int i = 0; i < series->length; i++)
        max_dt = fmax(max_dt, series->point[i].dt);
    return max_dt;
}

double time_series_substeps(const TimeSeries *series) {
    double substeps = 0;
    for (int i = 0; i < series->length; i++)
        substeps += fmax(series->point[i].substeps, 1);
    return substeps;
}

/* Appends a point on the way to the time `index` of `series`. The last such point takes that time's
 * observation, and the others are hidden. */
static void append_piece(TimeSeries *refined, const TimeSeries *series, int index,
                         NkTimePoint point, bool is_last) {
    TimePointOrigin hidden = {TIME_POINT_HIDDEN, 0, series->origin[index].series_index};
    time_series_append(refined, point, is_last ? series->origin[index] : hidden,
                       is_last ? NK_ROW(series->observation, index, series->observation_size)
                               : NULL,
                       NK_ROW(series->action, index, series->action_size));
}

TimeSeries time_series_by_substep(Arena *arena, const TimeSeries *series) {
    TimeSeries refined = *series;
    time_series_allocate(arena, &refined, (int)time_series_substeps(series));
    for (int i = 0; i < series->length; i++) {
        NkTimePoint point = series->point[i];
        point.substeps = point.substeps > 0;
        for (int substep = 1; substep < series->point[i].substeps; substep++) {
            point.time = series->point[i - 1].time + substep * point.dt;
            append_piece(&refined, series, i, point, false);
            point.resets_counters = point.impulse = false;
        }
        point.time = series->point[i].time;
        append_piece(&refined, series, i, point, true);
    }
    return refined;
}

TimeSeries time_series_halve_steps(Arena *arena, const TimeSeries *series) {
    TimeSeries refined = *series;
    refined.point = ARENA_NEW(arena, NkTimePoint, series->length);
    for (int i = 0; i < series->length; i++) {
        refined.point[i] = series->point[i];
        refined.point[i].substeps *= refined.point[i].dt > 0 ? 2 : 1;
        refined.point[i].dt /= 2;
    }
    return refined;
}

/* The split points follow the golden-ratio sequence. No piece is twice as long as those before it
 * together, so an event at the start of a step that is written `fabs(t - t0) < dt / 2` still
 * happens once. An interval of several steps gets equal thirds, so that such an event may come at
 * any time in it. */
TimeSeries time_series_split_unevenly(Arena *arena, const TimeSeries *series) {
    TimeSeries refined = *series;
    refined.point = (NkTimePoint *)arena_copy(arena, series->point,
                                              (size_t)series->length * sizeof *series->point);
    for (int i = 0; i < series->length; i++) {
        if (refined.point[i].dt == 0)
            continue;
        double phase = fmod(i * (sqrt(5) - 1) / 2, 1);
        refined.point[i].substeps *= 3;
        if (series->point[i].substeps > 1) {
            refined.point[i].dt /= 3;
            continue;
        }
        refined.point[i].split[0] = (float)(0.15 + 0.35 * phase);
        refined.point[i].split[1] = (float)(0.4 + 0.55 * phase);
    }
    return refined;
}

int covariates_count_cuts(const NkCovariates *inputs, double from, double to, double dt) {
    int knots = 0;
    bool inside = false;
    for (double knot = from; (knot = nk_next_knot(inputs, knot, to)) < to; knots++) {
        double nearest = from + dt * round((knot - from) / dt);
        double before = inputs->time[nk_knot_before(inputs, knot - NK_TIME_TOLERANCE * dt)];
        inside |= !(fabs(knot - nearest) < NK_TIME_TOLERANCE * fmin(knot - before, dt));
    }
    return inside ? knots : 0;
}

static int cuts_before(const TimeSeries *series, const NkCovariates *inputs, int index) {
    NkTimePoint point = series->point[index];
    return point.dt > 0
               ? covariates_count_cuts(inputs, series->point[index - 1].time, point.time, point.dt)
               : 0;
}

double time_series_count_cuts(const TimeSeries *series, const NkCovariates *inputs) {
    double cuts = 0;
    for (int i = 0; i < series->length; i++)
        cuts += cuts_before(series, inputs, i);
    return cuts;
}

TimeSeries time_series_cut(Arena *arena, const TimeSeries *series, const NkCovariates *inputs) {
    TimeSeries refined = *series;
    refined.cuts = (int)time_series_count_cuts(series, inputs);
    time_series_allocate(arena, &refined, series->length + refined.cuts);
    for (int i = 0; i < series->length; i++) {
        NkTimePoint point = series->point[i];
        int cuts = cuts_before(series, inputs, i);
        for (int piece = 0; cuts > 0 && piece <= cuts; piece++) {
            double start = refined.point[refined.length - 1].time;
            point.time = nk_next_knot(inputs, start, series->point[i].time);
            point.substeps = (int)nk_transitions_in(point.time - start, series->max_step);
            point.dt = (point.time - start) / point.substeps;
            point.resets_counters = piece == 0;
            point.impulse &= piece == 0;
            if (piece < cuts)
                append_piece(&refined, series, i, point, false);
        }
        append_piece(&refined, series, i, point, true);
    }
    return refined;
}
