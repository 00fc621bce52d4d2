/* Builds only if src/gpu/api.h agrees with the toolkit's own headers and libraries. */
#include <cublas_v2.h>
#include <cuda.h>
#include <nccl.h>
#include <nvrtc.h>

#define GPU_REAL_HEADERS
#include "gpu/api.h"

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
GPU_CONSTANTS(SAME_VALUE)
_Static_assert(sizeof(CUuuid) == 16 && sizeof(ncclUniqueId) == 128, "sizes");
_Static_assert(sizeof(CUdevice) == 4 && sizeof(CUdeviceptr) == 8 && sizeof(CUresult) == 4, "sizes");
_Static_assert(!CUDA_SUCCESS && !NVRTC_SUCCESS && !CUBLAS_STATUS_SUCCESS && !ncclSuccess,
               "success");

#define SAME_PLACE(field)                                                                          \
    _Static_assert(offsetof(NcclConfig, field) == offsetof(ncclConfig_t, field), #field)
SAME_PLACE(size);
SAME_PLACE(magic);
SAME_PLACE(version);
SAME_PLACE(blocking);
/* To a macro, the initialiser's commas part arguments. */
#define SECOND(first, second, ...) (second)
#define SECOND_OF(list) SECOND(list)
_Static_assert(SECOND_OF(NCCL_CONFIG_INITIALIZER) == NCCL_CONFIG_MAGIC, "magic");
_Static_assert(NCCL_VERSION(2, 14, 0) == NCCL_CONFIG_VERSION, "version");

/* A second declaration with other types is an error. The name must be the symbol's, and not a macro
 * that the header turns into a later version's. */
#define TEXT_OF(name) #name
// NOLINTBEGIN(bugprone-macro-parentheses,readability-redundant-declaration)
#define SAME_CALL(Result, name, ...)                                                               \
    Result name(__VA_ARGS__);                                                                      \
    _Static_assert(sizeof #name == sizeof TEXT_OF(name), #name);
GPU_CALLS(SAME_CALL)
// NOLINTEND(bugprone-macro-parentheses,readability-redundant-declaration)

#define ADDRESS_OF(Result, name, ...) name,
const GpuApi linked = {GPU_CALLS(ADDRESS_OF)};
