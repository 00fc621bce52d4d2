#include "session/run_loop.h"

#include "comm/comm.h"
#include "driver/stop.h"
#include "io/checkpoint.h"
#include "io/output.h"
#include "session/progress.h"
#include "session/timing.h"

/* This rank's slice of a checkpoint field, and the field's length over all ranks. */
typedef struct {
    const char *path;
    size_t first, count, length;
} Part;

static Part part_of(const Run *run, CheckpointField kept) {
    const char *path = arena_print(run->arena, "/state/%s", kept.name);
    if (kept.islands)
        return (Part){path, kept.count * (size_t)kept.islands->first,
                      kept.count * (size_t)kept.islands->owned,
                      kept.count * (size_t)kept.islands->total};
    Part part = {path, 0, kept.count, kept.count};
    comm_broadcast(&part.length, sizeof part.length);
    return part;
}

void run_loop_write(H5Writer *writer, const Run *run, const Resumable *resumable) {
    if (run->problem.cuts_steps)
        h5_integer_attribute(writer, "/", "cuts", run->problem.record->cuts);
    for (const CheckpointField *kept = resumable->kept; kept < resumable->kept + resumable->count;
         kept++) {
        Arena arena = {0};
        Part part = part_of(run, *kept);
        if (kept->box.axes > 0)
            h5_array(writer, (H5Array){.path = part.path,
                                       .element = ELEMENT_DOUBLE,
                                       .values = kept->values,
                                       .box = &kept->box});
        double *values = kept->islands && run->backend->free_bytes
                             ? ARENA_NEW(&arena, double, part.count)
                             : kept->values;
        if (values != kept->values)
            run->backend->download(run->backend, values, kept->values, part.count * sizeof *values);
        if (part.length > 0)
            h5_flat_array(writer,
                          (H5Array){.path = part.path,
                                    .values = values,
                                    .sliced = kept->islands,
                                    .first = part.first,
                                    .count = part.count},
                          part.length);
        arena_release(&arena);
    }
}

static Status save_if_due(const Run *run, Saver *saver, const Resumable *resumable, bool now) {
    if (!saver_begin(saver, now))
        return STATUS_OK;
    Arena arena = {0};
    Run local = *run;
    local.arena = &arena;
    Reading reading = meter_read();
    /* Check the device first, since one that has failed would download as zeros. */
    Status status = comm_agree(run->backend->finish(run->backend));
    if (status == STATUS_OK) {
        H5Writer *writer = h5_create(&arena, run, saver->path, "checkpoint", true);
        run_loop_write(writer, &local, resumable);
        timing_write(writer, &reading);
        status = h5_finish(writer, true);
    }
    arena_release(&arena);
    saver_finish(saver);
    return status;
}

/* Refuses a stored run with different settings. With `extensible` it may have fewer iterations, and
 * *iterations is then set to their number. */
static Status require_same(const Run *run, const char *path, H5Reader *reader, bool extensible,
                           int *iterations) {
    const char *const sections[] = {
        "parameters",     "priors",         "seed",         "time",
        "data.group",     "data.columns",   "data.decimal", "inputs.interpolate",
        "inputs.columns", "inputs.decimal", "islands",      "grid",
        "data.noise",     "solve",          run->command,   NULL};
    Tree *stored = NULL;
    double fewer = 0;
    TRY(saved_settings(run, path, reader, &stored));
    const Tree *node = tree_find(stored, "fit.iterations");
    if (extensible && !run->options->force && node && node->text &&
        text_to_number(node->text, &fewer) && fewer < run->settings.fit.iterations) {
        tree_put(run->arena, stored, "fit.iterations",
                 tree_number(run->arena, run->settings.fit.iterations));
        *iterations = (int)fewer;
    }
    TRY(saved_require_same(run, path, reader, stored, sections));
    if (h5_has_attribute(reader, "/", "cuts") != run->problem.cuts_steps)
        return BAD_INPUT((Place){path, 0},
                         "this unfinished run is a different one: inputs.cut_steps has changed. "
                         "Restore that to resume it, or start again with --force");
    return STATUS_OK;
}

static Status read_state(const Run *run, const Resumable *resumable, H5Reader *reader,
                         bool checking) {
    for (const CheckpointField *kept = resumable->kept; kept < resumable->kept + resumable->count;
         kept++) {
        Part part = part_of(run, *kept);
        if (kept->optional && !h5_has(reader, part.path))
            continue;
        if (kept->box.axes > 0)
            h5_read_box(reader, part.path, &kept->box, checking ? NULL : kept->values);
        size_t length = part.length > 0 ? h5_read_length(reader, part.path) : 0;
        h5_expect(reader, length == part.length || (kept->grows && length < part.length));
        if (checking || part.length == 0)
            continue;
        Arena arena = {0};
        double *values = kept->islands && run->backend->free_bytes
                             ? ARENA_NEW(&arena, double, part.count)
                             : kept->values;
        h5_read_slice(reader, part.path, part.first, kept->grows ? length : part.count, values);
        if (values != kept->values)
            run->backend->upload(run->backend, kept->values, values, part.count * sizeof *values);
        arena_release(&arena);
    }
    return comm_agree(h5_intact(reader, SAVED_ADVICE));
}

