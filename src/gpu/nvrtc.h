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

/* The version of the NVRTC that is loaded. */
NvrtcVersion nvrtc_version(void);

/* What is compiled and loaded as one module. A PDE needs only the scans, and any other model needs
 * the other two. */
typedef enum { UNIT_SCANS, UNIT_FIXED, UNIT_MODEL } GpuUnit;

/* Builds a unit's kernels, or finds them in the cache, skipping the first `rejected` builds, which
 * failed to load. */
Status nvrtc_build_kernels(Arena *arena, const Problem *problem, GpuUnit unit, int architecture,
                           int rejected, Build *build);

/* Implements GpuModule.check_model. */
Status nvrtc_check_model(Arena *arena, const Problem *problem);

#endif
