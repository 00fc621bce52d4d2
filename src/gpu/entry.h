/* A kernel's loop over its tasks, for the units that NVRTC compiles. */
#ifndef GPU_ENTRY_H
#define GPU_ENTRY_H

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

#endif
