#include "gpu/device.h"

#include "comm/comm.h"
#include "gpu/nvrtc.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS_PER_MULTIPROCESSOR = 512, BLAS_WORKSPACE = 32 << 20 };

static bool record_failure(Device *device, const char *call, const char *reason) {
    if (!device->failure[0])
        snprintf(device->failure, sizeof device->failure, "%s (%s)", reason, call);
    return false;
}

bool device_check_cuda(Device *device, const char *call, CUresult result) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return record_failure(device, call, "it has too little free memory for this run");
    const char *reason = NULL;
    if (result)
        api.cuGetErrorString(result, &reason);
    return !result ? !device->failure[0]
                   : record_failure(device, call, reason ? reason : "an unknown error");
}

bool device_check_cublas(Device *device, const char *call, cublasStatus_t result) {
    return !result ? !device->failure[0]
                   : record_failure(device, call, api.cublasGetStatusString(result));
}

bool device_check_nccl(Device *device, const char *call, ncclResult_t result) {
    return !result || result == ncclInProgress
               ? !device->failure[0]
               : record_failure(device, call, api.ncclGetErrorString(result));
}

void device_record_timeout(Device *device, const char *call, double seconds) {
    char reason[128];
    snprintf(
        reason, sizeof reason,
        "NCCL had no answer from the other ranks in %g s, the limit that NESTOR_NCCL_TIMEOUT sets",
        seconds);
    record_failure(device, call, reason);
}

Status device_status(const Device *device) {
    if (!device->failure[0])
        return STATUS_OK;
    return comm_size() > 1
               ? FAILED(NOWHERE, "the GPU of rank %d failed: %s", comm_rank(), device->failure)
               : FAILED(NOWHERE, "the GPU failed: %s", device->failure);
}

static void free_memory(void *memory) {
    api.cuMemFree_v2((CUdeviceptr)memory);
}

void *device_allocate(Device *device, Arena *arena, size_t bytes) {
    CUdeviceptr address = 0;
    if (!CUDA(device, cuMemAlloc_v2, &address, bytes > 0 ? bytes : 1))
        return NULL;
    void *memory = (void *)address; // NOLINT(performance-no-int-to-ptr): kernels take pointers
    arena_defer(arena, free_memory, memory);
    return memory;
}

/* The GPUs that this rank sees. The driver applies CUDA_VISIBLE_DEVICES, which Slurm sets. */
typedef struct {
    int cuda_major; /* the CUDA major version that the driver supports */
    int count;
    CUuuid *uuid; /* [count] */
} VisibleGpus;

static Status list_gpus(Arena *arena, Device *device, VisibleGpus *visible, bool *present) {
    int version = 0;
    bool loaded = api_load_driver();
    if (api.cuDriverGetVersion)
        api.cuDriverGetVersion(&version);
    CUresult init_result = api.cuInit ? api.cuInit(0) : CUDA_ERROR_STUB_LIBRARY;
    if (init_result == CUDA_ERROR_STUB_LIBRARY)
        return FAILED(NOWHERE,
                      "there is no NVIDIA driver here (libcuda.so.1), so no GPU can be used");
    *present = init_result != CUDA_ERROR_NO_DEVICE;
    if (!*present)
        return FAILED(NOWHERE, "the NVIDIA driver finds no GPU%s",
                      getenv("CUDA_VISIBLE_DEVICES") ? " that CUDA_VISIBLE_DEVICES allows" : "");
    if (!loaded || (!init_result && version < 1000 * CUDA_OLDEST))
        return FAILED(NOWHERE,
                      "the NVIDIA driver is too old: it supports CUDA %d.%d, and Nestor needs %d "
                      "(driver 525 or later)",
                      version / 1000, version % 1000 / 10, CUDA_OLDEST);
    visible->cuda_major = version / 1000;
    device_check_cuda(device, "cuInit", init_result);
    CUDA(device, cuDeviceGetCount, &visible->count);
    visible->uuid = ARENA_NEW(arena, CUuuid, visible->count);
    for (int i = 0; i < visible->count && CUDA(device, cuDeviceGet, &device->id, i); i++)
        CUDA(device, cuDeviceGetUuid_v2, &visible->uuid[i], device->id);
    TRY(device_status(device));
    return visible->count > 0 ? STATUS_OK : FAILED(NOWHERE, "the NVIDIA driver finds no GPU");
}

