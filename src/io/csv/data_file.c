#include "io/csv/data_file.h"

#include "io/csv/covariate_file.h"
#include "io/csv/data_notes.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* Series' names are limited, because a result file pads every one to the longest. */
enum { MAX_LABEL_BYTES = 1000 };

typedef struct {
    Arena *arena; /* for scratch that the time series does not keep */
    Run *run;
    Table table;
    TimeColumn times;
    double *observation, *action; /* [rows][elements] */
    CovariateReader covariates;
    bool inputs_in_data; /* the covariates are columns of the data file */
    RowGroups groups;
    int forecast;
    TimeSeries *series;
} Reader;

static Names expected_fields(Arena *arena, const Run *run, bool inputs_in_data) {
    const Model *model = &run->model;
    Names names = names_concatenate(arena, model_observed(model)->elements, model->action.elements);
    return inputs_in_data ? names_concatenate(arena, names, model->input.elements) : names;
}

typedef struct {
    const Table *table;
    int column;
} Labels;

static int compare_labels(const void *first, const void *second, void *context) {
    const Labels *labels = context;
    int a = *(const int *)first;
    int b = *(const int *)second;
    int order = strverscmp(table_cell(labels->table, a, labels->column),
                           table_cell(labels->table, b, labels->column));
    return order != 0 ? order : a - b;
}

/* A spreadsheet's closing row of totals would otherwise pass for a series of one row. */
static Status refuse_totals(const Labels *labels) {
    const Table *table = labels->table;
    int last = table->rows - 1;
    const char *label = table_cell(table, last, labels->column);
    if (fnmatch("?(grand )@(total|sum|mean|average)?(s)?(:)", label, FNM_EXTMATCH | FNM_CASEFOLD) !=
        0)
        return STATUS_OK;
    for (int row = 0; row < last; row++)
        if (strcmp(table_cell(table, row, labels->column), label) == 0)
            return STATUS_OK;
    return BAD_INPUT(
        table_location(table, last),
        "this row, '%s', seems to sum up the others; delete it, or if it is a series, rename it",
        label);
}

static Status split_into_series(Reader *reader) {
    const Table *table = &reader->table;
    const char *group = reader->run->settings.data.group;
    Labels labels = {table, -1};
    reader->groups = row_groups_single(reader->arena, table);
    reader->groups.count = 0;
    reader->groups.first = ARENA_NEW(reader->arena, int, table->rows + 1);
    const char **names = ARENA_NEW(reader->arena, const char *, table->rows);
    if (group) {
        TRY(table_require(reader->arena, table, group, "data.group", &labels.column));
        TRY(refuse_totals(&labels));
        qsort_r(reader->groups.row, (size_t)table->rows, sizeof(int), compare_labels, &labels);
    }
    for (int i = 0; i < table->rows; i++) {
        const char *label = group ? table_cell(table, reader->groups.row[i], labels.column) : "all";
        if (!*label || strcmp(label, ".") == 0)
            return BAD_INPUT(table_location(table, reader->groups.row[i]),
                             "the column %s is blank here; every row must name its series", group);
        if (strlen(label) > MAX_LABEL_BYTES)
            return BAD_INPUT(table_location(table, reader->groups.row[i]),
                             "a series' name may hold at most %d bytes", MAX_LABEL_BYTES);
        if (i == 0 || strcmp(label, names[reader->groups.count - 1]) != 0)
            names[reader->groups.count++] = arena_printf(reader->run->arena, "%s", label);
        reader->groups.first[reader->groups.count] = i + 1;
    }
    reader->series->names =
        (Names){group ? reader->groups.count : 0,
                (const char **)arena_copy(reader->run->arena, names,
                                          (size_t)reader->groups.count * sizeof *names)};
    return STATUS_OK;
}

/* `index` counts the rows in their grouped order, as in groups.row. */
static double time_at(const Reader *reader, int index) {
    return reader->times.time[reader->groups.row[index]];
}

static bool has_observation(const Reader *reader, int row) {
    int size = reader->series->observation_size;
    for (int i = 0; i < size; i++)
        if (!isnan(NK_CELL(reader->observation, row, size, i)))
            return true;
    return false;
}

static bool is_set(const Reader *reader, const char *path) {
    return settings_given(&reader->run->settings, path);
}

