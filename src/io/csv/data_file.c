#include "io/csv/data_file.h"

#include "io/csv/covariate_file.h"
#include "session/progress.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Series' names are limited, because a result file pads every one to the longest. */
enum { LONGEST_LABEL = 1000 };

typedef struct {
    Arena *arena; /* for scratch that the time series does not keep */
    Run *run;
    Table table;
    Times times;
    double *seen, *action; /* [rows][elements] */
    Covariates covariates;
    bool own_inputs; /* the covariates are columns of the data file */
    Series series;
    int forecast;
    TimeSeries *record;
} Reader;

static Names expected_fields(Arena *arena, const Run *run, bool own_inputs) {
    const Names parts[] = {model_seen(&run->model)->elements, run->model.action.elements,
                           own_inputs ? run->model.input.elements : (Names){0}};
    const char **names =
        ARENA_NEW(arena, const char *, parts[0].count + parts[1].count + parts[2].count);
    int count = 0;
    for (int part = 0; part < 3; part++)
        for (int i = 0; i < parts[part].count; i++)
            names[count++] = parts[part].name[i];
    return (Names){count, names};
}

typedef struct {
    const Table *table;
    int column;
} Labels;

static int by_label(const void *first, const void *second, void *context) {
    const Labels *labels = context;
    int a = *(const int *)first;
    int b = *(const int *)second;
    int order = strverscmp(table_cell(labels->table, a, labels->column),
                           table_cell(labels->table, b, labels->column));
    return order != 0 ? order : a - b;
}

static Status split_into_series(Reader *reader) {
    const Table *table = &reader->table;
    const char *group = source_group(reader->run);
    Labels labels = {table, -1};
    reader->series = series_of_all(reader->arena, table);
    reader->series.count = 0;
    reader->series.first = ARENA_NEW(reader->arena, int, table->rows + 1);
    const char **names = ARENA_NEW(reader->arena, const char *, table->rows);
    TRY(group ? table_require(reader->arena, table, group, "data.group", &labels.column)
              : STATUS_OK);
    if (group)
        qsort_r(reader->series.row, (size_t)table->rows, sizeof(int), by_label, &labels);
    for (int i = 0; i < table->rows; i++) {
        const char *label = group ? table_cell(table, reader->series.row[i], labels.column) : "all";
        if (!*label || strcmp(label, ".") == 0)
            return BAD_INPUT(table_place(table, reader->series.row[i]),
                             "the column %s is blank here; every row must name its series", group);
        if (strlen(label) > LONGEST_LABEL)
            return BAD_INPUT(table_place(table, reader->series.row[i]),
                             "a series' name may hold at most %d bytes", LONGEST_LABEL);
        if (i == 0 || strcmp(label, names[reader->series.count - 1]) != 0)
            names[reader->series.count++] = arena_print(reader->run->arena, "%s", label);
        reader->series.first[reader->series.count] = i + 1;
    }
    reader->record->series =
        (Names){group ? reader->series.count : 0,
                (const char **)arena_copy(reader->run->arena, names,
                                          (size_t)reader->series.count * sizeof *names)};
    return STATUS_OK;
}

/* Warns of two series whose names differ only in letter case or trailing punctuation, which is more
 * likely a typing error. */
static void note_similar_names(const Reader *reader) {
    Names series = reader->record->series;
    const char **bare = ARENA_NEW(reader->arena, const char *, series.count);
    for (int i = 0; i < series.count; i++) {
        size_t length = strlen(series.name[i]);
        while (length > 0 && strchr(".,;: \t\n", series.name[i][length - 1]))
            length--;
        bare[i] = series.name[i][length] ? arena_copy(reader->arena, series.name[i], length)
                                         : series.name[i];
    }
    const int *order = names_index(reader->arena, (Names){series.count, bare}).order;
    for (int i = 1; i < series.count; i++) {
        if (strcasecmp(bare[order[i - 1]], bare[order[i]]) != 0)
            continue;
        progress_note(
            "%s: '%.60s' and '%.60s' are taken as two series; if they are one, spell them alike",
            reader->record->path, series.name[order[i - 1]], series.name[order[i]]);
        return;
    }
}

/* `index` counts the rows in their grouped order, as in groups.row. */
static double time_at(const Reader *reader, int index) {
    return reader->times.time[reader->series.row[index]];
}

static bool is_set(const Reader *reader, const char *path) {
    return tree_find(reader->run->run_file, path) != NULL;
}

