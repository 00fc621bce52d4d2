/* Starts MPI, and detects the launcher, such as srun or mpirun, that started this process. */
#ifndef COMM_LAUNCHER_H
#define COMM_LAUNCHER_H

#include <stdbool.h>

/* Starts MPI with the launcher's other tasks, and returns whether MPI_COMM_WORLD can be used. It
 * returns false if there is no launcher, or with NESTOR_INDEPENDENT=1. */
bool launcher_join(void);

/* Starts MPI for this process alone, unless it is running. */
void launcher_start_alone(void);

typedef struct {
    const char *variable; /* the variable that gave the count; NULL if there is no launcher */
    int count;            /* of the tasks that were started together */
    int index;            /* of this task */
    bool node_only;       /* count and index cover this node only, and other nodes may have more */
} LauncherTasks;

LauncherTasks launcher_tasks(void);

#endif
