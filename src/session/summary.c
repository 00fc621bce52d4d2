#include "session/summary.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "io/hdf5/timing.h"

#include <stdarg.h>
#include <stdio.h>

Summary summary_start(Arena *arena) {
    return (Summary){arena, tree_new(arena, TREE_MAP, NULL), "", STATUS_OK, false};
}

static void put(Summary *summary, const char *path, TreeKind kind, const char *text) {
    tree_put(summary->arena, summary->json, path, tree_new(summary->arena, kind, text));
}

void summary_number(Summary *summary, const char *path, double number) {
    put(summary, path, isfinite(number) ? TREE_WORD : TREE_EMPTY,
        arena_printf(summary->arena, "%.17g", number));
}

void summary_text(Summary *summary, const char *path, const char *text) {
    put(summary, path, TREE_TEXT, text);
}

void summary_flag(Summary *summary, const char *path, bool flag) {
    put(summary, path, TREE_WORD, flag ? "true" : "false");
}

void summary_line(Summary *summary, const char *format, ...) {
    char line[ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    summary->table = arena_printf(summary->arena, "%s%s\n", summary->table, line);
}

static const char *describe_steps(Arena *arena, const DataDescription *data) {
    if (data->step == 0)
        return "";
    return arena_printf(arena, ", with %s%s",
                        isinf(data->step)
                            ? "one step to each gap"
                            : arena_printf(arena, "steps of at most %.6g", data->step),
                        data->cut_at_inputs ? ", cut at the inputs' times" : "");
}

void summary_data(Summary *summary, const DataDescription *data, int width) {
    Arena *arena = summary->arena;
    summary_number(summary, "rows", data->rows);
    summary_number(summary, "series", data->series);
    if (data->time_column)
        summary_text(summary, "time_column", data->time_column);
    if (isinf(data->step))
        summary_text(summary, "step", "gap");
    else if (data->step > 0)
        summary_number(summary, "step", data->step);
    summary_line(
        summary, "%-*s %d row%s of %s%s%s%s", width, "data", data->rows, data->rows == 1 ? "" : "s",
        data->path, data->series > 1 ? arena_printf(arena, " in %d series", data->series) : "",
        data->time_column ? arena_printf(arena, ", timed by the column '%s'", data->time_column)
                          : ", with no column of times",
        describe_steps(arena, data));
}

void summary_convergence(Summary *summary, const char *warning) {
    summary_flag(summary, "converged", !warning);
    summary_line(summary, "%-16s %s%s", "converged", warning ? "NO: " : "yes",
                 warning ? warning : "");
    if (warning) {
        summary_text(summary, "doubt", warning);
        progress_note("the result has not converged: %s", warning);
        summary->status = STATUS_UNCONVERGED;
    }
}

void summary_finish(Summary *summary, const Backend *backend, const char *output) {
    double seconds = clock_seconds() - context_current()->started;
    int threads = backend ? backend->workers : 1;
    const char *device = backend ? backend->name : "cpu";
    if (backend && backend->hardware) {
        summary_text(summary, "gpu", backend->hardware);
        summary_text(summary, "link", backend->reduce ? "nccl" : "mpi");
    }
    if (output) {
        MeterTotals timing = comm_meter_totals();
        for (int i = 0; i < TIMING_ENTRIES; i++)
            summary_number(summary, arena_printf(summary->arena, "timing.%s", timing_names[i]),
                           timing_entry(&timing, i));
        summary_text(summary, "output", output);
        summary_line(summary, "\nWrote %s in %.1f s (%s, %d rank%s of %d thread%s).", output,
                     seconds, device, comm_size(), comm_size() == 1 ? "" : "s", threads,
                     threads == 1 ? "" : "s");
    }
    summary_number(summary, "seconds", seconds);
    summary_number(summary, "ranks", comm_size());
    summary_number(summary, "threads", threads);
    summary_text(summary, "device", device);
    summary->finished = true;
}
