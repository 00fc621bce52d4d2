/* Puts a job on the hardware that will run it. */
#ifndef SESSION_PLACEMENT_H
#define SESSION_PLACEMENT_H

#include "session/run.h"
#include "session/workload.h"

/* What a command will ask of a back end. */
typedef struct {
    /* Creates its methods with a counting Memory. May be NULL. */
    void (*reserve)(Memory *counter, const void *context);
    const void *context;
    const char *const *sections; /* the largest setting in these is blamed; ends with NULL */
    bool quiet;                  /* say nothing of the choice */
    bool always_link;            /* see GpuModule.open */
    bool host_only;              /* it has no use for a GPU */
    const char *advice;          /* if not NULL, this and `place` stand for that blame */
    Place place;
    Workload workload; /* for --device auto, which takes the CPU if this is zero */
} Demand;

/* Collective. Sets job->backend, with the kernels of job->problem, or refuses a demand that cannot
 * fit. With --device auto, it takes the CPU unless placement_try_gpu succeeds. */
Status placement_choose(Run *run, Demand demand);

/* Collective. With --device auto, moves the job to GPUs if the work would gain, fits in their
 * memory, and comes out as on the CPU in a short comparison. Otherwise it leaves the job as it is,
 * says why if there is a GPU, and returns false. */
bool placement_try_gpu(Run *run, Demand demand);

/* Collective. Refuses a demand that was not known when the job was placed. */
Status placement_require_room(Run *run, Demand demand);

/* Collective. The same for a job that has no back end yet, and a demand on the host alone. */
Status placement_require_host_room(Run *run, Demand demand);

/* Collective. Loads the kernels for the CPU, wherever the job is, and sets job->vectorised. */
Status placement_cpu_kernels(Run *run, Library *library);

#endif
