#include "io/checkpoint.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "config/yaml.h"
#include "io/format_migration.h"
#include "io/hdf5/timing.h"
#include "io/hdf5/training_file.h"
#include "io/output.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const char ADVICE[] = "delete it, or start again with --force";

/* This rank's slice of a checkpoint field, and the field's length over all ranks. */
typedef struct {
    const char *path;
    size_t first, count, length;
    bool on_gpu;
} Slice;

static Slice slice_of(const Run *run, const CheckpointField *field) {
    const char *path = arena_printf(run->arena, "/state/%s", field->name);
    if (field->islands)
        return (Slice){path, field->count * (size_t)field->islands->first,
                       field->count * (size_t)field->islands->local_count,
                       field->count * (size_t)field->islands->total,
                       run->backend->free_bytes != NULL};
    Slice slice = {path, 0, field->count, field->count, false};
    comm_broadcast(&slice.length, sizeof slice.length);
    return slice;
}

/* Collective. Each checkpoint field is an array in the group /state. */
static void write_fields(H5Writer *writer, const Run *run, const Resumable *resumable) {
    if (run->problem.cuts_steps)
        h5_integer_attribute(writer, "/", "cuts", run->problem.series->cuts);
    for (int i = 0; i < resumable->field_count; i++) {
        const CheckpointField *field = &resumable->field[i];
        SCOPED_ARENA(arena);
        Slice slice = slice_of(run, field);
        double *values = slice.on_gpu ? ARENA_NEW(&arena, double, slice.count) : field->values;
        if (slice.on_gpu)
            run->backend->download(run->backend, values, field->values,
                                   slice.count * sizeof *values);
        H5Array array = {slice.path,
                         .element = ELEMENT_DOUBLE,
                         .values = values,
                         .sliced = field->islands,
                         .first = slice.first,
                         .count = slice.count,
                         .box = field->box.axes > 0 ? &field->box : NULL};
        if (array.box)
            h5_array(writer, array);
        else if (slice.length > 0)
            h5_flat_array(writer, array, slice.length);
    }
}

/* Collective. With `check_only`, looks for damage and leaves the fields as they are. */
static void read_fields(H5Reader *reader, const Run *run, const Resumable *resumable,
                        bool check_only) {
    for (int i = 0; i < resumable->field_count; i++) {
        const CheckpointField *field = &resumable->field[i];
        Slice slice = slice_of(run, field);
        if (field->optional && !h5_has(reader, slice.path))
            continue;
        if (field->box.axes > 0)
            h5_read_box(reader, slice.path, &field->box, check_only ? NULL : field->values);
        size_t length = slice.length > 0 ? h5_read_length(reader, slice.path) : 0;
        h5_expect(reader, length == slice.length || (field->grows && length < slice.length));
        if (check_only || slice.length == 0)
            continue;
        SCOPED_ARENA(arena);
        double *values = slice.on_gpu ? ARENA_NEW(&arena, double, slice.count) : field->values;
        h5_read_slice(reader, slice.path, slice.first, field->grows ? length : slice.count, values);
        if (slice.on_gpu)
            run->backend->upload(run->backend, field->values, values, slice.count * sizeof *values);
    }
}

/* How a Resumable's state is laid out in a file. */
typedef struct {
    const char *result_kind;    /* of the finished results that can be extended */
    const char *state_path;     /* a result can be extended only if it has this */
    const char *iterations_key; /* the setting that is raised to extend it */
    bool shared;                /* all ranks open the file; otherwise only the root need see it */
    void (*write)(H5Writer *writer, const Run *run, const Resumable *resumable);
    void (*read)(H5Reader *reader, const Run *run, const Resumable *resumable, bool check_only);
} Layout;

static Layout layout_of(const Run *run) {
    if (!run->command)
        return (Layout){"policy", "/policy/adam_mean", "train.iterations",
                        false,    training_write,      training_read};
    return (Layout){"fit", "/state", "fit.iterations", true, write_fields, read_fields};
}

const char *checkpoint_path(const Run *run, const char *output) {
    return arena_printf(run->arena, "%s.checkpoint", output);
}

void checkpoint_write(H5Writer *writer, const Run *run, const Resumable *resumable) {
    layout_of(run).write(writer, run, resumable);
}

Status checkpoint_save(const Run *run, const Resumable *resumable, const char *output) {
    Phase phase = meter_enter(PHASE_CHECKPOINT);
    SCOPED_ARENA(arena);
    Run local = *run;
    local.arena = &arena;
    bool shared = layout_of(run).shared;
    MeterTotals timing = comm_meter_totals();
    /* Check the device first, since one that has failed would download as zeros. */
    Status status = comm_agree(run->backend->finish(run->backend));
    if (status == STATUS_OK && (shared || comm_is_root())) {
        H5Writer *writer =
            h5_create(&arena, run, checkpoint_path(&local, output), "checkpoint", shared);
        checkpoint_write(writer, &local, resumable);
        timing_write(writer, &timing);
        status = h5_finish(writer, true);
    }
    status = comm_agree(status);
    meter_enter(phase);
    return status;
}

