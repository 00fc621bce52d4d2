#include "session/run_loop.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "comm/interruption.h"
#include "io/checkpoint.h"
#include "io/output.h"
#include "session/timing.h"

/* This rank's slice of a checkpoint field, and the field's length over all ranks. */
typedef struct {
    const char *path;
    size_t first, count, length;
} Slice;

static Slice slice_of(const Run *run, CheckpointField field) {
    const char *path = arena_printf(run->arena, "/state/%s", field.name);
    if (field.islands)
        return (Slice){path, field.count * (size_t)field.islands->first,
                       field.count * (size_t)field.islands->local_count,
                       field.count * (size_t)field.islands->total};
    Slice slice = {path, 0, field.count, field.count};
    comm_broadcast(&slice.length, sizeof slice.length);
    return slice;
}

void run_loop_write(H5Writer *writer, const Run *run, const Resumable *resumable) {
    if (run->problem.cuts_steps)
        h5_integer_attribute(writer, "/", "cuts", run->problem.series->cuts);
    for (const CheckpointField *field = resumable->field;
         field < resumable->field + resumable->field_count; field++) {
        Arena arena = {0};
        Slice slice = slice_of(run, *field);
        if (field->box.axes > 0)
            h5_array(writer, (H5Array){.path = slice.path,
                                       .element = ELEMENT_DOUBLE,
                                       .values = field->values,
                                       .box = &field->box});
        double *values = field->islands && run->backend->free_bytes
                             ? ARENA_NEW(&arena, double, slice.count)
                             : field->values;
        if (values != field->values)
            run->backend->download(run->backend, values, field->values,
                                   slice.count * sizeof *values);
        if (slice.length > 0)
            h5_flat_array(writer,
                          (H5Array){.path = slice.path,
                                    .values = values,
                                    .sliced = field->islands,
                                    .first = slice.first,
                                    .count = slice.count},
                          slice.length);
        arena_release(&arena);
    }
}

static Status save_if_due(const Run *run, Checkpointer *checkpointer, const Resumable *resumable,
                          bool force) {
    if (!checkpoint_begin(checkpointer, force))
        return STATUS_OK;
    Arena arena = {0};
    Run local = *run;
    local.arena = &arena;
    MeterTotals timing = meter_read();
    /* Check the device first, since one that has failed would download as zeros. */
    Status status = comm_agree(run->backend->finish(run->backend));
    if (status == STATUS_OK) {
        H5Writer *writer = h5_create(&arena, run, checkpointer->path, "checkpoint", true);
        run_loop_write(writer, &local, resumable);
        timing_write(writer, &timing);
        status = h5_finish(writer, true);
    }
    arena_release(&arena);
    checkpoint_end(checkpointer);
    return status;
}

/* Refuses a stored run with different settings. With `extensible` it may have fewer iterations, and
 * *iterations is then set to their number. */
static Status require_same_run(const Run *run, const char *path, H5Reader *reader, bool extensible,
                               int *iterations) {
    const char *const sections[] = {
        "parameters",     "priors",         "seed",         "time",
        "data.group",     "data.columns",   "data.decimal", "inputs.interpolate",
        "inputs.columns", "inputs.decimal", "islands",      "grid",
        "data.noise",     "solve",          run->command,   NULL};
    Tree *stored = NULL;
    double stored_iterations = 0;
    TRY(checkpoint_read_settings(run, path, reader, &stored));
    const Tree *node = tree_find(stored, "fit.iterations");
    if (extensible && !run->options->force && node && node->text &&
        text_to_number(node->text, &stored_iterations) &&
        stored_iterations < run->settings.fit.iterations) {
        tree_put(run->arena, stored, "fit.iterations",
                 tree_number(run->arena, run->settings.fit.iterations));
        *iterations = (int)stored_iterations;
    }
    TRY(checkpoint_require_same_run(run, path, reader, stored, sections));
    if (h5_has_attribute(reader, "/", "cuts") != run->problem.cuts_steps)
        return BAD_INPUT((Location){path, 0},
                         "this unfinished run is a different one: inputs.cut_steps has changed. "
                         "Restore that to resume it, or start again with --force");
    return STATUS_OK;
}

static Status read_state(const Run *run, const Resumable *resumable, H5Reader *reader,
                         bool check_only) {
    for (const CheckpointField *field = resumable->field;
         field < resumable->field + resumable->field_count; field++) {
        Slice slice = slice_of(run, *field);
        if (field->optional && !h5_has(reader, slice.path))
            continue;
        if (field->box.axes > 0)
            h5_read_box(reader, slice.path, &field->box, check_only ? NULL : field->values);
        size_t length = slice.length > 0 ? h5_read_length(reader, slice.path) : 0;
        h5_expect(reader, length == slice.length || (field->grows && length < slice.length));
        if (check_only || slice.length == 0)
            continue;
        Arena arena = {0};
        double *values = field->islands && run->backend->free_bytes
                             ? ARENA_NEW(&arena, double, slice.count)
                             : field->values;
        h5_read_slice(reader, slice.path, slice.first, field->grows ? length : slice.count, values);
        if (values != field->values)
            run->backend->upload(run->backend, field->values, values, slice.count * sizeof *values);
        arena_release(&arena);
    }
    return comm_agree(h5_intact(reader, CHECKPOINT_ADVICE));
}

