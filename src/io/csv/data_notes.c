#include "io/csv/data_notes.h"

#include "base/progress.h"

#include <string.h>
#include <strings.h>

/* Warns of two series whose names differ only in letter case or trailing punctuation, which is more
 * likely a typing error. */
static void note_similar_names(const TimeSeries *series) {
    SCOPED_ARENA(arena);
    Names names = series->names;
    const char **trimmed = ARENA_NEW(&arena, const char *, names.count);
    for (int i = 0; i < names.count; i++) {
        size_t length = strlen(names.name[i]);
        while (length > 0 && strchr(".,;: \t\n", names.name[i][length - 1]))
            length--;
        trimmed[i] =
            names.name[i][length] ? arena_copy(&arena, names.name[i], length) : names.name[i];
    }
    const int *order = names_index(&arena, (Names){names.count, trimmed}).order;
    for (int i = 1; i < names.count; i++) {
        if (strcasecmp(trimmed[order[i - 1]], trimmed[order[i]]) != 0)
            continue;
        progress_note(
            "%s: '%.60s' and '%.60s' are taken as two series; if they are one, spell them alike",
            series->path, names.name[order[i - 1]], names.name[order[i]]);
        return;
    }
}

static bool has_value(const TimeSeries *series, int point, int field) {
    return !isnan(NK_CELL(series->observation, point, series->observation_size, field));
}

static void note_empty_columns(const TimeSeries *series, Names names) {
    for (int field = 0; field < names.count; field++) {
        int point = 0;
        while (point < series->length && !has_value(series, point, field))
            point++;
        if (point == series->length)
            progress_note("%s: the column %s has no values", series->path, names.name[field]);
    }
}

/* Counts the rows with a reading whose time already has one. A dose beside a reading is not among
 * them. */
static void note_repeated_readings(const TimeSeries *series) {
    int count = 0;
    double last_read = NAN;
    for (int i = 0; i < series->length; i++) {
        bool has_reading = false;
        for (int field = 0; field < series->observation_size; field++)
            has_reading |= has_value(series, i, field);
        count += has_reading && series->point[i].time == last_read;
        last_read = has_reading ? series->point[i].time : last_read;
    }
    if (count > 0)
        progress_note("%s: a time is repeated in %d of the rows, which are taken as further "
                      "readings of one series. If there are several, set data.group",
                      series->path, count);
}

/* Warns of a row whose COUNTERS ran for longer than those of the mostly regular rows around it,
 * which suggests that a row was deleted. */
static void note_long_count_intervals(const TimeSeries *series) {
    double shortest = INFINITY;
    int reports = 0;
    int regular = 0;
    int longer = -1;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 1; i < series->length; i++) {
            double gap = series->point[i].dt * series->point[i].substeps;
            if (gap == 0 || series->point[i].unobserved)
                continue;
            shortest = fmin(shortest, gap);
            reports += pass;
            regular += pass && gap < 1.15 * shortest;
            longer = pass && longer < 0 && gap >= 1.5 * shortest ? i : longer;
        }
    }
    if (longer >= 0 && 2 * regular >= reports)
        progress_note("%s:%d: the counters run for %.10g before this row, and for %.10g before "
                      "most. If a report is missing, keep its row and leave it blank",
                      series->path, series->origin[longer].line,
                      series->point[longer].dt * series->point[longer].substeps, shortest);
}

void data_notes_print(const Model *model, const TimeSeries *series) {
    note_similar_names(series);
    note_empty_columns(series, model_observed(model)->elements);
    if (series->tied_times > 0 && series->names.count == 0)
        note_repeated_readings(series);
    if (model->counters.line)
        note_long_count_intervals(series);
}
