/* What NVRTC compiles at run time: the kernels, their loops over tasks, and last the user's model.
 * In a namespace, the model's own `max` or `norm` hides CUDA's instead of clashing with it. */

namespace nk_unit {

#include "kernel/compiled.h"

/* The sync keeps a team's next task out of working space that some members still read.
 * Asking for one block a processor leaves ptxas the registers that it needs in order not to spill.
 */
#define NK_GPU_KERNEL_WHILE(sound, name, Args)                                                     \
    extern "C" __global__ void __launch_bounds__(NK_LARGEST_TEAM, 1)                               \
        nk_gpu_##name(const Args *__restrict__ args, int tasks, int teams) {                       \
        if (nk_team_index() >= teams)                                                              \
            return;                                                                                \
        for (int task = nk_team_index(); task < tasks && (sound); task += teams) {                 \
            nk_##name(args, task);                                                                 \
            nk_sync();                                                                             \
        }                                                                                          \
    }
#define NK_GPU_FIXED_KERNEL(name, Args, ...) NK_GPU_KERNEL_WHILE(true, name, Args)
#define NK_GPU_MODEL_KERNEL(name, Args, ...)                                                       \
    NK_GPU_KERNEL_WHILE(!nk_is_claimed(&args->model.fault->kind), name, Args)

NK_FIXED_KERNELS(NK_GPU_FIXED_KERNEL)
NK_WANTED_KERNELS(NK_GPU_MODEL_KERNEL)

#include "gpu/c_model.h"

} // namespace nk_unit
