#include "comm/launcher.h"

#include "base/text.h"

#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static bool is_independent(void) {
    return strcmp(variable("NESTOR_INDEPENDENT"), "1") == 0;
}

static void hide_launcher(void) {
    Arena arena = {0};
    for (size_t i = 0; environ[i];) {
        const char *entry = environ[i];
        if (strchr(entry, '=') && (starts_with(entry, "PMIX_") || starts_with(entry, "PMI_") ||
                                   starts_with(entry, "OMPI_")))
            unsetenv(arena_copy(&arena, entry, strcspn(entry, "=")));
        else
            i++;
    }
    arena_release(&arena);
}

void launcher_prepare(void) {
    if (is_independent())
        hide_launcher();
    if (getenv("PMIX_RANK") || getenv("PMI_RANK") || getenv("OMPI_COMM_WORLD_RANK"))
        return;
    /* Without a launcher, Open MPI would spend a third of a second on a daemon and on networks. */
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    /* Such runs would all share one folder, and each removes it at its end. */
    setenv("OMPI_MCA_orte_create_session_dirs", "0", 0);
    setenv("OMPI_MCA_pml", "ob1", 0);
    setenv("OMPI_MCA_btl", "self", 0);
#ifdef OPEN_MPI
    /* Open MPI 4 would abort in any Slurm step that has no PMIx, even an interactive shell. */
    unsetenv("SLURM_STEP_ID");
#endif
}

/* `srun --pty` gives a terminal, and so a shell, to its first task alone. */
static bool is_interactive_step(void) {
    int terminal = getenv("SLURM_PTY_PORT") ? open("/dev/tty", O_RDONLY | O_CLOEXEC) : -1;
    return terminal >= 0 && close(terminal) == 0;
}

/* A batch script inherits the SLURM_STEP_ variables of a step that called sbatch. */
static bool is_inherited_step(void) {
    return strcmp(variable("SLURM_STEP_TASKS_PER_NODE"), variable("SLURM_TASKS_PER_NODE")) != 0;
}

LauncherTasks launcher_tasks(void) {
    /* The first that is set counts, since an mpirun may itself run inside a Slurm step. */
    static const struct {
        const char *count, *index;
    } launchers[] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                     {"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
                     {"PMI_SIZE", "PMI_RANK"},
                     {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}};
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers && !is_independent(); i++) {
        const char *name = launchers[i].count;
        if (!getenv(name) ||
            (starts_with(name, "SLURM") && (is_interactive_step() || is_inherited_step())))
            continue;
        return (LauncherTasks){name, (int)strtol(variable(name), NULL, 10),
                               (int)strtol(variable(launchers[i].index), NULL, 10)};
    }
    return (LauncherTasks){NULL, 1, 0};
}
