/* What the environment says about the launcher, such as srun or mpirun, that started this process.
 */
#ifndef COMM_LAUNCHER_H
#define COMM_LAUNCHER_H

#include <stdbool.h>

/* Before MPI starts. With NESTOR_INDEPENDENT=1, hides the launcher, so that each task runs alone.
 */
void launcher_prepare(void);

typedef struct {
    const char *variable; /* that gave the count; NULL if there is no launcher */
    int count;            /* of the tasks that were started together */
    int index;            /* of this task */
    bool partial;         /* there may be more on other nodes, and the index is within this node */
} LauncherTasks;

LauncherTasks launcher_tasks(void);

#endif
