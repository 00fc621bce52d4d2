/* A kernel's loop over its tasks, for the units that NVRTC compiles. */
#ifndef GPU_ENTRY_H
#define GPU_ENTRY_H

/* The sync keeps a team's next task from overwriting scratch that some of its threads still read.
 * Launch bounds of one block for each multiprocessor leave ptxas enough registers to avoid
 * spills. */
#define NK_GPU_KERNEL_WHILE(condition, name, Args)                                                 \
    extern "C" __global__ void __launch_bounds__(NK_MAX_TEAM_SIZE, 1)                              \
        nk_gpu_##name(const Args *__restrict__ args, int tasks, int teams) {                       \
        if (nk_team_index() >= teams)                                                              \
            return;                                                                                \
        for (int task = nk_team_index(); task < tasks && (condition); task += teams) {             \
            nk_##name(args, task);                                                                 \
            nk_sync();                                                                             \
        }                                                                                          \
    }
#define NK_GPU_FIXED_KERNEL(name, Args, ...) NK_GPU_KERNEL_WHILE(true, name, Args)

#endif
