/* The Backend of one GPU. gpu/module.h describes these functions, as `open` and `load_kernels`. */
#ifndef GPU_BACKEND_H
#define GPU_BACKEND_H

#include "model/problem.h"

Status gpu_backend_open(Arena *arena, bool force_nccl, Backend **backend);
Status gpu_backend_load_kernels(Arena *arena, Backend *backend, const Problem *problem);

#endif
