#include "base/process.h"

#include "base/files.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static char **plain_environment(Arena *arena) {
    int count = names_until_null((const char *const *)environ).count;
    char **variables = ARENA_NEW(arena, char *, count + 3);
    int kept = 0;
    variables[kept++] = "LC_ALL=C";
    variables[kept++] = arena_print(arena, "TMPDIR=%s", folder_for_scratch(arena));
    for (int i = 0; i < count; i++)
        if (!starts_with(environ[i], "LC_ALL=") && !starts_with(environ[i], "TMPDIR="))
            variables[kept++] = environ[i];
    return variables;
}

int process_run(const char *const *words, Streams streams, bool *succeeded) {
    const int writing = O_WRONLY | O_CREAT | O_APPEND;
    Arena arena = {0};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, streams.input, O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, streams.output, writing, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, streams.errors, writing, 0600);
    pid_t child = 0;
    int error = posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words,
                             plain_environment(&arena));
    posix_spawn_file_actions_destroy(&actions);
    arena_release(&arena);
    int ending = 0;
    if (!error && waitpid(child, &ending, 0) < 0)
        error = errno;
    *succeeded = !error && WIFEXITED(ending) && WEXITSTATUS(ending) == 0;
    return error;
}
