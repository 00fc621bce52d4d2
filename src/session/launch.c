#include "session/launch.h"

#include "base/text.h"
#include "comm/comm.h"
#include "comm/launcher.h"

#include <string.h>
#include <unistd.h>
#include <xxhash.h>

static const char INDEPENDENT_HINT[] =
    "If the tasks are meant to be separate runs, set NESTOR_INDEPENDENT=1";

static Status require_joined(void) {
    static const char *const on_root_alone[] = {"act",     "export",  "plot",
                                                "example", "abstain", NULL};
    const Context *context = context_current();
    LauncherTasks tasks = launcher_tasks();
    if (!context->setup.use_launcher || tasks.count <= 1 || comm_size() > 1 ||
        names_find(names_until_null(on_root_alone), context->command) >= 0)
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

/* `words` ends with NULL, or is NULL. */
static Status require_same(const char *what, const char *const *words) {
    uint64_t hash = 0;
    for (; words && *words; words++)
        hash = XXH3_64bits_withSeed(*words, strlen(*words), hash);
    uint64_t on_root = hash;
    comm_broadcast(&on_root, sizeof on_root);
    if (hash == on_root)
        return comm_agree(STATUS_OK);
    return comm_agree(BAD_INPUT(NOWHERE,
                                "the ranks of one run were given different commands, seeds or "
                                "options: rank %d and rank 0 differ in their %s. %s",
                                comm_rank(), what, INDEPENDENT_HINT));
}

static Status require_same_word(const char *what, const char *word) {
    return require_same(what, (const char *const[]){word, NULL});
}

static Status require_same_command(const char *abstention) {
    char what[512] = "commands";
    if (abstention)
        snprintf(what, sizeof what, "commands, as rank %d runs none (%.400s)", comm_rank(),
                 abstention);
    return require_same(what, (const char *const[]){context_current()->command, abstention, NULL});
}

/* The root's files would be used, and each rank's own settings, to give one wrong result. */
static Status require_same_options(const NestorOptions *options) {
    TRY(require_same_word("run files", options->run_file));
    TRY(require_same_word("run files", options->run_text));
    TRY(require_same("run files", options->run_files));
    TRY(require_same("--set or --seed", options->set));
    TRY(require_same_word("models", options->model_source));
    TRY(require_same_word("outputs", options->output));
    TRY(require_same_word("--force", options->force ? "force" : NULL));
    TRY(require_same_word("policies", options->policy));
    TRY(require_same_word("designs", options->design));
    TRY(require_same_word("logs", options->log));
    TRY(require_same_word("files to read", options->file));
    TRY(require_same_word("--target", options->target));
    TRY(require_same_word("examples", options->example));
    return require_same("options for PETSc", options->petsc);
}

/* The ranks choose a back end together, and all must have the same kind. */
static Status agree_on_device(NestorDevice *device) {
    bool cpu = comm_any(*device == NESTOR_DEVICE_CPU);
    bool gpu = comm_any(*device == NESTOR_DEVICE_GPU);
    if (cpu && gpu)
        return BAD_INPUT(NOWHERE,
                         "the ranks of one run cannot mix --device cpu and --device gpu. %s",
                         INDEPENDENT_HINT);
    *device = cpu ? NESTOR_DEVICE_CPU : gpu ? NESTOR_DEVICE_GPU : NESTOR_DEVICE_AUTO;
    return STATUS_OK;
}

Status launch_check(NestorOptions *options, const char *abstention) {
    TRY(require_joined());
    TRY(require_same_command(abstention));
    TRY(require_same_options(options));
    bool valid = options->threads >= 0 && options->threads <= NESTOR_MAX_THREADS;
    TRY(comm_agree(valid ? STATUS_OK
                         : BAD_INPUT(NOWHERE, "a rank can have from 1 to %d threads, not %d",
                                     NESTOR_MAX_THREADS, options->threads)));
    return agree_on_device(&options->device);
}
