#include "gpu/api.h"

#include <dlfcn.h>
#include <stdio.h>

GpuApi api;

#define AND_FOUND(Result, name, ...) &&(*(void **)&api.name = dlsym(library, #name))

static void *open_library(const char *name, int major) {
    char file[32];
    snprintf(file, sizeof file, "lib%s.so.%d", name, major);
    return dlopen(file, RTLD_NOW);
}

bool api_load_driver(void) {
    void *library = open_library("cuda", 1);
    return library GPU_DRIVER_CALLS(AND_FOUND);
}

bool api_load_nvrtc(int major) {
    void *library = open_library("nvrtc", major);
    return library GPU_NVRTC_CALLS(AND_FOUND);
}

bool api_load_cublas(int major) {
    void *library = open_library("cublas", major);
    return library GPU_CUBLAS_CALLS(AND_FOUND);
}

bool api_load_nccl(const char *file) {
    void *library = dlopen(file, RTLD_NOW);
    return library GPU_NCCL_CALLS(AND_FOUND);
}
