/* What NVRTC compiles at run time: the kernels, their loops over tasks, and last the user's model.
 * In a namespace, the model's own `max` or `norm` hides CUDA's instead of clashing with it. */

namespace nk_unit {

#include "gpu/entry.h"
#include "model_shape.h"

/* NVRTC would unroll every loop over the fields, to keep them in registers. A large model's fields
 * do not fit there, and the compile would take minutes. */
#if NK_STATE_SIZE + NK_OBSERVATION_SIZE > 96
#define for _Pragma("unroll 1") for
#endif

#include "kernel/compiled.h"

#define NK_GPU_MODEL_KERNEL(name, Args, ...)                                                       \
    NK_GPU_KERNEL_WHILE(!nk_is_claimed(&NK_MODEL_ARGS->fault->kind), name, Args)

NK_WANTED_KERNELS(NK_GPU_MODEL_KERNEL)

#include "gpu/c_model.h"

} // namespace nk_unit
