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

/* An editor that saves the log replaces the file, or moves its rows. */
static Status require_unchanged(const ExperimentLog *log) {
    struct stat named;
    if (stat(log->path, &named) == 0 && named.st_ino == log->written.st_ino &&
        named.st_size == log->written.st_size &&
        named.st_mtim.tv_sec == log->written.st_mtim.tv_sec &&
        named.st_mtim.tv_nsec == log->written.st_mtim.tv_nsec)
        return STATUS_OK;
    return FAILED((Location){log->path, 0},
                  "another program has changed the log, so the last observation is not in it; "
                  "start again to resume from the log, and send that observation again");
}

static bool replace_tail(int file, off_t offset, const char *text, size_t length) {
    errno = ENOSPC;
    return pwrite(file, text, length, offset) == (ssize_t)length &&
           ftruncate(file, offset + (off_t)length) == 0 && fdatasync(file) == 0;
}

/* One write, so that a process that is killed leaves all of the text or none. A disk that is full
 * may take a part, which is undone. */
static Status write_at(ExperimentLog *log, off_t offset, const char *text) {
    SCOPED_ARENA(arena);
    TRY(require_unchanged(log));
    size_t old_length = (size_t)(log->written.st_size - offset);
    char *old = ARENA_NEW(&arena, char, old_length + 1);
    bool saved = pread(log->file, old, old_length, offset) == (ssize_t)old_length;
    if (saved && replace_tail(log->file, offset, text, strlen(text)) &&
        fstat(log->file, &log->written) == 0)
        return STATUS_OK;
    Status status = FAILED((Location){log->path, 0}, "cannot write: %s", strerror(errno));
    if (saved)
        replace_tail(log->file, offset, old, old_length);
    return status;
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
    if (log->file < 0 || fstat(log->file, &log->written) != 0)
        return BAD_INPUT(location, "cannot write the log: %s", strerror(errno));
    arena_defer(arena, close_log, log);
    if (flock(log->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return BAD_INPUT(location, "another experiment is writing this log");
    return STATUS_OK;
}

/* The time follows from the rows above, so it shows whether one has been lost or moved. */
static Status check_time(ExperimentLog *log, const char *cell, Location location) {
    const Problem *problem = log->problem;
    int step = log->rows + !problem->model->state.line;
    if (step > 0)
        log->elapsed += problem->variable_interval
                            ? NK_CELL(log->action, step - 1, problem->actions.table.size,
                                      problem->interval_action)
                            : problem->interval;
    double expected = problem->start + log->elapsed;
    double time = NAN;
    if (text_to_number(cell, &time) &&
        fabs(time - expected) <= 1e-5 * log->elapsed + 1e-14 * fabs(expected))
        return STATUS_OK;
    return BAD_INPUT(location,
                     "the time is '%.60s', but the steps so far end at %.10g; restore any row that "
                     "is missing or out of order, or correct the time",
                     cell, expected);
}

static bool is_blank(Names cells) {
    for (int i = 0; i < cells.count; i++)
        if (*cells.name[i])
            return false;
    return true;
}

static Status read_row(Arena *arena, ExperimentLog *log, Names cells, Location location) {
    const Problem *problem = log->problem;
    Names observed = model_observed(problem->model)->elements;
    Names actions = problem->model->action.elements;
    int columns = 1 + observed.count + actions.count;
    if (cells.count != columns)
        return BAD_INPUT(location, "this row has %d values, and the log has %d columns",
                         cells.count, columns);
    double *observation = NK_ROW(log->observation, log->rows, observed.count);
    bool is_observed = problem->model->state.line;
    for (int i = 0; i < observed.count; i++) {
        TRY(act_read_observed(cells.name[1 + i], observed.name[i], location, &observation[i]));
        is_observed |= !isnan(observation[i]);
    }
    log->observed_rows = log->rows + is_observed;
    for (int i = 0; i < actions.count; i++)
        TRY(act_read_applied(arena, problem, i, cells.name[1 + observed.count + i], location,
                             &NK_CELL(log->action, log->rows, actions.count, i)));
    TRY(check_time(log, cells.name[0], location));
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
            "this is not a log of this experiment, whose first line is `%.300s`. If it was one, "
            "save it again with those columns, and commas; otherwise name another log",
            header_text(&scratch, model));
    for (long start = ftell(stream); !lines.ended; start = ftell(stream)) {
        SCOPED_ARENA(line);
        TRY(csv_next(&line, &lines, &cells));
        if (is_blank(cells))
            continue;
        if (ftell(stream) == (long)text.size && text.data[text.size - 1] != '\n')
            return BAD_INPUT(lines.location, "this row has no line break, so it may have been cut "
                                             "short; complete it and end the line, or delete it");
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

    const char *missing = text.size == 0
                              ? arena_printf(arena, "%s\n", header_text(arena, problem->model))
                          : text.data[text.size - 1] != '\n' ? "\n"
                                                             : "";
    return comm_agree(comm_is_root() && *missing ? write_at(log, (off_t)text.size, missing)
                                                 : STATUS_OK);
}

static const char *row_text(Arena *arena, const Problem *problem, const NkPaths *paths, int step,
                            bool is_observed) {
    double time =
        problem->start + (paths->elapsed ? *nk_elapsed(paths, 0, step) : step * problem->interval);
    const char *text = arena_printf(arena, "%.15g", time);
    for (int i = 0; i < paths->observation_size; i++) {
        double value = is_observed ? nk_observation(paths, 0, step)[i] : NAN;
        text = arena_printf(arena, "%s,%s", text, isnan(value) ? "" : text_of_number(value).text);
    }
    const double *action = nk_action(paths, 0, problem->model->state.line ? step : step - 1);
    for (int i = 0; i < paths->action_size; i++)
        text =
            arena_printf(arena, "%s,%s", text, action_text(arena, &problem->actions, i, action[i]));
    return arena_printf(arena, "%s\n", text);
}

Status experiment_log_add(ExperimentLog *log, const NkPaths *paths, int step) {
    if (log->file < 0)
        return STATUS_OK;
    SCOPED_ARENA(arena);
    bool stateful = log->problem->model->state.line;
    /* The row of the action that was pending is written again, as it turned out. */
    const char *revised =
        step > 0 ? row_text(&arena, log->problem, paths, step - stateful, true) : "";
    const char *pending = row_text(&arena, log->problem, paths, step + !stateful, stateful);
    off_t start = step > 0 ? log->last_row : log->written.st_size;
    TRY(write_at(log, start, arena_printf(&arena, "%s%s", revised, pending)));
    log->last_row = start + (off_t)strlen(revised);
    return STATUS_OK;
}
