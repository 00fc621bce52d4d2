#include "model/build.h"

#include "base/embedded.h"
#include "model/headers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void remove_folder(void *path) {
    folder_remove(path);
}

Status build_temp_folder(Arena *arena, const char **folder) {
    const char *parent = folder_temporary(arena);
    char *path = arena_printf(arena, "%s/nestor-XXXXXX", parent);
    if (!mkdtemp(path))
        return FAILED(NOWHERE, "cannot make a folder in %s to compile in: %s; set TMPDIR", parent,
                      strerror(errno));
    arena_defer(arena, remove_folder, path);
    *folder = path;
    return STATUS_OK;
}

/* The model's text after a #line that gives the user's path. Every byte of the path is escaped, so
 * that none can end the string. */
static Bytes source_with_line_directive(Arena *arena, const Recipe *recipe) {
    const ModelSource *source = recipe->source;
    if (recipe->no_line_directive)
        return bytes_of(arena_printf(arena, "%s\n", source->text.data));
    const char *name = "";
    for (const char *byte = source->path; *byte; byte++)
        name = arena_printf(arena, "%s\\%03o", name, (unsigned char)*byte);
    return bytes_of(arena_printf(arena, "#line 1 \"%s\"\n%s\n", name, source->text.data));
}

static Status prepare_folders(Arena *arena, const Recipe *recipe, BuildFolders *folders) {
    TRY(build_temp_folder(arena, &folders->sources));
    const char *folder = folders->sources;
    bool written =
        file_create(arena_printf(arena, "%s/src/model_shape.h", folder), bytes_of(recipe->shape)) &&
        file_create(arena_printf(arena, "%s" MODEL_COPY, folder),
                    source_with_line_directive(arena, recipe));
    for (const EmbeddedFile *file = embedded_sources; written && file->path; file++)
        written = file_create(arena_printf(arena, "%s/%s", folder, file->path), file->contents);
    if (!written)
        return FAILED(NOWHERE, "cannot write to %s: %s; set TMPDIR", folder, strerror(errno));
    /* The model's folder is made absolute. A compiler may respell a relative path, and the headers
     * in it could then not be recognised by their prefix. */
    char *model_folder = realpath(path_folder(arena, recipe->source->path), NULL);
    if (!model_folder)
        return FAILED((Location){recipe->source->path, 0}, "cannot find its folder: %s",
                      strerror(errno));
    arena_defer(arena, free, model_folder);
    folders->model = model_folder;
    return STATUS_OK;
}

Digest build_model_digest(const ModelSource *source, Names headers) {
    return headers_digest(digest_update(NO_DIGEST, source->text), source->path, headers);
}

bool build_is_internal_path(const char *sources, const char *path) {
    return starts_with(path, sources) && !starts_with(path + strlen(sources), MODEL_COPY);
}

/* Makes the pending error message name the user's file in place of its copy. */
static void restore_path_in_error(Arena *arena, const Recipe *recipe, BuildFolders folders) {
    const char *copy = arena_printf(arena, "%s" MODEL_COPY, folders.sources);
    const char *rest = error_message();
    const char *restored = "";
    for (const char *at = strstr(rest, copy); at; at = strstr(rest, copy)) {
        restored =
            arena_printf(arena, "%s%.*s%s", restored, (int)(at - rest), rest, recipe->source->path);
        rest = at + strlen(copy);
    }
    error_replace(arena_printf(arena, "%s%s", restored, rest));
}

static Status compile_once(Arena *arena, const Recipe *recipe, Build *build) {
    SCOPED_ARENA(scratch);
    BuildFolders folders = {0};
    *build = (Build){.headers = recipe->headers, .just_compiled = true};
    Status status = prepare_folders(&scratch, recipe, &folders);
    if (status == STATUS_OK)
        status = recipe->compile(arena, recipe, folders, build);
    if (status == STATUS_BAD_INPUT)
        restore_path_in_error(&scratch, recipe, folders);
    build->model_digest = build_model_digest(recipe->source, build->headers);
    build->system_digest = headers_digest(NO_DIGEST, recipe->source->path, build->system_headers);
    return status;
}

/* A header that was written to during the compilation may have been read in any state. If its
 * contents are back to what they were, the unit is compiled again. */
Status build_compile(Arena *arena, const Recipe *recipe, Build *build) {
    enum { MAX_ATTEMPTS = 3 };
    const ModelSource *source = recipe->source;
    HeaderSearch before = headers_search(source->path, source->text);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && digest_equal(before.contents, source->includes);
         attempt++) {
        Status status = compile_once(arena, recipe, build);
        HeaderSearch after = headers_search(source->path, source->text);
        if (digest_equal(after.change_times, before.change_times) &&
            digest_equal(after.contents, before.contents))
            return status;
        before = after;
    }
    return FAILED((Location){source->path, 0},
                  "a header changed while this model was being compiled; run the command again");
}