static Status check_times(Reader *reader) {
    Run *run = reader->run;
    const Tree *start = tree_find(run->run_file, "time.start");
    if (start && (run->settings.time.start.date_text != NULL) != reader->times.dated)
        return BAD_INPUT(start->location, "the data's times are %s, so write time.start as one too",
                         reader->times.dated ? "dates" : "numbers");
    const char *advice =
        run->settings.data.group
            ? ""
            : ", or if there are several series, write `data: {file: ..., group: COLUMN}`";
    /* A state that is observed directly has one value at a time, so rows may share a time only if
     * the model has an OBSERVATION. */
    if (run->model.state.line)
        TRY(time_column_require_sorted(&reader->table, reader->times, reader->groups,
                                       !run->model.observation.line, advice));
    for (int group = 0; group < reader->groups.count; group++) {
        int first = reader->groups.first[group];
        int count = reader->groups.first[group + 1] - first;
        for (int i = 0; reader->times.column < 0 && i < count; i++)
            reader->times.time[reader->groups.row[first + i]] =
                run->settings.time.start.time + (i + 1) * run->settings.time.interval.length;
        if (!run->model.state.line)
            continue;
        Location location = table_location(&reader->table, reader->groups.row[first]);
        if (start && time_at(reader, first) < run->settings.time.start.time)
            return BAD_INPUT(location, "this row is before time.start, which is %s", start->text);
        if (run->model.counters.line && has_observation(reader, reader->groups.row[first]) &&
            !(start && time_at(reader, first) > run->settings.time.start.time))
            return BAD_INPUT(
                run_location(run, "time.start"),
                "the model's COUNTERS need a time to count from; set time.start before the first "
                "row, which is at %s",
                table_cell(&reader->table, reader->groups.row[first], reader->times.column));
    }
    return STATUS_OK;
}

/* Returns the first gap between times. Sets *uneven to the first index in groups.row whose gap
 * differs from it by more than the relative `tolerance`, or to -1. */
static double first_gap(const Reader *reader, double tolerance, int *uneven) {
    double gap = INFINITY;
    *uneven = -1;
    for (int group = 0; group < reader->groups.count; group++) {
        for (int i = reader->groups.first[group] + 1;
             i < reader->groups.first[group + 1] && *uneven < 0; i++) {
            double current = time_at(reader, i) - time_at(reader, i - 1);
            gap = isinf(gap) && current > 0 ? current : gap;
            *uneven = current > 0 && fabs(current - gap) > tolerance * gap ? i : -1;
        }
    }
    return gap;
}

static Status choose_step(Reader *reader) {
    Run *run = reader->run;
    Settings *settings = &run->settings;
    int uneven = -1;
    double gap = first_gap(reader, 1e-4, &uneven);
    if (is_set(reader, "time.step") || settings->time.interval.action || !run->model.state.line ||
        model_has_only_rate(&run->model))
        reader->series->max_step = isnan(settings->time.step) ? INFINITY : settings->time.step;
    else if (is_set(reader, "time.interval"))
        reader->series->max_step = settings->time.interval.length;
    else if (uneven < 0)
        reader->series->max_step = gap;
    else
        return BAD_INPUT(table_location(&reader->table, reader->groups.row[uneven]),
                         "this row comes %.10g after the last, where the first gap was %.10g; set "
                         "time.step to the length "
                         "of a transition, or to `gap` for one transition in each gap",
                         time_at(reader, uneven) - time_at(reader, uneven - 1), gap);
    settings->time.step = isinf(reader->series->max_step) ? NAN : reader->series->max_step;
    return STATUS_OK;
}

/* The caller has set the point's time and knots. `is_first` marks the start of a series. */
static Status append_point(const Reader *reader, NkTimePoint point, TimePointOrigin origin,
                           bool is_first, const double *observation, const double *action) {
    TimeSeries *series = reader->series;
    double gap = is_first || !reader->run->model.state.line
                     ? 0
                     : point.time - series->point[series->length - 1].time;
    if (!isfinite(gap) || !isfinite(point.time))
        return BAD_INPUT((Location){series->path, origin.line},
                         "the times are too far apart to compute with; use a larger unit");
    bool tied = !is_first && gap == 0 && reader->run->model.state.line;
    double substeps = is_first ? 0 : nk_transitions_in(gap, reader->series->max_step);
    if (substeps > PROBLEM_MAX_SUBSTEPS)
        return BAD_INPUT(
            (Location){series->path, origin.line},
            "time.step cuts the gap before this row into %g transitions; the limit is %d", substeps,
            PROBLEM_MAX_SUBSTEPS);
    point.substeps = (int)substeps;
    point.dt = is_first ? 0 : gap / substeps;
    point.resets_counters = !tied;
    series->tied_times += tied;
    time_series_append(series, point, origin, observation, action);
    return STATUS_OK;
}

/* Whether IMPULSE runs with this action: some element that it reads must have a value, or any
 * element if it reads none. */