/* A state that is observed directly has one value at a time, so rows may share a time only if the
 * model has an OBSERVATION. */
static Status require_rising(const Reader *reader) {
    return times_require_rising(
        &reader->table, reader->times, reader->series, !reader->run->model.observation.line,
        source_group(reader->run)
            ? ""
            : ", or if there are several series, write `data: {file: ..., group: COLUMN}`");
}

static Status check_times(Reader *reader) {
    Run *run = reader->run;
    const Tree *start = tree_find(run->run_file, "time.start");
    if (start && (run->settings.time.start.dated != NULL) != reader->times.dated)
        return BAD_INPUT(start->place, "the data's times are %s, so write time.start as one too",
                         reader->times.dated ? "dates" : "numbers");
    TRY(run->model.state.line ? require_rising(reader) : STATUS_OK);
    for (int series = 0; series < reader->series.count; series++) {
        int first = reader->series.first[series];
        int count = reader->series.first[series + 1] - first;
        for (int i = 0; reader->times.column < 0 && i < count; i++)
            reader->times.time[reader->series.row[first + i]] =
                run->settings.time.start.time + (i + 1) * run->settings.time.interval.length;
        if (!run->model.state.line)
            continue;
        Place place = table_place(&reader->table, reader->series.row[first]);
        if (start && time_at(reader, first) < run->settings.time.start.time)
            return BAD_INPUT(place, "this row is before time.start, which is %s", start->text);
        bool counted = false;
        for (int i = 0; i < reader->record->seen_size; i++)
            counted |= !isnan(
                NK_ROW(reader->seen, reader->series.row[first], reader->record->seen_size)[i]);
        if (run->model.counters.line && counted &&
            !(start && time_at(reader, first) > run->settings.time.start.time))
            return BAD_INPUT(
                run_place(run, "time.start"),
                "the model's COUNTERS need a time to count from; set time.start before the first "
                "row, which is at %s",
                table_cell(&reader->table, reader->series.row[first], reader->times.column));
    }
    return STATUS_OK;
}

/* Returns the first gap between times. Sets *uneven to the first index in groups.row whose gap
 * differs from it by more than the relative `tolerance`, or to -1. */
static double first_gap(const Reader *reader, double slack, int *uneven) {
    double gap = INFINITY;
    *uneven = -1;
    for (int series = 0; series < reader->series.count; series++) {
        for (int i = reader->series.first[series] + 1;
             i < reader->series.first[series + 1] && *uneven < 0; i++) {
            double own = time_at(reader, i) - time_at(reader, i - 1);
            gap = isinf(gap) && own > 0 ? own : gap;
            *uneven = own > 0 && fabs(own - gap) > slack * gap ? i : -1;
        }
    }
    return gap;
}

static Status choose_step(Reader *reader) {
    Run *run = reader->run;
    Settings *settings = &run->settings;
    int uneven = -1;
    double gap = first_gap(reader, 1e-4, &uneven);
    if (is_set(reader, "time.step") || settings->time.interval.action || !run->model.state.line)
        reader->record->step = isnan(settings->time.step) ? INFINITY : settings->time.step;
    else if (is_set(reader, "time.interval"))
        reader->record->step = settings->time.interval.length;
    else if (uneven < 0)
        reader->record->step = gap;
    else
        return BAD_INPUT(table_place(&reader->table, reader->series.row[uneven]),
                         "this row comes %.10g after the last, where the first gap was %.10g; set "
                         "time.step to the length "
                         "of a transition, or to `gap` for one transition in each gap",
                         time_at(reader, uneven) - time_at(reader, uneven - 1), gap);
    settings->time.step = isinf(reader->record->step) ? NAN : reader->record->step;
    return STATUS_OK;
}

/* Warns of a row whose COUNTERS ran for longer than those of the mostly regular rows around it,
 * which suggests that a row was deleted. */
static void note_long_counts(const TimeSeries *record) {
    double shortest = INFINITY;
    int reports = 0;
    int regular = 0;
    int longer = -1;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 1; i < record->rows; i++) {
            double gap = record->row[i].dt * record->row[i].substeps;
            if (gap == 0 || record->row[i].blank)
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
                      record->path, record->origin[longer].line,
                      record->row[longer].dt * record->row[longer].substeps, shortest);
}

