/* Compiles models for the GPU. */
#ifndef GPU_NVRTC_H
#define GPU_NVRTC_H

#include "model/problem.h"

/* The major versions whose libraries are known to match gpu/api.h. */
enum { CUDA_OLDEST = 12, CUDA_NEWEST = 13 };

/* Loads the newest NVRTC, up to CUDA `newest`, that could serve the architecture. */
Status nvrtc_load(int newest, int architecture);

typedef struct {
    int major, minor;
} NvrtcVersion;

/* The loaded one's. */
NvrtcVersion nvrtc_version(void);

/* Through the cache, whose first `rejected` builds have failed to load. */
Status nvrtc_build_kernels(Arena *arena, const Problem *problem, int architecture, int rejected,
                           Build *build);

/* See GpuModule.vet. */
Status nvrtc_vet(Arena *arena, const Problem *problem);

#endif