void checkpoint_remove(const Run *run, const char *output) {
    if (!comm_is_root())
        return;
    const char *path = checkpoint_path(run, output);
    unlink(path);
    file_remove_drafts(run->arena, path);
}

/* A checkpoint or a finished result. It is open until its arena is released. */
typedef struct {
    const char *path, *kind;
    Arena arena;
    H5Reader *reader;
    Tree *settings; /* in the run's arena */
    int iterations; /* set by require_same_run if they are fewer than the run's */
} StoredRun;

static StoredRun stored_checkpoint(const Run *run, const char *output) {
    return (StoredRun){checkpoint_path(run, output), .kind = "checkpoint"};
}

static StoredRun stored_result(const Run *run, const char *output) {
    return (StoredRun){output, .kind = layout_of(run).result_kind};
}

static bool exists(const char *path) {
    return comm_any(comm_is_root() && file_exists(path));
}

static Status open_stored(const Run *run, StoredRun *stored) {
    TRY((layout_of(run).shared ? h5_open_in_place : h5_open)(&stored->arena, stored->path,
                                                             stored->kind, &stored->reader));
    migrate_layout(stored->reader);
    const char *text = h5_read_labels(stored->reader, "/settings").name[0];
    TRY(h5_intact(stored->reader, ADVICE));
    TRY(yaml_parse(run->arena, bytes_of(text), (Location){stored->path, 0}, &stored->settings));
    return migrate_settings(run, stored->settings);
}

/* Opens a file that may have a say in the run's settings. Whatever is wrong with it is reported
 * later, when the run resumes. */
static bool consult(const Run *run, StoredRun *stored) {
    return !run->options->force && exists(stored->path) && open_stored(run, stored) == STATUS_OK;
}

const Tree *checkpoint_settings(const Run *run, const char *output) {
    StoredRun stored = stored_checkpoint(run, output);
    bool opened = consult(run, &stored);
    arena_release(&stored.arena);
    return opened ? stored.settings : NULL;
}

static bool keep_defaults_of(Run *run, StoredRun stored) {
    bool opened = consult(run, &stored);
    if (opened)
        migrate_defaults(run, stored.reader, stored.settings);
    arena_release(&stored.arena);
    return opened;
}

void checkpoint_keep_method(Run *run, const char *output) {
    if (!keep_defaults_of(run, stored_checkpoint(run, output)))
        keep_defaults_of(run, stored_result(run, output));
}

static const char *compact_json(Arena *arena, const Tree *node) {
    if (!node)
        return "unset";
    char *text = arena_printf(arena, "%s", json_text(arena, node));
    char *to = text;
    for (const char *from = text; *from; from++)
        if (!strchr(" \n\"", *from))
            *to++ = *from;
    *to = '\0';
    return text;
}

/* Describes the first setting that has changed, or returns NULL. A key that only the current
 * settings have counts as a change if the user gave it. Otherwise it is the default of a key that
 * is newer than the file. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the settings
static const char *first_difference(const Run *run, const Tree *stored, const Tree *current,
                                    const char *path) {
    Arena *arena = run->arena;
    if (!stored || !current || stored->kind != TREE_MAP || current->kind != TREE_MAP) {
        const char *before = compact_json(arena, stored);
        const char *after = compact_json(arena, current);
        return strcmp(before, after) == 0
                   ? NULL
                   : arena_printf(arena, "%s was %.200s and is now %.200s", path, before, after);
    }
    const char *found = NULL;
    for (const Tree *key = stored->first; key && !found; key = key->next)
        found = first_difference(run, key, tree_find(current, key->key),
                                 arena_printf(arena, "%s.%s", path, key->key));
    for (const Tree *key = current->first; key && !found; key = key->next) {
        const char *key_path = arena_printf(arena, "%s.%s", path, key->key);
        if (!tree_find(stored, key->key) && tree_find(run->run_file, key_path))
            found = first_difference(run, NULL, key, key_path);
    }
    return found;
}

static const char *changed_setting(const Run *run, const Tree *stored, const Tree *current) {
    const char *const for_episodes[] = {"parameters",         "priors", "actions", "seed", "time",
                                        "inputs.interpolate", "train",  "islands", NULL};
    const char *const for_data[] = {
        "parameters",     "priors",         "seed",         "time",
        "data.group",     "data.columns",   "data.decimal", "inputs.interpolate",
        "inputs.columns", "inputs.decimal", "islands",      "grid",
        "data.noise",     "solve",          run->command,   NULL};
    /* With data, `actions` matters only for the order of the choices. */
    const char *changed = run->command && run->problem.actions.table.options > 0
                              ? first_difference(run, tree_find(stored, "actions"),
                                                 tree_find(current, "actions"), "actions")
                              : NULL;
    for (const char *const *key = run->command ? for_data : for_episodes; *key && !changed; key++)
        changed = first_difference(run, tree_find(stored, *key), tree_find(current, *key), *key);
    return changed;
}

