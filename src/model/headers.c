#include "model/headers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_HEADER_BYTES = 256 << 20 };

/* The folders in a list such as CPATH's, made absolute. Those that do not exist are left out. */
static Names folders_in(Arena *arena, const char *value) {
    if (!value || !*value)
        return (Names){0};
    const char **folders = ARENA_NEW(arena, const char *, strlen(value) + 1);
    int count = 0;
    char *rest = arena_printf(arena, "%s", value);
    for (char *folder = strsep(&rest, ":"); folder; folder = strsep(&rest, ":")) {
        char *absolute = realpath(*folder ? folder : ".", NULL);
        arena_defer(arena, free, absolute);
        if (absolute)
            folders[count++] = absolute;
    }
    return (Names){count, folders};
}

Names headers_include_folders(Arena *arena) {
    const char *first = getenv("CPATH");
    const char *second = getenv("C_INCLUDE_PATH");
    if (first && *first && second && *second)
        return folders_in(arena, arena_printf(arena, "%s:%s", first, second));
    return folders_in(arena, first && *first ? first : second);
}

typedef struct Visit {
    dev_t device;
    ino_t inode;
    const struct Visit *next;
} Visit;

typedef struct {
    Arena arena;
    const char *model_path;
    Names folders;
    const Visit *visits;
    HeaderSearch result;
} Search;

static bool is_file(const char *path, struct stat *status) {
    return stat(path, status) == 0 && S_ISREG(status->st_mode);
}

/* Searches in the compiler's order. Returns NULL for a system header, or for one of Nestor's. */
static const char *find_header(Search *search, const char *includer, const char *name, bool quoted,
                               struct stat *status) {
    const char *const neighbours[] = {includer, search->model_path};
    for (int i = 0; i < 2 && (quoted || name[0] == '/'); i++) {
        const char *path = path_relative_to_file(&search->arena, neighbours[i], name);
        if (is_file(path, status))
            return path;
    }
    for (int i = 0; i < search->folders.count; i++) {
        const char *path = arena_printf(&search->arena, "%s/%s", search->folders.name[i], name);
        if (is_file(path, status))
            return path;
    }
    return NULL;
}

static bool is_first_visit(Search *search, const struct stat *status) {
    for (const Visit *visit = search->visits; visit; visit = visit->next)
        if (visit->device == status->st_dev && visit->inode == status->st_ino)
            return false;
    Visit *visit = ARENA_NEW(&search->arena, Visit, 1);
    *visit = (Visit){status->st_dev, status->st_ino, search->visits};
    search->visits = visit;
    return true;
}

static void scan_includes(Search *search, const char *path, Bytes text);

// NOLINTNEXTLINE(misc-no-recursion): once for each header
static void follow_include(Search *search, const char *includer, const char *name, bool quoted) {
    struct stat status;
    Bytes text;
    const char *path = find_header(search, includer, name, quoted, &status);
    if (!path || !file_read(&search->arena, path, MAX_HEADER_BYTES, &text))
        return;
    HeaderSearch *result = &search->result;
    result->contents = digest_update(digest_update(result->contents, bytes_of(name)), text);
    result->change_times = digest_update(
        result->change_times, (Bytes){(const char *)&status.st_ctim, sizeof status.st_ctim});
    if (is_first_visit(search, &status))
        scan_includes(search, path, text);
}

/* Any "name" or <name> after a # counts, so as to cover __has_include and #include MACRO too. */
// NOLINTNEXTLINE(misc-no-recursion): once for each header
static void scan_includes(Search *search, const char *path, Bytes text) {
    for (const char *at = strchr(text.data, '#'); at; at = strchr(at, '#'))
        for (at += strcspn(at, "\"<\n"); *at == '"' || *at == '<'; at += strcspn(at, "\"<\n")) {
            bool quoted = *at++ == '"';
            size_t length = strcspn(at, quoted ? "\"\n" : "<>\n");
            if (at[length] != (quoted ? '"' : '>'))
                continue;
            follow_include(search, path, arena_copy(&search->arena, at, length), quoted);
            at += length + 1;
        }
}

HeaderSearch headers_search(const char *model_path, Bytes text) {
    Search search = {.model_path = model_path};
    search.folders = headers_include_folders(&search.arena);
    scan_includes(&search, model_path, text);
    arena_release(&search.arena);
    return search.result;
}

/* Removes the next path from a make rule, and unescapes it in place. GCC does not escape a line
 * break within a path, and doubles backslashes only before a blank. */
static char *next_dependency(char **rest) {
    char *from = *rest;
    while (*from == ' ' || starts_with(from, "\\\n"))
        from += *from == ' ' ? 1 : 2;
    char *path = from;
    char *to = from;
    while (*from && *from != ' ' && strcmp(from, "\n") != 0) {
        size_t slashes = strspn(from, "\\");
        if (slashes > 0 && (from[slashes] == ' ' || from[slashes] == '\t')) {
            to = (char *)memset(to, '\\', slashes / 2) + slashes / 2;
            from += slashes;
        } else if (starts_with(from, "\\#") || starts_with(from, "$$")) {
            from++;
        }
        *to++ = *from++;
    }
    *rest = *from ? from + 1 : from;
    *to = '\0';
    return *path ? path : NULL;
}

Names headers_in_rule(Arena *arena, Bytes rule, const char *sources, const char *model_folder) {
    const char **paths = ARENA_NEW(arena, const char *, rule.size / 2 + 1);
    const char *prefix = arena_printf(arena, "%s/", model_folder);
    int count = 0;
    char *rest = arena_copy(arena, rule.data, rule.size);
    next_dependency(&rest); /* the rule's target */
    for (char *path = next_dependency(&rest); path; path = next_dependency(&rest))
        if (!starts_with(path, sources))
            paths[count++] = starts_with(path, prefix) ? path + strlen(prefix) : path;
    return (Names){count, paths};
}

Names headers_outside_c_include_path(Arena *arena, Names headers) {
    Names folders = folders_in(arena, getenv("C_INCLUDE_PATH"));
    const char **kept = ARENA_NEW(arena, const char *, headers.count);
    int count = 0;
    for (int i = 0; i < headers.count; i++) {
        bool inside = false;
        for (int j = 0; j < folders.count; j++)
            inside |= starts_with(headers.name[i], arena_printf(arena, "%s/", folders.name[j]));
        if (!inside)
            kept[count++] = headers.name[i];
    }
    return (Names){count, kept};
}

Digest headers_digest(Digest digest, const char *model_path, Names headers) {
    SCOPED_ARENA(arena);
    for (int i = 0; i < headers.count; i++) {
        Bytes text;
        if (!file_read(&arena, path_relative_to_file(&arena, model_path, headers.name[i]),
                       MAX_HEADER_BYTES, &text)) {
            digest = NO_DIGEST;
            break;
        }
        digest = digest_update(digest, text);
    }
    return digest;
}
