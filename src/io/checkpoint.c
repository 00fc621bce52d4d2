#include "io/checkpoint.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "config/yaml.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

Checkpointer checkpointer_create(const Run *run, const char *output) {
    return (Checkpointer){.path = arena_printf(run->arena, "%s.checkpoint", output),
                          .due = clock_seconds() + 0.5};
}

bool checkpoint_begin(Checkpointer *checkpointer, bool force) {
    checkpointer->started = clock_seconds();
    if (!comm_any(force || (comm_is_root() && checkpointer->started >= checkpointer->due)))
        return false;
    checkpointer->phase = meter_enter(PHASE_CHECKPOINT);
    return true;
}

void checkpoint_end(Checkpointer *checkpointer) {
    meter_enter(checkpointer->phase);
    double finished = clock_seconds();
    checkpointer->due = finished + fmin(fmax(100 * (finished - checkpointer->started), 1), 600);
}

void checkpoint_remove(const Run *run, const char *output) {
    if (!comm_is_root())
        return;
    const char *path = checkpointer_create(run, output).path;
    unlink(path);
    file_remove_drafts(run->arena, path);
}

Status checkpoint_read_settings(const Run *run, const char *path, H5Reader *reader, Tree **stored) {
    const char *text = h5_read_labels(reader, "/settings").name[0];
    TRY(h5_intact(reader, CHECKPOINT_ADVICE));
    return yaml_parse(run->arena, bytes_of(text), (Location){path, 0}, stored);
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

Status checkpoint_require_same_run(const Run *run, const char *path, H5Reader *reader,
                                   const Tree *stored, const char *const *sections) {
    const char *model_digest = h5_read_text_attribute(reader, "/", "model_digest");
    const char *files_digest = h5_has_attribute(reader, "/", "files_digest")
                                   ? h5_read_text_attribute(reader, "/", "files_digest")
                                   : "";
    TRY(h5_intact(reader, CHECKPOINT_ADVICE));
    bool same_model = strcmp(model_digest, run->model.digest.hex) == 0 ||
                      strcmp(model_digest, run->model.legacy_digest.hex) == 0;
    const char *changed = same_model ? NULL : "the model has changed";
    const Tree *current = run_full_settings(run);
    for (; !changed && *sections; sections++)
        changed = first_difference(run, tree_find(stored, *sections), tree_find(current, *sections),
                                   *sections);
    if (!changed && strcmp(files_digest, run_files_digest(run)) != 0)
        changed = "a file of data, inputs or priors has changed";
    if (changed)
        return BAD_INPUT((Location){path, 0},
                         "this unfinished run is a different one: %s. Restore that to resume "
                         "it, start again with --force, or choose another output with -o",
                         changed);
    return STATUS_OK;
}

static const char *backup_path(const Run *run, const char *output, int iterations) {
    return arena_printf(run->arena, "%s.after-%d", output, iterations);
}

Status checkpoint_claim_backup(const Run *run, const char *output, int iterations) {
    const char *backup = backup_path(run, output, iterations);
    if (comm_any(comm_is_root() && file_exists(backup)))
        return BAD_INPUT((Location){backup, 0}, "to go on, the result so far would be kept under "
                                                "this name, which is taken; move this file away");
    return STATUS_OK;
}

Status checkpoint_make_backup(const Run *run, const char *output, int iterations,
                              const char *what) {
    const char *backup = backup_path(run, output, iterations);
    bool moved = !comm_is_root() || file_publish(output, backup, false);
    TRY(comm_agree(moved ? STATUS_OK
                         : FAILED((Location){backup, 0}, "cannot keep the earlier %s here: %s",
                                  what, strerror(errno))));
    progress_note("the %s of %d iterations is kept as %s", what, iterations, backup);
    return STATUS_OK;
}
