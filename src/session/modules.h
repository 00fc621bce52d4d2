/* Loads the optional shared libraries that are installed beside libnestor. They are never
 * unloaded. */
#ifndef SESSION_MODULES_H
#define SESSION_MODULES_H

#include "gpu/module.h"
#include "session/pde_module.h"

/* Not collective. */
Status gpu_module_load(Arena *arena, const GpuModule **module);

/* Collective. */
Status pde_module_load(Arena *arena, const PdeModule **module);

#endif
