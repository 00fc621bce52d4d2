#include "driver/data/source.h"

#include <string.h>

static const char *text_at(const Job *job, const char *path) {
    const Tree *node = tree_find(job->run, path);
    return node ? node->text : NULL;
}

const char *source_group(const Job *job) {
    return text_at(job, "data.group");
}

bool source_has_inputs(const Job *job) {
    return text_at(job, "inputs") || text_at(job, "inputs.file");
}

Status source_read(Arena *arena, Job *job, const char *key, Names fields, Table *table) {
    const char *path = arena_print(arena, "%s.file", key);
    const char *file = text_at(job, key) ? text_at(job, key) : text_at(job, path);
    if (!file)
        return BAD_INPUT(job_place(job, key), "name a CSV file, as in `%s: flow.csv`", key);
    const char **wanted = ARENA_NEW(arena, const char *, fields.count + 3);
    for (int i = 0; i < fields.count; i++)
        wanted[i] = fields.name[i];
    wanted[fields.count] =
        text_at(job, "time.column") ? text_at(job, "time.column") : source_group(job);
    wanted[fields.count + 1] = source_group(job);
    return table_read(arena, path_beside(job->arena, job->run_path, file), job_place(job, path),
                      names_until_null(wanted), &job->files_digest, table);
}

/* Sets *is_field to [columns + 1]: whether each is one of the model's. */
static Status mark_fields(Arena *arena, const Model *model, const Table *table, bool **is_field) {
    const Group *groups[] = {model_seen(model), &model->action, &model->input};
    *is_field = ARENA_NEW(arena, bool, table->columns.count + 1);
    for (size_t i = 0; i < sizeof groups / sizeof groups[0]; i++) {
        for (int j = 0; j < groups[i]->elements.count; j++) {
            int column = -1;
            TRY(table_find(table, groups[i]->elements.name[j], &column));
            if (column >= 0)
                (*is_field)[column] = true;
        }
    }
    return STATUS_OK;
}

/* A first column with no name is the row numbers of R or pandas, or else the times themselves. */
static Status check_unnamed(const Table *table, const bool *is_field, int first, int group) {
    for (int other = first + 1; other < table->columns.count; other++)
        if (other != group && !is_field[other])
            return BAD_INPUT(
                table->header,
                "the first column has no name, so it may hold row numbers and not times; "
                "name it, or name the right one in time.column, such as '%s'",
                table->columns.name[other]);
    return STATUS_OK;
}

static Status choose_column(Arena *arena, const Job *job, const Table *table, bool optional,
                            int *column) {
    const char *named = text_at(job, "time.column");
    int group = -1;
    bool *is_field = NULL;
    if (named && optional && strcmp(named, "none") == 0)
        return STATUS_OK;
    TRY(named ? table_find(table, named, column) : STATUS_OK);
    /* The covariates' file need not call it the same. */
    if (named && (*column >= 0 ||
                  names_find(table->wanted.names, model_seen(&job->model)->elements.name[0]) >= 0))
        return table_require(arena, table, named, "time.column", column);
    TRY(source_group(job) ? table_find(table, source_group(job), &group) : STATUS_OK);
    int first = group == 0;
    TRY(mark_fields(arena, &job->model, table, &is_field));
    /* A later column that says it is the time must not be passed over. */
    int titled = -1;
    TRY(table_find(table, "time", &titled));
    *column = titled >= 0 && is_field[titled] ? -1 : titled;
    if (first < table->columns.count && !is_field[first]) {
        if (*column >= 0 && *column != first)
            return BAD_INPUT(table->header,
                             "the time may be the first column, or the one named '%s'; name the "
                             "right one in time.column",
                             table->columns.name[*column]);
        *column = first;
        return table->columns.name[first][0] ? STATUS_OK
                                             : check_unnamed(table, is_field, first, group);
    }
    if (*column >= 0 || optional)
        return STATUS_OK;
    return BAD_INPUT(table->header,
                     "the first column must be the time, but it is the model's '%s'; add one, or "
                     "name it in time.column",
                     table->columns.name[first < table->columns.count ? first : 0]);
}

Status source_times(Arena *arena, const Job *job, Table *table, bool optional, Times *times) {
    *times = (Times){-1, false, ARENA_NEW(arena, double, table->rows)};
    TRY(choose_column(arena, job, table, optional, &times->column));
    return times->column < 0 ? STATUS_OK
                             : column_times(table, times->column, times->time, &times->dated);
}

Status source_require_rising(const Table *table, Times times, const int *row, int count,
                             const char *advice) {
    for (int i = 1; i < count; i++) {
        const char *time = table_cell(table, row[i], times.column);
        if (times.time[row[i]] == times.time[row[i - 1]])
            return BAD_INPUT(table_place(table, row[i]),
                             "the time %s is repeated from line %d; keep one row%s", time,
                             table->line[row[i - 1]], advice);
        if (times.time[row[i]] < times.time[row[i - 1]])
            return BAD_INPUT(table_place(table, row[i]),
                             "the time %s is earlier than %s, on line %d; sort the rows by %s%s",
                             time, table_cell(table, row[i - 1], times.column),
                             table->line[row[i - 1]], table->columns.name[times.column], advice);
    }
    return STATUS_OK;
}

Status source_fields(Arena *arena, Table *table, const Group *group, const char *role,
                     double **values) {
    size_t width = (size_t)group->elements.count;
    int *column = ARENA_NEW(arena, int, width);
    for (size_t i = 0; i < width; i++)
        TRY(table_require(arena, table, group->elements.name[i], role, &column[i]));
    *values = ARENA_NEW(arena, double, (size_t)table->rows *width);
    for (size_t i = 0; i < width; i++)
        TRY(column_numbers(table, column[i], *values + i, width));
    return STATUS_OK;
}
