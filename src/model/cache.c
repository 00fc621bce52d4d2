#include "model/cache.h"

#include "base/embedded.h"
#include "model/headers.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { ENTRY_LIMIT = 256 << 20 };

/* An entry holds this struct, then the headers' paths as C strings, and then the library. */
typedef struct {
    Digest rest; /* of the rest of the entry, so that a damaged one is never loaded */
    int header_count, system_header_count;
    size_t library_size;
    char plain[BUILD_PLAIN_BYTES];
} EntryHead;

static Digest recipe_digest(const Recipe *recipe) {
    const ModelSource *source = recipe->source;
    struct utsname system = {0};
    uname(&system);
    Digest digest = digest_more(NO_DIGEST, source->text);
    digest =
        digest_words(digest, (const char *const[]){source->found.hex, source->described.hex,
                                                   NESTOR_VERSION, system.machine, recipe->compiler,
                                                   recipe->unit, recipe->shape, NULL});
    digest = digest_words(digest, recipe->flags);
    for (const EmbeddedFile *file = embedded_sources; file->path; file++)
        digest = digest_more(digest, file->contents);
    return digest;
}

/* Whoever can write to the cache can run code as this user. */
static bool is_ours_alone(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

const char *cache_folder(Arena *arena) {
    static const struct {
        const char *variable, *suffix;
    } choices[] = {{"NESTOR_CACHE", ""}, {"XDG_CACHE_HOME", "/nestor"}, {"HOME", "/.cache/nestor"}};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        const char *base = getenv(choices[i].variable);
        if (!base || !*base)
            continue;
        /* The user's folder may hold other things, so only a subfolder is made private. */
        const char *outer = arena_print(arena, "%s%s", base, choices[i].suffix);
        const char *folder = arena_print(arena, "%s/builds", outer);
        if (!folder_create(outer, 0700) || !is_ours_alone(outer) || !folder_create(folder, 0700) ||
            !is_ours_alone(folder))
            return NULL;
        chmod(folder, 0700); /* fails only on a read-only copy */
        return folder;
    }
    return NULL;
}

static Digest entry_digest(Bytes entry) {
    return digest_more(NO_DIGEST,
                       (Bytes){entry.data + sizeof(Digest), entry.size - sizeof(Digest)});
}

static Names take_names(Arena *arena, int count, const char **rest) {
    const char **names = ARENA_NEW(arena, const char *, count);
    for (int i = 0; i < count; i++) {
        names[i] = *rest;
        *rest += strlen(*rest) + 1;
    }
    return (Names){count, names};
}

static bool load(Arena *arena, const char *path, const ModelSource *source, Build *build) {
    Bytes entry;
    EntryHead head;
    if (!is_ours_alone(path) || !file_read(arena, path, ENTRY_LIMIT, &entry) ||
        entry.size < sizeof head)
        return false;
    memcpy(&head, entry.data, sizeof head);
    if (!digest_equal(head.rest, entry_digest(entry)))
        return false;
    const char *rest = entry.data + sizeof head;
    build->headers = take_names(arena, head.header_count, &rest);
    build->system_headers = take_names(arena, head.system_header_count, &rest);
    build->library = (Bytes){rest, head.library_size};
    memcpy((char *)build + offsetof(Build, fresh), head.plain, sizeof head.plain);
    build->fresh = false;
    return build->model.hex[0] &&
           digest_equal(build->model, build_model_digest(source, build->headers));
}

static size_t size_of_names(Names names) {
    size_t size = 0;
    for (int i = 0; i < names.count; i++)
        size += strlen(names.name[i]) + 1;
    return size;
}

static char *put_names(char *rest, Names names) {
    for (int i = 0; i < names.count; i++)
        rest = stpcpy(rest, names.name[i]) + 1;
    return rest;
}

static void store(Arena *arena, const char *path, const Build *build) {
    size_t size = sizeof(EntryHead) + size_of_names(build->headers) +
                  size_of_names(build->system_headers) + build->library.size;
    EntryHead *head = arena_take(arena, size, 1);
    head->header_count = build->headers.count;
    head->system_header_count = build->system_headers.count;
    head->library_size = build->library.size;
    memcpy(head->plain, (const char *)build + offsetof(Build, fresh), sizeof head->plain);
    char *rest = put_names(put_names((char *)(head + 1), build->headers), build->system_headers);
    memcpy(rest, build->library.data, build->library.size);
    Bytes entry = {(const char *)head, size};
    head->rest = entry_digest(entry);
    /* A cache that is full or read-only costs only time. */
    if (file_replace(path, entry))
        chmod(path, 0600);
}

/* The system's headers are not compared here, as a node with no compiler may well lack them. */
static bool load_from_any_toolchain(Arena *arena, const char *folder, Digest key,
                                    const ModelSource *source, int rejected, Build *build) {
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    bool found = false;
    for (const struct dirent *entry = readdir(listing); entry && !found; entry = readdir(listing))
        found = starts_with(entry->d_name, key.hex) && ends_with(entry->d_name, ".build") &&
                load(arena, arena_print(arena, "%s/%s", folder, entry->d_name), source, build) &&
                rejected-- == 0;
    closedir(listing);
    return found;
}

Status cache_build_after(Arena *arena, const Recipe *recipe, int rejected, Build *build) {
    const ModelSource *source = recipe->source;
    const char *folder = cache_folder(arena);
    if (!folder)
        return build_recipe(arena, recipe, build);
    Digest key = recipe_digest(recipe);
    const char *path =
        arena_print(arena, "%s/%s-%.16s.build", folder, key.hex, recipe->toolchain.hex);
    if (load(arena, path, source, build) &&
        digest_equal(build->system,
                     headers_digest(NO_DIGEST, source->path, build->system_headers)) &&
        rejected-- == 0)
        return STATUS_OK;
    Status status = build_recipe(arena, recipe, build);
    if (status == STATUS_OK)
        store(arena, path, build);
    else if (status == STATUS_FAILED &&
             load_from_any_toolchain(arena, folder, key, source, rejected, build))
        return STATUS_OK;
    return status;
}

Status cache_build(Arena *arena, const Recipe *recipe, Build *build) {
    return cache_build_after(arena, recipe, 0, build);
}
