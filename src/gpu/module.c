#include "gpu/module.h"

#include "gpu/backend.h"
#include "gpu/device.h"
#include "gpu/nvrtc.h"

static Status compile(Arena *arena, const Problem *problem, int architecture, Build *build) {
    TRY(nvrtc_load(CUDA_NEWEST, architecture));
    return nvrtc_build_kernels(arena, problem, architecture, 0, build);
}

__attribute__((visibility("default"))) const GpuModule nestor_gpu_module = {
    device_find, gpu_backend_open, gpu_backend_load_kernels, compile, nvrtc_check_model};
