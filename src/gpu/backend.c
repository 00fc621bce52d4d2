/* The Backend of one GPU, and the module's entry points, which gpu/module.h describes. */
#include "gpu/module.h"

#include "comm/comm.h"
#include "gpu/nccl.h"
#include "gpu/nvrtc.h"
#include "gpu/queue.h"

#include <limits.h>
#include <string.h>

/* A thread takes up to LANES_PER_THREAD lanes, to amortise the work that they share. */
enum { LANES_PER_THREAD = 8, MAX_SERIAL_LANES = 4 };

/* Bytes left free for graphs, for the libraries, and for the rounding of allocations. */
static const double HEADROOM = 256e6;

typedef struct {
    Backend interface;
    Device *device;
    Queue *queue;
    Nccl nccl;
    CUfunction kernel[KERNEL_COUNT];
} GpuBackend;

static const GpuBackend *gpu_of(const Backend *backend) {
    return (const GpuBackend *)backend;
}

static double free_bytes(const Backend *backend) {
    Device *device = gpu_of(backend)->device;
    size_t unused = 0;
    size_t total = 0;
    CUDA(device, cuMemGetInfo_v2, &unused, &total);
    return fmax((double)unused / device->card.sharing_ranks - HEADROOM, 0);
}

static void flush(void *queue) {
    queue_flush(queue);
}

static void zero(const Backend *backend, void *memory, size_t bytes) {
    queue_zero(gpu_of(backend)->queue, memory, bytes);
}

static void *allocate(const Backend *backend, Arena *arena, size_t count, size_t size) {
    void *memory = device_allocate(gpu_of(backend)->device, arena, count * size);
    /* Deferred work that uses the memory must run before the memory is freed. */
    arena_defer(arena, flush, gpu_of(backend)->queue);
    zero(backend, memory, count * size);
    return memory;
}

static void upload(const Backend *backend, void *memory, const void *host, size_t bytes) {
    Device *device = gpu_of(backend)->device;
    if (bytes == 0)
        return;
    queue_flush(gpu_of(backend)->queue);
    CUDA(device, cuMemcpyHtoDAsync_v2, (CUdeviceptr)memory, host, bytes, device->stream);
    CUDA(device, cuStreamSynchronize, device->stream);
}

static void download(const Backend *backend, void *host, const void *memory, size_t bytes) {
    Device *device = gpu_of(backend)->device;
    if (bytes == 0)
        return;
    queue_flush(gpu_of(backend)->queue);
    CUDA(device, cuMemcpyDtoHAsync_v2, host, (CUdeviceptr)memory, bytes, device->stream);
    if (!CUDA(device, cuStreamSynchronize, device->stream))
        memset(host, 0, bytes);
}

/* Doubles the team size until each thread has few lanes, and further while the GPU has idle
 * threads. */
static Launch plan_launch(const GpuBackend *gpu, Kernel kernel, int tasks, size_t lanes,
                          int max_teams) {
    Launch plan = {gpu->kernel[kernel], tasks, tasks < max_teams ? tasks : max_teams, 1};
    if (lanes <= MAX_SERIAL_LANES)
        return plan;
    size_t size = NK_WARP;
    while (size < NK_MAX_TEAM_SIZE && size < lanes &&
           (size * LANES_PER_THREAD < lanes ||
            size * plan.teams < (size_t)gpu->device->card.saturating_threads))
        size *= 2;
    plan.team_size = (int)size;
    return plan;
}

static void launch(const Backend *backend, Kernel kernel, const void *arguments) {
    const GpuBackend *gpu = gpu_of(backend);
    switch (kernel) {
#define LAUNCH_CASE(name, Args, tasks, lanes, teams)                                               \
    case KERNEL_##name: {                                                                          \
        const Args *args = arguments;                                                              \
        queue_launch(gpu->queue, plan_launch(gpu, kernel, tasks, lanes, teams), args,              \
                     sizeof *args);                                                                \
        return;                                                                                    \
    }
        NK_KERNELS(LAUNCH_CASE)
    case KERNEL_COUNT:
        return;
    }
}

static void multiply(const Backend *backend, const Product *product) {
    queue_multiply(gpu_of(backend)->queue, product);
}

static Status finish(const Backend *backend) {
    queue_flush(gpu_of(backend)->queue);
    return device_status(gpu_of(backend)->device);
}

static void reduce(const Backend *backend, void *memory, int count, Reduction reduction) {
    queue_flush(gpu_of(backend)->queue);
    nccl_reduce(&gpu_of(backend)->nccl, memory, count, reduction);
}

static void exchange(const Backend *backend, const Message *messages, int count) {
    queue_flush(gpu_of(backend)->queue);
    nccl_exchange(&gpu_of(backend)->nccl, messages, count);
}

