#include "base/files.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

Bytes bytes_of(const char *text) {
    return (Bytes){text, strlen(text)};
}

bool file_read(Arena *arena, const char *path, size_t limit, Bytes *contents) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    /* A pipe has no size, so the buffer may still have to grow. */
    struct stat status = {0};
    fstat(fileno(file), &status);
    size_t expected = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    size_t size = expected > limit ? expected : 0;
    char *data = NULL;
    for (size_t capacity = expected + 4096; size <= limit && !feof(file) && !ferror(file);
         capacity *= 2) {
        capacity = capacity > limit ? limit + 1 : capacity;
        data = check_allocation(realloc(data, capacity + 1));
        size += fread(data + size, 1, capacity - size, file);
        data[size] = '\0';
    }
    int error = size > limit ? EFBIG : ferror(file) ? errno : 0;
    fclose(file);
    if (error) {
        free(data);
    } else {
        arena_defer(arena, free, data);
        *contents = (Bytes){data, size};
    }
    errno = error;
    return !error;
}

bool file_close(FILE *file) {
    if (!file)
        return false;
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

static bool write_file(const char *path, const char *mode, Bytes contents) {
    FILE *file = fopen(path, mode);
    if (file)
        fwrite(contents.data, 1, contents.size, file);
    return file_close(file);
}

bool file_create(const char *path, Bytes contents) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    return folder_create(dirname(folder), 0777) && write_file(path, "wbxe", contents);
}

bool file_write(const char *path, Bytes contents) {
    return write_file(path, "wbe", contents);
}

bool file_is_writable(const char *path) {
    return file_close(fopen(path, "r+be"));
}

bool file_exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

bool file_is_same(const char *first, const char *second) {
    struct stat one;
    struct stat other;
    return stat(first, &one) == 0 && stat(second, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

bool folder_create(const char *path, unsigned mode) {
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!file_exists(partial) && mkdir(partial, mode) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void folder_remove(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void folder_refresh(const char *path) {
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s%s/", path[0] == '/' ? "" : "./", path);
    for (char *slash = strrchr(partial, '/'); slash; slash = strrchr(partial, '/')) {
        *slash = '\0';
        DIR *folder = opendir(partial);
        if (folder)
            closedir(folder);
    }
}

const char *folder_temporary(Arena *arena) {
    const char *path = getenv("TMPDIR");
    path = path && *path ? path : "/tmp";
    char *absolute = realpath(path, NULL);
    arena_defer(arena, free, absolute);
    return absolute ? absolute : path;
}

/* Drafts are named at random, since process IDs repeat across the nodes that share a folder. */
static unsigned random_tag(void) {
    unsigned tag = 0;
    return getrandom(&tag, sizeof tag, 0) < 0 ? 0 : tag;
}

char *file_create_draft(Arena *arena, const char *path) {
    char *draft = arena_printf(arena, "%s.part-%08x", path, random_tag());
    return write_file(draft, "wbxe", bytes_of("")) ? draft : NULL;
}

bool file_reserve(const char *path, size_t first, size_t count) {
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    /* posix_fallocate would emulate a missing system call by writing a byte in every block. */
    int error =
        TEMP_FAILURE_RETRY(fallocate(descriptor, 0, (off_t)first, (off_t)count)) ? errno : 0;
    close(descriptor);
    errno = error;
    return !error || error == EOPNOTSUPP || error == ENOSYS;
}

void file_remove_drafts(Arena *arena, const char *path) {
    const char *prefix = arena_printf(arena, "%s.part-", path_name(path));
    DIR *folder = opendir(path_folder(arena, path));
    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (starts_with(entry->d_name, prefix))
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}

/* NFS and some cluster file systems lack RENAME_NOREPLACE, and a hard link does the same there.
 * Only on one that has neither can another process take the name between the check and the
 * renaming. */
static bool rename_without_replacing(const char *from, const char *to) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno == EEXIST)
        return false;
    /* NFS may report a failure for a link that it has made, if its first reply was lost. */
    if (link(from, to) == 0 || file_is_same(from, to)) {
        unlink(from);
        return true;
    }
    if (file_exists(to)) {
        errno = EEXIST;
        return false;
    }
    return rename(from, to) == 0;
}

bool file_publish(const char *draft, const char *path, bool replace) {
    int descriptor = open(draft, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool flushed = fsync(descriptor) == 0;
    if (close(descriptor) != 0 || !flushed)
        return false;
    return replace ? rename(draft, path) == 0 : rename_without_replacing(draft, path);
}

bool file_replace(const char *path, Bytes contents) {
    Arena arena = {0};
    const char *draft = file_create_draft(&arena, path);
    bool done = draft && file_write(draft, contents) && file_publish(draft, path, true);
    int error = errno;
    if (draft && !done)
        unlink(draft);
    arena_release(&arena);
    errno = error;
    return done;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_folder(Arena *arena, const char *path) {
    return dirname(arena_printf(arena, "%s", path));
}

const char *path_relative_to_file(Arena *arena, const char *file, const char *path) {
    if (path[0] == '/' || !strchr(file, '/'))
        return path;
    return arena_printf(arena, "%s/%s", path_folder(arena, file), path);
}