static bool has_impulse(const Model *model, const double *action) {
    bool reads_any = false;
    bool any_given = false;
    for (int i = 0; model->action_reads && i < model->action.elements.count; i++) {
        if (model->action_reads[i].by_impulse && !isnan(action[i]))
            return true;
        reads_any |= model->action_reads[i].by_impulse;
        any_given |= !isnan(action[i]);
    }
    return any_given && !reads_any;
}

/* In a model with IMPULSE, a blank that nothing later reads becomes 0. In a series' last row the
 * others keep their `held` values, so that a dose there can start a forecast. One that IMPULSE
 * would apply again stays blank, and so does a choice that it needs, since choices have no 0. */
static void fill_blanks(const Problem *problem, double *action, bool impulse, bool is_last,
                        const double *held) {
    const Model *model = problem->model;
    for (int i = 0; model->action_reads && i < model->action.elements.count; i++) {
        bool later = model->action_reads[i].later;
        bool repeats = impulse && model->action_reads[i].by_impulse;
        if (repeats && action_choices(&problem->actions, i).count > 0)
            continue;
        if (isnan(action[i]) && (!later || (is_last && !repeats)))
            action[i] = later && held ? held[i] : 0;
    }
}

/* Sets *action to a row's action, or to NULL if it is blank and not `needed`. */
static Status read_action(const Reader *reader, int row, bool needed, const double **action) {
    Names names = reader->run->model.action.elements;
    *action = NK_ROW(reader->action, row, names.count);
    for (int i = 0; i < names.count && *action; i++) {
        if (isnan((*action)[i]) && needed)
            return BAD_INPUT(
                table_location(&reader->table, row),
                "the action %s is missing; write what was applied, even if it was %sunchanged%s",
                names.name[i],
                action_choices(&reader->run->problem.actions, i).count > 0 ? "" : "0 or ",
                reader->run->model.state.line
                    ? ". An event such as a dose may be blank if only IMPULSE reads it"
                    : "");
        *action = isnan((*action)[i]) ? NULL : *action;
    }
    return STATUS_OK;
}

static Status set_knots(const Reader *reader, int first, int count, double from, double to,
                        NkTimePoint *point) {
    if (!reader->run->model.input.line)
        return STATUS_OK;
    NkRange knots = reader->inputs_in_data ? covariates_add_knots(&reader->covariates,
                                                                  reader->groups.row + first, count)
                                           : (NkRange){0, reader->run->problem.covariates.count};
    point->first_knot = knots.first;
    point->knots = knots.count;
    return covariates_require_range(&reader->covariates, knots, from, to);
}

static double forecast_gap(const Reader *reader, int first, int end) {
    IntervalSetting interval = reader->run->settings.time.interval;
    double last = time_at(reader, end - 1);
    int previous = end - 1;
    while (previous > first && time_at(reader, previous) == last)
        previous--;
    if (time_at(reader, previous) < last && (interval.action || !is_set(reader, "time.interval")))
        return last - time_at(reader, previous);
    return interval.action ? 1 : interval.length;
}

/* Rows that share a time and hold their own inputs must each see their own. So the knots of such a
 * row are cut off after its own. */
static NkTimePoint without_later_knots(const Reader *reader, NkTimePoint point, int index,
                                       int end) {
    const NkCovariates *inputs = &reader->run->problem.covariates;
    if (!reader->inputs_in_data || !reader->run->model.state.line || point.knots == 0 ||
        index + 1 == end || time_at(reader, index + 1) > point.time)
        return point;
    int knot = reader->covariates.knot_of_row[reader->groups.row[index]];
    /* A tied row that has no knot, and comes before the first knot, takes that knot's inputs. */
    point.knots = knot < 0 && inputs->time[point.first_knot] == point.time ? 1
                  : knot < 0                                               ? point.knots
                             : knot + 1 - point.first_knot;
    return point;
}

