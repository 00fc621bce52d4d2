#include "base/process.h"

#include "base/files.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OUTPUT_LIMIT = 256 << 20 };

static bool is_overridden(const char *variable, char *const *settings, int count) {
    for (int i = 0; i < count; i++)
        if (strncmp(variable, settings[i], strcspn(settings[i], "=") + 1) == 0)
            return true;
    return false;
}

static char **plain_environment(Arena *arena, Names settings) {
    int count = names_until_null((const char *const *)environ).count;
    char **variables = ARENA_NEW(arena, char *, count + settings.count + 3);
    int kept = 0;
    variables[kept++] = "LC_ALL=C";
    variables[kept++] = arena_print(arena, "TMPDIR=%s", folder_for_scratch(arena));
    for (int i = 0; i < settings.count; i++)
        variables[kept++] = (char *)settings.name[i];
    for (int i = 0, set = kept; i < count; i++)
        if (!is_overridden(environ[i], variables, set))
            variables[kept++] = environ[i];
    return variables;
}

static int run(const char *const *words, Names settings, Streams streams, bool *succeeded) {
    const int writing = O_WRONLY | O_CREAT | O_APPEND;
    Arena arena = {0};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, streams.input, O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, streams.output, writing, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, streams.errors, writing, 0600);
    pid_t child = 0;
    int error = posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words,
                             plain_environment(&arena, settings));
    posix_spawn_file_actions_destroy(&actions);
    arena_release(&arena);
    int ending = 0;
    if (!error && waitpid(child, &ending, 0) < 0)
        error = errno;
    *succeeded = !error && WIFEXITED(ending) && WEXITSTATUS(ending) == 0;
    return error;
}

int process_run(const char *const *words, Streams streams, bool *succeeded) {
    return run(words, (Names){0}, streams, succeeded);
}

int process_output(Arena *arena, const char *const *words, const char *const *settings,
                   Bytes *output, bool *succeeded) {
    *output = bytes_of("");
    *succeeded = false;
    int descriptor = memfd_create("nestor-output", MFD_CLOEXEC);
    if (descriptor < 0)
        return errno;
    const char *log = arena_print(arena, "/proc/self/fd/%d", descriptor);
    int error = run(words, names_until_null(settings), (Streams){"/dev/null", log, log}, succeeded);
    if (!error && !file_read(arena, log, OUTPUT_LIMIT, output))
        error = errno;
    close(descriptor);
    return error;
}