/* Returns the number at `key`, or NaN. */
static double number_at(const Tree *settings, const char *key) {
    const char *text = tree_text(settings, key);
    double number = NAN;
    return text && text_to_number(text, &number) ? number : NAN;
}

/* Opens the file, and refuses it if its model, data or settings differ from the run's. */
static Status require_same_run(const Run *run, StoredRun *stored, bool extensible) {
    TRY(open_stored(run, stored));
    H5Reader *reader = stored->reader;
    const char *model_digest =
        migrate_model_digest(run, h5_read_text_attribute(reader, "/", "model_digest"));
    const char *files_digest = h5_has_attribute(reader, "/", "files_digest")
                                   ? h5_read_text_attribute(reader, "/", "files_digest")
                                   : "";
    TRY(h5_intact(reader, ADVICE));
    const Tree *current = run_full_settings(run);
    const char *key = layout_of(run).iterations_key;
    double iterations = number_at(stored->settings, key);
    if (extensible && !run->options->force && iterations < number_at(current, key)) {
        stored->iterations = (int)fmax(iterations, 0);
        tree_put(run->arena, stored->settings, key, tree_find(current, key));
    }
    const char *changed = strcmp(model_digest, run->model.digest.hex) != 0
                              ? "the model has changed"
                              : changed_setting(run, stored->settings, current);
    if (!changed && strcmp(files_digest, run_files_digest(run)) != 0)
        changed = "a file of data, inputs or priors has changed";
    if (!changed && run->command &&
        h5_has_attribute(reader, "/", "cuts") != run->problem.cuts_steps)
        changed = "inputs.cut_steps has changed";
    if (changed)
        return BAD_INPUT((Location){stored->path, 0},
                         "this unfinished run is a different one: %s. Restore that to resume "
                         "it, start again with --force, or choose another output with -o",
                         changed);
    return STATUS_OK;
}

static const char *backup_path(const Run *run, const char *output, int iterations) {
    return arena_printf(run->arena, "%s.after-%d", output, iterations);
}

Status checkpoint_claim_output(const Run *run, const char *output, bool extensible,
                               int *earlier_iterations) {
    *earlier_iterations = 0;
    if (output_require_absent(run, output) == STATUS_OK)
        return STATUS_OK;
    StoredRun result = stored_result(run, output);
    if (require_same_run(run, &result, extensible) == STATUS_OK &&
        h5_has(result.reader, layout_of(run).state_path))
        *earlier_iterations = result.iterations;
    arena_release(&result.arena);
    if (*earlier_iterations == 0)
        return output_require_absent(run, output);
    const char *backup = backup_path(run, output, *earlier_iterations);
    if (exists(backup))
        return BAD_INPUT((Location){backup, 0}, "to go on, the result so far would be kept under "
                                                "this name, which is taken; move this file away");
    return STATUS_OK;
}

static Status read_state(const Run *run, const Resumable *resumable, H5Reader *reader,
                         bool check_only) {
    layout_of(run).read(reader, run, resumable, check_only);
    MeterTotals spent = timing_read(reader);
    if (!check_only)
        meter_resume(&spent);
    return comm_agree(h5_intact(reader, ADVICE));
}

/* The whole file is checked before any of it is used, so one that --force ignores leaves no trace.
 */
static Status restore(const Run *run, const Resumable *resumable, StoredRun stored,
                      bool extensible) {
    if (!exists(stored.path))
        return STATUS_OK;
    Status status = require_same_run(run, &stored, extensible);
    if (status == STATUS_OK)
        status = read_state(run, resumable, stored.reader, true);
    if (status == STATUS_OK)
        status = read_state(run, resumable, stored.reader, false);
    else if (run->options->force)
        status = STATUS_OK;
    arena_release(&stored.arena);
    return status;
}

Status checkpoint_resume(const Run *run, const Resumable *resumable, const char *output,
                         bool extensible, int earlier_iterations) {
    StoredRun result = stored_result(run, output);
    TRY(earlier_iterations ? restore(run, resumable, result, true) : STATUS_OK);
    TRY(restore(run, resumable, stored_checkpoint(run, output), extensible));
    if (!earlier_iterations)
        return STATUS_OK;
    /* Checkpoint before moving the earlier result, so that a resumable file always exists. */
    TRY(checkpoint_save(run, resumable, output));
    const char *backup = backup_path(run, output, earlier_iterations);
    bool moved = !comm_is_root() || file_publish(output, backup, false);
    TRY(comm_agree(moved ? STATUS_OK
                         : FAILED((Location){backup, 0}, "cannot keep the earlier %s here: %s",
                                  result.kind, strerror(errno))));
    progress_note("the %s of %d iterations is kept as %s", result.kind, earlier_iterations, backup);
    return STATUS_OK;
}
