#include "model/cache.h"

#include "base/embedded.h"
#include "model/headers.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MAX_ENTRY_BYTES = 256 << 20 };

/* An entry holds this struct, then the headers' paths as C strings, and then the library. */
typedef struct {
    Digest checksum; /* of the rest of the entry, so that a damaged one is never loaded */
    int header_count, system_header_count;
    size_t library_size;
    char pod_fields[BUILD_POD_BYTES];
} EntryHeader;

static Digest recipe_digest(const Recipe *recipe) {
    const ModelSource *source = recipe->source;
    struct utsname system = {0};
    uname(&system);
    Digest digest = digest_update(NO_DIGEST, source->text);
    digest = digest_strings(digest,
                            (const char *const[]){source->includes.hex, source->digest.hex,
                                                  NESTOR_VERSION, system.machine, recipe->compiler,
                                                  recipe->unit, recipe->shape, NULL});
    digest = digest_strings(digest, recipe->flags);
    for (const EmbeddedFile *file = embedded_sources; file->path; file++)
        digest = digest_update(digest, file->contents);
    return digest;
}

/* Whoever can write to the cache can run code as this user. */
static bool only_user_can_write(const char *path) {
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
        const char *outer = arena_printf(arena, "%s%s", base, choices[i].suffix);
        const char *folder = arena_printf(arena, "%s/builds", outer);
        if (!folder_create(outer, 0700) || !only_user_can_write(outer) ||
            !folder_create(folder, 0700) || !only_user_can_write(folder))
            return NULL;
        chmod(folder, 0700); /* fails only on a read-only copy */
        return folder;
    }
    return NULL;
}

static Digest entry_digest(Bytes entry) {
    return digest_update(NO_DIGEST,
                         (Bytes){entry.data + sizeof(Digest), entry.size - sizeof(Digest)});
}

static Names unpack_names(Arena *arena, int count, const char **cursor) {
    const char **names = ARENA_NEW(arena, const char *, count);
    for (int i = 0; i < count; i++) {
        names[i] = *cursor;
        *cursor += strlen(*cursor) + 1;
    }
    return (Names){count, names};
}

static bool load_entry(Arena *arena, const char *path, const ModelSource *source, Build *build) {
    Bytes entry;
    EntryHeader header;
    if (!only_user_can_write(path) || !file_read(arena, path, MAX_ENTRY_BYTES, &entry) ||
        entry.size < sizeof header)
        return false;
    memcpy(&header, entry.data, sizeof header);
    if (!digest_equal(header.checksum, entry_digest(entry)))
        return false;
    const char *cursor = entry.data + sizeof header;
    build->headers = unpack_names(arena, header.header_count, &cursor);
    build->system_headers = unpack_names(arena, header.system_header_count, &cursor);
    build->library = (Bytes){cursor, header.library_size};
    memcpy((char *)build + offsetof(Build, just_compiled), header.pod_fields,
           sizeof header.pod_fields);
    build->just_compiled = false;
    return build->model_digest.hex[0] &&
           digest_equal(build->model_digest, build_model_digest(source, build->headers));
}

static size_t packed_size(Names names) {
    size_t size = 0;
    for (int i = 0; i < names.count; i++)
        size += strlen(names.name[i]) + 1;
    return size;
}

static char *pack_names(char *cursor, Names names) {
    for (int i = 0; i < names.count; i++)
        cursor = stpcpy(cursor, names.name[i]) + 1;
    return cursor;
}

static void store_entry(Arena *arena, const char *path, const Build *build) {
    size_t size = sizeof(EntryHeader) + packed_size(build->headers) +
                  packed_size(build->system_headers) + build->library.size;
    EntryHeader *header = arena_alloc(arena, size, 1);
    header->header_count = build->headers.count;
    header->system_header_count = build->system_headers.count;
    header->library_size = build->library.size;
    memcpy(header->pod_fields, (const char *)build + offsetof(Build, just_compiled),
           sizeof header->pod_fields);
    char *cursor =
        pack_names(pack_names((char *)(header + 1), build->headers), build->system_headers);
    memcpy(cursor, build->library.data, build->library.size);
    Bytes entry = {(const char *)header, size};
    header->checksum = entry_digest(entry);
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
        found =
            starts_with(entry->d_name, key.hex) && ends_with(entry->d_name, ".build") &&
            load_entry(arena, arena_printf(arena, "%s/%s", folder, entry->d_name), source, build) &&
            rejected-- == 0;
    closedir(listing);
    return found;
}

Status cache_build_skipping(Arena *arena, const Recipe *recipe, int rejected, Build *build) {
    const ModelSource *source = recipe->source;
    const char *folder = cache_folder(arena);
    if (!folder)
        return build_compile(arena, recipe, build);
    Digest key = recipe_digest(recipe);
    const char *path =
        arena_printf(arena, "%s/%s-%.16s.build", folder, key.hex, recipe->toolchain.hex);
    if (load_entry(arena, path, source, build) &&
        digest_equal(build->system_digest,
                     headers_digest(NO_DIGEST, source->path, build->system_headers)) &&
        rejected-- == 0)
        return STATUS_OK;
    Status status = build_compile(arena, recipe, build);
    if (status == STATUS_OK)
        store_entry(arena, path, build);
    else if (status == STATUS_FAILED &&
             load_from_any_toolchain(arena, folder, key, source, rejected, build))
        return STATUS_OK;
    return status;
}

Status cache_build(Arena *arena, const Recipe *recipe, Build *build) {
    return cache_build_skipping(arena, recipe, 0, build);
}