static int attribute(Device *device, CUdevice_attribute which) {
    int value = 0;
    CUDA(device, cuDeviceGetAttribute, &value, which, device->id);
    return value;
}

static void read_properties(Device *device) {
    GpuCard *card = &device->card;
    CUDA(device, cuDeviceGetName, card->name, sizeof card->name, device->id);
    card->architecture = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    card->multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    card->saturating_threads = card->multiprocessors * THREADS_PER_MULTIPROCESSOR;
    /* The driver does not report the FP32 lanes. Each does one multiply-add in a cycle. */
    double fp32_lanes = card->multiprocessors * (card->architecture <= 80 ? 64.0 : 128.0);
    double hertz = 1e3 * attribute(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
    card->fp64_flops =
        2 * fp32_lanes * hertz /
        fmax(attribute(device, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO), 1);
}

/* Collective. Ranks that see the same GPUs take them round-robin. That covers a node whose ranks
 * all see every GPU, and a launcher that binds one GPU, or a few, to each rank or group of
 * ranks. */
static void choose_gpu(Device *device, VisibleGpus visible) {
    Bytes all = {(const char *)visible.uuid, (size_t)visible.count * sizeof(CUuuid)};
    assert(visible.count > 0);
    int ordinal = comm_group_on_node(all).index % visible.count;
    device->card.sharing_ranks =
        comm_group_on_node((Bytes){visible.uuid[ordinal].bytes, sizeof(CUuuid)}).count;
    CUDA(device, cuDeviceGet, &device->id, ordinal);
    read_properties(device);
}

static void release_context(void *device) {
    api.cuDevicePrimaryCtxRelease_v2(((Device *)device)->id);
}

static void destroy_stream(void *stream) {
    api.cuStreamDestroy_v2(stream);
}

static void destroy_blas(void *blas) {
    api.cublasDestroy_v2(blas);
}

static Status create_context(Arena *arena, Device *device, int cuda_major) {
    TRY(nvrtc_load(cuda_major < CUDA_NEWEST ? cuda_major : CUDA_NEWEST, device->card.architecture));
    if (!api_load_cublas(nvrtc_version().major))
        return FAILED(NOWHERE, "cannot find cuBLAS (libcublas.so.%d); put it on LD_LIBRARY_PATH",
                      nvrtc_version().major);
    /* cuBLAS and NCCL work in the primary context. */
    CUcontext context = NULL;
    if (CUDA(device, cuDevicePrimaryCtxRetain, &context, device->id))
        arena_defer(arena, release_context, device);
    CUDA(device, cuCtxSetCurrent, context);
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    CUDA(device, cuMemGetInfo_v2, &free_bytes, &total_bytes);
    device->total_bytes = (double)total_bytes;
    if (CUDA(device, cuStreamCreate, &device->stream, CU_STREAM_NON_BLOCKING))
        arena_defer(arena, destroy_stream, device->stream);
    /* Without a workspace, cuBLAS would allocate one inside a graph. Setting the stream resets the
     * workspace, so the stream is set first. */
    void *workspace = device_allocate(device, arena, BLAS_WORKSPACE);
    if (CUBLAS(device, cublasCreate_v2, &device->blas))
        arena_defer(arena, destroy_blas, device->blas);
    CUBLAS(device, cublasSetStream_v2, device->blas, device->stream);
    CUBLAS(device, cublasSetWorkspace_v2, device->blas, workspace, BLAS_WORKSPACE);
    return device_status(device);
}

/* Collective. */
static Status find_gpu(Arena *arena, Device *device, VisibleGpus *visible, bool *present) {
    *present = false;
    TRY(comm_agree(list_gpus(arena, device, visible, present)));
    choose_gpu(device, *visible);
    return comm_agree(device_status(device));
}

Status device_find(Arena *arena, GpuCard *card, bool *present) {
    Device device = {0};
    TRY(find_gpu(arena, &device, &(VisibleGpus){0}, present));
    *card = device.card;
    return STATUS_OK;
}

Status device_open(Arena *arena, Device *device) {
    VisibleGpus visible = {0};
    TRY(find_gpu(arena, device, &visible, &(bool){false}));
    return comm_agree(create_context(arena, device, visible.cuda_major));
}