static Status open_backend(Arena *arena, bool force_nccl, Backend **backend) {
    GpuBackend *gpu = ARENA_NEW(arena, GpuBackend, 1);
    Device *device = ARENA_NEW(arena, Device, 1);
    TRY(device_open(arena, device));
    gpu->device = device;
    gpu->queue = queue_create(arena, device);
    TRY(comm_agree(device_status(device)));
    TRY(force_nccl || comm_size() > 1 ? nccl_open(arena, device, &gpu->nccl) : STATUS_OK);
    bool linked = gpu->nccl.communicator;
    /* Sizes depend on the GPU's total memory and not its free memory, so that a run repeats bit for
     * bit. */
    gpu->interface =
        (Backend){.name = "gpu",
                  .hardware = device->card.name,
                  .workers = 1,
                  .rows_per_batch = device->card.saturating_threads,
                  .rows_per_product = 8 * device->card.saturating_threads,
                  .scratch_bytes = device->total_bytes / device->card.sharing_ranks / 64,
                  .free_bytes = free_bytes,
                  .allocate = allocate,
                  .zero = zero,
                  .upload = upload,
                  .download = download,
                  .run = run_batches_serially,
                  .launch = launch,
                  .multiply = multiply,
                  .finish = finish,
                  .reduce = linked ? reduce : NULL,
                  .exchange = linked ? exchange : NULL};
    *backend = &gpu->interface;
    return STATUS_OK;
}

static void unload(void *module) {
    api.cuModuleUnload(module);
}

/* Collective. The root builds the kernels, and the ranks with this architecture load them. A cached
 * build that any of their drivers refuses is replaced. */
static Status load_for_architecture(Arena *arena, Device *device, const Problem *problem,
                                    GpuUnit unit, int architecture, CUmodule *module) {
    bool matches = architecture == device->card.architecture;
    for (int rejected = 0;; rejected++) {
        Build build = {0};
        TRY(comm_agree(comm_is_root() ? nvrtc_build_kernels(arena, problem, unit, architecture,
                                                            rejected, &build)
                                      : STATUS_OK));
        comm_broadcast(&build.just_compiled, sizeof build.just_compiled);
        comm_broadcast_bytes(arena, &build.library);
        CUresult result = 0;
        if (matches) {
            /* The cached image may lie at any address, and the driver needs it aligned, so it is
             * copied. */
            result = api.cuModuleLoadData(
                module, arena_copy(arena, build.library.data, build.library.size));
            if (!result)
                arena_defer(arena, unload, *module);
        }
        if (build.just_compiled || !comm_any(result && result != CUDA_ERROR_OUT_OF_MEMORY)) {
            device_check_cuda(device, "cuModuleLoadData", result);
            return STATUS_OK;
        }
    }
}

/* The driver would grow the threads' stacks at the first launch. Growing them here lets free_bytes
 * account for them. */
static void reserve_stacks(const GpuBackend *gpu) {
    size_t stack = 0;
    CUDA(gpu->device, cuCtxGetLimit, &stack, CU_LIMIT_STACK_SIZE);
    for (int i = 0; i < KERNEL_COUNT; i++) {
        int bytes = 0;
        if (gpu->kernel[i])
            CUDA(gpu->device, cuFuncGetAttribute, &bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
                 gpu->kernel[i]);
        stack = (size_t)bytes > stack ? (size_t)bytes : stack;
    }
    CUDA(gpu->device, cuCtxSetLimit, CU_LIMIT_STACK_SIZE, stack);
}

/* Collective. The ranks' GPUs may be of several architectures. */
static Status load_unit(Arena *arena, Device *device, const Problem *problem, GpuUnit unit,
                        CUmodule *module) {
    int architecture = device->card.architecture;
    for (int next = comm_allreduce_min(architecture); next < INT_MAX;
         next = comm_allreduce_min(architecture > next ? architecture : INT_MAX))
        TRY(load_for_architecture(arena, device, problem, unit, next, module));
    return STATUS_OK;
}

static Status load_kernels(Arena *arena, Backend *backend, const Problem *problem) {
    GpuBackend *gpu = (GpuBackend *)backend;
    CUmodule module = NULL;
#define FIND_KERNEL(name, ...)                                                                     \
    CUDA(gpu->device, cuModuleGetFunction, &gpu->kernel[KERNEL_##name], module, "nk_gpu_" #name);
    if (problem->model->is_pde) {
        TRY(load_unit(arena, gpu->device, problem, UNIT_SCANS, &module));
        NK_SCAN_KERNELS(FIND_KERNEL)
    } else {
        TRY(load_unit(arena, gpu->device, problem, UNIT_FIXED, &module));
        NK_FIXED_KERNELS(FIND_KERNEL)
        TRY(load_unit(arena, gpu->device, problem, UNIT_MODEL, &module));
    }
#define FIND_GROUP(group)                                                                          \
    if (problem->kernels & KERNELS_##group) {                                                      \
        NK_##group##_KERNELS(FIND_KERNEL)                                                          \
    }
    PROBLEM_KERNEL_GROUPS(FIND_GROUP)
    reserve_stacks(gpu);
    return comm_agree(device_status(gpu->device));
}

static Status compile(Arena *arena, const Problem *problem, int architecture, Build *build) {
    TRY(nvrtc_load(CUDA_NEWEST, architecture));
    if (problem->model->is_pde)
        return nvrtc_build_kernels(arena, problem, UNIT_SCANS, architecture, 0, build);
    Build fixed;
    TRY(nvrtc_build_kernels(arena, problem, UNIT_FIXED, architecture, 0, &fixed));
    TRY(nvrtc_build_kernels(arena, problem, UNIT_MODEL, architecture, 0, build));
    build->spill_bytes += fixed.spill_bytes;
    return STATUS_OK;
}

__attribute__((visibility("default"))) const GpuModule nestor_gpu_module = {
    device_find, open_backend, load_kernels, compile, nvrtc_check_model};
