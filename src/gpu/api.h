/* The calls that Nestor makes to the CUDA driver, NVRTC, cuBLAS and NCCL.
 *
 * They are declared here and looked up at run time, so one build needs no toolkit, and serves both
 * CUDA 12 and 13. tests/gpu/api_check.c checks these declarations against the real headers. */
#ifndef GPU_API_H
#define GPU_API_H

#include <stdbool.h>
#include <stddef.h>

#define GPU_CONSTANTS(X)                                                                           \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                 \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                   \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 13)                                                          \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 87)                               \
    X(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                                                       \
    X(CU_LIMIT_STACK_SIZE, 0)                                                                      \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                                                      \
    X(NVRTC_ERROR_INVALID_OPTION, 5)                                                               \
    X(NVRTC_ERROR_COMPILATION, 6)                                                                  \
    X(CUBLAS_OP_N, 0)                                                                              \
    X(CUBLAS_OP_T, 1)                                                                              \
    X(ncclInProgress, 7)                                                                           \
    X(ncclUint8, 1)                                                                                \
    X(ncclInt64, 4)                                                                                \
    X(ncclFloat64, 8)                                                                              \
    X(ncclSum, 0)                                                                                  \
    X(ncclMax, 2)

/* ncclConfig_t as of NCCL 2.14. Later releases add fields, and read `version` to know that a caller
 * lacks them. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
} NcclConfig;
#define NCCL_CONFIG_MAGIC 0xCAFEBEEF
#define NCCL_CONFIG_VERSION 21400

#ifndef GPU_REAL_HEADERS
#define GPU_CONSTANT(name, value) name = (value),
enum { GPU_CONSTANTS(GPU_CONSTANT) };

/* The libraries' enumerations. Every result is 0 for success. */
typedef unsigned CUresult, CUdevice_attribute, CUfunction_attribute, CUlimit, CUstreamCaptureMode,
    nvrtcResult, cublasStatus_t, cublasOperation_t, ncclResult_t, ncclDataType_t, ncclRedOp_t;

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct NvrtcProgram *nvrtcProgram;
typedef struct cublasContext *cublasHandle_t;
typedef struct ncclComm *ncclComm_t;
typedef NcclConfig ncclConfig_t;
typedef struct {
    char bytes[16];
} CUuuid;
typedef struct {
    char internal[128];
} ncclUniqueId;
#endif

// clang-format off
#define GPU_DRIVER_CALLS(X)                                                                        \
    X(CUresult, cuInit, unsigned flags)                                                            \
    X(CUresult, cuGetErrorString, CUresult error, const char **text)                               \
    X(CUresult, cuDriverGetVersion, int *version)                                                  \
    X(CUresult, cuDeviceGetCount, int *count)                                                      \
    X(CUresult, cuDeviceGet, CUdevice *device, int ordinal)                                        \
    X(CUresult, cuDeviceGetName, char *name, int length, CUdevice device)                          \
    X(CUresult, cuDeviceGetUuid_v2, CUuuid *uuid, CUdevice device)                                 \
    X(CUresult, cuDeviceGetAttribute, int *value, CUdevice_attribute which, CUdevice device)       \
    X(CUresult, cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device)                     \
    X(CUresult, cuDevicePrimaryCtxRelease_v2, CUdevice device)                                     \
    X(CUresult, cuCtxSetCurrent, CUcontext context)                                                \
    X(CUresult, cuCtxGetLimit, size_t *value, CUlimit which)                                       \
    X(CUresult, cuCtxSetLimit, CUlimit which, size_t value)                                        \
    X(CUresult, cuMemGetInfo_v2, size_t *free_bytes, size_t *total_bytes)                          \
    X(CUresult, cuMemAlloc_v2, CUdeviceptr *device, size_t bytes)                                  \
    X(CUresult, cuMemFree_v2, CUdeviceptr device)                                                  \
    X(CUresult, cuMemsetD8Async, CUdeviceptr device, unsigned char value, size_t bytes,            \
      CUstream stream)                                                                             \
    X(CUresult, cuMemcpyHtoDAsync_v2, CUdeviceptr device, const void *host, size_t bytes,          \
      CUstream stream)                                                                             \
    X(CUresult, cuMemcpyDtoHAsync_v2, void *host, CUdeviceptr device, size_t bytes,                \
      CUstream stream)                                                                             \
    X(CUresult, cuModuleLoadData, CUmodule *module, const void *image)                             \
    X(CUresult, cuModuleUnload, CUmodule module)                                                   \
    X(CUresult, cuModuleGetFunction, CUfunction *function, CUmodule module, const char *name)      \
    X(CUresult, cuFuncGetAttribute, int *value, CUfunction_attribute which, CUfunction function)   \
    X(CUresult, cuLaunchKernel, CUfunction function, unsigned grid_x, unsigned grid_y,             \
      unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,                       \
      unsigned shared_bytes, CUstream stream, void **parameters, void **extra)                     \
    X(CUresult, cuStreamCreate, CUstream *stream, unsigned flags)                                  \
    X(CUresult, cuStreamDestroy_v2, CUstream stream)                                               \
    X(CUresult, cuStreamSynchronize, CUstream stream)                                              \
    X(CUresult, cuStreamQuery, CUstream stream)                                                    \
    X(CUresult, cuStreamBeginCapture_v2, CUstream stream, CUstreamCaptureMode mode)                \
    X(CUresult, cuStreamEndCapture, CUstream stream, CUgraph *graph)                               \
    X(CUresult, cuGraphInstantiateWithFlags, CUgraphExec *ready, CUgraph graph,                    \
      unsigned long long flags)                                                                    \
    X(CUresult, cuGraphLaunch, CUgraphExec ready, CUstream stream)                                 \
    X(CUresult, cuGraphDestroy, CUgraph graph)                                                     \
    X(CUresult, cuGraphExecDestroy, CUgraphExec ready)

#define GPU_NVRTC_CALLS(X)                                                                         \
    X(nvrtcResult, nvrtcVersion, int *major, int *minor)                                           \
    X(const char *, nvrtcGetErrorString, nvrtcResult error)                                        \
    X(nvrtcResult, nvrtcCreateProgram, nvrtcProgram *program, const char *text, const char *name,  \
      int header_count, const char *const *headers, const char *const *header_names)               \
    X(nvrtcResult, nvrtcDestroyProgram, nvrtcProgram *program)                                     \
    X(nvrtcResult, nvrtcCompileProgram, nvrtcProgram program, int count,                           \
      const char *const *options)                                                                  \
    X(nvrtcResult, nvrtcGetProgramLogSize, nvrtcProgram program, size_t *size)                     \
    X(nvrtcResult, nvrtcGetProgramLog, nvrtcProgram program, char *log)                            \
    X(nvrtcResult, nvrtcGetPTXSize, nvrtcProgram program, size_t *size)                            \
    X(nvrtcResult, nvrtcGetPTX, nvrtcProgram program, char *text)                                  \
    X(nvrtcResult, nvrtcGetCUBINSize, nvrtcProgram program, size_t *size)                          \
    X(nvrtcResult, nvrtcGetCUBIN, nvrtcProgram program, char *image)

#define GPU_CUBLAS_CALLS(X)                                                                        \
    X(const char *, cublasGetStatusString, cublasStatus_t error)                                   \
    X(cublasStatus_t, cublasCreate_v2, cublasHandle_t *handle)                                     \
    X(cublasStatus_t, cublasDestroy_v2, cublasHandle_t handle)                                     \
    X(cublasStatus_t, cublasSetStream_v2, cublasHandle_t handle, CUstream stream)                  \
    X(cublasStatus_t, cublasSetWorkspace_v2, cublasHandle_t handle, void *device, size_t bytes)    \
    X(cublasStatus_t, cublasSgemm_v2, cublasHandle_t handle, cublasOperation_t a_form,             \
      cublasOperation_t b_form, int m, int n, int k, const float *alpha, const float *a, int lda,  \
      const float *b, int ldb, const float *beta, float *c, int ldc)

#define GPU_NCCL_CALLS(X)                                                                          \
    X(const char *, ncclGetErrorString, ncclResult_t error)                                        \
    X(ncclResult_t, ncclGetUniqueId, ncclUniqueId *id)                                             \
    X(ncclResult_t, ncclCommInitRankConfig, ncclComm_t *ranks, int count, ncclUniqueId id,         \
      int rank, ncclConfig_t *config)                                                              \
    X(ncclResult_t, ncclCommGetAsyncError, ncclComm_t ranks, ncclResult_t *state)                  \
    X(ncclResult_t, ncclCommAbort, ncclComm_t ranks)                                               \
    X(ncclResult_t, ncclGroupStart, void)                                                          \
    X(ncclResult_t, ncclGroupEnd, void)                                                            \
    X(ncclResult_t, ncclAllReduce, const void *from, void *to, size_t count, ncclDataType_t type,  \
      ncclRedOp_t rule, ncclComm_t ranks, CUstream stream)                                         \
    X(ncclResult_t, ncclSend, const void *from, size_t count, ncclDataType_t type, int peer,       \
      ncclComm_t ranks, CUstream stream)                                                           \
    X(ncclResult_t, ncclRecv, void *to, size_t count, ncclDataType_t type, int peer,               \
      ncclComm_t ranks, CUstream stream)
// clang-format on

#define GPU_CALLS(X) GPU_DRIVER_CALLS(X) GPU_NVRTC_CALLS(X) GPU_CUBLAS_CALLS(X) GPU_NCCL_CALLS(X)

typedef struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments make a declaration
#define GPU_POINTER(Result, name, ...) Result (*name)(__VA_ARGS__);
    GPU_CALLS(GPU_POINTER)
} GpuApi;

/* Each pointer is NULL until its library is loaded. */
extern GpuApi api;

/* Each returns true if it found the library and all of its calls, and otherwise leaves the reason
 * in dlerror. Libraries stay loaded. `major` is CUDA's major version. */
bool api_load_driver(void);
bool api_load_nvrtc(int major);
bool api_load_cublas(int major);
bool api_load_nccl(const char *file);

#endif
