#include "model/cache.h"

#include "base/embedded.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { ENTRY_LIMIT = 256 << 20 };

/* An entry is this, the headers' paths each with its zero byte, and the library. */
typedef struct {
    Digest rest; /* of everything after it, so that a damaged entry is never loaded */
    Digest model;
    bool vectorised;
    int spilled, header_count;
    size_t library_size;
} EntryHead;

static Digest digest_more(Digest digest, Bytes bytes) {
    XXH128_hash_t pair[2] = {XXH3_128bits(digest.hex, sizeof digest.hex),
                             XXH3_128bits(bytes.data, bytes.size)};
    XXH128_hash_t hash = XXH3_128bits(pair, sizeof pair);
    snprintf(digest.hex, sizeof digest.hex, "%016llx%016llx", (unsigned long long)hash.high64,
             (unsigned long long)hash.low64);
    return digest;
}

static Digest digest_words(Digest digest, const char *const *words) {
    for (; *words; words++)
        digest = digest_more(digest, bytes_of(*words));
    return digest;
}

Digest cache_model_digest(const ModelSource *source, Names headers) {
    Arena arena = {0};
    Digest digest = digest_more((Digest){{0}}, source->text);
    for (int i = 0; i < headers.count; i++) {
        Bytes text;
        if (!file_read(&arena, path_beside(&arena, source->path, headers.name[i]), ENTRY_LIMIT,
                       &text)) {
            digest = (Digest){{0}};
            break;
        }
        digest = digest_more(digest, text);
    }
    arena_release(&arena);
    return digest;
}

static Digest recipe_digest(const Recipe *recipe) {
    Digest digest = digest_more((Digest){{0}}, recipe->source->text);
    digest = digest_words(digest, (const char *const[]){NESTOR_VERSION, recipe->compiler,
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
        /* The user's folder may hold other things, so it is one inside it that is kept closed. */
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
    return digest_more((Digest){{0}},
                       (Bytes){entry.data + sizeof(Digest), entry.size - sizeof(Digest)});
}

static bool load(Arena *arena, const char *path, const Recipe *recipe, Build *build) {
    Bytes entry;
    EntryHead head;
    if (!is_ours_alone(path) || !file_read(arena, path, ENTRY_LIMIT, &entry) ||
        entry.size < sizeof head)
        return false;
    memcpy(&head, entry.data, sizeof head);
    if (memcmp(head.rest.hex, entry_digest(entry).hex, sizeof head.rest.hex) != 0)
        return false;
    const char **headers = ARENA_NEW(arena, const char *, head.header_count);
    const char *rest = entry.data + sizeof head;
    for (int i = 0; i < head.header_count; i++) {
        headers[i] = rest;
        rest += strlen(rest) + 1;
    }
    *build = (Build){
        {rest, head.library_size}, head.vectorised, head.spilled, {head.header_count, headers}};
    return head.model.hex[0] &&
           strcmp(head.model.hex, cache_model_digest(recipe->source, build->headers).hex) == 0;
}

static void store(Arena *arena, const char *path, const Recipe *recipe, const Build *build) {
    size_t size = sizeof(EntryHead) + build->library.size;
    for (int i = 0; i < build->headers.count; i++)
        size += strlen(build->headers.name[i]) + 1;
    EntryHead *head = arena_take(arena, size, 1);
    head->model = cache_model_digest(recipe->source, build->headers);
    head->vectorised = build->vectorised;
    head->spilled = build->spilled;
    head->header_count = build->headers.count;
    head->library_size = build->library.size;
    char *rest = (char *)(head + 1);
    for (int i = 0; i < build->headers.count; i++)
        rest = stpcpy(rest, build->headers.name[i]) + 1;
    memcpy(rest, build->library.data, build->library.size);
    Bytes entry = {(const char *)head, size};
    head->rest = entry_digest(entry);
    /* A cache that is full or read-only costs only time. */
    if (file_replace(path, entry))
        chmod(path, 0600);
}

Status cache_build(Arena *arena, const Recipe *recipe, Build *build) {
    const char *folder = cache_folder(arena);
    const char *path =
        folder ? arena_print(arena, "%s/%s.build", folder, recipe_digest(recipe).hex) : NULL;
    if (path && load(arena, path, recipe, build))
        return STATUS_OK;
    TRY(build_recipe(arena, recipe, build));
    if (path)
        store(arena, path, recipe, build);
    return STATUS_OK;
}
