/* Detects from the environment the launcher, such as srun or mpirun, that started this process. */
#ifndef COMM_LAUNCHER_H
#define COMM_LAUNCHER_H

#include <stdbool.h>

/* Call before MPI_Init. With NESTOR_INDEPENDENT=1 it hides the launcher, so that each task runs
 * alone. Without a launcher, it configures Open MPI to start quickly. */
void launcher_prepare(void);

typedef struct {
    const char *variable; /* the variable that gave the count; NULL if there is no launcher */
    int count;            /* of the tasks that were started together */
    int index;            /* of this task */
    bool node_only;       /* count and index cover this node only, and other nodes may have more */
} LauncherTasks;

LauncherTasks launcher_tasks(void);

#endif
