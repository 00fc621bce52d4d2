/* What NVRTC compiles for a PDE. The model itself runs on the host. */

namespace nk_unit {

#include "gpu/entry.h"
#include "kernel/catalogue.h"
#include "kernel/pde/scan.h"

NK_SCAN_KERNELS(NK_GPU_FIXED_KERNEL)

} // namespace nk_unit