/* With --force, a file from a different run is ignored. */
static Status restore(Arena *arena, const Run *run, const Resumable *resumable, const char *path,
                      const char *kind, bool extensible) {
    H5Reader *reader = NULL;
    int iterations = 0;
    Status status = h5_open_in_place(arena, path, kind, &reader);
    status =
        status == STATUS_OK ? require_same(run, path, reader, extensible, &iterations) : status;
    status = status == STATUS_OK ? read_state(run, resumable, reader, true) : status;
    if (status != STATUS_OK)
        return run->options->force ? STATUS_OK : status;
    Reading spent = timing_read(reader);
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
    if (output_require_free(run, loop->output) == STATUS_OK)
        return STATUS_OK;
    Arena arena = {0};
    H5Reader *reader = NULL;
    if (h5_open_in_place(&arena, loop->output, "fit", &reader) != STATUS_OK ||
        require_same(run, loop->output, reader, extensible, &loop->continued) != STATUS_OK)
        loop->continued = 0;
    arena_release(&arena);
    return loop->continued ? saved_claim_earlier(run, loop->output, loop->continued)
                           : output_require_free(run, loop->output);
}

const char *run_loop_stored_setting(const Run *run, const char *key) {
    const char *output = run->options->output
                             ? run->options->output
                             : output_named_after(run->arena, run->run_path, run->command, "h5");
    const char *path = saver_start(run, output).path;
    if (!comm_any(comm_is_root() && file_exists(path)))
        return NULL;
    Arena arena = {0};
    H5Reader *reader = NULL;
    Tree *stored = NULL;
    bool read = h5_open_in_place(&arena, path, "checkpoint", &reader) == STATUS_OK &&
                saved_settings(run, path, reader, &stored) == STATUS_OK;
    arena_release(&arena);
    const Tree *node = read ? tree_find(stored, key) : NULL;
    return node ? node->text : NULL;
}

static Status take_steps(const Run *run, const Resumable *resumable, Saver *saver,
                         Progress *progress) {
    enum { PARTS = 1000000 };
    while (resumable->progress(resumable->self) < 1) {
        TRY(resumable->step(resumable->self));
        double done = resumable->progress(resumable->self);
        if (resumable->restarted) {
            progress_note("%s", resumable->restarted);
            *progress = progress_start(run->command, 0);
        }
        bool stop = stop_requested();
        TRY(done < 1 || stop ? save_if_due(run, saver, resumable, stop) : STATUS_OK);
        if (stop) {
            error_record((Place){saver->path, 0},
                         "stopped at %.0f%%; run the same command to resume", 100 * done);
            return STATUS_STOPPED;
        }
        progress_update(progress, (int)(done * PARTS), PARTS, NULL, 0);
    }
    return STATUS_OK;
}

Status run_loop_run(const Run *run, const Resumable *resumable, bool extensible, RunLoop *loop) {
    Saver saver = saver_start(run, loop->output);
    TRY(loop->continued ? resume(run, resumable, loop->output, "fit", true) : STATUS_OK);
    TRY(resume(run, resumable, saver.path, "checkpoint", extensible));
    /* Checkpoint before moving the earlier result, so that a resumable file always exists. */
    TRY(loop->continued ? save_if_due(run, &saver, resumable, true) : STATUS_OK);
    TRY(loop->continued ? saved_keep_earlier(run, loop->output, loop->continued, "fit")
                        : STATUS_OK);
    loop->resumed_from = resumable->progress(resumable->self);
    if (loop->resumed_from > 0)
        progress_note("resuming from %.0f%%", 100 * loop->resumed_from);
    Progress progress = progress_start(run->command, (int)(1e6 * loop->resumed_from));
    double started = progress.started;
    saver.due = clock_seconds() + 5;
    stop_on_termination(true);
    Phase phase = meter_enter(PHASE_EVALUATE);
    Status status = take_steps(run, resumable, &saver, &progress);
    stop_on_termination(false);
    progress_finish(&progress);
    meter_enter(phase);
    loop->seconds = clock_seconds() - started;
    return status;
}

Status run_loop_finish(H5Writer *writer, const Run *run, const RunLoop *loop) {
    Reading reading = meter_read();
    timing_write(writer, &reading);
    TRY(h5_finish(writer, run->options->force));
    saver_forget(run, loop->output);
    return STATUS_OK;
}
