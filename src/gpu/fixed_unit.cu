/* The kernels that do not depend on the model, which NVRTC therefore compiles only once. */

namespace nk_unit {

#include "gpu/entry.h"
#include "kernel/catalogue.h"

NK_FIXED_KERNELS(NK_GPU_FIXED_KERNEL)

} // namespace nk_unit
