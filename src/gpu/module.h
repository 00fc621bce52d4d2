/* The CUDA back end, as the program sees it. It is a module of its own, nestor-cuda.so. */
#ifndef GPU_MODULE_H
#define GPU_MODULE_H

#include "model/problem.h"

/* What the driver says of a rank's GPU. */
typedef struct {
    char name[128];
    int architecture; /* 80 for sm_80 */
    int multiprocessors;
    int width;         /* about as many threads as keep it busy */
    int sharers;       /* the ranks that use it, this one included */
    double fp64_flops; /* its peak rate in double precision */
} GpuCard;

typedef struct {
    /* Collective. Describes the GPU that `open` would give this rank, and loads only the driver.
     * `present` says whether this rank has one, usable or not. */
    Status (*find)(Arena *, GpuCard *, bool *present);

    /* Collective. Gives each rank a GPU. With `always_link`, even a lone rank goes through NCCL.
     * If NCCL is there but fails to start, this ends every rank. */
    Status (*open)(Arena *, bool always_link, Backend **);

    /* Collective. Compiles the problem's kernels, or finds them in the cache, and loads them. */
    Status (*attach)(Arena *, Backend *, const Problem *);

    /* Only builds them, for an architecture such as 80 (sm_80). It needs no GPU and no driver. */
    Status (*compile)(Arena *, const Problem *, int architecture, Build *);

    /* Compiles little more than the model, which is quick. STATUS_BAD_INPUT says why no GPU can run
     * it. */
    Status (*vet)(Arena *, const Problem *);
} GpuModule;

#define GPU_MODULE_FILE "nestor-cuda.so"

#endif