/* The caller has set the point's time and knots. `is_first` marks the start of a series. */
static Status append(const Reader *reader, NkTimePoint row, RowOrigin origin, bool opens,
                     const double *seen, const double *action) {
    TimeSeries *record = reader->record;
    double gap =
        opens || !reader->run->model.state.line ? 0 : row.time - record->row[record->rows - 1].time;
    if (!isfinite(gap) || !isfinite(row.time))
        return BAD_INPUT((Place){record->path, origin.line},
                         "the times are too far apart to compute with; use a larger unit");
    bool tied = !opens && gap == 0 && reader->run->model.state.line;
    double substeps = opens ? 0 : nk_transitions_in(gap, reader->record->step);
    if (substeps > PROBLEM_MAX_SUBSTEPS)
        return BAD_INPUT(
            (Place){record->path, origin.line},
            "time.step cuts the gap before this row into %g transitions; the limit is %d", substeps,
            PROBLEM_MAX_SUBSTEPS);
    row.substeps = (int)substeps;
    row.dt = opens ? 0 : gap / substeps;
    row.restarts = !tied;
    record->ties += tied;
    time_series_append(record, row, origin, seen, action);
    return STATUS_OK;
}

/* Sets *action to a row's action, or to NULL if it is blank and not `needed`. */
static Status action_of(const Reader *reader, int row, bool needed, const double **action) {
    Names names = reader->run->model.action.elements;
    *action = NK_ROW(reader->action, row, names.count);
    for (int i = 0; i < names.count && *action; i++) {
        if (isnan((*action)[i]) && needed)
            return BAD_INPUT(
                table_place(&reader->table, row),
                "the action %s is missing; write what was applied, even if it was 0 or unchanged",
                names.name[i]);
        *action = isnan((*action)[i]) ? NULL : *action;
    }
    return STATUS_OK;
}

static Status knots_for(const Reader *reader, int first, int count, double from, double to,
                        NkTimePoint *row) {
    if (!reader->run->model.input.line)
        return STATUS_OK;
    NkRange knots = reader->own_inputs
                        ? covariates_add(&reader->covariates, reader->series.row + first, count)
                        : (NkRange){0, reader->run->problem.covariates.count};
    row->first_knot = knots.first;
    row->knots = knots.count;
    return covariates_require(&reader->covariates, knots, from, to);
}

static double forecast_gap(const Reader *reader, int first, int end) {
    Gap interval = reader->run->settings.time.interval;
    double last = time_at(reader, end - 1);
    int before = end - 1;
    while (before > first && time_at(reader, before) == last)
        before--;
    if (time_at(reader, before) < last && (interval.action || !is_set(reader, "time.interval")))
        return last - time_at(reader, before);
    return interval.action ? 1 : interval.length;
}

/* Rows that share a time and hold their own inputs must each see their own. So the knots of such a
 * row are cut off after its own. */
static NkTimePoint without_later_knots(const Reader *reader, NkTimePoint row, int index, int end) {
    const NkCovariates *inputs = &reader->run->problem.covariates;
    if (!reader->own_inputs || !reader->run->model.state.line || row.knots == 0 ||
        index + 1 == end || time_at(reader, index + 1) > row.time)
        return row;
    int knot = reader->covariates.knot_of_row[reader->series.row[index]];
    /* A tied row that has no knot, and comes before the first knot, takes that knot's inputs. */
    row.knots = knot < 0 && inputs->time[row.first_knot] == row.time ? 1
                : knot < 0                                           ? row.knots
                                                                     : knot + 1 - row.first_knot;
    return row;
}

static Status add_series(const Reader *reader, int series) {
    const TimeSeries *record = reader->record;
    bool stateful = reader->run->model.state.line;
    int first = reader->series.first[series];
    int end = reader->series.first[series + 1];
    double ahead = forecast_gap(reader, first, end);
    double last = time_at(reader, end - 1);
    NkTimePoint row = {.time = stateful && is_set(reader, "time.start")
                                   ? reader->run->settings.time.start.time
                                   : time_at(reader, first)};
    bool early = row.time < time_at(reader, first);
    TRY(stateful
            ? knots_for(reader, first, end - first, row.time, last + reader->forecast * ahead, &row)
            : STATUS_OK);
    TRY(early ? append(reader, row, (RowOrigin){ROW_HIDDEN, 0, series}, true, NULL, NULL)
              : STATUS_OK);
    const double *latest = NULL;
    for (int i = first; i < end; i++) {
        int index = reader->series.row[i];
        const double *seen = NK_ROW(reader->seen, index, record->seen_size);
        const double *own = NULL;
        bool anything = false;
        for (int j = 0; j < record->seen_size; j++)
            anything |= !isnan(seen[j]);
        row.time = time_at(reader, i);
        row.blank = !anything && !reader->run->model.factor_line;
        TRY(action_of(reader, index, stateful ? i + 1 < end : !row.blank, &own));
        TRY(stateful ? STATUS_OK
                     : knots_for(reader, i, 1, row.time,
                                 row.time + (i + 1 == end) * reader->forecast * ahead, &row));
        TRY(append(reader, without_later_knots(reader, row, i, end),
                   (RowOrigin){ROW_DATA, reader->table.line[index], series}, i == first && !early,
                   seen, stateful ? latest : own));
        latest = own ? own : latest;
    }
    for (int i = 1; i <= reader->forecast; i++) {
        row.time = last + i * ahead;
        TRY(append(reader, row, (RowOrigin){ROW_FORECAST, 0, series}, false, NULL, latest));
    }
    return STATUS_OK;
}

