/* A rank's GPU: its context, its one stream, and the first thing that went wrong on it. */
#ifndef GPU_DEVICE_H
#define GPU_DEVICE_H

#include "gpu/api.h"
#include "gpu/module.h"

typedef struct {
    CUdevice id;
    GpuCard card;
    double total_bytes;
    CUstream stream;
    cublasHandle_t blas;
    char failure[512]; /* empty until a call fails */
} Device;

/* This is GpuModule.find. */
Status device_find(Arena *arena, GpuCard *card, bool *present);

/* Collective. Everything is given back when the arena is released. */
Status device_open(Arena *arena, Device *device);

/* Each makes a call, unless one has failed before, and is true if all is still well. */
#define DEVICE_CALL(device, check, name, ...)                                                      \
    check(device, #name, (device)->failure[0] ? 0 : api.name(__VA_ARGS__))
#define CUDA(device, ...) DEVICE_CALL(device, device_check_cuda, __VA_ARGS__)
#define CUBLAS(device, ...) DEVICE_CALL(device, device_check_cublas, __VA_ARGS__)
#define NCCL(device, ...) DEVICE_CALL(device, device_check_nccl, __VA_ARGS__)

bool device_check_cuda(Device *device, const char *call, CUresult result);
bool device_check_cublas(Device *device, const char *call, cublasStatus_t result);
/* A call that is still in progress has not failed. */
bool device_check_nccl(Device *device, const char *call, ncclResult_t result);

/* Records that a call has passed its deadline. */
void device_time_out(Device *device, const char *call, double seconds);

Status device_status(const Device *device);

/* Not cleared. NULL after a failure. */
void *device_allocate(Device *device, Arena *arena, size_t bytes);

#endif
