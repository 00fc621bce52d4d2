#include "model/build.h"

#include "base/embedded.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void remove_folder(void *path) {
    folder_remove(path);
}

Status build_folder(Arena *arena, const char **folder) {
    const char *parent = folder_for_scratch(arena);
    char *path = arena_print(arena, "%s/nestor-XXXXXX", parent);
    if (!mkdtemp(path))
        return FAILED(NOWHERE, "cannot make a folder in %s to compile in: %s; set TMPDIR", parent,
                      strerror(errno));
    arena_defer(arena, remove_folder, path);
    *folder = path;
    return STATUS_OK;
}

/* The model under its own name, which is escaped whole so that it stays a name. */
static Bytes labelled_source(Arena *arena, const ModelSource *source) {
    const char *name = "";
    for (const char *letter = source->path; *letter; letter++)
        name = arena_print(arena, "%s\\%03o", name, (unsigned char)*letter);
    return bytes_of(arena_print(arena, "#line 1 \"%s\"\n%s\n", name, source->text.data));
}

static Status write_sources(Arena *arena, const Recipe *recipe, const char *folder) {
    bool written =
        file_create(arena_print(arena, "%s/src/model_shape.h", folder), bytes_of(recipe->shape)) &&
        file_create(arena_print(arena, "%s/src/nestor_model/nestor_model.h", folder),
                    labelled_source(arena, recipe->source));
    for (const EmbeddedFile *file = embedded_sources; written && file->path; file++)
        written = file_create(arena_print(arena, "%s/%s", folder, file->path), file->contents);
    if (!written)
        return FAILED(NOWHERE, "cannot write to %s: %s; set TMPDIR", folder, strerror(errno));
    return STATUS_OK;
}

static Status lay_out(Arena *arena, const Recipe *recipe, Folders *folders) {
    TRY(build_folder(arena, &folders->sources));
    TRY(write_sources(arena, recipe, folders->sources));
    /* A compiler respells a relative folder, and its headers could then not be told by it. */
    char *model_folder = realpath(path_folder(arena, recipe->source->path), NULL);
    if (!model_folder)
        return FAILED((Place){recipe->source->path, 0}, "cannot find its folder: %s",
                      strerror(errno));
    arena_defer(arena, free, model_folder);
    folders->model = model_folder;
    return STATUS_OK;
}

Status build_recipe(Arena *arena, const Recipe *recipe, Build *build) {
    Arena scratch = {0};
    Folders folders = {0};
    *build = (Build){.headers = recipe->headers};
    Status status = lay_out(&scratch, recipe, &folders);
    if (status == STATUS_OK)
        status = recipe->compile(arena, recipe, folders, build);
    arena_release(&scratch);
    return status;
}