static Status add_series(const Reader *reader, int group) {
    const TimeSeries *series = reader->series;
    bool stateful = reader->run->model.state.line;
    int first = reader->groups.first[group];
    int end = reader->groups.first[group + 1];
    double forecast_step = forecast_gap(reader, first, end);
    double forecast_span = reader->forecast * forecast_step;
    double last = time_at(reader, end - 1);
    NkTimePoint point = {.time = stateful && is_set(reader, "time.start")
                                     ? reader->run->settings.time.start.time
                                     : time_at(reader, first)};
    bool starts_before_data = point.time < time_at(reader, first);
    if (stateful)
        TRY(set_knots(reader, first, end - first, point.time, last + forecast_span, &point));
    if (starts_before_data)
        TRY(append_point(reader, point, (TimePointOrigin){TIME_POINT_HIDDEN, 0, group}, true, NULL,
                         NULL));
    const double *held_action = NULL;
    for (int i = first; i < end; i++) {
        int row = reader->groups.row[i];
        const double *observation = NK_ROW(reader->observation, row, series->observation_size);
        const double *action = NULL;
        point.time = time_at(reader, i);
        point.unobserved = !has_observation(reader, row) && !reader->run->model.factor_line;
        double *cells = NK_ROW(reader->action, row, series->action_size);
        bool impulse = has_impulse(&reader->run->model, cells);
        fill_blanks(&reader->run->problem, cells, impulse, i + 1 == end, held_action);
        bool applied = i + 1 < end || (impulse && reader->forecast > 0);
        TRY(read_action(reader, row, stateful ? applied : !point.unobserved, &action));
        if (!stateful)
            TRY(set_knots(reader, i, 1, point.time, point.time + (i + 1 == end) * forecast_span,
                          &point));
        TRY(append_point(reader, without_later_knots(reader, point, i, end),
                         (TimePointOrigin){TIME_POINT_DATA, reader->table.line[row], group},
                         i == first && !starts_before_data, observation,
                         stateful ? held_action : action));
        held_action = action ? action : held_action;
        point.impulse = impulse;
    }
    for (int i = 1; i <= reader->forecast; i++) {
        point.time = last + i * forecast_step;
        TRY(append_point(reader, point, (TimePointOrigin){TIME_POINT_FORECAST, 0, group}, false,
                         NULL, held_action));
        point.impulse = false;
    }
    return STATUS_OK;
}

static Status read_inputs(Reader *reader) {
    Run *run = reader->run;
    if (!run->model.input.line)
        return STATUS_OK;
    if (reader->inputs_in_data)
        return covariates_open(reader->arena, run, &reader->table, reader->groups, reader->times,
                               &reader->covariates);
    TRY(covariates_read(reader->arena, run, "inputs", &reader->covariates));
    if (reader->covariates.times.dated != reader->times.dated)
        return BAD_INPUT(reader->covariates.header,
                         "the data's times are %s, so the inputs' must be too",
                         reader->times.dated ? "dates" : "numbers");
    return STATUS_OK;
}

static Status read_all(Reader *reader) {
    Run *run = reader->run;
    const Model *model = &run->model;
    TimeSeries *series = reader->series;
    Table *table = &reader->table;
    TRY(source_read(reader->arena, run, "data",
                    expected_fields(reader->arena, run, reader->inputs_in_data), table));
    TRY(source_read_fields(reader->arena, table, model_observed(model), NULL,
                           model->observation.line
                               ? "the model's OBSERVATION"
                               : "the model's STATE, which is seen as it has no OBSERVE",
                           &reader->observation));
    TRY(source_read_fields(reader->arena, table, &model->action, &run->problem.actions,
                           "the model's ACTION", &reader->action));
    *series = (TimeSeries){
        .path = table->header.file,
        .observation_size = model_observed(model)->elements.count,
        .action_size = model->action.elements.count,
        .rule = ARENA_NEW(run->arena, NkFieldRule, model_observed(model)->elements.count)};
    TRY(split_into_series(reader));
    TRY(time_column_read(reader->arena, run, table, reader->groups, !model->state.line,
                         &reader->times));
    if (reader->times.column >= 0)
        series->time_column =
            arena_printf(run->arena, "%s", table->columns.name[reader->times.column]);
    series->dated = reader->times.dated;
    TRY(check_times(reader));
    TRY(choose_step(reader));
    TRY(read_inputs(reader));
    double rows = table->rows + (reader->forecast + 1.0) * reader->groups.count;
    if (rows > MAX_TIME_POINTS)
        return BAD_INPUT(table->header, "with any forecast there are %.0f rows; the limit is %d",
                         rows, MAX_TIME_POINTS);
    time_series_allocate(run->arena, series, (int)rows);
    for (int group = 0; group < reader->groups.count; group++)
        TRY(add_series(reader, group));
    data_notes_print(model, series);
    return STATUS_OK;
}

Status data_file_read(Run *run, int forecast) {
    SCOPED_ARENA(scratch);
    Reader reader = {.arena = &scratch,
                     .run = run,
                     .inputs_in_data = !run->settings.inputs.file,
                     .forecast = forecast,
                     .series = ARENA_NEW(run->arena, TimeSeries, 1)};
    Status status = read_all(&reader);
    run->problem.series = reader.series;
    return status;
}
