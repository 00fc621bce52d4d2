#include "base/process.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_OUTPUT_BYTES = 256 << 20 };

static bool is_overridden(const char *variable, char *const *overrides, int count) {
    for (int i = 0; i < count; i++)
        if (strncmp(variable, overrides[i], strcspn(overrides[i], "=") + 1) == 0)
            return true;
    return false;
}

static char **child_environment(Arena *arena, Names overrides) {
    int count = names_until_null((const char *const *)environ).count;
    char **variables = ARENA_NEW(arena, char *, count + overrides.count + 3);
    int length = 0;
    variables[length++] = "LC_ALL=C";
    variables[length++] = arena_printf(arena, "TMPDIR=%s", folder_temporary(arena));
    for (int i = 0; i < overrides.count; i++)
        variables[length++] = (char *)overrides.name[i];
    for (int i = 0, override_count = length; i < count; i++)
        if (!is_overridden(environ[i], variables, override_count))
            variables[length++] = environ[i];
    return variables;
}

static int run(const char *const *argv, Names overrides, Streams streams, bool *succeeded) {
    const int write_flags = O_WRONLY | O_CREAT | O_APPEND;
    SCOPED_ARENA(arena);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, streams.input, O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, streams.output, write_flags, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, streams.errors, write_flags, 0600);
    pid_t child = 0;
    int error = posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv,
                             child_environment(&arena, overrides));
    posix_spawn_file_actions_destroy(&actions);
    int wait_status = 0;
    if (!error && waitpid(child, &wait_status, 0) < 0)
        error = errno;
    *succeeded = !error && WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 0;
    return error;
}

int process_run(const char *const *argv, Streams streams, bool *succeeded) {
    return run(argv, (Names){0}, streams, succeeded);
}

int process_output(Arena *arena, const char *const *argv, const char *const *overrides,
                   Bytes *output, bool *succeeded) {
    *output = bytes_of("");
    *succeeded = false;
    int descriptor = memfd_create("nestor-output", MFD_CLOEXEC);
    if (descriptor < 0)
        return errno;
    const char *log = arena_printf(arena, "/proc/self/fd/%d", descriptor);
    int error = run(argv, names_until_null(overrides), (Streams){"/dev/null", log, log}, succeeded);
    if (!error && !file_read(arena, log, MAX_OUTPUT_BYTES, output))
        error = errno;
    close(descriptor);
    return error;
}
