#include "io/csv/covariate_file.h"

/* If a column holds only 0 and 1, returns the row of the first blank between a 0 and a 1. Otherwise
 * returns -1. */
static int blank_in_flag(Series series, const double *value, int width) {
    int found = -1;
    for (int i = 0; i < series.count; i++)
        for (int at = series.first[i], last = -1; at < series.first[i + 1]; at++) {
            double own = *NK_ROW(value, series.row[at], width);
            if (isnan(own))
                continue;
            if (own != 0 && own != 1)
                return -1;
            if (found < 0 && last >= 0 && at > last + 1 &&
                own != *NK_ROW(value, series.row[last], width))
                found = series.row[last + 1];
            last = at;
        }
    return found;
}

static Status require_whole_flags(const Covariates *covariates, const Table *table, Series series) {
    Names fields = covariates->run->model.input.elements;
    if (tree_find(covariates->run->run_file, "inputs.interpolate"))
        return STATUS_OK;
    for (int field = 0; field < fields.count; field++) {
        int row = blank_in_flag(series, covariates->value + field, fields.count);
        if (row >= 0)
            return BAD_INPUT(table_place(table, row),
                             "the input '%s' is blank here, between a 0 and a 1. Its column holds "
                             "only those, like a flag, and interpolation would make it a fraction. "
                             "Fill in its blanks, or set inputs.interpolate to `hold` to repeat "
                             "the last value, or to `linear` if it is no flag",
                             table_column_name(table, fields.name[field]));
    }
    return STATUS_OK;
}

Status covariates_open(Arena *arena, Run *run, const Table *table, Series series, Times times,
                       Covariates *covariates) {
    size_t rows = (size_t)table->rows;
    *covariates =
        (Covariates){run,
                     table->header,
                     times,
                     NULL,
                     ARENA_NEW(run->arena, double, rows),
                     ARENA_NEW(run->arena, double, rows *(size_t)run->model.input.elements.count),
                     ARENA_NEW(arena, int, rows)};
    run->problem.covariates =
        (NkCovariates){0, run->settings.inputs.hold, covariates->knot_time, covariates->knot_value};
    TRY(source_fields(arena, table, &run->model.input, "the model's INPUT", &covariates->value));
    return require_whole_flags(covariates, table, series);
}

/* Interpolates one field's missing values in the rows row[count]. Returns the range of `row` from
 * the field's first value to its last. */
static NkRange bridge(const Covariates *covariates, const int *row, int count, int field) {
    int width = covariates->run->model.input.elements.count;
    const double *time = covariates->times.time;
    double *value = covariates->value + field;
    NkRange known = {count, 0};
    for (int i = 0, last = -1; i < count; i++) {
        double own = *NK_ROW(value, row[i], width);
        if (isnan(own))
            continue;
        for (int gap = last + 1; last >= 0 && gap < i; gap++) {
            double before = *NK_ROW(value, row[last], width);
            double share =
                covariates->run->problem.covariates.hold || time[row[i]] == time[row[last]]
                    ? 0
                    : (time[row[gap]] - time[row[last]]) / (time[row[i]] - time[row[last]]);
            *NK_ROW(value, row[gap], width) = before + share * (own - before);
        }
        known.first = last < 0 ? i : known.first;
        known.count = i + 1 - known.first;
        last = i;
    }
    return known;
}

NkRange covariates_add(const Covariates *covariates, const int *row, int count) {
    NkCovariates *all = &covariates->run->problem.covariates;
    int width = covariates->run->model.input.elements.count;
    int first = 0;
    int end = count;
    for (int field = 0; field < width; field++) {
        NkRange known = bridge(covariates, row, count, field);
        first = (int)fmax(first, known.first);
        end = (int)fmin(end, known.first + known.count);
    }
    NkRange knots = {all->count, end > first ? end - first : 0};
    for (int i = 0; i < count; i++)
        covariates->knot_of_row[row[i]] = i >= first && i < end ? knots.first + i - first : -1;
    for (int i = first; i < end; i++, all->count++) {
        covariates->knot_time[all->count] = covariates->times.time[row[i]];
        nk_copy(NK_ROW(covariates->knot_value, all->count, width),
                NK_ROW(covariates->value, row[i], width), width);
    }
    return knots;
}

Status covariates_read(Arena *arena, Run *run, const char *key, Covariates *covariates) {
    Table table;
    Times times;
    TRY(source_read(arena, run, key, run->model.input.elements, &table));
    Series all = series_of_all(arena, &table);
    TRY(times_read(arena, run, &table, all, false, &times));
    TRY(times_require_rising(&table, times, all, true,
                             ", or give each series' inputs as columns of the data"));
    TRY(covariates_open(arena, run, &table, all, times, covariates));
    covariates_add(covariates, all.row, table.rows);
    return STATUS_OK;
}

Status covariates_require(const Covariates *covariates, NkRange knots, double from, double to) {
    const double *time = covariates->knot_time + knots.first;
    if (knots.count == 0)
        return BAD_INPUT(
            covariates->header,
            "the inputs have no value at t = %.10g, and are never extrapolated; fill them in",
            from);
    double last = time[knots.count - 1];
    double slack =
        knots.count > 1 ? NK_TIME_SLACK * fmin(time[1] - time[0], last - time[knots.count - 2]) : 0;
    if (from >= time[0] - slack && to <= last + slack)
        return STATUS_OK;
    return BAD_INPUT(covariates->header,
                     "the inputs are known from t = %.10g to %.10g, but the run needs them from "
                     "%.10g to %.10g; they are never extrapolated, so add rows",
                     time[0], last, from, to);
}

bool covariates_may_cut(const Run *run) {
    return run->model.uses_dt && run->settings.inputs.cut_steps;
}

Status covariates_refuse_cuts(const Run *run, const char *why) {
    return BAD_INPUT(run_place(run, "inputs"),
                     "the inputs have times inside the model's steps, which must be cut there, but "
                     "%s. Give the inputs only at the ends of steps, or set inputs.cut_steps to "
                     "false to read them at the start of each",
                     why);
}

Status covariates_for_episodes(Run *run) {
    Problem *problem = &run->problem;
    double end = problem->start + problem->horizon * problem->interval;
    if (!run->model.input.line)
        return STATUS_OK;
    if (!source_has_inputs(run) && !tree_find(run->run_file, "data"))
        return BAD_INPUT(
            run->run_file->place,
            "the model has an INPUT, so name a CSV file of it, as in `inputs: weather.csv`");
    Arena scratch = {0};
    Covariates covariates;
    Status status =
        covariates_read(&scratch, run, source_has_inputs(run) ? "inputs" : "data", &covariates);
    if (status == STATUS_OK)
        status = covariates_require(&covariates, (NkRange){0, problem->covariates.count},
                                    problem->start, end);
    arena_release(&scratch);
    TRY(status);
    /* Where an action chooses the interval, any time may fall inside a step. */
    double dt = problem->timed ? end - problem->start : problem->interval / problem->substeps;
    problem->cuts_steps = covariates_may_cut(run) &&
                          covariates_cuts(&problem->covariates, problem->start, end, dt) > 0;
    return STATUS_OK;
}
