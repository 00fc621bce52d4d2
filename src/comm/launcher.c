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

static bool mpi_is_running(void) {
    int started = 0;
    MPI_Initialized(&started);
    return started;
}

static void finalise_mpi(void) {
    int finalised = 0;
    MPI_Finalized(&finalised);
    if (!finalised)
        MPI_Finalize();
}

static void start_mpi(void) {
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    atexit(finalise_mpi);
}

bool launcher_join(void) {
    if (is_independent())
        return false;
    if (mpi_is_running())
        return true;
#ifdef OPEN_MPI
    /* Open MPI joins no tasks without one of these. Other MPIs have to be asked. */
    if (!getenv("PMIX_RANK") && !getenv("PMI_RANK") && !getenv("OMPI_COMM_WORLD_RANK"))
        return false;
#endif
    start_mpi();
    return true;
}

static bool is_from_launcher(const char *entry, bool under_mpirun) {
    /* Open MPI 4 would abort in any Slurm step that has no PMIx, even an interactive shell. */
    return starts_with(entry, "PMIX_") || starts_with(entry, "PMI_") ||
           (under_mpirun && starts_with(entry, "OMPI_")) || starts_with(entry, "SLURM_STEP_ID=");
}

/* MPI gets an environment of its own, so that the caller's is left as it was. */
void launcher_start_alone(void) {
    static char *const settings[] = {
        /* Open MPI would otherwise spend a third of a second on a daemon and on networks. */
        "OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self",
        /* Runs with no launcher would all share one session folder, which each removes. */
        "OMPI_MCA_orte_create_session_dirs=0",
        /* Open MPI would install signal handlers. */
        "OMPI_MCA_opal_signal="};
    enum { SETTINGS = sizeof settings / sizeof *settings };
    if (mpi_is_running())
        return;
    SCOPED_ARENA(arena);
    int count = names_until_null((const char *const *)environ).count;
    char **saved = (char **)arena_copy(&arena, environ, (size_t)count * sizeof *environ);
    bool under_mpirun = getenv("OMPI_COMM_WORLD_RANK");
    clearenv();
    for (int i = 0; i < SETTINGS; i++)
        putenv(settings[i]);
    for (int i = 0; i < count; i++)
        if (!is_from_launcher(saved[i], under_mpirun))
            putenv(saved[i]);
    start_mpi();
    clearenv();
    for (int i = 0; i < count; i++)
        putenv(saved[i]);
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

/* Whether the launcher's variable `name` was meant for something else that the launcher started,
 * such as a shell or the brokers of a Flux instance. Slurm on a Cray also sets the PALS
 * variables. */
static bool is_inherited(const char *name) {
    if (starts_with(name, "SLURM"))
        return is_interactive_step() || is_inherited_step();
    if (starts_with(name, "PALS"))
        return getenv("FLUX_URI") || getenv("SLURM_STEP_NUM_TASKS");
    return starts_with(name, "JSM") && getenv("FLUX_URI");
}

static int integer_variable(const char *name) {
    return (int)strtol(variable(name), NULL, 10);
}

LauncherTasks launcher_tasks(void) {
    /* The first launcher found is used, since an mpirun may itself run inside a Slurm step. */
    static const struct {
        const char *count, *index;
    } launchers[] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                     {"MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"},
                     {"PMI_SIZE", "PMI_RANK"},
                     {"FLUX_JOB_SIZE", "FLUX_TASK_RANK"},
                     {"JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"},
                     {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
                     {"PALS_LOCAL_SIZE", "PALS_LOCAL_RANKID"}};
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers && !is_independent(); i++) {
        const char *name = launchers[i].count;
        if (!getenv(name) || is_inherited(name))
            continue;
        LauncherTasks tasks = {name, integer_variable(name), integer_variable(launchers[i].index),
                               false};
        /* PALS counts only this node's tasks. A task's rank may show that there are more. */
        tasks.node_only = starts_with(name, "PALS");
        if (tasks.node_only && integer_variable("PALS_RANKID") >= tasks.count) {
            tasks.variable = "PALS_RANKID";
            tasks.count = integer_variable(tasks.variable) + 1;
        }
        return tasks;
    }
    return (LauncherTasks){NULL, 1, 0, false};
}
