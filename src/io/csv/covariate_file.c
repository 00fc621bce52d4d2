#include "io/csv/covariate_file.h"

/* If a column holds only 0 and 1, returns the row of the first blank between a 0 and a 1. Otherwise
 * returns -1. */
static int blank_in_flag(RowGroups groups, const double *value, int width) {
    int found = -1;
    for (int i = 0; i < groups.count; i++)
        for (int j = groups.first[i], previous = -1; j < groups.first[i + 1]; j++) {
            double current = *NK_ROW(value, groups.row[j], width);
            if (isnan(current))
                continue;
            if (current != 0 && current != 1)
                return -1;
            if (found < 0 && previous >= 0 && j > previous + 1 &&
                current != *NK_ROW(value, groups.row[previous], width))
                found = groups.row[previous + 1];
            previous = j;
        }
    return found;
}

static Status require_complete_flags(const CovariateReader *reader, const Table *table,
                                     RowGroups groups) {
    Names fields = reader->run->model.input.elements;
    if (settings_given(&reader->run->settings, "inputs.interpolate"))
        return STATUS_OK;
    for (int field = 0; field < fields.count; field++) {
        int row = blank_in_flag(groups, reader->value + field, fields.count);
        if (row >= 0)
            return BAD_INPUT(table_location(table, row),
                             "the input '%s' is blank here, between a 0 and a 1. Its column holds "
                             "only those, like a flag, and interpolation would make it a fraction. "
                             "Fill in its blanks, or set inputs.interpolate to `hold` to repeat "
                             "the last value, or to `linear` if it is no flag",
                             table_column_name(table, fields.name[field]));
    }
    return STATUS_OK;
}

Status covariates_open(Arena *arena, Run *run, const Table *table, RowGroups groups,
                       TimeColumn times, CovariateReader *reader) {
    size_t rows = (size_t)table->rows;
    *reader = (CovariateReader){
        run,
        table->header,
        times,
        NULL,
        ARENA_NEW(run->arena, double, rows),
        ARENA_NEW(run->arena, double, rows *(size_t)run->model.input.elements.count),
        ARENA_NEW(arena, int, rows)};
    run->problem.covariates =
        (NkCovariates){0, run->settings.inputs.hold, reader->knot_time, reader->knot_value};
    TRY(source_read_fields(arena, table, &run->model.input, NULL, "the model's INPUT",
                           &reader->value));
    return require_complete_flags(reader, table, groups);
}

/* Interpolates one field's missing values in the rows row[count]. Returns the range of `row` from
 * the field's first value to its last. */
static NkRange fill_gaps(const CovariateReader *reader, const int *row, int count, int field) {
    int width = reader->run->model.input.elements.count;
    const double *time = reader->times.time;
    double *value = reader->value + field;
    NkRange known = {count, 0};
    for (int i = 0, previous = -1; i < count; i++) {
        double current = *NK_ROW(value, row[i], width);
        if (isnan(current))
            continue;
        for (int j = previous + 1; previous >= 0 && j < i; j++) {
            double before = *NK_ROW(value, row[previous], width);
            double fraction =
                reader->run->problem.covariates.hold || time[row[i]] == time[row[previous]]
                    ? 0
                    : (time[row[j]] - time[row[previous]]) / (time[row[i]] - time[row[previous]]);
            *NK_ROW(value, row[j], width) = before + fraction * (current - before);
        }
        known.first = previous < 0 ? i : known.first;
        known.count = i + 1 - known.first;
        previous = i;
    }
    return known;
}

NkRange covariates_add_knots(const CovariateReader *reader, const int *row, int count) {
    NkCovariates *stored = &reader->run->problem.covariates;
    int width = reader->run->model.input.elements.count;
    int first = 0;
    int end = count;
    for (int field = 0; field < width; field++) {
        NkRange known = fill_gaps(reader, row, count, field);
        first = (int)fmax(first, known.first);
        end = (int)fmin(end, known.first + known.count);
    }
    NkRange knots = {stored->count, end > first ? end - first : 0};
    for (int i = 0; i < count; i++)
        reader->knot_of_row[row[i]] = i >= first && i < end ? knots.first + i - first : -1;
    for (int i = first; i < end; i++, stored->count++) {
        reader->knot_time[stored->count] = reader->times.time[row[i]];
        nk_copy(NK_ROW(reader->knot_value, stored->count, width),
                NK_ROW(reader->value, row[i], width), width);
    }
    return knots;
}

Status covariates_read(Arena *arena, Run *run, const char *key, CovariateReader *reader) {
    Table table;
    TimeColumn times;
    TRY(source_read(arena, run, key, run->model.input.elements, &table));
    RowGroups all = row_groups_single(arena, &table);
    TRY(time_column_read(arena, run, &table, all, false, &times));
    TRY(time_column_require_sorted(&table, times, all, true,
                                   ", or give each series' inputs as columns of the data"));
    TRY(covariates_open(arena, run, &table, all, times, reader));
    covariates_add_knots(reader, all.row, table.rows);
    return STATUS_OK;
}

Status covariates_require_range(const CovariateReader *reader, NkRange knots, double from,
                                double to) {
    const double *time = reader->knot_time + knots.first;
    if (knots.count == 0)
        return BAD_INPUT(
            reader->header,
            "the inputs have no value at t = %.10g, and are never extrapolated; fill them in",
            from);
    double last = time[knots.count - 1];
    double tolerance =
        knots.count > 1 ? NK_TIME_TOLERANCE * fmin(time[1] - time[0], last - time[knots.count - 2])
                        : 0;
    if (from >= time[0] - tolerance && to <= last + tolerance)
        return STATUS_OK;
    return BAD_INPUT(reader->header,
                     "the inputs are known from t = %.10g to %.10g, but the run needs them from "
                     "%.10g to %.10g; they are never extrapolated, so add rows",
                     time[0], last, from, to);
}

bool covariates_may_cut(const Run *run) {
    return run->model.uses_dt && run->settings.inputs.cut_steps;
}

Status covariates_refuse_cuts(const Run *run, const char *reason) {
    return BAD_INPUT(run_location(run, "inputs"),
                     "the inputs have times inside the model's steps, which must be cut there, but "
                     "%s. Give the inputs only at the ends of steps, or set inputs.cut_steps to "
                     "false to read them at the start of each",
                     reason);
}

Status covariates_read_for_episodes(Run *run) {
    Problem *problem = &run->problem;
    double end = problem->start + problem->horizon * problem->interval;
    if (!run->model.input.line)
        return STATUS_OK;
    if (!run->settings.inputs.file && !settings_given(&run->settings, "data"))
        return BAD_INPUT(
            run->run_file->location,
            "the model has an INPUT, so name a CSV file of it, as in `inputs: weather.csv`");
    SCOPED_ARENA(scratch);
    CovariateReader reader;
    Status status =
        covariates_read(&scratch, run, run->settings.inputs.file ? "inputs" : "data", &reader);
    if (status == STATUS_OK)
        status = covariates_require_range(&reader, (NkRange){0, problem->covariates.count},
                                          problem->start, end);
    TRY(status);
    /* Where an action chooses the interval, any time may fall inside a step. */
    double dt =
        problem->variable_interval ? end - problem->start : problem->interval / problem->substeps;
    problem->cuts_steps = covariates_may_cut(run) &&
                          covariates_count_cuts(&problem->covariates, problem->start, end, dt) > 0;
    return STATUS_OK;
}
