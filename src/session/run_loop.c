#include "session/run_loop.h"

#include "comm/comm.h"
#include "driver/stop.h"
#include "io/checkpoint.h"
#include "io/output.h"
#include "session/progress.h"
#include "session/timing.h"

/* This rank's part of what is kept, and the length of the whole. */
typedef struct {
    const char *path;
    size_t first, count, length;
} Part;

static Part part_of(const Job *job, Kept kept) {
    const char *path = arena_print(job->arena, "/state/%s", kept.name);
    if (kept.islands)
        return (Part){path, kept.count * (size_t)kept.islands->first,
                      kept.count * (size_t)kept.islands->owned,
                      kept.count * (size_t)kept.islands->total};
    Part part = {path, 0, kept.count, kept.count};
    comm_share(&part.length, sizeof part.length);
    return part;
}

void course_write(H5Writer *writer, const Job *job, const Course *course) {
    if (job->problem.cuts_steps)
        h5_integer_attribute(writer, "/", "cuts", job->problem.record->cuts);
    for (const Kept *kept = course->kept; kept < course->kept + course->count; kept++) {
        Arena arena = {0};
        Part part = part_of(job, *kept);
        if (kept->box.axes > 0)
            h5_array(writer, (H5Array){.path = part.path,
                                       .element = ELEMENT_DOUBLE,
                                       .values = kept->values,
                                       .box = &kept->box});
        double *values = kept->islands && job->backend->free_bytes
                             ? ARENA_NEW(&arena, double, part.count)
                             : kept->values;
        if (values != kept->values)
            job->backend->download(job->backend, values, kept->values, part.count * sizeof *values);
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

static Status save_if_due(const Job *job, Saver *saver, const Course *course, bool now) {
    if (!saver_begin(saver, now))
        return STATUS_OK;
    Arena arena = {0};
    Job local = *job;
    local.arena = &arena;
    Reading reading = meter_read();
    /* A device that has failed would give zeros. */
    Status status = comm_agree(job->backend->finish(job->backend));
    if (status == STATUS_OK) {
        H5Writer *writer = h5_create(&arena, job, saver->path, "checkpoint", true);
        course_write(writer, &local, course);
        timing_write(writer, &reading);
        status = h5_finish(writer, true);
    }
    arena_release(&arena);
    saver_finish(saver);
    return status;
}

/* Sets *iterations to the stored fit's, if they are fewer and it may go on. */
static Status require_same(const Job *job, const char *path, H5Reader *reader, bool extensible,
                           int *iterations) {
    const char *const sections[] = {
        "parameters",     "priors",         "seed",         "time",
        "data.group",     "data.columns",   "data.decimal", "inputs.interpolate",
        "inputs.columns", "inputs.decimal", "islands",      "grid",
        "data.noise",     "solve",          job->command,   NULL};
    Tree *stored = NULL;
    double fewer = 0;
    TRY(saved_settings(job, path, reader, &stored));
    const Tree *node = tree_find(stored, "fit.iterations");
    if (extensible && !job->options->force && node && node->text &&
        text_to_number(node->text, &fewer) && fewer < job->settings.fit.iterations) {
        tree_put(job->arena, stored, "fit.iterations",
                 tree_number(job->arena, job->settings.fit.iterations));
        *iterations = (int)fewer;
    }
    TRY(saved_require_same(job, path, reader, stored, sections));
    if (h5_has_attribute(reader, "/", "cuts") != job->problem.cuts_steps)
        return BAD_INPUT((Place){path, 0},
                         "this unfinished run is a different one: inputs.cut_steps has changed. "
                         "Restore that to resume it, or start again with --force");
    return STATUS_OK;
}

static Status read_state(const Job *job, const Course *course, H5Reader *reader, bool checking) {
    for (const Kept *kept = course->kept; kept < course->kept + course->count; kept++) {
        Part part = part_of(job, *kept);
        if (kept->optional && !h5_has(reader, part.path))
            continue;
        if (kept->box.axes > 0)
            h5_read_box(reader, part.path, &kept->box, checking ? NULL : kept->values);
        size_t length = part.length > 0 ? h5_read_length(reader, part.path) : 0;
        h5_expect(reader, length == part.length || (kept->grows && length < part.length));
        if (checking || part.length == 0)
            continue;
        Arena arena = {0};
        double *values = kept->islands && job->backend->free_bytes
                             ? ARENA_NEW(&arena, double, part.count)
                             : kept->values;
        h5_read_slice(reader, part.path, part.first, kept->grows ? length : part.count, values);
        if (values != kept->values)
            job->backend->upload(job->backend, kept->values, values, part.count * sizeof *values);
        arena_release(&arena);
    }
    return comm_agree(h5_intact(reader, SAVED_ADVICE));
}

/* With --force, a file that is not this run's is passed over. */
static Status restore(Arena *arena, const Job *job, const Course *course, const char *path,
                      const char *kind, bool extensible) {
    H5Reader *reader = NULL;
    int iterations = 0;
    Status status = h5_open_in_place(arena, path, kind, &reader);
    status =
        status == STATUS_OK ? require_same(job, path, reader, extensible, &iterations) : status;
    status = status == STATUS_OK ? read_state(job, course, reader, true) : status;
    if (status != STATUS_OK)
        return job->options->force ? STATUS_OK : status;
    Reading spent = timing_read(reader);
    meter_resume(&spent);
    return read_state(job, course, reader, false);
}

static Status resume(const Job *job, const Course *course, const char *path, const char *kind,
                     bool extensible) {
    if (!comm_any(comm_is_root() && file_exists(path)))
        return STATUS_OK;
    Arena arena = {0};
    Status status = restore(&arena, job, course, path, kind, extensible);
    arena_release(&arena);
    return status;
}

Status course_claim_output(const Job *job, bool extensible, CourseRun *run) {
    *run = (CourseRun){0};
    TRY(output_choose(job, "h5", &run->output));
    if (output_require_free(job, run->output) == STATUS_OK)
        return STATUS_OK;
    Arena arena = {0};
    H5Reader *reader = NULL;
    if (h5_open_in_place(&arena, run->output, "fit", &reader) != STATUS_OK ||
        require_same(job, run->output, reader, extensible, &run->continued) != STATUS_OK)
        run->continued = 0;
    arena_release(&arena);
    return run->continued ? saved_claim_earlier(job, run->output, run->continued)
                          : output_require_free(job, run->output);
}

const char *course_stored_setting(const Job *job, const char *key) {
    const char *output = job->options->output
                             ? job->options->output
                             : output_named_after(job->arena, job->run_path, job->command, "h5");
    const char *path = saver_start(job, output).path;
    if (!comm_any(comm_is_root() && file_exists(path)))
        return NULL;
    Arena arena = {0};
    H5Reader *reader = NULL;
    Tree *stored = NULL;
    bool read = h5_open_in_place(&arena, path, "checkpoint", &reader) == STATUS_OK &&
                saved_settings(job, path, reader, &stored) == STATUS_OK;
    arena_release(&arena);
    const Tree *node = read ? tree_find(stored, key) : NULL;
    return node ? node->text : NULL;
}

static Status take_steps(const Job *job, const Course *course, Saver *saver, Progress *progress) {
    enum { PARTS = 1000000 };
    while (course->progress(course->self) < 1) {
        TRY(course->step(course->self));
        double done = course->progress(course->self);
        if (course->restarted) {
            progress_note("%s", course->restarted);
            *progress = progress_start(job->command, 0);
        }
        bool stop = stop_requested();
        TRY(done < 1 || stop ? save_if_due(job, saver, course, stop) : STATUS_OK);
        if (stop) {
            error_record((Place){saver->path, 0},
                         "stopped at %.0f%%; run the same command to resume", 100 * done);
            return STATUS_STOPPED;
        }
        progress_update(progress, (int)(done * PARTS), PARTS, NULL, 0);
    }
    return STATUS_OK;
}

Status course_run(const Job *job, const Course *course, bool extensible, CourseRun *run) {
    Saver saver = saver_start(job, run->output);
    TRY(run->continued ? resume(job, course, run->output, "fit", true) : STATUS_OK);
    TRY(resume(job, course, saver.path, "checkpoint", extensible));
    /* The checkpoint comes first, so that at every moment some file can be gone on from. */
    TRY(run->continued ? save_if_due(job, &saver, course, true) : STATUS_OK);
    TRY(run->continued ? saved_keep_earlier(job, run->output, run->continued, "fit") : STATUS_OK);
    run->resumed_from = course->progress(course->self);
    if (run->resumed_from > 0)
        progress_note("resuming from %.0f%%", 100 * run->resumed_from);
    Progress progress = progress_start(job->command, (int)(1e6 * run->resumed_from));
    double started = progress.started;
    saver.due = clock_seconds() + 5;
    stop_on_termination(true);
    Phase phase = meter_enter(PHASE_EVALUATE);
    Status status = take_steps(job, course, &saver, &progress);
    stop_on_termination(false);
    progress_finish(&progress);
    meter_enter(phase);
    run->seconds = clock_seconds() - started;
    return status;
}

Status course_finish(H5Writer *writer, const Job *job, const CourseRun *run) {
    Reading reading = meter_read();
    timing_write(writer, &reading);
    TRY(h5_finish(writer, job->options->force));
    saver_forget(job, run->output);
    return STATUS_OK;
}
