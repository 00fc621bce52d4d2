/* Defines cpu_NAME for each kernel that does not depend on the model, as a loop over its tasks. */
#include "cpu/fixed_kernels.h"

#include "base/cpu_dispatch.h"

#define NK_MATRIX_OP CPU_DISPATCH static
#include "kernel/pde/scan.h"

/* The arguments are copied, so that the compiler knows that no store changes them. */
#define CPU_KERNEL(name, Args, tasks, ...)                                                         \
    CPU_DISPATCH void cpu_##name(const void *arguments) {                                          \
        const Args copy = *(const Args *)arguments;                                                \
        const Args *args = &copy;                                                                  \
        for (int task = 0; task < (tasks); task++)                                                 \
            nk_##name(args, task);                                                                 \
    }

NK_FIXED_KERNELS(CPU_KERNEL)
NK_SCAN_KERNELS(CPU_KERNEL)
