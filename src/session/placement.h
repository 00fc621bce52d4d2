/* Chooses the device for a run, creates its back end, and checks that it fits in memory. */
#ifndef SESSION_PLACEMENT_H
#define SESSION_PLACEMENT_H

#include "config/run.h"
#include "session/workload.h"

/* What a command needs from a back end. */
typedef struct {
    /* Creates the command's methods with a counting Memory, to measure them. May be NULL. */
    void (*reserve)(Memory *counter, const void *context);
    const void *context;
    /* NULL-terminated. If memory is short, the error names the largest setting in these run-file
     * sections, or by default in the command's. */
    const char *const *sections;
    bool quiet;      /* do not announce the device */
    bool force_nccl; /* see GpuModule.open */
    bool cpu_only;   /* the command cannot use a GPU */
    /* If not NULL, an error about memory gives this advice at `location` instead. */
    const char *advice;
    Location location;
    Workload workload; /* for --device auto, which takes the CPU if this is zero */
} ResourceRequest;

/* Collective. Sets run->backend, with the kernels of run->problem, or refuses a request that does
 * not fit in memory. With --device auto, it takes the CPU unless placement_try_gpu succeeds. */
Status placement_choose(Run *run, ResourceRequest request);

/* Collective. With --device auto, moves the run to GPUs if it would be faster there, fits in their
 * memory, and agrees with the CPU in a short comparison. Otherwise it leaves the run unchanged,
 * prints the reason if a GPU is present, and returns false. */
bool placement_try_gpu(Run *run, ResourceRequest request);

/* Collective. Checks the memory for a request that was not known when the back end was chosen. */
Status placement_require_memory(Run *run, ResourceRequest request);

/* Collective. Checks host memory only, for a run that has no back end yet. */
Status placement_require_host_memory(Run *run, ResourceRequest request);

/* Collective. Loads the CPU kernels, whatever the run's device, and sets run->vectorised. */
Status placement_cpu_kernels(Run *run, Library *library);

#endif
