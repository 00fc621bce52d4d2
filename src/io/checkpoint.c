#include "io/checkpoint.h"

#include "comm/comm.h"
#include "config/yaml.h"
#include "session/progress.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

Saver saver_start(const Run *run, const char *output) {
    return (Saver){.path = arena_print(run->arena, "%s.checkpoint", output),
                   .due = clock_seconds() + 0.5};
}

bool saver_begin(Saver *saver, bool now) {
    saver->started = clock_seconds();
    if (!comm_any(now || (comm_is_root() && saver->started >= saver->due)))
        return false;
    saver->phase = meter_enter(PHASE_CHECKPOINT);
    return true;
}

void saver_finish(Saver *saver) {
    meter_enter(saver->phase);
    double finished = clock_seconds();
    saver->due = finished + fmin(fmax(100 * (finished - saver->started), 1), 600);
}

void saver_forget(const Run *run, const char *output) {
    if (!comm_is_root())
        return;
    const char *path = saver_start(run, output).path;
    unlink(path);
    file_remove_drafts(run->arena, path);
}

Status saved_settings(const Run *run, const char *path, H5Reader *reader, Tree **stored) {
    const char *text = h5_read_labels(reader, "/settings").name[0];
    TRY(h5_intact(reader, SAVED_ADVICE));
    return yaml_parse(run->arena, bytes_of(text), (Place){path, 0}, stored);
}

static const char *flat_text(Arena *arena, const Tree *node) {
    if (!node)
        return "unset";
    char *text = arena_print(arena, "%s", json_text(arena, node));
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
static const char *difference(const Run *run, const Tree *stored, const Tree *now,
                              const char *path) {
    Arena *arena = run->arena;
    if (!stored || !now || stored->kind != TREE_MAP || now->kind != TREE_MAP) {
        const char *before = flat_text(arena, stored);
        const char *after = flat_text(arena, now);
        return strcmp(before, after) == 0
                   ? NULL
                   : arena_print(arena, "%s was %.200s and is now %.200s", path, before, after);
    }
    const char *found = NULL;
    for (const Tree *key = stored->first; key && !found; key = key->next)
        found = difference(run, key, tree_find(now, key->key),
                           arena_print(arena, "%s.%s", path, key->key));
    for (const Tree *key = now->first; key && !found; key = key->next) {
        const char *inner = arena_print(arena, "%s.%s", path, key->key);
        if (!tree_find(stored, key->key) && tree_find(run->run_file, inner))
            found = difference(run, NULL, key, inner);
    }
    return found;
}

Status saved_require_same(const Run *run, const char *path, H5Reader *reader, const Tree *stored,
                          const char *const *sections) {
    const char *model = h5_read_text_attribute(reader, "/", "model_digest");
    const char *files = h5_has_attribute(reader, "/", "files_digest")
                            ? h5_read_text_attribute(reader, "/", "files_digest")
                            : "";
    TRY(h5_intact(reader, SAVED_ADVICE));
    bool same_model = strcmp(model, run->model.digest.hex) == 0 ||
                      strcmp(model, run->model.older_digest.hex) == 0;
    const char *changed = same_model ? NULL : "the model has changed";
    const Tree *now = run_full_settings(run);
    for (; !changed && *sections; sections++)
        changed =
            difference(run, tree_find(stored, *sections), tree_find(now, *sections), *sections);
    if (!changed && strcmp(files, run_files_digest(run)) != 0)
        changed = "a file of data, inputs or priors has changed";
    if (changed)
        return BAD_INPUT((Place){path, 0},
                         "this unfinished run is a different one: %s. Restore that to resume "
                         "it, start again with --force, or choose another output with -o",
                         changed);
    return STATUS_OK;
}

static const char *earlier_path(const Run *run, const char *output, int iterations) {
    return arena_print(run->arena, "%s.after-%d", output, iterations);
}

Status saved_claim_earlier(const Run *run, const char *output, int iterations) {
    const char *earlier = earlier_path(run, output, iterations);
    if (comm_any(comm_is_root() && file_exists(earlier)))
        return BAD_INPUT((Place){earlier, 0}, "to go on, the result so far would be kept under "
                                              "this name, which is taken; move this file away");
    return STATUS_OK;
}

Status saved_keep_earlier(const Run *run, const char *output, int iterations, const char *what) {
    const char *earlier = earlier_path(run, output, iterations);
    bool moved = !comm_is_root() || file_publish(output, earlier, false);
    TRY(comm_agree(moved ? STATUS_OK
                         : FAILED((Place){earlier, 0}, "cannot keep the earlier %s here: %s", what,
                                  strerror(errno))));
    progress_note("the %s of %d iterations is kept as %s", what, iterations, earlier);
    return STATUS_OK;
}
