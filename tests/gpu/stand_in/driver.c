/* Stands in for the CUDA driver's devices, contexts and modules. */
#include "stand_in.h"

#include <dlfcn.h>
#include <elf.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_GPUS = 16, MAX_FUNCTIONS = 64, NO_BINARY_FOR_GPU = 209, NOT_FOUND = 500 };

Counts counts = {.gpu = -1};
static int visible[MAX_GPUS], visible_count, contexts;
static double log_factor;

double env_number(const char *name, double default_value) {
    const char *text = getenv(name);
    return text ? strtod(text, NULL) : default_value;
}

void require_failed(const char *call, const char *rule) {
    fprintf(stderr, "stand-in: %s requires %s\n", call, rule);
    abort();
}

__attribute__((destructor)) static void write_log(void) {
    REQUIRE(contexts == 0 && counts.links == 0);
    const char *path = getenv("STAND_IN_LOG");
    FILE *file = path ? fopen(path, "ae") : NULL;
    if (!file)
        return;
    fprintf(file,
            "{\"rank\": %g, \"gpu\": %d, \"kernels\": %ld, \"products\": %ld, \"waits\": %ld, "
            "\"graph_launches\": %ld, \"reductions\": %ld, \"sends\": %ld}\n",
            env_number("OMPI_COMM_WORLD_RANK", 0), counts.gpu, counts.kernels, counts.products,
            counts.waits, counts.graph_launches, counts.reductions, counts.sends);
    fclose(file);
}

CUresult cuInit(unsigned flags) {
    REQUIRE(flags == 0);
    int gpus = (int)env_number("STAND_IN_GPUS", 0);
    const char *allowed = getenv("CUDA_VISIBLE_DEVICES");
    for (visible_count = 0; visible_count < gpus && visible_count < MAX_GPUS; visible_count++) {
        char *end = NULL;
        long gpu = allowed ? strtol(allowed, &end, 10) : visible_count;
        if ((allowed && end == allowed) || gpu < 0 || gpu >= gpus)
            break;
        visible[visible_count] = (int)gpu;
        allowed = allowed ? end + (*end == ',') : NULL;
    }
    return visible_count > 0 ? 0 : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == LAUNCH_FAILED ? "unspecified launch failure" : "invalid argument";
    return 0;
}

CUresult cuDriverGetVersion(int *version) {
    *version = (int)env_number("STAND_IN_DRIVER", 13000);
    return 0;
}

CUresult cuDeviceGetCount(int *count) {
    *count = visible_count;
    return 0;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    REQUIRE(ordinal >= 0 && ordinal < visible_count);
    *device = visible[ordinal];
    return 0;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    snprintf(name, (size_t)length, "stand-in %d (runs on the CPU)", device);
    return 0;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    *uuid = (CUuuid){{(char)device}};
    return 0;
}

/* The GPUs alternate between two architectures. */
static int architecture(CUdevice device) {
    return device % 2 ? 90 : 80;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? architecture(device) / 10
             : which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
                 ? (int)env_number("STAND_IN_PROCESSORS", 1)
             : which == CU_DEVICE_ATTRIBUTE_CLOCK_RATE ? 1500000
             : which == CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO
                 ? (int)env_number("STAND_IN_FP64_RATIO", 2)
                 : 0;
    return 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    static int numbers[MAX_GPUS];
    numbers[device] = device;
    *context = (CUcontext)&numbers[device];
    contexts++;
    return 0;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    REQUIRE(device == counts.gpu && contexts > 0);
    contexts--;
    return 0;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    counts.gpu = *(int *)context;
    log_factor = counts.gpu == env_number("STAND_IN_WRONG_GPU", -1) ? 1.1 : 1;
    return 0;
}

EXPORTED double stand_in_log(double x) {
    return log_factor * log(x);
}

CUresult cuCtxGetLimit(size_t *value, CUlimit which) {
    REQUIRE(which == CU_LIMIT_STACK_SIZE);
    *value = 1024;
    return 0;
}

CUresult cuCtxSetLimit(CUlimit which, size_t value) {
    REQUIRE(which == CU_LIMIT_STACK_SIZE && value >= 1024);
    return 0;
}

struct CUmod_st {
    void *library;
    int file, count;
    char path[64];
    struct CUfunc_st function[MAX_FUNCTIONS];
};

/* The image is a shared object from nvrtc.c, and ends with its section headers. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    const Elf64_Ehdr *header = image;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    CUmodule own = calloc(1, sizeof *own);
    REQUIRE(own && contexts > 0);
    own->file = memfd_create("kernels", MFD_CLOEXEC);
    REQUIRE(write(own->file, image, size) == (ssize_t)size);
    snprintf(own->path, sizeof own->path, "/proc/%d/fd/%d", getpid(), own->file);
    own->library = dlopen(own->path, RTLD_NOW);
    REQUIRE(own->library);
    int built_for = *(const int *)dlsym(own->library, "stand_in_architecture");
    if (built_for == 0) {
        dlclose(own->library);
        close(own->file);
        free(own);
        return NO_BINARY_FOR_GPU;
    }
    REQUIRE(built_for == architecture(counts.gpu));
    *module = own;
    return 0;
}

CUresult cuModuleUnload(CUmodule module) {
    REQUIRE(!stream_any_busy());
    dlclose(module->library);
    close(module->file);
    free(module);
    return 0;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    void *entry = dlsym(module->library, name);
    Dl_info found;
    if (!entry || !dladdr(entry, &found))
        return NOT_FOUND;
    REQUIRE(module->count < MAX_FUNCTIONS);
    *function = &module->function[module->count++];
    **function =
        (struct CUfunc_st){(void (*)(const void *, int, int))entry, found.dli_sname, module->path,
                           found.dli_fbase, *(char **)dlsym(module->library, "stand_in_image_end")};
    return 0;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
    REQUIRE(function && which == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
    *value = 0;
    return 0;
}
