/* Declares cpu_NAME(arguments), which runs all tasks of a kernel that does not depend on the
 * model. */
#ifndef CPU_FIXED_KERNELS_H
#define CPU_FIXED_KERNELS_H

#include "kernel/catalogue.h"

#define CPU_DECLARE_KERNEL(name, ...) void cpu_##name(const void *arguments);
NK_FIXED_KERNELS(CPU_DECLARE_KERNEL)
NK_SCAN_KERNELS(CPU_DECLARE_KERNEL)
#undef CPU_DECLARE_KERNEL

#endif