/* With --force, a file from a different run is ignored. */
static Status restore(Arena *arena, const Run *run, const Resumable *resumable, const char *path,
                      const char *kind, bool extensible) {
    H5Reader *reader = NULL;
    int iterations = 0;
    Status status = h5_open_in_place(arena, path, kind, &reader);
    status =
        status == STATUS_OK ? require_same_run(run, path, reader, extensible, &iterations) : status;
    status = status == STATUS_OK ? read_state(run, resumable, reader, true) : status;
    if (status != STATUS_OK)
        return run->options->force ? STATUS_OK : status;
    MeterTotals spent = timing_read(reader);
    meter_resume(&spent);
    return read_state(run, resumable, reader, false);
}

static Status resume(const Run *run, const Resumable *resumable, const char *path, const char *kind,
                     bool extensible) {
    if (!comm_any(comm_is_root() && file_exists(path)))
        return STATUS_OK;
    Arena arena = {0};
    Status status = restore(&arena, run, resumable, path, kind, extensible);
    arena_release(&arena);
    return status;
}

Status run_loop_claim_output(const Run *run, bool extensible, RunLoop *loop) {
    *loop = (RunLoop){0};
    TRY(output_choose(run, "h5", &loop->output));
    if (output_require_absent(run, loop->output) == STATUS_OK)
        return STATUS_OK;
    Arena arena = {0};
    H5Reader *reader = NULL;
    if (h5_open_in_place(&arena, loop->output, "fit", &reader) != STATUS_OK ||
        require_same_run(run, loop->output, reader, extensible, &loop->earlier_iterations) !=
            STATUS_OK)
        loop->earlier_iterations = 0;
    arena_release(&arena);
    return loop->earlier_iterations
               ? checkpoint_claim_backup(run, loop->output, loop->earlier_iterations)
               : output_require_absent(run, loop->output);
}

const char *run_loop_stored_setting(const Run *run, const char *key) {
    const char *output = run->options->output
                             ? run->options->output
                             : output_default_path(run->arena, run->run_path, run->command, "h5");
    const char *path = checkpointer_create(run, output).path;
    if (run->options->force || !comm_any(comm_is_root() && file_exists(path)))
        return NULL;
    Arena arena = {0};
    H5Reader *reader = NULL;
    Tree *stored = NULL;
    bool was_read = h5_open_in_place(&arena, path, "checkpoint", &reader) == STATUS_OK &&
                    checkpoint_read_settings(run, path, reader, &stored) == STATUS_OK;
    arena_release(&arena);
    const Tree *node = was_read ? tree_find(stored, key) : NULL;
    return node ? node->text : NULL;
}

static Status run_steps(const Run *run, const Resumable *resumable, Checkpointer *checkpointer,
                        Progress *progress) {
    enum { RESOLUTION = 1000000 };
    while (resumable->progress(resumable->self) < 1) {
        TRY(resumable->step(resumable->self));
        double done = resumable->progress(resumable->self);
        if (resumable->restart_reason) {
            progress_finish(progress);
            progress_note("%s", resumable->restart_reason);
            *progress = progress_start(run->command, 0);
        }
        bool stop = interruption_requested();
        TRY(done < 1 || stop ? save_if_due(run, checkpointer, resumable, stop) : STATUS_OK);
        if (stop) {
            error_record((Location){checkpointer->path, 0},
                         "stopped at %.0f%%; run the same command to resume", 100 * done);
            return STATUS_STOPPED;
        }
        progress_update(progress, (int)(done * RESOLUTION), RESOLUTION, NULL, 0);
    }
    return STATUS_OK;
}

Status run_loop_run(const Run *run, const Resumable *resumable, bool extensible, RunLoop *loop) {
    Checkpointer checkpointer = checkpointer_create(run, loop->output);
    TRY(loop->earlier_iterations ? resume(run, resumable, loop->output, "fit", true) : STATUS_OK);
    TRY(resume(run, resumable, checkpointer.path, "checkpoint", extensible));
    /* Checkpoint before moving the earlier result, so that a resumable file always exists. */
    TRY(loop->earlier_iterations ? save_if_due(run, &checkpointer, resumable, true) : STATUS_OK);
    TRY(loop->earlier_iterations
            ? checkpoint_make_backup(run, loop->output, loop->earlier_iterations, "fit")
            : STATUS_OK);
    loop->resumed_from = resumable->progress(resumable->self);
    if (loop->resumed_from > 0)
        progress_note("resuming from %.0f%%", 100 * loop->resumed_from);
    Progress progress = progress_start(run->command, (int)(1e6 * loop->resumed_from));
    double started = progress.started;
    checkpointer.due = clock_seconds() + 5;
    interruption_set_resumable(true);
    Phase phase = meter_enter(PHASE_EVALUATE);
    Status status = run_steps(run, resumable, &checkpointer, &progress);
    interruption_set_resumable(false);
    progress_finish(&progress);
    meter_enter(phase);
    loop->seconds = clock_seconds() - started;
    return status;
}

Status run_loop_finish(H5Writer *writer, const Run *run, const RunLoop *loop) {
    MeterTotals timing = meter_read();
    timing_write(writer, &timing);
    TRY(h5_finish(writer, run->options->force));
    checkpoint_remove(run, loop->output);
    return STATUS_OK;
}
