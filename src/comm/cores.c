#include "comm/cores.h"

#include "base/limits.h"
#include "base/text.h"
#include "comm/comm.h"

#include <math.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>

/* Under OMP_PROC_BIND this thread is already bound to one OpenMP place, so its affinity mask is
 * joined with the cores of all places. */
static cpu_set_t allowed_cores(void) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int cores[CPU_SETSIZE];
        int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            continue;
        omp_get_place_proc_ids(place, cores);
        for (int i = 0; i < count; i++)
            CPU_SET(cores[i], &allowed);
    }
    return allowed;
}

static double limit_from_environment(const char *variable) {
    const char *text = getenv(variable);
    double number = 0;
    return text && text_to_number(text, &number) ? number : INFINITY;
}

int cores_of_rank(void) {
    cpu_set_t allowed = allowed_cores();
    double ranks_on_core[CPU_SETSIZE];
    for (int core = 0; core < CPU_SETSIZE; core++)
        ranks_on_core[core] = CPU_ISSET(core, &allowed) != 0;
    comm_sum_array_on_node(ranks_on_core, CPU_SETSIZE);
    double cores = 0;
    for (int core = 0; core < CPU_SETSIZE; core++)
        cores += CPU_ISSET(core, &allowed) ? 1 / ranks_on_core[core] : 0;
    /* Not every cluster enforces what Slurm has granted. */
    double on_node = fmin(limit_from_environment("SLURM_CPUS_ON_NODE"), limit_on_cores());
    cores = fmin(fmin(cores, limit_from_environment("SLURM_CPUS_PER_TASK")),
                 on_node / comm_sum_on_node(1));
    if (getenv("OMP_NUM_THREADS"))
        cores = fmin(cores, omp_get_max_threads());
    return (int)fmax(cores + 1e-6, 1);
}