static Status read_inputs(Reader *reader) {
    Run *run = reader->run;
    if (!run->model.input.line)
        return STATUS_OK;
    if (reader->own_inputs)
        return covariates_open(reader->arena, run, &reader->table, reader->series, reader->times,
                               &reader->covariates);
    TRY(covariates_read(reader->arena, run, "inputs", &reader->covariates));
    if (reader->covariates.times.dated != reader->times.dated)
        return BAD_INPUT(reader->covariates.header,
                         "the data's times are %s, so the inputs' must be too",
                         reader->times.dated ? "dates" : "numbers");
    return STATUS_OK;
}

static void note_empty_columns(const Reader *reader) {
    Names names = model_seen(&reader->run->model)->elements;
    for (int i = 0; i < names.count; i++) {
        int row = 0;
        while (row < reader->table.rows && isnan(NK_ROW(reader->seen, row, names.count)[i]))
            row++;
        if (row == reader->table.rows)
            progress_note("%s: the column %s has no values", reader->record->path, names.name[i]);
    }
}

static Status read_all(Reader *reader) {
    Run *run = reader->run;
    const Model *model = &run->model;
    TimeSeries *record = reader->record;
    Table *table = &reader->table;
    TRY(source_read(reader->arena, run, "data",
                    expected_fields(reader->arena, run, reader->own_inputs), table));
    TRY(source_fields(reader->arena, table, model_seen(model),
                      model->observation.line
                          ? "the model's OBSERVATION"
                          : "the model's STATE, which is seen as it has no OBSERVE",
                      &reader->seen));
    TRY(source_fields(reader->arena, table, &model->action, "the model's ACTION", &reader->action));
    *record =
        (TimeSeries){.path = table->header.file,
                     .seen_size = model_seen(model)->elements.count,
                     .action_size = model->action.elements.count,
                     .rule = ARENA_NEW(run->arena, NkFieldRule, model_seen(model)->elements.count)};
    TRY(split_into_series(reader));
    note_similar_names(reader);
    TRY(times_read(reader->arena, run, table, reader->series, !model->state.line, &reader->times));
    if (reader->times.column >= 0)
        record->time_column =
            arena_print(run->arena, "%s", table->columns.name[reader->times.column]);
    record->dated = reader->times.dated;
    TRY(check_times(reader));
    TRY(choose_step(reader));
    TRY(read_inputs(reader));
    double rows = table->rows + (reader->forecast + 1.0) * reader->series.count;
    if (rows > MAX_TIME_POINTS)
        return BAD_INPUT(table->header, "with any forecast there are %.0f rows; the limit is %d",
                         rows, MAX_TIME_POINTS);
    time_series_allocate(run->arena, record, (int)rows);
    for (int series = 0; series < reader->series.count; series++)
        TRY(add_series(reader, series));
    note_empty_columns(reader);
    if (record->ties > 0 && !source_group(run))
        progress_note("%s: a time is repeated in %d of the rows, which are taken as further "
                      "readings of one series. If there are several, set data.group",
                      record->path, record->ties);
    if (model->counters.line)
        note_long_counts(record);
    return STATUS_OK;
}

Status data_read(Run *run, int forecast) {
    Arena scratch = {0};
    Reader reader = {.arena = &scratch,
                     .run = run,
                     .own_inputs = !source_has_inputs(run),
                     .forecast = forecast,
                     .record = ARENA_NEW(run->arena, TimeSeries, 1)};
    Status status = read_all(&reader);
    run->problem.record = reader.record;
    arena_release(&scratch);
    return status;
}
