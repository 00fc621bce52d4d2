/* The Backend of one GPU. These functions implement GpuModule.open and GpuModule.attach. */
#ifndef GPU_BACKEND_H
#define GPU_BACKEND_H

#include "model/problem.h"

Status gpu_backend_open(Arena *arena, bool always_link, Backend **backend);
Status gpu_backend_attach(Arena *arena, Backend *backend, const Problem *problem);

#endif
