/* Publishing a file while another process takes its name. */
#include "base/files.h"
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The next three functions replace the C library's. They can act as a file system that lacks a
 * call, and can create the target at the last moment, as a rival would. */
static bool lacks_noreplace, lacks_links, has_rival;

static int refuse(int error) {
    errno = error;
    return -1;
}

static void let_rival_in(const char *path) {
    if (has_rival)
        file_write(path, bytes_of("rival"));
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    if (flags && lacks_noreplace)
        return refuse(EINVAL);
    let_rival_in(to);
    return (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
    let_rival_in(to);
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int link(const char *from, const char *to) {
    if (lacks_links)
        return refuse(EPERM);
    let_rival_in(to);
    return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* Publishes a draft in a new folder, where the name may already be `taken`. */
static void expect_publishing_leaves(const char *expected, bool taken) {
    Arena arena = {0};
    char *folder = arena_printf(&arena, "%s/nestor-XXXXXX", folder_temporary(&arena));
    cr_assert(mkdtemp(folder));
    const char *path = arena_printf(&arena, "%s/result", folder);
    const char *draft = file_create_draft(&arena, path);
    cr_assert(draft && file_write(draft, bytes_of("draft")));
    cr_assert(!taken || file_write(path, bytes_of("rival")));

    bool published = file_publish(draft, path, false);
    cr_expect(published || errno == EEXIST);
    cr_expect_eq(published, !taken && !has_rival);
    cr_expect_eq(file_exists(draft), !published);
    Bytes contents = bytes_of("");
    file_read(&arena, path, 100, &contents);
    cr_expect_str_eq(contents.data, expected);
    folder_remove(folder);
    arena_release(&arena);
}

Test(files, publishing_spares_a_file_that_appears_at_the_last_moment) {
    has_rival = true;
    expect_publishing_leaves("rival", false);
    lacks_noreplace = true;
    expect_publishing_leaves("rival", false);
}

Test(files, publishing_works_on_any_file_system) {
    for (int lacking = 0; lacking <= 2; lacking++) {
        lacks_noreplace = lacking >= 1;
        lacks_links = lacking >= 2;
        expect_publishing_leaves("draft", false);
        expect_publishing_leaves("rival", true);
    }
}
