#include "io/csv/experiment_log.h"

#include "comm/comm.h"
#include "io/csv/act_line.h"
#include "io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MAX_LOG_BYTES = 1 << 28 };

static Names column_names(Arena *arena, const Model *model) {
    static const char *const time[] = {"time"};
    Names names = names_concatenate(arena, (Names){1, time}, model_observed(model)->elements);
    return names_concatenate(arena, names, model->action.elements);
}

static const char *header_text(Arena *arena, const Model *model) {
    Names names = column_names(arena, model);
    const char *text = names.name[0];
    for (int i = 1; i < names.count; i++)
        text = arena_printf(arena, "%s,%s", text, names.name[i]);
    return text;
}

/* One write, so that a process that is killed leaves all of the text or none. */
static Status write_at(ExperimentLog *log, off_t offset, const char *text) {
    size_t length = strlen(text);
    errno = ENOSPC;
    if (pwrite(log->file, text, length, offset) != (ssize_t)length ||
        ftruncate(log->file, offset + (off_t)length) != 0 || fdatasync(log->file) != 0)
        return FAILED((Location){log->path, 0}, "cannot write: %s", strerror(errno));
    log->end = offset + (off_t)length;
    return STATUS_OK;
}

static void close_log(void *log) {
    close(((const ExperimentLog *)log)->file);
}

static void close_stream(void *stream) {
    fclose(stream);
}

static Status lock(Arena *arena, ExperimentLog *log) {
    Location location = {log->path, 0};
    log->file = open(log->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (log->file < 0)
        return BAD_INPUT(location, "cannot write the log: %s", strerror(errno));
    arena_defer(arena, close_log, log);
    if (flock(log->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return BAD_INPUT(location, "another experiment is writing this log");
    return STATUS_OK;
}

static Status read_row(Arena *arena, ExperimentLog *log, Names cells, Location location) {
    const Problem *problem = log->problem;
    Names observed = model_observed(problem->model)->elements;
    Names actions = problem->model->action.elements;
    int columns = 1 + observed.count + actions.count;
    if (cells.count != columns)
        return BAD_INPUT(location, "this row has %d values, and the log has %d columns",
                         cells.count, columns);
    for (int i = 0; i < observed.count; i++)
        TRY(act_read_observed(cells.name[1 + i], observed.name[i], location,
                              &NK_CELL(log->observation, log->rows, observed.count, i)));
    for (int i = 0; i < actions.count; i++)
        TRY(act_read_applied(arena, problem, i, cells.name[1 + observed.count + i], location,
                             &NK_CELL(log->action, log->rows, actions.count, i)));
    log->line[log->rows++] = location.line;
    return STATUS_OK;
}

static Status read_rows(Arena *arena, ExperimentLog *log, Bytes text) {
    const Model *model = log->problem->model;
    size_t capacity = 1;
    for (size_t i = 0; i < text.size; i++)
        capacity += text.data[i] == '\n';
    log->line = ARENA_NEW(arena, int, capacity);
    log->observation =
        ARENA_NEW(arena, double, capacity *(size_t)model_observed(model)->elements.count);
    log->action = ARENA_NEW(arena, double, capacity *(size_t)model->action.elements.count);
    SCOPED_ARENA(scratch);
    FILE *stream = check_allocation(fmemopen((void *)text.data, text.size, "r"));
    arena_defer(&scratch, close_stream, stream);
    CsvLines lines = csv_lines(&scratch, stream, log->path);
    Names cells;
    TRY(csv_next(&scratch, &lines, &cells));
    Names columns = column_names(&scratch, model);
    if (!act_is_header(cells, columns) || !strchr(lines.line, ','))
        return BAD_INPUT(
            lines.location,
            "this is not a log of this experiment, whose first line is `%.300s`; choose "
            "another name for the log",
            header_text(&scratch, model));
    for (long start = ftell(stream); !lines.ended; start = ftell(stream)) {
        SCOPED_ARENA(line);
        TRY(csv_next(&line, &lines, &cells));
        if (cells.count == 0)
            continue;
        TRY(read_row(&line, log, cells, lines.location));
        log->last_row = start;
    }
    return STATUS_OK;
}

Status experiment_log_open(Arena *arena, const Problem *problem, const char *path,
                           ExperimentLog **opened) {
    ExperimentLog *log = *opened = ARENA_NEW(arena, ExperimentLog, 1);
    *log = (ExperimentLog){problem, arena_printf(arena, "%s", path), .file = -1};
    Bytes text;
    TRY(comm_agree(comm_is_root() ? lock(arena, log) : STATUS_OK));
    TRY(input_read(arena, path, NOWHERE, MAX_LOG_BYTES, &text));
    TRY(text.size > 0 ? read_rows(arena, log, text) : STATUS_OK);
    log->end = (off_t)text.size;
    const char *missing = text.size == 0
                              ? arena_printf(arena, "%s\n", header_text(arena, problem->model))
                          : text.data[text.size - 1] != '\n' ? "\n"
                                                             : "";
    return comm_agree(comm_is_root() && *missing ? write_at(log, log->end, missing) : STATUS_OK);
}

static const char *row_text(Arena *arena, const Problem *problem, const NkPaths *paths, int step) {
    double time =
        problem->start + (paths->elapsed ? *nk_elapsed(paths, 0, step) : step * problem->interval);
    const char *text = arena_printf(arena, "%.15g", time);
    for (int i = 0; i < paths->observation_size; i++) {
        double value = nk_observation(paths, 0, step)[i];
        text = arena_printf(arena, "%s,%s", text, isnan(value) ? "" : text_of_number(value).text);
    }
    const double *action = nk_action(paths, 0, problem->model->state.line ? step : step - 1);
    for (int i = 0; i < paths->action_size; i++)
        text =
            arena_printf(arena, "%s,%s", text, action_text(arena, &problem->actions, i, action[i]));
    return arena_printf(arena, "%s\n", text);
}

Status experiment_log_add(ExperimentLog *log, const NkPaths *paths, int step) {
    bool stateful = log->problem->model->state.line;
    if (log->file < 0 || (step == 0 && !stateful))
        return STATUS_OK;
    SCOPED_ARENA(arena);
    /* With a state, the action that has been applied is in the row before. */
    bool revises = stateful && step > 0;
    const char *before = revises ? row_text(&arena, log->problem, paths, step - 1) : "";
    off_t start = revises ? log->last_row : log->end;
    TRY(write_at(
        log, start,
        arena_printf(&arena, "%s%s", before, row_text(&arena, log->problem, paths, step))));
    log->last_row = start + (off_t)strlen(before);
    return STATUS_OK;
}
