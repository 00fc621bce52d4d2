/* A rank's GPU: its context, its one stream, and its first failure. */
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

/* Implements GpuModule.find. */
Status device_find(Arena *arena, GpuCard *card, bool *present);

/* Collective. The GPU's resources are freed when the arena is released. */
Status device_open(Arena *arena, Device *device);

/* Each macro makes a call, unless an earlier one has failed, and is true if there has been no
 * failure. */
#define DEVICE_CALL(device, check, name, ...)                                                      \
    check(device, #name, (device)->failure[0] ? 0 : api.name(__VA_ARGS__))
#define CUDA(device, ...) DEVICE_CALL(device, device_check_cuda, __VA_ARGS__)
#define CUBLAS(device, ...) DEVICE_CALL(device, device_check_cublas, __VA_ARGS__)
#define NCCL(device, ...) DEVICE_CALL(device, device_check_nccl, __VA_ARGS__)

bool device_check_cuda(Device *device, const char *call, CUresult result);
bool device_check_cublas(Device *device, const char *call, cublasStatus_t result);
/* ncclInProgress does not count as a failure. */
bool device_check_nccl(Device *device, const char *call, ncclResult_t result);

/* Records that a call has passed its deadline. */
void device_record_timeout(Device *device, const char *call, double seconds);

Status device_status(const Device *device);

/* The memory is not zeroed. Returns NULL after a failure. */
void *device_allocate(Device *device, Arena *arena, size_t bytes);

#endif
