#include "session/launch.h"

#include "base/context.h"
#include "base/text.h"
#include "comm/comm.h"
#include "comm/launcher.h"

#include <string.h>
#include <unistd.h>

static const char INDEPENDENT_HINT[] =
    "If the tasks are meant to be separate runs, set NESTOR_INDEPENDENT=1";

static Status require_joined(void) {
    LauncherTasks tasks = launcher_tasks();
    if (!context_current()->setup.use_launcher || tasks.count <= 1 || comm_size() > 1)
        return STATUS_OK;
    if (tasks.index == 0)
        return FAILED(
            NOWHERE,
            "%s%d tasks were started (%s), but MPI has not joined them, so each would do the "
            "whole run. Use `srun --mpi=pmix`, or the mpirun of the MPI that Nestor was "
            "built with. %s",
            tasks.node_only ? "at least " : "", tasks.count, tasks.variable, INDEPENDENT_HINT);
    /* A launcher may kill all tasks when one exits, so wait for task 0 to print its message. */
    sleep(2);
    error_replace("");
    return STATUS_FAILED;
}

/* A script that gives each task its own seed would otherwise mix them into one wrong result. */
static Status require_same_settings(Arena *arena, const NestorOptions *options) {
    const char *local = arena_printf(arena, "%s %s", context_current()->command,
                                     names_join(arena, names_until_null(options->set)));
    Bytes on_root = bytes_of(local);
    comm_broadcast_bytes(arena, &on_root);
    if (!comm_any(strcmp(local, on_root.data) != 0))
        return STATUS_OK;
    return BAD_INPUT(
        NOWHERE, "the ranks of one run were given different commands, seeds or --set options. %s",
        INDEPENDENT_HINT);
}

Status launch_check(Arena *arena, const NestorOptions *options) {
    TRY(require_joined());
    return require_same_settings(arena, options);
}
