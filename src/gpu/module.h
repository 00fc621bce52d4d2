/* The interface of the CUDA back end, which the program loads as a module, nestor-cuda.so. */
#ifndef GPU_MODULE_H
#define GPU_MODULE_H

#include "model/problem.h"

/* The properties of a rank's GPU. */
typedef struct {
    char name[128];
    int architecture; /* 80 for sm_80 */
    int multiprocessors;
    int saturating_threads; /* about as many threads as keep the GPU busy */
    int sharing_ranks;      /* the ranks that use this GPU, including this one */
    double fp64_flops;      /* its peak rate in double precision */
} GpuCard;

typedef struct {
    /* Collective. Describes the GPU that `open` would give this rank, and loads only the driver.
     * `present` says whether this rank has one, usable or not. */
    Status (*find)(Arena *, GpuCard *, bool *present);

    /* Collective. Gives each rank a GPU. With `force_nccl`, even a lone rank goes through NCCL.
     * If NCCL is there but fails to start, this ends every rank. */
    Status (*open)(Arena *, bool force_nccl, Backend **);

    /* Collective. Compiles the problem's kernels, or finds them in the cache, and loads them. */
    Status (*load_kernels)(Arena *, Backend *, const Problem *);

    /* Builds the kernels without loading them, for an architecture such as 80 (sm_80). It needs no
     * GPU and no driver. */
    Status (*compile)(Arena *, const Problem *, int architecture, Build *);

    /* A quick check that compiles little more than the model. Returns STATUS_BAD_INPUT, with the
     * reason, if no GPU can run it. */
    Status (*check_model)(Arena *, const Problem *);
} GpuModule;

#define GPU_MODULE_FILE "nestor-cuda.so"

#endif
