#include "io/output.h"

#include "comm/comm.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *output_path(Arena *arena, const NestorOptions *options, const char *input,
                        const char *extension) {
    if (options->output)
        return options->output;
    const char *name = path_name(input);
    const char *dot = strrchr(name, '.');
    int length = dot && dot != name ? (int)(dot - name) : (int)strlen(name);
    return arena_printf(arena, "%.*s.%s.%s", length, name, context_current()->command, extension);
}

static Status check_path(Arena *arena, const char *path, Names inputs) {
    Location location = {path, 0};
    for (int i = 0; i < inputs.count; i++)
        if (inputs.name[i] && file_is_same(path, inputs.name[i]))
            return BAD_INPUT(location,
                             "this is an input of the run; choose another output with -o");
    /* Renaming onto a link or a device would replace the link or the device itself. */
    struct stat info;
    if (lstat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return BAD_INPUT(location, "the output must be a plain file, not a folder, link or device");
    const char *draft = file_create_draft(arena, path);
    if (!draft)
        return BAD_INPUT(location, "cannot write here: %s; choose another output with -o",
                         strerror(errno));
    unlink(draft);
    return STATUS_OK;
}

static Status require_absent(const char *path, bool force) {
    if (!comm_any(comm_is_root() && file_exists(path)) || force)
        return STATUS_OK;
    return BAD_INPUT((Location){path, 0},
                     "this file exists; replace it with --force, or choose another with -o");
}

Status output_claim_path(Arena *arena, const NestorOptions *options, const char *path) {
    const char *inputs[] = {options->file, options->run_file};
    TRY(comm_agree(comm_is_root() ? check_path(arena, path, (Names){2, inputs}) : STATUS_OK));
    return require_absent(path, options->force);
}

Status output_choose_for_root(const Run *run, const char *extension, const char **path) {
    const Settings *settings = &run->settings;
    const char *inputs[] = {run->run_path, run->model.source.path, run->options->policy,
                            run->options->design, run_resolve_path(run, settings->priors_from),
                            run_resolve_path(run, settings->inputs.file),
                            /* `simulate` may well be making the data. */
                            run->command ? run_resolve_path(run, settings->data.file) : NULL};
    *path = output_path(run->arena, run->options, run->run_path, extension);
    Names names = {sizeof inputs / sizeof *inputs, inputs};
    return comm_agree(comm_is_root() ? check_path(run->arena, *path, names) : STATUS_OK);
}

/* Waits for a file that another rank has created, and returns errno or 0. NFS may answer from its
 * cache that a new file or folder does not exist, but opening a folder makes it ask the server
 * about that folder's entries again. */
static int wait_for_file(Arena *arena, const char *path) {
    enum { MAX_TRIES = 30, RETRY_MICROSECONDS = 100000 };
    for (int tries = 1; !file_is_writable(path); tries++) {
        if (tries == MAX_TRIES || (errno != ENOENT && errno != ESTALE))
            return errno;
        usleep(RETRY_MICROSECONDS);
        folder_refresh(path_folder(arena, path));
    }
    return 0;
}

/* Collective. Parallel HDF5 hangs if some rank cannot open a file. A draft has a random name, so a
 * rank that finds the root's draft shares its folder, and not just the folder's path. */
static Status require_shared_folder(Arena *arena, const char *path) {
    const char *draft = "";
    TRY(comm_agree(comm_is_root() ? output_start_draft(arena, path, &draft) : STATUS_OK));
    Bytes name = bytes_of(draft);
    comm_broadcast_bytes(arena, &name);
    int error = wait_for_file(arena, name.data);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    Status status = comm_agree(
        !error ? STATUS_OK
               : BAD_INPUT((Location){path, 0},
                           "all ranks write this file, but rank %d, on %s, %s; choose an output "
                           "on a shared file system with -o%s",
                           comm_rank(), host,
                           error == ENOENT ? "does not see the same folder as rank 0"
                                           : arena_printf(arena, "cannot: %s", strerror(error)),
                           path[0] == '/' ? "" : ", and start all ranks in one working folder"));
    if (comm_is_root())
        unlink(draft);
    return status;
}

Status output_choose(const Run *run, const char *extension, const char **path) {
    TRY(output_choose_for_root(run, extension, path));
    return comm_size() > 1 ? require_shared_folder(run->arena, *path) : STATUS_OK;
}

Status output_require_absent(const Run *run, const char *path) {
    return require_absent(path, run->options->force);
}

Status output_claim(const Run *run, const char *extension, const char **path) {
    TRY(output_choose(run, extension, path));
    return output_require_absent(run, *path);
}

Status output_start_draft(Arena *arena, const char *path, const char **draft) {
    *draft = file_create_draft(arena, path);
    return *draft ? STATUS_OK : FAILED((Location){path, 0}, "cannot write: %s", strerror(errno));
}

Status output_publish(const char *draft, const char *path, bool replace, Status status) {
    if (status == STATUS_OK && file_publish(draft, path, replace))
        return STATUS_OK;
    if (status == STATUS_OK && errno == EEXIST)
        return FAILED((Location){path, 0},
                      "this file appeared during the run, so the result is in %s", draft);
    if (status == STATUS_OK)
        status = FAILED((Location){path, 0}, "cannot write: %s", strerror(errno));
    unlink(draft);
    return status;
}
